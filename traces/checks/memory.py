"""Memory faults: out of bounds, over capacity, misaligned, and one live buffer overwritten through another."""

from collections.abc import Iterator, Sequence

import numpy as np

from tiletick.sim.columns import distinct, groups
from tiletick.sim.dtypes import Array
from tiletick.sim.findings import Finding, Label
from tiletick.sim.instruction import Mode
from tiletick.traces.checks.buffering import BufferGroup
from tiletick.traces.checks.dependences import is_write
from tiletick.traces.checks.evidence import Bytes, Evidence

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


def _by_place(evidence: Evidence, faulty: Array) -> Iterator[tuple[int, int]]:
    """An example and a count for each op and buffer among the faulty accesses."""
    chosen = np.flatnonzero(faulty & (evidence.extent > 0))
    accesses = evidence.accesses
    memory = accesses.memory[chosen]
    owner, space = evidence.timeline.memories.owner[memory], evidence.timeline.memories.space[memory]
    buffer = np.where(owner < 0, -1 - memory, space)
    for members in groups(evidence.site[accesses.row[chosen]], buffer):
        yield int(chosen[members[0]]), len(np.unique(accesses.row[chosen[members]]))


def _out_of_bounds(evidence: Evidence, begin: Array, size: Array) -> Iterator[Finding]:
    accesses = evidence.accesses
    offset = accesses.address - begin[accesses.allocation]
    past = (offset + evidence.extent > size[accesses.allocation]) & (accesses.mode != Mode.SCRATCH)
    for access, count in _by_place(evidence, past | (offset < 0) | (accesses.address < 0)):
        row, allocation = int(accesses.row[access]), evidence.allocation(access)
        low, high = int(offset[access]), int(offset[access] + evidence.extent[access])
        verb = "reads" if accesses.mode[access] == Mode.READ else "writes"
        if past[access]:
            fault = f"which has {allocation.size} bytes: {high - (allocation.size or 0)} past its end"
        else:
            fault = (
                f"{-low} before its start" if low < 0 else f"which lies at the negative address {allocation.address}"
            )
        yield Finding(
            "bounds",
            "error",
            f"{evidence.mention(row)} {verb} bytes {low}..{high - 1} of {allocation.name} in {allocation.space}, {fault}",
            [evidence.label(row, f"{verb} outside {allocation.name}")],
            fix="clamp the size or the offset, or make the buffer larger",
            count=count,
            details={"buffer": allocation.name, "space": allocation.space, "bytes": [low, high]},
        )


def _over_capacity(
    evidence: Evidence, begin: Array, size: Array, buffer_groups: Sequence[BufferGroup]
) -> Iterator[Finding]:
    timeline, accesses = evidence.timeline, evidence.accesses
    for space in timeline.hardware.spaces:
        inside = np.array([allocation.space == space.name for allocation in timeline.allocations], bool)
        beyond = inside & (begin + size > (space.capacity or _UNBOUNDED * 2 - 1))
        offenders = np.flatnonzero(beyond[accesses.allocation])
        if space.capacity is None or not len(offenders):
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
    table = [
        f"  {', '.join(dict.fromkeys(allocations[index].name for index in slots))} (line {allocations[slots[0]].site.line}): "
        f"{size[slots[0]]} bytes" + (f" x {len(slots)} slots = {size[slots].sum()}" if len(slots) > 1 else "")
        for slots in entries
    ]
    return sum(int(size[slots].sum()) for slots in entries), table[:_MAX_LISTED]


def _misaligned(evidence: Evidence, begin: Array) -> Iterator[Finding]:
    timeline, accesses = evidence.timeline, evidence.accesses
    of_space = np.array([space.alignment for space in timeline.hardware.spaces])[timeline.memories.space]
    required = np.maximum(accesses.alignment, 1)
    placed_badly = (begin[accesses.allocation] % of_space[accesses.memory] != 0) & (
        evidence.rows.pipe[accesses.row] > 0
    )
    placed_badly &= accesses.address % of_space[accesses.memory] != 0
    for access, count in _by_place(evidence, placed_badly | (accesses.address % required != 0)):
        row, allocation, address = int(accesses.row[access]), evidence.allocation(access), int(accesses.address[access])
        alignment = int(of_space[accesses.memory[access]] if placed_badly[access] else required[access])
        labels = [evidence.label(row, f"needs a multiple of {alignment}")]
        labels += [Label(allocation.site, f"placed at {allocation.address}")] if placed_badly[access] else []
        yield Finding(
            "alignment",
            "error",
            f"{evidence.mention(row)} uses {allocation.name} at byte offset {address - allocation.address}: "
            f"the {allocation.space} address {address} is not aligned to {alignment} bytes",
            labels,
            fix=f"start the operand at a multiple of {alignment} bytes",
            count=count,
            details={"buffer": allocation.name, "address": address, "alignment": alignment},
        )


def _overwritten_while_live(evidence: Evidence) -> Iterator[Finding]:
    """A buffer is filled, another that shares its bytes is written, and then the first is read."""
    timeline, accesses = evidence.timeline, evidence.accesses
    clobber, read, _ = evidence.dependences
    suspect = is_write(accesses.mode[clobber]) & (accesses.mode[read] == Mode.READ)
    suspect &= accesses.allocation[clobber] != accesses.allocation[read]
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
    for members in groups(evidence.site[accesses.row[clobber]], evidence.site[accesses.row[read]]):
        geometry = [
            column[side[members]] for side in (clobber, read) for column in (accesses.address, accesses.pattern)
        ]
        for member in members[np.sort(distinct(*geometry)[0])][:16]:
            if finding := _overlap(evidence, int(fill[member]), int(clobber[member]), int(read[member]), buffer):
                finding.count = len(members)
                yield finding
                break


def _first_of_row(evidence: Evidence, access: Array) -> Array:
    return np.searchsorted(evidence.accesses.row, evidence.accesses.row[access])


def _overlap(evidence: Evidence, fill: int, clobber: int, read: int, buffer: Array) -> Finding | None:
    accesses = evidence.accesses
    victim, culprit = evidence.allocation(read), evidence.allocation(clobber)
    lost = evidence.bytes(clobber) & evidence.bytes(read)
    if fill >= 0:
        start = evidence.accesses_of(evidence.thread_rows(int(evidence.rows.thread[accesses.row[read]]))).start
        earlier = slice(start, fill + 1)
        own = np.flatnonzero((buffer[earlier] == buffer[read]) & (accesses.mode[earlier] == Mode.WRITE)) + start
        parts = [evidence.bytes(access) for access in own[distinct(accesses.address[own], accesses.pattern[own])[0]]]
        lost &= Bytes.of_runs(*(np.concatenate(side) for side in zip(*parts)))
    if not lost.size or victim.site == culprit.site:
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
        f"{evidence.mention(writer)} overwrites {victim.name} through {culprit.name} ({victim.space} {lost}), "
        f"and {evidence.mention(reader)} still needs it",
        labels,
        fix=f"move {culprit.name} or {victim.name} so that they share no byte while both are live",
        details={"buffers": [victim.name, culprit.name], "space": victim.space, "bytes": lost.span},
    )
