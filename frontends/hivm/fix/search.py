"""Repairs one kernel: insert remedies, run it again, and at the end drop those that it can do without."""

from collections.abc import Sequence
from itertools import islice

from tiletick.frontends.hivm.fix.between_cores import BetweenCores
from tiletick.frontends.hivm.fix.edits import Cost, Remedy
from tiletick.frontends.hivm.fix.halves import missing_halves
from tiletick.frontends.hivm.fix.ids import Ids
from tiletick.frontends.hivm.fix.outline import Outline
from tiletick.frontends.hivm.fix.spelling import Speller
from tiletick.frontends.hivm.fix.survey import Race, Survey, Surveyor
from tiletick.frontends.hivm.fix.within_core import WithinCore
from tiletick.traces.checks.order import HappensBefore

_MAX_HALVES = 32
_MAX_GUESSES = 96
"""Places tried for each missing half."""
_FURTHER_GUESSES = 3
"""Tried for a quicker place, once one has left nothing wrong."""


class Search:
    def __init__(self, surveyor: Surveyor, outline: Outline, speller: Speller) -> None:
        self._surveyor, self._outline, self._speller = surveyor, outline, speller
        self._tried: set[tuple[Race, object]] = set()
        self._survey: Survey
        self.remedies: list[Remedy] = []

    def run(self) -> None:
        """It gets as far as it can. Whether that is far enough is for a check of the result to say."""
        self._survey = self._surveyor.survey(self.remedies)
        so_far = list(self.remedies)
        for _ in range(_MAX_HALVES):
            if self._survey.balanced or not self._add_missing_half():
                break
        if not self._survey.balanced:
            self.remedies = so_far  # guesses and more flags would only bury the cause
            return
        while self._order_within_cores() or self._order_between_cores():
            pass
        self._drop_unnecessary()
        crossing = any("sync_block" in op for remedy in self.remedies for _, ops in remedy.insertions for op in ops)
        if crossing and any(run.reads_too_soon for run in self._survey.runs):
            self.remedies = so_far  # free of races, but in an order that cannot have been meant

    def _ids(self) -> Ids:
        return Ids(self._outline, self._survey.runs[0].timeline.hardware, self._survey.flags, self.remedies)

    def _add_missing_half(self) -> bool:
        before = self._survey
        misuses, progress = before.count("flag"), before.progress
        best: tuple[tuple[int, ...], Remedy, Survey] | None = None
        patience = _FURTHER_GUESSES
        for guess in islice(missing_halves(self._outline, self._speller, before), _MAX_GUESSES):
            if best is not None and best[2].balanced and not best[2].racing and (patience := patience - 1) < 0:
                break
            after = self._surveyor.survey([*self.remedies, guess])
            if (after.progress, -after.count("flag")) > (progress, -misuses):
                new_misuse = max(after.count("flag") - misuses, 0)
                score = (new_misuse, -after.progress, after.count("flag"), after.racing, after.undefined, after.cycles)
                if best is None or score < best[0]:
                    best = score, guess, after
        if best is not None:
            self.remedies.append(best[1])
            self._survey = best[2]
        return best is not None

    def _order_within_cores(self) -> bool:
        """One kind of race a round: flags often order, as a side effect, what would otherwise get a barrier."""
        within = WithinCore(self._outline, self._speller, self._ids())
        races = [race for race in self._survey.races if race.earlier.core == race.later.core]
        for stage in sorted({_stage(race) for race in races}):
            added: list[Remedy] = []
            chosen = (race for race in races if _stage(race) == stage)
            for race in sorted(chosen, key=lambda race: (race.later.op.start, -race.earlier.op.start)):
                for key, option in within.options(race, self._survey.races[race]):
                    if (race, key) in self._tried or (remedy := option()) is None:
                        continue
                    if not any(self._covers(other, remedy) for other in added):
                        self._tried.add((race, key))
                        added.append(remedy)
                        self.remedies.append(remedy)
                    break
            if added:
                self._survey = self._surveyor.survey(self.remedies)
                return True
        return False

    def _covers(self, one: Remedy, other: Remedy) -> bool:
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
        return same_block and a_set.place >= b_set.place and a_wait.place <= b_wait.place

    def _order_between_cores(self) -> bool:
        before = self._survey
        races = [race for race in before.races if race.earlier.core != race.later.core]
        between = BetweenCores(self._outline, self._speller, self._ids(), before)
        for race in races:
            if (race, None) in self._tried:
                continue
            self._tried.update([(race, None), (Race(race.later, race.earlier, False), None)])
            for proposal in between.proposals(race):
                after = self._surveyor.survey([*self.remedies, *proposal])
                still = any({other.earlier, other.later} == {race.earlier, race.later} for other in after.races)
                if after.balanced and not still and after.undefined <= before.undefined:
                    self.remedies += proposal
                    self._survey = after
                    return True
        return False

    def _drop_unnecessary(self) -> None:
        """Flags inside a core and barriers are left out of happens-before, which is much quicker than running again."""
        survey = self._survey
        if len(self.remedies) < 2 or not survey.balanced:
            return
        dropped: list[Remedy] = []
        for remedy in sorted(self.remedies, key=lambda remedy: remedy.cost)[::-1]:
            if remedy.cost > Cost.CROSS_CORE and _still_ordered(survey, [*dropped, remedy]):
                dropped.append(remedy)
        self._drop_if_no_worse(dropped)
        crossing = [remedy for remedy in self.remedies if remedy.cost is Cost.CROSS_CORE]
        for remedy in crossing[:-1]:
            self._drop_if_no_worse([remedy])

    def _drop_if_no_worse(self, dropped: Sequence[Remedy]) -> None:
        if dropped:
            kept = [remedy for remedy in self.remedies if remedy not in dropped]
            after = self._surveyor.survey(kept)
            if after.balanced and after.racing <= self._survey.racing:
                self.remedies, self._survey = kept, after


def _stage(race: Race) -> tuple[bool, bool]:
    same_pipe = race.earlier.pipe == race.later.pipe
    return same_pipe, race.carried


def _still_ordered(survey: Survey, dropped: Sequence[Remedy]) -> bool:
    for run in survey.runs:
        if run.rows_of(dropped[-1:]).any():
            evidence = run.evidence
            earlier, later = (evidence.accesses.row[side] for side in evidence.dependences[:2])
            ordered = HappensBefore(evidence.graph.without(run.rows_of(dropped))).before(earlier, later)
            if len(ordered) - int(ordered.sum()) > len(run.racing[0]):
                return False
    return True
