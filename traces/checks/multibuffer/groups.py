"""Multi-buffer groups, recognised from the addresses that a loop uses, whoever wrote it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tiletick.sim.columns import among, changes, distinct, first_alike, groups, sorted_runs, unique
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.traces.checks.evidence import Evidence

MAX_SLOTS = 16


@dataclass(eq=False)
class BufferGroup:
    """The slots of one buffer, as one thread used them. A buffer that a loop refills in place has one slot."""

    space: str
    slots: Sequence[int]
    """Addresses."""
    size: int
    names: Sequence[str]
    thread: int
    alike: int
    """How many threads used their memories in the same way."""
    accesses: Array
    """All that lie within one slot, through the group's own buffers, in program order."""

    def slot_at(self, space: str, address: int) -> int | None:
        inside = (slot for slot, start in enumerate(self.slots) if start <= address < start + self.size)
        return next(inside, None) if space == self.space else None

    def slot_of(self, addresses: Array) -> Array:
        return np.asarray(np.searchsorted(self.slots, addresses, "right") - 1)

    def __str__(self) -> str:
        return f"{'/'.join(self.names)} ({len(self.slots)} x {self.size} bytes in {self.space})"


def find_buffer_groups(evidence: Evidence) -> list[BufferGroup]:
    return [group for thread, alike in _distinct_threads(evidence) for group in _groups_of(evidence, thread, alike)]


def _distinct_threads(evidence: Evidence) -> list[tuple[int, int]]:
    """One of each set of threads that ran the same loops on the same on-chip bytes, and the size of the set."""
    rows, accesses = evidence.rows, evidence.accesses
    chosen = np.flatnonzero((evidence.timeline.memories.owner >= 0).take(accesses.memory))
    row = accesses.row.take(chosen)
    thread = rows.thread.take(row)
    starts = np.flatnonzero(changes(thread))
    use = evidence.site.take(row), accesses.address.take(chosen), accesses.pattern.take(chosen)
    first = first_alike((np.r_[starts, len(thread)], use))
    looping = np.flatnonzero(np.isin(thread[starts], unique(rows.thread[rows.iteration >= 0])))
    alike = sorted(groups(first[looping]), key=lambda members: members[0])
    return [(int(thread[starts[looping[members[0]]]]), len(members)) for members in alike]


def _groups_of(evidence: Evidence, thread: int, alike: int) -> Iterator[BufferGroup]:
    timeline, accesses, rows = evidence.timeline, evidence.accesses, evidence.rows
    span = evidence.accesses_of(evidence.thread_rows(thread))
    every = np.arange(span.start, span.stop)
    private = timeline.memories.owner.take(accesses.memory[span]) >= 0
    row = accesses.row[span].astype(np.intp)
    hidden = np.array([form.hidden for form in timeline.forms])[rows.form[row]]
    # An operand is told from the op's others by its place among the instruction's accesses.
    operand = every - every[changes(row)][np.cumsum(changes(row)) - 1]
    usable = private & (accesses.mode[span] != Mode.SCRATCH) & (evidence.extent[span] > 0)
    looped = np.flatnonzero(usable & (rows.iteration[row] >= 0) & ~hidden)

    rings: dict[tuple[int, tuple[int, ...]], list[Array]] = defaultdict(list)
    loads: dict[tuple[int, ...], list[Array]] = defaultdict(list)
    keys = rows.form[row[looped]], operand[looped]
    for members in groups(*keys, *_calls(evidence, keys, rows.iteration[row[looped]])):
        used = every[looped[members]]
        slots = unique(accesses.address[used])
        memory = int(accesses.memory[used[0]])
        if 1 < len(slots) <= MAX_SLOTS and _rotates(evidence, used, slots):
            rings[memory, tuple(slots.tolist())].append(used)
        elif len(slots) == 1 and (source := evidence.loaded_from[used[0]]) >= 0:
            loop = timeline.iterations.loop[rows.iteration[accesses.row[used[0]]]]
            loads[memory, int(source), int(loop), int(accesses.pattern[used[0]])].append(used)
    # An unrolled loop has a load of its own for each slot, all from one buffer.
    for (memory, *_), users in loads.items():
        fixed = np.unique(accesses.address[[used[0] for used in users]])
        together = len(fixed) > 1 and _read_apart(evidence, every[usable], users)
        for ring in [users] if together else [[used] for used in users]:
            rings[memory, tuple(sorted({int(accesses.address[used[0]]) for used in ring}))] += ring

    for (memory, slots_at), users in rings.items():
        used = np.concatenate(users)
        size = int(evidence.extent[used].max())
        if len(slots_at) == 1 and any(len(ring) > 1 and m == memory and slots_at[0] in ring for m, ring in rings):
            continue
        owners = unique(accesses.allocation[used])
        inside = every[usable & (accesses.memory[span] == memory) & among(accesses.allocation[span], owners)]
        start = np.array(slots_at)[np.maximum(np.searchsorted(slots_at, accesses.address[inside], "right") - 1, 0)]
        offset = accesses.address[inside] - start
        buffers = sorted((timeline.allocations[index] for index in owners), key=lambda buffer: buffer.address)
        names, space = list(dict.fromkeys(buffer.name for buffer in buffers)), buffers[0].space
        yield BufferGroup(space, slots_at, size, names, thread, alike, inside[(offset >= 0) & (offset < size)])


