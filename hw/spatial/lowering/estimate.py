"""A quick guess at a mapping's cycles. It only decides which mappings are simulated; it is never reported as a time."""

from collections import Counter
from functools import cache
from math import ceil, prod
from typing import NamedTuple

import numpy as np

from tiletick.hw.spatial.chip import Chip
from tiletick.hw.spatial.isa.context import READER
from tiletick.hw.spatial.lowering.mapping import OWN, Fetch, Mapping, Placement
from tiletick.hw.spatial.lowering.problem import Problem
from tiletick.hw.spatial.lowering.schedule import waves_of
from tiletick.hw.spatial.lowering.storage import stored
from tiletick.hw.spatial.units import Units
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.arithmetic import ValueOp
from tiletick.sim.ir.layout import layout
from tiletick.sim.ir.program import Op
from tiletick.sim.tile.addresses.blocks import BlockLoad
from tiletick.sim.tile.value_ops import Reshape

_SHARPNESS = 4
"""Resources that are nearly as busy as the busiest still delay it a little."""
_LINK_EFFICIENCY = 0.7
"""A packet that waits for one link holds the others."""


class _Demand(NamedTuple):
    """Of one transfer, in a wave in which it happens."""

    share: float
    """The part of the waves in which it does."""
    links: Array
    dram: float
    each: float
    """Cycles of its stream, for one tile."""
    tiles: float
    stream: str


class Estimator:
    def __init__(self, problem: Problem) -> None:
        self._problem, self._chip = problem, problem.chip
        figures, network = problem.chip.figures, problem.chip.networks[0]
        self._trip = network.hop * sum(network.size) * 0.75 + figures["noc.read_latency"]
        self._work = np.array([self._work_on(units) for units in problem.units])
        self.work = self._work.min(0)
        """The compute stream's cycles in each program, on the quickest kind of core."""
        self.pace = cache(self._pace)
        self._demanded = cache(self._demand)

    def __call__(self, mapping: Mapping) -> float:
        problem, placement = self._problem, mapping.placement
        fetches = dict(zip(problem.outline.loads, mapping.loads))
        demands = {
            op: self._demanded(
                placement, op, fetches.get(op, Fetch())._replace(depth=2, stream=problem.stream(mapping, op))
            )
            for op in problem.outline.transfers
        }
        waves, work = self.pace(placement)
        depths = {op: fetches[op].depth if op in fetches else mapping.store_depth for op in demands}
        total = passed = 0.0
        for share in sorted({1.0, *(demand.share for demand in demands.values())}):
            busy = {op: demand for op, demand in demands.items() if demand.share >= share}
            streams = Counter[str]()
            for demand in busy.values():
                streams[demand.stream] += ceil(demand.each * demand.tiles)
            alone = sum(demand.each * demand.tiles / depths[op] ** 5 for op, demand in busy.items())
            limits = [work + alone, *streams.values(), *self._shared(list(busy.values()))]
            total += (share - passed) * waves * sum(limit**_SHARPNESS for limit in limits) ** (1 / _SHARPNESS)
            passed = share
        # Nothing hides the first tile's journey, nor the last one's.
        for loads in (True, False):
            some = [demand for op, demand in demands.items() if isinstance(op, BlockLoad) == loads and demand.tiles]
            tiles = [d._replace(links=d.links / d.tiles, dram=d.dram / d.tiles) for d in some]
            total += max([*self._shared(tiles), *(demand.each for demand in tiles)])
        return total

    def _shared(self, demands: list[_Demand]) -> tuple[float, float]:
        links = np.max(sum(demand.links for demand in demands))
        return float(links) / _LINK_EFFICIENCY, sum(demand.dram for demand in demands)

    def _work_on(self, units: Units) -> Array:
        problem = self._problem
        work, sync = np.zeros(problem.footprints.programs), self._chip.figures["scalar.sync"]
        for op, (block, _) in problem.outline.places.items():
            forms = [[layout(v.dtype, v.shape) for v in values if v.shape] for values in (op.operands, op.results)]
            if op in problem.footprints.usages:
                work += problem.footprints.runs[block] * 2 * sync
            elif isinstance(op, ValueOp) and not isinstance(op, Reshape) and any(forms):
                results = forms[1] or [layout(op.results[0].dtype, (1,))]
                work += (
                    problem.footprints.runs[block] * units.cost(type(op), forms[0], results, problem.fidelity)[1].busy
                )
        return work

    def _pace(self, placement: Placement) -> tuple[int, float]:
        """The waves, and the busiest core's work in one."""
        _, programs, active = waves_of(self._problem, placement)
        kinds = np.reshape(self._chip.kinds, (self._chip.rows, -1))[: placement.height, : placement.width]
        return len(programs), float((self._work[kinds, programs] * active).sum(0).max()) / len(programs)

    def _demand(self, placement: Placement, op: Op, fetch: Fetch) -> _Demand:
        problem, chip, figures, reads = self._problem, self._chip, self._chip.figures, isinstance(op, BlockLoad)
        count = float(problem.footprints.runs[problem.outline.places[op][0]].mean())
        size = float(problem.footprints.usages[op].bytes.mean()) / max(count, 1e-9)
        loops = [loop for loop in problem.loops(placement, op)[: fetch.hoist] if not loop.used] if fetch.hoist else []
        count /= prod(loop.trips for loop in loops if isinstance(loop.which, Op))
        share = 1 / prod(loop.trips for loop in loops if isinstance(loop.which, str))
        cores = [(x, y) for y in range(placement.height) for x in range(placement.width)]
        if fetch.source != OWN:
            cores = [core for core in cores if problem.sender(placement, op, fetch, *core) == core]
        number = 0 if fetch.stream == READER else len(chip.networks) - 1
        routes = _routes(chip, number, reads)[[y * chip.columns + x for x, y in cores]].sum(0)
        moved = size * count * (op not in problem.sharded)
        shape = problem.outline.accesses[op].shape
        pages = max(prod(ceil(n / max(figures["dram.tile"], 1)) for n in shape[-2:]) * prod(shape[:-2]), 1)
        pages = pages if len(shape) > 1 else ceil(size / chip.page)
        rate, flit = figures["dram.read_rate"], chip.networks[number].flit
        each = self._trip + figures["dram.read_latency"] + size / max(pages, 1) / rate
        each = (each + max(pages * figures["issue.page"], size / flit)) * bool(moved)
        if fetch.source != OWN:
            each += 1.5 * self._trip + stored(op.results[0]).nbytes / figures["l1.write_rate"]
        dram = moved * len(cores) / rate / len(chip.networks[0].banks)
        return _Demand(share, routes * moved / flit, dram, each, count, fetch.stream)


@cache
def _routes(chip: Chip, number: int, reads: bool) -> Array:
    """For each core and link, the part of the core's traffic with DRAM that takes the link."""
    network, (width, height) = chip.networks[number], chip.size
    table = np.zeros((len(chip.cores), len(chip.networks), width, height, 4), np.float32)
    for core, router in enumerate(chip.cores):
        for bank in network.banks:
            for (x, y), way in network.route(bank, router) if reads else network.route(router, bank):
                table[core, number, x, y, ("+x", "-x", "+y", "-y").index(way)] += 1 / len(network.banks)
    return table.reshape(len(chip.cores), -1)
