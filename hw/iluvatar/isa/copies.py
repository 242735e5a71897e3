"""Copies from global into shared memory, and the waits for them and for loads."""

from typing import Any

from tiletick.hw.iluvatar.chip import ISSUE, LSU, PREFETCH, SME, SMEM
from tiletick.hw.iluvatar.costs.addresses import Footprint
from tiletick.hw.iluvatar.isa.contents import Lanes
from tiletick.hw.iluvatar.isa.memory import LaneAccess, access_whole, log_access
from tiletick.hw.iluvatar.isa.requests import ADDRESSING, global_cost, measure_global, sme_cost
from tiletick.hw.iluvatar.isa.state import GpuOp, Partition, StreamContext
from tiletick.hw.iluvatar.remarks import COALESCING
from tiletick.sim.engine.operands import picker
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.ir.fields import Attribute, Mode, Operand, OptionalOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Access, Cost, Flag, Instruction, Kind, Late, access


def _group_flag(group: int, pipe: str) -> Flag:
    return Flag("copy group", group, pipe, ISSUE, f"the {pipe} copy")


def _await(op: Op, pipe: str) -> Instruction:
    return Instruction("wait", op.site, pipe, Cost(scalar=0, blocking=True), kind=Kind.BARRIER, hidden=True)


class AwaitLoads(GpuOp, name="await"):
    """Holds the warps until the loads on a pipe have landed."""

    pipe = Attribute[str]()

    def handler(self, stream: StreamContext) -> Handler:
        return Handler.issuing(_await(self, self.pipe))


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

    def _plan(
        self, stream: StreamContext, lanes: Lanes, buffer: View
    ) -> tuple[str | None, list[Instruction], Footprint]:
        """The pipe of the copy, or None if it is synchronous; its instructions; and its footprint."""
        chip, site, synchronous = stream.chip, self.site, stream.context.tallies.synchronous
        found, read = measure_global(stream, lanes, Mode.READ), lanes.view.allocation
        source = Access(read, found.low, found.pattern, Mode.READ)
        if found.blocks:
            pipe, cost = SME, sme_cost(stream, read, found)
        elif self.prefetches:
            cost = global_cost(stream, read, found, Mode.READ, found.requests * chip.shared_cycles)
            cost = cost._replace(scalar=stream.issuing(found.requests * (2 + ADDRESSING)), blocking=False)
            pipe = PREFETCH
        else:
            synchronous[site] = (
                f"SME needs a 2-D tile in blocks of {chip.sme_rows} rows of {chip.sme_row_bytes} contiguous bytes, "
                f"at a stride that is a multiple of {chip.sme_row_bytes}"
            )
            cost = global_cost(stream, read, found, Mode.READ)
            return None, [Instruction("copy", site, LSU, cost, [source], late=Late.SHIFT), _await(self, LSU)], found
        instructions = [
            Instruction("copy", site, pipe, cost, [source, access(buffer, Mode.WRITE)], late=Late.SHIFT),
            Instruction("commit", site, pipe, Cost(), (), Kind.SET, _group_flag(self.group_id, pipe), hidden=True),
        ]
        if pipe == SME and self.drains:
            synchronous[site] = "a run-time mask drains the queue, even if every lane is on"
            patch = stream.shared_cost(found.requests, found.requests * chip.shared_cycles)
            instructions.append(Instruction("drain", site, ISSUE, Cost(), kind=Kind.DRAIN, hidden=True))
            instructions.append(Instruction("patch", site, SMEM, patch, hidden=True))
        return pipe, instructions, found

    def handler(self, stream: StreamContext) -> Handler:
        context, memo, line, group = stream.context, stream.context.memo, stream.chip.l1_line, self.group_id
        locate, kind = self.locator(memo), AsyncCopy
        pick = picker(self, kind.buffer, kind.pointer, kind.offsets, kind.mask, kind.other)

        def issue(thread: Thread, lanes: Lanes, buffer: View) -> str | None:
            skew = lanes.address % line
            key = locate, lanes.addresses, lanes.view.allocation, skew, buffer
            pipe, instructions, found = memo.get(key) or memo.keep(key, self._plan(stream, lanes, buffer))
            context.tallies.add(COALESCING, self.site, found)
            if pipe:
                stream.guard(thread, self.site, buffer.allocation, Mode.WRITE)
            thread.batch += instructions
            thread.late.append(lanes.address - skew)
            if not pipe:
                access_whole(stream, thread, self, buffer, Mode.WRITE)
            return pipe

        def run(thread: Thread, *operands: Any) -> None:
            buffer, pointer, offsets, mask, other = pick(operands)
            lanes = locate(thread, pointer, offsets, mask)
            if thread.timed:
                thread.state[Partition].copies[group].append(issue(thread, lanes, buffer))
            else:
                stream.guard(thread, self.site, buffer.allocation, Mode.WRITE)
            log_access(stream, self, lanes, Mode.READ)
            if thread.values:
                Lanes(thread, self, buffer, None, None, memo).store(lanes.load(other))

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
