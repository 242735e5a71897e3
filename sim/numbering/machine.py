"""Numbers the values of a machine program, by following the effects of its ops while the machine runs it.

Global memory holds zeros in that run, so it is given up as soon as the data would decide an address or a branch.
"""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import as_strided

from tiletick.sim.dtypes import UNSIGNED, Array
from tiletick.sim.engine.effects import Effect
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.engine.thread import Handler, NumberingTracker, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arithmetic import ArithOp, Select
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View, layout
from tiletick.sim.ir.program import MachineOp, Op
from tiletick.sim.machine.instruction import Instruction
from tiletick.sim.memory.contents import Memory
from tiletick.sim.memory.spreads import Absorbing, Along, Moved, Multiplied, lanewise, same, selected
from tiletick.sim.numbering.memory import NumberedMemories, joined
from tiletick.sim.numbering.numbers import Doubt, combined, folded, named, of_product, of_values, places, unique
from tiletick.sim.protocols import Target
from tiletick.sim.timeline.record import State

_KNOWN = 0
"""In place of a number on chip: the element depends on no input, so its value in this run is its value in all."""
_PACKED = 1
"""In place of a byte's number: it holds narrower elements, which have numbers of their own."""


class Agreement(NamedTuple):
    """What holds whatever the data."""

    memories: set[MemoryId]
    """Global ones, in which stores to one byte all store the same."""
    twins: list[Site]
    """Ops whose n-th run stores the same bytes on each core of a block."""


def agreement(
    launch: Launch, wanted: Collection[MemoryId], target: Target, settings: Settings, *, twins: bool
) -> Agreement:
    """Only the `wanted` memories are looked at, and twins only if asked for."""
    numbering = Numbering(wanted, twins)
    arguments = [
        Undefined(given, int(named("argument", place))) if isinstance(given, float) else given
        for place, given in enumerate(launch.arguments)
    ]
    try:
        buffers = [buffer.blank() for buffer in launch.buffers]
        launch = replace(launch, buffers=buffers, arguments=arguments, tracker=numbering)  # type: ignore[arg-type]
        timeline = target.simulate(launch, replace(settings, values=True, exact=True, progress=None, probe=None))
    except (Doubt, InputError):
        return Agreement(set(), [])
    if (timeline.rows.state != State.DONE).any():
        return Agreement(set(), [])
    return Agreement(numbering.globals.agreeing(), numbering.twins())


class _OnChip:
    """The numbers of what one on-chip memory holds."""

    def __init__(self, memory: Memory) -> None:
        self._bytes = np.zeros(memory.size, np.uint64)
        self._bits = np.zeros((memory.size, 8), np.uint64)

    def read(self, view: View) -> Array:
        self._require_inside(view)
        if view.dtype.bits < 8:
            addresses, bits = _addresses(view)
            return np.asarray(self._unpacked(addresses)[(*np.indices(view.shape, sparse=True), bits)])
        planes = self._planes(view)
        first = planes[0, ...].copy()
        if (first > _PACKED).all() and all((planes[k] == first + np.uint64(k)).all() for k in range(1, len(planes))):
            return first  # each element is read as it was written
        parts = np.moveaxis(planes, 0, -1)
        known = (parts == _KNOWN).all(-1)
        numbers = np.where(known, np.uint64(_KNOWN), joined(parts, 1))
        mixed = (parts <= _PACKED).any(-1) & ~known
        return np.where(mixed, unique(view.shape), numbers) if mixed.any() else numbers

    def write(self, view: View, numbers: Array) -> None:
        self._require_inside(view)
        if view.dtype.bits >= 8:
            planes, varies = self._planes(view), numbers != _KNOWN
            for k in range(len(planes)):
                planes[k] = np.add(numbers, np.uint64(k)) * varies
            return
        addresses, bits = _addresses(view)
        touched = np.unique(addresses)
        self._bits[touched] = self._unpacked(touched)
        for bit in range(view.dtype.bits):
            self._bits[addresses, bits + bit] = (numbers + np.uint64(bit)) * (numbers != _KNOWN)
        self._bytes[touched] = np.where(self._bits[touched].any(-1), _PACKED, _KNOWN)

    def _unpacked(self, addresses: Array) -> Array:
        """The number of each bit of these bytes, along a new last axis."""
        whole = self._bytes[addresses][..., None]
        of_whole = combined(whole, np.arange(8, dtype=np.uint64)) * (whole != _KNOWN)
        return np.where(whole == _PACKED, self._bits[addresses], of_whole)

    def _planes(self, view: View) -> Array:
        """Plane `k` has the numbers of byte `k` of the view's elements. It is no copy."""
        width, size = view.dtype.bits // 8, self._bytes.itemsize
        strides = (size, *(stride * width * size for stride in view.strides))
        return as_strided(self._bytes[view.address :], (width, *view.shape), strides)

    def _require_inside(self, view: View) -> None:
        start, pattern = view.footprint()
        if start < 0 or start + pattern.extent > len(self._bytes):
            raise Doubt


