"""Reads, writes and multicasts. Their values move at issue, and their packets take their time."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar

from tiletick.hw.spatial.isa.context import L1, READ, SEND, WRITE, Context, NocOp, SpatialOp, in_packets
from tiletick.hw.spatial.isa.dram import DramTraffic
from tiletick.hw.spatial.isa.ways import Way, Ways
from tiletick.hw.spatial.pages import period_of, pieces_of
from tiletick.sim.engine.effects import Effect, apply, copy
from tiletick.sim.engine.operands import picker
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand
from tiletick.sim.ir.layout import GLOBAL, Layout, View
from tiletick.sim.machine.instruction import Instruction, Late, access
from tiletick.sim.memory.direct import Direct, direct
from tiletick.sim.memory.spreads import same

_MAX_PLANS = 4096
_FARTHEST = 1 << 60


class _InFlight(set[str]):
    """A thread's pipes with transfers that no barrier has waited for."""


def issue(thread: Thread, instruction: Instruction) -> None:
    thread.batch.append(instruction)
    thread.state[_InFlight].add(instruction.pipe)


class _Copy:
    """The values of a transfer. An end in global memory is moved by a shift each time."""

    __slots__ = ("_direct", "_is_used", "_source", "_target")

    def __init__(self, source: View, target: View) -> None:
        self._source, self._target = source, target
        self._direct: Direct | None = None
        self._is_used = False

    def run(self, thread: Thread, site: Site, shift: int = 0) -> None:
        if self._direct and self._direct(thread.memories, shift):
            return
        source, target = (end.shifted(shift) if end.space == GLOBAL else end for end in (self._source, self._target))
        if source.dtype is target.dtype and copy(source, target, thread):
            if self._is_used and not self._direct:
                self._direct = direct([self._source], [self._target], same)
            self._is_used = True
            return
        shape, dtype = target.shape, target.dtype.numpy

        def spread(origins: Sequence[Any], values: Sequence[Any]) -> Any:
            return origins[0].reshape(shape)

        apply(Effect([source], [target], lambda values: values.reshape(shape).view(dtype), spread), thread, site)


class _Copies(dict[tuple[View, View], _Copy]):
    """Those of a launch, by source and target."""

    def __missing__(self, ends: tuple[View, View]) -> _Copy:
        if len(self) >= _MAX_PLANS:
            self.clear()
        self[ends] = _Copy(*ends)
        return self[ends]


def _touched(write: Instruction) -> Hashable:
    """A set keeps its hash, which a tuple works out again each time."""
    return frozenset(write.accesses)


def _require_alike(source: View, target: View) -> None:
    if source.layout.size != target.layout.size or source.dtype.bits != target.dtype.bits:
        raise InputError(f"a transfer cannot make {target.layout.text} of {source.layout.text}")


