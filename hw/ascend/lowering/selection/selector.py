"""What both kinds of core select alike: control flow, scalars, pointers and the ops that order cores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Generic, TypeVar

from tiletick.hw.ascend.a2.isa.chip import STORE_PIPE
from tiletick.hw.ascend.lowering.selection.lifetimes import Lifetimes
from tiletick.sim.dtypes import I1, I32, I64, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.legacy import POSITION_OPS, SCALAR_OPS, legacy_op
from tiletick.sim.tile.addresses import Index, OpBuilder
from tiletick.sim.tile.program import SHARED

Home = TypeVar("Home")
"""Where a tile lies while control flow passes it on."""

_UNCHANGED = {*SCALAR_OPS, *POSITION_OPS, "pointer", "offset", "resolve", "program_id", "num_programs"}
_GPU_ONLY = {"partitions": "warp specialisation"} | dict.fromkeys(
    ("pipe", "pipe_acquire", "pipe_commit", "pipe_close", "pipe_wait", "pipe_release"), "a pipe between warps"
)


class Selector(OpBuilder, ABC, Generic[Home]):
    """Scalars and pointers keep their values from the tile program. Tiles are left to a subclass."""

    core: str

    def __init__(self, body: Region) -> None:
        super().__init__()
        for op in body.walk():
            if op.name in _GPU_ONLY:
                cause = f"{_GPU_ONLY[op.name]} is a GPU feature, which an Ascend does not have"
                raise InputError(f"{cause}; try --target ivcore11", op.site)
            if any(len(region.blocks) > 1 for region in op.regions):
                raise InputError(f"`{op.name}` with unstructured branches cannot be lowered to an Ascend", op.site)
        self.body = body
        self.lifetimes = Lifetimes(body)
        self.op: Op
        """The op that is being selected."""
        self.wanted: dict[Value, Home] = {}
        """Where a tile will have to be, so that it may as well be made there."""
        self._grid = [Value(I32, f"grid_{axis}") for axis in "xyz"]
        atomics = [op for op in body.walk() if op.name in ("atomic", "block_atomic")]
        self.atomics_order = any(map(self.is_used, atomics)) or any(map(_polls, body.walk()))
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
            self._ops(self.body)
        _move_into_ub(body)
        return body

    def indirect(self, name: str, operands: dict[str, Any], results: Sequence[Value] = (), **attributes: Any) -> None:
        """An instruction that cannot even be timed without the values in memory."""
        self.create(name, operands, results, indirect=True, **attributes)

    def is_used(self, op: Op) -> bool:
        return any(self.lifetimes.users.get(result) for result in op.results)

    def refuse(self, what: str) -> InputError:
        return InputError(f"{what} cannot be lowered to an Ascend's {self.core} core", self.site)

    def allocate(self, name: str, dtype: DType, shape: Sequence[int], space: str, **attributes: Any) -> Value:
        buffer = self.emit("alloc", (), BufferType(dtype, tuple(shape), space), **attributes)
        buffer.name = name
        return buffer

    def name_of(self, value: Value) -> str:
        return value.name or f"the {self.op.name.removeprefix('block_')} of line {self.site.line}"

    def hints(self, value: Value) -> dict[str, Any]:
        """The attributes that the user asks the value's buffer to have."""
        asked = [op.attributes for op in self.lifetimes.users.get(value, ()) if op.name == "hint"]
        slots = [int(hint["value"]) for hint in asked if "multi" in hint["name"] and hint.get("value")]
        return {"slots": max(slots)} if slots else {}

    def window(
        self, buffer: Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index], dtype: DType | None = None
    ) -> Value:
        """`offset` counts from the base of the buffer's view, which for an `alloc` is its start."""
        shape = tuple(size if isinstance(size, int) else None for size in sizes)
        kind = BufferType(dtype or buffer.dtype, shape, buffer.space or GLOBAL)
        view = self.emit("reinterpret", [buffer, offset, *sizes, *strides], kind)
        view.name = buffer.name
        return view

    def pointed(self, pointer: Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]) -> Value:
        """A window that starts `offset` elements after a pointer."""
        if pointer.dtype.bits < 8:
            raise self.refuse(f"an access through a pointer to {pointer.dtype}")
        return self.window(pointer, self.add(self.emit("offset", [pointer], I64), offset), sizes, strides)

    def _ops(self, region: Region) -> Sequence[Value]:
        """Selects a region's ops, and gives what its last op passes on."""
        for op in region.entry.ops:
            self.op, self.site = op, op.site
            if op.name in ("yield", "condition"):
                return op.operands
            if op.regions:
                getattr(self, f"_{op.name}")(op)
            elif op.name == "hint":
                continue
            elif any(value.shape or value.space not in (None, GLOBAL) for value in (*op.operands, *op.results)):
                self.tile_op(op)
            else:
                self.scalar_op(op)
        return ()

    # Control flow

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

    def _body(
        self, region: Region, arguments: Sequence[Value], homes: Sequence[Home | None], last: str = "yield"
    ) -> Region:
        ops = region.entry.ops
        passed = ops[-1].operands[last == "condition" :] if ops and ops[-1].name == last else ()
        wanted = self.wanted
        self.wanted = {value: home for value, home in zip(passed, homes) if home is not None}
        with self.region(arguments) as selected:
            given = self._ops(region)
            self.create(last, [*given[: last == "condition"], *self._leave(passed, homes)])
        self.wanted = wanted
        return selected

    def _for(self, op: Op) -> None:
        index, *carried = op.regions[0].entry.arguments
        homes = self._homes(carried, [[value] for value in op.operands[3:]])
        initial = self._leave(op.operands[3:], homes)
        body = self._body(op.regions[0], [index, *self._arrive(carried, homes)], homes)
        self.create("for", [*op.operands[:3], *initial], self._arrive(op.results, homes), body, **op.attributes)

    def _while(self, op: Op) -> None:
        before, after = op.regions
        homes = self._homes(before.entry.arguments, [[value] for value in op.operands])
        own = dict(zip(before.entry.arguments, homes))
        passed = before.entry.ops[-1].operands[1:]
        later = [own.pop(x) if x in own else self.home(x, (), ()) if x.shape else None for x in passed]
        initial = self._leave(op.operands, homes)
        test = self._body(before, self._arrive(before.entry.arguments, homes), later, "condition")
        body = self._body(after, self._arrive(after.entry.arguments, later), homes)
        self.create("while", initial, self._arrive(op.results, later), test, body, **op.attributes)

    def _if(self, op: Op) -> None:
        yields = [region.entry.ops[-1].operands for region in op.regions] if op.results else []
        homes = self._homes(op.results, list(zip(*yields)))
        regions = [self._body(region, (), homes) for region in op.regions if region.blocks]
        self.create("if", op.operands, self._arrive(op.results, homes), *regions)

    def _scope(self, op: Op) -> None:
        arguments = op.regions[0].entry.arguments
        homes, later = (
            self._homes(arguments, [[x] for x in op.operands]),
            self._homes(op.results, [()] * len(op.results)),
        )
        initial = self._leave(op.operands, homes)
        body = self._body(op.regions[0], self._arrive(arguments, homes), later)
        self.create("scope", initial, self._arrive(op.results, later), body, **op.attributes)

    # Scalars

    def scalar_op(self, op: Op) -> None:
        if op.name == "constant":
            self.numbers[op.results[0]] = op.attributes["value"]
        if op.name in _UNCHANGED or op.name == "constant":
            self.ops.append(replace(op))
        elif rule := getattr(self, f"_select_{op.name}", None):
            rule(op)
        else:
            raise self.refuse(f"`{op.name}`")

    def name_last(self, result: Value) -> None:
        """The op just emitted is the one that gives a value of the tile program."""
        self.ops[-1].results = [result]

    def _select_advance(self, op: Op) -> None:
        self.pointed(op.operands[0], op.operands[1], (), ())
        self.name_last(op.results[0])

    def _select_retype(self, op: Op) -> None:
        self.ops.append(legacy_op("byte_view", op.site, [op.operands[0], self.value(0)], op.results))

    def element(self, op: Op) -> Value:
        """The one element that a scalar access names."""
        return self.pointed(op.operands[0], next(iter(op.group("offsets")), 0), (1,), (1,))

    def masked(self, op: Op, access: Callable[[Sequence[Value]], None]) -> None:
        """Makes a scalar access, which gives its results the values that it is passed, only where its mask holds."""
        if not op.group("mask"):
            return access(op.results)
        with self.region() as taken:
            results = [Value(result.type) for result in op.results]
            access(results)
            self.create("yield", results)
        with self.region() as skipped:
            self.create("yield", op.group("other") or [self.constant(0, result.dtype) for result in op.results])
        self.create("if", op.group("mask"), op.results, taken, skipped)
        return None

    def _select_load(self, op: Op) -> None:
        def load(results: Sequence[Value]) -> None:
            if _polls(op):
                self.indirect("atomic", {"memory": self.element(op)}, results, kind="load", semantics="acquire")
            else:
                self.create("scalar_load", {"memref": self.element(op), "indices": 0}, results)

        self.masked(op, load)

    def _select_store(self, op: Op) -> None:
        self.masked(op, lambda results: self.store_scalar(op.group("value")[0], self.element(op)))

    def store_scalar(self, value: Value, element: Value, kind: str | None = None) -> None:
        if kind:
            self.indirect("atomic", {"memory": element, "value": value}, kind=kind, semantics="relaxed")
        else:
            self.create("scalar_store", {"value": value, "memref": element, "indices": 0})

    def _select_atomic(self, op: Op) -> None:
        def update(results: Sequence[Value]) -> None:
            operands = {"memory": self.element(op), "value": op.group("value"), "compare": op.group("compare")}
            self.indirect("atomic", operands, results, **{key: op.attributes[key] for key in ("kind", "semantics")})

        kind, value = op.attributes["kind"], op.group("value")[0]
        if self.atomics_order or not has_atomic_store(kind, op.operands[0]):
            return self.masked(op, update)
        return self.masked(replace(op, results=()), lambda results: self.store_scalar(value, self.element(op), kind))

    def _select_print(self, op: Op) -> None:
        attributes = {"prefix": op.attributes.get("prefix", ""), "hex": op.attributes.get("hex", False)}
        for value in op.operands or [self.constant(0, I1)]:
            self.create("debug", {"arg": value}, debugtype="print", bare=not op.operands, **attributes)

    def _select_assert(self, op: Op) -> None:
        self.create("debug", {"arg": op.operands[0]}, debugtype="assert", prefix=op.attributes.get("message", ""))

    def _select_barrier(self, op: Op) -> None:
        self.create("pipe_barrier", {}, pipe="PIPE_ALL")

    def _select_core_barrier(self, op: Op) -> None:
        mode = op.attributes["mode"].upper()
        self.create("sync_block", {}, sync_block_mode=mode, flag_id=op.attributes["id"])

    def _select_core_set(self, op: Op) -> None:
        attributes, sending = op.attributes, op.name == "core_set"
        if attributes["sender" if sending else "receiver"] != self.core:
            return
        pipe = str(attributes.get("sender_pipe") or STORE_PIPE[attributes["sender"]]).removeprefix("PIPE_")
        self.create(
            "sync_block_set" if sending else "sync_block_wait",
            {"dynamic_flag_id": list(op.operands)},
            tcore_type=self.core.upper(),
            tpipe=f"PIPE_{pipe}",
            pipe="PIPE_S",
            **({} if op.operands else {"static_flag_id": attributes["id"]}),
        )

    _select_core_wait = _select_core_set


def has_atomic_store(kind: str, pointer: Value) -> bool:
    """Whether the DMA engines can do it as they write."""
    dtype = pointer.dtype
    return kind in ("add", "max", "min") and pointer.space == GLOBAL and dtype.name in _ATOMIC_STORE_TYPES


_ATOMIC_STORE_TYPES = ("i8", "i16", "i32", "f16", "bf16", "f32")


def _polls(op: Op) -> bool:
    """A volatile scalar load is how one block watches a flag that another sets."""
    return op.name == "load" and bool(op.attributes.get("volatile"))


def _move_into_ub(body: Region) -> None:
    """The kernel's own buffers become values in UB. The tile program keeps its own."""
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
