"""Missing sets and waits that the text alone shows: on every path, a flag must be set and waited for in turn.

One walk finds them all, where a run stops at its first deadlock. It knows nothing of the work between the flags, so it
puts each missing op where it is safest, not where it is quickest.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import pairwise

from tiletick.frontends.hivm.fix.edits import Cost, FixIt, Place
from tiletick.frontends.hivm.fix.ids import FlagRules, event_operands, static_flag
from tiletick.frontends.hivm.fix.insertions import SyncPrinter
from tiletick.frontends.hivm.fix.outline import Outline, is_loop
from tiletick.frontends.mlir.syntax.tree import Block, Operation
from tiletick.sim.ir.flag_placement import Point
from tiletick.sim.machine.instruction import Flag, Kind

_KINDS = {"hivm.hir.set_flag": Kind.SET, "hivm.hir.wait_flag": Kind.WAIT}


def missing_halves(outline: Outline, printer: SyncPrinter, rules: FlagRules) -> Iterator[FixIt]:
    for entry in outline.source.entries:
        for flag, ops in _plain_flags(outline, entry, rules).items():
            for point, kind, partner in _Walk(outline, ops).gaps(entry):
                why = f"balances the {_KINDS[partner.name].name.lower()} on line {partner.line}"
                insertion = printer.flag(point, kind, flag)
                yield FixIt(f"the missing {kind.name.lower()} of {flag}", why, Cost.UNMATCHED_FLAG, [insertion])


def _plain_flags(outline: Outline, entry: Operation, rules: FlagRules) -> dict[Flag, list[Operation]]:
    """The ops of each flag, but for flags whose ids may be computed, or that a branch or a callee has one half of."""
    uses: dict[Flag, list[Operation]] = defaultdict(list)
    computed: set[tuple[str, str]] = set()
    elsewhere: set[Flag] = set()
    for function in outline.source.module.with_callees([entry]):
        for op in function.walk():
            computed.update(pipes for pipes, _ in event_operands(op))
            if op.name in _KINDS and (flag := static_flag(op, rules)):
                uses[flag].append(op)
                elsewhere.update([flag] if function is not entry else [])
    return {
        flag: ops
        for flag, ops in uses.items()
        if (flag.source, flag.target) not in computed and flag not in elsewhere and not _is_guarded(outline, ops)
    }


def _is_guarded(outline: Outline, ops: list[Operation]) -> bool:
    """Such a flag may balance only because two conditions agree, as `i > 0` and `i < n - 1` do."""
    balance: dict[Block, int] = defaultdict(int)
    for op in ops:
        chain = outline.chain(op)
        for outer, inner in pairwise(chain):
            if not is_loop(outer):
                balance[outline.block[inner]] += 1 if _KINDS[op.name] is Kind.SET else -1
    return any(balance.values())


class _Walk:
    """Follows one flag through a function."""

    def __init__(self, outline: Outline, ops: list[Operation]) -> None:
        self._members: dict[Block, dict[Operation, None]] = defaultdict(dict)
        """For each block, its ops that use the flag or hold one that does."""
        self._inside: dict[Operation, list[Operation]] = defaultdict(list)
        for op in ops:
            for outer in outline.chain(op):
                self._members[outline.block[outer]][outer] = None
                self._inside[outer].append(op)
        self._found: list[tuple[Place, Kind, Operation]] = []

    def gaps(self, function: Operation) -> list[tuple[Place, Kind, Operation]]:
        """Each with the kind of op that is missing there, and the op that lacks it."""
        for block in function.blocks():
            self._block(block, is_set=False)
        return self._found

    def _block(self, block: Block, *, is_set: bool) -> None:
        """It must leave the flag as it found it."""
        members, on_entry = list(self._members.get(block, ())), is_set
        for previous, op in zip([None, *members], members):
            first = self._inside[op][0]
            needs_set = self._needs_set(op, is_set)
            if needs_set and not is_set:
                self._found.append((Point(op), Kind.SET, first))
            elif is_set and not needs_set:
                # The wait goes as early as it can, so that it orders all that the lost one did.
                place = Point(previous, after=True) if previous else Point(block.operations[0])
                self._found.append((place, Kind.WAIT, first))
            for inner in op.blocks():
                self._block(inner, is_set=needs_set)
            is_set = needs_set if op.regions else not needs_set
        if is_set and not on_entry:
            self._found.append((Point(members[-1], after=True), Kind.WAIT, self._inside[members[-1]][-1]))
        elif on_entry and not is_set:
            self._found.append((_end_of(block), Kind.SET, self._inside[members[-1]][-1]))

    def _needs_set(self, op: Operation, is_set: bool) -> bool:
        """Whether the flag must be set when the op starts. A loop that has lost a half takes it as it comes."""
        first, last = (_KINDS[self._inside[op][end].name] for end in (0, -1))
        return is_set if op.regions and first is last else first is Kind.WAIT


def _end_of(block: Block) -> Place:
    last = block.operations[-1]
    return Point(last, after=not last.name.endswith((".yield", ".condition")))
