"""Finds flag ids that nothing else uses."""

from collections.abc import Iterator, Sequence

from tiletick.frontends.hivm.fix.edits import Point, Remedy
from tiletick.frontends.hivm.fix.outline import Outline, constant
from tiletick.frontends.mlir.syntax.tree import Operation, Value
from tiletick.hw.ascend.a2.isa.chip import COUNTER, FLAG
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Flag

_KEPT_COUNTERS, _SYNC_BLOCK_COUNTERS = 2, 6
"""How many of the last cross-core ids the compiler keeps back, and how many `sync_block` expands to."""
_MMAD_PIPES = [("MTE2", "MTE1")] * 2 + [("MTE1", "MTE2")] * 2 + [None] + [("M", "MTE1")] * 2


def event_operands(op: Operation) -> Iterator[tuple[tuple[str, str], Value]]:
    """The values that give an op's flag ids, each with its pair of pipes."""
    for value in op.group("dynamic_event_id"):
        yield _pipes(op), value
    if op.name.lower().endswith("mmadl1"):
        yield from ((pipes, value) for pipes, value in zip(_MMAD_PIPES, op.group("sync_related_args")) if pipes)


def _pipes(op: Operation) -> tuple[str, str]:
    source, target = (str(op.attributes[key]).removeprefix("PIPE_") for key in ("set_pipe", "wait_pipe"))
    return source, target


def _written(op: Operation) -> Iterator[Flag]:
    """The flags that can be read off an op, which may never have run."""
    if "static_event_id" in op.attributes:
        yield Flag(FLAG, int(str(op.attributes["static_event_id"]).removeprefix("EVENT_ID")), *_pipes(op))
    if isinstance(number := op.attributes.get("static_flag_id", op.attributes.get("flag_id")), int):
        yield Flag(COUNTER, number)
    for pipes, value in event_operands(op):
        choices = value.owner.operands.values() if value.owner and value.owner.name == "arith.select" else [[value]]
        known = (constant(choice) for group in choices for choice in group if choice.type == "i64")
        yield from (Flag(FLAG, number, *pipes) for number in known if number is not None)


class Ids:
    def __init__(self, outline: Outline, hardware: Hardware, seen: set[Flag], remedies: Sequence[Remedy]) -> None:
        """`remedies` may grow meanwhile."""
        self._outline, self._remedies = outline, remedies
        self._taken = seen | {flag for op in outline.source.operations for flag in _written(op)}
        self._counts = {rule.family: rule.ids or 0 for rule in hardware.flag_rules}

    def within_core(
        self, pipes: tuple[str, str], points: Sequence[Point], count: int = 1, spare: int = 0
    ) -> list[Flag]:
        """`count` ids in a row that are free from the first point to the last, leaving `spare`; or else none."""
        start, end = min(point.place for point in points), max(point.place for point in points)
        used = {flag for remedy in self._remedies for flag in remedy.flags}
        live = {
            flag
            for remedy in self._remedies
            if (remedy.span[0] <= end and start <= remedy.span[1])
            or not all(map(self._in_entry, (points[0], remedy.insertions[0].point)))
            for flag in remedy.flags
        }
        # The vendor's library uses the last id inside its ops, on more pairs of pipes than it reserves.
        flags = [Flag(FLAG, number, *pipes) for number in range(self._counts[FLAG] - 1)]
        free = set(flags) - self._taken - live
        choices = [
            run for first in range(len(flags) - count + 1) if free.issuperset(run := flags[first : first + count])
        ]
        if not choices or len(free) < count + spare:
            return []
        return min(choices, key=lambda run: len(used.intersection(run)))

    def between_cores(self) -> list[Flag]:
        used = self._taken | {flag for remedy in self._remedies for flag in remedy.flags}
        expands = any(op.name == "hivm.hir.sync_block" for op in self._outline.source.operations)
        count = self._counts[COUNTER] - (_SYNC_BLOCK_COUNTERS if expands else _KEPT_COUNTERS)
        flags = (Flag(COUNTER, number) for number in range(count))
        return [flag for flag in flags if flag not in used]

    def _in_entry(self, point: Point) -> bool:
        return self._outline.function(point.op) in self._outline.source.entries
