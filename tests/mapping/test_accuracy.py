import runpy
from pathlib import Path
from statistics import median

import pytest


@pytest.mark.shared
@pytest.mark.parametrize("arch", ["wormhole_b0", "blackhole"])
def test_held_out_gemms_are_within_twelve_percent(shared, arch):
    """Those that are quick to simulate. The benchmark scores them all."""
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/mapping_accuracy.py"))
    rows = list(enumerate(benchmark["rows_in"](shared / "spatial/measurements")))[1::2]
    scores = [benchmark["score"](number, row) for number, row in rows if row["arch"] == arch and int(row["m"]) < 2600]
    assert len(scores) > 10
    assert all(score.held_out for score in scores)
    assert median(abs(score.error) for score in scores) < 0.12
