"""Repairs one kernel: insert fix-its, run it again, and at the end drop those that it can do without."""

from collections.abc import Sequence
from itertools import islice

from tiletick.frontends.hivm.fix.between_cores import BetweenCores
from tiletick.frontends.hivm.fix.edits import Cost, FixIt, position
from tiletick.frontends.hivm.fix.ids import Ids
from tiletick.frontends.hivm.fix.insertions import SyncPrinter
from tiletick.frontends.hivm.fix.outline import Outline
from tiletick.frontends.hivm.fix.trial_runs import Race, TrialRunner, TrialRuns
from tiletick.frontends.hivm.fix.unmatched_flags import matching_ops
from tiletick.frontends.hivm.fix.within_core import WithinCore

_MAX_UNMATCHED = 32
_MAX_GUESSES = 96
"""Places tried for each missing set or wait."""
_FURTHER_GUESSES = 3
"""Tried for a quicker place, once one has left nothing wrong."""


class FixSearch:
    def __init__(self, runner: TrialRunner, outline: Outline, printer: SyncPrinter) -> None:
        self._runner, self._outline, self._printer = runner, outline, printer
        self._tried: set[tuple[Race, object]] = set()
        self._trials: TrialRuns
        self.fix_its: list[FixIt] = []

    def run(self) -> None:
        """It gets as far as it can. Whether that is far enough is for a check of the result to say."""
        self._trials = self._runner.run(self.fix_its)
        so_far = list(self.fix_its)
        for _ in range(_MAX_UNMATCHED):
            if self._trials.balanced or not self._match_a_flag():
                break
        if not self._trials.balanced:
            self.fix_its = so_far  # guesses and more flags would only hide the cause
            return
        while self._order_within_cores() or self._order_between_cores():
            pass
        self._drop_unnecessary()
        crossing = any("sync_block" in op for fix_it in self.fix_its for _, ops in fix_it.insertions for op in ops)
        if crossing and any(run.reads_too_soon for run in self._trials.runs):
            self.fix_its = so_far  # free of races, but in an order that cannot have been meant

    def _ids(self) -> Ids:
        return Ids(self._outline, self._trials.hardware, self._trials.flags, self.fix_its)

    def _match_a_flag(self) -> bool:
        before = self._trials
        misuses, progress = before.count("flag"), before.progress
        best: tuple[tuple[int, ...], FixIt, TrialRuns] | None = None
        patience = _FURTHER_GUESSES
        for guess in islice(matching_ops(self._outline, self._printer, before), _MAX_GUESSES):
            if best is not None and best[2].balanced and not best[2].racing and (patience := patience - 1) < 0:
                break
            after = self._runner.run([*self.fix_its, guess])
            if (after.progress, -after.count("flag")) > (progress, -misuses):
                new_misuse = max(after.count("flag") - misuses, 0)
                score = (new_misuse, -after.progress, after.count("flag"), after.racing, after.undefined, after.cycles)
                if best is None or score < best[0]:
                    best = score, guess, after
        if best is not None:
            self.fix_its.append(best[1])
            self._trials = best[2]
        return best is not None

    def _order_within_cores(self) -> bool:
        """One kind of race a round: flags often order, as a side effect, what would otherwise get a barrier."""
        within = WithinCore(self._outline, self._printer, self._ids())
        races = [race for race in self._trials.races if race.earlier.core == race.later.core]
        for stage in sorted({_stage(race) for race in races}):
            added: list[FixIt] = []
            chosen = (race for race in races if _stage(race) == stage)
            for race in sorted(chosen, key=lambda race: (race.later.op.start, -race.earlier.op.start)):
                for key, option in within.options(race, self._trials.races[race]):
                    if (race, key) in self._tried or (fix_it := option()) is None:
                        continue
                    if not any(self._covers(other, fix_it) for other in added):
                        self._tried.add((race, key))
                        added.append(fix_it)
                        self.fix_its.append(fix_it)
                    break
            if added:
                self._trials = self._runner.run(self.fix_its)
                return True
        return False

    def _covers(self, one: FixIt, other: FixIt) -> bool:
        """Whether the first is of the same shape and at least as tight, so that the second can wait a round."""
        if (one.cost, len(one.flags)) != (other.cost, len(other.flags)):
            return False
        if not one.flags:
            return one.insertions == other.insertions
        if (one.flags[0].source, one.flags[0].target) != (other.flags[0].source, other.flags[0].target):
            return False
        setting, waiting = (2, 1) if one.cost is Cost.CARRIED_PAIR else (0, 1)
        (a_set, a_wait), (b_set, b_wait) = (
            (r.insertions[setting].point, r.insertions[waiting].point) for r in (one, other)
        )
        same_block = self._outline.block[a_wait.op] is self._outline.block[b_wait.op]
        return same_block and position(a_set) >= position(b_set) and position(a_wait) <= position(b_wait)

    def _order_between_cores(self) -> bool:
        before = self._trials
        races = [race for race in before.races if race.earlier.core != race.later.core]
        between = BetweenCores(self._outline, self._printer, self._ids(), before)
        for race in races:
            if (race, None) in self._tried:
                continue
            self._tried.update([(race, None), (Race(race.later, race.earlier, False), None)])
            for proposal in between.proposals(race):
                after = self._runner.run([*self.fix_its, *proposal])
                still = any({other.earlier, other.later} == {race.earlier, race.later} for other in after.races)
                if after.balanced and not still and after.undefined <= before.undefined:
                    self.fix_its += proposal
                    self._trials = after
                    return True
        return False

    def _drop_unnecessary(self) -> None:
        """A flag inside a core, or a barrier, is judged by happens-before without it, which is quicker than a run."""
        trials = self._trials
        if len(self.fix_its) < 2 or not trials.balanced:
            return
        dropped: list[FixIt] = []
        for fix_it in sorted(self.fix_its, key=lambda fix_it: fix_it.cost)[::-1]:
            if fix_it.cost > Cost.CROSS_CORE and _still_ordered(trials, [*dropped, fix_it]):
                dropped.append(fix_it)
        self._drop_if_no_worse(dropped)
        crossing = [fix_it for fix_it in self.fix_its if fix_it.cost is Cost.CROSS_CORE]
        for fix_it in crossing[:-1]:
            self._drop_if_no_worse([fix_it])

    def _drop_if_no_worse(self, dropped: Sequence[FixIt]) -> None:
        if dropped:
            kept = [fix_it for fix_it in self.fix_its if fix_it not in dropped]
            after = self._runner.run(kept)
            if after.balanced and after.racing <= self._trials.racing:
                self.fix_its, self._trials = kept, after


def _stage(race: Race) -> tuple[bool, bool]:
    same_pipe = race.earlier.pipe == race.later.pipe
    return same_pipe, race.carried


def _still_ordered(trials: TrialRuns, dropped: Sequence[FixIt]) -> bool:
    affected = (run for run in trials.runs if run.rows_of(dropped[-1:]).any())
    return all(run.evidence.unordered_without(run.rows_of(dropped)) <= len(run.racing[0]) for run in affected)
