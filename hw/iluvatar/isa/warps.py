"""Races between the warps of one partition, which the timeline sees as one thread, and between the lanes of a store.

A partition logs its accesses from one barrier to the next. There, those that share bytes are paired up, and `layouts`
says whether different warps made them. Most blocks repeat another's log at other addresses, and are not judged again.
"""

from collections.abc import Hashable, Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, cast

import numpy as np

from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.hw.iluvatar.isa.addresses import VECTOR_BYTES
from tiletick.hw.iluvatar.isa.lane_flow import LaneFlow
from tiletick.hw.iluvatar.isa.layouts import EVERY_WARP, Conflict, WarpAccess, find_conflict
from tiletick.hw.iluvatar.isa.memo import Memo
from tiletick.hw.iluvatar.kernel import BlockKernel
from tiletick.sim.columns import changes, ranges
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, Allocation
from tiletick.sim.ir.program import Op
from tiletick.sim.tile.collisions import Collisions, lane_name
from tiletick.sim.tile.memory_ops import Store
from tiletick.sim.timeline.findings import Finding, Label

_BYTES_A_TOUCH = 200
_VERBS = {Mode.READ: "reads", Mode.WRITE: "writes", Mode.ATOMIC: "atomically updates"}
_HAZARDS = {"RAW": "read-after-write", "WAR": "write-after-read", "WAW": "write-after-write"}


class Entry(NamedTuple):
    touch: WarpAccess
    allocation: Allocation
    doubts: int
    """How many barriers that the compiler may or may not add lie before it."""


class Log:
    """One partition's accesses since its warps last met, by memory."""

    def __init__(self, warps: Warps, block: int) -> None:
        self.warps, self.block = warps, block
        self.entries: dict[Hashable, list[Entry]] = {}
        self.doubts = 0

    def modes(self, buffer: Allocation) -> set[Mode]:
        """Of the latest accesses to a shared buffer, which no barrier of any kind follows."""
        latest = takewhile(lambda entry: entry.doubts == self.doubts, reversed(self.entries.get(buffer, ())))
        return {entry.touch.mode for entry in latest}


Verdict = tuple[int, int, Conflict]
"""Two places in a log, and their conflict, whose address counts from the start of the log's first access."""


