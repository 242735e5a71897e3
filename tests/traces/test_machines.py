"""The summary and the analysis speak each machine's language."""

from pathlib import Path

import pytest

import tiletick
from tiletick.traces.analysis import Analysis
from tiletick.traces.naming import extent, short_name
from tiletick.traces.summary import summarise

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def ring():
    return tiletick.simulate(EXAMPLES / "tle/pipe.py", target="ivcore11").timelines[0]


def test_a_gpu_has_sms_and_no_cores(ring):
    assert extent(ring) == "16 SMs"
    assert " core" not in summarise([ring]).text()
    assert len(set(map(short_name, ring.cores))) == len(ring.cores)


def test_each_fill_of_a_rings_slot_is_a_life(ring):
    lives = Analysis(ring).lives
    own = lives.core == 0
    assert set(zip(lives.low[own].tolist(), lives.high[own].tolist())) == {(0, 4096), (4096, 8192)}
    assert own.sum() == 16  # 256 tiles on 16 SMs
