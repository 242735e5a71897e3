"""Loads, stores, atomics and copies: the instructions that they issue, costed from their real addresses."""

from collections.abc import Callable
from math import ceil
from typing import Any

from tiletick.hw.iluvatar.chip import ISSUE, LSU, PREFETCH, SME, SMEM, WORD
from tiletick.hw.iluvatar.costs.addresses import Footprint, global_footprint, shared_footprint, swizzled
from tiletick.hw.iluvatar.costs.units import first_line
from tiletick.hw.iluvatar.isa import signals, warps
from tiletick.hw.iluvatar.isa.contents import NEVER_WRITTEN, Lanes
from tiletick.hw.iluvatar.isa.lanes import as_result, blank, defined
from tiletick.hw.iluvatar.isa.state import Partition, Stream
from tiletick.hw.iluvatar.remarks import ATOMICS, BANKS, COALESCING
from tiletick.sim.instruction import Access, Cost, Flag, Instruction, Kind, Mode
from tiletick.sim.layout import GLOBAL, View
from tiletick.sim.program import Op
from tiletick.sim.thread import Behaviour, Thread
from tiletick.sim.undefined import Undefined

_MODES = {"load": Mode.READ, "store": Mode.WRITE, "atomic": Mode.ATOMIC}
_ADDRESSING = 2
"""Issue slots for the address of each global access."""


def _lanes(thread: Thread, op: Op, given: dict[str, Any]) -> Lanes:
    mask = defined(thread, given.get("mask"), op, "a mask")
    offsets = defined(thread, given.get("offsets", 0), op, "an address", True if mask is None else mask)
    return Lanes(thread, op, given["pointer"], offsets, mask)


def _finisher(op: Op) -> Callable[[Any], Any]:
    if op.results[0].shape:
        return lambda tile: tile
    number = as_result(op.results[0])
    return lambda x: Undefined(number(x.value[0]), int(x.origin[0])) if type(x) is Undefined else number(x[0])


def access(op: Op, stream: Stream) -> Behaviour:
    """`load`, `store` and `atomic`."""
    kind, roles, context = op.name, op.attributes["roles"], stream.context
    finish, skipped = (_finisher(op), blank(op.results[0])) if op.results else (None, None)
    signalling = context.kernel.listens and signals.is_signal(op)
    mode = Mode.ATOMIC if signalling else _MODES[kind]
    issue = _global if op.operands[0].space == GLOBAL else _shared

    def run(thread: Thread, *operands: Any) -> Any:
        given = dict(zip(roles, operands))
        lanes, result = _lanes(thread, op, given), None
        if thread.timed:
            instruction = issue(stream, lanes, kind, mode)
            if signalling and lanes.active is None:
                signals.signal(stream, lanes, instruction)
            else:
                thread.batch.append(instruction)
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

    return Behaviour(run, suspends=signalling, takes_undefined=True)


def _measure_global(stream: Stream, lanes: Lanes, kind: str) -> tuple[Footprint, int]:
    """The footprint, and the address of the line that it is counted from. Most accesses repeat another's shape."""
    context, line, active = stream.context, stream.chip.l1_line, lanes.active
    origin = (lanes.start + int(lanes.elements.flat[0]) * lanes.width) // line * line
    addresses = lanes.elements * lanes.width + (lanes.start - origin)
    key = (addresses.tobytes(), active is None or active.tobytes(), addresses.shape, lanes.width, kind, stream.warps)
    if (found := context.footprint(key)) is None:
        found = global_footprint(addresses, active, lanes.width, kind, stream.warps, stream.chip)
        context.remember(key, addresses.nbytes, found)
    context.tallies.add(COALESCING, lanes.op.site, found)
    return found, origin


def _global(stream: Stream, lanes: Lanes, kind: str, mode: Mode) -> Instruction:
    found, origin = _measure_global(stream, lanes, kind)
    if kind == "atomic":
        queued = found._replace(turns=found.queue, least=min(found.queue, 1))
        stream.context.tallies.add(ATOMICS, lanes.op.site, queued)
    touched = Access(lanes.view.allocation, origin + found.low, found.pattern, mode)
    if kind == "store":
        warps.note_store(lanes, touched.address, origin + found.high)
    elif kind == "load":
        warps.check_load(stream, lanes, touched.address, origin + found.high)
    cost = _global_cost(stream, lanes, found, origin, kind)
    return Instruction(kind, lanes.op.site, LSU, cost, [touched])


