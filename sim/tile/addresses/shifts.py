"""Integer tiles that control flow only adds scalars to, as in `offsets += step`, travel as that scalar instead.

Inside the loop and after it the tile is written again as `initial + shift`, which shows what its addresses are.
"""

from collections.abc import Sequence

from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import legacy_op

Path = list[Op]
"""Additions and subtractions of scalars that lead from one tile to another."""


def carry_shifts(body: Region) -> None:
    """Changes the region in place."""
    shifts = _Shifts()
    for block in body.blocks:
        shifts.block(block)


def _exit(region: Region) -> Op:
    return region.entry.ops[-1]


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
            if op.name in ("for", "while", "if") and all(len(region.blocks) == 1 for region in op.regions):
                rewrite = getattr(self, f"_{op.name}")
                for position, result in enumerate(op.results):
                    if _is_index_tile(result) and (root := rewrite(op, position, block.ops)):
                        shift = Value(result.dtype)
                        op.results = _replaced(op.results, position, shift)
                        after.append(self._shifted(op, root, shift, result))
            block.ops += [op, *after]
            self._makers.update(dict.fromkeys(op.results, op))

    def _shifted(self, place: Op, root: Value, shift: Value, result: Value) -> Op:
        self._makers[result] = legacy_op("addi", place.site, [root, shift], [result])
        return self._makers[result]

    def _strip(self, value: Value) -> tuple[Value, Path]:
        path: Path = []
        while (op := self._makers.get(value)) and op.name in ("addi", "subi"):
            a, b = op.operands
            if op.name == "addi" and not a.shape:
                a, b = b, a
            if b.shape or a.type != value.type:
                break
            value = a
            path.append(op)
        return value, path

    def _pass_on(self, region: Region, position: int, shift: Value, path: Path) -> None:
        """Makes the region's last op give the shift at the end of the path, in place of the tile."""
        last = _exit(region)
        for op in path:
            scalar, result = next(x for x in op.operands if not x.shape), Value(shift.type)
            region.entry.ops.insert(-1, legacy_op(op.name, op.site, [shift, scalar], [result]))
            shift = result
        last.operands = _replaced(last.operands, position, shift)

    def _enter(self, op: Op, region: Region, position: int, root: Value) -> Value:
        entry, shift = region.entry, Value(root.dtype)
        entry.ops.insert(0, self._shifted(op, root, shift, entry.arguments[position]))
        entry.arguments = _replaced(entry.arguments, position, shift)
        return shift

    def _zero(self, op: Op, like: Value, before: list[Op]) -> Value:
        before.append(legacy_op("constant", op.site, (), [Value(like.dtype)], {"value": 0}))
        return before[-1].results[0]

    def _for(self, op: Op, position: int, before: list[Op]) -> Value | None:
        body, initial = op.regions[0], op.operands[3 + position]
        root, path = self._strip(_exit(body).operands[position])
        if root is not body.entry.arguments[1 + position]:
            return None
        self._pass_on(body, position, self._enter(op, body, 1 + position, initial), path)
        op.operands = _replaced(op.operands, 3 + position, self._zero(op, initial, before))
        return initial

    def _while(self, op: Op, position: int, before: list[Op]) -> Value | None:
        if position >= len(op.operands):
            return None
        places, initial = (1 + position, position), op.operands[position]
        ends = [self._strip(_exit(region).operands[place]) for region, place in zip(op.regions, places)]
        if any(root is not region.entry.arguments[position] for region, (root, _) in zip(op.regions, ends)):
            return None
        for region, place, (_, path) in zip(op.regions, places, ends):
            self._pass_on(region, place, self._enter(op, region, position, initial), path)
        op.operands = _replaced(op.operands, position, self._zero(op, initial, before))
        return initial

    def _if(self, op: Op, position: int, before: list[Op]) -> Value | None:
        (root, first), (other, second) = (self._strip(_exit(region).operands[position]) for region in op.regions)
        if root is not other:
            return None
        zero = self._zero(op, root, before)
        for region, path in zip(op.regions, (first, second)):
            self._pass_on(region, position, zero, path)
        return root
