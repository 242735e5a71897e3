"""The shortcut for launches of many waves: time a sample of them, and go on at its pace.

Waves overlap, and cores drift apart, so no wave has a duration of its own to be weighted. The pace is what a sample
takes beyond the launch's two ends alone, which fill the pipeline and empty it too. The sample has its share of each
core's arithmetic and bytes. Contention makes the pace unsteady, so the sample is doubled until its prediction stops
moving.
"""

from collections.abc import Callable, Iterator
from math import prod

import numpy as np

from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.schedule import Waves, crossed
from tiletick.hw.spatial.lowering.space import Space
from tiletick.sim.dtypes import Array
from tiletick.sim.sampling.balance import balanced_stretches
from tiletick.sim.sampling.plan import MOST_ERROR, WORTHWHILE
from tiletick.sim.timeline.record import Timeline

_STRATA = 4
_LEAST_STRETCH = 2
"""Waves. Neighbours overlap and meet in the same banks, so samples grow by longer stretches, and not by more."""
_MOST_MISFIT = 0.02
_UNSTEADY = 0.04
"""Right after a prediction has moved by more than this, the next may agree with it by chance."""
_INSTRUCTIONS_A_TRANSFER = 8


def effort(space: Space) -> float:
    """About how many instructions the whole launch takes. A packet is as much trouble as one."""
    outline, survey, page = space.problem.outline, space.problem.survey, space.problem.chip.page
    total = sum(usage.bytes.sum() / page for usage in survey.usages.values())
    for op, (block, _) in outline.places.items():
        weight = _INSTRUCTIONS_A_TRANSFER if op in survey.usages else any(value.shape for value in op.results)
        total += weight and weight * survey.runs[block].sum()
    return float(total)


def extrapolate(
    space: Space, mapping: Mapping, waves: Waves, budget: int, run: Callable[[Waves], Timeline]
) -> tuple[Timeline, Waves] | None:
    """A sample's timeline with the cycles that it skipped, and its waves. None if all should be timed."""
    unit = _unit(space, mapping, len(waves.programs))
    totals = _work(space, waves).reshape(-1, unit, waves.active[0].size, 2).sum(axis=1)
    stretch = max(int(budget / 4 / _STRATA * len(totals) / max(effort(space), 1)), -(-_LEAST_STRETCH // unit))
    middle = totals[1:-1]
    if len(samples := list(_samples(middle, stretch))) < 2:
        return None

    def timed(units: list[int]) -> tuple[Timeline, Waves]:
        part = waves.only([number * unit + wave for number in [0, *units, len(totals) - 1] for wave in range(unit)])
        return run(part), part

    load = (middle / np.maximum(middle.mean(axis=(0, 1)), 1e-9)).mean(axis=(1, 2))
    ends, predicted = timed([])[0].cycles, []
    for sample in samples:
        timeline, part = timed((sample + 1).tolist())
        pace = max(timeline.cycles - ends, 0) / max(load[sample].sum(), 1e-9)
        timeline.add_skipped(round(pace * (load.sum() - load[sample].sum())))
        predicted.append(timeline.total_cycles)
        if _has_converged(predicted):
            return timeline, part
    return None


def _has_converged(predicted: list[int]) -> bool:
    changes = np.abs(np.diff(predicted)) / max(predicted[-1], 1)
    return bool(len(changes) and changes[-1] <= MOST_ERROR and changes[-2:].max() <= _UNSTEADY)


def _work(space: Space, waves: Waves) -> Array:
    """By wave, row and column: the cycles of arithmetic, and the bytes."""
    moved = sum((usage.bytes for usage in space.problem.survey.usages.values()), np.zeros(len(space.estimate.work)))
    return np.asarray(np.column_stack([space.estimate.work + 1, moved])[waves.programs] * waves.active[..., None])


def _unit(space: Space, mapping: Mapping, count: int) -> int:
    """How many waves share hoisted tiles. They are timed or left out together."""
    unit = 1
    for load in space.problem.outline.loads:
        loops = [loop for loop in crossed(space.problem, mapping, load) if isinstance(loop.which, str)]
        if prod(loop.trips for loop in loops) == count:  # fetched once for the whole launch, in its first pass
            while loops and not loops[-1].used:
                loops.pop()
        unit = max(unit, prod(loop.trips for loop in loops))
    return unit


def _samples(totals: Array, stretch: int) -> Iterator[Array]:
    """Twice as many each time, without those that cannot be given their share of the work."""
    edges = len(totals) * np.arange(_STRATA + 1) // _STRATA
    while WORTHWHILE * _STRATA * stretch <= len(totals) + 2:
        starts, misfit = balanced_stretches(totals, totals[:, :, :0], edges, stretch, pinned=True)
        if misfit <= _MOST_MISFIT:
            yield (starts[:, None] + np.arange(stretch)).ravel()
        stretch *= 2
