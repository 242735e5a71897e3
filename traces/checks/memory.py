"""Memory faults: out of bounds, over capacity, misaligned, and one live buffer overwritten through another."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from tiletick.sim.columns import distinct, groups
from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import Spans
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.timeline.findings import Finding, Label
from tiletick.traces.checks.dependences import is_write
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.multibuffer.groups import BufferGroup

_UNBOUNDED = 1 << 62
_MAX_LISTED = 12


def find_memory_faults(evidence: Evidence, buffer_groups: Sequence[BufferGroup]) -> Iterator[Finding]:
    allocations = evidence.timeline.allocations
    begin = np.array([allocation.address for allocation in allocations], np.int64)
    size = np.array([_UNBOUNDED if a.size is None else min(a.size, _UNBOUNDED) for a in allocations], np.int64)
    yield from _out_of_bounds(evidence, begin, size)
    yield from _over_capacity(evidence, begin, size, buffer_groups)
    yield from _misaligned(evidence, begin)
    yield from _overwritten_while_live(evidence)


def _by_place(evidence: Evidence, faulty: Array) -> Iterator[Array]:
    """The faulty accesses of each op and buffer."""
    chosen = np.flatnonzero(faulty & (evidence.extent > 0))
    accesses = evidence.accesses
    memory = accesses.memory[chosen]
    owner, space = evidence.timeline.memories.owner[memory], evidence.timeline.memories.space[memory]
    buffer = np.where(owner < 0, -1 - memory, space)
    for members in groups(evidence.site[accesses.row[chosen]], buffer):
        yield chosen[members]


def _out_of_bounds(evidence: Evidence, begin: Array, size: Array) -> Iterator[Finding]:
    accesses = evidence.accesses
    offset = accesses.address - begin[accesses.allocation]
    past = (offset + evidence.extent > size[accesses.allocation]) & (accesses.mode != Mode.SCRATCH)
    for faulty in _by_place(evidence, past | (offset < 0) | (accesses.address < 0)):
        access = int(faulty[0])
        row, allocation = int(accesses.row[access]), evidence.allocation(access)
        low, high = int(offset[access]), int(offset[access] + evidence.extent[access])
        verb = "reads" if accesses.mode[access] == Mode.READ else "writes"
        if past[access]:
            fault = f"which has {allocation.size} bytes: {high - (allocation.size or 0)} past its end"
        else:
            fault = (
                f"{-low} before its start" if low < 0 else f"which lies at the negative address {allocation.address}"
            )
        furthest = int((offset[faulty] + evidence.extent[faulty]).max())
        where = f"bytes {low}..{high - 1} of {allocation.name} in {allocation.space}"
        yield Finding(
            "bounds",
            "error",
            f"{evidence.mention(row)} {verb} {where}, {fault}",
            [evidence.label(row, f"{verb} outside {allocation.name}")],
            [f"over the whole run it needs {furthest} bytes"] if past[access] and furthest > high else [],
            fix="clamp the size or the offset, or make the buffer larger",
            count=len(np.unique(accesses.row[faulty])),
            details={"buffer": allocation.name, "space": allocation.space, "bytes": [low, high]},
        )


def _over_capacity(
    evidence: Evidence, begin: Array, size: Array, buffer_groups: Sequence[BufferGroup]
) -> Iterator[Finding]:
    timeline, accesses = evidence.timeline, evidence.accesses
    for space in timeline.hardware.spaces:
        inside = np.array([allocation.space == space.name for allocation in timeline.allocations], bool)
        beyond = inside & (begin + size > (space.capacity or _UNBOUNDED * 2 - 1))
        if space.capacity is None or not beyond.any():
            continue
        if not len(offenders := np.flatnonzero(beyond[accesses.allocation])):
            continue
        _, firsts = np.unique(accesses.allocation[offenders], return_index=True)
        labels = []
        for access in np.sort(offenders[firsts])[:_MAX_LISTED]:
            allocation = evidence.allocation(access)
            span = f"{allocation.address}..{allocation.address + (allocation.size or 0) - 1}"
            labels.append(Label(allocation.site, f"{allocation.name} takes bytes {span}"))
        labels.append(evidence.label(accesses.row[offenders[0]], f"uses {evidence.allocation(offenders[0]).name}"))
        needed = int((begin + size)[beyond].max())
        peak, table = _live_at_peak(evidence, int(offenders[0]), size, buffer_groups)
        yield Finding(
            "capacity",
            "error",
            f"{space.name} overflows: buffers reach byte {needed}, and it holds {space.capacity}",
            labels,
            [f"live at the peak, {peak} bytes in all:", *table],
            "use smaller tiles or fewer slots" if peak > space.capacity else "the live buffers fit: move them closer",
            count=len(firsts),
            details={"space": space.name, "needed": needed, "capacity": space.capacity, "live": peak},
        )


def _live_at_peak(
    evidence: Evidence, example: int, size: Array, buffer_groups: Sequence[BufferGroup]
) -> tuple[int, list[str]]:
    """In the example's memory. A buffer lives from its first use to its last, and so do all slots of its group."""
    accesses, allocations = evidence.accesses, evidence.timeline.allocations
    chosen = np.flatnonzero(accesses.memory == accesses.memory[example])
    lives: dict[object, tuple[int, int, dict[int, int]]] = {}
    for members in groups(accesses.allocation[chosen]):
        index, rows = int(accesses.allocation[chosen[members[0]]]), accesses.row[chosen[members]]
        place = (allocations[index].space, allocations[index].address)
        key = next((group for group in buffer_groups if group.slot_at(*place) is not None), place)
        first, last, slots = lives.get(key, (rows[0], rows[-1], {}))
        slots[place[1]] = max(slots.get(place[1], index), index, key=lambda other: size[other])
        lives[key] = min(first, rows[0]), max(last, rows[-1]), slots
    moments = [[slots for first, last, slots in lives.values() if first <= row <= last] for row, _, _ in lives.values()]
    live = max(moments, key=lambda buffers: sum(size[index] for slots in buffers for index in slots.values()))
    entries = sorted(([*slots.values()] for slots in live), key=lambda slots: -size[slots].sum())
    table = []
    for held in entries[:_MAX_LISTED]:
        names = ", ".join(dict.fromkeys(allocations[index].name for index in held))
        times = f" x {len(held)} slots = {size[held].sum()}" if len(held) > 1 else ""
        table.append(f"  {names} (line {allocations[held[0]].site.line}): {size[held[0]]} bytes{times}")
    return sum(int(size[slots].sum()) for slots in entries), table


