"""Points 12 and 13: tile sizes. A constant is one if the kernel gives the same values with twice or half of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import ceil, prod

import numpy as np

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.text import listed
from tiletick.sim.tile.program import TileLaunch, TileProgram
from tiletick.sim.timeline.advice import LEAST_GAIN, Advice
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.advise.rewriting.draft import Draft
from tiletick.tools.advise.rewriting.structure import Structure, shape_of
from tiletick.tools.advise.study import Study, Trial

_LARGEST = 65536
_SMALL_SIZE, _SMALL_BYTES = 4096, 16384
"""From this size, or this length of transfer, on, a better size is a matter of tuning."""
_MOST_KNOBS = 4
_LEVEL = 1.005
"""After a step that gains less, further ones are not tried."""


@dataclass(eq=False)
class Knob:
    name: str | None
    """Of a compile-time parameter. None for a size that is written into the kernel."""
    value: int
    reshaped: Sequence[Site] = ()
    """The ops whose tiles it shapes."""
    axis: int | None = None
    """The axis of the grid that shrinks as it grows."""

    def __str__(self) -> str:
        return self.name or f"the size {self.value}"


Setting = Mapping[Knob, int]
Step = tuple[Trial, Setting]


def _spelt(setting: Setting) -> str:
    return listed(f"{knob} to {value}" for knob, value in setting.items() if value != knob.value)


class Search:
    def __init__(self, study: Study) -> None:
        self._study = study
        self._trials: dict[frozenset[tuple[Knob, int]], Trial | None] = {}

    @classmethod
    def of(cls, study: Study) -> "Search":
        """Several advisors share the trials."""
        search: Search = study.shared.setdefault(cls, cls(study))
        return search

    @cached_property
    def knobs(self) -> list[Knob]:
        recipe = self._study.tiled.recipe
        found: list[Knob] = []
        constants = recipe.constants if recipe else {}
        candidates = [Knob(name, value) for name, value in constants.items() if 0 < value <= _LARGEST]
        sizes = {op.results[0].shape[0] for op in self._study.structure.named("arange")}
        candidates += [Knob(None, size) for size in sorted(sizes) if size > 2]
        explained: set[Site] = set()
        for knob in candidates:
            if len(found) < _MOST_KNOBS and self._is_free(knob, explained):
                found.append(knob)
            explained.update(knob.reshaped)
        return found

    @property
    def _leaves_cores_idle(self) -> bool:
        """Only then does it matter how many rows a program loops over."""
        return self._study.evidence.blocks < max(self._study.timeline.hardware.core_counts.values())

    def _is_free(self, knob: Knob, explained: set[Site]) -> bool:
        before = self._study.structure
        for value in (knob.value * 2, knob.value // 2):
            if not value or (program := self._program({knob: value})) is None:
                continue
            after = Structure(program.body, self._study.tiled.arguments)
            shapes = {(op.site, op.name, x.shape) for op in after.ops for x in op.results}
            changed = (
                op for op in before.named("arange", "load") if (op.site, op.name, op.results[0].shape) not in shapes
            )
            knob.reshaped = [op.site for op in changed]
            if knob.name is None and explained.issuperset(knob.reshaped):
                return False
            axes = [axis for axis in range(3) if _strides(before, axis) != _strides(after, axis)]
            if not knob.reshaped and not (axes and before.named("for") and self._leaves_cores_idle):
                return False
            for knob.axis in [*axes, None]:
                launch = self.launch({knob: value})
                if launch and self._study.reference.agrees(launch):
                    return True
        return False

    def _program(self, setting: Setting) -> TileProgram | None:
        launch = self._study.tiled
        try:
            named = {knob.name: value for knob, value in setting.items() if knob.name}
            program = launch.recipe.compile(named) if named and launch.recipe else launch.program
        except InputError:
            return None
        sizes = {knob.value: value for knob, value in setting.items() if not knob.name}
        if not sizes:
            return program
        draft, numbers = (
            Draft(self._study.changed(program)),
            {**{old - 1: new - 1 for old, new in sizes.items()}, **sizes},
        )
        steps = {loop: draft.number(loop.operands[2]) for loop in draft.named("for")}
        draft.retype(lambda tile: tile._replace(shape=tuple(sizes.get(size, size) for size in tile.shape)))
        for op in draft.named("constant"):
            if op.results[0].dtype.kind != "float" and op.attributes["value"] in numbers:
                op.attributes = {"value": numbers[op.attributes["value"]]}
        for loop in draft.named("for"):  # a step of so many programs' tiles
            step = steps[loop]
            if old := next((size for size in sizes if step and step > size and step % size == 0), None):
                with draft.before(loop) as b:
                    longer = b.constant(step // old * sizes[old], loop.operands[2].dtype)
                loop.operands = [*loop.operands[:2], longer.value, *loop.operands[3:]]
        return draft.finish().program

    def launch(self, setting: Setting) -> TileLaunch | None:
        grid = list(self._study.tiled.grid)
        for knob, value in setting.items():
            if knob.axis is not None:
                grid[knob.axis] = ceil(grid[knob.axis] * knob.value / value)
        program = self._program(setting)
        return self._study.changed(program, tuple(grid)) if program else None

    def trial(self, setting: Setting) -> Trial | None:
        key = frozenset((knob, value) for knob, value in setting.items() if value != knob.value)
        if key not in self._trials:
            self._trials[key] = self._study.attempt(self.launch(dict(key)))
        return self._trials[key]

    def climb(self, factors: Mapping[Knob, float]) -> Iterator[Step]:
        """Scales whichever size gains most by it, one step at a time, for as long as one fits and gains."""
        setting, reached = {knob: knob.value for knob in factors}, 1.0
        while True:
            values = {knob: int(setting[knob] * factor) for knob, factor in factors.items()}
            settings = [setting | {knob: value} for knob, value in values.items() if 1 <= value <= _LARGEST]
            steps = [(trial, each) for each in settings if (trial := self.trial(each)) and trial.speedup > reached]
            if not steps:
                return
            trial, setting = max(steps, key=lambda step: step[0].speedup)
            yield trial, setting
            if trial.speedup < reached * _LEVEL:
                return
            reached = trial.speedup

    def direction(self, knob: Knob) -> float | None:
        """2 or 0.5, if scaling this size alone gains enough."""
        factor = 2 if next(self.climb({knob: 2}), None) else 0.5
        return factor if any(trial.speedup >= LEAST_GAIN for trial, _ in self.climb({knob: factor})) else None

    def pick(self, steps: Sequence[Step]) -> Step | None:
        best = self._study.best(*(trial for trial, _ in steps))
        return next((step for step in steps if step[0] is best), None)

    def lengthens(self, site: Site) -> bool:
        """Whether a larger tile size alone would make this access longer."""
        longest = max(each.size.max() for each in self._study.evidence.traffic_at({site}))
        access = next(op for op in self._study.structure.accesses if op.site == site)
        is_full = longest == prod(shape_of(access)) * access.operands[0].dtype.numpy.itemsize
        loop = self._study.structure.loops_around(access)[0]
        for knob in self.knobs if is_full else ():
            trial = self.trial({knob: knob.value * 2}) if knob.reshaped else None
            if trial and _iterations(trial.timeline, loop.site) < _iterations(self._study.timeline, loop.site):
                return True
        return False

    def best_exchange(self) -> tuple[Trial, str] | None:
        """Two sizes trade places, so that a tile keeps its bytes and changes its shape."""
        pairs = combinations((knob for knob in self.knobs if knob.reshaped), 2)
        settings = [{a: b.value, b: a.value} for a, b in pairs if a.value != b.value]
        best = self.pick([(trial, setting) for setting in settings if (trial := self.trial(setting))])
        return (best[0], _spelt(best[1]) + _grid(self._study, best[0])) if best else None

    def best_with_more_programs(self) -> tuple[Trial, str] | None:
        steps = [step for knob in self.knobs if knob.axis is not None for step in self.climb({knob: 0.5})]
        best = self.pick(steps)
        return (best[0], _spelt(best[1])) if best else None


def _iterations(timeline: Timeline, loop: Site) -> float:
    own = [number for number, site in enumerate(timeline.loops) if site == loop]
    return float(np.isin(timeline.iterations.loop, own).sum() * timeline.total_cycles / timeline.cycles)


def _strides(structure: Structure, axis: int) -> set[tuple[Site, int]]:
    """The constants by which a program's number along an axis is scaled, unless a loop deals the work out."""
    if any(op.attributes["axis"] == axis for op in structure.named("num_programs")):
        return set()
    ids = {op.results[0] for op in structure.named("program_id") if op.attributes["axis"] == axis}
    scaling = [op for op in structure.named("muli") if not ids.isdisjoint(structure.sources(op.operands))]
    return {(op.site, n) for op in scaling for n in map(structure.number, op.operands) if n is not None}


