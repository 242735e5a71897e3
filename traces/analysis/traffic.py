"""Bytes on each path and shared link against their peaks, and where that puts a launch under its roofline."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import changes
from tiletick.sim.dtypes import Array
from tiletick.sim.intervals import union
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.timeline.record import State, Timeline


class Transfers(NamedTuple):
    """The rows of transfer pipes that moved bytes from one space to another. Spaces index `hardware.spaces`."""

    row: Array
    source: Array
    target: Array
    size: Array
    """Bytes written, or read if they come from global memory or stay in one space: it may convert, pad or multicast."""


class PathUse(NamedTuple):
    name: str
    """Such as "GM->UB"."""
    bytes: int
    cores: int
    """That used it."""
    rate: float
    """Bytes a cycle on each of those cores, over the whole launch."""
    active_rate: float
    """The same, over only the cycles in which the path had a transfer under way."""
    peak: float | None
    """None if the target states none."""


class LinkUse(NamedTuple):
    name: str
    bytes: int
    peak: float
    share: float
    """Of all that it could have carried during the launch."""


class Roofline(NamedTuple):
    """One compute pipe, summed over the cores that used it. Rates are for one cycle."""

    pipe: str
    operations: float
    intensity: float | None
    """Operations for each byte of global memory moved. None if there was none."""
    achieved: float
    peak: float
    bandwidth: float | None
    """The slope of the roof: global bytes a cycle, were the tightest path or link kept full."""
    roof: float
    """The most operations a cycle at this intensity."""


def access_sizes(timeline: Timeline) -> Array:
    """The bytes of each access. Padding, temporaries, and rows that never ran count as none."""
    accesses = timeline.accesses
    sizes = np.array([float(pattern.nbytes) for pattern in timeline.patterns])[accesses.pattern]
    return np.where((accesses.mode != Mode.SCRATCH) & (timeline.rows.state[accesses.row] == State.DONE), sizes, 0)


def find_transfers(timeline: Timeline) -> Transfers:
    accesses, sizes = timeline.accesses, access_sizes(timeline)
    moves = np.array([pipe.role == "transfer" for pipe in timeline.hardware.pipes])[timeline.rows.pipe[accesses.row]]
    space = timeline.memories.space[accesses.memory]

    def side(chosen: Array) -> tuple[Array, Array, Array]:
        """Each row's largest such access gives the space; a smaller one may be a bias, or a table of indices."""
        picked = np.flatnonzero(chosen & moves & (sizes > 0))
        picked = picked[np.lexsort((-sizes[picked], accesses.row[picked]))]
        first = changes(accesses.row[picked])
        run = np.cumsum(first) - 1
        size = np.bincount(run, sizes[picked] * (space[picked] == space[picked[first]][run]))
        return accesses.row[picked[first]], space[picked[first]], size

    readers, source, read = side(accesses.mode == Mode.READ)
    writers, target, written = side(accesses.mode != Mode.READ)
    row, reader, writer = np.intersect1d(readers, writers, assume_unique=True, return_indices=True)
    size = np.where(
        _is_global(timeline)[source[reader]] | (source[reader] == target[writer]), read[reader], written[writer]
    )
    return Transfers(row, source[reader], target[writer], size)


def path_use(timeline: Timeline, transfers: Transfers) -> list[PathUse]:
    spaces, rows = timeline.hardware.spaces, timeline.rows
    path = transfers.source.astype(np.int64) * len(spaces) + transfers.target
    uses = []
    for number in np.unique(path).tolist():
        name = "->".join(spaces[space].name for space in divmod(number, len(spaces)))
        row, moved = transfers.row[path == number], int(transfers.size[path == number].sum())
        core = timeline.threads.core[rows.thread[row]]
        active = int(union(core, rows.start[row], rows.done[row]).lengths(len(timeline.cores)).sum())
        cores = len(np.unique(core))
        rate = moved / max(cores * timeline.cycles, 1)
        uses.append(PathUse(name, moved, cores, rate, moved / max(active, 1), timeline.hardware.paths.get(name)))
    return uses


def link_use(timeline: Timeline) -> list[LinkUse]:
    """The most loaded first."""
    cycles = max(timeline.cycles, 1)
    uses = [LinkUse(link.name, link.carried, link.rate, link.carried / link.rate / cycles) for link in timeline.links]
    return sorted(uses, key=lambda use: -use.share)


def roofline(timeline: Timeline, paths: Sequence[PathUse]) -> list[Roofline]:
    """One for each compute pipe that did arithmetic."""
    rows, cycles = timeline.rows, max(timeline.cycles, 1)
    in_global = _is_global(timeline)[timeline.memories.space[timeline.accesses.memory]]
    moved = float(access_sizes(timeline)[in_global].sum())
    loads = [use.rate / use.peak for use in paths if use.peak and GLOBAL in use.name.split("->")]
    tightest = max([*loads, *(k.carried / k.rate / cycles for k in timeline.links if k.unit == "bytes")], default=0)
    bandwidth = moved / cycles / tightest if moved and tightest > 0 else None
    points = []
    for number, pipe in enumerate(timeline.hardware.pipes):
        row = np.flatnonzero((rows.pipe == number) & (rows.work > 0) & (rows.state == State.DONE))
        if pipe.peak and len(row):
            operations = float(rows.work[row].sum(dtype=np.float64))
            peak = pipe.peak * len(np.unique(timeline.threads.core[rows.thread[row]]))
            intensity = operations / moved if moved else None
            roof = min(peak, intensity * bandwidth) if intensity and bandwidth else peak
            points.append(Roofline(pipe.name, operations, intensity, operations / cycles, peak, bandwidth, roof))
    return points


def _is_global(timeline: Timeline) -> Array:
    return np.array([space.name == GLOBAL for space in timeline.hardware.spaces], bool)
