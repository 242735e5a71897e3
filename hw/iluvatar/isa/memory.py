"""Loads, stores and atomics: the instructions that they issue, costed from their real addresses."""

from collections.abc import Callable
from math import ceil
from typing import Any

from tiletick.hw.iluvatar.chip import LSU, SMEM, WORD
from tiletick.hw.iluvatar.costs.addresses import Footprint, global_footprint, shared_footprint, swizzled
from tiletick.hw.iluvatar.costs.units import first_line
from tiletick.hw.iluvatar.isa import signals
from tiletick.hw.iluvatar.isa.contents import NEVER_WRITTEN, Lanes
from tiletick.hw.iluvatar.isa.lanes import as_result, blank
from tiletick.hw.iluvatar.isa.layouts import Touch
from tiletick.hw.iluvatar.isa.state import Partition, Stream
from tiletick.hw.iluvatar.isa.undefined import defined
from tiletick.hw.iluvatar.lowering.selection import is_signal
from tiletick.hw.iluvatar.remarks import ATOMICS, BANKS, COALESCING
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Access, Cost, Instruction

_MODES = {"load": Mode.READ, "store": Mode.WRITE, "atomic": Mode.ATOMIC}
ADDRESSING = 2
"""Issue slots for the address of each global access."""


def lanes_of(thread: Thread, op: Op, given: dict[str, Any]) -> Lanes:
    mask = defined(thread, given.get("mask"), op, "a mask")
    offsets = defined(thread, given.get("offsets", 0), op, "an address", True if mask is None else mask)
    return Lanes(thread, op, given["pointer"], offsets, mask)


def _finisher(op: Op) -> Callable[[Any], Any]:
    if op.results[0].shape:
        return lambda tile: tile
    number = as_result(op.results[0])
    return lambda x: Undefined(number(x.value[0]), int(x.origin[0])) if type(x) is Undefined else number(x[0])


def access(op: Op, stream: Stream) -> Handler:
    """`load`, `store` and `atomic`."""
    kind, roles, context = op.name, op.attributes["roles"], stream.context
    finish, skipped = (_finisher(op), blank(op.results[0])) if op.results else (None, None)
    signalling = context.kernel.listens and is_signal(op)
    mode = Mode.ATOMIC if signalling else _MODES[kind]
    is_global = op.operands[0].space == GLOBAL
    issue = _global if is_global else _shared
    broadcasts = op.attributes.get("broadcasts")

    def run(thread: Thread, *operands: Any) -> Any:
        given = dict(zip(roles, operands))
        lanes, result = lanes_of(thread, op, given), None
        if not is_global:
            stream.guard(thread, op.site, lanes.view.allocation, kind, by_pointers=True)
        log_access(stream, lanes, mode, given.get("value"))
        if thread.timed:
            instruction = issue(stream, lanes, kind, mode)
            if signalling and lanes.active is None:
                signals.signal(stream, lanes, instruction)
            else:
                thread.batch.append(instruction)
        if broadcasts:
            stream.barrier(thread, op.site)
        if not thread.values:
            return skipped
        if kind == "load":
            result = lanes.load(given.get("other", 0))
        elif kind == "store":
            lanes.store(given["value"])
        else:
            result = lanes.update(op.attributes["kind"], given["value"], given.get("compare"))
        if signalling:
            signals.note_poll(lanes, result, given.get("compare"))
        if context.sleepers and kind != "load":
            signals.wake(context, lanes.view)
        return finish(result) if finish else None

    return Handler(run, suspends=signalling, takes_undefined=True)


def log_access(stream: Stream, lanes: Lanes, mode: Mode, stored: Any = None) -> None:
    """For the races between warps and between lanes. Blocks that are not timed are logged too."""
    context, buffer = stream.context, lanes.view.allocation
    if buffer.memory not in context.kernel.read_only:
        first = int(lanes.elements.flat[0])
        addresses = context.races.addresses(lanes.elements - first, lanes.active, lanes.width)
        touch = Touch(lanes.op.attributes["source"], mode, addresses, lanes.start + first * lanes.width)
        context.races.note(lanes.thread.state[Partition].log, touch, buffer, stored)


def measure_global(stream: Stream, lanes: Lanes, kind: str) -> tuple[Footprint, int]:
    """The footprint, and the address of the line that it is counted from."""
    context, line, active = stream.context, stream.chip.l1_line, lanes.active
    origin = (lanes.start + int(lanes.elements.flat[0]) * lanes.width) // line * line
    addresses = lanes.elements * lanes.width + (lanes.start - origin)
    key = (addresses.tobytes(), active is None or active.tobytes(), addresses.shape, lanes.width, kind, stream.warps)
    found = context.footprint(
        key, addresses.nbytes, lambda: global_footprint(addresses, active, lanes.width, kind, stream.warps, stream.chip)
    )
    context.tallies.add(COALESCING, lanes.op.site, found)
    return found, origin


