"""A grid with more programs than cores is folded. It gives the same values and verdicts as one that is not."""

import random

import numpy as np
import pytest
from lowering.mixed_programs import random_program, verified
from triton_host.scripts import faults, line_of, passes, write

import tiletick
from tiletick.cli import main
from tiletick.plugins import Plugins

KERNELS = """
import triton
import triton.language as tl

@triton.jit
def add(x, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.load(x + i, i < n) + 1, i < n)

@triton.jit
def by_hand(x, out, n, B: tl.constexpr):
    for start in range(tl.program_id(0) * B, n, tl.num_programs(0) * B):
        i = start + tl.arange(0, B)
        tl.store(out + i, tl.load(x + i, i < n) + 1, i < n)

@triton.jit
def atomic(x, out, n, B: tl.constexpr):
    tl.atomic_add(out + tl.arange(0, B), tl.load(x + tl.arange(0, B)))

@triton.jit
def volatile(x, out, n, B: tl.constexpr):
    i = tl.program_id(0) * B + tl.arange(0, B)
    tl.store(out + i, tl.load(x + i, volatile=True))

@triton.jit
def more_loads(x, out, n, B: tl.constexpr):
    i, total = tl.program_id(0) * B + tl.arange(0, B), tl.zeros([B], tl.float32)
    for step in range(tl.program_id(0) % n + 1):
        total += tl.load(x + i + step)
    tl.store(out + i, total)

@triton.jit
def longer_mask(x, out, n, B: tl.constexpr):
    i, inside = tl.program_id(0) * B + tl.arange(0, B), tl.arange(0, B) < (tl.program_id(0) % n + 1) * (B // n)
    tl.store(out + i, tl.load(x + i, inside) * 2, inside)
"""


def timed(kernel, grid, n, tile=1024, exact=False, **options):
    buffer = {"dtype": "float32", "shape": [max(n, (grid + 1) * tile)]}
    arguments = {"x": buffer, "out": buffer, "n": n}
    launch = {"kernel": kernel, "grid": [grid], "args": arguments, "constexpr": {"B": tile}, "options": options}
    return tiletick.simulate("k.py", text=KERNELS, launch=launch, values=False, notes=False, exact=exact)


def blocks(result):
    return len(result.timelines[0].threads.block)


def test_a_folded_grid_takes_as_long_as_the_loop_written_by_hand():
    n = 480 * 1024
    folded, by_hand, unfolded = timed("add", 480, n), timed("by_hand", 48, n), timed("add", 480, n, fold_grid=False)
    assert (blocks(folded), blocks(unfolded)) == (48, 480)
    assert folded.cycles == pytest.approx(by_hand.cycles, rel=0.1)
    assert folded.cycles < unfolded.cycles / 2


def test_the_scalar_unit_does_not_wait_for_a_sum_that_is_only_stored(tmp_path):
    body = """
    @triton.jit
    def sums(x, out):
        tl.store(out + tl.program_id(0), tl.sum(tl.load(x + tl.program_id(0) * 64 + tl.arange(0, 64))))
    rows = np.arange(6400, dtype="f4").reshape(100, 64)
    sums[(100,)](rows, out)
    assert (out == rows.sum(1)).all()
    """
    [timeline] = passes(tmp_path, body).timelines
    assert "scalar_load" not in [form.name for form in timeline.forms]


def test_one_stage_turns_multi_buffering_off():
    def cycles(**options):
        return timed("add", 240, 240 * 1024, **options).cycles

    assert cycles(num_stages=1) == cycles(num_stages=1, multibuffer=True) == cycles(multibuffer=False)
    assert cycles(num_stages=0) == cycles(num_stages=3) == cycles() < cycles(num_stages=1)


@pytest.mark.parametrize("kernel", ["atomic", "volatile"])
def test_exempt_kernels_keep_a_block_for_each_program_and_the_limit(kernel):
    assert blocks(timed(kernel, 50, 0, 64)) == 50
    with pytest.raises(tiletick.InputError, match=f"limit of 65535 blocks, and this {kernel}"):
        timed(kernel, 65536, 0, 64)


