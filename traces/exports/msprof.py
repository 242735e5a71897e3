"""op_summary.csv and PipeUtilization.csv, with the columns of Ascend's profiler."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import union
from tiletick.sim.io.source import InputError
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.analysis import Analysis
from tiletick.traces.analysis.usage import busy_spans
from tiletick.traces.exports.tables import Cell, write_csv

CUBE, VECTOR = "cube", "vector"
_PREFIXES = {CUBE: "aic", VECTOR: "aiv"}
_SUMMARY_PIPES = {
    CUBE: {"mac": "M", "scalar": "S", "mte1": "MTE1", "mte2": "MTE2", "fixpipe": "FIX"},
    VECTOR: {"vec": "V", "scalar": "S", "mte2": "MTE2", "mte3": "MTE3"},
}
_BLOCK_PIPES = {
    CUBE: {"cube": "M", "scalar": "S", "mte1": "MTE1", "mte2": "MTE2", "mte3": "MTE3", "fixpipe": "FIX"},
    VECTOR: _SUMMARY_PIPES[VECTOR],
}
_MOVERS = ("MTE1", "MTE2", "MTE3", "FIX")
_TASK_TYPES = {(CUBE,): "AI_CORE", (VECTOR,): "AI_VECTOR_CORE", (CUBE, VECTOR): "MIX_AIC"}
_TASK_COLUMNS = (
    *("Op Name", "OP Type", "Task Type", "Task Start Time(us)", "Task Duration(us)", "Task Wait Time(us)"),
    *("Block Dim", "Mix Block Dim", "Input Shapes", "Input Data Types"),
)


class _Threads(NamedTuple):
    """An entry for each thread. `busy` cycles and `moved` bytes are keyed by pipe."""

    kind: Array
    cycles: Array
    busy: dict[str, Array]
    moved: dict[str, Array]


def is_ascend(timeline: Timeline) -> bool:
    """Whether it has the cores and pipes that the vendor's formats have names for."""
    pipes = {pipe.name for pipe in timeline.hardware.pipes}
    named = {pipe for own in _BLOCK_PIPES.values() for pipe in own.values()}
    return pipes == named and set(timeline.hardware.cores) == {CUBE, VECTOR} and bool(timeline.streams)


def require_ascend(timelines: Sequence[Timeline], what: str) -> None:
    for timeline in timelines:
        if not is_ascend(timeline):
            raise InputError(f"{what} describes Ascend cores, and this run was on {timeline.hardware.target}")


def write_op_summary(timelines: Sequence[Timeline], path: str | Path) -> None:
    """A row for each launch."""
    require_ascend(timelines, "op_summary.csv")
    columns = list(_TASK_COLUMNS)
    for kind, pipes in _SUMMARY_PIPES.items():
        prefix = _PREFIXES[kind]
        columns += ["aicore_time(us)" if kind == CUBE else "aiv_time(us)", f"{prefix}_total_cycles"]
        columns += [f"{prefix}_{name}_{figure}" for name in pipes for figure in ("time(us)", "ratio")]
    write_csv(path, [*columns, "cube_utilization(%)"], _launch_rows(timelines))


def write_pipe_utilization(timeline: Timeline, path: str | Path) -> None:
    """A row for each core's part in each block."""
    require_ascend([timeline], "PipeUtilization.csv")
    columns = ["block_id", "sub_block_id"]
    for kind, pipes in _BLOCK_PIPES.items():
        columns += [f"{_PREFIXES[kind]}_time(us)", f"{_PREFIXES[kind]}_total_cycles"]
        for name, pipe in pipes.items():
            figures = ["time(us)", "ratio", *["active_bw(GB/s)"] * (pipe in _MOVERS)]
            columns += [f"{_PREFIXES[kind]}_{name}_{figure}" for figure in figures]
    write_csv(path, columns, _block_rows(timeline))


def _threads(timeline: Timeline) -> _Threads:
    analysis, threads, rows = Analysis(timeline), timeline.threads, timeline.rows
    names = [pipe.name for pipe in timeline.hardware.pipes]
    size = len(threads.core) * len(names)
    thread, pipe, start, end = busy_spans(timeline, analysis.precedence)
    busy = union(thread.astype(np.int64) * len(names) + pipe, start, end).lengths(size)
    row = analysis.transfers.row
    moved = np.bincount(rows.thread[row].astype(np.int64) * len(names) + rows.pipe[row], analysis.transfers.size, size)
    cycles = np.where(threads.core < 0, 0, np.where(threads.end < 0, timeline.cycles, threads.end) - threads.start)
    by_pipe = [dict(zip(names, table.reshape(-1, len(names)).T)) for table in (busy, moved)]
    return _Threads(np.array(timeline.streams)[threads.stream], cycles, *by_pipe)


def _launch_rows(timelines: Sequence[Timeline]) -> Iterator[list[Cell]]:
    figures = {timeline: _launch_figures(timeline) for timeline in dict.fromkeys(timelines)}
    now = 0.0
    for timeline in timelines:
        name, kinds, stream = timeline.name, tuple(sorted(set(timeline.streams))), timeline.threads.stream
        blocks = int(timeline.threads.block.max(initial=-1)) + 1
        vectors = int((np.array(timeline.streams)[stream[timeline.threads.block == 0]] == VECTOR).sum())
        mixed = blocks * vectors if len(kinds) > 1 else 0
        yield [
            name,
            name,
            _TASK_TYPES[kinds],
            now,
            timeline.time_us,
            0,
            blocks,
            mixed,
            "N/A",
            "N/A",
            *figures[timeline],
        ]
        now += timeline.time_us


def _launch_figures(timeline: Timeline) -> list[Cell]:
    """As in msprof, cycles are summed over cores, times are a core's mean, and ratios are of the cores' own time."""
    threads, clock = _threads(timeline), timeline.hardware.clock_mhz
    scale = timeline.total_cycles / max(timeline.cycles, 1)  # a sample of blocks stands for all of them
    cells: list[Cell] = []
    for kind, pipes in _SUMMARY_PIPES.items():
        own = (threads.kind == kind) & (timeline.threads.core >= 0)
        total = round(scale * int(threads.cycles[own].sum()))
        cores = max(len(np.unique(timeline.threads.core[own])), 1)
        cells += [total / cores / clock, total]
        for pipe in pipes.values():
            busy = scale * int(threads.busy[pipe][own].sum())
            cells += [busy / cores / clock, busy / max(total, 1)]
    available = timeline.time_us * clock * timeline.hardware.core_counts[CUBE]
    return [*cells, 100 * scale * int(threads.cycles[threads.kind == CUBE].sum()) / max(available, 1)]


def _block_rows(timeline: Timeline) -> Iterator[list[Cell]]:
    threads, clock = _threads(timeline), timeline.hardware.clock_mhz
    for thread in np.flatnonzero(timeline.threads.core >= 0).tolist():
        cycles = int(threads.cycles[thread])
        row: list[Cell] = [
            int(timeline.threads.block[thread]),
            f"{threads.kind[thread]}{timeline.threads.copy[thread]}",
        ]
        for kind, pipes in _BLOCK_PIPES.items():
            cells: list[Cell] = [cycles / clock, cycles]
            for pipe in pipes.values():
                busy = int(threads.busy[pipe][thread])
                cells += [busy / clock, busy / max(cycles, 1)]
                if pipe in _MOVERS:
                    cells.append(float(threads.moved[pipe][thread]) / max(busy, 1) * clock / 1000)
            row += cells if kind == threads.kind[thread] else ["NA"] * len(cells)
        yield row
