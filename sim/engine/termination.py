"""Runs ahead through only the scalars that steer a thread's `while` loops and branches, to see whether they end.

An endless loop would otherwise be simulated, with all its instructions, until it passed the limit of iterations.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from typing import Any

from tiletick.sim.io.limits import OPEN_LOOP
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arithmetic import converter
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import walk
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import POSITION_OPS, SCALAR_OPS, control_operands, scalar_function, sources_of

_ENDLESS = "this loop, which may never end,"
_UNCHANGING = "this loop, which never ends since nothing in its condition changes,"
_PATIENCE = 1_500_000
"""The ops that the rehearsals of one stream may evaluate between them."""


class _TooLong(Exception):
    pass


class TerminationCheck:
    """Of one stream. What an instruction returns is unknown here, and so is all that is made from it: None."""

    def __init__(self, body: Region) -> None:
        ops = list(body.walk())
        self.polling: set[Site] = set()
        """The `while` loops whose condition follows no counter of their own, so that only memory can end them."""
        self._body, self._left, self._most_turns = body, _PATIENCE, OPEN_LOOP.value
        self._known: dict[Value, Any] = {}
        self._position: dict[str, int] = {}
        self._function = cache(scalar_function)
        self._needed: dict[Block, list[Op]] = {}
        self._order: dict[Block, int] = {}
        self._steering: set[Value] = set()
        if any(op.name == "while" or op.successors for op in ops):
            self._slice(ops)

    def _slice(self, ops: Sequence[Op]) -> None:
        loops = {op for op in ops if any(inner.name == "while" or inner.successors for inner in walk(op))}
        sources = sources_of(self._body, steered=True)
        for op in ops:
            for taken, successor in zip((True, False), op.successors):
                for value, argument in zip(_passed(op, taken), successor.arguments):
                    sources[argument].append(value)
        plain = sources_of(self._body)
        for op in (op for op in loops if op.name == "while"):
            counters = [value for value in op.regions[0].entry.arguments if value.dtype.bits > 1]
            if reachable(control_operands(op), plain).isdisjoint(counters):
                self.polling.add(op.site)
        roots = [
            value for op in loops for value in (op.operands[:1] if op.name == "cond_branch" else control_operands(op))
        ]
        self._steering = reachable(roots, sources)
        kept = loops | {op for op in ops if not self._steering.isdisjoint(op.results)}
        for region in (self._body, *(region for op in kept for region in op.regions)):
            for position, block in enumerate(region.blocks):
                self._order[block] = position
                self._needed[block] = [op for op in block.ops if op in kept and not op.successors]

    def require_end(self, arguments: Sequence[Any], block: int, blocks: int, copy: int, copies: int) -> None:
        """Raises InputError for a loop that this thread is sure not to leave within the limit."""
        self._position = {"block_index": block, "block_count": blocks, "sub_index": copy, "sub_count": copies}
        if self._needed:
            with suppress(_TooLong):
                self._region(self._body, arguments)

    def _region(self, region: Region, arguments: Sequence[Any]) -> Sequence[Any]:
        """What it yields, or nothing if that is unknown."""
        block, turns = region.entry, 0
        while True:
            self._bind(block.arguments, arguments)
            self._left -= 1 + len(self._needed[block])
            if self._left < 0:
                raise _TooLong
            for op in self._needed[block]:
                self._bind(op.results, self._evaluate(op))
            last = block.ops[-1] if block.ops else None
            if not last or not last.successors:
                return self._values(last.operands) if last and last.name in ("yield", "condition") else ()
            if (taken := last.name == "branch" or self._known.get(last.operands[0])) is None:
                return ()
            following, arguments = last.successors[not taken], self._values(_passed(last, taken))
            turns += self._order[following] <= self._order[block]
            if turns > self._most_turns:
                raise InputError(OPEN_LOOP.refusal(_ENDLESS), last.site)
            block = following

    def _evaluate(self, op: Op) -> Sequence[Any]:
        operands = self._values(op.operands)
        if op.name in SCALAR_OPS and None not in operands:
            with suppress(ArithmeticError, ValueError):
                return [self._function(op)(*operands)]
        elif op.name == "constant":
            return [converter(op.results[0].dtype)(op.attributes["value"])]
        elif op.name in POSITION_OPS:
            return [self._position[op.name]]
        elif op.attributes.get("given") and None not in operands:  # the host's table, with a column for each block
            return list(op.attributes["table"][*operands, self._position["block_index"]].tolist())
        elif op.name == "while":
            return self._while(op, operands)
        elif op.name == "for" and None not in operands[:3] and operands[2] > 0:
            carried = operands[3:]
            for index in range(*operands[:3]):
                carried = [*self._region(op.regions[0], [index, *carried])]
            return carried
        elif op.name == "scope":
            return self._region(op.regions[0], operands)
        elif op.name == "if" and operands[0] is not None:
            regions = [region for region in op.regions if region.blocks][not operands[0] :]
            return self._region(regions[0], ()) if regions else ()
        return ()

    def _while(self, op: Op, carried: Sequence[Any]) -> Sequence[Any]:
        head, body = op.regions
        for _ in range(self._most_turns):
            goes_on, *passed = self._region(head, carried) or [None]
            if not goes_on:
                return () if goes_on is None else passed
            before, carried = self._values(head.entry.arguments), self._region(body, passed)
            self._bind(head.entry.arguments, carried)
            if self._values(head.entry.arguments) == before:
                raise InputError(OPEN_LOOP.refusal(_UNCHANGING), op.site)
        raise InputError(OPEN_LOOP.refusal(_ENDLESS), op.site)

    def _values(self, values: Sequence[Value]) -> list[Any]:
        return [*map(self._known.get, values)]

    def _bind(self, values: Sequence[Value], given: Sequence[Any]) -> None:
        for position, value in enumerate(values):
            if value in self._steering:
                found = given[position] if position < len(given) else None
                self._known[value] = found if isinstance(found, int | float) else None


def _passed(branch: Op, taken: bool) -> Sequence[Value]:
    return branch.operands if branch.name == "branch" else branch.group("true" if taken else "false")
