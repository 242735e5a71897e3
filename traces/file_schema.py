"""What a stored timeline may hold. Whatever passes here can be checked, analysed and drawn without further care."""

import math
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import State, Timeline
from tiletick.traces.file_records import field_types, is_record, require

MAX_NUMBER = 1 << 62


class Column(NamedTuple):
    dtype: type
    """In memory. A file holds the narrowest type that fits."""
    indexes: str = ""
    """What its values point into."""
    lowest: int = 0


TABLES: dict[str, Any] = {
    name: kind
    for name, kind in field_types(Timeline).items()
    if is_record(kind) and all(column == Array for column in field_types(kind).values())
}
"""The fields of a timeline that are tuples of columns."""

COLUMNS = {
    "rows.thread": Column(np.int32, "threads"),
    "rows.pipe": Column(np.uint8, "pipes"),
    "rows.kind": Column(np.uint8, "kinds"),
    "rows.state": Column(np.uint8, "states"),
    "rows.form": Column(np.int32, "forms"),
    "rows.iteration": Column(np.int32, "iterations", -1),
    "rows.scalar": Column(np.int32),
    "rows.issue": Column(np.int64, "cycles"),
    "rows.start": Column(np.int64, "cycles"),
    "rows.end": Column(np.int64, "cycles"),
    "rows.done": Column(np.int64, "cycles"),
    "rows.contention": Column(np.int32),
    "rows.work": Column(np.float32),
    "accesses.row": Column(np.int32, "rows"),
    "accesses.mode": Column(np.uint8, "modes"),
    "accesses.memory": Column(np.int32, "memories"),
    "accesses.allocation": Column(np.int32, "allocations"),
    "accesses.address": Column(np.int64, lowest=-(1 << 63)),
    "accesses.pattern": Column(np.int32, "patterns"),
    "accesses.alignment": Column(np.uint16, lowest=1),
    "releases.wait": Column(np.int32, "rows"),
    "releases.set": Column(np.int32, "rows"),
    "threads.block": Column(np.int64),
    "threads.stream": Column(np.int64, "streams"),
    "threads.copy": Column(np.int64),
    "threads.core": Column(np.int64, "cores", -1),
    "threads.start": Column(np.int64, "cycles", -1),
    "threads.end": Column(np.int64, "cycles", -1),
    "threads.held_by": Column(np.int64, "pipes", -1),
    "iterations.parent": Column(np.int32, "iterations", -1),
    "iterations.loop": Column(np.int32, "loops"),
    "iterations.number": Column(np.int32),
    "memories.space": Column(np.uint8, "spaces"),
    "memories.owner": Column(np.int32, "threads", -1),
    "leftovers.row": Column(np.int32, "rows"),
    "leftovers.thread": Column(np.int32, "threads", -1),
    "absentees.row": Column(np.int32, "rows"),
    "absentees.thread": Column(np.int32, "threads", -1),
}
"""The columns that every file has. Any other is zero in a file that lacks it, and is read as 64 bits wide."""


def check_consistent(timeline: Timeline) -> None:
    _check_descriptions(timeline)
    _check_ranges(timeline)
    rows, threads = timeline.rows, timeline.threads
    for name in ("rows.thread", "accesses.row", "releases.wait"):
        require((np.diff(_column(timeline, name)) >= 0).all(), f"{name} is not sorted")
    in_order = (rows.issue <= rows.start) & (rows.start <= rows.end) & (rows.end <= rows.done)
    require(in_order.all(), "an instruction's times are out of order")
    require((rows.contention <= rows.end - rows.start).all(), "an instruction waits for longer than it lasts")
    require(((threads.core >= 0) == (threads.start >= 0)).all(), "a thread has a core or a start, but not both")
    require(((threads.end < 0) | (threads.end >= threads.start)).all(), "a thread ends before it starts")
    require((threads.core[rows.thread] >= 0).all(), "a thread issues instructions without a core")
    require((threads.start[rows.thread] <= rows.issue).all(), "an instruction is issued before its thread starts")
    parents = timeline.iterations.parent
    require((parents < np.arange(len(parents))).all(), "a loop iteration lies inside a later one")
    if timeline.folding and (table := timeline.folding.table):
        waves = np.array([len(programs) for programs in table])
        listed = threads.block.max(initial=0) < len(table) and min(timeline.folding.grid) > 0
        require(listed and (timeline.waves() < waves[threads.block[rows.thread]]).all(), "a wave has no program")
    has_flag = np.array([form.flag is not None for form in timeline.forms], bool)
    flagged = (rows.kind == Kind.SET) | (rows.kind == Kind.WAIT)
    require(has_flag[rows.form[flagged]].all(), "a set or a wait names no flag")
    require((rows.kind[timeline.releases.wait] == Kind.WAIT).all(), "a release is of something other than a wait")
    labels = (label for finding in timeline.observed for label in finding.labels)
    require(all(-1 <= label.row < len(timeline) for label in labels), "a finding points past the last row")


