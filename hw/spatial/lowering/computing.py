"""The compute stream. A loaded tile is used in its slot, and a stored one is computed into its slot where it can be."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from tiletick.hw.spatial.isa.buffers import PopSlots, PushSlots, ReserveSlot, WaitSlot
from tiletick.hw.spatial.isa.compute import Compute, Fresh, ScalarStore
from tiletick.hw.spatial.isa.context import L1
from tiletick.hw.spatial.isa.host import AssertTile, PrintTiles
from tiletick.hw.spatial.lowering.emitter import Emitter, Stay
from tiletick.hw.spatial.lowering.slicing import handed_over, is_scalar
from tiletick.hw.spatial.lowering.storage import Area, stored
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import ValueOp
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.control import RegionOp
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Permute
from tiletick.sim.tile.addresses.blocks import BlockAtomic, BlockOp
from tiletick.sim.tile.memory_ops import Alloc, Read, Write
from tiletick.sim.tile.program_ops import Assert, Print
from tiletick.sim.tile.value_ops import Dot, Reshape, Transpose


class _HeldSlot(NamedTuple):
    """A slot whose tile is in use."""

    load: Op
    block: Block
    last_use: int
    """A position in the block."""
    is_popped: Index
    """Whether it is let go after that, or kept for a later trip or wave."""


class Computer(Emitter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._areas: dict[Value, Area] = {}
        """Where each tile lies, unless it is in a slot."""
        self._reserved: dict[Op, Value] = {}
        self._held: list[_HeldSlot] = []

    def op(self, op: Op) -> None:
        self._pop_before(op)
        self.storage.tick()
        if isinstance(op, RegionOp):
            self._structured(op)
        elif op in self.slices.transfers:
            self._transfer(op)
        elif is_scalar(op):
            self.scalar(op)
        elif isinstance(op, Reshape | Transpose) and self._is_view(op):
            self._view(op)
        elif isinstance(op, Alloc):
            (buffer,) = op.results
            area = self.storage.lasting(buffer.name or "buffer", op.site, stored(buffer, buffer.sizes))
            self.values[buffer] = area.view(self.stream)
            self.code.create(Fresh, {"dst": self.values[buffer]})
        else:
            self._instruction(op)
        for result in op.results:
            for stream in self.slices.mail.get(result, ()):
                mailbox = self.design.mailbox(stream, op)
                slot = self.field(self.slot(ReserveSlot, mailbox), stored(result))
                self.code.create(ScalarStore, {"value": self.values[result], "memref": slot})
                self.release(PushSlots, mailbox)

    def leave(self, last: Op) -> None:
        self._pop_before(last)
        self._assign(last)
        self._pop_before(last, 1)

    def _instruction(self, op: Op) -> None:
        sources = list(map(self._read, op.operands))
        wanted = op.results if not isinstance(op, BlockAtomic) or self.design.replies(op) else ()
        targets = list(map(self._target, wanted))
        if isinstance(op, ValueOp):
            self._compute(op, sources, targets)
        elif isinstance(op, BlockOp):
            self.access(op, {}, targets[0] if targets else None)
        elif isinstance(op, Read):
            self._compute(None, sources, targets)
        elif isinstance(op, Write):
            self._compute(None, [self.values[op.value]], [self.values[op.buffer]])
        elif isinstance(op, Print | Assert):
            kind = PrintTiles if isinstance(op, Print) else AssertTile
            self.code.create(kind, {"program": self.arguments.ids, "src": sources}, tile_op=op)
        else:
            raise InputError(f"`{op.name}` cannot be lowered to an array of cores", op.site)
        for result, target in zip(op.results, targets):
            if not result.shape:
                self.scalar_from(target, result)

    def _compute(self, op: Op | None, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        operands = {"src": list(sources), "dst": list(targets)}
        self.code.create(Compute, operands, op=op, fidelity=self.design.problem.fidelity)

    def _read(self, value: Value) -> Value:
        if value in self._areas:
            self.storage.use(self._areas[value])
        return self.values[value]

    def _is_view(self, op: Op) -> bool:
        """The matrix unit takes an operand transposed as readily as not."""
        if isinstance(op, Transpose):
            return all(isinstance(user, Dot) for user in self.outline.users[op.results[0]])
        return isinstance(op, Reshape) and bool(op.source.shape and op.result.shape)

    def _view(self, op: Reshape | Transpose) -> None:
        source, result = op.source, op.result
        if isinstance(op, Reshape):
            self.values[result] = self.field(self._read(source), stored(result))
        else:
            self.values[result] = self.code.emit(Permute, [self._read(source)], stored(result), **op.attributes)
        if source in self._areas:
            self._areas[result] = self._areas[source]

    def _last_use(self, value: Value, block: Block) -> int:
        """The position in the block of the last op that reads the tile, itself or through a view."""
        outline, last = self.outline, -1
        for user in outline.users.get(value, ()):
            places = [outline.places[op] for op in (*outline.around[user], user)]
            last = max([last, *(position for within, position in places if within is block)])
            if self._is_view(user):
                last = max(last, self._last_use(user.results[0], block))
        return last

    def _target(self, value: Value) -> Value:
        """Where an op puts its result: if possible, where it would otherwise be copied to."""
        outline = self.outline
        block, position = outline.places[outline.makers[value]]
        users = outline.users.get(value, []) if value.shape else []
        for user in (user for user in users if outline.places[user][0] is block):
            for variable in (variable for given, variable in outline.passes.get(user, ()) if given is value):
                olds = [argument for argument in block.arguments if outline.variables.get(argument) is variable]
                free = len(users) == 1 if user.regions else all(self._last_use(old, block) <= position for old in olds)
                if free and self.needs(variable):
                    return self._place(value, self._variable(variable))
            if len(users) == 1 and user in self.slices.transfers and not self.design.is_pooled(user):
                shift, kind = self.design.request(user)[1][list(user.operands).index(value)]
                if kind == stored(value):
                    self.values[value] = self.field(self._reserve(user), kind, shift)
                    return self.values[value]
        return self._place(value, self._temporary(value))

    def _temporary(self, value: Value) -> Area:
        return self.storage.temporary(value.name or self.outline.makers[value].name, self.code.site, stored(value))

    def _place(self, value: Value, area: Area) -> Value:
        self._areas[value], self.values[value] = area, area.view(self.stream)
        return self._read(value)

    def _variable(self, variable: Value) -> Area:
        if variable not in self._areas:
            self._place(variable, self._temporary(variable))
        return self._areas[variable]

    def _structured(self, op: RegionOp) -> None:
        for value in (*op.results, *(argument for block in op.blocks for argument in block.arguments)):
            if value.shape and self.needs(value):
                self._place(value, self._variable(self.outline.variables[value]))
        self._assign(op)
        self.storage.enter_loop()
        self.control(op)
        self.storage.leave_loop()

    def _assign(self, op: Op) -> None:
        """Tiles do not travel through control flow: each variable has one place, and is copied into it."""
        passed = [pair for pair in self.outline.passes.get(op, ()) if pair[1].shape and self.needs(pair[1])]
        moves = [(value, variable) for value, variable in passed if self.values[value] is not self._read(variable)]
        overwritten, sources = {self._areas[variable] for _, variable in moves}, []
        self.storage.tick()
        for value, _ in moves:
            sources.append(self._read(value))
            if self._areas.get(value) in overwritten:
                spare = self.storage.temporary(value.name or "copy", op.site, stored(value)).view(self.stream)
                self._compute(None, [sources.pop()], [spare])
                sources.append(spare)
        for source, (_, variable) in zip(sources, moves):
            self._compute(None, [source], [self._read(variable)])

    def _reserve(self, op: Op) -> Value:
        if op not in self._reserved:
            self._reserved[op] = self.slot(ReserveSlot, self.design.request(op)[0])
        return self._reserved[op]

    def _transfer(self, op: Op) -> None:
        if handed_over(op):
            (ring, fields), slot = self.design.request(op), self._reserve(op)
            for position, (shift, kind) in fields.items():
                if not self._lies_in(source := self._read(op.operands[position]), slot):
                    self._compute(None, [source], [self.field(slot, kind, shift)])
            self.release(PushSlots, ring)
        if self.design.replies(op):
            self._receive(op)

    def _lies_in(self, view: Value, slot: Value) -> bool:
        since = takewhile(lambda op: slot not in op.results, reversed(self.code.ops))
        return view.space == L1 and any(view in op.results and slot in op.operands for op in since)

    def _receive(self, op: Op) -> None:
        code, (result,), (ring, kind) = self.code, op.results, self.design.reply(op)
        _, last, ahead = self.arguments.residences.get(op, Stay())
        # Outermost first: once every loop outside one is in its last trip, that one's earlier tiles are gone.
        loops = self.own_loops(op)
        for depth, (loop, trip) in reversed(list(enumerate(loops))):
            if loop.used:
                for inner, _ in loops[:depth]:
                    trip = code.multiply(trip, inner.trips if inner.used else 1)
                ahead = code.add(ahead, code.choose(last, 0, trip))
            else:
                last = self.both(last, code.compare("eq", trip, loop.trips - 1))
        if not self.needs(result):
            with self.when(last):
                self.slot(WaitSlot, ring)
                self.release(PopSlots, ring)
            return
        tile = self.field(self.slot(WaitSlot, ring, ahead), kind)
        block, position = self.outline.places[op]
        if not result.shape:
            self.scalar_from(tile, result)
        elif self.design.is_pooled(op):
            self._compute(None, [tile], [self._target(result)])
        else:
            self.values[result], position = tile, self._last_use(result, block)
        self._held.append(_HeldSlot(op, block, position, last))

    def _pop_before(self, op: Op, later: int = 0) -> None:
        (block, position), site = self.outline.places[op], self.code.site
        for held in [held for held in self._held if held.block is block and held.last_use < position + later]:
            self._held.remove(held)
            self.code.site, (ring, _) = held.load.site, self.design.reply(held.load)
            with self.when(held.is_popped):
                self.release(PopSlots, ring)
        self.code.site = site