def test_a_grid_past_the_old_limit_is_sampled_with_its_last_program():
    result = timed("add", 70_000, 70_001 * 64, 64)
    assert not result.exact
    assert "of 70000 programs were simulated" in result.unchecked[-1]
    accesses = result.timelines[0].accesses
    assert result.timelines[0].program_name(accesses.row[np.argmax(accesses.address)]) == "program 69999"


@pytest.mark.long
@pytest.mark.parametrize(
    ("kernel", "grid", "n", "tile"), [("add", 60_000, 60_000 * 4096 - 9, 4096), ("more_loads", 4000, 7, 1024)]
)
def test_a_sample_of_waves_is_close_to_the_whole(kernel, grid, n, tile):
    sampled, whole = (timed(kernel, grid, n, tile, exact) for exact in (False, True))
    assert sampled.instructions < whole.instructions / 3
    assert sampled.cycles == pytest.approx(whole.cycles, rel=0.03)


def test_x_varies_fastest(tmp_path):
    body = """
    @triton.jit
    def number(out):
        at = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
        tl.store(out + at * 16 + tl.arange(0, 16), at)
    numbers = np.zeros((60, 16), "i4")
    number[(5, 4, 3)](numbers)
    assert (numbers.T == np.arange(60)).all()
    """
    [timeline] = passes(tmp_path, body).timelines
    accesses = timeline.accesses
    stores = np.array([each.space == "GM" for each in timeline.allocations])[accesses.allocation]
    block = timeline.threads.block[timeline.rows.thread[accesses.row[stores]]]
    assert (block == accesses.address[stores] // 64 % 48).all()


RACY = """
@triton.jit
def racy(x):
    i = tl.program_id(0) * 16 + tl.arange(0, 16)
    value = tl.load(x + {load})
    tl.debug_barrier()
    tl.store(x + {store}, value)
racy[(96,)](np.zeros(4096, "f4"))
"""


@pytest.mark.parametrize(
    ("load", "store", "hazard"), [("i + 2048", "i % 768", "WAW"), ("i + 768", "i", "WAR"), ("i", "i + 768", "RAW")]
)
def test_programs_race_although_one_block_runs_them_in_turn(tmp_path, load, store, hazard):
    path = write(tmp_path, RACY.format(load=load, store=store))
    result = tiletick.simulate(path)
    [race] = faults(result)
    assert (race.kind, race.severity, race.details["hazard"]) == ("race", "error", hazard)
    assert "between programs" in race.message
    assert line_of(path, "tl.store(x") in race.lines
    assert sorted(label.text.rpartition(", ")[2] for label in race.labels) == ["program 0]", "program 48]"]


def test_a_stored_timeline_still_knows_its_programs(tmp_path, capsys):
    main(["run", str(write(tmp_path, RACY.format(load="i + 768", store="i"))), "-o", str(tmp_path / "out")])
    capsys.readouterr()
    assert main(["check", str(tmp_path / "out" / "timeline.npz")]) == 1
    assert "program 48" in capsys.readouterr().out


def test_programs_that_work_in_place_do_not_race(tmp_path):
    passes(tmp_path, RACY.format(load="i", store="i"))


def test_a_program_may_not_read_what_the_one_before_it_left_on_chip(tmp_path):
    body = """
    import triton.extension.buffer.language as bl
    @triton.jit
    def stale(x, out, filled):
        i, kept = tl.program_id(0) * 16 + tl.arange(0, 16), bl.alloc(tl.float32, [16])
        if tl.program_id(0) < filled:
            bl.to_buffer(tl.load(x + i), bind_buffer=kept)
        tl.store(out + i, bl.to_tensor(kept))
    stale[(144,)](np.ones(4096, "f4"), np.ones(4096, "f4"), {})
    """
    passes(tmp_path, body.format(144))
    assert "uninitialised" in [each.kind for each in faults(tiletick.simulate(write(tmp_path, body.format(96))))]


@pytest.mark.parametrize("seed", range(6))
def test_random_mixed_programs_share_one_block_and_its_workspace(seed):
    one_block = Plugins().target("Ascend910B1", {"cores.cube": 1, "cores.vector": 2})
    for trips in (0, 3):
        launch, _ = verified(random_program(random.Random(seed)), trips, one_block, multibuffer_mixed_ub=seed % 2)
        assert (launch.blocks, launch.folding.programs) == (1, 2)
