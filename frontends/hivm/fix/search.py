"""Repairs one kernel: insert fix-its, run it again, and at the end drop those that it can do without."""

from collections.abc import Collection, Hashable
from itertools import islice

from tiletick.frontends.hivm.fix.alternation import missing_halves
from tiletick.frontends.hivm.fix.between_cores import BetweenCores
from tiletick.frontends.hivm.fix.edits import Cost, FixIt, position
from tiletick.frontends.hivm.fix.ids import Ids, flag_rules
from tiletick.frontends.hivm.fix.insertions import SyncPrinter
from tiletick.frontends.hivm.fix.outline import Outline
from tiletick.frontends.hivm.fix.pruning import unnecessary
from tiletick.frontends.hivm.fix.runner import TrialRunner
from tiletick.frontends.hivm.fix.trial_runs import Race, TrialRuns
from tiletick.frontends.hivm.fix.unmatched_flags import matching_ops
from tiletick.frontends.hivm.fix.within_core import WithinCore

_MAX_UNMATCHED = 32
_FEW_UNMATCHED = 6
"""Up to so many missing sets and waits are each placed by running the kernel. More would take too many runs."""
_MAX_GUESSES = 96
"""Places tried for each missing set or wait."""
_SOUND_GUESSES = 8
_FURTHER_GUESSES = 3
"""Places that leave nothing wrong in the runs: so many are tried for a proof, and so many more for a quicker one."""


