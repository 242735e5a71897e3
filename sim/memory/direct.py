"""Runs a computation that is repeated straight on the memories' bytes. What its views decide is decided once.

The result is one generated expression, which claims the arrays from each memory, computes, and stores.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from operator import setitem
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array, DType
from tiletick.sim.ir.expressions import Expression
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View
from tiletick.sim.memory.addressing import pack, packed, spare_bits, store_packed, unpack
from tiletick.sim.memory.contents import Memory, Use
from tiletick.sim.memory.spreads import same

Direct = Callable[[Mapping[MemoryId, Memory], Any], object]
"""Takes a thread's memories, and either the shift of global addresses or the operands that a `Scalar` is among.

Its result is false, and it has changed nothing, if an input is undefined or a view is outside its memory.
"""

_SMALL = 2048
"""Up to so many bytes, it is quicker to look a result up by its inputs' bytes than to compute it."""
_MOST_RESULTS = 2048


class Scalar(NamedTuple):
    """An input that is one of the op's operands, and may differ each time."""

    place: int
    dtype: DType

    def converter(self) -> Callable[[Any], Array]:
        """From the operand to an array without axes. Integers are signless in the IR, so they wrap."""
        dtype = self.dtype.numpy
        if self.dtype.kind != "float":
            return partial(_wrapped, self.dtype)
        return lambda value: np.array(value, dtype)


@lru_cache(maxsize=1024)
def _wrapped(dtype: DType, value: Any) -> Array:
    return np.array(value).astype(dtype.numpy)


class _Names(dict[str, Any]):
    """The objects of an expression."""

    def __call__(self, thing: Any) -> str:
        self[name := f"k{len(self)}"] = thing
        return f"{{{name}}}"


_use = lru_cache(maxsize=1 << 12)(Use)


def direct(inputs: Sequence[Any], outputs: Sequence[View], compute: Callable[..., Any]) -> Direct:
    """For an `Effect` of these parts. `compute` must depend on its inputs alone, and leave them as they are."""
    operands, name = [*inputs, *outputs], _Names()
    if len(outputs) != 1 or any(type(each) is View and each.dtype.bits < 8 and not packed(each) for each in operands):
        return lambda memories, late: False
    claims, arrays = _claims(operands, name, by_rows=compute is same and _has_short_rows(*operands))
    values = [_value(operand, arrays.get(place), name) for place, operand in enumerate(inputs)]
    output, target = outputs[0], arrays[len(inputs)]
    if _fits_in_place(compute, inputs, output):
        store = f"{name(compute)}({', '.join(values)}, out={target})"
    else:
        result = values[0] if compute is same else f"{name(compute)}({', '.join(values)})"
        if stored := packed(output):
            result = f"{name(pack)}({result}, {name(output.shape)}, {name(stored.shape)})"
        if compute is not same and _is_index_arithmetic(inputs, output):
            key = [name(object())]
            key += [f"{arrays[place]}.tobytes()" for place, each in enumerate(inputs) if type(each) is View]
            key += [f"{{1}}[{each.place}]" for each in inputs if type(each) is Scalar]
            known = f"{name(_results)}.get(key := ({', '.join(key)},))"
            result = f"t if (t := {known}) is not None else {name(_remember)}(key, {result})"
        if stored:
            store = f"{name(store_packed)}({target}, {spare_bits(output)}, {result})"
        else:
            store = f"{name(setitem)}({target}, ..., {result})"
    return Expression(" and ".join([*claims, f"[{store}]"]), name).function(2)


def _claims(operands: Sequence[Any], name: _Names, *, by_rows: bool) -> tuple[list[str], dict[int, str]]:
    """The text that claims each memory, and for the place of each view, the text of its array."""
    places: dict[MemoryId, list[int]] = defaultdict(list)
    for place, operand in enumerate(operands):
        if type(operand) is View:
            places[operand.allocation.memory].append(place)
    # A claim counts the output as written, so its memory comes last.
    home = operands[-1].allocation.memory
    places[home] = places.pop(home)
    is_shifted = Scalar not in map(type, operands)
    claims: list[str] = []
    arrays: dict[int, str] = {}
    for number, (memory, own) in enumerate(places.items()):
        views = tuple(operands[place] for place in own)
        use = name(_use(views, memory == home, by_rows))
        call = f"claim_global({use}, {'{1}' if is_shifted else 0})" if views[0].space == GLOBAL else f"claim({use})"
        claims.append(f"(m{number} := {{0}}[{name(memory)}].{call})")
        arrays.update((place, f"m{number}[{position}]") for position, place in enumerate(own))
    return claims, arrays


def _value(operand: Any, array: str | None, name: _Names) -> str:
    """The text of an input as `compute` takes it."""
    if type(operand) is Scalar:
        return f"{name(operand.converter())}({{1}}[{operand.place}])"
    if array is None:
        return name(operand)
    if operand.dtype.bits >= 8:
        return array
    if operand.layout.nbytes <= _SMALL:
        return f"{name(_unpack_bytes)}({array}.tobytes(), {array}.shape, {name(operand.shape)})"
    return f"{name(unpack)}({array}, {name(operand.shape)})"


@lru_cache(maxsize=256)
def _unpack_bytes(stored: bytes, stored_shape: tuple[int, ...], shape: tuple[int, ...]) -> Array:
    return unpack(np.frombuffer(stored, np.uint8).reshape(stored_shape), shape)


def _is_index_arithmetic(inputs: Sequence[Any], output: View) -> bool:
    """Whether it makes a small result from a few integers or masks. Those tend to be the same as before."""
    varying = [each for each in inputs if type(each) is View or type(each) is Scalar]
    if any(each.dtype.kind == "float" for each in varying):
        return False
    views = [each for each in (*varying, output) if type(each) is View]
    return all(view.space != GLOBAL and view.layout.nbytes <= _SMALL for view in views)


_results: dict[tuple[Any, ...], Array] = {}
"""Of index arithmetic, by the computation and its inputs."""


def _remember(key: tuple[Any, ...], result: Any) -> Array:
    if len(_results) >= _MOST_RESULTS:
        _results.clear()
    kept = _results[key] = np.array(result)
    return kept


def _has_short_rows(source: Any, target: View) -> bool:
    """Whether a copy is of many short rows, such as those of fractals."""
    if type(source) is not View or source.dtype is not target.dtype or source.shape != target.shape:
        return False
    if len(source.shape) < 2 or source.dtype.bits < 8 or source.allocation.memory == target.allocation.memory:
        return False
    return source.strides[-1] == target.strides[-1] == 1 and source.shape[-1] * source.dtype.bits in (256, 512)


def _fits_in_place(compute: Callable[..., Any], inputs: Sequence[Any], output: View) -> bool:
    """Whether a ufunc gives the same bits with the output as its `out` as it does into a new array."""
    if not isinstance(compute, np.ufunc) or compute.nout != 1 or not output.layout.width:
        return False
    letter = output.dtype.numpy.char
    if f"{letter * len(inputs)}->{letter}" not in compute.types:
        return False
    if not all(type(each) in (View, Scalar) and each.dtype is output.dtype for each in inputs):
        return False
    views = (each for each in inputs if type(each) is View)
    return not any(len(view.shape) > len(output.shape) or _overlaps(view, output) for view in views)


def _overlaps(source: View, target: View) -> bool:
    """Other than element for element. numpy would then pick other loops, which may round otherwise."""
    (start, pattern), (other, other_pattern) = source.footprint(), target.footprint()
    if source.allocation.memory != target.allocation.memory or (start, source.layout) == (other, target.layout):
        return False
    return start < other + other_pattern.extent and other < start + pattern.extent
