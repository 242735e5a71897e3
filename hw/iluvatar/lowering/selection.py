"""From a tile program to a machine program of the same shape. Scalars stay scalar ops."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from tiletick.hw.iluvatar.chip import Chip
from tiletick.hw.iluvatar.costs.arithmetic import Surroundings, Work, work_of
from tiletick.hw.iluvatar.costs.warps import Warps
from tiletick.hw.iluvatar.isa import blocks, copies, lanes, memory, pipes, signals
from tiletick.hw.iluvatar.isa.state import GpuOp
from tiletick.hw.iluvatar.tile_ops import LOADS, DotOperand, is_signal, warps_by_region
from tiletick.sim.dtypes import I32
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import Constant, ValueOp
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import ControlOp, ExitOp, RegionOp, WhileOp, yielded
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.positions import BlockIndex
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import all_blocks, inside
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Allocate
from tiletick.sim.tile import program_ops
from tiletick.sim.tile.memory_ops import Access, Advance, Alloc, Atomic, Load, Read, Store, Write
from tiletick.sim.tile.value_ops import Gather

_MAX_FOLDED_ELEMENTS = 1 << 16

# The tile ops whose machine op takes the same operands and attributes.
_ALIKE: dict[type[Op], type[GpuOp]] = {
    Read: memory.ReadBuffer,
    Write: memory.WriteBuffer,
    Advance: memory.AdvancePointer,
    program_ops.Barrier: blocks.WarpBarrier,
    program_ops.PipeAcquire: pipes.RingAcquire,
    program_ops.PipeCommit: pipes.RingCommit,
    program_ops.PipeRelease: pipes.RingRelease,
}
# Those whose machine op takes the same operands, and keeps the tile op.
_WRAPPED: dict[type[Op], type[GpuOp]] = {
    Store: memory.LaneStore,
    program_ops.Pipe: pipes.NewRing,
    program_ops.Print: lanes.PrintTiles,
    program_ops.Assert: lanes.AssertTile,
}


def _control_slice(body: Region, def_use: DefUse) -> set[Value]:
    """What addresses, masks and branches are made from."""
    seeds: list[Value] = []
    for op in body.walk():
        if isinstance(op, Gather):
            seeds.append(op.indices)
        elif isinstance(op, ControlOp):
            seeds += op.control_operands
        elif isinstance(op, Access | copies.AsyncCopy):
            seeds += filter(None, (op.pointer, op.offsets, op.mask))
            seeds += [op.buffer] if isinstance(op, copies.AsyncCopy) else []
        elif not isinstance(op, ValueOp):
            seeds += (value for value in op.operands if value not in op.data_operands())
    return reachable(seeds, def_use.sources)


def _spinning(body: Region, def_use: DefUse) -> set[Op]:
    """The polls whose `while` does nothing else, so that it can only go on once the word has changed."""
    polls: set[Op] = set()
    for loop in (op for op in body.walk() if isinstance(op, WhileOp)):
        idle = WhileOp | ExitOp | program_ops.Barrier | copies.AwaitLoads | blocks.Meet
        acting = [op for op in inside(loop) if not (op.pure or isinstance(op, idle))]
        if len(acting) == 1 and is_signal(poll := acting[0]):
            carried = set(loop.test.arguments)
            # What is carried on must come from the poll alone. A count of tries, say, could end the loop by itself.
            cut = {value: given for value, given in def_use.sources.items() if value not in carried}
            if carried.isdisjoint(reachable([*yielded(loop.body), *poll.operands], cut)):
                polls.add(poll)
    return polls


class Selection:
    def __init__(
        self, body: Region, def_use: DefUse, chip: Chip, grid: Sequence[int], addresses: Mapping[Value, int]
    ) -> None:
        self._body, self._users, self._chip, self._grid, self._addresses = body, def_use.users, chip, grid, addresses
        self._control, self._spinning = _control_slice(body, def_use), _spinning(body, def_use)
        self._known: dict[Value, Any] = {}
        self._code = OpBuilder()
        self.needs_values = any(op.results[0] in self._control for op in body.walk() if isinstance(op, LOADS))
        """Whether an address or a branch depends on what memory holds."""
        self.scratch_bytes = 0
        """The most shared memory that one op borrows."""

    def run(self, warps: int) -> Region:
        machine = self._region(self._body, warps)
        users = DefUse(machine).users
        for block in all_blocks(machine.entry):
            block.ops = [op for op in block.ops if not isinstance(op, lanes.KnownTile) or users[op.results[0]]]
        after_pass("select_instructions", machine)
        return machine

    def _region(self, region: Region, warps: int) -> Region:
        """The tile ops of one source line are issued together, after the last of them."""
        around = Surroundings(Warps(warps, self._chip.sm_lanes), self._chip, self._users, self._known)
        line: dict[Op, Work] = {}
        with self._code.region(region.entry.arguments) as selected:
            for op in region.entry.ops:
                if isinstance(op, ValueOp) and any(value.shape for value in (*op.operands, *op.results)):
                    if line and op.site[:2] != next(iter(line)).site[:2]:
                        self._issue(line)
                    line[op] = work_of(op, around)
                    self.scratch_bytes = max(self.scratch_bytes, line[op].scratch)
                    self._on_tiles(op)
                    continue
                if not (op.pure or isinstance(op, blocks.Meet)):
                    self._issue(line)
                self._other(op, warps)
            self._issue(line)
        return selected

    def _issue(self, line: dict[Op, Work]) -> None:
        """Empties `line`. The instructions are named after its costliest op."""
        if (work := sum(line.values(), Work())).instructions:
            op = max(line, key=lambda op: line[op].instructions)
            self._code.ops.append(lanes.Issue.build(op.site, label=op.source_call or op.name, work=work))
        line.clear()

    def _fold(self, op: ValueOp) -> None:
        is_small = len(op.results) == 1 and prod(op.result.shape) <= _MAX_FOLDED_ELEMENTS
        if is_small and not isinstance(op, DotOperand) and all(value in self._known for value in op.operands):
            with suppress(IndexError), np.errstate(all="ignore"):  # it is a fault only if the op is reached
                self._known[op.result] = op.array_function()(*(self._known[value] for value in op.operands))

    def _on_tiles(self, op: ValueOp) -> None:
        self._fold(op)
        self._code.site = op.site
        if op.result in self._known and op.result.shape and not isinstance(op, Gather):
            self._code.create(lanes.KnownTile, (), op.results, value=self._known[op.result])
        else:
            is_control = not self._control.isdisjoint(op.results)
            self._code.create(lanes.TileCompute, op.operands, op.results, tile_op=op, is_control=is_control)

    def _other(self, op: Op, warps: int) -> None:
        code = self._code
        code.site = op.site

        def select(kind: type[GpuOp], results: Sequence[Value] = op.results, /, **attributes: Any) -> None:
            code.create(kind, op.groups(), results, **attributes)

        if is_signal(op):
            code.create(signals.CatchUp, {"pointer": op.pointer, "offsets": op.offsets}, spins=op in self._spinning)
        match op:
            case RegionOp():
                regions = list(map(self._region, op.regions, warps_by_region(op, warps)))
                code.ops.append(replace(op, regions=regions))
            case program_ops.ProgramId() | program_ops.NumPrograms():
                self._position(op)
            case Alloc():
                self._alloc(op)
            case Load():
                select(memory.LaneLoad, tile_op=op, volatile=op.volatile)
            case Atomic():
                (old,) = op.results
                broadcasts = not old.shape and bool(self._users[old])
                select(memory.LaneAtomic, tile_op=op, kind=op.kind, semantics=op.semantics, broadcasts=broadcasts)
            case program_ops.PipeClose():  # it takes the slot first, as any writer does
                select(pipes.RingAcquire)
                select(pipes.RingClose)
            case program_ops.PipeWait():  # the tag is read once the wait is over
                select(pipes.RingWait, (), reader=op.reader)
                select(pipes.RingClosed)
            case program_ops.CoreBarrier() if op.mode != "all_sub_vector":
                select(blocks.GridBarrier, id=op.id)
            case (
                program_ops.CoreBarrier() | program_ops.CoreFlag()
            ):  # Ascend's, between a block's cores. Here the same warps do all parts
                select(blocks.WarpBarrier)
            case _ if type(op) in _ALIKE:
                select(_ALIKE[type(op)], **op.attributes)
            case _ if type(op) in _WRAPPED:
                select(_WRAPPED[type(op)], tile_op=op)
            case _:
                if isinstance(op, ValueOp):
                    self._fold(op)
                if isinstance(op, copies.AsyncCopy):
                    op.drains = op.mask is not None and op.mask not in self._known
                code.ops.append(op)

    def _position(self, op: program_ops.ProgramId | program_ops.NumPrograms) -> None:
        """Blocks are numbered with x fastest, which is the order in which a GPU starts them."""
        code, size = self._code, self._grid[op.axis]
        if isinstance(op, program_ops.NumPrograms):
            code.create(Constant, (), op.results, value=size)
            return
        along = code.binary(arith.DivSI, code.emit(BlockIndex, (), I32), prod(self._grid[: op.axis]))
        code.create(arith.RemSI, [along, code.constant(size, I32)], op.results)

    def _alloc(self, op: Alloc) -> None:
        (buffer,) = op.results
        buffer.name = buffer.name or f"the buffer of line {op.site.line}"
        self._code.create(Allocate, [self._addresses[buffer], *buffer.sizes], [buffer])
        self._code.create(memory.Fresh, [buffer], layout=op.layout)
