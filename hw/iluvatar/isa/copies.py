"""Copies from global into shared memory, and the waits for them and for loads."""

from math import ceil
from typing import Any

from tiletick.hw.iluvatar.chip import ISSUE, LSU, PREFETCH, SME, SMEM
from tiletick.hw.iluvatar.costs.addresses import Footprint
from tiletick.hw.iluvatar.isa.contents import Lanes
from tiletick.hw.iluvatar.isa.memory import (
    ADDRESSING,
    access_whole,
    global_cost,
    lanes_of,
    lines_of,
    log_access,
    measure_global,
    whole_access,
)
from tiletick.hw.iluvatar.isa.state import Partition, Stream
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Access, Cost, Flag, Instruction, Kind


def _group_flag(op: Op, pipe: str) -> Flag:
    return Flag("copy group", op.attributes["group"], pipe, ISSUE, f"the {pipe} copy")


def _await(op: Op, pipe: str) -> Instruction:
    return Instruction("wait", op.site, pipe, Cost(scalar=0, blocking=True), kind=Kind.BARRIER, hidden=True)


def await_(op: Op, stream: Stream) -> Handler:
    instruction = _await(op, op.attributes["pipe"])
    return Handler(lambda thread: thread.batch.append(instruction))


def copy(op: Op, stream: Stream) -> Handler:
    """By SME if the addresses allow. A pipelined loop otherwise prefetches through registers; any other copy waits."""
    chip, context, roles = stream.chip, stream.context, op.attributes["roles"]

    def by_sme(lanes: Lanes, found: Footprint, origin: int) -> Cost:
        lines, cycles = lines_of(lanes, found, origin, chip.l1_line), found.blocks * chip.sme_cycles

        def transfer(thread: Thread, start: int) -> tuple[int, int]:
            sm = thread.state[Partition].sm
            end = sm.run(sm.sme, start, found.blocks, cycles)
            return end, max(end, context.device.read(start, lines)[0] if lines else end)

        return Cost(ceil(cycles), 0, stream.issuing(found.blocks), 0, transfer)

    def issue(thread: Thread, lanes: Lanes, buffer: View) -> str | None:
        found, origin = measure_global(stream, lanes, "load")
        source = Access(lanes.view.allocation, origin + found.low, found.pattern, Mode.READ)
        pipe = SME if found.blocks else PREFETCH if op.attributes["prefetch"] else None
        if pipe is None:
            context.tallies.synchronous[op.site] = (
                f"SME needs a 2-D tile in blocks of {chip.sme_rows} rows of {chip.sme_row_bytes} contiguous bytes, "
                f"at a stride that is a multiple of {chip.sme_row_bytes}"
            )
            cost = global_cost(stream, lanes, found, origin, "load")
            thread.batch += [Instruction("copy", op.site, LSU, cost, [source]), _await(op, LSU)]
            access_whole(stream, thread, op, buffer, "store")
            return None
        stream.guard(thread, op.site, buffer.allocation, "store")
        if pipe == SME:
            cost = by_sme(lanes, found, origin)
        else:
            cost = global_cost(stream, lanes, found, origin, "load", found.requests * chip.shared_cycles)
            cost = cost._replace(scalar=stream.issuing(found.requests * (2 + ADDRESSING)), blocking=False)
        thread.batch += [
            Instruction("copy", op.site, pipe, cost, [source, whole_access(buffer, Mode.WRITE)]),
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
        lanes = lanes_of(thread, op, given)
        if thread.timed:
            thread.state[Partition].copies[op.attributes["group"]].append(issue(thread, lanes, buffer))
        else:
            stream.guard(thread, op.site, buffer.allocation, "store")
        log_access(stream, lanes, Mode.READ)
        if thread.values:
            Lanes(thread, op, buffer, None, None).store(lanes.load(given.get("other", 0)))

    return Handler(run, takes_undefined=True)


def copy_wait(op: Op, stream: Stream) -> Handler:
    waits = {
        pipe: Instruction("wait", op.site, ISSUE, Cost(), (), Kind.WAIT, _group_flag(op, pipe), hidden=True)
        for pipe in (SME, PREFETCH)
    }

    def run(thread: Thread) -> None:
        pending = thread.state[Partition].copies[op.attributes["group"]]
        for _ in range(len(pending) if op.attributes["all"] else min(len(pending), 1)):
            if pipe := pending.popleft():
                thread.batch.append(waits[pipe])

    return Handler(run)
