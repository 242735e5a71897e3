"""The model against the published measurements."""

import pytest

from tiletick.accuracy.validation import Errors, validate

pytestmark = pytest.mark.shared


def medians(found):
    """Of each family's fitted rows, and of its others."""
    errors = {}
    for _, _, own, _ in found.scores:
        errors.setdefault((own.family, own.fitted), []).append(own.error)
    assert any(not fitted for _, fitted in errors)
    return {key: Errors.of(each).median for key, each in errors.items()}


@pytest.mark.parametrize(
    ("table", "sample", "least", "bound"),
    [
        ("instr_vector", 600, 300, 0.05),
        ("instr_mmad", 90, 50, 0.05),
        ("instr_dma", 300, 150, 0.10),
        ("instr_misc", None, 6, 0.05),
        ("kernels_micro", None, 30, 0.20),
        ("kernels_triton", None, 13, 0.20),
    ],
)
def test_ascend(shared, table, sample, least, bound):
    found = validate(shared / f"ascend/measurements/{table}.csv", sample=sample, jobs=1)
    assert len(found.scores) >= least
    assert max(medians(found).values()) < bound


@pytest.mark.parametrize("op", ["add", "matmul"])
def test_tuning_ladders_keep_their_order(shared, op):
    found = validate(shared / "ascend/measurements/kernels_ascendc.csv", chosen=lambda row: row["op"] == op, jobs=1)
    steps = [score.prediction for score in found.scores]
    assert len(steps) >= 6
    assert max(medians(found).values()) < 0.12
    assert all(a.predicted < b.predicted for a in steps for b in steps if a.measured * 1.05 < b.measured)
