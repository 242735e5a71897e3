"""What the three streams have in common: scalars, control flow, and the two ends of each circular buffer."""

from collections.abc import Iterator, Sequence
from collections.abc import Mapping as Table
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tiletick.hw.spatial.isa.blocks import TileAccess, TileAtomic, TileLoad, TileStore
from tiletick.hw.spatial.isa.buffers import ClaimSlot, PassSlots
from tiletick.hw.spatial.isa.compute import ScalarLoad
from tiletick.hw.spatial.isa.context import L1
from tiletick.hw.spatial.lowering.mapping import OWN, Fetch, Mapping
from tiletick.hw.spatial.lowering.problem import HoistLoop, Problem
from tiletick.hw.spatial.lowering.schedule import crossed
from tiletick.hw.spatial.lowering.slicing import Slices, handed_over
from tiletick.hw.spatial.lowering.storage import Area, L1Plan, stored
from tiletick.sim.dtypes import I1, I64, U8
from tiletick.sim.ir import arith
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.control import ConditionOp, ForOp, IfOp, RegionOp, WhileOp, YieldOp
from tiletick.sim.ir.positions import SubCount, SubIndex
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import ByteView, Dim, Offset, Reinterpret, Retype, Stride
from tiletick.sim.tile.addresses.blocks import BlockAtomic, BlockLoad, BlockStore
from tiletick.sim.tile.memory_ops import Advance
from tiletick.sim.tile.program_ops import NumPrograms, ProgramId

_MAIL_SLOTS = 4
_ACCESSES: dict[type[Op], type[TileAccess]] = {BlockLoad: TileLoad, BlockStore: TileStore, BlockAtomic: TileAtomic}


@dataclass(eq=False)
class Design:
    """What a core's streams agree on."""

    problem: Problem
    mapping: Mapping
    storage: L1Plan
    pooled: bool
    """Transfers share circular buffers, at the price of a copy, because a core has too few or they do not fit."""

    def fetch(self, op: Op) -> Fetch:
        loads = self.problem.outline.loads
        return self.mapping.loads[loads.index(op)] if op in loads else Fetch(depth=self.mapping.store_depth)

    def home(self, op: Op) -> str:
        return self.problem.stream(self.mapping, op)

    def is_pooled(self, op: Op) -> bool:
        return self.pooled and self.fetch(op).source == OWN and not self.fetch(op).hoist

    def replies(self, op: Op) -> bool:
        return isinstance(op, BlockLoad) or any(map(self.problem.outline.users.get, op.results))

    def reply(self, op: Op) -> tuple[Area, BufferType]:
        """The circular buffer that brings a transfer's result, and how that lies in a slot."""
        fetch, kind = self.fetch(op), stored(op.results[0])
        kept = self.problem.kept(self.mapping.placement, op, fetch) if fetch.hoist else 1
        return self._ring(op, "in", kept + fetch.depth - 1, kind.nbytes), kind

    def request(self, op: Op) -> tuple[Area, dict[int, tuple[int, BufferType]]]:
        """The circular buffer that takes operands to a transfer, and where in a slot each lies."""
        size, fields = 0, {}
        for position in handed_over(op):
            whole = self.problem.outline.accesses[op].shape if position in op.positions(BlockStore.value.role) else ()
            kind = stored(op.operands[position], whole)
            fields[position] = size, kind
            size += self.storage.aligned(kind.nbytes)
        return self._ring(op, "out", self.mapping.store_depth, size), fields

    def _ring(self, op: Op, way: str, slots: int, size: int) -> Area:
        if self.is_pooled(op):
            home = self.home(op)
            return self.storage.ring((home, way), f"{home}_{way}", op.site, self.mapping.store_depth, size)
        return self.storage.ring((op, way), f"{self.problem.outline.names[op]}_{way}", op.site, slots, size)

    def mailbox(self, stream: str, op: Op) -> Area:
        return self.storage.ring((stream, "scalars"), f"{stream}_scalars", op.site, _MAIL_SLOTS, 8)


class Stay(NamedTuple):
    """The fields of `schedule.Residence`, for one core in one wave. The defaults suit a load that is not kept."""

    fresh: Index = 1
    last: Index = 1
    ahead: Index = 0


class BroadcastGroup(NamedTuple):
    """A core's part in the broadcast of one load."""

    sends: Value
    sender: Sequence[Value]
    """Its x and y."""
    corners: Sequence[Value]
    """Of the rectangle: x, y, x_end and y_end."""


class Arguments(NamedTuple):
    """What the host tells a core about one wave."""

    ids: Sequence[Value]
    residences: Table[Op, Stay]
    groups: Table[Op, BroadcastGroup]