def _calls(evidence: Evidence, keys: Sequence[Array], iteration: Array) -> Iterator[Array]:
    """A function that is called twice issues its instructions twice, on different buffers. These tell the calls apart.

    The first counts an operand's uses within an iteration; the others, how often each loop around it has begun again.
    """
    iterations = evidence.timeline.iterations
    order, opens = sorted_runs(*keys, iteration)
    yield _counted(np.ones(len(order), bool), order, opens)
    while (inside := iteration >= 0).any():
        parent = np.where(inside, iterations.parent[iteration], -1)
        order, opens = sorted_runs(*keys, parent)
        again = np.r_[False, np.diff(iterations.number[iteration[order]]) <= 0] & changes(iteration[order])
        if (counts := _counted(again, order, opens)).any():
            yield counts
        iteration = parent


def _counted(events: Array, order: Array, opens: Array) -> Array:
    """For each item, the events since the first of its run. `events` and `opens`, which marks those, follow `order`."""
    total = np.cumsum(events)
    counts = np.zeros(len(order), np.int64)
    counts[order] = total - total[opens][np.cumsum(opens) - 1]
    return counts


def _rotates(evidence: Evidence, used: Array, slots: Array) -> bool:
    """Whether an operand goes round its addresses, rather than walking once through the rows of one buffer."""
    accesses, rows = evidence.accesses, evidence.rows
    if rows.pipe[accesses.row[used[0]]] == 0 or np.diff(slots).min() < evidence.extent[used].max():
        return False
    if len(unique(accesses.allocation[used])) >= len(slots):
        return True
    execution = evidence.timeline.iterations.parent[rows.iteration[accesses.row[used]]]
    return len(distinct(execution, accesses.address[used])[0]) < len(used)


def _read_apart(evidence: Evidence, accesses: Array, users: list[Array]) -> bool:
    """Whether no op takes two of these loads: then they are slots, and not two operands."""
    table = evidence.accesses
    addresses = np.unique(table.address[[used[0] for used in users]])
    reads = accesses[(table.mode[accesses] == Mode.READ) & (table.memory[accesses] == table.memory[users[0][0]])]
    reads = reads[np.isin(table.address[reads], addresses)]
    disjoint = np.diff(addresses).min() >= evidence.extent[users[0][0]]
    # One op can be several instructions, each with one of its operands.
    runs_of_ops = evidence.site[table.row[reads]], evidence.rows.iteration[table.row[reads]]
    return bool(disjoint) and len(distinct(*runs_of_ops, table.address[reads])[0]) == len(distinct(*runs_of_ops)[0])
