"""What both kinds of core select alike: control flow, scalars, pointers and the ops that order cores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from tiletick.hw.ascend.a2.isa import indexed
from tiletick.hw.ascend.a2.isa.cross_core import SyncBlock, SyncBlockSet, SyncBlockWait
from tiletick.hw.ascend.a2.isa.debug import Debug
from tiletick.hw.ascend.a2.isa.scalar_access import ScalarLoad, ScalarStore
from tiletick.hw.ascend.a2.isa.sync import PipeBarrier
from tiletick.hw.ascend.lowering.grid import GRID_AXES
from tiletick.hw.ascend.lowering.selection.lifetimes import Lifetimes
from tiletick.hw.ascend.ops import Alloc
from tiletick.sim.dtypes import I1, I32, I64, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import ArithOp, Constant
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.control import ConditionOp, ExitOp, ForOp, IfOp, ScopeOp, WhileOp, YieldOp, yielded
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.positions import PositionOp
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import ByteView, Offset, Pointer, Reinterpret, Resolve, Retype
from tiletick.sim.tile import program_ops
from tiletick.sim.tile.memory_ops import Access, Advance, Atomic, AtomicKind, Load, Store
from tiletick.sim.tile.program import SHARED

Home = TypeVar("Home")
"""Where a tile lies while control flow passes it on."""

_UNCHANGED = (ArithOp, PositionOp, Pointer, Offset, Resolve, program_ops.ProgramId, program_ops.NumPrograms)
_ATOMIC_STORE_TYPES = ("i8", "i16", "i32", "f16", "bf16", "f32")


class Selector(OpBuilder, ABC, Generic[Home]):
    """Scalars and pointers keep their values from the tile program. Tiles are left to a subclass."""

    core: str

    def __init__(self, body: Region) -> None:
        super().__init__()
        ops = list(body.walk())
        for op in ops:
            if isinstance(op, (program_ops.Partitions, program_ops.Pipe, program_ops.PipeEndpoint)):
                feature = "warp specialisation" if isinstance(op, program_ops.Partitions) else "a pipe between warps"
                cause = f"{feature} is a GPU feature, which an Ascend does not have"
                raise InputError(f"{cause}; try --target ivcore11", op.site)
            if any(len(region.blocks) > 1 for region in op.regions):
                raise InputError(f"`{op.name}` with unstructured branches cannot be lowered to an Ascend", op.site)
        self.body = body
        self.def_use = DefUse(body)
        self.lifetimes = Lifetimes(body)
        self.op: Op
        """The op that is being selected."""
        self.wanted: dict[Value, Home] = {}
        """Where a tile will have to be, so that it may as well be made there."""
        self._grid = [Value(I32, f"grid_{axis}") for axis in GRID_AXES]
        self.atomics_order = any(self.is_used(op) if isinstance(op, AtomicKind) else _polls(op) for op in ops)
        """Whether a block can tell that another's atomic has happened, and so may rely on what came before it."""

    @abstractmethod
    def tile_op(self, op: Op) -> None:
        """Any op that takes or gives a tile or an on-chip buffer."""

    @abstractmethod
    def home(self, tile: Value, candidates: Sequence[Value], taken: Sequence[Home]) -> Home:
        """A place for a tile that the current op passes on: that of one of `candidates`, if the op can have it."""

    @abstractmethod
    def deliver(self, tiles: Sequence[Value], homes: Sequence[Home]) -> list[list[Value]]:
        """Moves the tiles to their homes, all at once. Gives the scalars that must travel with each."""

    @abstractmethod
    def receive(self, tile: Value, home: Home) -> list[Value]:
        """The tile is in its home from here on. Gives new values for the scalars that come with it."""

    def select(self) -> Region:
        with self.region([*self.body.entry.arguments, *self._grid]) as body:
            self._select_ops(self.body.entry)
        if any(value.space == SHARED for value in self.def_use.makers):
            _move_into_ub(body)
        return body

    def indirect(self, kind: type[Op], operands: dict[str, Any], results: Sequence[Value] = (), /, **more: Any) -> None:
        """An instruction that cannot even be timed without the values in memory."""
        self.create(kind, operands, results, indirect=True, **more)

    def is_used(self, op: Op) -> bool:
        return any(self.def_use.users[result] for result in op.results)

    def refuse(self, what: str) -> InputError:
        return InputError(f"{what} cannot be lowered to an Ascend's {self.core} core", self.site)

    def allocate(self, name: str, dtype: DType, shape: Sequence[int], space: str, **attributes: Any) -> Value:
        buffer = self.emit(Alloc, (), BufferType(dtype, tuple(shape), space), **attributes)
        buffer.name = name
        return buffer

    def name_of(self, value: Value) -> str:
        return value.name or f"the {self.op.name.removeprefix('block_')} of line {self.site.line}"

    def hints(self, value: Value) -> dict[str, Any]:
        """The attributes that the user asks the value's buffer to have."""
        hints = [op for op in self.def_use.users[value] if isinstance(op, program_ops.Hint)]
        slots = [int(hint.value) for hint in hints if "multi" in hint.topic and hint.value]
        return {"slots": max(slots)} if slots else {}

    def window(
        self, buffer: Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index], dtype: DType | None = None
    ) -> Value:
        """`offset` counts from the base of the buffer's view, which for an `alloc` is its start."""
        shape = tuple(size if isinstance(size, int) else None for size in sizes)
        kind = BufferType(dtype or buffer.dtype, shape, buffer.space or GLOBAL)
        view = self.emit(Reinterpret, [buffer, offset, *sizes, *strides], kind)
        view.name = buffer.name
        return view

    def pointed(self, pointer: Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]) -> Value:
        """A window that starts `offset` elements after a pointer."""
        if pointer.dtype.bits < 8:
            raise self.refuse(f"an access through a pointer to {pointer.dtype}")
        return self.window(pointer, self.add(self.emit(Offset, [pointer], I64), offset), sizes, strides)

    def _select_ops(self, block: Block) -> None:
        """All but the terminator."""
        for op in block.ops:
            self.op, self.site = op, op.site
            if op.regions:
                _CONTROL_RULES[type(op)](self, op)
            elif isinstance(op, (ExitOp, program_ops.Hint)):
                continue
            elif any(value.shape or value.space not in (None, GLOBAL) for value in (*op.operands, *op.results)):
                self.tile_op(op)
            else:
                self.scalar_op(op)

    # Control flow

    def needed_inside(self) -> frozenset[Value]:
        """The tiles from outside that the current op goes on reading after it has filled its homes."""
        return frozenset() if isinstance(self.op, IfOp) else self.lifetimes.captured[self.op]

    def _homes(self, values: Sequence[Value], candidates: Sequence[Sequence[Value]]) -> list[Home | None]:
        homes: list[Home | None] = []
        for value, own in zip(values, candidates):
            taken = [home for home in homes if home is not None]
            homes.append(self.home(value, own, taken) if value.shape else None)
        return homes

    def _leave(self, values: Sequence[Value], homes: Sequence[Home | None]) -> list[Value]:
        pairs = [(value, home) for value, home in zip(values, homes) if home is not None]
        scalars = iter(self.deliver([value for value, _ in pairs], [home for _, home in pairs]))
        return [x for value, home in zip(values, homes) for x in ([value] if home is None else next(scalars))]

    def _arrive(self, values: Sequence[Value], homes: Sequence[Home | None]) -> list[Value]:
        groups = [[value] if home is None else self.receive(value, home) for value, home in zip(values, homes)]
        return [value for group in groups for value in group]

    def _fill(self, source: Block, selected: Block, homes: Sequence[Home | None]) -> Block:
        """Selects a block's ops into another, which it returns. The tiles that it passes on go to `homes`."""
        passed, last, wanted = yielded(source), source.terminator, self.wanted
        self.wanted = {value: home for value, home in zip(passed, homes) if home is not None}
        with self.region() as region:
            self._select_ops(source)
            if isinstance(last, ConditionOp):
                self.create(ConditionOp, [last.condition, *self._leave(passed, homes)])
            else:
                self.create(YieldOp, self._leave(passed, homes))
        self.wanted, selected.ops = wanted, region.entry.ops
        return selected

    def _for(self, op: ForOp) -> None:
        homes = self._homes(op.arguments, [[value] for value in op.initial])
        initial = self._leave(op.initial, homes)
        body = self._fill(op.body, ForOp.new_body(op.index, self._arrive(op.arguments, homes)), homes)
        self.ops.append(ForOp.of(op.site, op.bounds, body, initial, self._arrive(op.results, homes), **op.attributes))

    def _while(self, op: WhileOp) -> None:
        homes = self._homes(op.test.arguments, [[value] for value in op.initial])
        own = dict(zip(op.test.arguments, homes))
        later = [own.pop(x) if x in own else self.home(x, (), ()) if x.shape else None for x in yielded(op.test)]
        initial = self._leave(op.initial, homes)
        test = self._fill(op.test, Block(self._arrive(op.test.arguments, homes)), later)
        body = self._fill(op.body, Block(self._arrive(op.body.arguments, later)), homes)
        self.ops.append(WhileOp.of(op.site, test, body, initial, self._arrive(op.results, later), **op.attributes))

    def _if(self, op: IfOp) -> None:
        homes = self._homes(op.results, list(zip(*map(yielded, op.blocks))))
        arms = [Region([self._fill(arm, Block(), homes)]) for arm in op.blocks]
        self.create(IfOp, [op.condition], self._arrive(op.results, homes), *arms)

    def _scope(self, op: ScopeOp) -> None:
        homes = self._homes(op.body.arguments, [[value] for value in op.arguments])
        later = self._homes(op.results, [()] * len(op.results))
        initial = self._leave(op.arguments, homes)
        body = self._fill(op.body, Block(self._arrive(op.body.arguments, homes)), later)
        self.create(ScopeOp, initial, self._arrive(op.results, later), Region([body]), **op.attributes)

    # Scalars

    def scalar_op(self, op: Op) -> None:
        match op:
            case Constant():
                self.numbers[op.result] = op.value
                self.keep(op)
            case _ if isinstance(op, _UNCHANGED):
                self.keep(op)
            case Advance():
                self.pointed(op.pointer, op.offset, (), ())
                self.ops[-1].results = list(op.results)
            case Retype():
                self.create(ByteView, [op.source, 0], op.results)
            case Load():
                self._load(op)
            case Store():
                self._masked(op, lambda _: self.store_scalar(op.value, self._element(op)))
            case Atomic():
                self._atomic(op)
            case program_ops.Print():
                self._print(op)
            case program_ops.Assert():
                self.create(Debug, {"arg": op.condition}, debugtype="assert", prefix=op.message)
            case program_ops.Barrier():
                self.create(PipeBarrier, pipe="PIPE_ALL")
            case program_ops.CoreBarrier():
                self.create(SyncBlock, sync_block_mode=op.mode.upper(), flag_id=op.id)
            case program_ops.CoreFlag():
                self._core_flag(op)
            case _:
                raise self.refuse(f"`{op.name}`")

    def keep(self, op: Op) -> None:
        """For an op that means the same on the machine."""
        self.ops.append(type(op)(op.site, op.operands, op.results, op.attributes, op.roles))

    def _element(self, op: Access) -> Value:
        """The one element that a scalar access names."""
        return self.pointed(op.pointer, op.offsets or 0, (1,), (1,))

    def _masked(self, op: Access, access: Callable[[Sequence[Value]], None], other: Value | None = None) -> None:
        """Makes a scalar access only where its mask holds. `access` is passed the values that it is to define."""
        if op.mask is None:
            access(op.results)
            return
        with self.region() as taken:
            results = [Value(result.type) for result in op.results]
            access(results)
            self.create(YieldOp, results)
        with self.region() as skipped:
            self.create(YieldOp, [other or self.constant(0, result.dtype) for result in op.results])
        self.ops.append(IfOp.of(self.site, op.mask, taken.entry, skipped.entry, op.results))

    def _load(self, op: Load) -> None:
        def load(results: Sequence[Value]) -> None:
            if op.volatile:
                self.indirect(indexed.Atomic, {"memory": self._element(op)}, results, kind="load", semantics="acquire")
            else:
                self.create(ScalarLoad, {"memref": self._element(op), "indices": 0}, results)

        self._masked(op, load, op.other)

    def store_scalar(self, value: Value, element: Value, kind: str | None = None) -> None:
        """With a kind, the store is atomic."""
        if kind:
            self.indirect(indexed.Atomic, {"memory": element, "value": value}, kind=kind, semantics="relaxed")
        else:
            self.create(ScalarStore, {"value": value, "memref": element, "indices": 0})

    def _atomic(self, op: Atomic) -> None:
        def update(results: Sequence[Value]) -> None:
            operands = {"memory": self._element(op), "value": op.value, "compare": op.compare}
            self.indirect(indexed.Atomic, operands, results, kind=op.kind, semantics=op.semantics)

        if self.atomics_order or not has_atomic_store(op.kind, op.pointer):
            self._masked(op, update)
        else:
            self._masked(replace(op, results=()), lambda _: self.store_scalar(op.value, self._element(op), op.kind))

    def _print(self, op: program_ops.Print) -> None:
        for value in op.values or [self.constant(0, I1)]:
            self.create(Debug, {"arg": value}, debugtype="print", bare=not op.values, prefix=op.prefix, hex=op.hex)

    def _core_flag(self, op: program_ops.CoreFlag) -> None:
        """Only one kind of core runs it."""
        kind, core = (SyncBlockSet, op.sender) if isinstance(op, program_ops.CoreSet) else (SyncBlockWait, op.receiver)
        if core == self.core:
            pipe = f"PIPE_{op.sender_pipe.removeprefix('PIPE_')}"
            self.create(kind, tcore_type=core.upper(), tpipe=pipe, pipe="PIPE_S", static_flag_id=op.id)


