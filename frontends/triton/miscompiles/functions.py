"""The ranges of functions that a compiler approximates, such as exp, tanh and pow."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tiletick.frontends.triton.miscompiles.intervals import (
    TINY,
    UNIT,
    Range,
    absolute,
    corners,
    largest,
    magnitude,
    nudged,
    unit,
    widened,
)
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, Function


class Accuracy(NamedTuple):
    """How far an implementation of a function may err, in roundings of its type."""

    relative: float
    absolute: float = 0
    argument: float = 0
    """As if the argument were off by so much: scaling it, or reducing its range, rounds it."""


# Compilers expand most of these into exp, log and polynomials. tanh(x) as (e^2x - 1) / (e^2x + 1), for example, has
# a small absolute error near 0 but a large relative one. The figures are for f32, and are chosen generously.
_MONOTONIC: dict[type[ArithOp], Accuracy] = {
    **dict.fromkeys((arith.Sqrt, arith.Rsqrt), Accuracy(16)),
    arith.Cbrt: Accuracy(256),
    **dict.fromkeys((arith.Exp, arith.Exp2), Accuracy(16, 0, 4)),
    **dict.fromkeys((arith.Log, arith.Log2, arith.Log10), Accuracy(16, 4)),
    **dict.fromkeys(
        (arith.Expm1, arith.Log1p, arith.Tanh, arith.Sinh, arith.Asinh, arith.Acosh, arith.Atanh), Accuracy(64, 64, 4)
    ),
    **dict.fromkeys((arith.Erf, arith.Erfc, arith.Atan), Accuracy(256, 256, 4)),
    **dict.fromkeys((arith.Asin, arith.Acos), Accuracy(256, 32768, 4)),  # Triton-Ascend's series err by 3e-4
}
_PERIODIC = Accuracy(256, 256, 4)
_POWER = Accuracy(64, 0, 8)


def precision(op: ArithOp) -> float:
    """The relative error of one rounding in the narrowest type that a compiler may compute the op in."""
    return unit(op.narrow or op.result.dtype)


def _scale(op: ArithOp) -> float:
    """A narrow type's functions are computed in f32, or in steps that each round to the type."""
    return max(precision(op) / 2, UNIT)


def _approximately(op: ArithOp, ends: Range, accuracy: Accuracy) -> Range:
    narrow = precision(op)
    low, high = nudged(ends, max(accuracy.relative * UNIT, 4 * narrow))
    error = max(accuracy.absolute * UNIT, min(accuracy.absolute, 4) * narrow) + TINY
    # Near the end of a type's range, a step on the way may overflow although the result does not, or the reverse.
    edge = largest(op.narrow or op.result.dtype) / 2
    low, high = (
        np.where(low < -edge, -np.inf, np.minimum(low, edge)),
        np.where(high > edge, np.inf, np.maximum(high, -edge)),
    )
    # The error does not change the sign of a result that cannot be negative, such as exp's.
    return np.where((low >= 0) & (not accuracy.absolute), np.maximum(low - error, 0), low - error), high + error


def _argument(op: ArithOp, ends: Range, accuracy: Accuracy) -> Range:
    return nudged(ends, accuracy.argument * _scale(op))


def _function(op: ArithOp) -> Function:
    """On f64, whatever the op's own type."""
    return type(op).on_arrays or np.vectorize(type(op).on_scalars, otypes=[np.float64])


def _monotonic(op: ArithOp, ends: Range) -> Range:
    accuracy = _MONOTONIC[type(op)]
    return _approximately(op, corners(_function(op), [_argument(op, ends, accuracy)]), accuracy)


def _asinh(op: ArithOp, ends: Range) -> Range:
    """Computed as log(x + sqrt(x^2 + 1)), whose sum cancels for a negative x."""
    low, high = _monotonic(op, ends)
    share = 8 * precision(op) * np.minimum(ends[0], 0) ** 2
    return low + np.log1p(-share), high + np.log1p(share)


def _cosh(op: ArithOp, ends: Range) -> Range:
    accuracy = _MONOTONIC[arith.Sinh]
    return _approximately(op, corners(np.cosh, [absolute(*_argument(op, ends, accuracy))]), accuracy)


def _wave(op: ArithOp, ends: Range) -> Range:
    """The slope of sin and cos is at most 1."""
    low, high = _argument(op, ends, _PERIODIC)
    middle = _function(op)((low + high) / 2)
    return _approximately(op, widened(middle, middle, np.minimum((high - low) / 2, 2)), _PERIODIC)


def _tan(op: ArithOp, ends: Range) -> Range:
    low, high = widened(*_argument(op, ends, _PERIODIC), _PERIODIC.absolute * UNIT)
    pole = (high - low > 1) | (np.tan(low) > np.tan(high))
    return _approximately(op, (np.where(pole, np.nan, np.tan(low)), np.tan(high)), _PERIODIC)


def _atan2(op: ArithOp, y: Range, x: Range) -> Range:
    low, high = corners(np.atan2, [y, x])
    on_the_cut = (y[0] <= 0) & (y[1] >= 0) & (x[0] <= 0)
    return _approximately(op, (np.where(on_the_cut, np.nan, low), high), _PERIODIC)


def _power(op: ArithOp, base: Range, exponent: Range) -> Range:
    """Computed as exp(y log |x|), so the error grows with that product."""
    low, high = corners(np.power, [base, exponent])
    both_signs = (base[0] < 0) & (base[1] > 0)
    low, high = np.where(both_signs, np.where(exponent[0] >= 0, np.minimum(low, 0), np.nan), low), high
    growth = np.nan_to_num(np.abs(np.log(magnitude(low, high))), posinf=0) + magnitude(*exponent)
    return _approximately(op, nudged((low, high), np.minimum(growth * _POWER.argument * _scale(op), 1)), _POWER)


def _remainder(op: ArithOp, a: Range, b: Range) -> Range:
    """Computed as a - trunc(a / b) * b, which is off by a whole b if the quotient rounds to the next integer."""
    share = 4 * precision(op)
    fewest, most = np.trunc(nudged(corners(np.divide, [a, b]), share))
    least, greatest = corners(np.multiply, [(fewest, most), b])
    low = np.where((b[0] <= 0) & (b[1] >= 0) | np.isinf(b[0]), np.nan, a[0] - greatest)
    return widened(low, a[1] - least, share * magnitude(*a))


APPROXIMATED: dict[type[ArithOp], Callable[..., Range]] = {
    **dict.fromkeys(_MONOTONIC, _monotonic),
    arith.Asinh: _asinh,
    arith.Sin: _wave,
    arith.Cos: _wave,
    arith.Tan: _tan,
    arith.Cosh: _cosh,
    arith.Atan2: _atan2,
    arith.PowF: _power,
    arith.FPowI: _power,
    arith.RemF: _remainder,
}
