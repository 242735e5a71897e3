"""Which values of a stream are made from which: what must be evaluated, what varies, and which loops only count."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from tiletick.sim.ir.control import yielded
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import blocks_of
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import (
    DIVISIONS,
    LOOPS,
    POSITION_OPS,
    VALUE_OPS,
    control_operands,
    is_target_op,
    makers_of,
    sources_of,
)
from tiletick.sim.sampling.coverage.subject import is_assertion

_DATA_ROLES = ("src", "value", "pad_value", "other", "compare")
_WRAPPING = ("remsi", "remui", "mod", "andi", "xori", "select")
_POSITIONS = (*POSITION_OPS, "program_id")
_INDEXING = {"extract_slice": 1, "extract_element": 1, "gather": 1, "insert_slice": 2}
"""The ops on tiles that can go out of bounds, and where their indices start."""


def indices_into_tile(op: Op) -> Sequence[Value]:
    """Empty for all but the ops that index a tile."""
    return op.operands[_INDEXING[op.name] :] if op.name in _INDEXING and op.operands[0].shape else ()


def is_instruction(op: Op) -> bool:
    """Whether it does something, in a machine program or a tile program, beyond giving a value."""
    if op.name in VALUE_OPS:
        return not any(value.shape for value in (*op.operands, *op.results)) and is_target_op(op)
    return is_target_op(op) and op.name not in ("advance", "alloc", "program_id", "num_programs", "hint")


def address_operands(op: Op) -> list[Value]:
    """An instruction's buffers, and the integers that say where, how much or whether."""
    prints = op.name in ("print", "debug", "assert")
    return [
        value
        for value, role in zip(op.operands, op.roles or [""] * len(op.operands))
        if value.space
        or not (prints or role in _DATA_ROLES or value.dtype.kind == "float" or (value.shape and not role))
    ]


def passed_on(branch: Op) -> Sequence[Sequence[Value]]:
    """What a branch gives each of its successors."""
    return [branch.operands] if branch.name == "branch" else [branch.group("true"), branch.group("false")]


def carried_by(loop: Op) -> Sequence[Value]:
    return loop.regions[0].entry.arguments[loop.name == "for" :]


class Dependence:
    def __init__(self, body: Region) -> None:
        ops = list(body.walk())
        self.makers = makers_of(body)
        self._conditions = [op.operands[0] for op in ops if op.name == "cond_branch"]
        self.sources, self._steered = sources_of(body), sources_of(body, steered=True)
        for op in (op for op in ops if op.successors):
            for values, successor in zip(passed_on(op), op.successors):
                for value, argument in zip(values, successor.arguments):
                    self.sources[argument].append(value)
                    self._steered[argument] += [value, *self._conditions]
        for op in ops:
            for region in (region for region in op.regions if len(region.blocks) > 1):
                self._connect_later_exits(op, region)

        self.needed = self.slice(value for op in ops for value in _roots(op))
        """What paths, addresses and assertions are made from."""
        loops = [op for op in ops if op.name in LOOPS]
        positions = [op.results[0] for op in ops if op.name in _POSITIONS]
        iterating = [value for op in loops for value in op.regions[0].entry.arguments]
        self.varying = _downstream([*positions, *iterating], self._steered)
        """What may differ between two runs of an op."""
        wrapping = [op.results[0] for op in ops if op.name in _WRAPPING]
        carried = [value for op in loops for value in carried_by(op)]
        self.chosen = _downstream([*positions, *wrapping, *carried], self.sources)
        """What may pick a slot. The rest of what varies only grows with the indices of loops."""

    def _connect_later_exits(self, op: Op, region: Region) -> None:
        """`sources_of` knows only what a region's first block yields. These may go to any result or argument."""
        values = [value for block in region.blocks[1:] for value in yielded(block)]
        for target in (*op.results, *(value for block in blocks_of(op) for value in block.arguments)):
            self.sources[target] += values
            self._steered[target] += [*values, *self._conditions]

    def slice(self, values: Iterable[Value]) -> set[Value]:
        """What must be evaluated to know these."""
        return reachable([*values, *self._conditions], self._steered)

    def only_counts(self, loop: Op) -> bool:
        """Whether each iteration adds to what the loop carries an amount that does not depend on what it carries."""
        body, carried = loop.regions[0].entry, carried_by(loop)
        if loop.name != "for" or len(loop.regions[0].blocks) > 1:
            return False
        inner = {value: sources for value, sources in self._steered.items() if value not in body.arguments}
        dependent = _downstream(carried, inner)
        pairs = zip(carried, yielded(body))
        return all(self._adds_to(before, after, dependent) for before, after in pairs if before in self.needed)

    def _adds_to(self, before: Value, after: Value, dependent: set[Value]) -> bool:
        if after is before:
            return True
        op = self.makers.get(after)
        if op is None or any(len(region.blocks) > 1 for region in op.regions):
            return False
        if op.name in ("addi", "advance"):
            growing = [value for value in op.operands if value in dependent]
            return len(growing) == 1 and self._adds_to(before, growing[0], dependent)
        if op.name not in ("for", "if") or not dependent.isdisjoint(control_operands(op)):
            return False
        position = op.results.index(after)
        given = [yielded(block)[position] for block in blocks_of(op)]
        if op.name == "if":
            return all(self._adds_to(before, value, dependent) for value in given)
        enters = self._adds_to(before, op.operands[3 + position], dependent)
        return enters and self._adds_to(carried_by(op)[position], given[0], dependent)


def _roots(op: Op) -> Sequence[Value]:
    if op.regions:
        return control_operands(op)
    if op.name in DIVISIONS:
        return () if op.results[0].shape else op.operands[1:]
    if is_assertion(op):
        return op.operands
    return address_operands(op) if is_instruction(op) else indices_into_tile(op)


def _downstream(values: Iterable[Value], sources: Mapping[Value, Sequence[Value]]) -> set[Value]:
    users = defaultdict(list)
    for value, given in sources.items():
        for source in given:
            users[source].append(value)
    return reachable(values, users)
