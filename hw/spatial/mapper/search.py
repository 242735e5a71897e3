"""The search: the estimate puts mappings in order, and the simulator decides among the best."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from math import sqrt
from operator import itemgetter
from typing import NamedTuple

from tiletick.hw.spatial.lowering import mapped
from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.sampling import effort
from tiletick.hw.spatial.lowering.space import Space
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Target
from tiletick.sim.sizes import ceil_div

MAX_EXHAUSTIVE = 20_000
_EFFORT = 1_500_000
"""About how many instructions and packets a search may simulate. A small launch gets more trials for them."""
_FEWEST_TRIALS, _MOST_TRIALS = 3, 48
_MOST_CHANGED = 12
_REPEAT_PENALTY = 1.02
"""Each change that is tried on a mapping makes the next less promising, so that the runners-up get a turn."""


class TimedMapping(NamedTuple):
    mapping: Mapping
    cycles: int
    dram_bytes: int
    l1_bytes: int
    exact: bool


class MappingSearch:
    def __init__(self, target: Target, space: Space, settings: Settings, trials: int | None, exhaustive: bool) -> None:
        self._target, self.space, self._settings = target, space, settings
        self._trials: dict[Mapping, TimedMapping] = {}
        self._estimate, self._neighbours = cache(lambda mapping: space.estimate(mapping) + 1), cache(space.neighbours)
        self.estimated = 0
        """How many mappings the estimate was asked about."""
        self.baseline = self._try(space.baseline)
        for mapping in self._everything() if exhaustive else self._promising(trials):
            self._try(mapping)

    @property
    def trials(self) -> list[TimedMapping]:
        """The best first."""
        return sorted(self._trials.values(), key=lambda trial: (trial.cycles, trial.dram_bytes, trial.l1_bytes))

    def _try(self, mapping: Mapping) -> TimedMapping:
        if mapping not in self._trials:
            launch = mapped(self.space, mapping)
            # Addresses that come from memory need values, and a trial must not leave its own in the buffers.
            if launch.needs_values:
                launch = replace(launch, buffers=[buffer.snapshot() for buffer in launch.buffers])
            timeline = self._target.simulate(launch, self._settings)
            moved = int(timeline.remarks[0].figures["dram_bytes"])
            self._trials[mapping] = TimedMapping(mapping, timeline.total_cycles, moved, launch.l1_bytes, timeline.exact)
        return self._trials[mapping]

    def _everything(self) -> list[Mapping]:
        mappings = list(islice(self.space.everything(), MAX_EXHAUSTIVE + 1))
        if len(mappings) > MAX_EXHAUSTIVE:
            raise InputError(f"there are over {MAX_EXHAUSTIVE} mappings, too many to simulate them all; use --trials")
        return mappings

    def _promising(self, count: int | None) -> Iterator[Mapping]:
        """First the best of different designs, by estimate. Then those one change away from the ones that did well."""
        space = self.space
        ranked = space.ranked()
        self.estimated = len(ranked)
        count = count or min(max(int(_EFFORT / max(effort(space), 1)), _FEWEST_TRIALS), _MOST_TRIALS)
        designs: dict[object, Mapping] = {}
        for mapping in ranked:
            designs.setdefault((mapping.placement, *(fetch[:2] for fetch in mapping.loads)), mapping)
        yield from islice(designs.values(), ceil_div(count, 2))
        changes = Counter[Mapping]()
        while ranked and len(self._trials) <= count:
            candidates = [
                (self._expected_cycles(trial, other) * _REPEAT_PENALTY ** changes[trial.mapping], trial.mapping, other)
                for trial in self.trials[:_MOST_CHANGED]
                for other in self._untried(trial.mapping)
            ]
            if not candidates:
                return
            _, changed, other = min(candidates, key=itemgetter(0))
            changes[changed] += 1
            yield other

    def _expected_cycles(self, trial: TimedMapping, other: Mapping) -> float:
        """A simulated neighbour's cycles, scaled by the square root of the ratio of the two estimates."""
        return trial.cycles * sqrt(self._estimate(other) / self._estimate(trial.mapping))

    def _untried(self, mapping: Mapping) -> list[Mapping]:
        near = (other for number in range(len(mapping.loads)) for other in self._neighbours(mapping, number))
        return [other for other in near if other not in self._trials]
