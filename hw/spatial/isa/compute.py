"""Tile ops on L1 views, and single elements for a stream's own use."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, ClassVar

import numpy as np

from tiletick.hw.spatial.isa.context import CONTROL, L1, READ, WRITE, Context, NocOp, SpatialOp
from tiletick.hw.spatial.isa.dram import DramTraffic
from tiletick.hw.spatial.pages import pieces_of
from tiletick.hw.spatial.units import Units
from tiletick.sim.engine.effects import Effect, Plan, apply
from tiletick.sim.engine.operands import picker
from tiletick.sim.engine.plans import planned
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import ValueOp
from tiletick.sim.ir.fields import Attribute, Mode, Operand, VariadicOperand
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.values import Value
from tiletick.sim.machine.instruction import Instruction, access
from tiletick.sim.memory.contents import UNWRITTEN
from tiletick.sim.memory.spreads import Spread, lanewise, same
from tiletick.sim.tile.undefined import spoilt_lanes


def _function(
    tile_op: ValueOp | None, sources: Sequence[Any], targets: list[View]
) -> tuple[Callable[..., Any], Spread]:
    """From the operands as they lie in L1 to what is stored, and where undefined elements go."""
    if tile_op is None:
        return same, lanewise
    function, operands = tile_op.array_function(), tile_op.operands
    types = [(value.dtype.numpy, value.shape) for value in operands]

    def compute(*values: Any) -> Any:
        results = function(
            *[_fitted(np.asarray(x).astype(dtype, copy=False), shape) for x, (dtype, shape) in zip(values, types)]
        )
        if isinstance(results, tuple):
            return tuple(_fitted(result, target.shape) for result, target in zip(results, targets))
        return _fitted(results, targets[0].shape)

    def spread(origins: Any, values: Any) -> Any:
        origins, values = ([_fitted(x, v.shape) for x, v in zip(side, operands)] for side in (origins, values))
        typed = [x.astype(v.dtype.numpy, copy=False) for x, v in zip(values, operands)]
        return _fitted(spoilt_lanes(tile_op, typed, origins), targets[0].shape)

    if len(targets) > 1 or targets[0].shape != tile_op.result.shape:
        return compute, spread
    if not all(_fits(source, value) for source, value in zip(sources, operands)):
        return compute, spread
    return function, spread


def _fits(source: Any, operand: Value) -> bool:
    """Whether it comes from L1 just as the tile op takes it."""
    return type(source) is View and (source.dtype, source.shape) == (operand.dtype, operand.shape)


def _fitted(array: Any, shape: tuple[int, ...]) -> Any:
    array = np.asarray(array)
    if array.shape == shape:
        return array
    return array.reshape(shape) if array.size == prod(shape) else np.broadcast_to(array, shape)


class Compute(SpatialOp, name="compute"):
    """One tile op, on the unit that `Units.cost` picks. The stream waits until it is done."""

    src = VariadicOperand(Mode.READ, data=True)
    """L1 views or scalars."""
    dst = VariadicOperand(Mode.WRITE)
    """The results are cast to the types of these views."""
    tile_op = Attribute[ValueOp | None](None, key="op")
    """None for a copy."""
    fidelity = Attribute[str | None](None)

    def handler(self, context: Context) -> Handler:
        tile_op, fidelity = self.tile_op, self.fidelity
        name, inputs, outputs = tile_op.name if tile_op else "copy", len(self.src), len(self.dst)
        if tile_op and not isinstance(tile_op, ValueOp):
            raise InputError(f"`{name}` is not an op on tiles")
        if (inputs, outputs) != ((len(tile_op.operands), len(tile_op.results)) if tile_op else (1, 1)):
            raise InputError(f"`{name}` cannot take {inputs} sources and give {outputs} results")

        def on(units: Units) -> Handler:
            def make(*operands: Any) -> Plan:
                sources, targets = Compute.src.among(self, operands), Compute.dst.among(self, operands)
                views = [source for source in sources if type(source) is View]
                if any(view.space != L1 for view in (*views, *targets)):
                    raise InputError(f"`{name}` works only on L1")
                layouts = [view.layout for view in views], [view.layout for view in targets]
                pipe, cost = units.cost(type(tile_op) if tile_op else None, *layouts, fidelity)
                accesses = [access(view, Mode.READ) for view in views] + [access(view, Mode.WRITE) for view in targets]
                effect = Effect(sources, targets, *_function(tile_op, sources, targets))
                return Plan([Instruction(name, self.site, pipe, cost, accesses)], [effect])

            return planned(self, make)

        by_kind, kinds = [on(units) for units in context.units], context.chip.kinds
        if len(by_kind) == 1:
            return by_kind[0]
        return by_kind[0]._replace(run=lambda thread, *operands: by_kind[kinds[thread.block]].run(thread, *operands))


class ScalarAccess(NocOp):
    """Of a view with one element, in L1 or in global memory. One in DRAM takes a packet, which the stream waits for."""

    mode: ClassVar[Mode]

    def issuer(self, context: Context) -> Callable[[Thread, View], None]:
        pipe, page = READ if self.mode is Mode.READ else WRITE, context.chip.page
        traffic = DramTraffic(context, context.network(self.noc), pipe)
        barrier = context.barrier(self.name, self.site, pipe, hidden=True)

        def issue(thread: Thread, view: View) -> None:
            if view.layout.size != 1:
                raise InputError(f"`{self.name}` takes a view of one element, not {view.layout.text}")
            accesses = [access(view, self.mode)]
            if view.space == L1:
                thread.batch.append(Instruction(self.name, self.site, CONTROL, context.sync, accesses))
            else:
                cost = traffic.cost(thread, *pieces_of(view, page, 0))
                thread.batch += [Instruction(self.name, self.site, pipe, cost, accesses), *barrier]

        return issue


class ScalarLoad(ScalarAccess, name="scalar_load"):
    mode = Mode.READ
    memref = Operand(mode)

    def handler(self, context: Context) -> Handler:
        issue = self.issuer(context)

        def run(thread: Thread, view: View) -> Any:
            issue(thread, view)
            return thread.load(view, self.site)

        return Handler(run, suspends=True)


class ScalarStore(ScalarAccess, name="scalar_store"):
    mode = Mode.WRITE
    value = Operand(data=True)
    memref = Operand(mode)

    def handler(self, context: Context) -> Handler:
        issue, pick = self.issuer(context), picker(self, ScalarStore.value, ScalarStore.memref)

        def run(thread: Thread, *operands: Any) -> None:
            value, view = pick(operands)
            issue(thread, view)
            if thread.values:
                apply(Effect([value], [view], lambda x: np.asarray(x).astype(view.dtype.numpy)), thread, self.site)

        return Handler(run)


class Fresh(SpatialOp, name="fresh"):
    """A buffer that the program allocates holds nothing yet, whatever the program before it left there."""

    dst = Operand()

    def handler(self, context: Context) -> Handler:
        def run(thread: Thread, view: View) -> None:
            if thread.values:
                thread.memories[L1].taint(view, UNWRITTEN)

        return Handler(run)
