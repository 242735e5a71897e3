"""Tile ops on L1 views, and single elements for a stream's own use."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tiletick.hw.spatial.isa.context import CONTROL, L1, READ, WRITE, Context, Implementation, by_role
from tiletick.hw.spatial.isa.transfers import paged
from tiletick.hw.spatial.pages import pieces_of
from tiletick.hw.spatial.units import Units
from tiletick.sim.engine.effects import Effect, Plan, apply, planned
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.program import Op
from tiletick.sim.legacy import VALUE_OPS, tile_function
from tiletick.sim.machine.instruction import Instruction, access
from tiletick.sim.memory.contents import UNWRITTEN
from tiletick.sim.memory.spreads import Spread, lanewise
from tiletick.sim.tile.undefined import spoilt_lanes


def _function(tile_op: Op | None, targets: list[View]) -> tuple[Callable[..., Any], Spread]:
    """From the operands as they lie in L1 to what is stored, and where undefined elements go."""
    if tile_op is None:
        return lambda x: x, lanewise
    function, operands = tile_function(tile_op), tile_op.operands

    def compute(*values: Any) -> Any:
        results = function(
            *(_fitted(np.asarray(x).astype(v.dtype.numpy, copy=False), v.shape) for x, v in zip(values, operands))
        )
        if isinstance(results, tuple):
            return tuple(_fitted(result, target.shape) for result, target in zip(results, targets))
        return _fitted(results, targets[0].shape)

    def spread(origins: Any, values: Any) -> Any:
        origins, values = ([_fitted(x, v.shape) for x, v in zip(side, operands)] for side in (origins, values))
        typed = [x.astype(v.dtype.numpy, copy=False) for x, v in zip(values, operands)]
        return _fitted(spoilt_lanes(tile_op, typed, origins), targets[0].shape)

    return compute, spread


def _fitted(array: Any, shape: tuple[int, ...]) -> Any:
    array = np.asarray(array)
    if array.shape == shape:
        return array
    return array.reshape(shape) if array.size == np.prod(shape) else np.broadcast_to(array, shape)


def _compute(op: Op, context: Context) -> Handler:
    tile_op: Op | None = op.attributes.get("op")
    name, inputs, outputs = tile_op.name if tile_op else "copy", op.positions("src"), op.positions("dst")
    if tile_op and name not in VALUE_OPS:
        raise InputError(f"`{name}` is not an op on tiles")
    if (len(inputs), len(outputs)) != ((len(tile_op.operands), len(tile_op.results)) if tile_op else (1, 1)):
        raise InputError(f"`{name}` cannot take {len(inputs)} sources and give {len(outputs)} results")

    def on(units: Units) -> Handler:
        def make(*operands: Any) -> Plan:
            sources, targets = [operands[n] for n in inputs], [operands[n] for n in outputs]
            views = [source for source in sources if type(source) is View]
            if any(view.space != L1 for view in (*views, *targets)):
                raise InputError(f"`{name}` works only on L1")
            layouts = [view.layout for view in views], [view.layout for view in targets]
            pipe, cost = units.cost(name, *layouts, op.attributes.get("fidelity"))
            accesses = [*(access(view, Mode.READ) for view in views), *(access(view, Mode.WRITE) for view in targets)]
            effect = Effect(sources, targets, *_function(tile_op, targets))
            return Plan([Instruction(name, op.site, pipe, cost, accesses)], [effect])

        return planned(op, make)

    by_kind, kinds = [on(units) for units in context.units], context.chip.kinds
    if len(by_kind) == 1:
        return by_kind[0]
    return by_kind[0]._replace(run=lambda thread, *operands: by_kind[kinds[thread.block]].run(thread, *operands))


def _element(op: Op, context: Context) -> Handler:
    """One in DRAM takes a packet, and the stream waits for it."""
    loads, network_of, page = op.name == "scalar_load", context.network(op), context.chip.page
    pipe, pick = READ if loads else WRITE, by_role(op, "value", "memref")
    barrier = context.barrier(op.name, op.site, pipe, hidden=True)

    def run(thread: Thread, *operands: Any) -> Any:
        value, view = (None, operands[0]) if loads else pick(operands)
        if view.layout.size != 1:
            raise InputError(f"`{op.name}` takes a view of one element, not {view.layout.text}")
        accesses = [access(view, Mode.READ if loads else Mode.WRITE)]
        if view.space == L1:
            thread.batch.append(Instruction(op.name, op.site, CONTROL, context.sync, accesses))
        else:
            cost = paged(context, thread, network_of(thread), *pieces_of(view, page, 0), pipe)
            thread.batch += [Instruction(op.name, op.site, pipe, cost, accesses), *barrier]
        if loads:
            return thread.load(view, op.site)
        if thread.values:
            apply(Effect([value], [view], lambda x: np.asarray(x).astype(view.dtype.numpy)), thread, op.site)
        return None

    return Handler(run, suspends=loads)


def _fresh(op: Op, context: Context) -> Handler:
    """A buffer that the program allocates holds nothing yet, whatever the program before it left there."""

    def run(thread: Thread, view: View) -> None:
        if thread.values:
            thread.memories[L1].taint(view, UNWRITTEN)

    return Handler(run)


OPS: dict[str, Implementation] = {
    "compute": _compute,
    "fresh": _fresh,
    "scalar_load": _element,
    "scalar_store": _element,
}
