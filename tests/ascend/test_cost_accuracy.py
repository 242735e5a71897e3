"""The model as a whole, through the simulator. tests/accuracy scores it against measurements."""

import pytest

import tiletick
from tiletick.frontends.hivm.measurements import programs
from tiletick.frontends.hivm.measurements.chips import Chip
from tiletick.frontends.hivm.measurements.writer import Kernel
from tiletick.tools.accuracy.bench import PLAIN_BENCH


def run(kernel, target, blocks=1):
    return Chip(PLAIN_BENCH, target).run(kernel, blocks)


def test_streaming_cores_share_hbm():
    def gigabytes_a_second(cores):
        short, long = (
            run(programs.transfer_loop(n, "GM->UB", 32768, barrier=False, addresses=n), "Ascend910B1", cores)
            for n in (16, 32)
        )
        return cores * 16 * 32768 / (long.time_us - short.time_us) / 1000

    assert gigabytes_a_second(4) == pytest.approx(4 * gigabytes_a_second(1), rel=0.02)
    assert gigabytes_a_second(48) == pytest.approx(1500, rel=0.02)


def test_blocks_beyond_the_core_count_run_in_waves():
    kernel = programs.vector_loop(200, ["vexp"], [8192], [(0, "f32"), (65536, "f32")])
    one, full, over = (run(kernel, "Ascend910B3", blocks).cycles for blocks in (1, 40, 41))
    assert full < 1.05 * one
    assert over == 2 * one


def test_a_scalar_loop_waits_for_its_input_and_holds_up_what_follows():
    kernel = Kernel("AIV", "f32")
    far, near = kernel.tile(0, kernel.constant(0), (256,)), kernel.local("ub", 0, (256,), "f32")
    kernel.op("load", [far], near)
    kernel.hand_over("MTE2", "V")
    kernel.op("vcumsum", [near], kernel.local("ub", 4096, (256,), "f32"), "cum_dims = [0]")
    kernel.op("load", [far], kernel.local("ub", 8192, (256,), "f32"))
    [timeline] = run(kernel, "Ascend910B1").timelines
    first, scan, second = (row for row in range(len(timeline)) if timeline.form(row).name in ("load", "vcumsum"))
    assert (
        timeline.rows.done[first] <= timeline.rows.start[scan] < timeline.rows.end[scan] <= timeline.rows.issue[second]
    )


@pytest.mark.shared
def test_multi_buffering_is_fastest_and_barriers_are_slowest(shared):
    folder = shared / "hivm/corpus/axpy_loop"
    on, off, barriers = (
        tiletick.simulate(folder / f"{variant}.mlir", launch=folder / "launch.json").cycles
        for variant in ("mb_on", "mb_off", "barrier_all")
    )
    assert on < off < barriers
