"""What a race means for a multi-buffer: a slot refilled early, wrong priming, or ids that rotate unlike the slots."""

from collections.abc import Iterator, Sequence

import numpy as np

from tiletick.sim.columns import distinct
from tiletick.sim.dtypes import Array
from tiletick.sim.io.text import counted, listed
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import Kind
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.multibuffer.groups import MAX_SLOTS, BufferGroup


def explain_race(
    evidence: Evidence, buffer_groups: Sequence[BufferGroup], first: int, second: int, wait: int | None
) -> Iterator[str]:
    """What a race within a thread means for the buffering. `wait` is the one that should have prevented it."""
    timeline, accesses = evidence.timeline, evidence.accesses
    earlier, later = int(accesses.row[first]), int(accesses.row[second])
    space, address = evidence.allocation(second).space, int(accesses.address[second])
    stream = timeline.threads.stream[evidence.rows.thread[later]]
    fitting = (g for g in buffer_groups if timeline.threads.stream[g.thread] == stream)
    group = next((g for g in fitting if g.slot_at(space, address) is not None), None)
    if group is None:
        return
    slot = f"slot {group.slot_at(space, address)} of {group}" if len(group.slots) > 1 else f"the only slot of {group}"
    refill = accesses.mode[second] != Mode.READ and evidence.when(earlier) != evidence.when(later)
    if refill:
        doing = "uses" if accesses.mode[first] == Mode.READ else "writes"
        yield (
            f"ping-pong: {slot} is refilled early, in {evidence.when(later) or 'the epilogue'}, "
            f"while {evidence.when(earlier) or 'the prologue'} still {doing} it"
        )
    if wait is not None and evidence.rows.iteration[wait] >= 0 and (refill or accesses.mode[second] == Mode.READ):
        yield from _explain_guard(evidence, group, later, wait, refill=bool(refill))


def _explain_guard(evidence: Evidence, group: BufferGroup, later: int, wait: int, *, refill: bool) -> Iterator[str]:
    timeline, rows, accesses = evidence.timeline, evidence.rows, evidence.accesses
    own = evidence.thread_rows(int(rows.thread[wait]))
    waits = np.flatnonzero((evidence.site[own] == evidence.site[wait]) & (rows.kind[own] == Kind.WAIT)) + own.start
    waits = waits[rows.pipe[waits] == rows.pipe[wait]]
    loop = timeline.loop_nest(wait)[-1][0]

    def primes(setter: int) -> bool:
        return all(site != loop for site, _ in timeline.loop_nest(setter))

    first_lap = waits[
        timeline.iterations.parent[rows.iteration[waits]] == timeline.iterations.parent[rows.iteration[wait]]
    ]
    priming = [s for row in first_lap[: 2 * MAX_SLOTS] for s in evidence.released_by(int(row)) if primes(s)]
    took_priming = any(map(primes, evidence.released_by(wait)))
    if took_priming and not refill:
        yield (
            f"wrong priming: the wait on line {evidence.line(wait)} took the priming set of line "
            f"{evidence.line(evidence.released_by(wait)[0])}, not the set that follows its slot's load"
        )
    elif refill and len(priming) > len(group.slots):
        yield (
            f"wrong priming: {evidence.tally(priming, 'set')} before the loop let {timeline.pipe_name(wait)} run that "
            f"many steps ahead, and the buffer has {counted(len(group.slots), 'slot')}"
        )
    # Pair each run of the guarded instruction with the id of the wait before it.
    guarded = np.arange(*evidence.accesses_of(own).indices(len(accesses.row)))
    guarded = guarded[
        (evidence.site[accesses.row[guarded]] == evidence.site[later]) & (accesses.row[guarded] > waits[0])
    ]
    guarded = guarded[_at_slot(evidence, group, guarded)]
    flag = evidence.flag[waits[np.searchsorted(waits, accesses.row[guarded]) - 1]]
    slot = group.slot_of(accesses.address[guarded])
    ids, pairs = len(np.unique(flag)), len(distinct(flag, slot)[0])
    if ids > 1 and pairs > min(ids, len(np.unique(slot))):
        numbers = listed(named.id for index in flag[:6] if (named := evidence.flags[index]))
        yield f"the ids rotate differently from the slots: ids {numbers} guard slots {listed(slot[:6].tolist())}"
    elif ids > 1 and not took_priming and (served := _slot_served(evidence, group, wait)) is not None:
        wanted = slot[accesses.row[guarded] == later]
        if len(wanted) and served not in wanted:
            yield (
                f"the ids rotate differently from the slots: {timeline.form(wait).flag} was set after slot {served}, "
                f"and is waited for before slot {wanted[0]}"
            )


def _at_slot(evidence: Evidence, group: BufferGroup, chosen: Array | slice) -> Array:
    """Whether each access starts where a slot does."""
    accesses, space = evidence.accesses, evidence.timeline.memories.space
    same_space = space[accesses.memory[chosen]] == space[accesses.memory[group.accesses[0]]]
    return np.asarray(same_space & np.isin(accesses.address[chosen], group.slots))


def _slot_served(evidence: Evidence, group: BufferGroup, wait: int) -> int | None:
    """The slot that the setting pipe had used last, when it released this wait."""
    accesses, setter = evidence.accesses, evidence.released_by(wait)[0]
    before = evidence.accesses_of(slice(evidence.thread_rows(int(evidence.rows.thread[setter])).start, setter))
    used = _at_slot(evidence, group, before)
    used &= evidence.rows.pipe[accesses.row[before]] == evidence.rows.pipe[setter]
    return int(group.slot_of(accesses.address[before][used])[-1]) if used.any() else None
