"""Advice keeps a kernel's values on data other than the test's, and a bound frees only what it names."""

import pytest

import tiletick

HEAD = "import numpy as np, triton, triton.language as tl\n"


def advised(tmp_path, text):
    (tmp_path / "k.py").write_text(HEAD + text)
    result = tiletick.advise(tmp_path / "k.py", target="Ascend910B3")
    assert result.ok
    return result.advice


@pytest.mark.parametrize(
    ("expression", "is_the_function"),
    [
        ("tl.rsqrt(v + 1e-6)", False),
        ("1 / tl.sqrt(v + 1e-12)", False),
        ("tl.log(tl.maximum(v, 1e-20))", False),
        ("tl.sqrt(tl.maximum(v, 0.0))", False),
        ("tl.exp(tl.minimum(v, 80.0))", False),
        ("tl.floor(tl.minimum(v, 127.0))", False),
        ("tl.exp(v * 2 / 2 * 4 / 4)", True),
        ("tl.where(v >= 0, tl.floor(v + 0.5), tl.ceil(v - 0.5))", True),
    ],
)
def test_a_guard_is_not_dropped(tmp_path, expression, is_the_function):
    text = f"""
@triton.jit
def k(x, out):
    at = tl.arange(0, 8192)
    v = tl.load(x + at)
    tl.store(out + at, {expression})
k[(1,)](np.linspace(1, 2, 8192, dtype="f4"), np.zeros(8192, "f4"))
"""
    assert (9 in [advice.point for advice in advised(tmp_path, text)]) == is_the_function


def test_data_that_is_all_ones_makes_no_tile_size_of_a_constant(tmp_path):
    text = """
@triton.jit
def centre(x, out, GROUP: tl.constexpr):
    at = tl.program_id(0) * GROUP + tl.arange(0, GROUP)
    tl.store(out + at, tl.load(x + at) - tl.max(tl.load(x + at)))
centre[(128,)](np.ones(128 * 32, "f4"), np.zeros(128 * 32, "f4"), 32)
"""
    assert {advice.point for advice in advised(tmp_path, text)}.isdisjoint({12, 13})


def test_one_lookup_is_not_credited_with_its_loop(tmp_path):
    text = """
@triton.jit
def loss(x, labels, out, rows, N: tl.constexpr, LOOKUP: tl.constexpr):
    for row in range(rows):
        picked = tl.load(x + row * N + tl.load(labels + row)) if LOOKUP else 0.0
        tl.store(out + row, tl.sum(tl.exp(tl.load(x + row * N + tl.arange(0, N)))) - picked)
loss[(1,)](np.ones((8, 16384), "f4"), np.arange(8, dtype="i4") ** 3, np.zeros(8, "f4"), 8, 16384, {})
"""
    bounds = [advice.speedup for advice in advised(tmp_path, text.format(True)) if advice.point == 4]
    written, without = (
        tiletick.simulate("k.py", text=HEAD + text.format(on), target="Ascend910B3").time_us for on in (True, False)
    )
    assert max(bounds, default=1) <= 1.05 * written / without
