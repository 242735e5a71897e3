"""The shortcut for launches of many waves: time a sample of them, and go on at its pace.

Waves overlap, and cores drift apart, so no wave has a duration of its own to be weighted. The pace is what a sample
takes beyond a smaller one, since both fill the pipeline and empty it. Contention makes that pace unsteady, so the
sample is doubled until its prediction stops moving.
"""

from collections.abc import Callable, Iterator
from math import prod

from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.schedule import Waves, crossed
from tiletick.hw.spatial.lowering.space import Space
from tiletick.sim.sampling import sample_blocks
from tiletick.sim.timeline import Timeline

_AGREEMENT = 0.01
_LEAST_SAMPLES = 3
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
    samples = list(_samples(space, mapping, len(waves.programs), budget))
    work = ((space.estimate.work[waves.programs] + 1) * waves.active).sum((1, 2))
    points, predicted = [(0.0, 0)], 0
    for number, sample in enumerate(samples if len(samples) >= _LEAST_SAMPLES else (), 1):
        timeline, timed = run(part := waves.only(sample)), float(work[sample].sum())
        less, sooner = points[-2 if number > _LEAST_SAMPLES else -1]
        pace = max(timeline.cycles - sooner, 0) / max(timed - less, 1)
        timeline.add_skipped(round(pace * (float(work.sum()) - timed)))
        if number >= _LEAST_SAMPLES and abs(timeline.total_cycles - predicted) <= _AGREEMENT * predicted:
            return timeline, part
        points.append((timed, timeline.cycles))
        predicted = timeline.total_cycles
    return None


def _samples(space: Space, mapping: Mapping, count: int, budget: int) -> Iterator[list[int]]:
    """Of twice as many waves each time. Those that share hoisted tiles are taken or left together."""
    unit = 1
    for load in space.problem.outline.loads:
        loops = [loop for loop in crossed(space.problem, mapping, load) if isinstance(loop.which, str)]
        if prod(loop.trips for loop in loops) == count:  # fetched once for the whole launch, in its first pass
            while loops and not loops[-1].used:
                loops.pop()
        unit = max(unit, prod(loop.trips for loop in loops))
    units = count // unit
    if (timed := int(budget / 4 * units / max(effort(space), 1))) < 2:
        yield list(range(unit))
    if timed < 4:
        yield [*range(unit), *range(count - unit, count)]
    while picks := sample_blocks(units, 1, 1, timed):
        yield [pick.block * unit + wave for pick in picks for wave in range(unit)]
        timed = 2 * max(timed, len(picks))
