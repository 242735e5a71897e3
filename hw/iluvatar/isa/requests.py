"""The instruction that an access issues, costed from its real addresses.

It is made once for each pattern of addresses. For global memory, the line that the access starts in is its late part.
"""

from collections.abc import Callable
from math import ceil

from tiletick.hw.iluvatar.chip import LSU, SMEM
from tiletick.hw.iluvatar.costs.addresses import Footprint, global_footprint, shared_footprint, swizzled
from tiletick.hw.iluvatar.costs.caches import CHUNK_LINES, first_line, moved
from tiletick.hw.iluvatar.costs.units import UnitKind
from tiletick.hw.iluvatar.isa.contents import Lanes
from tiletick.hw.iluvatar.isa.state import Partition, StreamContext
from tiletick.hw.iluvatar.remarks import ATOMICS, BANKS, COALESCING
from tiletick.sim.engine.thread import Thread
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import Allocation
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Access, Cost, Instruction, Late

ADDRESSING = 2
"""Issue slots for the address of each global access."""
_BYTES_A_RUN, _BYTES_A_PLAN = 40, 1000


def measure_global(stream: StreamContext, lanes: Lanes, mode: Mode) -> Footprint:
    """Counted from the line of the first lane."""
    memo, chip, addresses = stream.context.memo, stream.chip, lanes.addresses
    skew = lanes.address % chip.l1_line
    key = addresses, skew, mode, stream.warps
    found: Footprint | None = memo.get(key)
    if found is None:
        places = addresses.offsets * addresses.width + skew
        found = global_footprint(places, addresses.active, addresses.width, mode, stream.warps, chip)
        memo.keep(key, found, len(found.pattern.starts) * _BYTES_A_RUN + len(found.lines) * CHUNK_LINES // 8)
    return found


def global_issuer(
    stream: StreamContext, op: Op, mode: Mode, recorded: Mode, *, cached: bool
) -> Callable[[Lanes], None]:
    """`recorded` is the mode that the checks see. To them, a volatile load that waits for a signal is an atomic."""
    memo, tallies, line, site = stream.context.memo, stream.context.tallies, stream.chip.l1_line, op.site
    is_atomic = mode is Mode.ATOMIC

    def plan(lanes: Lanes) -> tuple[Instruction, Footprint]:
        found, buffer = measure_global(stream, lanes, mode), lanes.view.allocation
        cost = global_cost(stream, buffer, found, mode, cached=cached)
        touched = Access(buffer, found.low, found.pattern, recorded)
        return Instruction(op.name, site, LSU, cost, [touched], late=Late.SHIFT), found

    def issue(lanes: Lanes) -> None:
        skew = lanes.address % line
        key = plan, lanes.addresses, lanes.view.allocation, skew
        instruction, found = memo.get(key) or memo.keep(key, plan(lanes), _BYTES_A_PLAN)
        tallies.add(COALESCING, site, found)
        if is_atomic:
            tallies.add(ATOMICS, site, found._replace(turns=found.queue, least=min(found.queue, 1)))
        lanes.thread.batch.append(instruction)
        lanes.thread.late.append(lanes.address - skew)

    return issue


def global_cost(
    stream: StreamContext, buffer: Allocation, found: Footprint, mode: Mode, more: float = 0, *, cached: bool = True
) -> Cost:
    """`more` is further cycles of the load/store unit."""
    chip, device, unit = stream.chip, stream.context.device, UnitKind.MEMORY
    first, line, latency, queue = first_line(buffer.memory), chip.l1_line, chip.l1_latency, found.queue
    cycles = found.requests * chip.l1_cycles + found.turns * chip.l1_line_cycles + more
    slots = found.requests * (1 + ADDRESSING)
    busy = max(stream.issuing(slots), ceil(cycles))
    reads, writes, own_lines = mode is Mode.READ, mode is Mode.WRITE, found.lines

    def transfer(thread: Thread, start: int, shift: int = 0) -> tuple[int, int]:
        sm = thread.state[Partition].sm
        end = max(sm.run(unit, start, slots, cycles), start + busy)
        if not own_lines:
            return end, end
        lines = moved(own_lines, first + shift // line)
        if reads:
            done = device.load(start, lines, sm, cached=cached)
        elif writes:
            sm.l1.touch(lines)
            done = device.write(start, lines)
        else:
            done = device.update(start, lines, queue)
        return end, max(done, end + latency)

    note = "one address" if queue > 1 else "uncoalesced" if found.turns > 2 * found.least else ""
    return Cost(busy, 0, 0, 0, transfer, note, True)


def sme_cost(stream: StreamContext, buffer: Allocation, found: Footprint) -> Cost:
    device, first, line = stream.context.device, first_line(buffer.memory), stream.chip.l1_line
    cycles = found.blocks * stream.chip.sme_cycles

    def transfer(thread: Thread, start: int, shift: int = 0) -> tuple[int, int]:
        end = thread.state[Partition].sm.run(UnitKind.SME, start, found.blocks, cycles)
        if not found.lines:
            return end, end
        return end, max(end, device.read(start, moved(found.lines, first + shift // line))[0])

    return Cost(ceil(cycles), 0, stream.issuing(found.blocks), 0, transfer)


def shared_issuer(stream: StreamContext, op: Op, mode: Mode, recorded: Mode) -> Callable[[Lanes], None]:
    context, chip, site, memo = stream.context, stream.chip, op.site, stream.context.memo
    topic, latency = ATOMICS if mode is Mode.ATOMIC else BANKS, chip.shared_latency * (mode is not Mode.WRITE)

    def measure(lanes: Lanes) -> Footprint:
        layout, shape = context.layouts[lanes.view.allocation]
        elements, width, start = lanes.elements(), lanes.width, lanes.start
        addresses = physical = elements * width + start
        if layout is not None:
            physical = swizzled(elements, shape, layout, width, chip) * width + start
        return shared_footprint(addresses, physical, lanes.addresses.active, width, mode, stream.warps, chip)

    def plan(lanes: Lanes) -> tuple[Instruction, Footprint]:
        buffer = lanes.view.allocation
        key = lanes.addresses, lanes.address, buffer, mode, stream.warps
        if (found := memo.get(key)) is None:
            found = measure(lanes)
            memo.keep(key, found, len(found.pattern.starts) * _BYTES_A_RUN)
        cycles, note = found.cycles + found.requests * chip.shared_pointer_cycles, ""
        if found.turns > found.least:
            note = "one address" if mode is Mode.ATOMIC else "bank conflict"
        cost = stream.shared_cost(2 * found.requests, cycles, latency=latency, note=note)
        return Instruction(op.name, site, SMEM, cost, [Access(buffer, found.low, found.pattern, recorded)]), found

    def issue(lanes: Lanes) -> None:
        key = plan, lanes.addresses, lanes.view.allocation, lanes.address
        instruction, found = memo.get(key) or memo.keep(key, plan(lanes), _BYTES_A_PLAN)
        context.tallies.add(topic, site, found)
        lanes.thread.batch.append(instruction)

    return issue
