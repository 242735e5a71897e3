"""The quick 16-bit conversions give numpy's bits."""

import zlib

import numpy as np
import pytest

from tiletick.sim.casts import cast
from tiletick.sim.dtypes import BF16, F16, F32
from tiletick.sim.io.launch_file import BufferSpec
from tiletick.sim.io.source import Site

HALVES = np.arange(1 << 16, dtype="u2").view("f2")


def test_every_half_is_widened():
    finite = HALVES[np.isfinite(HALVES)]
    for halves in (HALVES, finite, finite.reshape(248, 256).T, finite[::2]):
        assert np.array_equal(cast(halves, np.float32).view("u4"), halves.astype("f4").view("u4"))


def test_singles_are_narrowed_at_and_beside_every_tie():
    exact = HALVES[:0x7C00].astype("f4")
    marks = np.concatenate([exact, (exact[1:] + exact[:-1]) / 2])
    anywhere = np.random.default_rng(0).integers(0, 0x477FF000, 100_000, "u4").view("f4")
    finite = np.concatenate([marks, np.nextafter(marks, 0), np.nextafter(marks, np.inf), anywhere])
    with np.errstate(all="ignore"):
        for last in (65519.996, 65520, np.inf, np.nan):
            singles = np.concatenate([finite, -finite, [last]], dtype="f4")
            assert np.array_equal(cast(singles, np.float16).view("u2"), singles.astype("f2").view("u2"))


def test_singles_are_rounded_to_bfloat16():
    ties = (np.arange(1 << 16, dtype="u4") << 16)[:, None] + np.array([0, 0x7FFF, 0x8000, 0x8001], "u4")
    every = ties.view("f4").ravel()
    with np.errstate(all="ignore"):
        for singles in (every, every[~np.isnan(every)]):
            assert np.array_equal(cast(singles, BF16.numpy).view("u2"), singles.astype(BF16.numpy).view("u2"))


@pytest.mark.parametrize("dtype", [F16, BF16, F32], ids=str)
def test_random_inputs_are_those_of_numpys_generator(dtype):
    expected = np.random.default_rng(zlib.crc32(b"x")).random(70_001, np.float32) * 2 - 1
    assert np.array_equal(BufferSpec("x", dtype, (70_001,), "in", Site("")).contents(), expected.astype(dtype.numpy))
