"""A view is only an address into its storage."""

import numpy as np
import pytest
from triton_host.scripts import faults, line_of, write

import tiletick

MOVE = """
@triton.jit
def move(source, target, load_at, store_at, N: tl.constexpr):
    i = tl.arange(0, N)
    values = tl.load(source + load_at + i)  # the load
    tl.store(target + store_at + i, values + tl.load(target + store_at + i))
"""


def verdicts(result):
    return {(finding.kind, finding.severity) for finding in faults(result)}


@pytest.mark.parametrize("target", ["Ascend910B3", "ivcore11", "wormhole"])
@pytest.mark.parametrize("seed", range(4))
def test_accesses_land_where_flat_indexing_puts_them(tmp_path, target, seed):
    source_row, target_row, load, store = np.random.default_rng(seed).integers(0, [6, 6, 5, 5]) * [1, 1, 8, 8]
    body = f"""
a, b = np.arange(48, dtype="f4").reshape(6, 8), np.ones((6, 8), "f4")
expected = b.copy().ravel()
for step in range(2):
    expected[{store}:{store + 16}] += a.ravel()[{load}:{load + 16}]
    move[(1,)](a[{source_row}], b[{target_row}], {load - 8 * source_row}, {store - 8 * target_row}, 16)
    assert (b.ravel() == expected).all()
"""
    assert verdicts(tiletick.simulate(write(tmp_path, MOVE + body), target=target)) == {("bounds", "warning")}


def test_past_the_storage_is_an_error(tmp_path):
    for view, offset in (("out[90:94]", 0), ("out[2:6]", -4), ("out[96:]", 0)):
        path = write(tmp_path, MOVE + f"move[(1,)](x, {view}, 0, {offset}, 16)")
        assert verdicts(tiletick.simulate(path)) == {("bounds", "error")}


def test_a_launch_that_left_its_view_is_not_replayed_on_other_neighbours(tmp_path):
    body = """
for neighbour in (1, 2):
    y[8:], out[:] = neighbour, 0
    move[(1,)](y[:8], out, 0, 0, 16)
    assert out[15] == neighbour
"""
    path = write(tmp_path, MOVE + body)
    result = tiletick.simulate(path)
    (finding,) = faults(result)
    assert (finding.lines, finding.details["bytes"]) == ([line_of(path, "# the load")], [0, 64])
    assert len(result.timelines) == 2


def test_views_that_meet_outside_themselves_can_race(tmp_path):
    result = tiletick.simulate(write(tmp_path, "add[(2,)](x[:8], y, x[32:40], 64, 32)"))
    assert verdicts(result) == {("race", "error"), ("bounds", "warning")}


@pytest.mark.parametrize("target", ["Ascend910B3", "ivcore11", "wormhole"])
def test_only_the_bytes_in_use_of_a_huge_storage_are_taken(tmp_path, target):
    body = "huge = np.zeros(1 << 28, 'f4')\nmove[(1,)](x, huge[4096:4104], 0, -8, 32)\nassert huge[4119] == 31"
    result = tiletick.simulate(write(tmp_path, MOVE + body), target=target)
    assert verdicts(result) == {("bounds", "warning")}
    assert [each.size for each in result.timelines[0].allocations if each.name == "target" and each.given] == [128]


@pytest.mark.long
@pytest.mark.parametrize("target", ["Ascend910B3", "ivcore11"])
@pytest.mark.parametrize(("spare", "severity"), [(1 << 24, "warning"), (256, "error")])
def test_a_block_outside_the_sample(tmp_path, target, spare, severity):
    body = f"""
        @triton.jit
        def fill(out):
            block = tl.program_id(0)
            tl.store(out + block * 256 + tl.where(block == 7777, 1 << 24, 0) + tl.arange(0, 256), 1.0)

        fill[(1 << 16,)](np.zeros((1 << 24) + {spare}, "f4")[: 1 << 24])
    """
    assert verdicts(tiletick.simulate(write(tmp_path, body), target=target, values=False)) == {("bounds", severity)}


@pytest.mark.torch
def test_a_tensors_storage_is_its_bound(tmp_path):
    body = """
import torch
rows = torch.zeros(3, 8, device="npu")
move[(1,)](x, rows[1], 0, -8, 16)
move[(1,)](x, rows[1].numpy(), 0, 0, 16)
assert rows[:, 1].tolist() == [1, 10, 9]
"""
    assert verdicts(tiletick.simulate(write(tmp_path, MOVE + body))) == {("bounds", "warning")}


@pytest.mark.vendor
def test_the_vendors_kernel_agrees_with_the_reference_outside_a_view(tmp_path):
    path = write(tmp_path, MOVE + "move[(1,)](x[8:16], out[8:16], -8, 0, 32)\nassert (out[8:40] == x[:32]).all()")
    result = tiletick.simulate(path, compiler="2.1.0")
    assert verdicts(result) == {("bounds", "warning")}
    assert not result.unchecked