def _lines(lanes: Lanes, found: Footprint, origin: int, line: int) -> set[int]:
    return set((found.lines + (first_line(lanes.view.allocation.memory) + origin // line)).tolist())


def _global_cost(stream: Stream, lanes: Lanes, found: Footprint, origin: int, kind: str, more: float = 0) -> Cost:
    """`more` is further cycles of the load/store unit."""
    chip, device, op = stream.chip, stream.context.device, lanes.op
    lines, queue = _lines(lanes, found, origin, chip.l1_line), found.queue
    cycles = found.requests * chip.l1_cycles + found.turns * chip.l1_line_cycles + more
    slots = found.requests * (1 + _ADDRESSING)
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
    stream.guard(lanes.thread, site, buffer, kind)
    elements, active, width = lanes.elements, lanes.active, lanes.width
    key = (elements.tobytes(), active is None or active.tobytes(), elements.shape, width, buffer, kind, stream.warps)
    if (found := context.footprint(key)) is None:
        layout, shape = context.layouts[buffer]
        physical = swizzled(elements, shape, layout, width, chip) * width + lanes.start
        found = shared_footprint(elements * width + lanes.start, physical, active, width, kind, stream.warps, chip)
        context.remember(key, elements.nbytes, found)
    context.tallies.add(ATOMICS if kind == "atomic" else BANKS, site, found)
    cycles, note = found.cycles + found.requests * chip.shared_pointer_cycles, ""
    if found.turns > found.least:
        note = "one address" if kind == "atomic" else "bank conflict"
    latency = chip.shared_latency * (kind != "store")
    cost = stream.shared_cost(2 * found.requests, cycles, latency=latency, note=note)
    return Instruction(kind, site, SMEM, cost, [Access(buffer, found.low, found.pattern, mode)])


def _whole_access(view: View, mode: Mode) -> Access:
    return Access(view.allocation, *view.footprint(), mode)


def _whole(stream: Stream, thread: Thread, op: Op, view: View, kind: str) -> None:
    """The compiler lays out an access to a whole buffer itself, a word to a lane and without conflicts."""
    stream.guard(thread, op.site, view.allocation, kind)
    chip, requests = stream.chip, ceil(view.layout.nbytes / WORD / stream.warps.lanes)
    cost = stream.shared_cost(requests, requests * chip.shared_cycles, latency=chip.shared_latency * (kind == "load"))
    thread.batch.append(Instruction(op.name, op.site, SMEM, cost, [_whole_access(view, _MODES[kind])]))


def read(op: Op, stream: Stream) -> Behaviour:
    finish, skipped = _finisher(op), blank(op.results[0])

    def run(thread: Thread, view: View) -> Any:
        if thread.timed:
            _whole(stream, thread, op, view, "load")
        return finish(Lanes(thread, op, view, None, None).load()) if thread.values else skipped

    return Behaviour(run)


def write(op: Op, stream: Stream) -> Behaviour:
    def run(thread: Thread, view: View, tile: Any) -> None:
        if thread.timed:
            _whole(stream, thread, op, view, "store")
        if thread.values:
            Lanes(thread, op, view, None, None).store(tile)

    return Behaviour(run, takes_undefined=True)


def fresh(op: Op, stream: Stream) -> Behaviour:
    def run(thread: Thread, view: View) -> None:
        stream.context.layouts[view.allocation] = op.attributes["layout"], view.shape
        residence, span = thread.state[Partition].residence, slice(view.base, view.base + view.layout.nbytes)
        residence.data[span], residence.origins[span] = 0, NEVER_WRITTEN

    return Behaviour(run)


def advance(op: Op, stream: Stream) -> Behaviour:
    def run(thread: Thread, view: View, offset: Any) -> View:
        thread.scalar_cycles += stream.chip.issue_scalar
        return View(view[0], view[1], view[2] + defined(thread, offset, op, "an address"), view[3])

    return Behaviour(run, takes_undefined=True)


def _group_flag(op: Op, pipe: str) -> Flag:
    return Flag("copy group", op.attributes["group"], pipe, ISSUE, f"the {pipe} copy")


def _await(op: Op, pipe: str) -> Instruction:
    return Instruction("wait", op.site, pipe, Cost(scalar=0, blocking=True), kind=Kind.BARRIER, hidden=True)


def await_(op: Op, stream: Stream) -> Behaviour:
    instruction = _await(op, op.attributes["pipe"])
    return Behaviour(lambda thread: thread.batch.append(instruction))


def copy(op: Op, stream: Stream) -> Behaviour:
    """By SME if the addresses allow. A pipelined loop otherwise prefetches through registers; any other copy waits."""
    chip, context, roles = stream.chip, stream.context, op.attributes["roles"]

    def by_sme(lanes: Lanes, found: Footprint, origin: int) -> Cost:
        lines, cycles = _lines(lanes, found, origin, chip.l1_line), found.blocks * chip.sme_cycles

        def transfer(thread: Thread, start: int) -> tuple[int, int]:
            sm = thread.state[Partition].sm
            end = sm.run(sm.sme, start, found.blocks, cycles)
            return end, max(end, context.device.read(start, lines)[0] if lines else end)

        return Cost(ceil(cycles), 0, stream.issuing(found.blocks), 0, transfer)

    def issue(thread: Thread, lanes: Lanes, buffer: View) -> str | None:
        found, origin = _measure_global(stream, lanes, "load")
        source = Access(lanes.view.allocation, origin + found.low, found.pattern, Mode.READ)
        pipe = SME if found.blocks else PREFETCH if op.attributes["prefetch"] else None
        if pipe is None:
            context.tallies.synchronous[op.site] = (
                f"SME needs a 2-D tile in blocks of {chip.sme_rows} rows of {chip.sme_row_bytes} contiguous bytes, "
                f"at a stride that is a multiple of {chip.sme_row_bytes}"
            )
            cost = _global_cost(stream, lanes, found, origin, "load")
            thread.batch += [Instruction("copy", op.site, LSU, cost, [source]), _await(op, LSU)]
            _whole(stream, thread, op, buffer, "store")
            return None
        stream.guard(thread, op.site, buffer.allocation, "store")
        if pipe == SME:
            cost = by_sme(lanes, found, origin)
        else:
            cost = _global_cost(stream, lanes, found, origin, "load", found.requests * chip.shared_cycles)
            cost = cost._replace(scalar=stream.issuing(found.requests * (2 + _ADDRESSING)), blocking=False)
        thread.batch += [
            Instruction("copy", op.site, pipe, cost, [source, _whole_access(buffer, Mode.WRITE)]),
            Instruction("commit", op.site, pipe, Cost(), (), Kind.SET, _group_flag(op, pipe), hidden=True),
        ]
        if pipe == SME and op.attributes["drains"]:
            context.tallies.synchronous[op.site] = "a run-time mask drains the queue, even if every lane is on"
            thread.batch.append(Instruction("drain", op.site, ISSUE, Cost(), kind=Kind.DRAIN, hidden=True))
            patch = stream.shared_cost(found.requests, found.requests * chip.shared_cycles)
            thread.batch.append(Instruction("patch", op.site, SMEM, patch, hidden=True))
        return pipe

    def run(thread: Thread, buffer: View, *operands: Any) -> None:
        given = dict(zip(roles[1:], operands))
        lanes = _lanes(thread, op, given)
        if thread.timed:
            thread.state[Partition].copies[op.attributes["group"]].append(issue(thread, lanes, buffer))
        if thread.values:
            Lanes(thread, op, buffer, None, None).store(lanes.load(given.get("other", 0)))

    return Behaviour(run, takes_undefined=True)


def copy_wait(op: Op, stream: Stream) -> Behaviour:
    waits = {
        pipe: Instruction("wait", op.site, ISSUE, Cost(), (), Kind.WAIT, _group_flag(op, pipe), hidden=True)
        for pipe in (SME, PREFETCH)
    }

    def run(thread: Thread) -> None:
        pending = thread.state[Partition].copies[op.attributes["group"]]
        for _ in range(len(pending) if op.attributes["all"] else min(len(pending), 1)):
            if pipe := pending.popleft():
                thread.batch.append(waits[pipe])

    return Behaviour(run)
