"""Addresses in shared memory, and an estimate of the registers, both from how long values live."""

from collections.abc import Iterator
from itertools import accumulate
from math import prod

from tiletick.hw.iluvatar.chip import WORD, Chip
from tiletick.hw.iluvatar.tile_ops import VIEWS, DotOperand, before_views, is_movable_load
from tiletick.sim.ir.arithmetic import Constant
from tiletick.sim.ir.control import LoopOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.program import Region
from tiletick.sim.ir.values import Value
from tiletick.sim.sizes import ceil_div, first_fit
from tiletick.sim.tile.memory_ops import Alloc
from tiletick.sim.tile.program import SHARED
from tiletick.sim.tile.program_ops import Partitions
from tiletick.sim.tile.value_ops import Arange, Dot
from tiletick.sim.timeline.findings import Finding, Label

_ALIGNMENT = 16


class LiveRanges:
    """The first and last position of each value, in the order that the program is written."""

    def __init__(self, body: Region) -> None:
        self.spans: dict[Value, list[int]] = {value: [0, 0] for value in body.entry.arguments}
        self.end = 0
        self._region(body)

    def _region(self, region: Region) -> set[Value]:
        touched: set[Value] = set()
        for op in region.entry.ops:
            self.end = start = self.end + 1
            used: set[Value] = set()
            for value in op.operands:
                self.spans[value][1] = start
            for inner in op.regions:
                self.spans.update({value: [self.end + 1] * 2 for value in inner.entry.arguments})
                used |= self._region(inner)
            for value in used:
                span = self.spans[value]
                if isinstance(op, Partitions) and value.space:  # they run together, in whatever order they are written
                    span[:] = min(span[0], start), self.end
                elif isinstance(op, LoopOp) and span[0] < start:
                    span[1] = self.end
            self.spans.update({value: [self.end, self.end] for value in op.results})
            touched.update(used, op.operands)
        return touched


def buffer_bytes(buffer: Value) -> int:
    return prod(buffer.sizes) * buffer.dtype.numpy.itemsize


def plan_shared(body: Region) -> dict[Value, int]:
    """The address of each `alloc`: the lowest that is free for as long as any view of it lives."""
    lives, sources = LiveRanges(body), DefUse(body).sources
    spans = {op.results[0]: lives.spans[op.results[0]] for op in body.walk() if isinstance(op, Alloc)}
    for view, (first, last) in lives.spans.items():
        for buffer in reachable([view], sources, lambda value: value.space) if view.space == SHARED else ():
            if buffer in spans:
                spans[buffer] = [min(spans[buffer][0], first), max(spans[buffer][1], last)]
    for op in body.walk():
        if isinstance(op, LoopOp) and any(value.space == SHARED for value in op.results):
            carried = reachable((value for value in op.results if value.space), sources, lambda value: value.space)
            spans.update({buffer: [0, lives.end] for buffer in carried if buffer in spans})
    addresses: dict[Value, int] = {}
    for buffer, (first, last) in spans.items():
        taken = (
            (address, address + buffer_bytes(other))
            for other, address in addresses.items()
            if spans[other][0] <= last and first <= spans[other][1]
        )
        addresses[buffer] = first_fit(taken, buffer_bytes(buffer), _ALIGNMENT)
    return addresses


def check_operands(body: Region, chip: Chip) -> Iterator[Finding]:
    """Loaded operands of a `dot` reach the matrix unit through shared memory, both at once."""
    makers = DefUse(body).makers
    for dot in (op for op in body.walk() if isinstance(op, Dot)):
        staged = (makers[dot.a], makers[dot.b])
        tiles = (before_views(op.source, makers) for op in staged if isinstance(op, DotOperand))
        loaded = {tile for tile in tiles if tile in makers and is_movable_load(makers[tile])}
        if (needed := sum(map(buffer_bytes, loaded))) > chip.shared_bytes:
            yield Finding(
                "capacity",
                "error",
                f"shared overflows: the operands of `dot` take {needed} bytes, and it holds {chip.shared_bytes}",
                [Label(dot.site)],
                fix="use smaller tiles, or loop over the inner axis",
                details={"needed": needed, "capacity": chip.shared_bytes},
            )


def tile_registers(body: Region, threads: int) -> int:
    """The most registers that a thread's share of the live tiles takes.

    Masks live in the scalar file, and what follows from constants alone is made again where it is needed.
    """
    lives = LiveRanges(body)
    constant: set[Value] = set()
    change = [0.0] * (lives.end + 2)
    for op in body.walk():
        if isinstance(op, Constant | Arange) or (op.operands and not op.regions and constant.issuperset(op.operands)):
            constant.update(op.results)
            continue
        made = [*op.results, *(value for region in op.regions for value in region.entry.arguments)]
        for value in () if isinstance(op, VIEWS) else made:
            if value.shape and value.dtype.bits > 1:
                first, last = lives.spans[value]
                registers = ceil_div(prod(value.shape), threads) * value.dtype.bits / (8 * WORD)
                change[first] += registers
                change[last] -= registers
    return round(max(accumulate(change)))