class WarpRaces:
    """Of one launch."""

    def __init__(self, kernel: BlockKernel, memo: Memo) -> None:
        self._flow, self._stores = LaneFlow(kernel.tiles), Collisions(kernel.tiles)
        self._findings: dict[Hashable, Finding] = {}
        self._memo = memo

    def findings(self) -> list[Finding]:
        """Two accesses get one finding: a lost update, or else an error, or else a warning."""
        chosen: dict[Hashable, Finding] = {}
        found = [*self._findings.values(), *self._stores.findings()]
        for each in sorted(found, key=lambda each: (each.details["fault"], each.severity)):
            chosen.setdefault((*sorted(label.site for label in each.labels),), each)
        return list(chosen.values())

    def note(self, log: Log, touch: WarpAccess, allocation: Allocation, stored: Any) -> None:
        """`stored` is the tile of a store."""
        if isinstance(touch.op, Store) and touch.addresses.has_repeats:
            self._check_lanes(log, touch.op, touch, allocation, stored)
        if log.warps.count > 1:
            memory = allocation.memory if allocation.space == GLOBAL else allocation
            log.entries.setdefault(memory, []).append(Entry(touch, allocation, log.doubts))

    def _check_lanes(self, log: Log, op: Store, touch: WarpAccess, buffer: Allocation, stored: Any) -> None:
        addresses, start = touch.addresses, touch.start
        key = Collisions, op, addresses
        if key not in self._memo:
            self._memo.keep(key, self._stores.find(op, addresses.offsets, addresses.active))
        if not (collision := self._memo[key]):
            return
        element = (start - buffer.address) // addresses.width + int(addresses.offsets.flat[collision.lanes[0]])
        self._stores.report(op, collision, buffer.name, buffer.space, element, f"block {log.block}")
        if self._stores.has_loaded_addresses(op):
            values = np.ravel(stored.value if type(stored) is Undefined else stored)
            self._stores.compare(op, addresses.offsets.ravel()[addresses.lanes], values[addresses.lanes])

    def meet(self, log: Log, *, certain: bool) -> None:
        """At a barrier. If it is certain, the log is judged and emptied."""
        if not certain:
            log.doubts += 1
            return
        for entries in log.entries.values():
            if len(entries) > 1:
                for earlier, later, conflict in self._verdicts_on(entries, log.warps):
                    first, second = entries[earlier], entries[later]
                    key = first.touch.op.site, second.touch.op.site, conflict.certain
                    if key in self._findings:
                        self._findings[key].count += 1
                    else:
                        placed = conflict._replace(address=conflict.address + entries[0].touch.start)
                        self._findings[key] = _finding(first, second, placed, log.block)
                        self._excuse_one_constant(self._findings[key], first.touch, second.touch)
        log.entries.clear()

    def _excuse_one_constant(self, finding: Finding, *pair: WarpAccess) -> None:
        """In shared memory. Whether stores to global memory agree is shown later, by value numbering."""
        stored = [touch.op.value for touch in pair if isinstance(touch.op, Store)]
        if finding.details["space"] != GLOBAL and len(stored) == len(pair):
            one, other = map(self._flow.constant_in, stored)
            if one and one == other:
                finding.severity = "warning"
                finding.notes.append("both store the same constant, so the race changes no result")

    def _verdicts_on(self, entries: Sequence[Entry], warps: Warps) -> list[Verdict]:
        modes = {entry.touch.mode for entry in entries}
        if modes in ({Mode.READ}, {Mode.ATOMIC}):
            return []
        origin, doubts = entries[0].touch.start, entries[0].doubts
        shape = [(touch.op, touch.addresses, touch.start - origin, own - doubts) for touch, _, own in entries]
        key = origin % VECTOR_BYTES, *shape
        verdicts: list[Verdict] | None = self._memo.get(key)
        if verdicts is None:
            verdicts = self._memo.keep(key, list(self._conflicts_among(entries, warps)), len(entries) * _BYTES_A_TOUCH)
        return verdicts

    def _conflicts_among(self, entries: Sequence[Entry], warps: Warps) -> Iterator[Verdict]:
        """One for each pair of ops, or two if the first that is found is not certain."""
        found: set[tuple[Op, Op, bool]] = set()
        for earlier, later in sharing_pairs([entry.touch for entry in entries]):
            first, second = entries[earlier], entries[later]
            ops = first.touch.op, second.touch.op
            if (*ops, True) in found or not (conflict := self._conflict(first.touch, second.touch, warps)):
                continue
            certain = conflict.certain and first.doubts == second.doubts and not _is_shared_atomic(first, second)
            if (*ops, certain) not in found:
                found.add((*ops, certain))
                address = conflict.address + first.touch.start - entries[0].touch.start
                yield earlier, later, conflict._replace(address=address, certain=certain)

    def _conflict(self, first: WarpAccess, second: WarpAccess, warps: Warps) -> Conflict | None:
        """Its address counts from the start of the first."""
        key = first[:3], second[:3], first.start % VECTOR_BYTES, second.start - first.start
        if key not in self._memo:
            conflict = find_conflict(first, second, warps, self._flow)
            self._memo.keep(key, conflict and conflict._replace(address=conflict.address - first.start))
        return cast(Conflict | None, self._memo[key])


def _is_shared_atomic(first: Entry, second: Entry) -> bool:
    """We do not know whether the chip's compiler puts a barrier beside an atomic on a shared buffer."""
    return first.allocation.space != GLOBAL and Mode.ATOMIC in (first.touch.mode, second.touch.mode)


