"""The base class of the machine's ops, and what the ops of one launch share."""

from collections.abc import Callable, Sequence
from functools import cached_property
from math import ceil

from tiletick.hw.spatial.chip import Chip, Network, Router
from tiletick.hw.spatial.noc import Noc, Packets, Route
from tiletick.hw.spatial.units import Units
from tiletick.sim.engine.sync import Semaphore
from tiletick.sim.engine.thread import Handler, Run, Thread
from tiletick.sim.io.limits import INSTRUCTIONS
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.fields import Attribute
from tiletick.sim.ir.layout import Allocation, IndexedMemory, View
from tiletick.sim.ir.program import MachineOp, Op
from tiletick.sim.machine.instruction import Cost, Flag, Instruction, Kind

READER, COMPUTE, WRITER = STREAMS = ("reader", "compute", "writer")
L1 = "L1"
CONTROL, READ, WRITE, SEND, SIGNAL = "S", "READ", "WRITE", "SEND", "SIGNAL"
"""The stream's processor; its reads, its writes to DRAM, those to other cores, and signals that follow no write."""
PUSHED, POPPED, SEMAPHORE, LANDED, ATOMIC = "pushed", "popped", "semaphore", "landed", "atomic"
"""The families of flags."""

PACKETS = INSTRUCTIONS.part(10, "packets")


class Context:
    """One launch. To the executor, it is the instruction set."""

    def __init__(
        self, run: Run, chip: Chip, units: Sequence[Units], routers: Sequence[Router], scalar_cycles: int
    ) -> None:
        """`units` are by kind of core, and `routers` say where each block sits."""
        self.run, self.chip, self.units, self.routers = run, chip, units, routers
        self.noc = Noc(chip, run.env)
        self.streams = [stream.core for stream in run.launch.kernel.streams]
        self._scalar_cycles = scalar_cycles
        self.sync = Cost(int(chip.figures["scalar.sync"]), scalar=1)
        self.poll = Cost(1, scalar=0)
        self._semaphores: dict[tuple[int, str, int], Semaphore] = {}
        self._remote: dict[tuple[Allocation, int], Allocation] = {}

    def behaviour(self, op: Op) -> Handler:
        if not isinstance(op, SpatialOp):
            raise InputError(refusal(self.chip, op), op.site)
        return op.handler(self)

    def scalar_cycles(self, op: Op) -> int:
        return self._scalar_cycles

    def network(self, number: int | None = None) -> Callable[[Thread], Network]:
        """Without a number, the reader takes the first network and the other streams the last."""
        if number is not None:
            named = self.chip.network(number)
            return lambda thread: named
        by_stream = [self.chip.networks[0 if name == READER else -1] for name in self.streams]
        return lambda thread: by_stream[thread.index % len(by_stream)]

    def block_at(self, x: int, y: int) -> int:
        chip = self.chip
        if not (0 <= x < chip.columns and 0 <= y < chip.rows):
            raise InputError(f"there is no core ({x}, {y}) in an array of {chip.columns} x {chip.rows}")
        if (block := y * chip.columns + x) >= len(self.routers):
            raise InputError(f"the core ({x}, {y}) is not among the {len(self.routers)} of this launch")
        return block

    def rectangle(self, thread: Thread, corners: Sequence[int], loopback: bool) -> tuple[int, ...]:
        x, y, x_end, y_end = corners
        if self.block_at(x, y) > self.block_at(x_end, y_end) or x > x_end:
            raise InputError(f"the rectangle from ({x}, {y}) to ({x_end}, {y_end}) ends before it begins")
        columns = self.chip.columns
        blocks = (row * columns + column for row in range(y, y_end + 1) for column in range(x, x_end + 1))
        return tuple(block for block in blocks if loopback or block != thread.block)

    def tree(self, network: Network, thread: Thread, blocks: Sequence[int], *, acknowledged: bool = True) -> Route:
        targets = tuple(self.routers[block] for block in blocks)
        across, down = zip(*targets)
        corner = network.entry((min(across), min(down)), (max(across), max(down)))
        return self.noc.multicast(network, self.routers[thread.block], targets, corner, acknowledged=acknowledged)

    def on_block(self, view: View, block: int) -> View:
        """The same addresses in another core's L1."""
        own = view.allocation
        if own.space != L1:
            raise InputError(f"{own.name} is in {own.space}, and only L1 belongs to a core")
        if (own, block) not in self._remote:
            self._remote[own, block] = Allocation(
                own.name, L1, IndexedMemory(L1, block), own.address, own.size, own.site, own.given
            )
        return View(self._remote[own, block], *view[1:])

    def semaphore(self, block: int, flag: Flag) -> Semaphore:
        key = (block, flag.family, flag.id)
        if key not in self._semaphores:
            self._semaphores[key] = Semaphore(block * len(self.streams))
            self.run.primitives.append(self._semaphores[key])
        return self._semaphores[key]

    def transfer(self, routes: Sequence[Route], packets: Packets, gap: float, *, linked: bool = True) -> Cost:
        """The stream's processor issues each packet, and then goes on while they travel."""
        if not packets:
            return Cost(1, scalar=0, blocking=True)
        busy, send = ceil(len(packets) * gap), self.noc.send
        return Cost(
            busy,
            scalar=0,
            transfer=lambda thread, start: (start + busy, send(routes, 0, packets, start, gap, linked)),
            blocking=True,
        )

    @cached_property
    def gaps(self) -> dict[str, float]:
        """Cycles from one packet's issue to the next."""
        return {name: self.chip.figures[f"issue.{name}"] for name in ("read", "write", "page")}

    def barrier(self, name: str, site: Site, pipe: str, *, hidden: bool = False) -> list[Instruction]:
        flag = Flag(LANDED, 0, target=pipe, name=f"its {pipe} transfers")
        return [
            Instruction(name, site, pipe, Cost(scalar=0), kind=Kind.SET, flag=flag, hidden=hidden),
            Instruction(name, site, CONTROL, Cost(scalar=0), kind=Kind.WAIT, flag=flag, hidden=hidden),
        ]


class SpatialOp(MachineOp):
    def handler(self, context: Context) -> Handler:
        """Its instructions, with their pipes and costs, and its values."""
        raise NotImplementedError


class NocOp(SpatialOp):
    """It may send packets. The stream goes on while they travel."""

    noc = Attribute[int | None](None)
    """The number of its network, if not the stream's own."""


def refusal(chip: Chip, op: Op) -> str:
    return f"`{op.name}` is not an instruction of {chip.figures.name}"


def in_packets(size: int, network: Network, way: int = 0) -> list[tuple[int, int]]:
    whole, rest = divmod(size, network.packet)
    if whole > PACKETS.value:
        raise InputError(PACKETS.refusal(f"a transfer of {size:,} bytes"))
    return [(way, network.packet)] * whole + [(way, rest)] * bool(rest)
