"""What the three streams have in common: scalars, control flow, and the two ends of each circular buffer."""

from collections.abc import Iterator, Sequence
from collections.abc import Mapping as Table
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tiletick.hw.spatial.isa.context import L1
from tiletick.hw.spatial.lowering.mapping import OWN, Fetch, Mapping
from tiletick.hw.spatial.lowering.problem import Loop, Problem
from tiletick.hw.spatial.lowering.schedule import crossed
from tiletick.hw.spatial.lowering.slicing import Slices, handed_over
from tiletick.hw.spatial.lowering.storage import Area, Storage, stored
from tiletick.sim.dtypes import I1, I64, U8
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.legacy import legacy_op
from tiletick.sim.tile.addresses import Index, OpBuilder

_MAIL_SLOTS = 4


@dataclass(eq=False)
class Design:
    """What a core's streams agree on."""

    problem: Problem
    mapping: Mapping
    storage: Storage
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
        return op.name == "block_load" or any(map(self.problem.outline.users.get, op.results))

    def reply(self, op: Op) -> tuple[Area, BufferType]:
        """The circular buffer that brings a transfer's result, and how that lies in a slot."""
        fetch, kind = self.fetch(op), stored(op.results[0])
        kept = self.problem.kept(self.mapping.placement, op, fetch) if fetch.hoist else 1
        return self._ring(op, "in", kept + fetch.depth - 1, kind.nbytes), kind

    def request(self, op: Op) -> tuple[Area, dict[int, tuple[int, BufferType]]]:
        """The circular buffer that takes operands to a transfer, and where in a slot each lies."""
        size, fields = 0, {}
        for position in handed_over(op):
            whole = self.problem.outline.accesses[op].shape if op.roles[position] == "value" else ()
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
        return self.storage.ring(stream, f"{stream}_scalars", op.site, _MAIL_SLOTS, 8)


class Arguments(NamedTuple):
    """What the host tells a core about one wave."""

    ids: Sequence[Value]
    residences: Table[Op, Sequence[Value]]
    """The fields of `schedule.Residence`."""
    groups: Table[Op, Sequence[Value]]
    """For each broadcast: whether this core sends, the sender's x and y, and the corners of the rectangle."""


