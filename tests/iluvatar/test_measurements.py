"""The published rows, on one SM with its sixteenth of the work. benchmarks/iluvatar_accuracy.py runs them whole."""

import statistics
from itertools import groupby
from pathlib import Path

import pytest

pytestmark = pytest.mark.shared


@pytest.fixture(autouse=True)
def _benchmarks(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")


@pytest.mark.parametrize("example", ["fft", "topk"])
def test_a_table_is_reproduced_with_its_variants_in_order(shared, example):
    from iluvatar_accuracy import TARGET
    from iluvatar_tables import read_rows

    one_sm = {key: TARGET.figures[key] / 16 for key in ("sm.count", "l2.bytes", "l2.bandwidth", "hbm.bandwidth")}
    rows = [row for row in read_rows(shared / "triton/measurements") if row.example == example]
    errors = []
    for sizes, group in groupby(rows, key=lambda row: row.sizes):
        ranked = sorted(group, key=lambda row: row.measured_us)
        results = [row._replace(sizes={**sizes, "m": sizes["m"] // 16}).simulate(figures=one_sm) for row in ranked]
        times = [result.time_us for result in results]
        assert all(result.ok for result in results)
        assert times == sorted(times)
        errors += [abs(time / row.measured_us - 1) for time, row in zip(times, ranked)]
    assert statistics.median(errors) < 0.2


def test_the_copy_matrix_and_sme_rates(shared):
    from iluvatar_accuracy import other_rows

    rows = [
        row for row in other_rows(shared / "triton/measurements") if any(w in row[0] for w in ("copy", "matrix", "SME"))
    ]
    assert len(rows) == 8
    assert [simulated for _, _, simulated in rows] == pytest.approx([measured for _, measured, _ in rows], rel=0.15)
