from functools import partial
from pathlib import Path

import pytest

import tiletick
from tiletick import job
from tiletick.sim.protocols import Settings
from tiletick.sim.sampling import sample_blocks

AXPY = Path(__file__).parents[2] / "examples/hivm/axpy.mlir"


@pytest.mark.parametrize(
    ("blocks", "wave", "size"), [(8192, 48, 150), (2048, 24, 1500), (65535, 40, 20), (1000, 1, 999)]
)
def test_a_sample_stands_for_every_block_and_keeps_both_ends(blocks, wave, size):
    picks = sample_blocks(blocks, wave, size, 150_000)
    numbers = [pick.block for pick in picks]
    assert sum(pick.weight for pick in picks) == pytest.approx(blocks)
    assert numbers == sorted(set(numbers))
    assert (numbers[0], numbers[-1]) == (0, blocks - 1)
    assert len(picks) % wave == blocks % wave
    assert len(picks) < blocks / 2


def test_small_grids_are_not_sampled():
    assert sample_blocks(500, 48, 150, 150_000) is None


def test_a_sampled_run_says_so_and_stays_close(monkeypatch):
    monkeypatch.setattr(job, "Settings", partial(Settings, sample_instructions=5000))
    buffer = {"dtype": "float32", "shape": [400 * 8192 - 1]}
    launch = {"grid": [400], "args": {"3": buffer, "4": buffer, "5": buffer, "6": 1.5}}
    options = {"launch": launch, "values": False, "figures": {"cores.vector": 4}}
    exact, sampled = (tiletick.simulate(AXPY, exact=exact, **options) for exact in (True, False))
    assert (exact.exact, sampled.exact) == (True, False)
    assert sampled.instructions < exact.instructions / 5
    assert sampled.cycles == pytest.approx(exact.cycles, rel=0.03)
    assert sampled.time_us == pytest.approx(exact.time_us, rel=0.03)
    assert "of 400 blocks" in sampled.unchecked[-1]
    assert [finding.kind for finding in sampled.findings] == ["bounds"] * 3
