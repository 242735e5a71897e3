"""What can go wrong in a multi-buffer without a race: a stale slot, and a load overwritten unread."""

from collections.abc import Iterator, Sequence

import numpy as np

from tiletick.sim.columns import changes, groups
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import State
from tiletick.traces.checks.dependences import is_write
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.multibuffer.groups import BufferGroup


def find_slot_faults(evidence: Evidence, buffer_groups: Sequence[BufferGroup]) -> Iterator[Finding]:
    if not buffer_groups or (evidence.rows.state != State.DONE).any():
        return
    first, second, surviving = evidence.dependences
    mode = evidence.accesses.mode
    flows = is_write(mode[first]) & ~is_write(mode[second])
    producer = np.full(len(mode), -1)
    producer[second[flows]] = first[flows]
    read = np.zeros(len(mode), bool)
    read[first[flows]] = True
    needed = read | surviving
    findings: dict[tuple[object, ...], Finding] = {}
    for group in buffer_groups:
        for finding in (
            *_unread_loads(evidence, group, needed),
            *_stale_reads(evidence, group, producer, read),
        ):
            finding.count *= group.alike
            known = findings.setdefault((finding.details["fault"], finding.labels[0].site), finding)
            known.count += finding.count if known is not finding else 0
    yield from findings.values()


def _unread_loads(evidence: Evidence, group: BufferGroup, needed: Array) -> Iterator[Finding]:
    accesses, rows = evidence.accesses, evidence.rows
    source = evidence.loaded_from[group.accesses]
    loads, source = group.accesses[source >= 0], source[source >= 0]
    if needed[loads].all():
        return
    reads = group.accesses[accesses.mode[group.accesses] == Mode.READ]
    site, address = evidence.site[accesses.row[loads]], accesses.address[loads]
    next_here, next_by_line = _next_in_group(address), _next_in_group(site)
    # A branch that skips the consumer leaves a load unread on purpose: its line runs twice with no read between.
    skipped = (next_by_line >= 0) & (np.searchsorted(reads, loads) == np.searchsorted(reads, loads[next_by_line]))
    skips = np.r_[0, np.cumsum(skipped & (rows.iteration[accesses.row[loads]] >= 0))]
    lost = ~needed[loads] & (next_here >= 0) & (source[next_here] == source) & (skips[next_here] == skips[:-1])
    lost = np.flatnonzero(lost)
    for members in groups(site[lost]):
        load, again = (int(accesses.row[loads[i]]) for i in (lost[members[0]], next_here[lost[members[0]]]))
        slot = group.slot_of(address[lost[members[:1]]])[0]
        yield Finding(
            "ping-pong",
            "warning",
            f"a load is overwritten unread: {evidence.mention(load)} fills slot {slot} of {group}, "
            f"and line {evidence.line(again)} refills it before anything reads it",
            [evidence.label(load, "nothing reads this data"), evidence.label(again, f"refills slot {slot}")],
            fix="make the consumer's slot follow the load's, or load into the slot that was just consumed",
            count=len(members),
            details={"fault": "unread load", "buffers": list(group.names)},
        )


def _next_in_group(key: Array) -> Array:
    order = np.argsort(key, kind="stable")
    following = np.full(len(key), -1)
    same = key[order[:-1]] == key[order[1:]]
    following[order[:-1][same]] = order[1:][same]
    return following


