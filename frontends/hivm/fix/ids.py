"""Finds flag ids that nothing else uses."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tiletick.frontends.hivm.fix.edits import FixIt, Place, position
from tiletick.frontends.hivm.fix.outline import Outline
from tiletick.frontends.mlir.syntax.tree import Operation, Value
from tiletick.sim.machine.hardware import FlagRule, Hardware
from tiletick.sim.machine.instruction import Flag

_MMAD_PIPES = [("MTE2", "MTE1")] * 2 + [("MTE1", "MTE2")] * 2 + [None] + [("M", "MTE1")] * 2
"""The pipes of the flag that each of the `sync_related_args` of `mmadL1` gives the id of."""


class FlagRules(NamedTuple):
    """The two families of flags that a repair can insert."""

    within_core: FlagRule
    between_cores: FlagRule


def flag_rules(hardware: Hardware) -> FlagRules:
    rules = {rule.between: rule for rule in hardware.flag_rules}
    return FlagRules(rules["pipes"], rules["cores"])


def event_operands(op: Operation) -> Iterator[tuple[tuple[str, str], Value]]:
    """The values that give an op's flag ids, each with its pair of pipes."""
    for value in op.group("dynamic_event_id"):
        yield _pipes(op), value
    if op.name.lower().endswith("mmadl1"):
        yield from ((pipes, value) for pipes, value in zip(_MMAD_PIPES, op.group("sync_related_args")) if pipes)


def _pipes(op: Operation) -> tuple[str, str]:
    source, target = (str(op.attributes[key]).removeprefix("PIPE_") for key in ("set_pipe", "wait_pipe"))
    return source, target


def _written(op: Operation, rules: FlagRules) -> Iterator[Flag]:
    """The flags that can be read off an op, which may never have run."""
    if "static_event_id" in op.attributes:
        event = int(str(op.attributes["static_event_id"]).removeprefix("EVENT_ID"))
        yield Flag(rules.within_core.family, event, *_pipes(op))
    if isinstance(number := op.attributes.get("static_flag_id", op.attributes.get("flag_id")), int):
        yield Flag(rules.between_cores.family, number)
    for pipes, value in event_operands(op):
        choices = value.owner.operands.values() if value.owner and value.owner.name == "arith.select" else [[value]]
        known = (choice.constant for group in choices for choice in group if choice.type == "i64")
        yield from (Flag(rules.within_core.family, number, *pipes) for number in known if number is not None)


class Ids:
    def __init__(self, outline: Outline, hardware: Hardware, seen: set[Flag], fix_its: Sequence[FixIt]) -> None:
        """`fix_its` may grow meanwhile."""
        self._outline, self._fix_its = outline, fix_its
        self._rules = rules = flag_rules(hardware)
        self._taken = seen | {flag for op in outline.source.operations for flag in _written(op, rules)}

    def within_core(
        self, pipes: tuple[str, str], points: Sequence[Place], count: int = 1, spare: int = 0
    ) -> list[Flag]:
        """`count` ids in a row that are free from the first point to the last, leaving `spare`; or else none."""
        start, end = min(map(position, points)), max(map(position, points))
        used = {flag for fix_it in self._fix_its for flag in fix_it.flags}
        live = {
            flag
            for fix_it in self._fix_its
            if (fix_it.span[0] <= end and start <= fix_it.span[1])
            or not all(map(self._in_entry, (points[0], fix_it.insertions[0].point)))
            for flag in fix_it.flags
        }
        rule = self._rules.within_core
        # The vendor's library uses a reserved id inside its ops, on more pairs of pipes than it is reserved for.
        reserved = {number for _, _, number in rule.reserved}
        flags = [Flag(rule.family, number, *pipes) for number in range(rule.ids or 0) if number not in reserved]
        free = set(flags) - self._taken - live
        choices = [
            run for first in range(len(flags) - count + 1) if free.issuperset(run := flags[first : first + count])
        ]
        if not choices or len(free) < count + spare:
            return []
        return min(choices, key=lambda run: len(used.intersection(run)))

    def between_cores(self) -> list[Flag]:
        used = self._taken | {flag for fix_it in self._fix_its for flag in fix_it.flags}
        expands = any(op.name == "hivm.hir.sync_block" for op in self._outline.source.operations)
        rule = self._rules.between_cores
        count = (rule.ids or 0) - (rule.barrier_ids if expands else rule.kept_ids)
        flags = (Flag(rule.family, number) for number in range(count))
        return [flag for flag in flags if flag not in used]

    def _in_entry(self, point: Place) -> bool:
        return self._outline.function(point.op) in self._outline.source.entries