_CONTROL_RULES: dict[type[Op], Callable[[Any, Any], None]] = {
    ForOp: Selector._for,
    WhileOp: Selector._while,
    IfOp: Selector._if,
    ScopeOp: Selector._scope,
}


def has_atomic_store(kind: str, pointer: Value) -> bool:
    """Whether the DMA engines can do it as they write."""
    dtype = pointer.dtype
    return kind in ("add", "max", "min") and pointer.space == GLOBAL and dtype.name in _ATOMIC_STORE_TYPES


def _polls(op: Op) -> bool:
    """A volatile scalar load is how one block watches a flag that another sets."""
    return isinstance(op, Load) and op.volatile


def _move_into_ub(body: Region) -> None:
    """Gives the kernel's `shared` buffers the space UB. They become new values, since the tile program has the old."""
    renamed: dict[Value, Value] = {}

    def moved(values: Sequence[Value]) -> list[Value]:
        for value in values:
            if isinstance(value.type, BufferType) and value.space == SHARED and value not in renamed:
                renamed[value] = Value(value.type._replace(space="UB"), value.name)
        return [renamed.get(value, value) for value in values]

    for op in body.walk():
        op.operands, op.results = moved(op.operands), moved(op.results)
        for region in op.regions:
            region.entry.arguments = moved(region.entry.arguments)