def _misaligned(evidence: Evidence, begin: Array) -> Iterator[Finding]:
    timeline, accesses = evidence.timeline, evidence.accesses
    space = timeline.memories.space[accesses.memory]
    of_space = np.array([spec.alignment for spec in timeline.hardware.spaces])[space]
    start, required = begin[accesses.allocation], np.maximum(accesses.alignment, 1)
    misplaced = (start % of_space != 0) & (accesses.address % of_space != 0) & (evidence.rows.pipe[accesses.row] > 0)
    # A buffer at a bad address is one fault, however many ops use it.
    chosen = np.flatnonzero(misplaced & (evidence.extent > 0))
    for members in groups(space[chosen], start[chosen]):
        faulty = chosen[members]
        allocation, alignment = evidence.allocation(faulty[0]), int(of_space[faulty[0]])
        finding = _misalignment(evidence, faulty, alignment)
        finding.labels.insert(1, Label(allocation.site, f"placed at {allocation.address}"))
        finding.fix = f"place {allocation.name} at a multiple of {alignment} bytes"
        yield finding
    for faulty in _by_place(evidence, ~misplaced & (accesses.address % required != 0)):
        yield _misalignment(evidence, faulty, int(required[faulty[0]]))


def _misalignment(evidence: Evidence, faulty: Array, alignment: int) -> Finding:
    allocation, address = evidence.allocation(faulty[0]), int(evidence.accesses.address[faulty[0]])
    rows = np.unique(evidence.accesses.row[faulty])
    users = np.sort(rows[np.unique(evidence.site[rows], return_index=True)[1]])[:_MAX_LISTED]
    return Finding(
        "alignment",
        "error",
        f"{evidence.mention(rows[0])} uses {allocation.name} at byte offset {address - allocation.address}: "
        f"the {allocation.space} address {address} is not aligned to {alignment} bytes",
        [evidence.label(row, f"needs a multiple of {alignment}") for row in users],
        fix=f"start the operand at a multiple of {alignment} bytes",
        count=len(rows),
        details={"buffer": allocation.name, "address": address, "alignment": alignment},
    )