class Emitter:
    def __init__(self, stream: str, design: Design, slices: Slices, code: OpBuilder, arguments: Arguments) -> None:
        self.stream, self.design, self.slices, self.code, self.arguments = stream, design, slices, code, arguments
        self.outline, self.storage = design.problem.outline, design.storage
        self.values: dict[Value, Value] = {value: value for value in self.outline.body.arguments}
        self._bounds: dict[Op, list[Value]] = {}

    def block(self, block: Block) -> None:
        *ops, last = block.ops
        for op in ops:
            self.code.site = op.site
            if op in self.slices.ops[self.stream]:
                self.op(op)
        self.leave(last)
        if last in self.outline.passes:
            condition = [self.values[last.operands[0]]] if last.name == "condition" else []
            self.code.create(last.name, [*condition, *self._passed(last)])

    def op(self, op: Op) -> None:
        raise NotImplementedError

    def leave(self, last: Op) -> None:
        """Called before a block's exit."""

    def needs(self, value: Value) -> bool:
        return self.outline.variables.get(value, value) in self.slices.values[self.stream]

    def scalar(self, op: Op) -> None:
        code, (result,) = self.code, op.results
        operands, kind = [self.values[value] for value in op.operands], result.type
        kind = (
            kind._replace(space=operands[0].space or L1) if isinstance(kind, BufferType) and operands[0].space else kind
        )
        if op.name == "program_id":
            made = self.arguments.ids[op.attributes["axis"]]
        elif op.name == "num_programs":
            made = code.constant(self.design.problem.launch.grid[op.attributes["axis"]], result.dtype)
        elif op.name in ("sub_index", "sub_count"):
            made = code.constant(op.name == "sub_count", result.dtype)
        elif op.name == "advance" and isinstance(kind, BufferType):
            sizes = [
                code.emit(name, [operands[0], n], I64) for name in ("dim", "stride") for n in range(len(kind.shape))
            ]
            offset = code.add(code.emit("offset", operands[:1], I64), operands[1])
            made = code.emit("reinterpret", [operands[0], offset, *sizes], kind)
        elif op.name == "retype" and isinstance(kind, BufferType) and not kind.shape:
            made = code.emit("byte_view", [operands[0], 0], kind)
        else:
            made = code.emit(op.name, operands, kind, **op.attributes)
            made.name = result.name
        self.values[result] = made

    def control(self, op: Op) -> None:
        """Of what it passes on, only the scalars that this stream needs are left."""
        code = self.code
        bounds = self._bounds[op] = [self.values[v] for v in op.operands[: {"for": 3, "if": 1, "while": 0}[op.name]]]
        operands, regions = [*bounds, *self._passed(op)], list[Region]()
        for region in op.regions:
            counter = self._fresh(region.entry.arguments[:1]) if op.name == "for" else []
            with code.region([*counter, *self._fresh(self._kept(region.entry.arguments[len(counter) :]))]) as inner:
                self.block(region.entry)
            regions.append(inner)
        code.create(op.name, operands, self._fresh(self._kept(op.results)), *regions)

    def _kept(self, values: Sequence[Value]) -> list[Value]:
        return [value for value in values if not value.shape and self.needs(value)]

    def _passed(self, op: Op) -> list[Value]:
        return [self.values[value] for value, variable in self.outline.passes[op] if self._kept([variable])]

    def _fresh(self, values: Sequence[Value]) -> list[Value]:
        self.values.update({value: replace(value) for value in values})
        return [self.values[value] for value in values]

    def own_loops(self, load: Op) -> list[tuple[Loop, Index]]:
        """The kernel's loops that a load is hoisted over, innermost first, and the trip that each is in."""
        code, found = self.code, []
        for loop in crossed(self.design.problem, self.design.mapping, load) if self.design.fetch(load).hoist else ():
            if isinstance(loop.which, Op):
                lower, _, step = self._bounds[loop.which]
                index = self.values[loop.which.regions[0].entry.arguments[0]]
                found.append((loop, code.divide(code.subtract(index, lower), step)))
        return found

    @contextmanager
    def when(self, condition: Index) -> Iterator[None]:
        if isinstance(condition, int):
            yield
            return
        with self.code.region() as region:
            yield
        self.code.create("if", [condition], (), region)

    def both(self, a: Index, b: Index) -> Index:
        return b if a == 1 else a if b == 1 else self.code.emit("andi", (a, b), I1)

    def slot(self, name: str, ring: Area, ahead: Index = 0) -> Value:
        return self.code.emit(name, [ring.view(self.stream), ahead], BufferType(U8, (None,), L1))

    def field(self, slot: Value, kind: BufferType, shift: int = 0) -> Value:
        return self.code.emit("byte_view", [slot, shift, *kind.sizes], kind)

    def release(self, name: str, ring: Area) -> None:
        self.code.create(name, [ring.view(self.stream)])

    def scalar_from(self, view: Value, value: Value) -> None:
        self.code.create("scalar_load", {"memref": view}, self._fresh([value]))

    def access(self, op: Op, given: Table[int, Value], result: Value | None, **attributes: Any) -> None:
        """The block op itself. `given` are the operands that lie in L1, and `result` is where its own goes."""
        operands = [given[n] if n in given else self.values[value] for n, value in enumerate(op.operands)]
        roles = list(op.roles)
        if result is not None:
            operands, roles = [*operands, result], [*roles, "dst"]
        attributes |= {"indirect": not self.outline.accesses[op].is_regular, **op.attributes}
        self.code.ops.append(legacy_op(op.name, op.site, operands, (), attributes, roles))