class Emitter:
    def __init__(self, stream: str, design: Design, slices: Slices, code: OpBuilder, arguments: Arguments) -> None:
        self.stream, self.design, self.slices, self.code, self.arguments = stream, design, slices, code, arguments
        self.outline, self.storage = design.problem.outline, design.storage
        self.values: dict[Value, Value] = {value: value for value in self.outline.body.arguments}

    def block(self, block: Block) -> None:
        *ops, last = block.ops
        for op in ops:
            self.code.site = op.site
            if op in self.slices.ops[self.stream]:
                self.op(op)
        self.leave(last)
        if isinstance(last, ConditionOp):
            self.code.create(ConditionOp, {"condition": self.values[last.condition], "passed": self._passed(last)})
        elif last in self.outline.passes:
            self.code.create(YieldOp, self._passed(last))

    def op(self, op: Op) -> None:
        raise NotImplementedError

    def leave(self, last: Op) -> None:
        """Called before a block's exit."""

    def needs(self, value: Value) -> bool:
        return self.outline.variables.get(value, value) in self.slices.values[self.stream]

    def scalar(self, op: Op) -> None:
        code, (result,) = self.code, op.results
        operands, kind = [self.values[value] for value in op.operands], result.type
        if isinstance(kind, BufferType) and (space := next((x.space for x in operands[:1]), None)):
            kind = kind._replace(space=space)
        if isinstance(op, ProgramId):
            made = self.arguments.ids[op.axis]
        elif isinstance(op, NumPrograms):
            made = code.constant(self.design.problem.launch.grid[op.axis], result.dtype)
        elif isinstance(op, SubIndex | SubCount):
            made = code.constant(1 if isinstance(op, SubCount) else 0, result.dtype)
        elif isinstance(op, Advance):
            pointer, axes = self.values[op.pointer], range(len(result.sizes))
            extents = [code.emit(query, [pointer, axis], I64) for query in (Dim, Stride) for axis in axes]
            offset = code.add(code.emit(Offset, [pointer], I64), self.values[op.offset])
            made = code.emit(Reinterpret, [pointer, offset, *extents], kind)
        elif isinstance(op, Retype) and not result.sizes:
            made = code.emit(ByteView, [self.values[op.source], 0], kind)
        else:
            made = code.emit(type(op), operands, kind, **op.attributes)
            made.name = result.name
        self.values[result] = made

    def control(self, op: RegionOp) -> None:
        """Of what it passes on, only the scalars that this stream needs are left."""
        code, initial, results = self.code, self._passed(op), self._kept(op.results)
        copy: Op
        if isinstance(op, ForOp):
            bounds = [self.values[value] for value in op.bounds]
            (index,), arguments = self._fresh([op.index]), self._fresh(self._kept(op.arguments))
            body = self._copy(op.body, ForOp.new_body(index, arguments).arguments)
            copy = ForOp.of(code.site, bounds, body, initial, self._fresh(results))
        elif isinstance(op, WhileOp):
            test, body = (self._copy(block, self._fresh(self._kept(block.arguments))) for block in (op.test, op.body))
            copy = WhileOp.of(code.site, test, body, initial, self._fresh(results))
        else:
            assert isinstance(op, IfOp)
            then, otherwise = self._copy(op.then_block), op.else_block and self._copy(op.else_block)
            copy = IfOp.of(code.site, self.values[op.condition], then, otherwise, self._fresh(results))
        code.ops.append(copy)

    def _copy(self, block: Block, arguments: Sequence[Value] = ()) -> Block:
        with self.code.region(arguments) as region:
            self.block(block)
        return region.entry

    def _kept(self, values: Sequence[Value]) -> list[Value]:
        return [value for value in values if not value.shape and self.needs(value)]

    def _passed(self, op: Op) -> list[Value]:
        return [self.values[value] for value, variable in self.outline.passes[op] if self._kept([variable])]

    def _fresh(self, values: Sequence[Value]) -> list[Value]:
        self.values.update({value: replace(value) for value in values})
        return [self.values[value] for value in values]

    def own_loops(self, load: Op) -> list[tuple[HoistLoop, Index]]:
        """The kernel's loops that a load is hoisted over, innermost first, and the trip that each is in."""
        code, found = self.code, []
        for loop in crossed(self.design.problem, self.design.mapping, load) if self.design.fetch(load).hoist else ():
            if isinstance(own := loop.which, ForOp):
                lower, step, index = self.values[own.lower], self.values[own.step], self.values[own.index]
                found.append((loop, code.divide(code.subtract(index, lower), step)))
        return found

    @contextmanager
    def when(self, condition: Index) -> Iterator[None]:
        if isinstance(condition, int):
            yield
            return
        with self.code.region() as region:
            yield
        self.code.create(IfOp, [condition], (), region)

    def both(self, a: Index, b: Index) -> Index:
        return b if a == 1 else a if b == 1 else self.code.emit(arith.AndI, (a, b), I1)

    def slot(self, kind: type[ClaimSlot], ring: Area, ahead: Index = 0) -> Value:
        return self.code.emit(kind, [ring.view(self.stream), ahead], BufferType(U8, (None,), L1))

    def field(self, slot: Value, kind: BufferType, shift: int = 0) -> Value:
        return self.code.emit(ByteView, [slot, shift, *kind.sizes], kind)

    def release(self, kind: type[PassSlots], ring: Area) -> None:
        self.code.create(kind, [ring.view(self.stream)])

    def scalar_from(self, view: Value, value: Value) -> None:
        self.code.create(ScalarLoad, [view], self._fresh([value]))

    def access(self, op: Op, given: Table[int, Value], result: Value | None, **attributes: Any) -> None:
        """The block op itself. `given` are the operands that lie in L1, and `result` is where its own goes."""
        operands = [given[n] if n in given else self.values[value] for n, value in enumerate(op.operands)]
        groups = {role: [operands[position] for position in op.positions(role)] for role in op.groups()}
        indirect = not self.outline.accesses[op].is_regular
        self.code.ops.append(
            _ACCESSES[type(op)].build(op.site, {**groups, "dst": result}, tile_op=op, indirect=indirect, **attributes)
        )
