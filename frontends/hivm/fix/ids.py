"""Finds flag ids that nothing else uses."""

import sys
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tiletick.frontends.hivm.fix.edits import FixIt, Place, Span, span_of
from tiletick.frontends.hivm.fix.outline import Outline
from tiletick.frontends.mlir.syntax.tree import Operation, Value
from tiletick.sim.machine.hardware import FlagRule, Hardware
from tiletick.sim.machine.instruction import Flag

L0_PIPES = ("M", "MTE1")
"""Those of the flags that free the halves of L0. `mmadL1` waits for them and sets them again itself."""
_MMAD_PIPES = [("MTE2", "MTE1")] * 2 + [("MTE1", "MTE2")] * 2 + [None] + [L0_PIPES] * 2
"""The pipes of the flag that each of the `sync_related_args` of `mmadL1` gives the id of."""
_EVERYWHERE = Span((-1, False), (sys.maxsize, False))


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


def static_flag(op: Operation, rules: FlagRules) -> Flag | None:
    """That of a set or wait inside a core, unless its id is computed."""
    if "static_event_id" not in op.attributes:
        return None
    event = int(str(op.attributes["static_event_id"]).removeprefix("EVENT_ID"))
    return Flag(rules.within_core.family, event, *_pipes(op))


def written_flags(op: Operation, rules: FlagRules) -> Iterator[Flag]:
    """The flags that can be read off an op, which may never have run."""
    if flag := static_flag(op, rules):
        yield flag
    if isinstance(number := op.attributes.get("static_flag_id", op.attributes.get("flag_id")), int):
        yield Flag(rules.between_cores.family, number)
    for pipes, value in event_operands(op):
        choices = value.owner.operands.values() if value.owner and value.owner.name == "arith.select" else [[value]]
        known = (choice.constant for group in choices for choice in group if choice.type == "i64")
        yield from (Flag(rules.within_core.family, number, *pipes) for number in known if number is not None)


class Ids:
    def __init__(self, outline: Outline, hardware: Hardware, seen: set[Flag], fix_its: Iterable[FixIt]) -> None:
        self._outline = outline
        self._rules = rules = flag_rules(hardware)
        self._taken = seen | {flag for op in outline.source.operations for flag in written_flags(op, rules)}
        self._held: dict[Flag, list[Span]] = defaultdict(list)
        """Where fix-its hold each flag. The spans are in order, and none overlaps another."""
        for fix_it in fix_its:
            self.hold(fix_it)

    def hold(self, fix_it: FixIt) -> None:
        span = self._span([insertion.point for insertion in fix_it.insertions])
        for flag in fix_it.flags:
            insort(self._held[flag], span)

    def within_core(
        self, pipes: tuple[str, str], points: Sequence[Place], count: int = 1, spare: int = 0
    ) -> list[Flag]:
        """`count` ids in a row that are free from the first point to the last, leaving `spare`; or else none."""
        rule = self._rules.within_core
        # The vendor's library uses a reserved id inside its ops, on more pairs of pipes than it is reserved for.
        reserved = {number for _, _, number in rule.reserved}
        flags = [Flag(rule.family, number, *pipes) for number in range(rule.ids or 0) if number not in reserved]
        span = self._span(points)
        free = {flag for flag in flags if self._is_free(flag, span)}
        choices = [
            run for first in range(len(flags) - count + 1) if free.issuperset(run := flags[first : first + count])
        ]
        if not choices or len(free) < count + spare:
            return []
        return min(choices, key=lambda run: sum(flag in self._held for flag in run))

    def between_cores(self) -> list[Flag]:
        expands = any(op.name == "hivm.hir.sync_block" for op in self._outline.source.operations)
        rule = self._rules.between_cores
        count = (rule.ids or 0) - (rule.barrier_ids if expands else rule.kept_ids)
        flags = (Flag(rule.family, number) for number in range(count))
        return [flag for flag in flags if flag not in self._taken and flag not in self._held]

    def _span(self, points: Sequence[Place]) -> Span:
        """A callee may run while any flag is held, so its own are held everywhere."""
        in_entry = self._outline.function(points[0].op) in self._outline.source.entries
        return span_of(points) if in_entry else _EVERYWHERE

    def _is_free(self, flag: Flag, span: Span) -> bool:
        held = self._held.get(flag, [])
        following = bisect_left(held, span.start, key=lambda each: each.end)
        return flag not in self._taken and (following == len(held) or span.end < held[following].start)
