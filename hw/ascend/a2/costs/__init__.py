"""What each instruction costs on an A2 or A3 chip. docs/ascend.md describes the model.

Start at `Costs`, below. Vector ops expand by the templates of `elementwise`, `reductions`, `shuffles` and `routines`
into work for `vector_unit`; transfers go through `global_memory`.
"""

from collections.abc import Sequence
from functools import lru_cache, partial
from math import ceil
from typing import Any

from tiletick.hw.ascend.a2.costs import l1_port, shuffles
from tiletick.hw.ascend.a2.costs.banks import REPEAT
from tiletick.hw.ascend.a2.costs.global_memory import MOST_REMEMBERED, GlobalMemory
from tiletick.hw.ascend.a2.costs.l2 import L2Cache
from tiletick.hw.ascend.a2.costs.rates import positive
from tiletick.hw.ascend.a2.costs.scalar_ops import scalar_cycles
from tiletick.hw.ascend.a2.costs.vector_unit import Call, Expansion, Routine, Template
from tiletick.hw.ascend.chip import CUBE
from tiletick.sim.dtypes import DType
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.links import Link
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.instruction import Access, Cost
from tiletick.sim.sizes import ceil_div

__all__ = ["ISSUE_ONLY", "Costs", "Expansion", "paths", "peaks"]

FRACTAL = 16
FRACTAL_ROW_BITS = 256

ISSUE_ONLY = Cost()
"""Of an instruction that takes nothing but its cycle of the dispatcher."""


