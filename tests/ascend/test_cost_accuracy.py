"""The model as a whole, through the simulator, with the kernels of benchmarks/."""

import importlib
from collections import defaultdict
from pathlib import Path
from statistics import median

import pytest

import tiletick


@pytest.fixture
def accuracy(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    return importlib.import_module("ascend_accuracy")


@pytest.fixture
def measurements(shared):
    return shared / "ascend/measurements"


def worst_median(scores):
    """Over families, and over the fitted and the held-out rows of each."""
    errors = defaultdict(list)
    for score in scores:
        errors[score.family, score.fitted].append(abs(score.error))
    assert any(not fitted for _, fitted in errors)
    return max(map(median, errors.values()))


def test_streaming_cores_share_hbm(accuracy):
    def gigabytes_a_second(cores):
        short, long = (
            accuracy.run(
                accuracy.kernels.transfer_loop(n, "GM->UB", 32768, barrier=False, addresses=n), accuracy.B1, cores
            )
            for n in (16, 32)
        )
        return cores * 16 * 32768 / (long.time_us - short.time_us) / 1000

    assert gigabytes_a_second(4) == pytest.approx(4 * gigabytes_a_second(1), rel=0.02)
    assert gigabytes_a_second(48) == pytest.approx(1500, rel=0.02)


def test_blocks_beyond_the_core_count_run_in_waves(accuracy):
    kernel = accuracy.kernels.vector_loop(200, ["vexp"], [8192], [(0, "f32"), (65536, "f32")])
    one, full, over = (accuracy.run(kernel, accuracy.B3, blocks).cycles for blocks in (1, 40, 41))
    assert full < 1.05 * one
    assert over == 2 * one


def test_a_scalar_loop_waits_for_its_input_and_holds_up_what_follows(accuracy):
    kernel = accuracy.kernels.Kernel("AIV", "f32")
    far, near = kernel.tile(0, kernel.constant(0), (256,)), kernel.local("ub", 0, (256,), "f32")
    kernel.op("load", [far], near)
    kernel.hand_over("MTE2", "V")
    kernel.op("vcumsum", [near], kernel.local("ub", 4096, (256,), "f32"), "cum_dims = [0]")
    kernel.op("load", [far], kernel.local("ub", 8192, (256,), "f32"))
    [timeline] = accuracy.run(kernel, accuracy.B1).timelines
    first, scan, second = (row for row in range(len(timeline)) if timeline.form(row).name in ("load", "vcumsum"))
    assert (
        timeline.rows.done[first] <= timeline.rows.start[scan] < timeline.rows.end[scan] <= timeline.rows.issue[second]
    )


@pytest.mark.shared
@pytest.mark.parametrize(("sweep", "every", "bound"), [("vector", 3, 0.05), ("mmad", 3, 0.05), ("dma", 3, 0.10)])
def test_instruction_sweeps(accuracy, measurements, sweep, every, bound):
    assert worst_median(getattr(accuracy, f"{sweep}_sweep")(measurements, every)) < bound


@pytest.mark.shared
def test_bank_conflicts(accuracy, measurements):
    assert worst_median(accuracy.bank_conflicts(measurements)) < 0.05


@pytest.mark.shared
@pytest.mark.parametrize(("family", "bound"), [("microbenchmarks", 0.1), ("Triton add", 0.15), ("tiled copies", 0.2)])
def test_whole_kernels(accuracy, measurements, family, bound):
    assert worst_median(accuracy.whole_kernels(measurements, [family])) < bound


@pytest.mark.shared
@pytest.mark.parametrize("ladder", ["add ladder", "matmul ladder"])
def test_tuning_ladders_keep_their_order(accuracy, measurements, ladder):
    scores = list(accuracy.whole_kernels(measurements, [ladder]))
    assert worst_median(scores) < 0.12
    assert all(a.simulated < b.simulated for a in scores for b in scores if a.measured * 1.05 < b.measured)


@pytest.mark.shared
def test_multi_buffering_is_fastest_and_barriers_are_slowest(shared):
    folder = shared / "hivm/corpus/axpy_loop"
    on, off, barriers = (
        tiletick.simulate(folder / f"{variant}.mlir", launch=folder / "launch.json").cycles
        for variant in ("mb_on", "mb_off", "barrier_all")
    )
    assert on < off < barriers
