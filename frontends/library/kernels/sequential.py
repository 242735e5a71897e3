"""Ops in which each element depends on the others of its row or column."""

from tiletick.frontends.library.kernels import jit, tl
from tiletick.frontends.library.kernels.addressing import along, corner, offset, read, write


@jit
def cumsum(out, x, block, tiles):
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        row = corner(number, x.shape[:-1], block[:-1])
        before = tl.zeros((*block[:-1], 1), tl.float32)
        for column in range(0, x.shape[-1], block[-1]):
            terms = tl.broadcast_to(read(x, (*row, column), block).to(tl.float32), block)
            write(out, (*row, column), block, tl.cumsum(terms, len(block) - 1) + before)
            before += tl.sum(terms, len(block) - 1, keep_dims=True)


@jit
def argsort(out, x, descending, own, others, tiles, steps):
    """An element's place is how many come before it. Equal ones keep their order."""
    sign = -1.0 if descending else 1.0
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        *row, first = corner(number, x.shape, (*[1 for _ in x.shape[1:]], own))
        index = first + tl.arange(0, own)
        mine = read(x, (*row, first), (own,)).to(tl.float32)[:, None] * sign
        place = tl.zeros((own,), tl.float32)
        for step in range(steps):
            # Lanes past the end come after everything: no value is larger, and no index.
            rivals = read(x, (*row, step * others), (others,), float("-inf" if descending else "inf"))
            theirs = rivals.to(tl.float32)[None, :] * sign
            earlier = (step * others + tl.arange(0, others)).to(tl.float32)[None, :] < index.to(tl.float32)[:, None]
            place += tl.sum(tl.where(theirs == mine, tl.where(earlier, 1.0, 0.0), tl.where(theirs < mine, 1.0, 0.0)), 1)
        wanted = (index < x.shape[-1]) & (place < out.shape[-1])
        tl.store(out.pointer + offset(out, (*row, 0)) + place.to(tl.int32) * out.strides[-1], index, wanted)


@jit
def solve_triangular(out, a, b, columns, tiles, steps):
    """Forward substitution, on a block of columns that stays on chip."""
    block = (a.shape[-1], columns)
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        *batch, _, column = corner(number, out.shape, (*[1 for _ in out.shape[2:]], *block))
        solved = tl.zeros(block, tl.float32)
        for i in range(steps):
            left = along(0, block)
            factors = tl.load(a.pointer + offset(a, (*batch, i, 0)) + left * a.strides[-1], left < i, 0)
            rest = read(b, (*batch, i, column), (1, columns)) - tl.sum(solved * factors, 0, keep_dims=True)
            solved = tl.insert_slice(solved, rest / read(a, (*batch, i, i), (1, 1)), (i, 0), (1, columns), (1, 1))
        write(out, (*batch, 0, column), block, solved)
