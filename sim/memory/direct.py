"""Runs a computation that is repeated straight on the memories' bytes. What its views decide is decided once."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View
from tiletick.sim.memory.contents import Memory, Use, packed, unpack
from tiletick.sim.memory.spreads import same

Direct = Callable[[Mapping[MemoryId, Memory], int], bool]
"""Takes a thread's memories, and bytes to add to global addresses.

It returns False, and has changed nothing, if an input is undefined or a view is outside its memory.
"""

_use = lru_cache(maxsize=1 << 12)(Use)

_OUT_BY_KEYWORD: dict[Callable[..., Any], Callable[..., Any]] = {
    np.maximum: lambda a, b, out: np.maximum(a, b, out=out),
    np.minimum: lambda a, b, out: np.minimum(a, b, out=out),
}
"""Every other ufunc takes it as its last argument."""


def direct(inputs: Sequence[Any], outputs: Sequence[View], compute: Callable[..., Any]) -> Direct:
    """For an `Effect` of these parts."""
    if len(outputs) != 1:
        return _declined
    operands = [*inputs, *outputs]
    places: dict[MemoryId, list[int]] = defaultdict(list)
    for place, operand in enumerate(operands):
        if type(operand) is View:
            if operand.dtype.bits < 8 and not packed(operand):
                return _declined
            places[operand.allocation.memory].append(place)
    # To claim a memory is to count its output as written, so that one comes last.
    home = outputs[0].allocation.memory
    places[home] = places.pop(home)
    claims = []
    for memory, own in places.items():
        views = tuple(operands[place] for place in own)
        claim = Memory.claim_shifted if views[0].space == GLOBAL else Memory.claim
        claims.append((memory, claim, _use(views, memory == home)))

    given = [place for place, operand in enumerate(operands) if type(operand) is not View]
    constants = tuple(operands[place] for place in given)
    if _fits_in_place(compute, inputs, outputs[0]):
        store, constants = _OUT_BY_KEYWORD.get(compute, compute), tuple(map(np.asarray, constants))
    else:
        store = _storing(compute, inputs, outputs[0])
    order = [*given, *(place for own in places.values() for place in own)]
    if order != sorted(order):
        store = _reordered(store, itemgetter(*map(order.index, range(len(order)))))
    if constants:
        store = partial(store, *constants)
    return _claiming(claims, store)


def _declined(memories: Mapping[MemoryId, Memory], shift: int) -> bool:
    return False


def _claiming(claims: Sequence[tuple[MemoryId, Callable[..., Any], Use]], store: Callable[..., Any]) -> Direct:
    (first, claim_first, first_use), (last, claim_last, last_use) = claims[0], claims[-1]

    def in_one(memories: Mapping[MemoryId, Memory], shift: int) -> bool:
        if arrays := claim_first(memories[first], first_use, shift):
            store(*arrays)
            return True
        return False

    def in_two(memories: Mapping[MemoryId, Memory], shift: int) -> bool:
        arrays = claim_first(memories[first], first_use, shift)
        if arrays and (others := claim_last(memories[last], last_use, shift)):
            store(*(arrays + others))
            return True
        return False

    return {1: in_one, 2: in_two}.get(len(claims), _declined)


def _reordered(store: Callable[..., Any], pick: Callable[[Sequence[Any]], Any]) -> Callable[..., Any]:
    return lambda *operands: store(*pick(operands))


def _fits_in_place(compute: Callable[..., Any], inputs: Sequence[Any], output: View) -> bool:
    """Whether a ufunc gives the same bits with the output as its `out` as it does into a new array."""
    if not isinstance(compute, np.ufunc) or compute.nout != 1 or not output.layout.width:
        return False
    dtype = output.dtype.numpy
    if f"{dtype.char * len(inputs)}->{dtype.char}" not in compute.types:
        return False
    for operand in inputs:
        if type(operand) is not View:
            if not isinstance(operand, np.generic) or operand.dtype != dtype:
                return False
        elif operand.dtype is not output.dtype or len(operand.shape) > len(output.shape) or _overlaps(operand, output):
            return False
    return True


def _overlaps(source: View, target: View) -> bool:
    """Other than element for element. numpy would then pick other loops, which may round otherwise."""
    (start, pattern), (other, other_pattern) = source.footprint(), target.footprint()
    if source.allocation.memory != target.allocation.memory or (start, source.layout) == (other, target.layout):
        return False
    return start < other + other_pattern.extent and other < start + pattern.extent


def _storing(compute: Callable[..., Any], inputs: Sequence[Any], output: View) -> Callable[..., Any]:
    """A function of the inputs and then the output. Masks are among them as the bytes that hold their bits."""
    masks = [(place, each.shape) for place, each in enumerate(inputs) if type(each) is View and each.dtype.bits < 8]
    if masks:
        compute = _unpacking(compute, masks)
    if output.dtype.bits < 8:
        compute = _packing(compute, output)
    if compute is same:
        return _copy

    def of_one(source: Any, target: Array) -> None:
        target[...] = compute(source)

    def of_any(*operands: Any) -> None:
        operands[-1][...] = compute(*operands[:-1])

    return of_one if len(inputs) == 1 else of_any


def _copy(source: Any, target: Array) -> None:
    target[...] = source


def _unpacking(compute: Callable[..., Any], masks: Sequence[tuple[int, tuple[int, ...]]]) -> Callable[..., Any]:
    def unpacked(*inputs: Any) -> Any:
        values = list(inputs)
        for place, shape in masks:
            values[place] = unpack(values[place], shape)
        return compute(*values)

    return unpacked


def _packing(compute: Callable[..., Any], mask: View) -> Callable[..., Any]:
    shape, rows = mask.shape, (packed(mask) or mask).shape

    def as_bytes(*inputs: Any) -> Any:
        lanes = np.empty(shape, np.bool_)
        lanes[...] = compute(*inputs)
        return np.packbits(lanes, None, "little").reshape(rows)

    return as_bytes