def _addresses(view: View) -> tuple[Array, Array]:
    """Each element's first byte, and its first bit in that byte."""
    bits = view.base * 8 + (view.offset + view.layout.element_offsets()) * view.dtype.bits
    return np.asarray(bits >> 3), np.asarray(bits & 7)


def _resolved(numbers: Array, values: Any) -> Array:
    return np.where(numbers == _KNOWN, of_values(values), numbers)


class Numbering(NumberingTracker):
    """Stands in for the tracker of undefined bytes. A scalar that depends on the data is an `Undefined` here, and its
    origin is its number.
    """

    def __init__(self, wanted: Collection[MemoryId], seeks_twins: bool) -> None:
        super().__init__()
        self._seeks_twins = seeks_twins
        self._histories: dict[tuple[Site, int], dict[int, Array]] = defaultdict(dict)
        """By op and block, for each thread: one number for all that it has stored to global memory."""
        self._site = Site("")
        self.globals = NumberedMemories(wanted)
        self._on_chip: dict[Memory, _OnChip] = {}
        self._identity = named()
        """Of the op that is running."""
        self._scalars: list[Any] = []
        """The operands of that op that are not views."""
        self._effects = 0

    def twins(self) -> list[Site]:
        histories = {place: [*map(int, by_thread.values())] for place, by_thread in self._histories.items()}
        repeated = {site for (site, _), numbers in histories.items() if len(numbers) > 1}
        return sorted(repeated - {site for (site, _), numbers in histories.items() if len(set(numbers)) > 1})

    def used(self, scalar: Undefined, use: str, site: Site) -> Any:
        raise Doubt

    def derived(self, op: ArithOp, operands: Sequence[Any]) -> int:
        if isinstance(op, Select) and len(operands) == 1:
            return int(operands[0].origin) if type(operands[0]) is Undefined else 0
        return int(named(op.name, op.attributes, [value.dtype.name for value in op.results], _facts(operands)))

    def loaded(self, thread: Thread, view: View, value: Any) -> Any:
        number = int(self._read(thread, view).item())
        return value if number == _KNOWN else Undefined(value, number)

    def followed(self, op: Op, behaviour: Handler) -> Handler:
        identity = named(op.name, op.attributes, [value.dtype.name for value in op.operands])
        stores_scalar = "value" in op.roles and "memref" in op.roles
        # Such as the clock, which two cores may read alike by chance.
        reads_machine = len(op.results) == 1 and not any(value.space for value in (*op.operands, *op.results))
        reads_machine &= not (isinstance(op, MachineOp) and op.results_are_known)

        def run(thread: Thread, *operands: Any) -> Any:
            self._identity, self._site = identity, op.site
            self._scalars = [operand for operand in operands if type(operand) is not View]
            first, effects = len(thread.batch), self._effects
            result = behaviour.run(thread, *(each.value if type(each) is Undefined else each for each in operands))
            if effects == self._effects:
                stored = operands[op.roles.index("value")] if stores_scalar else None
                self._without_effects(thread, thread.batch[first:], stored)
            return Undefined(result, int(unique(()))) if reads_machine else result

        return behaviour._replace(run=run, chosen=None)

    def _without_effects(self, thread: Thread, instructions: Sequence[Instruction], stored: Any) -> None:
        """Of the ops that write memory by themselves, only the store of a scalar can be followed."""
        for access in (access for instruction in instructions for access in instruction.accesses):
            if access.mode not in (Mode.WRITE, Mode.ATOMIC) or not access.pattern.nbytes:
                continue
            if stored is None:
                raise Doubt
            view = View(access.allocation, access.address, 0, layout(UNSIGNED[8 * access.pattern.run], ()))
            self._write(thread, view, np.array(stored.origin if type(stored) is Undefined else _KNOWN, np.uint64))

    def apply(self, effect: Effect, thread: Thread) -> None:
        self._effects += 1
        values, numbers = [], []
        for operand in effect.inputs:
            is_view = type(operand) is View
            values.append(thread.memories[operand.allocation.memory].read(operand) if is_view else operand)
            numbers.append(self._read(thread, operand) if is_view else np.zeros((), np.uint64))
        made = self._made(effect, values, numbers)
        results = effect.compute(*values)
        results = [np.array(result) for result in results] if len(effect.outputs) > 1 else [results]
        for place, (view, result) in enumerate(zip(effect.outputs, results)):
            thread.memories[view.allocation.memory].write(view, result)
            self._write(thread, view, np.broadcast_to(made[place], view.shape))

    def _made(self, effect: Effect, values: Sequence[Any], numbers: Sequence[Array]) -> Sequence[Array]:
        """The numbers of each of the effect's outputs."""
        spread, outputs = effect.spread, effect.outputs
        if Undefined not in map(type, self._scalars):
            if not any(each.any() for each in numbers):
                return [np.zeros((), np.uint64)] * len(outputs)
            if effect.compute is same:
                return numbers
            if isinstance(spread, Moved) and effect.compute is spread.move:
                return moved if isinstance(moved := spread.move(*numbers), tuple) else [moved]
            if spread is selected and not numbers[0].any():
                return [np.where(values[0], numbers[1], numbers[2])]
        operands = list(map(_resolved, numbers, values))
        if isinstance(spread, Multiplied):
            product = spread.arrange(operands, of_product, combined)
            return [combined(self._identity, product)]
        if spread is lanewise or spread is selected or isinstance(spread, Absorbing):
            parts = operands
        elif isinstance(spread, Moved) and len(outputs) == 1:
            parts = [spread.move(*operands)]
        elif isinstance(spread, Along):
            parts = [*(folded(each, spread.axes) for each in operands), places(outputs[0].shape, spread.axes)]
        else:
            return [unique(view.shape) for view in outputs]
        identities = (named(self._identity, _facts(self._scalars), place) for place in range(len(outputs)))
        return [combined(identity, *parts) for identity in identities]

    def _read(self, thread: Thread, view: View) -> Array:
        if view.space == GLOBAL:
            if view.dtype.bits < 8:
                raise Doubt
            return self.globals[view.allocation.memory].load(_addresses(view)[0], view.dtype.bits // 8)
        numbers = self._shadow(thread, view).read(view)
        # The caller fills an argument on chip, with data of its own for each core.
        return np.where(numbers == _KNOWN, unique(view.shape), numbers) if view.allocation.given else numbers

    def _write(self, thread: Thread, view: View, numbers: Array) -> None:
        if view.space != GLOBAL:
            self._shadow(thread, view).write(view, numbers)
            return
        if view.dtype.bits < 8:
            raise Doubt
        numbers = _resolved(numbers, thread.memories[view.allocation.memory].read(view))
        addresses, memory = _addresses(view)[0].ravel(), self.globals[view.allocation.memory]
        memory.store(addresses, view.dtype.bits // 8, numbers.ravel())
        if self._seeks_twins:
            history = self._histories[self._site, thread.block]
            stored = combined(memory.identity, of_values(addresses), numbers.ravel()).sum(dtype=np.uint64)
            history[thread.index] = combined(history.get(thread.index, 0), stored)
        else:
            self.globals.stop_if_none_agrees()

    def _shadow(self, thread: Thread, view: View) -> _OnChip:
        memory = thread.memories[view.allocation.memory]
        if memory not in self._on_chip:
            self._on_chip[memory] = _OnChip(memory)
        return self._on_chip[memory]


def _facts(scalars: Sequence[Any]) -> list[Any]:
    return [("number", each.origin) if type(each) is Undefined else each for each in scalars]
