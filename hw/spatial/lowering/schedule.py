"""Which program each core runs in each wave, and when its loads are fetched and let go."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from math import prod
from typing import NamedTuple

import numpy as np

from tiletick.hw.spatial.lowering.mapping import OWN, Factors, Fetch, Mapping, Placement
from tiletick.hw.spatial.lowering.problem import HoistLoop, Problem
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.program import Op
from tiletick.sim.timeline.folding import Folding


class Waves(NamedTuple):
    """Arrays are by wave, row and column."""

    indices: Array
    """For each wave, the trip of each of the placement's loops."""
    programs: Array
    """An idle core has its nearest neighbour's, whose shared loads it goes on taking."""
    active: Array

    def only(self, numbers: Sequence[int]) -> "Waves":
        return Waves(*(array[list(numbers)] for array in self))

    def holding(self, programs: Sequence[int]) -> "Waves":
        """Only the waves in which one of these programs runs."""
        runs = np.isin(self.programs, programs) & self.active
        return self.only(np.flatnonzero(runs.any((1, 2))).tolist())


class Residence(NamedTuple):
    """Of a load that is broadcast or hoisted, by wave, row and column."""

    fresh: Array
    """Its tiles are fetched in this wave."""
    last: Array
    """They are let go."""
    ahead: Array
    """How many tiles that other waves still need lie before them in the circular buffer."""


def waves_of(problem: Problem, placement: Placement) -> Waves:
    axes, counts = problem.axes(placement), problem.wave_counts(placement)
    indices = np.array(list(product(*map(range, counts.values()))), np.int64).reshape(
        prod(counts.values()), len(counts)
    )
    active, coordinates = np.ones((len(indices), placement.height, placement.width), bool), []
    for axis, size in axes.sizes.items():
        at = (indices[:, placement.waves.index(axis)] if axis in counts else np.zeros(len(indices), int))[:, None, None]
        for factors, shape in ((placement.rows, (-1, 1)), (placement.columns, (-1,))):
            at = at * dict(factors).get(axis, 1) + _along(factors, axis).reshape(shape)
        active &= at < size
        coordinates.append(np.minimum(at, size - 1))
    return Waves(indices, axes.programs[tuple(coordinates)], active)


def folding_of(problem: Problem, waves: Waves) -> Folding:
    """Tells the checks which program each row of a timeline is part of. Blocks are the array's cores, row by row."""
    count, height, width = waves.programs.shape
    table = np.zeros((height, problem.chip.columns, count), np.int64)
    table[:, :width] = waves.programs.transpose(1, 2, 0)
    return Folding(problem.launch.grid, table=table.reshape(height * problem.chip.columns, count).tolist())


def _along(factors: Factors, axis: str) -> Array:
    """The axis's coordinate at each position of one dimension of the array."""
    positions = np.arange(prod(factor for _, factor in factors))
    for name, factor in reversed(factors):
        if name == axis:
            return positions % factor
        positions //= factor
    return positions


def residences(problem: Problem, mapping: Mapping, waves: Waves) -> dict[Op, Residence]:
    """For the loads that tie a core to other cores or other waves."""
    return {
        load: _residence(problem, mapping.placement, load, fetch, waves)
        for load, fetch in zip(problem.outline.loads, mapping.loads)
        if fetch.source != OWN or any(isinstance(loop.which, str) for loop in crossed(problem, mapping, load))
    }


def crossed(problem: Problem, mapping: Mapping, load: Op) -> list[HoistLoop]:
    return problem.loops(mapping.placement, load)[: mapping.loads[problem.outline.loads.index(load)].hoist]


def _residence(problem: Problem, placement: Placement, load: Op, fetch: Fetch, waves: Waves) -> Residence:
    loops = problem.loops(placement, load)[: fetch.hoist]
    ignored = {loop.which for loop in loops if not loop.used}
    per_wave = prod(loop.trips for loop in loops if loop.used and isinstance(loop.which, Op))
    # Waves with one key read the same tiles, and find them where the first of them left them.
    keys = list(map(tuple, waves.indices[:, [axis not in ignored for axis in placement.waves]].tolist()))
    left, held, flags = Counter(keys), list[tuple[int, ...]](), []
    for key in keys:
        if fresh := key not in held:
            held.append(key)
        left[key] -= 1
        flags.append((fresh, not left[key], held.index(key) * per_wave))
        if not left[key]:
            held.remove(key)
    takes = np.ones_like(waves.active)
    if not ignored & set(placement.waves):  # then a group that is all idle can sit the wave out
        height, width = problem.group(placement, load, fetch.source)
        groups = waves.active.reshape(len(keys), -1, height, placement.width // width, width).any((2, 4))
        takes = groups.repeat(height, 1).repeat(width, 2)
    return Residence(*(column[:, None, None] * takes for column in np.array(flags, np.int64).T))
