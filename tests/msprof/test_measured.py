import pytest

import tiletick

pytestmark = pytest.mark.shared


def test_a_real_profile(shared):
    result = tiletick.simulate(shared / "ascend/profiles/kernel_details.csv")
    assert len(result.launches) == 591
    assert [finding.message for finding in result.findings if finding.severity != "note"] == []
    modelled = {entry.details["type"] for entry in result.launches if entry.time_us}
    assert {"MatMul", "BatchMatMul", "Add", "Mul", "Cast", "LayerNormV3", "Transpose", "ReduceSumD"} <= modelled
    assert result.account.details["profile"]["median_error"] < 0.3