def _check_descriptions(timeline: Timeline) -> None:
    hardware = timeline.hardware
    pipes, spaces = {pipe.name for pipe in hardware.pipes}, {space.name for space in hardware.spaces}
    require(0 <= timeline.cycles < MAX_NUMBER and timeline.time_us >= 0, "the time of a launch is out of range")
    require(0 <= timeline.block_cycles < MAX_NUMBER, "the start-up of a block is out of range")
    require(timeline.skipped_cycles >= 0, "the extrapolated time of a launch is negative")
    rates = [hardware.clock_mhz, *hardware.paths.values(), *(link.rate for link in timeline.links)]
    require(all(rate > 1e-9 for rate in rates), "a clock or a bandwidth is not positive")
    require(0 < len(pipes) == len(hardware.pipes) <= 256, "the pipes are missing or repeated")
    require(all(pipe.queue > 0 and pipe.peak >= 0 for pipe in hardware.pipes), "a pipe has no queue or no speed")
    depths = [*(pipe.queue for pipe in hardware.pipes), *(rule.limit or 0 for rule in hardware.flag_rules)]
    require(all(abs(depth) < 1 << 31 for depth in depths), "a pipe's queue or a flag's limit is out of range")
    require(all(pipes.issuperset(own) for own in hardware.cores.values()), "a core has an unknown pipe")
    require(all(space.alignment > 0 for space in hardware.spaces), "a memory's alignment is not positive")
    require(all((space.capacity or 0) >= 0 for space in hardware.spaces), "a memory's capacity is negative")
    known = hardware.cores.keys() & hardware.core_counts.keys()
    require(known.issuperset(timeline.streams), "a stream runs on an unknown kind of core")
    require(all(a.space in spaces and (a.size or 0) >= 0 for a in timeline.allocations), "an allocation is malformed")
    for run, steps, starts in timeline.patterns:
        sound = run >= 0 and starts and min(starts) >= 0 and all(count > 0 and stride >= 0 for count, stride in steps)
        require(sound and len(steps) <= 64, "a pattern of bytes is malformed")
        reach = run + max(starts) + sum(count * stride for count, stride in steps)
        require(max(reach, math.prod(count for count, _ in steps)) < MAX_NUMBER, "a pattern of bytes is too large")


def _check_ranges(timeline: Timeline) -> None:
    sizes = {
        "kinds": len(Kind),
        "states": len(State),
        "modes": len(Mode),
        "cycles": timeline.cycles + 1,
        "pipes": len(timeline.hardware.pipes),
        "spaces": len(timeline.hardware.spaces),
        **{name: len(getattr(timeline, name)[0]) for name in TABLES},
    }
    for name, (_, indexes, lowest) in COLUMNS.items():
        if len(values := _column(timeline, name)):
            limit = math.inf if not indexes else sizes[indexes] if indexes in sizes else len(getattr(timeline, indexes))
            require(lowest <= values.min().item() and values.max().item() < limit, f"{name} is out of range")


def _column(timeline: Timeline, name: str) -> Array:
    table, column = name.split(".")
    values: Array = getattr(getattr(timeline, table), column)
    return values
