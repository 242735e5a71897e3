"""The mappings that are worth considering for a launch, and the best of them by estimate."""

from collections.abc import Iterator
from collections.abc import Mapping as Table
from functools import cache, cached_property
from itertools import permutations, product
from math import ceil, prod
from operator import itemgetter

from tiletick.hw.spatial.isa.context import READER, WRITER
from tiletick.hw.spatial.lowering.assembly import Assembled, assemble
from tiletick.hw.spatial.lowering.estimate import Estimator
from tiletick.hw.spatial.lowering.mapping import FULL, OWN, Factors, Fetch, Mapping, Placement
from tiletick.hw.spatial.lowering.problem import Problem
from tiletick.hw.spatial.lowering.reuse import PROGRAM, Axes
from tiletick.hw.spatial.lowering.schedule import Waves, crossed, residences, waves_of
from tiletick.hw.spatial.lowering.storage import stored
from tiletick.sim.ir.program import Op
from tiletick.sim.sizes import ceil_div, round_up

_DEPTHS = (2, 4)
_MOST_CHOSEN = 6
"""Only so many loads, the heaviest, have their fetch chosen. Each that is broadcast takes two semaphores."""
_SPARE_WAVES = 1.5
"""A placement may leave cores idle for the sake of sharing, up to so many times the fewest waves."""
_MOST_PLACEMENTS = 32