class FixSearch:
    def __init__(self, runner: TrialRunner, outline: Outline, printer: SyncPrinter) -> None:
        self._runner, self._outline, self._printer = runner, outline, printer
        self._tried: set[tuple[Race, object]] = set()
        self._trials: TrialRuns
        self._fix_its: list[FixIt] = []

    def run(self) -> list[FixIt]:
        """It gets as far as it can. Whether that is far enough is for a check of the result to say."""
        self._trials = self._runner.run([])
        if not self._balance_flags():
            return []  # guesses and more flags would only hide the cause
        while self._order_within_cores() or self._order_between_cores():
            pass
        self._drop_unnecessary()
        crossing = any("sync_block" in op for fix_it in self._fix_its for _, ops in fix_it.insertions for op in ops)
        if crossing and any(run.reads_too_soon for run in self._trials.runs):
            return []  # free of races, but in an order that cannot have been meant
        return self._fix_its

    def _ids(self) -> Ids:
        return Ids(self._outline, self._trials.hardware, self._trials.flags, self._fix_its)

    def _balance_flags(self) -> bool:
        """Guesses place a missing op better, and the walk of the text places many at once. Each backs up the other."""
        if self._trials.balanced:
            return True
        unbalanced = self._trials
        halves = list(missing_halves(self._outline, self._printer, flag_rules(unbalanced.hardware)))
        starts: list[list[FixIt]] = [[], halves] if halves else [[]]
        for start in reversed(starts) if len(halves) > _FEW_UNMATCHED else starts:
            self._fix_its = start
            self._trials = self._runner.run(start) if start else unbalanced
            for _ in range(_MAX_UNMATCHED):
                if self._trials.balanced or not self._match_a_flag():
                    break
            if self._trials.balanced:
                return True
        return False

    def _match_a_flag(self) -> bool:
        before = self._trials
        misuses, progress = before.count("flag"), before.progress
        best: tuple[tuple[int, ...], FixIt, TrialRuns] | None = None
        patience = _SOUND_GUESSES
        for guess in islice(matching_ops(self._outline, self._printer, before), _MAX_GUESSES):
            after = self._runner.run([*self._fix_its, guess])
            is_sound = after.balanced and not after.racing and not after.late_sets
            if (after.progress, -after.count("flag")) > (progress, -misuses):
                is_proved = is_sound and self._runner.proves([*self._fix_its, guess])
                patience = min(patience, _FURTHER_GUESSES + 1) if is_proved else patience
                new_misuse = max(after.count("flag") - misuses, 0)
                faults = after.count("flag"), after.late_sets, after.racing, after.undefined
                score = (new_misuse, -after.progress, *faults, not is_proved, after.cycles)
                if best is None or score < best[0]:
                    best = score, guess, after
            if (is_sound or patience <= _FURTHER_GUESSES) and not (patience := patience - 1):
                break
        if best is not None:
            self._fix_its.append(best[1])
            self._trials = best[2]
        return best is not None

    def _order_within_cores(self) -> bool:
        """One kind of race a round: flags often order, as a side effect, what would otherwise get a barrier."""
        ids = self._ids()
        within = WithinCore(self._outline, self._printer, ids)
        races = [race for race in self._trials.races if race.earlier.core == race.later.core]
        for stage in sorted({_stage(race) for race in races}):
            added: dict[Hashable, FixIt] = {}  # the latest of each shape
            chosen = (race for race in races if _stage(race) == stage)
            for race in sorted(chosen, key=lambda race: (race.later.op.start, -race.earlier.op.start)):
                for key, option in within.options(race, self._trials.races[race]):
                    if (race, key) in self._tried or (fix_it := option()) is None:
                        continue
                    shape = self._shape(fix_it)
                    if shape not in added or not _covers(added[shape], fix_it):
                        self._tried.add((race, key))
                        added[shape] = fix_it
                        ids.hold(fix_it)
                        self._fix_its.append(fix_it)
                    break
            if added:
                self._trials = self._runner.run(self._fix_its)
                return True
        return False

    def _shape(self, fix_it: FixIt) -> Hashable:
        """One fix-it can only stand in for another of the same shape."""
        if not fix_it.flags:
            return fix_it.cost, *((point, *ops) for point, ops in fix_it.insertions)
        flag, waiting = fix_it.flags[0], fix_it.insertions[1].point
        return fix_it.cost, len(fix_it.flags), flag.source, flag.target, self._outline.block[waiting.op]

    def _order_between_cores(self) -> bool:
        before = self._trials
        races = [race for race in before.races if race.earlier.core != race.later.core]
        between = BetweenCores(self._outline, self._printer, self._ids(), before)
        for race in races:
            if (race, None) in self._tried:
                continue
            self._tried.update([(race, None), (Race(race.later, race.earlier, False), None)])
            for proposal in between.proposals(race):
                after = self._runner.run([*self._fix_its, *proposal])
                still = any({other.earlier, other.later} == {race.earlier, race.later} for other in after.races)
                if after.balanced and not still and after.undefined <= before.undefined:
                    self._fix_its += proposal
                    self._trials = after
                    return True
        return False

    def _drop_unnecessary(self) -> None:
        if len(self._fix_its) < 2 or not self._trials.balanced:
            return
        self._drop_if_no_worse(unnecessary(self._fix_its, self._trials.runs))
        crossing = [fix_it for fix_it in self._fix_its if fix_it.cost is Cost.CROSS_CORE]
        for fix_it in crossing[:-1]:
            self._drop_if_no_worse([fix_it])

    def _drop_if_no_worse(self, dropped: Collection[FixIt]) -> None:
        if dropped:
            kept = [fix_it for fix_it in self._fix_its if fix_it not in dropped]
            after = self._runner.run(kept)
            if after.balanced and after.racing <= self._trials.racing:
                self._fix_its, self._trials = kept, after


def _stage(race: Race) -> tuple[bool, bool]:
    same_pipe = race.earlier.pipe == race.later.pipe
    return same_pipe, race.carried


def _covers(one: FixIt, other: FixIt) -> bool:
    """Whether the first of two of a shape is at least as tight, so that the second can wait a round."""
    if not one.flags:
        return True
    setting, waiting = (2, 1) if one.cost is Cost.CARRIED_PAIR else (0, 1)
    (a_set, a_wait), (b_set, b_wait) = (
        (position(each.insertions[setting].point), position(each.insertions[waiting].point)) for each in (one, other)
    )
    return a_set >= b_set and a_wait <= b_wait