def _global(stream: Stream, lanes: Lanes, kind: str, mode: Mode) -> Instruction:
    found, origin = measure_global(stream, lanes, kind)
    if kind == "atomic":
        queued = found._replace(turns=found.queue, least=min(found.queue, 1))
        stream.context.tallies.add(ATOMICS, lanes.op.site, queued)
    touched = Access(lanes.view.allocation, origin + found.low, found.pattern, mode)
    cost = global_cost(stream, lanes, found, origin, kind)
    return Instruction(kind, lanes.op.site, LSU, cost, [touched])


def lines_of(lanes: Lanes, found: Footprint, origin: int, line: int) -> set[int]:
    return set((found.lines + (first_line(lanes.view.allocation.memory) + origin // line)).tolist())


def global_cost(stream: Stream, lanes: Lanes, found: Footprint, origin: int, kind: str, more: float = 0) -> Cost:
    """`more` is further cycles of the load/store unit."""
    chip, device, op = stream.chip, stream.context.device, lanes.op
    lines, queue = lines_of(lanes, found, origin, chip.l1_line), found.queue
    cycles = found.requests * chip.l1_cycles + found.turns * chip.l1_line_cycles + more
    slots = found.requests * (1 + ADDRESSING)
    busy, cached = max(stream.issuing(slots), ceil(cycles)), not op.attributes.get("volatile")

    def transfer(thread: Thread, start: int) -> tuple[int, int]:
        sm = thread.state[Partition].sm
        end = max(sm.run(sm.memory, start, slots, cycles), start + busy)
        if not lines:
            return end, end
        if kind == "atomic":
            done = device.update(start, lines, queue)
        elif kind == "load":
            done = device.load(start, lines, sm, cached=cached)
        else:
            sm.l1.touch(lines)
            done = device.write(start, lines)
        return end, max(done, end + chip.l1_latency)

    note = "one address" if queue > 1 else "uncoalesced" if found.turns > 2 * found.least else ""
    return Cost(busy, 0, 0, 0, transfer, note, True)


def _shared(stream: Stream, lanes: Lanes, kind: str, mode: Mode) -> Instruction:
    context, chip, site, buffer = stream.context, stream.chip, lanes.op.site, lanes.view.allocation
    elements, active, width = lanes.elements, lanes.active, lanes.width
    key = (elements.tobytes(), active is None or active.tobytes(), elements.shape, width, buffer, kind, stream.warps)

    def measure() -> Footprint:
        layout, shape = context.layouts[buffer]
        physical = swizzled(elements, shape, layout, width, chip) * width + lanes.start
        return shared_footprint(elements * width + lanes.start, physical, active, width, kind, stream.warps, chip)

    found = context.footprint(key, elements.nbytes, measure)
    context.tallies.add(ATOMICS if kind == "atomic" else BANKS, site, found)
    cycles, note = found.cycles + found.requests * chip.shared_pointer_cycles, ""
    if found.turns > found.least:
        note = "one address" if kind == "atomic" else "bank conflict"
    latency = chip.shared_latency * (kind != "store")
    cost = stream.shared_cost(2 * found.requests, cycles, latency=latency, note=note)
    return Instruction(kind, site, SMEM, cost, [Access(buffer, found.low, found.pattern, mode)])


def whole_access(view: View, mode: Mode) -> Access:
    return Access(view.allocation, *view.footprint(), mode)


def access_whole(stream: Stream, thread: Thread, op: Op, view: View, kind: str) -> None:
    """The compiler lays out an access to a whole buffer itself, a word to a lane and without conflicts."""
    stream.guard(thread, op.site, view.allocation, kind)
    if not thread.timed:
        return
    chip, requests = stream.chip, ceil(view.layout.nbytes / WORD / stream.warps.lanes)
    cost = stream.shared_cost(requests, requests * chip.shared_cycles, latency=chip.shared_latency * (kind == "load"))
    thread.batch.append(Instruction(op.name, op.site, SMEM, cost, [whole_access(view, _MODES[kind])]))


def read(op: Op, stream: Stream) -> Handler:
    finish, skipped = _finisher(op), blank(op.results[0])

    def run(thread: Thread, view: View) -> Any:
        access_whole(stream, thread, op, view, "load")
        return finish(Lanes(thread, op, view, None, None).load()) if thread.values else skipped

    return Handler(run)


def write(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread, view: View, tile: Any) -> None:
        access_whole(stream, thread, op, view, "store")
        if thread.values:
            Lanes(thread, op, view, None, None).store(tile)

    return Handler(run, takes_undefined=True)


def fresh(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread, view: View) -> None:
        stream.context.layouts[view.allocation] = op.attributes["layout"], view.shape
        residence, span = thread.state[Partition].residence, slice(view.base, view.base + view.layout.nbytes)
        residence.data[span], residence.origins[span] = 0, NEVER_WRITTEN

    return Handler(run)


def advance(op: Op, stream: Stream) -> Handler:
    def run(thread: Thread, view: View, offset: Any) -> View:
        thread.scalar_cycles += stream.chip.issue_scalar
        return View(view[0], view[1], view[2] + defined(thread, offset, op, "an address"), view[3])

    return Handler(run, takes_undefined=True)
