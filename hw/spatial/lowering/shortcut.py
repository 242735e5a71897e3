"""The shortcut for launches of many waves: time a few that are spread over the launch, and scale by their work."""

from math import prod
from typing import NamedTuple

import numpy as np

from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.schedule import Waves, crossed
from tiletick.hw.spatial.lowering.space import Space

_LEAST_WAVES = 3
_WORTHWHILE = 2
_INSTRUCTIONS_A_TRANSFER = 8


class Sample(NamedTuple):
    waves: list[int]
    head: int
    """The first so many are also timed by themselves."""


def effort(space: Space) -> float:
    """About how many instructions the whole launch takes. A packet is as much trouble as one."""
    outline, survey, page = space.problem.outline, space.problem.survey, space.problem.chip.figures["dram.page"]
    total = sum(usage.bytes.sum() / page for usage in survey.usages.values())
    for op, (block, _) in outline.places.items():
        weight = _INSTRUCTIONS_A_TRANSFER if op in survey.usages else any(value.shape for value in op.results)
        total += weight and weight * survey.runs[block].sum()
    return float(total)


def sample_waves(space: Space, mapping: Mapping, count: int, budget: int) -> Sample | None:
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
    return Sample([pick * unit + wave for pick in picks for wave in range(unit)], max(timed // 3, 1) * unit)


def skipped_cycles(space: Space, waves: Waves, sample: Sample, cycles: int, head_cycles: int) -> int:
    """The pace is what the sample takes beyond its head alone, which fills the pipeline and empties it too."""
    work = ((space.estimate.work[waves.programs] + 1) * waves.active).sum((1, 2))
    timed, head = float(work[sample.waves].sum()), float(work[sample.waves[: sample.head]].sum())
    return round(max(cycles - head_cycles, 0) * (float(work.sum()) - timed) / max(timed - head, 1))
