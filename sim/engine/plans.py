"""The handlers of ops that move or compute data. Each makes a plan for its operands once, and uses it again."""

from collections.abc import Callable, Sequence
from math import copysign
from operator import itemgetter
from typing import Any, NamedTuple

from tiletick.sim.engine.effects import Effect, Plan, apply
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.machine.instruction import Instruction, Late
from tiletick.sim.memory.direct import Direct, Scalar, direct

PERIOD = 512
"""Bytes. The cost of a transfer may depend on its global address only within this."""
_FARTHEST = 1 << 60
_MOST_PLANS = 2048
_USES_UNTIL_PREPARED = 4
"""To prepare a plan takes about as long as to apply its effects so many times."""


class _Place(NamedTuple):
    """Where a transfer is in global memory."""

    shift: int
    address: int
    """Within the `PERIOD`. The plan is made for this."""
    family: Any
    """The key without the address. Plans that have it in common differ in cost, but share their effects."""


_Steps = Sequence[tuple[Direct, Effect]]


class _Plans:
    """One op's plans, by a key that is made of its operands. A plan is prepared once it has been used a few times."""

    def __init__(
        self, op: Op, make: Callable[..., Plan], scalars: Sequence[Scalar] = (), *, foreign: bool = False
    ) -> None:
        self._site, self._make, self._scalars, self._foreign = op.site, make, scalars, foreign
        self.prepared: dict[Any, tuple[Sequence[Instruction], _Steps, int, int]] = {}
        """The instructions and the effects; how many instructions take a shift, and what the effects add to it."""
        self._cold: dict[Any, Plan] = {}
        self._uses: dict[Any, int] = {}
        self._steps: dict[Any, tuple[_Steps, int]] = {}
        """By family, with the address for which they were made."""

    def issue_cold(self, thread: Thread, key: Any, operands: Sequence[Any], place: _Place | None = None) -> None:
        if len(self._cold) + len(self.prepared) >= _MOST_PLANS:
            for table in (self.prepared, self._cold, self._uses, self._steps):
                table.clear()
        shift, address, family = place or (0, 0, key)
        plan = self._cold.pop(key) if key in self._cold else self._new(operands, is_shifted=bool(place))
        shifted = sum(instruction.late is Late.SHIFT for instruction in plan.instructions) if place else 0
        thread.batch += plan.instructions
        thread.late += [shift] * shifted
        effects = plan.effects if thread.values else ()
        for effect in effects:
            self.apply(effect, thread, operands, shift)
        uses = self._uses[family] = self._uses.get(family, 0) + 1
        is_early = uses <= _USES_UNTIL_PREPARED * thread.run.settings.patience
        if thread.numbering or (effects and (is_early or self._foreign)):
            self._cold[key] = plan
            return
        if family not in self._steps:
            self._steps[family] = [(direct(each.inputs, each.outputs, each.compute), each) for each in effects], address
        steps, made_for = self._steps[family]
        self.prepared[key] = plan.instructions, steps, shifted, address - made_for

    def issue_on_undefined(self, thread: Thread, operands: Sequence[Any]) -> None:
        """An undefined scalar spoils all that the op writes."""
        origin = max(operand.origin for operand in operands if type(operand) is Undefined)
        operands = [operand.value if type(operand) is Undefined else operand for operand in operands]
        plan = self._new(operands)
        thread.batch += plan.instructions
        for effect in plan.effects:
            self.apply(effect, thread, operands)
            for view in effect.outputs:
                thread.taint(view, origin, self._site)

    def apply(self, effect: Effect, thread: Thread, operands: Sequence[Any], shift: int = 0) -> None:
        """The long way, which follows undefined bytes and stray addresses."""
        inputs, outputs, compute, spread = effect
        if self._scalars:
            inputs = [each.converter()(operands[each.place]) if type(each) is Scalar else each for each in inputs]
        if shift:
            inputs, outputs = _shifted(inputs, shift), _shifted(outputs, shift)
        apply(Effect(inputs, outputs, compute, spread) if shift or self._scalars else effect, thread, self._site)

    def _new(self, operands: Sequence[Any], *, is_shifted: bool = False) -> Plan:
        given = list(operands)
        for scalar in self._scalars:
            given[scalar.place] = scalar
        plan = self._make(*given)
        for instruction in plan.instructions if is_shifted else ():
            if any(access.allocation.space == GLOBAL for access in instruction.accesses):
                instruction.late = Late.SHIFT
        return plan


