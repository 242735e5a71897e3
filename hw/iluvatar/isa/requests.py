"""The instruction that an access issues, costed from its real addresses."""

from math import ceil

from tiletick.hw.iluvatar.chip import LSU, SMEM
from tiletick.hw.iluvatar.costs.addresses import Footprint, global_footprint, shared_footprint, swizzled
from tiletick.hw.iluvatar.costs.units import UnitKind, first_line
from tiletick.hw.iluvatar.isa.contents import Lanes
from tiletick.hw.iluvatar.isa.state import Partition, StreamContext
from tiletick.hw.iluvatar.remarks import ATOMICS, BANKS, COALESCING
from tiletick.sim.engine.thread import Thread
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import Access, Cost, Instruction

ADDRESSING = 2
"""Issue slots for the address of each global access."""


def measure_global(stream: StreamContext, lanes: Lanes, mode: Mode) -> tuple[Footprint, int]:
    """The footprint, and the address of the line that it is counted from."""
    context, line, active = stream.context, stream.chip.l1_line, lanes.active
    origin = (lanes.start + int(lanes.elements.flat[0]) * lanes.width) // line * line
    addresses = lanes.elements * lanes.width + (lanes.start - origin)
    key = (addresses.tobytes(), active is None or active.tobytes(), addresses.shape, lanes.width, mode, stream.warps)
    found = context.footprint(
        key, addresses.nbytes, lambda: global_footprint(addresses, active, lanes.width, mode, stream.warps, stream.chip)
    )
    context.tallies.add(COALESCING, lanes.op.site, found)
    return found, origin


def global_instruction(stream: StreamContext, lanes: Lanes, mode: Mode, recorded: Mode, *, cached: bool) -> Instruction:
    """`recorded` is the mode that the checks see. To them, a volatile load that waits for a signal is an atomic."""
    found, origin = measure_global(stream, lanes, mode)
    if mode is Mode.ATOMIC:
        queued = found._replace(turns=found.queue, least=min(found.queue, 1))
        stream.context.tallies.add(ATOMICS, lanes.op.site, queued)
    touched = Access(lanes.view.allocation, origin + found.low, found.pattern, recorded)
    cost = global_cost(stream, lanes, found, origin, mode, cached=cached)
    return Instruction(lanes.op.name, lanes.op.site, LSU, cost, [touched])


def lines_of(lanes: Lanes, found: Footprint, origin: int, line: int) -> set[int]:
    return set((found.lines + (first_line(lanes.view.allocation.memory) + origin // line)).tolist())


def global_cost(
    stream: StreamContext,
    lanes: Lanes,
    found: Footprint,
    origin: int,
    mode: Mode,
    more: float = 0,
    *,
    cached: bool = True,
) -> Cost:
    """`more` is further cycles of the load/store unit."""
    chip, device = stream.chip, stream.context.device
    lines, queue = lines_of(lanes, found, origin, chip.l1_line), found.queue
    cycles = found.requests * chip.l1_cycles + found.turns * chip.l1_line_cycles + more
    slots = found.requests * (1 + ADDRESSING)
    busy = max(stream.issuing(slots), ceil(cycles))

    def transfer(thread: Thread, start: int) -> tuple[int, int]:
        sm = thread.state[Partition].sm
        end = max(sm.run(UnitKind.MEMORY, start, slots, cycles), start + busy)
        if not lines:
            return end, end
        if mode is Mode.ATOMIC:
            done = device.update(start, lines, queue)
        elif mode is Mode.READ:
            done = device.load(start, lines, sm, cached=cached)
        else:
            sm.l1.touch(lines)
            done = device.write(start, lines)
        return end, max(done, end + chip.l1_latency)

    note = "one address" if queue > 1 else "uncoalesced" if found.turns > 2 * found.least else ""
    return Cost(busy, 0, 0, 0, transfer, note, True)


def shared_instruction(stream: StreamContext, lanes: Lanes, mode: Mode, recorded: Mode) -> Instruction:
    context, chip, site, buffer = stream.context, stream.chip, lanes.op.site, lanes.view.allocation
    elements, active, width = lanes.elements, lanes.active, lanes.width
    key = (elements.tobytes(), active is None or active.tobytes(), elements.shape, width, buffer, mode, stream.warps)

    def measure() -> Footprint:
        layout, shape = context.layouts[buffer]
        physical = swizzled(elements, shape, layout, width, chip) * width + lanes.start
        return shared_footprint(elements * width + lanes.start, physical, active, width, mode, stream.warps, chip)

    found = context.footprint(key, elements.nbytes, measure)
    context.tallies.add(ATOMICS if mode is Mode.ATOMIC else BANKS, site, found)
    cycles, note = found.cycles + found.requests * chip.shared_pointer_cycles, ""
    if found.turns > found.least:
        note = "one address" if mode is Mode.ATOMIC else "bank conflict"
    latency = chip.shared_latency * (mode is not Mode.WRITE)
    cost = stream.shared_cost(2 * found.requests, cycles, latency=latency, note=note)
    return Instruction(lanes.op.name, site, SMEM, cost, [Access(buffer, found.low, found.pattern, recorded)])
