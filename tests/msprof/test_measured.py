import runpy
from pathlib import Path
from statistics import median

import pytest

import tiletick

pytestmark = pytest.mark.shared


def test_library_rows_on_the_910b4_1(shared):
    benchmark = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks/library_accuracy.py"))
    scores = benchmark["score"](shared / "ascend/measurements", ops=benchmark["MAIN_OPS"])
    assert median(abs(each.error) for each in scores) < 0.20
    assert median(abs(each.error) for each in scores if each.measured >= 20) < 0.15


def test_a_real_profile(shared):
    result = tiletick.simulate(shared / "ascend/profiles/kernel_details.csv")
    assert len(result.launches) == 591
    assert [finding.message for finding in result.findings if finding.severity != "note"] == []
    modelled = {entry.details["type"] for entry in result.launches if entry.time_us}
    assert {"MatMul", "BatchMatMul", "Add", "Mul", "Cast", "LayerNormV3", "Transpose", "ReduceSumD"} <= modelled
    assert result.account.details["profile"]["median_error"] < 0.3
