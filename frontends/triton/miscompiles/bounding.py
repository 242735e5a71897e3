"""Runs the reference interpreter on intervals, and keeps the range of every element that it stores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tiletick.frontends.triton.miscompiles import intervals
from tiletick.frontends.triton.miscompiles.intervals import Bounded, Tile, Undecided, forgotten, range_of, value_of
from tiletick.frontends.triton.miscompiles.rules import bound
from tiletick.frontends.triton.miscompiles.shadow import UNKNOWN, Shadow
from tiletick.sim.dtypes import Array, DType
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ValueOp
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.ssa import with_own_ops
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Retype, Subview
from tiletick.sim.tile.interpreter import Interpreter, Pointer
from tiletick.sim.tile.memory_ops import Access, Advance, Alloc, Atomic, Load, Read, Write, update
from tiletick.sim.tile.program import TileLaunch, TileProgram
from tiletick.sim.tile.program_ops import Assert, Print

# An op within a call, whose result one release defines differently from another.
_RELEASES_DIFFER: dict[tuple[str, type[Op]], str] = {
    # Triton-Ascend 3.2 multiplies Philox's words as signed, which gives other numbers that are as random.
    ("rand", arith.MulHiUI): "random numbers are drawn, and releases differ in which",
    # It also takes a signed scale as an exponent without a bias, where 3.6 and the reference read its byte as E8M0.
    ("dot_scaled", arith.AddI): "releases differ in what the scales of `dot_scaled` mean",
}
_AS_WRITTEN = ("reduce", "associative_scan", "join", "split", "interleave", "dot_scaled")
"""Calls that compute in the types of their operands, or not at all."""


class Astray(NamedTuple):
    """A pointer whose offset has no single right answer."""

    pointer: Pointer


class Lanes(NamedTuple):
    """The lanes of one access."""

    pointer: Pointer
    mask: Array
    places: Array
    """For each lane under the mask, which element of the buffer it is."""

    @classmethod
    def of(cls, op: Op, operands: Sequence[Any]) -> "Lanes":
        given = op.by_role([plain(operand) for operand in operands])
        pointer = given.pop("pointer")
        offsets, mask, *_ = np.broadcast_arrays(given.get("offsets", 0), given.get("mask", True), *given.values())
        return cls(pointer, mask, pointer.places(offsets, mask)[1])

    @property
    def shift(self) -> int:
        return self.pointer.byte % self.pointer.dtype.numpy.itemsize

    @property
    def addresses(self) -> Array:
        return np.asarray(self.places * self.pointer.dtype.numpy.itemsize + self.shift)

    def of_tile(self, tile: Any) -> Array:
        return np.asarray(np.broadcast_to(tile, self.mask.shape)[self.mask])


def plain(operand: Any) -> Any:
    return operand.pointer if type(operand) is Astray else value_of(operand)


class BoundingInterpreter(Interpreter):
    """Computes the same values as its base. `shadows` then says which other values would be right too."""

    def __init__(self, launch: TileLaunch, contended: dict[int, Array]) -> None:
        """`contended` is what `find_contention` gives."""
        super().__init__(replace(launch, program=_with_narrow_calls(launch.program)))
        self.shadows: dict[int, Shadow] = {}
        self.doubt = ""
        """The first place where a value that was used became unknown, and why."""
        self._contended = contended
        self._used = DefUse(launch.program.body).users

    def shadow(self, data: Array) -> Shadow:
        if id(data) not in self.shadows:
            self.shadows[id(data)] = Shadow(data)
        return self.shadows[id(data)]

    def evaluate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if isinstance(op, Access):
            return self._access(op, operands)
        if isinstance(op, Print | Assert):
            return ()
        results = super().evaluate(op, [plain(operand) for operand in operands])
        if why := _RELEASES_DIFFER.get((op.source_call, type(op))):
            self._suspect(op, why)
            return [forgotten(np.asarray(results[0]), op.results[0].dtype)]
        if isinstance(op, ValueOp):
            return bound(op, self.functions[op], operands, results)
        if isinstance(op, Read | Write):
            return self._whole_buffer(op, operands, results)
        if isinstance(op, Alloc):
            self.shadow(results[0].data).state[:] = UNKNOWN
        if op.results and not {Bounded, Astray}.isdisjoint(map(type, operands)):
            if not isinstance(op, Advance | Retype | Subview):
                raise Undecided
            return [Astray(results[0])]
        return results

    def _whole_buffer(self, op: Op, operands: Sequence[Any], results: Sequence[Any]) -> Sequence[Any]:
        buffer, *written = operands
        if type(buffer) is Astray:
            raise Undecided
        lanes = Lanes(buffer, np.ones(buffer.shape, bool), buffer.whole()[1])
        if isinstance(op, Read):
            return [self._loaded(lanes, results[0], results[0])]
        self._record(lanes, *map(lanes.of_tile, range_of(*written)))
        return ()

    def _access(self, op: Op, operands: Sequence[Any]) -> Sequence[Any]:
        given, bare = op.by_role(operands), [plain(operand) for operand in operands]
        if isinstance(op, Atomic):
            lanes = Lanes.of(op, operands)
            before = self.shadow(lanes.pointer.data).ranges(lanes.pointer.dtype, lanes.shift, lanes.places)
        (value,) = super().evaluate(op, bare)
        pointer, dtype = plain(given["pointer"]), plain(given["pointer"]).dtype
        unsure_mask = intervals.unsure(given.get("mask"))
        astray = intervals.unsure(given.get("offsets")) | (type(given["pointer"]) is Astray)
        astray = astray & (value_of(given.get("mask", True)) | unsure_mask)
        if isinstance(op, Load):
            result = value
            if id(pointer.data) in self.shadows or type(given.get("other")) is Bounded:
                result = self._loaded(Lanes.of(op, operands), value, given.get("other", 0))
            if op.unpadded and op.mask and not op.other:
                astray = astray | ~value_of(given["mask"])
            return [forgotten(result, dtype, np.asarray(astray | unsure_mask))]
        if astray.any() or unsure_mask.any():
            self.shadow(pointer.data).lost = True
            self._suspect(op, "its address or its mask has no single right value")
        if isinstance(op, Atomic):
            return [self._atomic(op, lanes, given, value, before)]
        self._store(op, Lanes.of(op, operands), given["value"])
        return ()

    def _suspect(self, op: Op, why: str) -> None:
        self.doubt = self.doubt or f"on line {op.site.line}, {why}"

    def _loaded(self, lanes: Lanes, value: Array, other: Tile) -> Tile:
        ends = self.shadow(lanes.pointer.data).ranges(lanes.pointer.dtype, lanes.shift, lanes.places)
        if ends[0] is ends[1] and type(other) is not Bounded:
            return value
        low, high = (np.array(np.broadcast_to(end, value.shape)) for end in range_of(other))
        low[lanes.mask], high[lanes.mask] = ends
        return intervals.bounded(value, lanes.pointer.dtype, low, high)

    def _record(self, lanes: Lanes, low: Array, high: Array) -> None:
        self.shadow(lanes.pointer.data).record(lanes.pointer.dtype, lanes.shift, lanes.places, low, high)

    def _forget(self, lanes: Lanes, chosen: Array) -> None:
        places = lanes.places[chosen]
        low, high = (np.full(len(places), limit) for limit in intervals.limits(lanes.pointer.dtype))
        self._record(lanes._replace(places=places), low, high)

    def _store(self, op: Op, lanes: Lanes, tile: Tile) -> None:
        shadow, dtype = self.shadow(lanes.pointer.data), lanes.pointer.dtype
        value = lanes.of_tile(value_of(tile))
        low, high = map(lanes.of_tile, range_of(tile)) if type(tile) is Bounded else (value, value)
        self._record(lanes, low, high)
        if (tally := shadow.tallies.get((dtype, lanes.shift))) is not None:
            tally[:, lanes.places] = 0
        # Of several lanes that store to one element, any may win.
        beaten = shadow.view(shadow.data, dtype, lanes.shift)[lanes.places] != value
        if beaten.any() and (beaten := beaten & (value == value)).any():
            self._forget(lanes, beaten)
            self._suspect(op, "several lanes store to one element")

    def _atomic(self, op: Atomic, lanes: Lanes, given: dict[str, Any], old: Array, before: intervals.Range) -> Tile:
        dtype, kind, places = lanes.pointer.dtype, op.kind, lanes.places
        shadow = self.shadow(lanes.pointer.data)
        low, high = map(lanes.of_tile, range_of(given["value"]))
        contended = self._contended.get(lanes.pointer.number, np.zeros(0, bool))
        ordered = contended[lanes.addresses] if len(contended) else np.zeros(len(places), bool)
        if dtype.kind == "float" and kind == "add":
            self._record(lanes, *self._tallied(lanes, before, low, high))
        elif dtype.kind == "float" and kind in ("max", "min"):
            _, first, slot = np.unique(places, return_index=True, return_inverse=True)
            ends = [end[first] for end in before]
            for end, new in zip(ends, (low, high)):
                update(kind, end, slot, new)
            self._record(lanes, ends[0][slot], ends[1][slot])
            self._forget(lanes, intervals.may_be_nan(low, high) | intervals.may_be_nan(*before))
        else:
            now = shadow.view(shadow.data, dtype, lanes.shift)[places]
            self._record(lanes, now, now)
            doubtful = (low < high) | (before[0] < before[1]) | lanes.of_tile(intervals.unsure(given.get("compare")))
            self._forget(lanes, doubtful | ordered & (kind in ("xchg", "cas")))
        if ordered.any() and (kind in ("xchg", "cas") or self._used.get(op.results[0])):
            self._suspect(op, "what an atomic finds depends on the order of the blocks")
        unknown = np.ones(lanes.mask.shape, bool)
        unknown[lanes.mask] = ordered | (before[0] < before[1]) | shadow.lost
        return forgotten(old, dtype, unknown)

    def _tallied(self, lanes: Lanes, before: intervals.Range, low: Array, high: Array) -> intervals.Range:
        """Atomic sums come in any order, and each rounds to the element's type."""
        shadow, dtype, places = self.shadow(lanes.pointer.data), lanes.pointer.dtype, lanes.places
        if (dtype, lanes.shift) not in shadow.tallies:
            shadow.tallies[dtype, lanes.shift] = np.zeros((4, len(shadow.data) // dtype.numpy.itemsize))
        tally = shadow.tallies[dtype, lanes.shift]
        fresh = tally[0, places] == 0
        tally[1:, places[fresh]] = np.array([np.maximum(-before[0], before[1]), *before])[:, fresh]
        for row, terms in zip(tally, (np.ones(len(places)), np.maximum(-low, high), low, high)):
            np.add.at(row, places, terms)
        count, size, least, most = tally[:, places]
        error = np.expm1((count + 1) * intervals.unit(dtype)) * size + count * intervals.smallest(dtype)
        return least - error, most + error


def _with_narrow_calls(program: TileProgram) -> TileProgram:
    """A copy in which the ops of a call on a narrow float have that type as their attribute `narrow`.

    Our frontend computes a function such as `sigmoid` in f32. Another may round each of its steps to the narrow type.
    """
    body = with_own_ops(program.body)
    narrow: dict[Value, DType] = {}
    for op in body.walk():
        if isinstance(op, arith.ExtF) and op.source.dtype.bits == 16:
            narrow[op.result] = op.source.dtype
            continue
        dtype = next((narrow[value] for value in op.operands if value in narrow), None)
        if dtype and op.source_call and op.source_call not in _AS_WRITTEN:
            if isinstance(op, ValueOp):
                op.narrow = dtype
            narrow.update(dict.fromkeys(op.results, dtype))
    return replace(program, body=body)


def find_contention(launch: TileLaunch) -> dict[int, Array]:
    """Runs the launch. For each buffer's number, the bytes at which atomics of several blocks or lanes meet."""
    interpreter = Interpreter(launch)
    owners: dict[int, Array] = {}
    contended: dict[int, Array] = {}

    def watch(op: Op, operands: Sequence[Any]) -> None:
        if not isinstance(op, Atomic) or (lanes := Lanes.of(op, operands)).pointer.number < 0:
            return
        number, addresses = lanes.pointer.number, lanes.addresses
        if number not in owners:
            owners[number] = np.zeros(len(lanes.pointer.data), np.int32)
            contended[number] = np.zeros(len(lanes.pointer.data), bool)
        block = 1 + int(np.ravel_multi_index(interpreter.block, launch.grid))
        distinct, counts = np.unique(addresses, return_counts=True)
        earlier = owners[number][distinct]
        contended[number][distinct] |= (counts > 1) | (earlier != 0) & (earlier != block)
        owners[number][distinct] = block

    interpreter.watch = watch
    interpreter.run()
    return contended
