"""The rounding modes, against exact arithmetic over every value of the target type."""

from decimal import ROUND_CEILING, ROUND_DOWN, ROUND_FLOOR, ROUND_HALF_EVEN, ROUND_HALF_UP, Decimal

import ml_dtypes
import numpy as np
import pytest

from tiletick.hw.ascend.a2.isa.rounding import convert, to_hf32

DECIMAL = {
    "rint": ROUND_HALF_EVEN,
    "round": ROUND_HALF_UP,
    "floor": ROUND_FLOOR,
    "ceil": ROUND_CEILING,
    "trunc": ROUND_DOWN,
}


@pytest.mark.parametrize("mode", DECIMAL)
@pytest.mark.parametrize("target", ["i1", "u1", "i2", "i4", "i8"])
def test_floats_round_then_saturate(mode, target):
    x = np.float32([*np.arange(-4, 4, 0.25), 0.49999997, 127.5, -128.5, 8388609, 3e9, -3e9, 1e30, -1e30])
    limits = np.iinfo(target)
    want = [min(max(int(Decimal(float(v)).to_integral_value(DECIMAL[mode])), limits.min), limits.max) for v in x]
    with np.errstate(all="ignore"):
        assert convert(x, np.dtype(target), mode).tolist() == want


@pytest.mark.parametrize("mode", [*DECIMAL, "odd"])
@pytest.mark.parametrize("target", [np.float16, ml_dtypes.bfloat16])
def test_narrowing_picks_the_right_neighbour(mode, target):
    ladder = np.arange(0x7000, dtype=np.uint16).view(target).astype(np.float64)  # ascending
    random = np.random.default_rng(0)
    below = random.integers(0x200, len(ladder) - 1, 2000)
    part, sign = random.choice([0, 0.25, 0.5, 0.75], 2000), random.choice([-1, 1], 2000)
    x = sign * (ladder[below] + part * (ladder[below + 1] - ladder[below]))
    away = {
        "rint": (part > 0.5) | ((part == 0.5) & (below % 2 == 1)),
        "round": part >= 0.5,
        "floor": (part > 0) & (sign < 0),
        "ceil": (part > 0) & (sign > 0),
        "trunc": False,
        "odd": (part > 0) & (below % 2 == 0),
    }[mode]
    got = convert(x.astype(np.float32), np.dtype(target), mode)
    np.testing.assert_array_equal(got.astype(np.float64), sign * ladder[below + away])


def test_integers_narrow_by_saturating_or_wrapping():
    x = np.int32([-40000, -5, 40000])
    assert convert(x, np.dtype("i2")).tolist() == [-32768, -5, 32767]
    assert convert(x, np.dtype("i2"), "truncwithoverflow").tolist() == [25536, -5, -25536]


def test_a_large_integer_rounds_to_float_in_the_given_direction():
    x = np.int64([2**40 + 1, -(2**40) - 1])
    assert convert(x, np.dtype("f4"), "ceil").tolist() == [2**40 + 2**17, -(2**40)]


def test_hf32_keeps_eleven_fraction_bits():
    x = np.float32([1 + 2**-11, 1 + 2**-13, 1 + 3 * 2**-13, np.inf])
    assert to_hf32(x).tolist() == [1 + 2**-11, 1, 1 + 2**-11, np.inf]
