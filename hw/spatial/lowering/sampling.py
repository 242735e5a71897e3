"""What `sim.sampling.pace` must know of an array: each core's work, and which waves can only be timed together."""

from collections.abc import Callable, Sequence
from math import prod

import numpy as np

from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.schedule import Waves, crossed
from tiletick.hw.spatial.lowering.space import Space
from tiletick.sim.dtypes import Array
from tiletick.sim.sampling.pace import time_by_pace
from tiletick.sim.sizes import ceil_div
from tiletick.sim.timeline.record import Timeline

_LEAST_STRETCH = 2
"""Waves. Neighbours overlap and meet in the same banks, so samples grow by longer stretches, and not by more."""
_INSTRUCTIONS_A_TRANSFER = 8


def effort(space: Space) -> float:
    """About how many instructions the whole launch takes. A packet is as much trouble as one."""
    outline, footprints, page = space.problem.outline, space.problem.footprints, space.problem.chip.page
    total = sum(usage.bytes.sum() / page for usage in footprints.usages.values())
    for op, (block, _) in outline.places.items():
        weight = _INSTRUCTIONS_A_TRANSFER if op in footprints.usages else any(value.shape for value in op.results)
        total += weight and weight * footprints.runs[block].sum()
    return float(total)


def time_sample(
    space: Space, mapping: Mapping, waves: Waves, budget: int, run: Callable[[Waves], Timeline]
) -> tuple[Timeline, Waves]:
    """The timeline, with the cycles that it skipped, and the waves that it ran. If those are all, they are `waves`."""
    unit = _unit(space, mapping, len(waves.programs))
    totals = _work(space, waves).reshape(-1, unit, waves.active[0].size, 2).sum(axis=1)
    part = waves

    def run_units(units: Sequence[int]) -> Timeline:
        nonlocal part
        numbers = [number * unit + wave for number in units for wave in range(unit)]
        part = waves if len(units) == len(totals) else waves.only(numbers)
        return run(part)

    affordable = budget * len(totals) / max(effort(space), 1)
    timeline = time_by_pace(totals, affordable, ceil_div(_LEAST_STRETCH, unit), run_units)
    return timeline, part


def _work(space: Space, waves: Waves) -> Array:
    """By wave, row and column: the cycles of arithmetic, and the bytes."""
    moved = sum((usage.bytes for usage in space.problem.footprints.usages.values()), np.zeros(len(space.estimate.work)))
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