def tile_sizes(study: Study) -> Iterator[Advice]:
    if not study.is_tiled or not study.evidence.traffic:
        return
    search, recipe = Search.of(study), study.tiled.recipe
    knobs = [knob for knob in search.knobs if knob.reshaped]
    factors = {knob: factor for knob in knobs if (factor := search.direction(knob))}
    growing = [knob for knob, factor in factors.items() if factor > 1]
    longest = max(int(traffic.size.max()) for traffic in study.evidence.traffic)
    is_small = len(growing) == 1 and growing[0].value < _SMALL_SIZE and longest < _SMALL_BYTES
    if is_small and (best := search.pick(steps := list(search.climb({growing[0]: 2})))):
        [knob], (trial, setting) = growing, best
        tried = ", ".join(f"{each[knob]} takes {step.timeline.time_us:.1f} us" for step, each in steps)
        evidence = (
            f"With {knob} at {knob.value}, no transfer is longer than {longest:,} bytes, so the fixed costs of "
            f"programs, transfers and instructions weigh most. Against {study.timeline.time_us:.1f} us, {tried}."
        )
        yield Advice(13, _sites(study, [knob]), evidence, f"Set {_spelt(setting)}{_grid(study, trial)}.", trial.speedup)
    # Only Triton has an autotuner, so for other input this would repeat point 13.
    if recipe.tuned if recipe else is_small and len(factors) == 1:
        return
    if best := search.pick(list(search.climb(factors))):
        trial, setting = best
        fixed = listed(f"{knob} at {knob.value}" if knob.name else knob for knob in knobs)
        evidence = f"The kernel fixes {fixed} by hand, and other sizes suit this shape better."
        how = "Put it under `@triton.autotune`, with a config that sets" if recipe else "Set"
        change = f"{how} {_spelt(setting)}{_grid(study, trial)}."
        yield Advice(12, _sites(study, list(setting)), evidence, change, trial.speedup)


def _grid(study: Study, trial: Trial) -> str:
    grid = list(trial.launch.grid)
    while len(grid) > 1 and grid[-1] == 1:
        grid.pop()
    return "" if trial.launch.grid == study.tiled.grid else f", on a grid of {' x '.join(map(str, grid))}"


def _sites(study: Study, knobs: Sequence[Knob]) -> list[Site]:
    recipe, sites = study.tiled.recipe, [site for knob in knobs for site in knob.reshaped]
    if not recipe:
        return sites
    declared = [recipe.parameters[knob.name] for knob in knobs if knob.name and knob.name in recipe.parameters]
    return [*declared, *sites, *filter(None, [recipe.launched_at])]
