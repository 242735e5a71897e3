"""Sampling by pace, for a machine whose waves overlap so much that none has a duration of its own.

We simulate the launch's first and last wave alone, which fill the pipeline and empty it, and then the same with a
sample of the waves between. The extra time gives the time for each unit of work, which we apply to the waves that
were left out. Contention makes that pace unsteady, so the error is judged by how far the prediction moves each time
that the sample is doubled.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.sampling.balance import balanced_stretches
from tiletick.sim.sampling.error_control import WORTHWHILE, Attempt, first_sure
from tiletick.sim.timeline.record import Timeline

_STRATA = 4
_PART_OF_BUDGET = 4
_MOST_MISFIT = 0.02
_UNSTEADY = 0.04
"""Right after a prediction has moved by more than this, the next may agree with it by chance."""


def time_by_pace(
    totals: Array, affordable: float, least_stretch: int, run: Callable[[Sequence[int]], Timeline]
) -> Timeline:
    """`totals` has the work by wave, core and kind. `run` simulates some waves, or all if no sample will do.

    The budget of instructions pays for about `affordable` waves.
    """
    middle, last = totals[1:-1], len(totals) - 1
    samples = list(_samples(middle, max(int(affordable / _PART_OF_BUDGET / _STRATA), least_stretch)))

    def attempts() -> Iterator[Attempt]:
        if len(samples) > 1:  # one alone tells nothing of its error
            load = (middle / np.maximum(middle.mean(axis=(0, 1)), 1e-9)).mean(axis=(1, 2))
            ends, predicted = run([0, last]).cycles, []
            for sample in samples:
                timeline = run([0, *(sample + 1).tolist(), last])
                pace = max(timeline.cycles - ends, 0) / max(load[sample].sum(), 1e-9)
                timeline.add_skipped(round(pace * (load.sum() - load[sample].sum())))
                predicted.append(timeline.total_cycles)
                moves = np.abs(np.diff(predicted[-3:])) / max(predicted[-1], 1)
                yield Attempt(timeline, max(moves, default=np.inf))
        yield Attempt(run(range(len(totals))))

    return first_sure(attempts(), _UNSTEADY)


def _samples(totals: Array, stretch: int) -> Iterator[Array]:
    """Twice as many waves each time, without the samples that cannot be given each core's share of the work."""
    edges = len(totals) * np.arange(_STRATA + 1) // _STRATA
    while WORTHWHILE * _STRATA * stretch <= len(totals) + 2:
        starts, misfit = balanced_stretches(totals, totals[:, :, :0], edges, stretch, pinned=True)
        if misfit <= _MOST_MISFIT:
            yield (starts[:, None] + np.arange(stretch)).ravel()
        stretch *= 2
