"""Every sampler against `--exact`, on seeded launches with masks, ragged ends, early exits and L2 in every state."""

import pytest
from sampled_kernels import Case, draw, simulate

QUICK = [("folded", 17), ("loop", 7), ("blocks", 2)]
WIDE = {"folded": 9, "loop": 9, "blocks": 9, "gpu": 3, "array": 2}


def both_ways(case):
    exact, sampled = (simulate(case, exact=exact) for exact in (True, False))
    assert sampled.cycles == pytest.approx(exact.cycles, rel=0.03), case
    return exact, sampled


@pytest.mark.parametrize(("sampler", "seed"), QUICK)
def test_a_sample_is_taken_and_is_within_three_percent(sampler, seed):
    exact, sampled = both_ways(draw(sampler, seed))
    assert not sampled.exact
    assert sampled.instructions < exact.instructions / 2


@pytest.mark.long
@pytest.mark.parametrize(("sampler", "seed"), [(name, 101 + n) for name, count in WIDE.items() for n in range(count)])
def test_any_launch_is_within_three_percent(sampler, seed):
    both_ways(draw(sampler, seed))


def rows_case(kind, target, figures, grid, width, budget, **scalars):
    rows = grid[0] * grid[1]
    buffers = {name: {"dtype": "float32", "shape": [rows, width]} for name in ("x", "out", "table")}
    arguments = {**buffers, "rows": rows, "period": 1, "used": 1, "total": 0, **scalars}
    launch = {"kernel": "gridded", "grid": grid, "constexpr": {"KIND": kind, "W": width}, "args": arguments}
    return Case(kind, target, figures, launch, budget)


@pytest.mark.long
def test_a_few_sms_get_their_share_of_a_padded_batch():
    _, sampled = both_ways(rows_case("padded", "ivcore11", {}, [1024, 16], 512, 50_000, period=1024, used=250))
    assert not sampled.exact


def test_a_warm_l2_does_not_let_a_sample_beat_hbm():
    """It reads 2,048 MiB, of which 96 fit in L2."""
    case = rows_case("sums", "Ascend910B4", {"l2.warm": 1}, [32768, 1], 16384, 20_000)
    sampled = simulate(case, exact=False)
    (hbm,) = (link for link in sampled.timelines[0].links if link.name == "HBM")
    assert not sampled.exact
    assert sampled.cycles == pytest.approx((1952 << 20) / hbm.rate, rel=0.08)
    assert sampled.cycles > (1952 << 20) / hbm.rate
