"""Numbers the values of a tile program. What depends on no input is computed, and the rest is only numbered.

Where the data decide a branch, a loop, a mask or an address, every outcome is covered: both branches run, and a store
that could land anywhere must store the one value that all stores to its buffer do.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array, DType
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import ArithOp, Select, ValueOp
from tiletick.sim.ir.control import ForOp, IfOp, WhileOp
from tiletick.sim.ir.layout import MemoryId, View
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Retype
from tiletick.sim.numbering.memory import NumberedMemories
from tiletick.sim.numbering.numbers import Doubt, combined, folded, named, of_product, of_values, places, unique
from tiletick.sim.tile.interpreter import Interpreter, Steps
from tiletick.sim.tile.memory_ops import Access, Advance, Atomic, Load, Store
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.program_ops import Assert, Barrier, Hint, NumPrograms, Print, ProgramId
from tiletick.sim.tile.value_ops import Dot, Gather, Move, Reduce, Scan, Sort

_ANY_TRIPS = 2
"""So many iterations, of which nothing is known, stand for any two."""


@dataclass
class _Unknown:
    """A scalar or a tile that depends on the data."""

    numbers: Array


class _Address(NamedTuple):
    memory: MemoryId
    byte: int
    dtype: DType
    shift: Array | None = None
    """The number of a further offset, which depends on the data."""


def agreeing_memories(launch: TileLaunch, wanted: Collection[MemoryId]) -> set[MemoryId]:
    """Those of the `wanted` global memories in which stores to one byte all store the same, whatever the data."""
    numbering = _Numbering(launch, wanted)
    try:
        numbering.run()
        return numbering.agreeing()
    except (Doubt, InputError):
        return set()


def _numbers(value: Any) -> Array:
    return value.numbers if type(value) is _Unknown else of_values(value)


def _anything(like: Any, value: Value) -> Any:
    """Any value of that type. A pointer stays in the buffer of `like`."""
    return like._replace(shift=unique(())) if type(like) is _Address else _Unknown(unique(value.shape))


def _require_same_buffers(some: Sequence[Any], others: Sequence[Any]) -> None:
    if any(type(one) is _Address and one.memory != other.memory for one, other in zip(some, others)):
        raise Doubt


def _either(condition: _Unknown, one: Any, other: Any) -> Any:
    if type(one) is not _Address:
        return _Unknown(combined(named("either"), condition.numbers, _numbers(one), _numbers(other)))
    _require_same_buffers([one], [other])
    return one._replace(shift=combined(condition.numbers, named(one, other)))


class _Numbering(Interpreter):
    def __init__(self, launch: TileLaunch, wanted: Collection[MemoryId]) -> None:
        super().__init__(launch)
        self._memories = NumberedMemories(wanted)
        self._identities: dict[Op, Array] = {}
        self._guards = 0
        """How many of the branches and loops around this op the data decide."""
        self._gathered: set[MemoryId] = set()
        self._scattered: set[MemoryId] = set()
        """Memories that are read, and memories that are stored to, at addresses that the data decide."""
        self._perhaps_stored: set[MemoryId] = set()
        self._stored: dict[MemoryId, set[int]] = defaultdict(set)
        """Enough of the numbers stored in each memory to tell whether there is only one."""

    def agreeing(self) -> set[MemoryId]:
        memories = self._memories
        if any(memories[name].is_stored for name in self._gathered):
            raise Doubt
        if any(memories[name].is_read for name in self._perhaps_stored | self._scattered):
            raise Doubt
        # A race that the program as it is written does not have is the compiler's doing, and is not excused.
        overlapping = {
            name for name in memories.agreeing() if memories[name].is_stored_twice or name in self._scattered
        }
        return overlapping - {name for name in self._scattered if len(self._stored[name]) > 1}

    def _argument(self, parameter: Value, given: View | int | float) -> Any:
        if isinstance(given, View):
            return _Address(given.allocation.memory, given.address, parameter.dtype)
        if parameter.dtype.kind == "float":  # data, such as a scale that happens to be 0
            return _Unknown(named("argument", id(parameter)))
        return super()._argument(parameter, given)

    def _if(self, op: IfOp, condition: Any) -> Steps:
        if type(condition) is not _Unknown:
            return (yield from super()._if(op, condition))
        self._guards += 1
        outcomes = []
        for region in op.regions:
            outcomes.append((yield from self._region(region)))
        self._guards -= 1
        return [_either(condition, *pair) for pair in zip(*outcomes)]

    def _for(self, op: ForOp, lower: Any, upper: Any, step: Any, *carried: Any) -> Steps:
        if _Unknown not in map(type, (lower, upper, step)):
            return (yield from super()._for(op, lower, upper, step, *carried))
        self._guards += 1
        for _ in range(_ANY_TRIPS):
            arguments = [_anything(None, op.index), *map(_anything, carried, op.arguments)]
            _require_same_buffers(carried, (yield from self._region(op.region, arguments)))
        self._guards -= 1
        return list(map(_anything, carried, op.results))

    def _while(self, op: WhileOp, *initial: Any) -> Steps:
        carried: Sequence[Any] = initial
        while True:
            go_on, *passed = yield from self._region(op.test_region, carried)
            if type(go_on) is _Unknown:
                break
            if not go_on:
                return passed
            carried = yield from self._region(op.region, passed)
        _require_same_buffers(carried, passed)
        self._guards += 1
        for _ in range(_ANY_TRIPS):
            go_on, *passed = yield from self._region(op.test_region, list(map(_anything, carried, op.test.arguments)))
            _require_same_buffers(carried, (yield from self._region(op.region, passed)))
        self._guards -= 1
        return list(map(_anything, passed, op.results))

    def evaluate(self, op: Op, operands: list[Any]) -> Sequence[Any]:
        if isinstance(op, Print | Assert | Hint | Barrier):
            return ()
        if isinstance(op, Access):
            return [self._access(op, **op.by_role(operands))]
        if isinstance(op, Advance):
            return [self._advanced(*operands)]
        if isinstance(op, Retype):
            return [operands[0]._replace(dtype=op.result.dtype)]
        if not isinstance(op, ValueOp | ProgramId | NumPrograms) or _Address in map(type, operands):
            raise Doubt
        if _Unknown not in map(type, operands):
            return super().evaluate(op, operands)
        if isinstance(op, Move):
            return [_Unknown(self._moved(op, operands))]
        if isinstance(op, Select):
            condition, if_true, if_false = operands
            if type(condition) is not _Unknown:
                chosen = np.where(condition, _numbers(if_true), _numbers(if_false))
                return [_Unknown(np.broadcast_to(chosen, op.result.shape))]
        numbers = self._computed(op, list(map(_numbers, operands)))
        results = [combined(numbers, np.uint64(place)) if place else numbers for place in range(len(op.results))]
        return [_Unknown(np.broadcast_to(each, value.shape)) for each, value in zip(results, op.results)]

    def _identity(self, op: Op) -> Array:
        if op not in self._identities:
            attributes = sorted((key, repr(value)) for key, value in op.attributes.items() if key != Op.source_call.key)
            types = [value.dtype.name for value in (*op.operands, *op.results)]
            self._identities[op] = named(op.name, attributes, types)
        return self._identities[op]

    def _moved(self, op: Move, operands: Sequence[Any]) -> Array:
        if _Unknown in map(type, operands[len(op.data_operands()) :]):  # the data decide where the lanes go
            return unique(op.result.shape)
        return op.move_marks(list(map(_numbers, operands)), operands)

    def _computed(self, op: Op, numbers: Sequence[Array]) -> Array:
        identity, shape = self._identity(op), op.results[0].shape
        if isinstance(op, ArithOp):
            return combined(identity, *numbers)
        if isinstance(op, Dot):
            a, b, *accumulator = numbers
            return combined(identity, of_product(a, b), *accumulator)
        if not isinstance(op, Reduce | Scan | Sort | Gather):
            return unique(shape)
        source, *indices = numbers
        along = folded(source, (op.axis,))
        if isinstance(op, Reduce):
            return combined(identity, along).reshape(shape)
        return combined(identity, along, *(indices or [places(shape, (op.axis,))]))

    def _advanced(self, pointer: _Address, offset: Any) -> _Address:
        width = pointer.dtype.numpy.itemsize
        if type(offset) is _Unknown:
            return pointer._replace(shift=combined(named(pointer.shift, width), offset.numbers))
        return pointer._replace(byte=pointer.byte + int(offset) * width)

    def _access(
        self, op: Op, pointer: _Address, offsets: Any = 0, mask: Any = True, other: Any = None, **tiles: Any
    ) -> Any:
        shape = np.broadcast_shapes(*(value.shape for value in op.operands))
        width, memory = pointer.dtype.numpy.itemsize, self._memories[pointer.memory]
        is_masked_by_data = type(mask) is _Unknown
        on = np.broadcast_to(True if is_masked_by_data else mask, shape)
        is_placed_by_data = pointer.shift is not None or type(offsets) is _Unknown
        addresses = np.zeros(shape, np.int64)
        if type(offsets) is not _Unknown:
            addresses += pointer.byte + np.asarray(offsets, np.int64) * width

        if isinstance(op, Load):
            if is_placed_by_data:
                self._gathered.add(pointer.memory)
                where = combined(named(pointer), offsets.numbers) if type(offsets) is _Unknown else None
                if where is None:
                    where = combined(named(pointer._replace(byte=0)), of_values(addresses))
                found = np.broadcast_to(where, shape)
            else:
                found = np.zeros(shape, np.uint64)
                found[on] = memory.load(addresses[on], width)
            filling = named("no other") if other is None else _numbers(other)
            if is_masked_by_data:
                return _Unknown(combined(named("either"), mask.numbers, found, filling))
            return _Unknown(np.where(on, found, filling))

        numbers = np.broadcast_to(_numbers(tiles["value"]) if isinstance(op, Store) else unique(shape), shape)[on]
        if numbers.size and len(self._stored[pointer.memory]) < 2:
            self._stored[pointer.memory] |= {int(numbers.min()), int(numbers.max())}
        if is_placed_by_data:
            self._scattered.add(pointer.memory)
            memory.is_stored = True
        else:
            memory.store(addresses[on], width, numbers)
        if is_masked_by_data or self._guards:
            self._perhaps_stored.add(pointer.memory)
        self._memories.stop_if_none_agrees()
        return _Unknown(unique(shape)) if isinstance(op, Atomic) else None
