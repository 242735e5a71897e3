"""Which constants are tile sizes: those of which twice or half gives the same values. And which values are best."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from math import ceil, prod

import numpy as np

from tiletick.sim.advice.study import Study, Trial
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.text import listed
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.control import ForOp
from tiletick.sim.tile.memory_ops import Load
from tiletick.sim.tile.program import TileLaunch, TileProgram
from tiletick.sim.tile.program_ops import NumPrograms, ProgramId
from tiletick.sim.tile.rewriting.draft import Draft
from tiletick.sim.tile.rewriting.structure import Structure, element_bytes, shape_of
from tiletick.sim.tile.value_ops import Arange
from tiletick.sim.timeline.advice import LEAST_GAIN
from tiletick.sim.timeline.record import Timeline

_LARGEST = 65536
_MOST_KNOBS = 4
_LEVEL = 1.005
"""After a step that gains less, further ones are not tried."""


@dataclass(eq=False)
class TileSize:
    name: str | None
    """Of a compile-time parameter. None for a size that is written into the kernel."""
    value: int
    reshaped: Sequence[Site] = ()
    """The ops whose tiles it shapes."""
    axis: int | None = None
    """The axis of the grid that shrinks as it grows."""

    def __str__(self) -> str:
        return self.name or f"the size {self.value}"


Setting = Mapping[TileSize, int]
SizeTrial = tuple[Trial, Setting]


def spelt(setting: Setting) -> str:
    return listed(f"{knob} to {value}" for knob, value in setting.items() if value != knob.value)


class SizeSearch:
    """Finds a kernel's tile sizes, and tries other values. Advisors share one, through `Study.shared`."""

    def __init__(self, study: Study) -> None:
        self._study = study
        self._trials: dict[frozenset[tuple[TileSize, int]], Trial | None] = {}

    @cached_property
    def knobs(self) -> list[TileSize]:
        """The constants that prove to be tile sizes."""
        recipe = self._study.tiled.recipe
        found: list[TileSize] = []
        constants = recipe.constants if recipe else {}
        candidates = [TileSize(name, value) for name, value in constants.items() if 0 < value <= _LARGEST]
        sizes = {size for op in self._study.structure.find(Arange) for size in op.result.shape}
        candidates += [TileSize(None, size) for size in sorted(sizes) if size > 2]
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

    def _is_free(self, knob: TileSize, explained: set[Site]) -> bool:
        """Whether twice or half of it gives the same values. This also fills in its `reshaped` and its `axis`."""
        before = self._study.structure
        for value in (knob.value * 2, knob.value // 2):
            if not value or (program := self._program({knob: value})) is None:
                continue
            after = Structure(program.body, self._study.tiled.arguments)
            shapes = {(op.site, type(op), x.shape) for op in after.ops for x in op.results}
            tiles = ((op, x) for op in before.find(Arange, Load) for x in op.results)
            knob.reshaped = [op.site for op, x in tiles if (op.site, type(op), x.shape) not in shapes]
            if knob.name is None and explained.issuperset(knob.reshaped):
                return False
            axes = [axis for axis in range(3) if _strides(before, axis) != _strides(after, axis)]
            if not knob.reshaped and not (axes and before.find(ForOp) and self._leaves_cores_idle):
                return False
            for knob.axis in [*axes, None]:
                launch = self.launch({knob: value})
                if launch and self._study.agrees(launch):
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
        return _with_literal_sizes(self._study.changed(program), sizes) if sizes else program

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

    def climb(self, factors: Mapping[TileSize, float]) -> Iterator[SizeTrial]:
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

    def direction(self, knob: TileSize) -> float | None:
        """2 or 0.5, if scaling this size alone gains enough."""
        factor = 2 if next(self.climb({knob: 2}), None) else 0.5
        return factor if any(trial.speedup >= LEAST_GAIN for trial, _ in self.climb({knob: factor})) else None

    def pick(self, steps: Sequence[SizeTrial]) -> SizeTrial | None:
        best = self._study.best(*(trial for trial, _ in steps))
        return next((step for step in steps if step[0] is best), None)

    def lengthens(self, site: Site) -> bool:
        """Whether a larger tile size alone would make this access longer."""
        longest = max(each.size.max() for each in self._study.evidence.traffic_at({site}))
        access = next(op for op in self._study.structure.accesses if op.site == site)
        is_full = longest == prod(shape_of(access)) * element_bytes(access)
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
        return (best[0], spelt(best[1]) + new_grid(self._study, best[0])) if best else None

    def best_with_more_programs(self) -> tuple[Trial, str] | None:
        steps = [step for knob in self.knobs if knob.axis is not None for step in self.climb({knob: 0.5})]
        best = self.pick(steps)
        return (best[0], spelt(best[1])) if best else None


def _with_literal_sizes(launch: TileLaunch, sizes: Mapping[int, int]) -> TileProgram:
    """Replaces sizes that are written into the kernel: in shapes, in integer constants and in the steps of loops."""
    draft = Draft(launch)
    numbers = {old - 1: new - 1 for old, new in sizes.items()} | dict(sizes)
    steps = {loop: draft.number(loop.step) for loop in draft.find(ForOp)}
    draft.retype(lambda tile: tile._replace(shape=tuple(sizes.get(size, size) for size in tile.shape)))
    for op in draft.find(Constant):
        if op.result.dtype.kind != "float" and op.value in numbers:
            op.value = numbers[op.value]
    for loop, step in steps.items():  # a loop may step over the tiles of several programs
        if old := next((size for size in sizes if step and step > size and step % size == 0), None):
            with draft.before(loop) as b:
                loop.step = b.constant(step // old * sizes[old], loop.step.dtype).value
    return draft.finish().program


def _iterations(timeline: Timeline, loop: Site) -> float:
    own = [number for number, site in enumerate(timeline.loops) if site == loop]
    return float(np.isin(timeline.iterations.loop, own).sum() * timeline.total_cycles / timeline.cycles)


def _strides(structure: Structure, axis: int) -> set[tuple[Site, int]]:
    """The constants by which a program's number along an axis is scaled, unless a loop deals the work out."""
    if any(op.axis == axis for op in structure.find(NumPrograms)):
        return set()
    ids = {x for op in structure.find(ProgramId) if op.axis == axis for x in op.results}
    scaling = [op for op in structure.find(arith.MulI) if not ids.isdisjoint(structure.sources(op.operands))]
    return {(op.site, n) for op in scaling for n in map(structure.number, op.operands) if n is not None}


def new_grid(study: Study, trial: Trial) -> str:
    """A phrase that gives the trial's grid, if that differs from the launch's."""
    grid = list(trial.launch.grid)
    while len(grid) > 1 and grid[-1] == 1:
        grid.pop()
    return "" if trial.launch.grid == study.tiled.grid else f", on a grid of {' x '.join(map(str, grid))}"
