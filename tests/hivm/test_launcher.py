"""Kernels of compiler 2.1.0, which loop over their programs, launched as Triton-Ascend 3.6 does."""

import json
import re

import numpy as np
import pytest
from hivm.support import DATA, buffer, faults, matches_expectation, workloads

import tiletick
from tiletick.cli.host import Host
from tiletick.frontends.hivm.fix.repair import fix
from tiletick.frontends.hivm.launcher import Locks
from tiletick.sim.io.launch_file import parse_launch
from tiletick.sim.io.source import InputError

FOLDER = DATA / "release_2_1"
SCALE = (FOLDER / "scale_blocks.mlir").read_text()
"""Each program doubles its own 256 elements in place. It was compiled for 48 cores."""
MATMUL = (FOLDER / "matmul_bias_relu.mlir").read_text()
"""Its loop over programs is pipelined: it takes four of them a step, and has lost its attribute."""


def without_chip(text):
    return re.sub(r"(?m)^module attributes .*$", "module {", text)


def blocks(result):
    return len(set(result.timelines[0].threads.block.tolist()))


def scale(programs, text=SCALE, grid=None, extents=None, **options):
    launch = {"grid": grid or [programs], "args": {"3": buffer("float32", programs * 256), **(extents or {})}}
    result = tiletick.simulate(text=text, launch=launch, exact=True, **options)
    np.testing.assert_array_equal(result.outputs["3"], 2 * parse_launch(launch).arguments["3"].contents())
    assert faults(result) == []
    return result


@pytest.mark.parametrize("programs", [1, 47, 48, 49, 100])
def test_each_program_runs_once_on_at_most_a_block_for_each_core(programs):
    assert blocks(scale(programs)) == min(programs, 48)


def test_the_loop_is_known_without_its_attribute_or_the_chip():
    assert blocks(scale(100, without_chip(SCALE).replace(" {autoblockify.subloop}", ""))) == 48


def test_grid_arguments_count_before_the_grid():
    assert blocks(scale(100, grid=[48], extents={"4": 100, "5": 1, "6": 1})) == 48
    with pytest.raises(InputError, match="extent of the grid"):
        scale(100, extents={"4": 0})


def test_on_another_chip_it_keeps_its_blocks_and_says_so():
    result = scale(100, target="Ascend910B3")
    assert blocks(result) == 48
    assert any("compiled for 48 blocks at once, but Ascend910B3 runs 40" in each.message for each in result.findings)


def test_a_loop_that_the_author_wrote_is_no_fold():
    from_program_id = SCALE.replace(
        "    scf.for %arg7 = %7", "    %id = arith.remsi %7, %arg4 : i32\n scf.for %arg7 = %id"
    )
    assert workloads(from_program_id)[0].translation.fold is None


@pytest.mark.parametrize("text", [MATMUL, without_chip(MATMUL)], ids=["module", "no chip"])
def test_a_pipelined_loop_still_has_a_block_for_each_cube_core(text):
    assert "autoblockify.subloop" not in text
    assert workloads(text)[0].translation.fold.cores == 24


@pytest.mark.parametrize("kernel", ["matmul_bias_relu", "atomic_xor_lock"])
def test_the_workspace_and_the_lock_may_be_left_out(kernel):
    path = FOLDER / f"{kernel}.json"
    launch = json.loads(path.read_text())
    own = {key: value for key, value in launch["args"].items() if 3 <= int(key) < len(launch["args"]) - 3}
    grid = list(launch["args"].values())[-3:]
    result = tiletick.simulate(path.with_suffix(".mlir"), launch={"grid": grid, "args": own}, exact=True)
    assert matches_expectation(result, path)
    assert faults(result) == []


def test_an_unordered_lock_starts_with_its_number_of_participants():
    locks = Locks.of(workloads((FOLDER / "atomic_xor_lock.mlir").read_text())[0].source, 3)
    assert locks.nbytes == 448
    assert locks.contents(448).view("i8").tolist() == [3] + [0] * 55


def test_a_pipelined_loop_runs_every_program_of_a_large_grid():
    path = FOLDER / "matmul_bias_relu.json"
    launch = json.loads(path.read_text())
    arguments = {key: launch["args"][key] for key in "3456"}
    for key in "36":
        arguments[key]["shape"][0] = 64 * 51  # 102 programs: a batch of four for each block, and one more for six
    launch = {"grid": [51, 2], "args": arguments}
    result = tiletick.simulate(text=MATMUL, launch=launch, exact=True, notes=False)
    a, b, bias = (parse_launch(launch).arguments[key].contents().astype("f4") for key in "345")
    np.testing.assert_allclose(result.outputs["6"], np.maximum(a @ b + bias, 0), 0.004, 0.004)
    assert (blocks(result), result.findings) == (24, [])
    folding = result.timelines[0].folding
    assert (folding.programs, folding.program_name(29)) == (30, "the batch from program (50, 1)")


def test_leaving_out_the_original_grid_of_a_merged_kernel_is_explained():
    merged = SCALE.replace("%arg4: i32,", "%x: i32, %y: i32, %arg4: i32,")
    with pytest.raises(InputError, match="has merged its programs"):
        scale(1, merged)


def timed(programs, **options):
    launch = {"grid": [programs], "args": {"3": buffer("float32", programs * 256)}}
    return tiletick.simulate(text=SCALE, launch=launch, notes=False, values=False, **options)


def test_a_grid_may_have_a_million_programs():
    assert len(timed(1_000_000).timelines[0]) < 200_000


@pytest.mark.long
def test_a_sample_of_the_programs_gives_the_time_of_all():
    sampled, exact = timed(40_000), timed(40_000, exact=True)
    assert len(sampled.timelines[0]) < len(exact.timelines[0]) / 2
    assert sampled.cycles == pytest.approx(exact.cycles, rel=0.03)


def test_with_no_launch_file_the_sync_between_programs_is_checked_and_repaired():
    assert faults(tiletick.check(text=SCALE)) == []
    broken = re.sub(r"(?m)^.*_flag\[<PIPE_MTE3>, <PIPE_MTE2>.*\n", "", SCALE)
    races = [finding for finding in tiletick.check(text=broken).findings if finding.kind == "race"]
    assert {finding.details["space"] for finding in races} == {"UB"}
    assert "programs_per_block = 4" in races[0].message
    scale(200, fix(Host(), text=broken).text)