class Costs:
    """One for each launch, because it owns the shared links and what L2 holds."""

    def __init__(self, figures: Figures, cache: type[L2Cache] = L2Cache) -> None:
        self._figures = figures
        self._memory = GlobalMemory(figures, cache)
        self._vector: dict[tuple[Any, ...], Expansion] = {}
        self.cache = self._memory.cache
        self.hbm = self._memory.hbm.link
        self.crowding = self._memory.crowding
        self.links: Sequence[Link] = (self._memory.l2, self._memory.hbm.link)
        self.block_cycles = round(figures["launch.block_cycles"])
        self.launch_us = figures["launch.overhead"]
        self._interval: float | None = None
        # A copy of a target file of the first release lacks this figure.
        self._serial_steps = "vector.serial_steps" not in figures or bool(figures["vector.serial_steps"])
        self.load_l0 = lru_cache(MOST_REMEMBERED)(self._load_l0)
        self.mmad = lru_cache(MOST_REMEMBERED)(self._mmad)

    def join_stream(self, launch: Launch) -> None:
        """The launch is one of a model's library kernels: its code is cold, and L2 is full."""
        figures = self._figures
        self._serial_steps = False  # such kernels are written in Ascend C, not with the compiler's templates
        kind = "cube" if launch.kernel.streams[0].core == CUBE else launch.library
        self.block_cycles = round(figures[f"library.{kind}_cycles"])
        self._interval = figures[f"library.{kind}_interval"]
        room = figures["l2.capacity"] * (1 if figures["l2.warm"] else figures["library.cached_share"])
        share = min(room / max(sum(b.memory.size for b in launch.buffers if b.cached), 1), 1)
        held = {buffer.allocation.memory: share for buffer in launch.buffers if buffer.cached}
        if figures["l2.warm"]:  # the room that is left goes to the other buffers
            others = [buffer for buffer in launch.buffers if buffer.allocation.given and not buffer.cached]
            left = max(room - sum(buffer.memory.size for buffer in launch.buffers if buffer.cached), 0)
            share = min(left / max(sum(buffer.memory.size for buffer in others), 1), 1)
            held |= {buffer.allocation.memory: share for buffer in others}
        # A lowering's workspace, which nothing has defined, is the same memory in every launch.
        held |= {buffer.allocation.memory: 1 for buffer in launch.buffers if not buffer.allocation.given}
        self._memory.cache.fill_up(held)

    def expand(self, template: Template, call: Call, alike: object = None) -> Expansion:
        """What a template costs on the vector unit. Templates with the same `alike` must do the same."""
        key = alike or template, call
        if (expansion := self._vector.get(key)) is None:
            if len(self._vector) > MOST_REMEMBERED:
                self._vector.clear()
            routine = Routine(self._figures, serial_steps=self._serial_steps)
            if call.target.size and call.source.size:
                template(routine, call)
            work = 0 if call.moves_only else max(call.source.size, call.target.size)
            expansion = self._vector[key] = routine.finish(work)
        return expansion

    def move(
        self, source: View | None, target: View, *, by_rows: bool = False, atomic: bool = False, overlapped: int = 0
    ) -> Cost:
        """A transfer between memories, or a fill of L1.

        `by_rows` is for `nd2nz`, which cannot merge rows. `overlapped` is the Mmad time that a unit flag hides it in.
        """
        if source is not None and source.allocation.space == GLOBAL:
            return self._memory.transfer(by_rows, source, target, write=False, atomic=False, overlapped=0)
        if source is not None and target.allocation.space == GLOBAL:
            return self._memory.transfer(by_rows, target, source, write=True, atomic=atomic, overlapped=overlapped)
        if source is not None and source.space == target.space == "UB":
            return self.expand(shuffles.copy, Call.of([source], [target], moves_only=True)).cost
        if target.space in ("L0A", "L0B", "BT"):
            return self.load_l0(target.space, target.layout.nbytes, target.dtype)
        figures = self._figures
        busy = ceil(target.layout.nbytes / positive(figures, "dma.on_chip.rate") + figures["dma.on_chip.overhead"])
        return Cost(max(1, busy - overlapped), round(figures["dma.on_chip.latency"]), round(figures["dma.dispatch"]))

    def indexed(self, row: View, near: View | None, rows: int, touched: Access) -> Cost:
        """A loop that moves `rows` pieces like `row` of global memory. Without `near`, each is one element."""
        return self._memory.indexed(row, near, rows, touched)

    def _load_l0(self, space: str, size: int, dtype: DType, *, transposed: bool = False) -> Cost:
        """`size` bytes from L1 to "L0A", "L0B" or "BT". Bytes are transposed two fractals an instruction."""
        figures = self._figures
        turned = transposed != (space == "L0B") and space != "BT"  # L0B holds its matrix transposed
        instructions = ceil_div(size, 1024) if turned and dtype.bits <= 8 else 1
        busy = size / positive(figures, f"mte1.{space}.rate") + instructions * figures[f"mte1.{space}.overhead"]
        latency, taken = round(figures["mte1.latency"]), round(busy * figures["mte1.port_share"])
        through_port = partial(l1_port.read, ceil(busy), latency, taken) if taken else None
        return Cost(ceil(busy), latency, round(figures["mte1.dispatch"]), 0, through_port)

    def _mmad(self, m: int, k: int, n: int, dtype: DType, *, hf32: bool = False) -> Cost:
        figures = self._figures
        fractals = ceil_div(m, FRACTAL) * ceil_div(n, FRACTAL) * ceil_div(k, FRACTAL_ROW_BITS // dtype.bits)
        passes = figures["cube.f32_cycles" if dtype.bits == 32 and not hf32 else "cube.fractal_cycles"]
        busy = ceil(fractals * passes + figures["cube.overhead"])
        return Cost(busy, round(figures["cube.latency"]), round(figures["cube.dispatch"]), 2 * m * k * n)

    def scalar_access(self, view: View, *, write: bool) -> Cost:
        if view.space == GLOBAL:
            return self._memory.scalar_access(view, write)
        return Cost(round(self._figures["scalar.ub_store" if write else "scalar.ub_load"]), 0, 0)

    def scalar(self, op: Op) -> int:
        return scalar_cycles(self._figures, op)

    def delay(self, figure: str) -> Cost:
        """Of a sync instruction that takes effect so much later, while its pipe goes on."""
        return Cost(latency=round(self._figures[figure]))

    def stall(self, figure: str) -> Cost:
        """Of one that holds its pipe for that long."""
        return Cost(busy=round(self._figures[figure]))

    def start_cycle(self, group: int, core: str) -> int:
        """The task scheduler starts cores one after another."""
        return round(group * (self._figures[f"launch.{core}_interval"] if self._interval is None else self._interval))


def peaks(figures: Figures) -> dict[str, float]:
    """The most operations a cycle of one core, on 16-bit floats."""
    return {
        "V": REPEAT / 2 / positive(figures, "vector.vadd.slope"),
        "M": 2 * FRACTAL**3 / positive(figures, "cube.fractal_cycles"),
    }


def paths(figures: Figures) -> dict[str, float]:
    """The most bytes a cycle of one core."""
    return {
        "GM->UB": figures["dma.load.rate"],
        "UB->GM": figures["dma.store.rate"],
        "GM->L1": figures["dma.to_l1.rate"],
        "L1->GM": figures["dma.from_l1.rate"],
        "L1->L0A": figures["mte1.L0A.rate"],
        "L1->L0B": figures["mte1.L0B.rate"],
        "L0C->GM": figures["dma.fixpipe.rate"],
        "UB->UB": REPEAT / positive(figures, "vector.vcopy.slope"),
    }
