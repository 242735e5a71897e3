"""trace.json, for Perfetto and chrome://tracing: a process for each core, and a thread for each pipe.

One cycle is written as one nanosecond. Perfetto rounds to whole nanoseconds and drops a slice that then partly
overlaps another, so true times would lose slices. Launches follow each other with no gap.
"""

import json
import logging
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np

from tiletick.sim.columns import changes, distinct, groups
from tiletick.sim.engine.recorder import Numbering
from tiletick.sim.intervals import Steps, levels, union
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import State, StaticInstruction, Timeline
from tiletick.traces.analysis import Analysis, Cause, Reason
from tiletick.traces.analysis.buffers import Lives, occupancy
from tiletick.traces.analysis.excerpt import excerpt, rows_for_each
from tiletick.traces.analysis.precedence import SCALAR_PIPE, last_sets
from tiletick.traces.analysis.usage import find_seats
from tiletick.traces.exports.events import event, records, write_events

MAX_INSTRUCTIONS = 500_000
"""That makes about 200 MB, and the viewers fail on a few times as much."""
MAX_LAUNCHES = 20_000
MAX_COUNTER_POINTS = 2000
"""Past this a counter shows the highest level of each stretch."""
_OVERVIEW = "run"
_PARTS = ("", " in flight", " sets")
"""The threads of one pipe."""
_IN_FLIGHT, _SETS = 1, 2


def write_trace(timelines: Sequence[Timeline], path: str | Path, *, whole: bool = False) -> None:
    about = {"time": "1 ns here is 1 cycle"}
    total = sum(map(len, set(timelines)))
    most = total if whole else rows_for_each(set(timelines), MAX_INSTRUCTIONS)
    if not whole and total > MAX_INSTRUCTIONS:
        about["excerpt"] = (
            f"trace.json shows at most {MAX_INSTRUCTIONS:,} of the {total:,} instructions; "
            "`tiletick export --format trace` writes them all"
        )
        logging.getLogger("tiletick").warning(about["excerpt"])
    if timelines:
        about |= {"target": timelines[0].hardware.target, "clock": f"{timelines[0].hardware.clock_mhz:g} MHz"}
    write_events(path, {"displayTimeUnit": "ns", "otherData": about}, _events(timelines, most))


def _events(timelines: Sequence[Timeline], most: int) -> Iterator[str]:
    tracks = _Tracks()
    origin = flows = 0
    firsts = {timeline: number for number, timeline in reversed(list(enumerate(timelines)))}
    # A model repeats its kernels thousands of times. Where they are very many, a run of repeats is one slice.
    together = len(timelines) > MAX_LAUNCHES
    for _, run in groupby(enumerate(timelines), lambda pair: -1 if together and firsts[pair[1]] < pair[0] else pair[0]):
        (number, timeline), *others = run
        if firsts[timeline] < number:
            cycles = timeline.cycles + sum(other.cycles for _, other in others)
            name = json.dumps(f"{len(others) + 1:,} launches" if others else timeline.name)
            place, times = tracks.thread(_OVERVIEW, "launches", 0), f'"ts":{_time(origin)},"dur":{_time(cycles)}'
            yield f'{{"ph":"X",{place},"name":{name},"cat":"launch",{times},"args":{{"drawn":"at its first launch"}}}}'
            origin += cycles
            continue
        analysis, _, notice = excerpt(Analysis(timeline), most)
        launch = _Launch(analysis, tracks, origin)
        yield from launch.overview(notice)
        yield from launch.instructions()
        yield from launch.flows(flows)
        yield from launch.dispatcher()
        yield from launch.in_flight()
        yield from launch.counters()
        origin += timeline.cycles
        flows += len(timeline)
    yield from tracks.names()


class _Tracks:
    """Ids for processes and threads. No two share one, because Perfetto takes them for an operating system's."""

    def __init__(self) -> None:
        self._ids: Numbering[tuple[str, str | None]] = Numbering()
        self._ranks: dict[tuple[str, str], int] = {}

    def process(self, name: str) -> int:
        return self._ids[name, None] + 1

    def thread(self, process: str, name: str, rank: int) -> str:
        """The `pid` and `tid` of an event."""
        self._ranks[process, name] = rank
        return f'"pid":{self.process(process)},"tid":{self._ids[process, name] + 1}'

    def names(self) -> Iterator[str]:
        for (process, thread), number in self._ids.items():
            if thread is None:
                title = f"{process} (1 ns = 1 cycle)" if process == _OVERVIEW else process
                yield event(ph="M", name="process_name", pid=number + 1, args={"name": title})
                yield event(ph="M", name="process_sort_index", pid=number + 1, args={"sort_index": number})
            else:
                ids = {"pid": self.process(process), "tid": number + 1}
                yield event(ph="M", name="thread_name", **ids, args={"name": thread})
                yield event(ph="M", name="thread_sort_index", **ids, args={"sort_index": self._ranks[process, thread]})


