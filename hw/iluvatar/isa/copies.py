"""Copies from global into shared memory, and the waits for them and for loads."""

from math import ceil
from typing import Any

from tiletick.hw.iluvatar.chip import ISSUE, LSU, PREFETCH, SME, SMEM
from tiletick.hw.iluvatar.costs.addresses import Footprint
from tiletick.hw.iluvatar.costs.units import UnitKind
from tiletick.hw.iluvatar.isa.contents import Lanes
from tiletick.hw.iluvatar.isa.memory import LaneAccess, access_whole, log_access
from tiletick.hw.iluvatar.isa.requests import ADDRESSING, global_cost, lines_of, measure_global
from tiletick.hw.iluvatar.isa.state import GpuOp, Partition, StreamContext
from tiletick.sim.engine.operands import picker
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Access, Cost, Flag, Instruction, Kind, access


def _group_flag(group: int, pipe: str) -> Flag:
    return Flag("copy group", group, pipe, ISSUE, f"the {pipe} copy")


def _await(op: Op, pipe: str) -> Instruction:
    return Instruction("wait", op.site, pipe, Cost(scalar=0, blocking=True), kind=Kind.BARRIER, hidden=True)


class AwaitLoads(GpuOp, name="await"):
    """Holds the warps until the loads on a pipe have landed."""

    pipe = Attribute[str]()

    def handler(self, stream: StreamContext) -> Handler:
        instruction = _await(self, self.pipe)
        return Handler(lambda thread: thread.batch.append(instruction))


class AsyncCopy(LaneAccess, name="copy"):
    """Starts a copy into a shared buffer, and commits it to its group. It goes by SME if the addresses allow."""

    mode = Mode.READ
    buffer = Operand(Mode.WRITE)
    pointer = Operand(mode)
    offsets = OptionalOperand(data=True)
    mask = OptionalOperand(data=True)
    other = OptionalOperand(data=True)
    group_id = Attribute[int]()
    prefetches = Attribute[bool]()
    """It is part of a pipelined loop, and without SME goes through registers. Any other copy would then wait."""
    drains = Attribute(False)
    """Its mask is not known when compiling, so the queue is drained before the masked lanes are patched."""

    def handler(self, stream: StreamContext) -> Handler:
        chip, context, group, drains = stream.chip, stream.context, self.group_id, self.drains
        fallback = PREFETCH if self.prefetches else None
        locate, pick = self.locator(), picker(self, AsyncCopy.buffer, AsyncCopy.other)

        def by_sme(lanes: Lanes, found: Footprint, origin: int) -> Cost:
            lines, cycles = lines_of(lanes, found, origin, chip.l1_line), found.blocks * chip.sme_cycles

            def transfer(thread: Thread, start: int) -> tuple[int, int]:
                sm = thread.state[Partition].sm
                end = sm.run(UnitKind.SME, start, found.blocks, cycles)
                return end, max(end, context.device.read(start, lines)[0] if lines else end)

            return Cost(ceil(cycles), 0, stream.issuing(found.blocks), 0, transfer)

        def issue(thread: Thread, lanes: Lanes, buffer: View) -> str | None:
            found, origin = measure_global(stream, lanes, Mode.READ)
            source = Access(lanes.view.allocation, origin + found.low, found.pattern, Mode.READ)
            pipe = SME if found.blocks else fallback
            if pipe is None:
                context.tallies.synchronous[self.site] = (
                    f"SME needs a 2-D tile in blocks of {chip.sme_rows} rows of {chip.sme_row_bytes} contiguous bytes, "
                    f"at a stride that is a multiple of {chip.sme_row_bytes}"
                )
                cost = global_cost(stream, lanes, found, origin, Mode.READ)
                thread.batch += [Instruction("copy", self.site, LSU, cost, [source]), _await(self, LSU)]
                access_whole(stream, thread, self, buffer, Mode.WRITE)
                return None
            stream.guard(thread, self.site, buffer.allocation, Mode.WRITE)
            if pipe == SME:
                cost = by_sme(lanes, found, origin)
            else:
                cost = global_cost(stream, lanes, found, origin, Mode.READ, found.requests * chip.shared_cycles)
                cost = cost._replace(scalar=stream.issuing(found.requests * (2 + ADDRESSING)), blocking=False)
            thread.batch += [
                Instruction("copy", self.site, pipe, cost, [source, access(buffer, Mode.WRITE)]),
                Instruction("commit", self.site, pipe, Cost(), (), Kind.SET, _group_flag(group, pipe), hidden=True),
            ]
            if pipe == SME and drains:
                context.tallies.synchronous[self.site] = "a run-time mask drains the queue, even if every lane is on"
                thread.batch.append(Instruction("drain", self.site, ISSUE, Cost(), kind=Kind.DRAIN, hidden=True))
                patch = stream.shared_cost(found.requests, found.requests * chip.shared_cycles)
                thread.batch.append(Instruction("patch", self.site, SMEM, patch, hidden=True))
            return pipe

        def run(thread: Thread, *operands: Any) -> None:
            lanes, (buffer, other) = locate(thread, operands), pick(operands)
            if thread.timed:
                thread.state[Partition].copies[group].append(issue(thread, lanes, buffer))
            else:
                stream.guard(thread, self.site, buffer.allocation, Mode.WRITE)
            log_access(stream, self, lanes, Mode.READ)
            if thread.values:
                Lanes(thread, self, buffer, None, None).store(lanes.load(other))

        return Handler(run, takes_undefined=True)


class CopyWait(GpuOp, name="copy_wait"):
    """Waits for the oldest pending copy of a group, or for all of them."""

    group_id = Attribute[int]()
    takes_all = Attribute[bool]()

    def handler(self, stream: StreamContext) -> Handler:
        group, takes_all = self.group_id, self.takes_all
        waits = {
            pipe: Instruction("wait", self.site, ISSUE, Cost(), (), Kind.WAIT, _group_flag(group, pipe), hidden=True)
            for pipe in (SME, PREFETCH)
        }

        def run(thread: Thread) -> None:
            pending = thread.state[Partition].copies[group]
            for _ in range(len(pending) if takes_all else min(len(pending), 1)):
                if pipe := pending.popleft():
                    thread.batch.append(waits[pipe])

        return Handler(run)
