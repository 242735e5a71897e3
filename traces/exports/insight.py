"""The folder that Ascend's simulator writes, which MindStudio Insight opens. Times are true microseconds."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import numpy as np

from tiletick.sim.columns import distinct, groups
from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import totals
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.record import State, Timeline
from tiletick.traces.analysis.precedence import last_sets
from tiletick.traces.exports.events import event, records, write_events
from tiletick.traces.exports.msprof import CUBE, require_ascend
from tiletick.traces.exports.tables import Cell, write_csv

_HEAD = {"displayTimeUnit": "ns", "profilingType": "op", "schemaVersion": 1}
_PIPES = {  # the vendor's name, process id and colour
    "S": ("SCALAR", 10, "startup"),
    "V": ("VECTOR", 30, "cq_build_failed"),
    "M": ("CUBE", 40, "background_memory_dump"),
    "MTE1": ("MTE1", 50, "thread_state_running"),
    "MTE2": ("MTE2", 60, "thread_state_iowait"),
    "MTE3": ("MTE3", 70, "rail_response"),
    "FIX": ("FIXP", 80, "thread_state_unknown"),
}
_FLAG_PIPES = {"S": "SCALAR", "V": "VEC", "M": "CUBE", "FIX": "FIXP"}
_SYNC_COLOURS = {Kind.SET: "black", Kind.WAIT: "yellow"}


def write_insight(timeline: Timeline, folder: str | Path) -> None:
    """Writes trace.json with all cores, and a folder for each core with its own trace and two tables."""
    require_ascend([timeline], "the MindStudio Insight layout")
    layout = _Layout(timeline)
    ran = np.flatnonzero(timeline.rows.state != State.QUEUED)
    write_events(Path(folder, "trace.json"), _HEAD, chain(layout.merged(ran), layout.flows()))
    for own in groups(layout.core[ran]):
        name, row = layout.cores[layout.core[ran[own[0]]]], ran[own]
        write_events(Path(folder, name, "trace.json"), _HEAD, layout.one_core(row))
        tallies = ("call_count", "cycles", "running_time(us)")
        columns = ("instr", "addr", "pipe", *tallies, "detail")
        write_csv(Path(folder, name, f"{name}_instr_exe.csv"), columns, layout.by_instruction(row))
        write_csv(Path(folder, name, f"{name}_code_exe.csv"), ("code", *tallies), layout.by_line(row))


class _Layout:
    """An *instruction* here is a form on a pipe. We have no binary, so its address is only its number."""

    def __init__(self, timeline: Timeline) -> None:
        self.timeline, self.rows, self.clock = timeline, timeline.rows, timeline.hardware.clock_mhz
        self.core = timeline.threads.core[self.rows.thread]
        self.cores = _core_names(timeline)
        self.pipes = [_PIPES[pipe.name] for pipe in timeline.hardware.pipes]
        first, self.instruction = distinct(self.rows.form, self.rows.pipe, self.rows.kind)
        self.described = [self._describe(number, row) for number, row in enumerate(first.tolist())]
        self.pipe_of = self.rows.pipe[first].tolist()

    def _describe(self, number: int, row: int) -> tuple[str, str, dict[str, str]]:
        """Its name, colour and arguments."""
        form, kind = self.timeline.form(row), Kind(self.rows.kind[row])
        name, detail = form.name.upper() if kind == Kind.WORK else "BAR", form.note
        if form.flag and kind in _SYNC_COLOURS:
            source, target = (_FLAG_PIPES.get(pipe, pipe) for pipe in (form.flag.source, form.flag.target))
            names = ("SET_FLAG", "WAIT_FLAG") if source else ("SET_CROSS_CORE", "WAIT_FLAG_DEVI")
            name = names[kind == Kind.WAIT]
            detail = f"PIPE:{source},TRIGGERPIPE:{target}," * bool(source) + f"FLAGID:{form.flag.id},"
        args = {"pc_addr": f"0x{4 * number:08x}", "code": f"{form.site.file}:{form.site.line}", "detail": detail}
        return name, _SYNC_COLOURS.get(kind, self.pipes[self.rows.pipe[row]][2]), args

    def _slices(self, row: Array) -> Iterator[tuple[int, int, str]]:
        """Each row's core and pipe, and the rest of its event. As the vendor's do, it lasts until it retires."""
        heads = [event(ph="X", name=name, cname=colour, args=args)[:-1] for name, colour, args in self.described]
        start = self.rows.start[row]
        columns = self.core[row], self.instruction[row], start / self.clock, (self.rows.done[row] - start) / self.clock
        for core, number, time, length in records(*columns):
            yield core, self.pipe_of[number], f'{heads[number]},"ts":{time:.6f},"dur":{length:.6f}'

    def merged(self, row: Array) -> Iterator[str]:
        for core, pipe, rest in self._slices(row):
            yield f'{rest},"pid":"{self.cores[core]}","tid":"{self.pipes[pipe][0]}"}}'

    def flows(self) -> Iterator[str]:
        rows = self.rows
        waits, sets = last_sets(self.timeline)
        ends = self.core[sets], rows.pipe[sets], rows.start[sets], self.core[waits], rows.pipe[waits], rows.end[waits]
        for number, (core, pipe, start, to_core, to_pipe, end) in enumerate(records(*ends)):
            source, target = self.pipes[pipe][0], self.pipes[to_pipe][0]
            for phase, pid, tid, cycle in (("s", core, source, start), ("t", to_core, target, end)):
                where = f'"pid":"{self.cores[pid]}","tid":"{tid}","ts":{cycle / self.clock:.6f}'
                yield f'{{"ph":"{phase}","name":"flow","cat":"{source}To{target}","id":{number},{where}}}'

    def one_core(self, row: Array) -> Iterator[str]:
        """Instructions that overlap on a pipe take lanes of their own."""
        lanes: dict[int, list[int]] = {}
        for (_, pipe, rest), (start, end) in zip(self._slices(row), records(self.rows.start[row], self.rows.done[row])):
            free = lanes.setdefault(pipe, [])
            lane = next((lane for lane, time in enumerate(free) if time <= start), len(free))
            free[lane : lane + 1] = [end]
            yield f'{rest},"pid":{self.pipes[pipe][1]},"tid":{lane + 1}}}'
        for pipe, free in lanes.items():
            name, pid, _ = self.pipes[pipe]
            yield event(ph="M", name="process_name", pid=pid, args={"name": name})
            for tid in range(1, len(free) + 1):
                yield event(ph="M", name="thread_name", pid=pid, tid=tid, args={"name": f"{name}_{tid}"})

    def _tallies(self, row: Array) -> Iterator[tuple[int, int, int]]:
        """Instruction, executions and cycles, the most cycles first."""
        calls = np.bincount(self.instruction[row], minlength=len(self.described))
        cycles = totals(self.instruction[row], self.rows.done[row] - self.rows.start[row], len(calls))
        order = np.argsort(-cycles, kind="stable")
        return (tally for tally in records(order, calls[order], cycles[order]) if tally[1])

    def by_instruction(self, row: Array) -> Iterator[list[Cell]]:
        for number, calls, cycles in self._tallies(row):
            name, _, args = self.described[number]
            pipe = self.pipes[self.pipe_of[number]][0]
            yield [name, 4 * number, pipe, calls, cycles, cycles / self.clock, args["detail"]]

    def by_line(self, row: Array) -> Iterator[list[Cell]]:
        lines: dict[str, tuple[int, int]] = {}
        for number, calls, cycles in self._tallies(row):
            code = self.described[number][2]["code"]
            earlier_calls, earlier_cycles = lines.get(code, (0, 0))
            lines[code] = earlier_calls + calls, earlier_cycles + cycles
        for code, (calls, cycles) in sorted(lines.items(), key=lambda item: -item[1][1]):
            yield [code, calls, cycles, cycles / self.clock]


def _core_names(timeline: Timeline) -> dict[int, str]:
    """Such as core3.veccore1. They name folders, so they are made from numbers alone."""
    counts, threads = timeline.hardware.core_counts, timeline.threads
    vectors_to_a_cube = max(counts.get("vector", 1) // max(counts.get(CUBE, 1), 1), 1)
    kinds = {core: timeline.streams[stream] for core, stream in records(threads.core, threads.stream) if core >= 0}
    names = {}
    for kind in set(kinds.values()):
        for number, core in enumerate(sorted(core for core in kinds if kinds[core] == kind)):
            group, place = divmod(number, vectors_to_a_cube)
            names[core] = f"core{number}.cubecore0" if kind == CUBE else f"core{group}.veccore{place}"
    return names
