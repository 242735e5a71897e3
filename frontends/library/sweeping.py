"""Planning and launching the kernels that apply a formula to tiles of elements or of rows."""

from collections.abc import Sequence
from functools import partial
from math import prod
from typing import Any, NamedTuple

from tiletick.frontends.library.calls import KernelPlan
from tiletick.frontends.library.device import Device
from tiletick.frontends.library.kernels import sweeps
from tiletick.frontends.library.operands import Operand, merged, spread
from tiletick.frontends.library.tensor import Shape, Tensor
from tiletick.frontends.library.tiling import BLOCK, Resources, sweep_block, tile_count
from tiletick.sim.io.source import InputError
from tiletick.sim.sampling.trip_counts import KernelLoop
from tiletick.sim.sizes import round_up

Given = Sequence[Tensor | Operand | None]

_LEAST_FLAT, _LEAST_STRIDED = 1024, 128
"""Elements below which work is not spread over one more core."""
_TURNED_SIDE = 64
_LONE_ELEMENT_BYTES = 32
"""On chip, for an element that arrives in a burst of its own."""
_MOST_LONE_ELEMENTS = 2048
_MOST_SWEEPS = 8


class Sweep(NamedTuple):
    formula: Any
    outputs: tuple[Operand | None, ...]
    inputs: tuple[Operand | None, ...]
    parameters: tuple[Any, ...]
    shape: Shape
    block: Shape
    tiles: int
    widen: bool = True
    """Whether floats reach the formula as f32."""


class Formula(NamedTuple):
    """A function of `kernels.formulas`, and what it is applied to. The first output has the whole shape."""

    function: Any
    outputs: Given
    inputs: Given = ()
    parameters: tuple[Any, ...] = ()
    temporaries: int = 1
    """How many tiles of f32 it needs beside its inputs."""
    least: int = 0
    """Elements below which work is not spread over one more core, if that is not the usual number."""
    widen: bool = True
    leader: int | None = 0
    """Which of the outputs and inputs decides the order of the axes. With None the last axis stays last."""
    lean: bool = False
    """See `Plan`. Vendors generate such kernels for plain elementwise ops, and write the others by hand."""
    together: int = 2000
    """Longer rows than this are taken one at a time."""


def map_tiles(device: Device, name: str, *formulas: Formula) -> None:
    """One launch for all the formulas, which must not depend on each other."""
    wanted = [each for each in formulas if prod(_first(each.outputs).shape)]
    for start in range(0, len(wanted), _MOST_SWEEPS):
        device.launch(name, partial(_plan_tiles, wanted[start : start + _MOST_SWEEPS]))


def map_rows(device: Device, name: str, formula: Formula, reductions: Sequence[str], shape: Shape) -> None:
    """An output may have rows of one element."""
    if not prod(shape):
        return
    given = [*formula.outputs, *formula.inputs]
    if any(x and x.shape[-1] not in (1, shape[-1]) for x in given):
        raise InputError(f"the operands of {name} must have rows of {shape[-1]}")
    device.launch(name, partial(_plan_rows, formula, merged(spread(shape, given), keep=1), tuple(reductions)))


def _plan_rows(
    formula: Formula, operands: list[Operand | None], reductions: tuple[str, ...], resources: Resources
) -> KernelPlan:
    shape, room = _first(operands).shape, _room(resources, operands, formula)
    # A row that stays on chip is read once, which is worth giving up second slots for.
    if shape[-1] <= (room if any(x and _lies_apart(x) for x in operands) else 2 * room):
        room = max(room, round_up(shape[-1], BLOCK))
    limits = shape if shape[-1] <= formula.together else (*(1 for _ in shape[1:]), room)
    block = sweep_block(shape, limits, resources.programs, room, 1, rows=True)
    sweep = _sweep(formula, operands, block, tile_count(shape[:-1], block[:-1]))
    kernel = sweeps.map_rows if block[-1] == shape[-1] else sweeps.map_long_rows
    return KernelPlan(kernel, [sweep, reductions], [KernelLoop("tiles", sweep.tiles, resources.programs)], formula.lean)


def _plan_tiles(formulas: Sequence[Formula], resources: Resources) -> KernelPlan:
    planned = tuple(_tiled(formula, resources) for formula in formulas)
    tiles = sum(sweep.tiles for sweep in planned)
    return KernelPlan(
        sweeps.map_tiles, [planned, tiles], [KernelLoop("tiles", tiles, resources.programs)], formulas[0].lean
    )


def _sweep(formula: Formula, operands: Sequence[Operand | None], block: Shape, tiles: int) -> Sweep:
    count, shape = len(formula.outputs), _first(operands).shape
    outputs, inputs = tuple(operands[:count]), tuple(operands[count:])
    return Sweep(formula.function, outputs, inputs, formula.parameters, shape, block, tiles, formula.widen)


def _first(operands: Sequence[Any]) -> Any:
    return next(x for x in operands if x)


def _tiled(formula: Formula, resources: Resources) -> Sweep:
    operands = spread(_first(formula.outputs).shape or (1,), [*formula.outputs, *formula.inputs])
    if formula.leader is not None:
        strides = _first(operands[formula.leader :]).strides
        order = sorted(range(len(strides)), key=lambda axis: (strides[axis] != 0, -abs(strides[axis])))
        operands = [x and x.picked(order) for x in operands]
    operands = _with_turns(merged(operands))
    shape = _first(operands).shape
    limits = list(shape)
    for x in filter(None, operands):
        if x.lookup:
            limits = [1 if stride else limit for limit, stride in zip(limits, x.lookup.strides)]
        if x.turned:
            limits[-1] = min(limits[-1], _TURNED_SIDE)
    # The vector units cannot compute on 64 bits, so even a few such elements are worth another core.
    slow = formula.widen and any(x and x.width == 8 for x in operands)
    least = formula.least or (_LEAST_FLAT if len(shape) == 1 and not slow else _LEAST_STRIDED)
    block = sweep_block(shape, tuple(limits), resources.programs, _room(resources, operands, formula), least)
    return _sweep(formula, operands, block, tile_count(shape, block))


def _lies_apart(x: Operand) -> bool:
    return bool(x.pointer) and not x.turned and x.strides[-1] not in (0, 1)


def _with_turns(operands: list[Operand | None]) -> list[Operand | None]:
    """If an operand's elements lie together along another axis than the last, that axis comes next to last."""
    apart = [x for x in operands if x and _lies_apart(x) and 1 in x.strides and not x.lookup]
    if not apart:
        return operands
    axis, last = apart[0].strides.index(1), len(apart[0].shape) - 1
    order = [*(each for each in range(last) if each != axis), axis, last]
    return [x and x._replace(turned=x in apart and x.strides[axis] == 1).picked(order) for x in operands]


def _room(resources: Resources, operands: Sequence[Operand | None], formula: Formula) -> int:
    """How many elements a tile can have, with two slots for everything that is loaded or stored."""
    present = [x for x in operands if x]
    each = 4 * formula.temporaries
    for x in present:
        wide = 4 if formula.widen and x.width < 4 else 0
        each += 2 * x.width + wide + 2 * _LONE_ELEMENT_BYTES * _lies_apart(x) + 2 * x.width * x.turned
    room = resources.tile_bytes // each
    return min(room, _MOST_LONE_ELEMENTS) if any(map(_lies_apart, present)) else room
