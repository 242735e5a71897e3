"""The search: the estimate puts mappings in order, and the simulator decides among the best."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from tiletick.advice.study import snapshot
from tiletick.hw.spatial.lowering import mapped
from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.shortcut import effort
from tiletick.hw.spatial.lowering.space import Space
from tiletick.sim.protocols import Settings, Target
from tiletick.sim.source import InputError

MAX_EXHAUSTIVE = 20_000
_EFFORT = 600_000
"""About how many instructions and packets a search may simulate. A small launch gets more trials for them."""
_FEWEST_TRIALS, _MOST_TRIALS = 6, 40


class Trial(NamedTuple):
    mapping: Mapping
    cycles: int
    dram_bytes: int
    l1_bytes: int
    exact: bool


class Search:
    def __init__(self, target: Target, space: Space, settings: Settings, trials: int | None, exhaustive: bool) -> None:
        self._target, self.space, self._settings = target, space, settings
        self._trials: dict[Mapping, Trial] = {}
        self.estimated = 0
        """How many mappings the estimate was asked about."""
        self.baseline = self._try(space.baseline)
        for mapping in self._everything() if exhaustive else self._promising(trials):
            self._try(mapping)

    @property
    def trials(self) -> list[Trial]:
        """The best first."""
        return sorted(self._trials.values(), key=lambda trial: (trial.cycles, trial.dram_bytes, trial.l1_bytes))

    def _try(self, mapping: Mapping) -> Trial:
        if mapping not in self._trials:
            launch = mapped(self.space, mapping)
            # Addresses that come from memory need values, and a trial must not leave its own in the buffers.
            timeline = self._target.simulate(snapshot(launch) if launch.needs_values else launch, self._settings)
            moved = int(timeline.remarks[0].figures["dram_bytes"])
            self._trials[mapping] = Trial(mapping, timeline.total_cycles, moved, launch.l1_bytes, timeline.exact)
        return self._trials[mapping]

    def _everything(self) -> list[Mapping]:
        mappings = list(islice(self.space.everything(), MAX_EXHAUSTIVE + 1))
        if len(mappings) > MAX_EXHAUSTIVE:
            raise InputError(f"there are over {MAX_EXHAUSTIVE} mappings, too many to simulate them all; use --trials")
        return mappings

    def _promising(self, count: int | None) -> Iterator[Mapping]:
        """Half are the best of different designs. The rest are one change away from those that did best."""
        ranked = self.space.ranked()
        self.estimated = len(ranked)
        count = count or min(max(int(_EFFORT / max(effort(self.space), 1)), _FEWEST_TRIALS), _MOST_TRIALS)
        designs: dict[object, Mapping] = {}
        for mapping in ranked:
            designs.setdefault((mapping.placement, *(fetch[:2] for fetch in mapping.loads)), mapping)
        yield from islice(designs.values(), -(-count // 2))
        while ranked and len(self._trials) <= count:
            untried = next(filter(None, (self._untried(trial.mapping) for trial in self.trials)), None)
            if not untried:
                return
            yield min(untried, key=self.space.estimate)

    def _untried(self, mapping: Mapping) -> list[Mapping]:
        near = (other for number in range(len(mapping.loads)) for other in self.space.neighbours(mapping, number))
        return [other for other in near if other not in self._trials]
