"""The shortcut for launches of many waves: time a sample of them, and go on at its pace.

Waves overlap, and cores drift apart, so no wave has a duration of its own to be weighted. The pace is what a sample
takes beyond the launch's two ends alone, which fill the pipeline and empty it too. Contention makes that pace
unsteady, so the sample is doubled until its prediction stops moving.
"""

from collections.abc import Callable, Iterator
from math import prod

from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.schedule import Waves, crossed
from tiletick.hw.spatial.lowering.space import Space
from tiletick.sim.sampling import LEAST_WAVES, sample_blocks
from tiletick.sim.timeline import Timeline

_AGREEMENT, _AGREEMENT_OF_MANY = 0.01, 0.025
_MANY_WAVES = 32
"""So many average the contention out. Fewer must show that there is none."""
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
    work = (space.estimate.work[waves.programs] + 1) * waves.active  # the busiest core's is what counts
    least_work, least_cycles, predicted = 0.0, 0, 0
    for number, sample in enumerate(samples if len(samples) > 2 else ()):
        timeline, timed = run(part := waves.only(sample)), float(work[sample].sum(0).max())
        pace = max(timeline.cycles - least_cycles, 0) / max(timed - least_work, 1)
        timeline.add_skipped(round(pace * (float(work.sum(0).max()) - timed)))
        agreement = _AGREEMENT if len(sample) < _MANY_WAVES else _AGREEMENT_OF_MANY
        if number < 2:
            least_work, least_cycles = timed, timeline.cycles
        elif abs(timeline.total_cycles - predicted) <= agreement * predicted:
            return timeline, part
        predicted = timeline.total_cycles
    return None


def _samples(space: Space, mapping: Mapping, count: int, budget: int) -> Iterator[list[int]]:
    """The first wave, both ends, and then twice as many each time. Waves that share hoisted tiles count as one."""
    unit = 1
    for load in space.problem.outline.loads:
        loops = [loop for loop in crossed(space.problem, mapping, load) if isinstance(loop.which, str)]
        if prod(loop.trips for loop in loops) == count:  # fetched once for the whole launch, in its first pass
            while loops and not loops[-1].used:
                loops.pop()
        unit = max(unit, prod(loop.trips for loop in loops))
    yield list(range(unit))
    yield [*range(unit), *range(count - unit, count)]
    units = count // unit
    # Neighbouring waves overlap and meet in the same banks, so the samples grow by longer stretches, and not by more.
    stretch = max(int(budget / 2 / LEAST_WAVES * units / max(effort(space), 1)), 1)
    while picks := sample_blocks(units, stretch, 1, 0):
        yield [pick.block * unit + wave for pick in picks for wave in range(unit)]
        stretch *= 2