def _stale_reads(evidence: Evidence, group: BufferGroup, producer: Array, read: Array) -> Iterator[Finding]:
    """From one fill to the next a consumer should move on to newer data, not stay on old data or go back to it."""
    accesses, rows = evidence.accesses, evidence.rows
    writes = group.accesses[accesses.mode[group.accesses] == Mode.WRITE]
    reads = group.accesses[
        (accesses.mode[group.accesses] == Mode.READ) & (rows.iteration[accesses.row[group.accesses]] >= 0)
    ]
    if len(group.slots) < 2 or not len(writes):
        return
    fills = writes[rows.pipe[accesses.row[writes]] == rows.pipe[accesses.row[writes[0]]]]
    loads = writes[evidence.loaded_from[writes] >= 0]
    fills = loads if len(loads) else fills
    reads = reads[rows.pipe[accesses.row[reads]] != rows.pipe[accesses.row[fills[0]]]]
    # A tile that is all padding is set to a constant and never loaded. It is neither old data nor new.
    reading = accesses.row[group.accesses[accesses.mode[group.accesses] == Mode.READ]]
    starts = writes[~_among_sorted(accesses.row[writes], reading) | _among_sorted(writes, fills)]
    latest = _latest_in_slot(evidence, group, starts, reads)
    reads = reads[(latest < 0) | _among_sorted(starts, fills)[latest]]
    tile = _latest_in_slot(evidence, group, fills, reads)
    filled = np.searchsorted(fills, reads)
    unread = np.r_[0, np.cumsum(~read[fills])]
    for members in groups(evidence.site[accesses.row[reads]]):
        if not changes(accesses.row[reads[members]]).all():
            continue  # it takes several slots at once, as a sliding window does
        steps = members if _once_a_fill(filled[members]) else members[changes(filled[members])]
        now, before = tile[steps], np.r_[-1, tile[steps][:-1]]
        passed_over = unread[filled[steps]] > unread[np.minimum(now + 1, filled[steps])]
        never_filled = (now < 0) & (filled[steps] > 0) & (producer[reads[steps]] < 0)
        stale = steps[((now >= 0) & ((now < before) | ((now == before) & passed_over))) | never_filled]
        # Tiles that are loaded once and then swapped round a loop are not a stream, and cannot go stale.
        stale = stale[rows.iteration[accesses.row[fills[filled[stale] - 1]]] >= 0]
        if len(stale):
            yield _stale(
                evidence, group, int(reads[stale[0]]), int(tile[stale[0]]), fills[: filled[stale[0]]], len(stale)
            )


def _among_sorted(numbers: Array, others: Array) -> Array:
    return np.asarray(np.r_[others, -1][np.searchsorted(others, numbers)] == numbers)


def _latest_in_slot(evidence: Evidence, group: BufferGroup, writes: Array, reads: Array) -> Array:
    """For each read, the position in `writes` of the last one before it in its slot, or -1."""
    written, read = (group.slot_of(evidence.accesses.address[side]) for side in (writes, reads))
    latest = np.full(len(reads), -1)
    for slot in range(len(group.slots)):
        here = np.flatnonzero(written == slot)
        latest[read == slot] = np.r_[-1, here][np.searchsorted(writes[here], reads[read == slot])]
    return latest


def _once_a_fill(filled: Array) -> bool:
    """Whether a consumer runs once for each fill, so that its last run, which follows no new fill, is a step too."""
    return int(changes(filled).sum()) >= len(filled) - 1


def _stale(evidence: Evidence, group: BufferGroup, read: int, tile: int, fills: Array, count: int) -> Finding:
    accesses = evidence.accesses
    reader, newest = int(accesses.row[read]), int(accesses.row[fills[-1]])
    slot, fresh = group.slot_of(accesses.address[[read, fills[-1]]])
    holds = f"still holds what {evidence.where(int(accesses.row[fills[tile]]))} put there" if tile >= 0 else "is empty"
    return Finding(
        "ping-pong",
        "warning",
        f"a stale slot is read: {evidence.mention(reader)} reads slot {slot} of {group}, which {holds}, "
        f"while the newest data is in slot {fresh}",
        [evidence.label(reader, f"reads slot {slot}"), evidence.label(newest, f"filled slot {fresh}")],
        fix="make the consumer's slot rotate with the producer's",
        count=count,
        details={"fault": "stale slot", "buffers": list(group.names)},
    )
