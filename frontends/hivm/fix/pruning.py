"""Finds the fix-its inside a core that the others make unnecessary, by happens-before in the runs at hand."""

from collections.abc import Collection, Sequence

import numpy as np

from tiletick.frontends.hivm.fix.edits import Cost, FixIt
from tiletick.frontends.hivm.fix.trial_runs import TrialRun

_BATCHES = 16
"""For each cost. A batch takes a pass over the runs, so beyond this many, fix-its that lie far apart share one."""


def unnecessary(fix_its: Sequence[FixIt], runs: Sequence[TrialRun]) -> set[FixIt]:
    """The costliest are tried first."""
    dropped: set[FixIt] = set()
    orders = [_Order(run) for run in runs]
    for cost in sorted({fix_it.cost for fix_it in fix_its if fix_it.cost > Cost.CROSS_CORE}, reverse=True):
        alike = [fix_it for fix_it in reversed(fix_its) if fix_it.cost is cost]
        for first in range(min(len(alike), _BATCHES)):
            batch = set(alike[first::_BATCHES])
            for order in orders:
                batch -= order.needed(batch, dropped)
            dropped |= batch
    return dropped


class _Order:
    def __init__(self, run: TrialRun) -> None:
        self._run = run
        self._rows = np.sort([run.timeline.accesses.row[side] for side in run.evidence.dependent], axis=0)
        self._ordered = ~run.evidence.unordered_without(run.rows_of([]))

    def needed(self, batch: Collection[FixIt], dropped: Collection[FixIt]) -> set[FixIt]:
        """A part of the batch with which all stays ordered, if the rest of it goes as well as `dropped`.

        Only sync that runs between two accesses of a thread can order them. So if a pair has one fix-it of the batch
        between them, that one is needed. Pairs that have several are looked at again once those are back.
        """
        kept: set[FixIt] = set()
        for is_last in (False, True):
            between = self._between_unordered([fix_it for fix_it in batch if fix_it not in kept], dropped)
            kept.update(*(each for each in between if is_last or len(each) == 1))
            if all(each <= kept for each in between):
                break
        return kept

    def _between_unordered(self, batch: Sequence[FixIt], dropped: Collection[FixIt]) -> list[set[FixIt]]:
        """For the pairs that are unordered without all these, the fix-its of the batch that run between the two."""
        run = self._run
        rows = np.flatnonzero(run.rows_of(batch))
        if not len(rows):
            return []
        first, second = self._rows[:, self._ordered & run.evidence.unordered_without(run.rows_of([*batch, *dropped]))]
        thread = run.timeline.rows.thread
        # A pair of two threads may be ordered by way of any sync.
        together = thread[first] == thread[second]
        starts = np.where(together, np.searchsorted(rows, first), 0)
        stops = np.where(together, np.searchsorted(rows, second), len(rows))
        owners = [owner for site in run.evidence.site[rows].tolist() if isinstance(owner := run.owners[site], FixIt)]
        spans = set(zip(starts.tolist(), stops.tolist()))
        return [set(owners[start:stop] or batch) for start, stop in spans]