def _overwritten_while_live(evidence: Evidence) -> Iterator[Finding]:
    """A buffer is filled, another that shares its bytes is written, and then the first is read."""
    timeline, accesses = evidence.timeline, evidence.accesses
    clobber, read, _ = evidence.dependences
    suspect = is_write(accesses.mode).take(clobber) & (accesses.mode == Mode.READ).take(read)
    declared: dict[Site, int] = {}
    site = np.array([declared.setdefault(each.site, len(declared)) for each in timeline.allocations], np.int32)
    site = site.take(accesses.allocation)
    suspect &= site.take(clobber) != site.take(read)
    clobber, read = clobber[suspect], read[suspect]
    if not len(read):
        return
    # A write through the victim after the clobber begins a new life, in which the old bytes are only padding.
    fills = np.flatnonzero(accesses.mode == Mode.WRITE)
    _, buffer = distinct(accesses.memory, accesses.allocation)
    keys = np.sort(buffer[fills] << 32 | fills)
    last = np.r_[-1, keys][np.searchsorted(keys, buffer[read] << 32 | _first_of_row(evidence, read))]
    fill = np.where(last >> 32 == buffer[read], last & 0xFFFFFFFF, -1)
    given = np.array([allocation.given for allocation in timeline.allocations], bool)[accesses.allocation[read]]
    live = np.where(fill >= 0, fill < clobber, given)
    clobber, read, fill = clobber[live], read[live], fill[live]

    @cache
    def fills_of(number: int) -> Array:
        own = keys[slice(*np.searchsorted(keys, [number << 32, number + 1 << 32]))] & 0xFFFFFFFF
        return np.asarray(own[distinct(accesses.address[own], accesses.pattern[own])[0]])

    def first_fills(access: int) -> Array:
        """The first write of each region that is written through the access's buffer."""
        return fills_of(int(buffer[access]))

    for members in groups(evidence.site[accesses.row[clobber]], evidence.site[accesses.row[read]]):
        geometry = [
            column[side[members]] for side in (clobber, read) for column in (accesses.address, accesses.pattern)
        ]
        for member in members[np.sort(distinct(*geometry)[0])]:
            if finding := _overlap(evidence, int(fill[member]), int(clobber[member]), int(read[member]), first_fills):
                finding.count = len(members)
                yield finding
                break


def _first_of_row(evidence: Evidence, access: Array) -> Array:
    return np.searchsorted(evidence.accesses.row, evidence.accesses.row[access])


def _overlap(
    evidence: Evidence, fill: int, clobber: int, read: int, first_fills: Callable[[int], Array]
) -> Finding | None:
    accesses = evidence.accesses
    victim, culprit = evidence.allocation(read), evidence.allocation(clobber)
    lost = evidence.bytes(clobber) & evidence.bytes(read)
    if fill >= 0:
        parts = [evidence.bytes(access) for access in first_fills(read) if access <= fill]
        lost &= Spans.of_runs(*(np.concatenate(side) for side in zip(*parts)))
    if not lost.size:
        return None
    writer, reader = int(accesses.row[clobber]), int(accesses.row[read])
    labels = [
        evidence.label(writer, f"writes {culprit.name}"),
        evidence.label(reader, f"reads {victim.name} afterwards"),
    ]
    labels += [evidence.label(int(accesses.row[fill]), f"wrote {victim.name} before")] if fill >= 0 else []
    labels += [
        Label(a.site, f"{a.name} takes bytes {a.address}..{a.address + (a.size or 1) - 1}") for a in (victim, culprit)
    ]
    return Finding(
        "overlap",
        "error",
        f"{evidence.mention(writer)} overwrites {victim.name} through {culprit.name} "
        f"({victim.space} {lost.as_bytes()}), and {evidence.mention(reader)} still needs it",
        labels,
        fix=f"move {culprit.name} or {victim.name} so that they share no byte while both are live",
        details={"buffers": [victim.name, culprit.name], "space": victim.space, "bytes": lost.span},
    )
