"""A user's combine function: traced once on scalars, then applied to whole slices."""

from collections.abc import Sequence
from typing import Any

from tiletick.frontends.triton.language.arithmetic import cast
from tiletick.frontends.triton.language.context import builder
from tiletick.frontends.triton.language.errors import unsupported
from tiletick.frontends.triton.language.shapes import sliced
from tiletick.frontends.triton.language.values import tensor
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Constant
from tiletick.sim.ir.control import IfOp, YieldOp
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.tile import program_ops
from tiletick.sim.tile.builder import Expr
from tiletick.sim.tile.tidy import tidy

_KINDS: dict[type[Op], str] = {
    **dict.fromkeys((arith.AddI, arith.AddF), "sum"),
    **dict.fromkeys((arith.MulI, arith.MulF), "prod"),
    **dict.fromkeys((arith.MaxSI, arith.MaxUI, arith.MaxNumF), "max"),
    **dict.fromkeys((arith.MinSI, arith.MinUI, arith.MinNumF), "min"),
    arith.AndI: "and",
    arith.OrI: "or",
    arith.XOrI: "xor",
}


class Lanewise:
    """A function of scalars, which can be applied to tiles. Both arms of a branch are computed, and one is selected."""

    def __init__(self, function: Any, inputs: Sequence[Expr], results: Sequence[Any] | None = None) -> None:
        b = builder()
        self.block, arguments = b.block([x.dtype for x in inputs])
        with b.inside(self.block):
            returned = function(*map(tensor, arguments))
            self.single = not isinstance(returned, tuple | list)
            returned = [returned] if self.single else returned
            if results is not None and len(returned) != len(results):
                raise ValueError(f"the combine function must return {len(results)} values, not {len(returned)}")
            kinds = results or [x.dtype for x in returned]
            b.emit(YieldOp, [cast(x, kind).handle for x, kind in zip(returned, kinds)])
        tidy(Region([self.block]))

    @property
    def kind(self) -> str | None:
        """The reduction that this is, if it is a plain one."""
        *ops, last = self.block.ops
        plain = len(ops) == 1 and set(ops[0].operands) == set(self.block.arguments)
        return _KINDS.get(type(ops[0])) if plain and list(last.operands) == list(ops[0].results) else None

    def __call__(self, *tiles: Expr) -> list[Expr]:
        shape = builder().common_shape(*(x.shape for x in tiles))
        return [builder().broadcast(x, shape) for x in _replay(self.block, dict(zip(self.block.arguments, tiles)))]


def _replay(block: Block, known: dict[Value, Expr], in_branch: bool = False) -> list[Expr]:
    b = builder()
    for op in block.ops:
        operands = [known[value] if value in known else Expr(b, value) for value in op.operands]
        if isinstance(op, YieldOp):
            return operands
        if isinstance(op, Constant):
            results = [b.constant(op.value, op.result.dtype)]
        elif isinstance(op, ArithOp):
            results = [b.lanewise(type(op), *operands, dtype=op.result.dtype, **op.attributes)]
        elif isinstance(op, IfOp):
            arms = [_replay(arm, known, True) for arm in op.blocks]
            results = [b.where(IfOp.condition.among(op, operands), *pair) for pair in zip(*arms)]
        elif isinstance(op, program_ops.Assert) and not in_branch:
            results = b.emit(program_ops.Assert, operands, **op.attributes)
        else:
            raise unsupported(f"`{op.name}` in a function that is applied lane by lane").at(op.site)
        known.update(zip(op.results, results))
    return []


def combiner(function: Any, tiles: Sequence[Expr]) -> Lanewise:
    return Lanewise(function, [*tiles, *tiles], [tensor(x).dtype for x in tiles])


def reduce_by_pairs(combine: Lanewise, tiles: list[Expr], axis: int) -> list[Expr]:
    """Neighbours are combined, so the function need not commute."""
    b = builder()
    while (size := tiles[0].shape[axis]) > 1:
        pairs = combine(*(sliced(x, axis, start, size // 2, 2) for start in (0, 1) for x in tiles))
        tiles = [b.concat([y, sliced(x, axis, size - 1, 1)], axis) for x, y in zip(tiles, pairs)] if size % 2 else pairs
    return [b.reshape(x, x.shape[:axis] + x.shape[axis + 1 :]) for x in tiles]


def scan_by_doubling(combine: Lanewise, tiles: list[Expr], axis: int) -> list[Expr]:
    size, reach = tiles[0].shape[axis], 1
    while reach < size:
        later = combine(*(sliced(x, axis, start, size - reach) for start in (0, reach) for x in tiles))
        tiles = [builder().concat([sliced(x, axis, 0, reach), y], axis) for x, y in zip(tiles, later)]
        reach *= 2
    return tiles