class _Launch:
    def __init__(self, analysis: Analysis, tracks: _Tracks, origin: int) -> None:
        self.analysis, self.timeline, self.tracks, self.origin = analysis, analysis.timeline, tracks, origin
        self.pipes = [pipe.name for pipe in self.timeline.hardware.pipes]
        core, slot = self.timeline.threads.core, find_seats(self.timeline)
        firsts, seat = distinct(core, slot)
        self.seat, self.seats = np.where(core >= 0, seat, -1), list(records(core[firsts], slot[firsts]))
        self._places: dict[tuple[int, int, int], str] = {}

    def place(self, seat: int, pipe: int, part: int = 0) -> str:
        """Pipe -1 is the thread that shows blocks."""
        if (key := (seat, pipe, part)) not in self._places:
            core, slot = self.seats[seat]
            name = (self.pipes[pipe] if pipe >= 0 else "blocks") + _PARTS[part] + f" #{slot + 1}" * bool(slot)
            rank = len(_PARTS) * (slot * (len(self.pipes) + 1) + pipe + 1) + part
            self._places[key] = self.tracks.thread(self.timeline.cores[core], name, rank)
        return self._places[key]

    def slice(self, place: str, name: str, category: str, start: int, end: int, args: str = "") -> str:
        """`name` and `args` are JSON already."""
        times = f'"ts":{_time(self.origin + start)},"dur":{_time(end - start)}'
        return f'{{"ph":"X",{place},{times},"name":{name},"cat":"{category}","args":{{{args}}}}}'

    def overview(self, notice: str) -> Iterator[str]:
        timeline, threads, path = self.timeline, self.timeline.threads, self.analysis.path.segments
        about = json.dumps({"time_us": timeline.time_us, "bound": self.analysis.bound.sentence})[1:-1]
        place = self.tracks.thread(_OVERVIEW, "launches", 0)
        yield self.slice(
            place,
            json.dumps(f"{timeline.name} ({notice})" if notice else timeline.name),
            "launch",
            0,
            timeline.cycles,
            about,
        )
        for core in timeline.cores:
            self.tracks.process(core)
        end = np.where(threads.end < 0, timeline.cycles, threads.end)
        for seat, block, start, stop in records(self.seat, threads.block, threads.start, end):
            if seat >= 0:
                yield self.slice(self.place(seat, -1), f'"block {block}"', "block", start, stop)
        place = self.tracks.thread(_OVERVIEW, "critical path", 1)
        names = [[json.dumps(f"{pipe} {reason.label}") for reason in Reason] for pipe in self.pipes]
        first = np.flatnonzero(changes(path.pipe, path.reason, path.thread))
        ends = np.r_[path.start[first[1:]], path.end[-1:]]
        columns = path.start[first], ends, path.pipe[first], path.reason[first], threads.block[path.thread[first]]
        for start, stop, pipe, reason, block in records(*columns):
            yield self.slice(place, names[pipe][reason], "critical", start, stop, f'"block":{block}')

    def instructions(self) -> Iterator[str]:
        """Every row is one slice."""
        timeline, rows = self.timeline, self.timeline.rows
        names = [json.dumps(f"{form.name} {form.flag}" if form.flag else form.name) for form in timeline.forms]
        facts = [_facts(form) for form in timeline.forms]
        stalled = (self.analysis.precedence.blocker >= 0) & (rows.kind != Kind.SET)
        categories = ("deadlock", "never ran", "stall", "work", "sync")
        conditions = [rows.state == State.STUCK, rows.state == State.QUEUED, stalled, rows.kind == Kind.WORK]
        category = np.select(conditions, range(4), 4)
        size = np.zeros(len(timeline), np.int64)
        size[self.analysis.transfers.row] = self.analysis.transfers.size

        columns = self.seat[rows.thread], rows.pipe, rows.form, category, rows.start, rows.end, rows.done
        for row, (seat, pipe, form, kind, start, end, done, shared, moved) in enumerate(
            records(*columns, rows.contention, size)
        ):
            args = f'{facts[form]},"row":{row}'
            if done > end:
                args += f',"latency":{done - end}'
            if shared:
                args += f',"shared link":{shared}'
            if moved:
                args += f',"bytes":{moved}'
            yield self.slice(self.place(seat, pipe), names[form], categories[kind], start, end, args)

    def flows(self, first_id: int) -> Iterator[str]:
        """An arrow to the end of each stalled wait, from where its set fired.

        Perfetto binds an end to the slice that its thread opened last, and sorts those of no length after the others.
        Most sets have none, so each end gets a slice of its own, one cycle long.
        """
        rows, stalls = self.timeline.rows, self.analysis.stalls
        chosen = (stalls.cause == Cause.FLAG) & (stalls.end - stalls.start > 1)
        waits, sets = stalls.row[chosen], stalls.source[chosen]
        names = [json.dumps(f"{form.flag} fires") for form in self.timeline.forms]
        tails = self.seat[rows.thread[sets]], rows.pipe[sets], rows.done[sets]
        for seat, pipe, time, row in records(*(column[distinct(*tails)[0]] for column in (*tails, sets))):
            yield self.slice(
                self.place(seat, pipe, _SETS), names[rows.form[row]], "flag", time - 1, time, f'"set":{row}'
            )
        heads = self.seat[rows.thread[waits]], rows.pipe[waits], rows.end[waits]
        for wait, source, seat, pipe, time, to_seat, to_pipe, end in records(waits, sets, *tails, *heads):
            place = self.place(to_seat, to_pipe)
            yield self.slice(place, '"released"', "flag", end - 1, end, f'"set":{source}')
            yield _flow('"s"', self.place(seat, pipe, _SETS), self.origin + time - 1, first_id + wait)
            yield _flow('"f","bp":"e"', place, self.origin + end - 1, first_id + wait)

    def dispatcher(self) -> Iterator[str]:
        """What the scalar pipe does between its own rows."""
        rows, stalls = self.timeline.rows, self.analysis.stalls
        ready = self.analysis.precedence.ready
        # Work is merged only up to the next of those rows, which may take no time and would otherwise lie inside it.
        begins = changes(rows.thread) | np.roll(rows.pipe == SCALAR_PIPE, 1)
        work = union(np.cumsum(begins) - 1, ready, np.minimum(ready + rows.scalar, rows.issue))
        for seat, start, end in records(self.seat[rows.thread[begins]][work.group], work.start, work.end):
            yield self.slice(self.place(seat, SCALAR_PIPE), '"scalar"', "scalar", start, end)
        held = np.flatnonzero((stalls.cause == Cause.QUEUE) | (stalls.cause == Cause.BLOCKING))
        names = [[json.dumps(text.format(pipe)) for pipe in self.pipes] for text in ("held by {}", "{} queue full")]
        full, pipe = stalls.cause[held] == Cause.QUEUE, rows.pipe[stalls.row[held]]
        columns = self.seat[stalls.thread[held]], full, pipe, stalls.start[held], stalls.end[held], stalls.row[held]
        for seat, is_full, holder, start, end, row in records(*columns):
            yield self.slice(self.place(seat, SCALAR_PIPE), names[is_full][holder], "held", start, end, f'"for":{row}')

    def in_flight(self) -> Iterator[str]:
        """A result may land after its pipe has gone on, so that time needs a thread of its own."""
        rows = self.timeline.rows
        work = np.flatnonzero(rows.kind == Kind.WORK)
        lane = self.seat[rows.thread[work]] * len(self.pipes) + rows.pipe[work]
        for number, start, end in records(*union(lane, rows.end[work], rows.done[work])):
            seat, pipe = divmod(number, len(self.pipes))
            yield self.slice(self.place(seat, pipe, _IN_FLIGHT), '"in flight"', "latency", start, end)

    def counters(self) -> Iterator[str]:
        timeline, rows, lives = self.timeline, self.timeline.rows, self.analysis.lives
        core = timeline.threads.core[rows.thread]
        for own in groups(lives.core, lives.space):
            number, space = int(lives.core[own[0]]), int(lives.space[own[0]])
            steps = occupancy(Lives(*(column[own] for column in lives)), number, space)
            yield from self.counter(number, "live bytes", timeline.hardware.spaces[space].name, steps)
        for own in groups(core, rows.pipe):
            steps = levels(rows.issue[own], rows.start[own])
            yield from self.counter(int(core[own[0]]), "queued", self.pipes[rows.pipe[own[0]]], steps)
        waits, sets = last_sets(timeline)
        raised = rows.done[np.r_[sets, timeline.leftovers.row]]
        taken = np.maximum(np.r_[rows.end[waits], np.full(len(timeline.leftovers.row), timeline.cycles)], raised)
        holder = core[np.r_[waits, timeline.leftovers.row]]
        for own in groups(holder):
            yield from self.counter(int(holder[own[0]]), "flags", "up", levels(raised[own], taken[own]))

    def counter(self, core: int, name: str, key: str, steps: Steps) -> Iterator[str]:
        time, level = steps
        if len(time) > MAX_COUNTER_POINTS:
            first = np.linspace(0, len(time) - 1, MAX_COUNTER_POINTS).astype(np.int64)
            time, level = time[first], np.maximum.reduceat(level, first)
        head = f'{{"ph":"C","pid":{self.tracks.process(self.timeline.cores[core])},"name":"{name}","ts":'
        key = json.dumps(key)
        for cycle, value in records(time, level):
            yield f'{head}{_time(self.origin + cycle)},"args":{{{key}:{value}}}}}'


def _time(cycles: int) -> str:
    return f"{cycles // 1000}.{cycles % 1000:03}"


def _flow(phase: str, place: str, cycle: int, number: int) -> str:
    return f'{{"ph":{phase},{place},"ts":{_time(cycle)},"id":{number},"name":"flag","cat":"flow"}}'


def _facts(form: StaticInstruction) -> str:
    facts = {"line": form.site.line, "origin": form.site.origin, "note": form.note, "hidden": form.hidden}
    return event(**{key: value for key, value in facts.items() if value or key == "line"})[1:-1]
