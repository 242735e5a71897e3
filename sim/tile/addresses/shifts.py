"""Integer tiles that control flow only adds scalars to, as in `offsets += step`, travel as that scalar instead.

Inside the loop and after it the tile is written again as `initial + shift`, which shows what its addresses are.
"""

from collections.abc import Sequence

from tiletick.sim.ir import arith
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import IfOp, LoopOp, RegionOp, set_yielded, yielded
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value

Path = list[Op]
"""Additions and subtractions of scalars that lead from one tile to another."""


def carry_shifts(body: Region) -> None:
    """Changes the region in place."""
    shifts = _Shifts()
    for block in body.blocks:
        shifts.block(block)


def _replaced(values: Sequence[Value], position: int, value: Value) -> list[Value]:
    return [*values[:position], value, *values[position + 1 :]]


def _is_index_tile(value: Value) -> bool:
    return bool(value.shape) and value.dtype.kind == "int"


class _Shifts:
    def __init__(self) -> None:
        self._makers: dict[Value, Op] = {}

    def block(self, block: Block) -> None:
        original, block.ops = block.ops, []
        for op in original:
            for region in op.regions:
                for inner in region.blocks:
                    self.block(inner)
            after: list[Op] = []
            if isinstance(op, RegionOp) and all(len(region.blocks) == 1 for region in op.regions):
                for position, result in enumerate(op.results):
                    if _is_index_tile(result) and (root := self._rewrite(op, position, block.ops)):
                        shift = Value(result.dtype)
                        op.results = _replaced(op.results, position, shift)
                        after.append(self._shifted(op, root, shift, result))
            block.ops += [op, *after]
            self._makers.update(dict.fromkeys(op.results, op))

    def _shifted(self, place: Op, root: Value, shift: Value, result: Value) -> Op:
        self._makers[result] = arith.AddI(place.site, [root, shift], [result])
        return self._makers[result]

    def _strip(self, value: Value) -> tuple[Value, Path]:
        path: Path = []
        while (op := self._makers.get(value)) and isinstance(op, (arith.AddI, arith.SubI)):
            a, b = op.lhs, op.rhs
            if isinstance(op, arith.AddI) and not a.shape:
                a, b = b, a
            if b.shape or a.type != value.type:
                break
            value = a
            path.append(op)
        return value, path

    def _pass_on(self, block: Block, position: int, shift: Value, path: Path) -> None:
        """Makes the block yield the shift at the end of the path, in place of the tile."""
        for op in path:
            scalar, result = next(x for x in op.operands if not x.shape), Value(shift.type)
            block.ops.insert(-1, type(op)(op.site, [shift, scalar], [result]))
            shift = result
        set_yielded(block, _replaced(yielded(block), position, shift), block.ops[-1].site)

    def _enter(self, op: Op, block: Block, tile: Value, root: Value) -> Value:
        """Makes the block take a shift, in place of its argument `tile`."""
        shift = Value(root.dtype)
        block.ops.insert(0, self._shifted(op, root, shift, tile))
        block.arguments = [shift if argument is tile else argument for argument in block.arguments]
        return shift

    def _rewrite(self, op: RegionOp, position: int, before: list[Op]) -> Value | None:
        """If the op only shifts the tile that becomes this result, it gives the shift instead. Returns that tile."""
        ends = [self._strip(yielded(block)[position]) for block in op.blocks if yielded(block)[position:]]
        roots = [root for root, _ in ends]
        if isinstance(op, IfOp) and len(set(roots)) == 1:
            zero = OpBuilder(op.site, before).constant(0, roots[0].dtype)
            for block, (_, path) in zip(op.blocks, ends):
                self._pass_on(block, position, zero, path)
            return roots[0]
        if not isinstance(op, LoopOp) or position >= len(op.initial):
            return None
        if roots != [arguments[position] for arguments in op.carried_arguments if arguments[position:]]:
            return None
        initial = op.initial[position]
        for block, (tile, path) in zip(op.blocks, ends):
            self._pass_on(block, position, self._enter(op, block, tile, initial), path)
        op.initial = _replaced(op.initial, position, OpBuilder(op.site, before).constant(0, initial.dtype))
        return initial
