"""What each tile op computes, as a numpy function. Any machine can use these for its values.

Operands and results are arrays of their type's `numpy` dtype, a scalar having no axes. Call the functions under
`np.errstate(all="ignore")`: overflow and invalid operations are not errors, and integer division by zero gives 0.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import methodcaller
from typing import Any

import numpy as np

from tiletick.sim.dtypes import Array, DType
from tiletick.sim.ir.arith import SCALAR_OPS, scalar_function
from tiletick.sim.ir.program import Op

Function = Callable[..., Any]


def _quotient(a: Array, b: Array) -> Any:
    return (a - np.fmod(a, b)) // b


def _ceiling(a: Array, b: Array) -> Any:
    return a // b + (a % b != 0)


def _shift(shift: Function) -> Function:
    return lambda a, b: shift(a, np.where((b < 0) | (b > 64), 64, b).astype(a.dtype))


# Ops that are not here fall back on `sim.ir.arith`, one lane at a time.
_SAME_BITS: dict[str, Function] = {
    "addi": np.add,
    "subi": np.subtract,
    "muli": np.multiply,
    "shli": _shift(np.left_shift),
}
_BITWISE: dict[str, Function] = {"andi": np.bitwise_and, "ori": np.bitwise_or, "xori": np.bitwise_xor}
_SIGNED: dict[str, Function] = {
    "divsi": _quotient,
    "remsi": np.fmod,
    "floordivsi": np.floor_divide,
    "ceildivsi": _ceiling,
    "mod": np.mod,
    "absi": np.abs,
    "maxsi": np.maximum,
    "minsi": np.minimum,
    "shrsi": _shift(np.right_shift),
    **dict.fromkeys(("extsi", "trunci", "index_cast", "sitofp"), np.asarray),
}
_UNSIGNED: dict[str, Function] = {
    "divui": np.floor_divide,
    "remui": np.mod,
    "ceildivui": _ceiling,
    "maxui": np.maximum,
    "minui": np.minimum,
    "shrui": _shift(np.right_shift),
    "ctpop": np.bitwise_count,
    **dict.fromkeys(("extui", "index_castui", "uitofp"), np.asarray),
}
_FLOAT: dict[str, Function] = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "remf": np.fmod,
    "powf": np.power,
    "maximumf": np.maximum,
    "minimumf": np.minimum,
    "maxnumf": np.fmax,
    "minnumf": np.fmin,
    "negf": np.negative,
    "absf": np.abs,
    "roundeven": np.rint,
    "extf": np.asarray,
    "truncf": np.asarray,
    "fma": lambda a, b, c: a.astype(np.float64) * b + c,
    "rsqrt": lambda a: 1 / np.sqrt(a),
    "round": lambda a: np.copysign(np.floor(np.abs(a.astype(np.float64)) + 0.5), a),
    "fptosi": lambda a: np.where(np.isfinite(a), a, 0).astype(np.int64),
    "fptoui": lambda a: (
        np.where(a >= 2.0**63, a.astype(np.uint64), a.astype(np.int64).astype(np.uint64)) * np.isfinite(a)
    ),
    **{
        name: getattr(np, name)
        for name in (
            *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "cbrt", "floor", "ceil", "trunc"),
            *("sin", "cos", "tan", "asin", "acos", "atan", "atan2", "sinh", "cosh", "tanh", "asinh", "acosh", "atanh"),
            *("copysign", "isnan", "isinf", "isfinite"),
        )
    },
}
_ORDERINGS = {
    "eq": np.equal,
    "ne": np.not_equal,
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
}
COMBINE: dict[str, np.ufunc] = {
    "sum": np.add,
    "add": np.add,
    "prod": np.multiply,
    "max": np.fmax,
    "min": np.fmin,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
"""For reductions, scans and atomics. max and min pass over NaN."""


def _working(dtype: DType) -> np.dtype[Any]:
    """Narrow floats are computed in f32, and bools as bytes."""
    return (
        np.dtype(np.float32)
        if dtype.kind == "float" and dtype.bits < 32
        else np.dtype("u1")
        if dtype.bits == 1
        else dtype.numpy
    )


def _narrowed(x: Any, dtype: DType) -> Array:
    x = np.asarray(x)
    return np.asarray(x & 1 if dtype.bits == 1 and x.dtype.kind in "iu" else x).astype(dtype.numpy, copy=False)


def _vectorised(op: Op) -> tuple[Function, str] | None:
    """A numpy function, and whether it wants integers as signed ("i"), as unsigned ("u") or as they are ("")."""
    name, source = op.name, op.operands[0].dtype
    predicate = op.attributes.get("predicate", "")
    if name == "cmpi":
        return _ORDERINGS[predicate[-2:]], {"s": "i", "u": "u", "": ""}[predicate[:-2]]
    if name == "cmpf" and predicate in ("oeq", "une", "olt", "ole", "ogt", "oge"):
        return _ORDERINGS[predicate[1:]], ""
    if name == "mulhui" and source.bits <= 32:
        return lambda a, b: a.astype(np.uint64) * b >> source.bits, "u"
    for table, sign in ((_SAME_BITS, ""), (_BITWISE, ""), (_FLOAT, ""), (_SIGNED, "i"), (_UNSIGNED, "u")):
        if name in table:
            return table[name], sign
    return None


def _lanewise(op: Op) -> Function:
    source, result = op.operands[0].dtype, op.results[0].dtype
    if op.name == "select":
        return np.where
    if op.name == "bitcast":
        return lambda x: np.asarray(x).view(result.numpy)
    found = _vectorised(op)
    if found is None or (found[1] == "i" and source.bits == 1):
        return _lane_by_lane(op)
    function, sign = found
    working = np.dtype(f"{sign}{_working(source).itemsize}") if sign else _working(source)
    return lambda *operands: _narrowed(function(*[x.astype(working, copy=False) for x in operands]), result)


def _lane_by_lane(op: Op) -> Function:
    scalar, result = scalar_function(op), op.results[0].dtype

    def lane(*numbers: Any) -> Any:
        try:
            return scalar(*numbers)
        except ZeroDivisionError:
            return 0

    def function(*operands: Array) -> Array:
        tiles = np.broadcast_arrays(*(x.astype(_working(value.dtype)) for x, value in zip(operands, op.operands)))
        return np.array(list(map(lane, *(x.ravel().tolist() for x in tiles))), result.numpy).reshape(tiles[0].shape)

    return function


def _window(offsets: tuple[Array, ...], sizes: tuple[int, ...], steps: tuple[int, ...], within: tuple[int, ...]) -> Any:
    """The index of a slice. One that runs off its tile raises IndexError."""
    spans = [(int(at), int(at) + (size - 1) * step + 1, step) for at, size, step in zip(offsets, sizes, steps)]
    if any(start < 0 or end > size for (start, end, _), size in zip(spans, within)):
        raise IndexError(
            f"a slice of {list(sizes)} at {[int(at) for at in offsets]} is outside a tile of {list(within)}"
        )
    return tuple(slice(*span) for span in spans)


def _insert_slice(op: Op) -> Function:
    def insert(x: Array, part: Array, *offsets: Array) -> Array:
        changed = x.copy()
        changed[_window(offsets, part.shape, op.attributes["steps"], x.shape)] = part
        return changed

    return insert


def _reduce(op: Op) -> Function:
    axis, kind, dtype = op.attributes["axis"], op.attributes["kind"], op.operands[0].dtype
    working = _working(dtype)
    if kind in COMBINE:
        return lambda x: _narrowed(COMBINE[kind].reduce(x.astype(working, copy=False), axis, working), dtype)

    def locate(x: Array) -> tuple[Array, Array]:
        x = x.astype(working, copy=False)
        best = COMBINE[kind.removeprefix("arg")].reduce(x, axis, keepdims=True)
        return _narrowed(best.squeeze(axis), dtype), _narrowed((x == best).argmax(axis), op.results[1].dtype)

    return locate


def _scan(op: Op) -> Function:
    axis, combine, dtype = op.attributes["axis"], COMBINE[op.attributes["kind"]], op.results[0].dtype
    working, turned = _working(dtype), (axis,) if op.attributes.get("reverse") else ()
    return lambda x: _narrowed(
        np.flip(combine.accumulate(np.flip(x.astype(working), turned), axis, working), turned), dtype
    )


def _sort(op: Op) -> Function:
    result, step = op.results[0], -1 if op.attributes.get("descending") else 1
    return lambda x: _narrowed(
        np.sort(x.astype(_working(result.dtype)))[..., ::step][..., : result.shape[-1]], result.dtype
    )


def _histogram(op: Op) -> Function:
    (bins,) = op.results[0].shape

    def histogram(x: Array, mask: Any = True) -> Array:
        counted = x[(x >= 0) & (x < bins) & mask].astype(np.int64)
        return _narrowed(np.bincount(counted, minlength=bins), op.results[0].dtype)

    return histogram


def _dot(op: Op) -> Function:
    result = op.results[0].dtype
    working = _working(result)

    def dot(a: Array, b: Array, accumulator: Array | None = None) -> Array:
        product = a.astype(working, copy=False) @ b.astype(working, copy=False)
        return _narrowed(product if accumulator is None else product + accumulator.astype(working), result)

    return dot


def _fixed(array: Array) -> Function:
    return lambda: array


_TILE_OPS: dict[str, Callable[[Op], Function]] = {
    "constant": lambda op: _fixed(np.array(op.attributes["value"], op.results[0].dtype.numpy)),
    "arange": lambda op: _fixed(
        _narrowed(np.arange(*op.results[0].shape) + op.attributes["start"], op.results[0].dtype)
    ),
    "broadcast": lambda op: partial(np.broadcast_to, shape=op.results[0].shape),
    "reshape": lambda op: methodcaller("reshape", op.results[0].shape),
    "transpose": lambda op: methodcaller("transpose", op.attributes["permutation"]),
    "flip": lambda op: partial(np.flip, axis=op.attributes["axis"]),
    "concat": lambda op: lambda *tiles: np.concatenate(tiles, op.attributes["axis"]),
    "extract_slice": lambda op: lambda x, *at: x[_window(at, op.results[0].shape, op.attributes["steps"], x.shape)],
    "insert_slice": _insert_slice,
    "extract_element": lambda op: lambda x, *at: x[_window(at, (1,) * x.ndim, (1,) * x.ndim, x.shape)].reshape(()),
    "reduce": _reduce,
    "scan": _scan,
    "sort": _sort,
    "gather": lambda op: lambda x, indices: np.take_along_axis(x, indices, op.attributes["axis"]),
    "histogram": _histogram,
    "dot": _dot,
}
VALUE_OPS = frozenset({*SCALAR_OPS, *_TILE_OPS})


def tile_function(op: Op) -> Function:
    """One of VALUE_OPS as a function of its operands, which it never changes. Several results come as a tuple."""
    if op.name in _TILE_OPS:
        return _TILE_OPS[op.name](op)
    function, shape = _lanewise(op), op.results[0].shape
    if tuple(map(max, zip(*(value.shape for value in op.operands if value.shape)))) == shape:
        return function
    return lambda *operands: np.broadcast_to(function(*operands), shape)


def printed_line(op: Op, program: tuple[int, ...], values: Sequence[Array]) -> str:
    """What a `print` shows, in the program at that place of the grid."""
    shown = [np.vectorize(hex)(x.view(f"u{x.itemsize}")) if op.attributes.get("hex") else x for x in values]
    return " ".join([f"pid {program}", op.attributes["prefix"], *map(str, shown)])


def update(kind: str, elements: Array, places: Array, values: Array, compare: Array | None = None) -> Array:
    """An atomic op on `elements[places]`, lane after lane. All are flat. Returns what each lane found."""
    old = np.empty(len(places), elements.dtype)
    waiting = np.arange(len(places))
    if kind == "add" and elements.dtype.kind in "iu":  # counters, on which most lanes meet
        order = np.argsort(places, kind="stable")
        ahead = np.cumsum(values[order], dtype=elements.dtype) - values[order]
        old[order] = elements[places[order]] + ahead - ahead[np.searchsorted(places[order], places[order])]
        np.add.at(elements, places, values)
        return old
    while len(waiting):  # each round serves the first lane that waits at each place
        _, first = np.unique(places[waiting], return_index=True)
        lanes, waiting = waiting[first], np.delete(waiting, first)
        found = old[lanes] = elements[places[lanes]]
        new = values[lanes]
        if compare is not None:
            bits = f"u{elements.itemsize}"
            new = np.where(found.view(bits) == compare[lanes].view(bits), new, found)
        elif kind != "xchg":
            new = COMBINE[kind](found, new)
        elements[places[lanes]] = new
    return old
