"""The shortcut for launches of many waves: time a few that are spread over the launch, and scale by their work."""

from collections.abc import Sequence
from math import prod

import numpy as np

from tiletick.hw.spatial.isa.context import COMPUTE
from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.schedule import Waves, crossed
from tiletick.hw.spatial.lowering.space import Space
from tiletick.sim.timeline import Timeline

_LEAST_WAVES = 3
_WORTHWHILE = 2
_INSTRUCTIONS_A_TRANSFER = 8


def effort(space: Space) -> float:
    """About how many instructions the whole launch takes. A packet is as much trouble as one."""
    outline, survey, page = space.problem.outline, space.problem.survey, space.problem.chip.figures["dram.page"]
    total = sum(usage.bytes.sum() / page for usage in survey.usages.values())
    for op, (block, _) in outline.places.items():
        weight = _INSTRUCTIONS_A_TRANSFER if op in survey.usages else any(value.shape for value in op.results)
        total += weight and weight * survey.runs[block].sum()
    return float(total)


def sample_waves(space: Space, mapping: Mapping, count: int, budget: int) -> Sequence[int] | None:
    """None if all should be timed. Waves that share hoisted tiles are taken or left together."""
    unit = 1
    for load in space.problem.outline.loads:
        loops = [loop for loop in crossed(space.problem, mapping, load) if isinstance(loop.which, str)]
        if prod(loop.trips for loop in loops) == count:  # fetched once for the whole launch, in its first pass
            while loops and not loops[-1].used:
                loops.pop()
        unit = max(unit, prod(loop.trips for loop in loops))
    units = count // unit
    timed = max(int(budget * units / max(effort(space), 1)), -(-_LEAST_WAVES // unit), 2)
    if units < _WORTHWHILE * timed:
        return None
    picks = [0, *(1 + (np.arange(timed - 1) + 0.5) * (units - 1) / (timed - 1)).astype(int).tolist()]
    return [pick * unit + wave for pick in picks for wave in range(unit)]


def skipped_cycles(space: Space, waves: Waves, sample: Sequence[int], timeline: Timeline) -> int:
    """The waves after the first give the pace, since it alone has to fill the pipeline."""
    work = ((space.estimate.work[waves.programs] + 1) * waves.active).sum((1, 2))
    rows, iterations = timeline.rows, timeline.iterations
    wave = np.arange(len(iterations.parent))
    while (outer := iterations.parent[wave] >= 0).any():
        wave = np.where(outer, iterations.parent[wave], wave)
    mine = (timeline.threads.stream[rows.thread] == timeline.streams.index(COMPUTE)) & (rows.iteration >= 0)
    ends = np.zeros((2, len(timeline.threads.stream)))
    later = iterations.number[wave[rows.iteration[mine]]] > 0
    np.maximum.at(ends, (later.astype(int), rows.thread[mine]), rows.end[mine])
    # Cores do not keep in step, so it is the slowest one's pace that counts.
    steady = float((ends[1] - ends[0]).max(initial=0))
    return round(steady * float(work.sum() - work[list(sample)].sum()) / max(float(work[list(sample[1:])].sum()), 1))
