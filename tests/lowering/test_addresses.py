"""Which index arithmetic becomes a plain block. That the values are right is left to the random programs."""

import numpy as np
import pytest
from lowering.tile_programs import Kernel

from tiletick.hw.ascend.a2.isa.indexed import Gather
from tiletick.hw.ascend.a2.isa.rearrange import VArange
from tiletick.sim.dtypes import I32, I64
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.addresses import BlockLoad, block_accesses
from tiletick.sim.tile.value_ops import Reshape


def loads(offsets_and_mask):
    """The block loads of a kernel that copies the given lanes, and the other ops on tiles that remain."""
    k = Kernel()
    x, out, n = k.array(np.arange(4096, dtype="i4")), k.array(np.zeros(4096, "i4")), k.number(20)
    tile = k.load(x, *offsets_and_mask(k, n, x))
    k.store(out, k.reshape(k.arange(int(np.prod(tile.shape))), tile.shape), tile)
    k.verify()
    ops = list(block_accesses(k.program).body.walk())
    others = {type(op) for op in ops if any(value.shape for value in op.results)} - {BlockLoad}
    return [op.access for op in ops if isinstance(op, BlockLoad)], others


def grid(k, rows, columns):
    return k.arange(rows)[:, None], k.arange(columns)[None, :]


@pytest.mark.parametrize(
    ("offsets", "shape", "strides"),
    [
        (lambda k: k.arange(8, 5).to(I64) * 3, (8,), (3,)),
        (lambda k: k.transpose(grid(k, 4, 8)[0] * 50 + grid(k, 4, 8)[1]), (8, 4), (1, 50)),
        (lambda k: k.reshape(k.arange(24), (2, 3, 4)), (2, 3, 4), (12, 4, 1)),
        (lambda k: k.reshape(grid(k, 4, 8)[0] * 8 + grid(k, 4, 8)[1], (32,)), (32,), (1,)),
        (lambda k: k.reshape(grid(k, 4, 8)[0] * 9 + grid(k, 4, 8)[1], (32,)), (4, 8), (9, 1)),
        (lambda k: k.broadcast(k.arange(8)[None, :], (4, 8)), (4, 8), (0, 1)),
        (lambda k: (i := k.program_id() * 64 + k.arange(64)) // 16 * 100 + i % 16, (4, 16), (100, 1)),
        (lambda k: (k.arange(64) >> 3) * 20 + (k.arange(64) & 7), (8, 8), (20, 1)),
        (lambda k: 99 - (k.arange(8) << 1), (8,), (-2,)),
    ],
)
def test_affine_offsets_become_strides(offsets, shape, strides):
    [access], others = loads(lambda k, n, x: [offsets(k)])
    assert (access.shape, access.strides, access.steps, access.lookups) == (shape, strides, (), ())
    assert others <= {Reshape}


def test_a_conjunction_of_bounds_becomes_a_box():
    def lanes(k, n, x):
        rows, columns = grid(k, 8, 32)
        return rows * n + columns, (rows >= 2) & (rows * 2 <= 11) & (columns < n) & (n > 0)

    [access], others = loads(lanes)
    assert access.is_regular
    assert access.lower == (2, 0)
    assert isinstance(access.upper[1], Value)
    assert not others


def test_the_wrap_of_the_matmul_tutorial_is_a_step():
    [access], others = loads(lambda k, n, x: [((grid(k, 16, 8)[0] + 16) % n) * 8 + grid(k, 16, 8)[1]])
    assert [step.axis for step in access.steps] == [0]
    assert access.is_regular
    assert not others


def test_an_indirect_row_keeps_its_columns():
    def lanes(k, n, x):
        return [k.load(x, k.arange(4) + 7)[:, None].to(I64) * 32 + k.arange(32).to(I64)[None, :]]

    (_, access), others = loads(lanes)
    assert access.strides == (0, 1)
    assert [(offsets.shape, scale) for offsets, scale in access.lookups] == [((4, 1), 32)]
    assert others == {Reshape}


def test_a_hash_that_wraps_round_is_not_taken_for_a_bound():
    [access], _ = loads(lambda k, n, x: [k.arange(8), k.arange(8) * 1_000_000_007 > 0])
    assert access.masks


def test_offsets_that_loops_and_branches_advance_stay_affine():
    k = Kernel()
    x, out, n = k.array(np.arange(999, dtype="i4")), k.array(np.zeros(16, "i4")), k.number(3)
    with k.loop(0, n, 1, [k.arange(16), k.full((16,), 0, I32)]) as loop:
        at, total = loop.carried
        [at] = k.choose(loop.index.eq(1), lambda: [at + 5], lambda: [at - 1])
        _, at = k.repeat([n, at], lambda left, at: left > 0, lambda left, at: [left - 1, at + n])
        loop.carried = [at + 16, total + k.load(x, at)]
    k.store(out, k.arange(16), loop.carried[1] + k.load(x, loop.carried[0]))
    k.verify()
    assert not {Gather, VArange} & set(k.instructions())