def sharing_pairs(touches: Sequence[WarpAccess]) -> list[tuple[int, int]]:
    """Each access with the write of its bytes before it and the one after it, as positions, the earlier first.

    If one warp makes both of every such pair, no other pair can race. Atomics count as reads beside stores, and as
    writes beside loads.
    """
    runs = [touch.addresses.runs for touch in touches]
    owner = np.repeat(np.arange(len(touches)), [len(begins) for begins, _ in runs])
    starts = np.array([touch.start for touch in touches])[owner]
    begins, ends = (np.concatenate(side) + starts for side in zip(*runs))
    edges = np.unique(np.concatenate([begins, ends]))
    low = np.searchsorted(edges, begins)
    run, cell = ranges(low, np.searchsorted(edges, ends) - low)
    order = np.argsort(cell, kind="stable")
    access, cell = owner[run[order]], cell[order]
    mode = np.array([touch.mode for touch in touches])[access]

    found = [*_beside_writes(access, cell, mode == Mode.WRITE)]
    if (mode == Mode.ATOMIC).any():
        rest = mode != Mode.WRITE
        found += _beside_writes(access[rest], cell[rest], mode[rest] == Mode.ATOMIC)
    packed = np.unique(np.concatenate([earlier * len(touches) + later for earlier, later in found]))
    pairs = (divmod(number, len(touches)) for number in packed.tolist())
    return [(a, b) for a, b in pairs if touches[a].mode is not Mode.ATOMIC or touches[b].mode is not Mode.ATOMIC]


def _beside_writes(access: Array, cell: Array, writes: Array) -> Iterator[tuple[Array, Array]]:
    """`access` lists the accesses of each cell in order."""
    places, opens = np.arange(len(access)), changes(cell)
    # The latest write before each place, or else the first place of its cell; and the same looking ahead.
    latest = np.roll(np.maximum.accumulate(np.where(writes | opens, places, 0)), 1)
    follows = ~opens & writes[latest]
    yield access[latest[follows]], access[follows]
    closes = np.roll(opens, -1)
    coming = np.roll(np.minimum.accumulate(np.where(writes | closes, places, len(places))[::-1])[::-1], -1)
    precedes = ~closes & writes[coming]
    yield access[precedes], access[coming[precedes]]


def _finding(first: Entry, second: Entry, conflict: Conflict, block: int) -> Finding:
    earlier, later, buffer = first.touch, second.touch, second.allocation
    hazard = "WAR" if earlier.mode is Mode.READ else "RAW" if later.mode is Mode.READ else "WAW"
    element = f"{buffer.name}[{(conflict.address - buffer.address) // later.addresses.width}]"
    labels: list[Label] = []
    mentions = []
    for touch, lane, warp in zip((earlier, later), conflict.lanes, conflict.warps):
        who = "every warp" if warp == EVERY_WARP else f"warp {warp}"
        in_lane = f", lane {lane_name(lane, touch.addresses.offsets.shape)}" * (touch.addresses.offsets.size > 1)
        labels.insert(0, Label(touch.op.site, f"{who} {_VERBS[touch.mode]} {element} [block {block}{in_lane}]"))
        name = "load" if touch.mode is Mode.READ else touch.op.name  # a copy is a load in the user's source
        mentions.append(f"`{name}` (line {touch.op.site.line}, {who})")
    if earlier.op is later.op:
        mentions[0] = f"its earlier run in warp {conflict.warps[0]}"
    pair = f"{mentions[1]} after {mentions[0]}"
    lines = earlier.op.site.line, later.op.site.line
    if lines[0] != lines[1]:
        fix = f"call tl.debug_barrier() after line {lines[0]} and before line {lines[1]}"
    elif hazard == "WAR":
        fix = "load into a variable, call tl.debug_barrier(), and then store"
    else:
        fix = f"call tl.debug_barrier() after line {lines[0]}, before it next runs"
    fix += ", or mask the shared bytes out of one of them" * (hazard == "WAW")
    details = {"fault": "warps", "hazard": hazard, "space": buffer.space, "warps": list(conflict.warps)}
    details |= {"buffers": [first.allocation.name, buffer.name], "lanes": list(conflict.lanes)}
    if conflict.certain:
        message = f"{_HAZARDS[hazard]} race between warps on {buffer.name}: nothing orders {pair}"
        note = "the warps of a block run independently, and the compiler adds no barrier between these two"
        return Finding("race", "error", message, labels, [note], fix, details=details)
    message = f"only the compiler's choices order {pair}, which both touch {element}"
    note = "whether this is a race depends on the layouts that the compiler picks, or on a barrier that it need not add"
    return Finding("missing-barrier", "warning", message, labels, [note], fix, details=details)