def _shifted(operands: Sequence[Any], shift: int) -> list[Any]:
    return [each.shifted(shift) if type(each) is View and each.space == GLOBAL else each for each in operands]


def split_address(address: int) -> tuple[int, int]:
    """A shift and the rest. The recorder refuses an address that is beyond any memory, so that has no shift."""
    return (address - address % PERIOD, address % PERIOD) if -_FARTHEST < address < _FARTHEST else (0, address)


def _floats(op: Op) -> list[int]:
    return [place for place, value in enumerate(op.operands) if value.space is None and value.dtype.kind == "float"]


def planned(op: Op, make: Callable[..., Plan], *, suspends: bool = False, foreign: bool = False) -> Handler:
    """The handler of an op without results. `make` takes the operands, and must depend on nothing else.

    If it is `foreign`, a plugin computes its values, which may differ from call to call. It then has no fast path.
    """
    plans, floats = _Plans(op, make, foreign=foreign), _floats(op)
    prepared = plans.prepared

    def run(thread: Thread, *operands: Any) -> None:
        key: Any = operands
        for place in floats:
            if not operands[place]:  # -0.0 and 0.0 would be one key
                key = (key, copysign(1, operands[place]))
        if plan := prepared.get(key):
            thread.batch += plan[0]
            for run_directly, effect in plan[1]:
                if not run_directly(thread.memories, 0):
                    plans.apply(effect, thread, operands)
        elif Undefined in map(type, operands):
            plans.issue_on_undefined(thread, operands)
        else:
            plans.issue_cold(thread, key, operands)

    return Handler(run, suspends, takes_undefined=True)


def planned_with_scalars(op: Op, make: Callable[..., Plan], places: Sequence[int]) -> Handler:
    """The same for an op on chip whose operands at `places` are numbers that change nothing but its values.

    `make` gets a `Scalar` for each, to put among an effect's inputs.
    """
    if not places:
        return planned(op, make)
    plans = _Plans(op, make, [Scalar(place, op.operands[place].dtype) for place in places])
    prepared, others = plans.prepared, itemgetter(*(place for place in range(len(op.operands)) if place not in places))

    def run(thread: Thread, *operands: Any) -> None:
        for place in places:
            if type(operands[place]) is Undefined:
                plans.issue_on_undefined(thread, operands)
                return
        if plan := prepared.get(others(operands)):
            thread.batch += plan[0]
            for run_directly, effect in plan[1]:
                if not run_directly(thread.memories, operands):
                    plans.apply(effect, thread, operands)
        else:
            plans.issue_cold(thread, others(operands), operands)

    return Handler(run, takes_undefined=True)


def planned_transfer(op: Op, ends: tuple[Value, Value], make: Callable[..., Plan]) -> Handler:
    """The same for an op that starts with its two `ends`, a source and a target. One may be in global memory.

    That one differs nearly every time. So `make` gets it moved into the first `PERIOD` bytes, and the plan is shifted.
    """
    is_inward, is_outward = (value.space == GLOBAL for value in ends)
    if is_inward == is_outward:
        return planned(op, make)
    plans, floats = _Plans(op, make), [place - 2 for place in _floats(op)]
    prepared = plans.prepared

    def run(thread: Thread, source: View, target: View, *rest: Any) -> None:
        allocation, base, offset, form = source if is_inward else target
        bits = offset * form.dtype.bits
        shift, address = split_address(base + (bits >> 3))
        family: Any = allocation, form, bits & 7, target if is_inward else source, rest
        for place in floats:
            if not rest[place]:
                family = (family, copysign(1, rest[place]))
        if plan := prepared.get((family, address)):
            instructions, steps, shifted, further = plan
            thread.batch += instructions
            thread.late += (shift,) * shifted
            for run_directly, effect in steps:
                if not run_directly(thread.memories, shift + further):
                    plans.apply(effect, thread, (), shift + further)
        elif Undefined in map(type, rest):
            plans.issue_on_undefined(thread, (source, target, *rest))
        else:
            ends = (source.shifted(-shift), target) if is_inward else (source, target.shifted(-shift))
            plans.issue_cold(thread, (family, address), (*ends, *rest), _Place(shift, address, family))

    return Handler(run, takes_undefined=True)
