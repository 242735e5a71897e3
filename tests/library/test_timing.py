from functools import partial

import pytest
from library.bench import Bench

from tiletick.frontends import library
from tiletick.sim.dtypes import F16, F32, I32
from tiletick.sim.sampling.trip_counts import KernelLoop, affordable, extrapolate


def timing(**options):
    return Bench("Ascend910B3", values=False, **{"exact": False, **options})


def multiply(bench, m, n, k, dtype=F16, nz=False):
    empty = bench.device.empty
    library.matmul(bench.device, empty(F16, (m, n)), empty(F16, (m, k)), empty(dtype, (n, k), cached=False, nz=nz))
    bench.expect_clean()
    return bench.device.launched[-1]


def test_the_shortcut_is_exact_for_time_that_is_linear_in_each_loop():
    loops = [KernelLoop("tiles", 1007, 20, 1), KernelLoop("steps", 56)]
    longer = affordable(loops, 1000)
    assert longer[0] % 20 == 7
    assert longer[1] < 56
    assert longer[0] * longer[1] <= 1200

    def cycles(trips):
        return 900 + -(-trips[0] // 20) * (300 + 70 * trips[1])

    assert extrapolate(loops, longer, cycles) == cycles((1007, 56))


def test_a_partial_wave_that_runs_cold_does_not_set_the_pace():
    def cycles(trips):
        waves, tail = divmod(trips[0], 20)
        return 500 * waves + (tail and (500 if waves == 1 else 400))

    assert extrapolate([KernelLoop("tiles", 270, 20, 1)], (50,), cycles) == cycles((270,))


def gate(bench):
    """It is bound by HBM, which shows only after the last core has started."""
    out, x, up = (bench.device.empty(F16, (5000, 6000)) for _ in range(3))
    library.glu(bench.device, "silu", out, x, up)
    return bench.device.launched[-1]


@pytest.mark.parametrize("op", [gate, partial(multiply, m=2000, n=4096, k=4096)], ids=["glu", "matmul"])
def test_a_shortened_launch_is_declared_and_close_to_the_whole(op):
    short, whole = (op(timing(exact=exact)) for exact in (False, True))
    assert (short.exact, whole.exact) == (False, True)
    assert any("extrapolated" in text for text in short.unchecked)
    assert len(short) < len(whole) / 2
    assert short.time_us == pytest.approx(whole.time_us, rel=0.03)


@pytest.mark.parametrize("nz", [False, True])
def test_a_skinny_product_runs_at_the_speed_of_hbm(nz):
    timeline = multiply(timing(), 1, 14336, 4096, nz=nz)
    assert timeline.streams == ["cube"]
    assert 1 < timeline.time_us / (14336 * 4096 * 2 / 1500e3) < 1.25


def test_a_shallow_product_keeps_its_weights_on_chip():
    """Fetched for every tile, rows that straddle lines would take more than twice the cube's time."""
    assert 1 < (multiply(timing(), 1920, 4096, 576).time_us - 8) / (1920 * 4096 * 576 / (20 * 4096 * 1800)) < 1.6


def test_a_large_product_keeps_the_cube_busy():
    assert 1 < multiply(timing(), 4096, 4096, 4096).time_us / (4096**3 / (20 * 4096 * 1800)) < 1.4


@pytest.mark.parametrize("dtype", [library.Q8_0, library.Q4_0], ids=repr)
def test_quantised_weights_need_no_scalar_loop(dtype):
    assert "scalar loop" not in {form.note for form in multiply(timing(), 1, 1024, 2048, dtype).forms}


def test_a_launch_like_an_earlier_one_shares_its_timeline_and_makes_no_memory():
    bench = timing()
    tables = [bench.device.empty(F32, (1 << 20, 4096), cached=False) for _ in range(2)]
    for table in tables:
        library.get_rows(bench.device, bench.device.empty(F32, (64, 4096)), table, bench.device.empty(I32, (64,)))
    first, second = bench.run.timelines
    assert first is second
    assert tables[0].buffer.memory._data is None
    assert "evenly spread" in bench.run.unchecked[0]


def test_tiles_follow_the_target():
    bench = Bench(figures={"capacity.UB": 24 << 10, "capacity.L1": 64 << 10, "capacity.L0C": 16 << 10, "cores.cube": 3})
    (x, a), (w, b), (bias, c) = bench.input((150, 300), "f16"), bench.input((200, 300), "f16"), bench.input((200,))
    library.matmul(bench.device, out := bench.output((150, 200)), x, w, bias=bias)
    assert len(set(bench.device.launched[-1].threads.block.tolist())) == 3
    bench.expect(out, a @ b.T + c)
