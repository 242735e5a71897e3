"""Selection for a vector core: where each tile goes in UB. The rules for the ops are in the modules beside this one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tiletick.hw.ascend.a2.isa import dma
from tiletick.hw.ascend.a2.isa.rearrange import VBrc, VDeinterleave
from tiletick.hw.ascend.chip import VECTOR
from tiletick.hw.ascend.lowering.selection.selector import Selector
from tiletick.hw.ascend.lowering.selection.tiles import Layouts, Shape, Tile, TileBuffer
from tiletick.sim.dtypes import DType
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.control import ForOp
from tiletick.sim.ir.layout import GLOBAL, row_major
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import Nesting
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import ByteView
from tiletick.sim.tile.addresses import BlockAtomic, BlockStore
from tiletick.sim.tile.value_ops import Reshape

Rules = Mapping[type[Op], Callable[["VectorSelector", Any], None]]
"""How to select each kind of op. A rule is passed an op of its kind."""


class VectorSelector(Selector[Tile]):
    core = VECTOR

    def __init__(self, body: Region, rules: Rules, tight: bool) -> None:
        super().__init__(body)
        self._rules, self.tight = rules, tight
        self._tiles: dict[Value, Tile] = {}
        self._layouts = Layouts(body)
        self.nesting = Nesting(body.entry)
        self.user_strides: dict[Value, Shape] = {}
        """Of the user's own buffers and their subviews, where they are known."""
        self.straight_to: dict[Value, Callable[[], Tile]] = {}
        """The user's buffer that a tile is only made for."""
        self.left_in_ub: dict[Value, Tile] = {}
        """The reductions to a scalar that is only stored, and so is never loaded into a register."""

    def tile_op(self, op: Op) -> None:
        if type(op) not in self._rules:
            raise self.refuse(f"`{op.name}`")
        self._rules[type(op)](self, op)

    def tile(self, value: Value, shape: Shape = ()) -> Tile:
        """Where a value is. A scalar, or an axis of one lane, is broadcast to `shape`."""
        if not value.shape:
            return Tile.of_scalar(value, shape)
        return self._tiles[value].stretched(shape) if shape else self._tiles[value]

    def bind(self, value: Value, tile: Tile) -> None:
        self._tiles[value] = tile
        if isinstance(tile.source, TileBuffer):
            tile.source.tiles.append(value)

    # Choosing places

    def fresh(self, name: str, dtype: DType, shape: Shape, room: Shape = (), **attributes: Any) -> Tile:
        """A new buffer, of the shape `room` if that is given."""
        room = room or self._layouts.padded(dtype, shape)
        return Tile(TileBuffer(self.allocate(name, dtype, room, "UB", **attributes)), dtype, shape, row_major(room))

    def is_laid_out(self, tile: Tile) -> bool:
        """Whether it lies as a fresh tile would."""
        usual = tile._replace(offset=0, strides=row_major(self._layouts.padded(tile.dtype, tile.shape)))
        return isinstance(tile.source, TileBuffer) and tile.same_place(usual)

    def is_spent(self, tile: Tile) -> bool:
        """Whether nothing in its buffer is needed after the current op."""
        storage = tile.source
        if not isinstance(storage, TileBuffer) or storage.borrowed:
            return False
        return self.lifetimes.after[self.op].isdisjoint(storage.tiles)

    def place(self, result: Value, sources: Sequence[Tile] = (), *, in_place: bool = False, shape: Shape = ()) -> Tile:
        """Where to make a result from `sources`. With `in_place`, it may replace one of them lane for lane."""
        shape = shape or result.shape

        def is_safe(target: Tile) -> bool:
            return all(x.source is not target.source or (in_place and x.same_place(target)) for x in sources)

        if shape == result.shape:
            if result in self.straight_to:
                return self.straight_to[result]()
            if (home := self.wanted.get(result)) and self.is_spent(home) and is_safe(home):
                return home
        for source in sources if in_place and not self.hints(result) else ():
            fits = source.shape == shape and source.dtype.bits == result.dtype.bits and self.is_laid_out(source)
            if fits and self.is_spent(source) and is_safe(source) and not self._joins_transfers(source, result):
                return source._replace(dtype=result.dtype)
        return self.fresh(self.name_of(result), result.dtype, shape, **self.hints(result))

    def _joins_transfers(self, source: Tile, result: Value) -> bool:
        """A loop whose load and store share a buffer cannot start the one until the other is through."""
        loaded = isinstance(source.source, TileBuffer) and source.source.loaded
        if not loaded or self.tight:
            return False
        return any(isinstance(op, ForOp) for op in self.nesting.chain(self.op)) and self._is_stored(result)

    def _is_stored(self, value: Value) -> bool:
        return any(
            isinstance(user, (BlockStore, BlockAtomic)) or (isinstance(user, Reshape) and self._is_stored(user.result))
            for user in self.def_use.users[value]
        )

    # Emitting

    def view(self, tile: Tile) -> Value:
        """The operand that stands for a tile: a view of its buffer, or its scalar."""
        if isinstance(tile.source, Value):
            return tile.source
        buffer, kind = tile.source.buffer, BufferType(tile.dtype, tile.shape, "UB")
        if tile.offset != 0 or not tile.is_dense:
            return self.window(buffer, tile.offset, tile.shape, tile.strides, tile.dtype)
        if buffer.type == kind:
            return buffer
        view = self.emit(ByteView, [buffer, 0, *tile.shape], kind)
        view.name = buffer.name
        return view

    def part(self, tile: Tile, origin: Sequence[Index], sizes: Sequence[Index]) -> Value:
        """A view of a box within a tile."""
        if tuple(sizes) == tile.shape:
            return self.view(tile)
        assert isinstance(tile.source, TileBuffer)
        offset = self.weighted(tile.offset, origin, tile.strides)
        return self.window(tile.source.buffer, offset, sizes, tile.strides, tile.dtype)

    def compute(self, kind: type[Op], sources: Sequence[Tile], *targets: Tile, **attributes: Any) -> None:
        operands = {"src": [self.view(tile) for tile in sources], "dst": [self.view(tile) for tile in targets]}
        self.create(kind, operands, storage_aligned=True, **attributes)

    def copy(self, source: Tile, target: Tile) -> None:
        if source.same_place(target):
            return
        if source.is_broadcast:
            self.compute(VBrc, [source.narrowed()], target)
        else:
            self.compute(VDeinterleave if source.is_spread else dma.Copy, [source], target)

    def copied(self, tile: Tile, name: str, room: Shape = ()) -> Tile:
        target = self.fresh(name, tile.dtype, tile.shape, room)
        self.copy(tile, target)
        return target

    def solid(self, value: Value, shape: Shape = ()) -> Tile:
        """The value with its broadcasts carried out, for an instruction that cannot do them on the way."""
        tile = self.tile(value, shape)
        return self.copied(tile, self.name_of(value)) if tile.is_broadcast else tile

    def store_scalar(self, value: Value, element: Value, kind: str | None = None) -> None:
        """The scalar unit's cache is not coherent between cores, so a scalar leaves through UB."""
        if element.space != GLOBAL:
            return super().store_scalar(value, element, kind)
        if value in self.left_in_ub:
            staged = self.view(self.left_in_ub[value])
        else:
            staged = self.allocate(self.name_of(value), value.dtype, (1,), "UB")
            super().store_scalar(value, staged)
        self.create(dma.Store, {"src": staged, "dst": element}, atomic_kind=kind)
        return None

    # Tiles that control flow passes on

    def home(self, tile: Value, candidates: Sequence[Value], taken: Sequence[Tile]) -> Tile:
        needed = self.needed_inside()
        for own in (self._tiles[value] for value in candidates if value in self._tiles):
            free = isinstance(own.source, TileBuffer) and self.is_spent(own) and needed.isdisjoint(own.source.tiles)
            if free and self.is_laid_out(own) and all(home.source is not own.source for home in taken):
                return own
        name = next((value.name for value in (tile, *candidates) if value.name), self.name_of(tile))
        return self.fresh(name, tile.dtype, tile.shape)

    def deliver(self, tiles: Sequence[Value], homes: Sequence[Tile]) -> list[list[Value]]:
        moves = [(self.tile(value), home) for value, home in zip(tiles, homes) if not self.tile(value).same_place(home)]
        while moves:
            unread = (i for i, (_, home) in enumerate(moves) if all(x.source is not home.source for x, _ in moves))
            if (ready := next(unread, None)) is not None:
                self.copy(*moves.pop(ready))
                continue
            # Each move would overwrite the source of another. A copy to a spare buffer breaks the cycle.
            blocker = next(i for i, (tile, _) in enumerate(moves) if tile.source is moves[0][1].source)
            moves[blocker] = self.copied(moves[blocker][0], "a swapped tile"), moves[blocker][1]
        return [[] for _ in tiles]

    def receive(self, tile: Value, home: Tile) -> list[Value]:
        self.bind(tile, home)
        return []