class Space:
    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        loads, usages = problem.outline.loads, problem.footprints.usages
        heaviest = sorted(loads, key=lambda load: -usages[load].bytes.sum())
        self._chosen = heaviest[: min(_MOST_CHOSEN, problem.chip.figures.count("l1.semaphores") // 2)]
        self._tile_bytes = [stored(op.results[0]).nbytes for op in loads]
        self._fixed_bytes = cache(self._besides_loads)
        self.fetches = cache(self._fetches)

    @cached_property
    def estimate(self) -> Estimator:
        return Estimator(self.problem)

    @cached_property
    def baseline(self) -> Mapping:
        """Programs go to cores in order, and each core fetches for itself, into two slots if they fit."""
        chip, count = self.problem.chip, self.problem.footprints.programs
        width = max(min(count, chip.columns), 1)
        height = max(min(ceil_div(count, width), chip.rows), 1)
        placement = Placement(((PROGRAM, height),), ((PROGRAM, width),), (PROGRAM,))
        return self._fitted(Mapping(placement, (Fetch(),) * len(self.problem.outline.loads)))

    @cached_property
    def has_choices(self) -> bool:
        """Without reuse, a kernel with irregular addresses is left to the baseline."""
        problem = self.problem
        if not problem.footprints.programs or not self.fits(self.baseline):
            return False
        loops = (loop for load in self._chosen for loop in problem.loops(self.baseline.placement, load))
        reused = any(any(axes.ignored.values()) for axes in problem.arrangements) and problem.footprints.programs > 1
        regular = all(problem.footprints.usages[load].regular for load in problem.outline.loads)
        return reused or regular or any(not loop.used for loop in loops)

    def assemble(self, mapping: Mapping, waves: Waves | None = None) -> Assembled:
        """Transfers have circular buffers of their own, unless they are too many, or too large for any mapping."""
        problem, chip = self.problem, self.problem.chip
        waves = waves or waves_of(problem, mapping.placement)
        apart = assemble(problem, mapping, waves, pooled=False)
        enough = apart.circular_buffers <= chip.figures.count("l1.circular_buffers")
        if enough and (apart.l1_bytes <= chip.l1 or self.fits(self.baseline)):
            return apart
        pooled = assemble(problem, mapping, waves, pooled=True)
        return pooled if not enough or pooled.l1_bytes <= chip.l1 else apart

    def _besides_loads(self, store_depth: int) -> int:
        placement = Placement((), (), (PROGRAM,))
        single = Mapping(placement, (Fetch(depth=1),) * len(self._tile_bytes), store_depth)
        used = assemble(self.problem, single, waves_of(self.problem, placement).only(()), pooled=False).l1_bytes
        return used - sum(self._tile_bytes) - self.problem.sharded_bytes

    def l1_bytes(self, mapping: Mapping) -> int:
        """With a circular buffer for each transfer."""
        problem, placement = self.problem, mapping.placement
        cores = placement.height * placement.width
        used = self._fixed_bytes(mapping.store_depth) + ceil_div(problem.sharded_bytes, cores)
        alignment = problem.chip.figures.count("l1.alignment")
        for load, fetch, size in zip(problem.outline.loads, mapping.loads, self._tile_bytes):
            more = (problem.kept(placement, load, fetch) if fetch.hoist else 1) + fetch.depth - 2
            used += size + more * round_up(size, alignment)
        return used

    def fits(self, mapping: Mapping) -> bool:
        return self.l1_bytes(mapping) <= self.problem.chip.l1

    def dram_bytes(self, mapping: Mapping, waves: Waves) -> float:
        """What some waves read and write, by count. It scales a sample's traffic."""
        problem, total = self.problem, 0.0
        resident, fetches = residences(problem, mapping, waves), dict(zip(problem.outline.loads, mapping.loads))
        for op in (op for op in problem.outline.transfers if op not in problem.sharded):
            size = (
                problem.footprints.usages[op].bytes[waves.programs]
                * (resident[op][0] if op in resident else waves.active)
            ).sum()
            if op in fetches:
                loops = (loop for loop in crossed(problem, mapping, op) if isinstance(loop.which, Op) and not loop.used)
                size /= prod(problem.group(mapping.placement, op, fetches[op].source)) * prod(x.trips for x in loops)
            total += size
        return total

    def _fitted(self, mapping: Mapping) -> Mapping:
        """Gives up the stores' second slots, and then the loads', the largest first."""
        if not self.fits(mapping):
            mapping = mapping._replace(store_depth=1)
        for number in sorted(range(len(mapping.loads)), key=lambda number: -self._tile_bytes[number]):
            if not self.fits(mapping):
                mapping = mapping.with_fetch(number, mapping.loads[number]._replace(depth=1))
        return mapping

    @cached_property
    def placements(self) -> list[Placement]:
        """One of each kind: placements that use the array, divide the work and share the loads alike are the same.

        Where cores differ, the parts of the array that leave out a kind take turns with the whole.
        """
        problem, ranks = self.problem, list[tuple[int, Placement]]()

        def traffic(placement: Placement) -> float:
            usages = problem.footprints.usages
            sizes = (usages[op].bytes.sum() / prod(problem.group(placement, op, FULL)) for op in self._chosen)
            return float(prod(problem.wave_counts(placement).values()) * (1 + sum(sizes)))

        for number, corner in enumerate(problem.chip.corners()):
            found = [self.baseline.placement] * (not number)
            found += [p for axes in problem.arrangements for p in self.placements_of(axes, *corner)]
            waves, kinds = {p: prod(problem.wave_counts(p).values()) for p in found}, dict[object, Placement]()
            fewest = min(waves.values())
            for placement in (p for p in found if waves[p] <= ceil(_SPARE_WAVES * fewest)):
                kinds.setdefault(self._kind(placement), placement)
            ranks += enumerate(sorted(kinds.values(), key=traffic))
        ordered = (placement for _, placement in sorted(ranks, key=itemgetter(0)))
        return list(dict.fromkeys([self.baseline.placement, *ordered]))[:_MOST_PLACEMENTS]

    def _kind(self, placement: Placement) -> object:
        problem, work = self.problem, self.estimate.work
        groups = [problem.group(placement, load, FULL) for load in self._chosen]
        loops = [tuple(loop[1:] for loop in problem.loops(placement, load) if loop.trips > 1) for load in self._chosen]
        pace = self.estimate.pace(placement) if work.min() < work.max() else None
        return placement.height, placement.width, prod(problem.wave_counts(placement).values()), pace, *groups, *loops

    def placements_of(self, axes: Axes, height: int, width: int) -> Iterator[Placement]:
        for columns in _factorings(axes.sizes, width):
            sizes = _left(axes.sizes, columns)
            for rows in _factorings(sizes, height):
                looped = [axis for axis, size in _left(sizes, rows).items() if size > 1]
                yield from (Placement(rows, columns, order) for order in permutations(looped))

    def _fetches(self, placement: Placement, load: Op) -> list[Fetch]:
        problem, plain = self.problem, self.baseline.loads[self.problem.outline.loads.index(load)]
        if load not in self._chosen:
            return [plain]
        hoists = [0, *(level for level, loop in enumerate(problem.loops(placement, load), 1) if not loop.used)]
        tiles = problem.footprints.runs[problem.outline.places[load][0]].max() * prod(
            problem.wave_counts(placement).values()
        )
        depths = (1, 2) if plain.depth == 1 else _DEPTHS if tiles > 2 else _DEPTHS[:1]
        streams = (READER,) if problem.footprints.usages[load].follows else (READER, WRITER)
        return [Fetch(*choice) for choice in product(problem.sources(placement, load), hoists, depths, streams)]

    def everything(self) -> Iterator[Mapping]:
        for placement in self.placements if self.has_choices else ():
            for loads in product(*(self.fetches(placement, load) for load in self.problem.outline.loads)):
                if mapping := self._fitting(Mapping(placement, loads)):
                    yield mapping

    def _fitting(self, mapping: Mapping) -> Mapping | None:
        return next(filter(self.fits, (mapping._replace(store_depth=depth) for depth in (2, 1))), None)

    def neighbours(self, mapping: Mapping, number: int) -> list[Mapping]:
        """Those that differ in one load's fetch at most, and the one in which reader and writer change places."""
        fetches = self.fetches(mapping.placement, self.problem.outline.loads[number])
        near = list(filter(None, (self._fitting(mapping.with_fetch(number, fetch)) for fetch in fetches)))
        for other, (load, fetch) in enumerate(zip(self.problem.outline.loads, mapping.loads)):
            swapped = fetch._replace(stream=WRITER if fetch.stream == READER else READER)
            if swapped in self.fetches(mapping.placement, load):
                mapping = mapping.with_fetch(other, swapped)
        return [*near, mapping]

    def ranked(self, placements: int | None = None) -> dict[Mapping, float]:
        """All that it met while improving each placement's fetches one load at a time, by estimate, the best first."""
        problem, seen = self.problem, dict[Mapping, float]()

        def estimate(mapping: Mapping) -> float:
            if mapping not in seen:
                seen[mapping] = self.estimate(mapping)
            return seen[mapping]

        for placement in self.placements[:placements] if self.has_choices else ():
            widest = [self.fetches(placement, load)[-1].source for load in problem.outline.loads]
            for sources in dict.fromkeys([tuple(widest), (OWN,) * len(widest)]):
                loads = tuple(fetch._replace(source=source) for fetch, source in zip(self.baseline.loads, sources))
                best = self._fitting(Mapping(placement, loads))
                for load in self._chosen * 2:
                    best = best and min([best, *self.neighbours(best, problem.outline.loads.index(load))], key=estimate)
        return dict(sorted(seen.items(), key=lambda item: item[1]))


def _left(sizes: Table[str, int], factors: Factors) -> dict[str, int]:
    return {axis: ceil_div(size, dict(factors).get(axis, 1)) for axis, size in sizes.items()}


def _factorings(sizes: Table[str, int], cores: int) -> list[Factors]:
    """The ways to fill one dimension of the array with one axis or two."""

    def snug(axis: str, room: int) -> int:
        return ceil_div(sizes[axis], ceil_div(sizes[axis], room))

    axes = [axis for axis, size in sizes.items() if size > 1 and cores > 1]
    found: list[Factors] = [((axis, room),) for axis in axes for room in (snug(axis, cores), min(sizes[axis], cores))]
    for outer, inner in permutations(axes, 2):
        for factor in {snug(inner, room) for room in range(2, cores // 2 + 1)}:
            found.append(((outer, snug(outer, cores // factor)), (inner, factor)))
    return list(dict.fromkeys(found)) or [()]