class Unicast(NocOp):
    """Between the core's L1 and either global memory or the L1 of the core at x, y.

    The two views have one element type and one size.
    """

    src = Operand(Mode.READ)
    dst = Operand(Mode.WRITE)
    x = OptionalOperand()
    y = OptionalOperand()
    tiled = Attribute(True)
    """A matrix in DRAM is timed as if stored in tiles (see `hw.spatial.pages`)."""
    reads: ClassVar[bool]

    def handler(self, context: Context) -> Handler:
        return Handler(self._with_dram(context) if self.x is None else self._with_core(context))

    def _ends(self, source: View, target: View) -> tuple[View, View]:
        """The near one and the far one."""
        _require_alike(source, target)
        near, far = (target, source) if self.reads else (source, target)
        if near.space != L1 or (far.space == GLOBAL) != (self.x is None):
            raise InputError(
                f"`{self.name}` joins the core's L1 with global memory, or with the L1 of the core at x, y"
            )
        return near, far

    def _with_dram(self, context: Context) -> Callable[..., None]:
        """One instruction serves all cores, and all addresses that are a whole number of periods apart."""
        reads, site, pipe, page = self.reads, self.site, READ if self.reads else WRITE, context.chip.page
        tile = int(context.chip.figures["dram.tile"]) if self.tiled else 0
        traffic, copies = DramTraffic(context, context.network(self.noc), pipe), context.run.shared[_Copies]
        periods: dict[Layout, tuple[int, int]] = {}
        plans: dict[Hashable, tuple[Instruction, _Copy, int]] = {}

        def plan(thread: Thread, near: View, far: View) -> tuple[Instruction, _Copy, int]:
            """The instruction; and the copy, which is shared further, with the address that it counts from."""
            source, target = (far, near) if reads else (near, far)
            self._ends(source, target)
            cost = traffic.cost(thread, *pieces_of(far, page, tile), *periods[far.layout])
            accesses = [access(source, Mode.READ), access(target, Mode.WRITE)]
            bit = far.offset * far.dtype.bits % 8
            at_zero = View(far.allocation, 0, bit // far.dtype.bits, far.layout)
            moved = copies[at_zero, near] if reads else copies[near, at_zero]
            return Instruction(self.name, site, pipe, cost, accesses, late=Late.SHIFT), moved, far.address

        def run(thread: Thread, source: View, target: View) -> None:
            near, far = (target, source) if reads else (source, target)
            allocation, base, offset, form = far
            if form not in periods:
                periods[form] = period_of(form, page, tile)
            period, bit = periods[form][0], base * 8 + offset * form.dtype.bits
            shift = bit // (8 * period) * period
            if not -_FARTHEST < shift < _FARTHEST:
                shift = 0  # the recorder judges such an address
            if (key := (near, allocation, form, bit - 8 * shift)) not in plans:
                if len(plans) >= _MAX_PLANS:
                    plans.clear()
                plans[key] = plan(thread, near, far.shifted(-shift))
            instruction, moved, address = plans[key]
            if thread not in traffic.routes:
                traffic.connect(thread)
            issue(thread, instruction)
            thread.late.append(shift)
            if thread.values:
                moved.run(thread, site, address + shift)

        return run

    def _with_core(self, context: Context) -> Callable[..., None]:
        pick, network_of = picker(self, Unicast.src, Unicast.dst, Unicast.x, Unicast.y), context.network(self.noc)
        reads, way = self.reads, context.noc.read if self.reads else context.noc.write
        plans: dict[Hashable, tuple[Instruction, Way, Hashable, _Copy]] = {}

        def plan(
            thread: Thread, source: View, target: View, x: int, y: int
        ) -> tuple[Instruction, Way, Hashable, _Copy]:
            near, far = self._ends(source, target)
            network, block = network_of(thread), context.block_at(x, y)
            far = context.on_block(far, block)
            route = way(network, context.routers[thread.block], context.routers[block])
            cost = context.transfer([route], in_packets(far.layout.nbytes, network), context.gaps[self.name])
            source, target = (far, near) if reads else (near, far)
            accesses = [access(source, Mode.READ), access(target, Mode.WRITE)]
            instruction = Instruction(self.name, self.site, READ if reads else SEND, cost, accesses)
            return instruction, (network.name, (block,)), _touched(instruction), _Copy(source, target)

        def run(thread: Thread, *operands: Any) -> None:
            if (key := (thread.index, *operands)) not in plans:
                if len(plans) >= _MAX_PLANS:
                    plans.clear()
                plans[key] = plan(thread, *pick(operands))
            instruction, receivers, touched, moved = plans[key]
            issue(thread, instruction)
            if not reads:
                thread.state[Ways].note(receivers, touched, instruction)
            if thread.values:
                moved.run(thread, self.site)

        return run


class AsyncRead(Unicast, name="read"):
    reads = True


class AsyncWrite(Unicast, name="write"):
    reads = False


_MulticastPlan = tuple[Instruction, Way, Hashable, list[_Copy]]


class Multicast(NocOp, name="multicast"):
    """To the cores from x, y to x_end, y_end inclusive."""

    src = Operand(Mode.READ)
    dst = Operand(Mode.WRITE)
    x = Operand()
    y = Operand()
    x_end = Operand()
    y_end = Operand()
    loopback = Attribute(False)
    """The sender receives it too, if it is in the rectangle."""
    linked = Attribute(True)
    """Its packets reserve their route once, and not each."""

    def handler(self, context: Context) -> Handler:
        pick = picker(self, Multicast.src, Multicast.dst, Multicast.x, Multicast.y, Multicast.x_end, Multicast.y_end)
        network_of, loopback, linked = context.network(self.noc), self.loopback, self.linked
        plans: dict[Hashable, _MulticastPlan] = {}
        copies = context.run.shared[_Copies]

        def plan(thread: Thread, source: View, target: View, *corners: int) -> _MulticastPlan:
            _require_alike(source, target)
            if source.space != L1:
                raise InputError("a multicast is sent from L1")
            blocks, network = context.rectangle(thread, corners, loopback), network_of(thread)
            routes = [context.tree(network, thread, blocks)] if blocks else []
            packets = in_packets(source.layout.nbytes, network) if blocks else []
            targets = [context.on_block(target, block) for block in blocks]
            accesses = [access(source, Mode.READ), *(access(view, Mode.WRITE) for view in targets)]
            cost = context.transfer(routes, packets, context.gaps["write"], linked=linked)
            instruction = Instruction(self.name, self.site, SEND, cost, accesses)
            moved = [copies[source, view] for view in targets if thread.values]
            return instruction, (network.name, blocks), _touched(instruction), moved

        def run(thread: Thread, *operands: Any) -> None:
            if (key := (thread.index, *operands)) not in plans:
                plans[key] = plan(thread, *pick(operands))
            instruction, way, touched, moved = plans[key]
            issue(thread, instruction)
            thread.state[Ways].note(way, touched, instruction)
            for each in moved:
                each.run(thread, self.site)

        return Handler(run)


class TransferBarrier(SpatialOp):
    """Holds the stream until its transfers on some pipes have landed."""

    pipes: ClassVar[Sequence[str]]

    def handler(self, context: Context) -> Handler:
        waits = {pipe: context.barrier(self.name, self.site, pipe) for pipe in self.pipes}

        def run(thread: Thread) -> None:
            in_flight = thread.state[_InFlight]
            for pipe, instructions in waits.items():
                if pipe in in_flight:
                    in_flight.remove(pipe)
                    thread.batch += instructions
            if SEND in waits:
                thread.state[Ways].unsignalled.clear()

        return Handler(run)


class ReadBarrier(TransferBarrier, name="read_barrier"):
    pipes = (READ,)


class WriteBarrier(TransferBarrier, name="write_barrier"):
    pipes = (WRITE, SEND)
