"""The compute stream. A loaded tile is used in its slot, and a stored one is computed into its slot where it can be."""

from collections.abc import Sequence
from typing import Any

from tiletick.hw.spatial.isa.context import L1
from tiletick.hw.spatial.lowering.emitter import Emitter
from tiletick.hw.spatial.lowering.slicing import handed_over, is_scalar
from tiletick.hw.spatial.lowering.storage import Area, stored
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Block, Op
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import VALUE_OPS
from tiletick.sim.tile.addresses import BLOCK_OPS, Index


class Computer(Emitter):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._areas: dict[Value, Area] = {}
        """Where each tile lies, unless it is in a slot."""
        self._reserved: dict[Op, Value] = {}
        self._held: list[tuple[Block, int, Op, Index]] = []
        """Slots in use: the place of their last use, their load, and whether they are popped there."""

    def op(self, op: Op) -> None:
        self._pop_before(op)
        self.storage.tick()
        if op.regions:
            self._structured(op)
        elif op in self.slices.transfers:
            self._transfer(op)
        elif is_scalar(op):
            self.scalar(op)
        elif self._is_view(op):
            self._view(op)
        elif op.name == "alloc":
            (buffer,) = op.results
            area = self.storage.lasting(buffer.name or "buffer", op.site, stored(buffer, buffer.sizes))
            self.values[buffer] = area.view(self.stream)
            self.code.create("fresh", {"dst": self.values[buffer]})
        else:
            self._instruction(op)
        for result in op.results:
            for stream in self.slices.mail.get(result, ()):
                mailbox = self.design.mailbox(stream, op)
                slot = self.field(self.slot("cb_reserve", mailbox), stored(result))
                self.code.create("scalar_store", {"value": self.values[result], "memref": slot})
                self.release("cb_push", mailbox)

    def leave(self, last: Op) -> None:
        self._pop_before(last)
        self._assign(last)
        self._pop_before(last, 1)

    def _instruction(self, op: Op) -> None:
        sources = list(map(self._read, op.operands))
        wanted = op.results if op.name != "block_atomic" or self.design.replies(op) else ()
        targets = list(map(self._target, wanted))
        if op.name in VALUE_OPS:
            self._compute(op, sources, targets)
        elif op.name in BLOCK_OPS:
            self.access(op, {}, targets[0] if targets else None)
        elif op.name in ("read", "write"):
            self._compute(None, sources[-1:], targets or sources[:1])
        elif op.name in ("print", "assert"):
            self.code.create(op.name, {"program": list(self.arguments.ids), "src": sources}, **op.attributes)
        else:
            raise InputError(f"`{op.name}` cannot be lowered to an array of cores", op.site)
        for result, target in zip(op.results, targets):
            if not result.shape:
                self.scalar_from(target, result)

    def _compute(self, op: Op | None, sources: Sequence[Value], targets: Sequence[Value]) -> None:
        operands = {"src": list(sources), "dst": list(targets)}
        self.code.create("compute", operands, op=op, fidelity=self.design.problem.fidelity)

    def _read(self, value: Value) -> Value:
        if value in self._areas:
            self.storage.use(self._areas[value])
        return self.values[value]

    def _is_view(self, op: Op) -> bool:
        """The matrix unit takes an operand transposed as readily as not."""
        if op.name == "transpose":
            return all(user.name == "dot" for user in self.outline.users[op.results[0]])
        return op.name == "reshape" and bool(op.operands[0].shape and op.results[0].shape)

    def _view(self, op: Op) -> None:
        (source,), (result,) = op.operands, op.results
        if op.name == "reshape":
            self.values[result] = self.field(self._read(source), stored(result))
        else:
            self.values[result] = self.code.emit("permute", [self._read(source)], stored(result), **op.attributes)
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

    def _structured(self, op: Op) -> None:
        for value in (*op.results, *(argument for region in op.regions for argument in region.entry.arguments)):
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
            self._reserved[op] = self.slot("cb_reserve", self.design.request(op)[0])
        return self._reserved[op]

    def _transfer(self, op: Op) -> None:
        if handed_over(op):
            (ring, fields), slot = self.design.request(op), self._reserve(op)
            for position, (shift, kind) in fields.items():
                if not self._lies_in(source := self._read(op.operands[position]), slot):
                    self._compute(None, [source], [self.field(slot, kind, shift)])
            self.release("cb_push", ring)
        if self.design.replies(op):
            self._receive(op)

    def _lies_in(self, view: Value, slot: Value) -> bool:
        return view.space == L1 and any(view in op.results and slot in op.operands for op in self.code.ops)

    def _receive(self, op: Op) -> None:
        code, (result,), (ring, kind) = self.code, op.results, self.design.reply(op)
        last: Index
        ahead: Index
        _, last, ahead = self.arguments.residences.get(op, (1, 1, 0))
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
                self.slot("cb_wait", ring)
                self.release("cb_pop", ring)
            return
        tile = self.field(self.slot("cb_wait", ring, ahead), kind)
        block, position = self.outline.places[op]
        if not result.shape:
            self.scalar_from(tile, result)
        elif self.design.is_pooled(op):
            self._compute(None, [tile], [self._target(result)])
        else:
            self.values[result], position = tile, self._last_use(result, block)
        self._held.append((block, position, op, last))

    def _pop_before(self, op: Op, later: int = 0) -> None:
        (block, position), site = self.outline.places[op], self.code.site
        for held in [held for held in self._held if held[0] is block and held[1] < position + later]:
            self._held.remove(held)
            self.code.site, (ring, _) = held[2].site, self.design.reply(held[2])
            with self.when(held[3]):
                self.release("cb_pop", ring)
        self.code.site = site
