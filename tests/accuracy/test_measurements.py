"""The model against the published measurements."""

import pytest

from tiletick.tools.accuracy.validation import Errors, validate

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
        ("instr_vector", 300, 150, 0.05),
        ("instr_mmad", 90, 50, 0.05),
        ("instr_dma", 200, 100, 0.10),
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
    table = shared / "ascend/measurements/kernels_ascendc.csv"
    found = validate(table, chosen=lambda row: row["op"] == op and "case=0" not in row["tiling"], jobs=1)
    steps = [score.prediction for score in found.scores]
    assert len(steps) >= 6
    assert max(medians(found).values()) < 0.12
    assert all(a.predicted < b.predicted for a in steps for b in steps if a.measured * 1.05 < b.measured)


def test_library_operators_on_the_910b4_1(shared):
    main = ("MatMulV2", "MatMulV3", "BatchMatMulV2", "Add", "Mul", "RmsNorm", "AddRmsNorm", "LayerNormV3")
    found = validate(
        shared / "ascend/measurements/kernels_library.csv",
        chosen=lambda row: row["chip"] == "910B4-1" and row["op"] in main,
        jobs=1,
    )
    rows = [score.prediction for score in found.scores]
    assert (len(rows), sum(row.fitted for row in rows), found.left_out.total()) == (85, 60, 0)
    assert Errors.of(row.error for row in rows).median < 0.20
    assert Errors.of(row.error for row in rows if row.measured >= 20).median < 0.15
    shared_rows, _ = found.against_tilesim
    assert shared_rows.on_tilesim_rows.median < shared_rows.tilesim.median


@pytest.mark.parametrize("table", ["fft", "topk"])
def test_iluvatar_variants_keep_their_order(shared, table):
    found = validate(shared / f"triton/measurements/iluvatar_{table}.csv", chosen=lambda row: row.turn <= 8, jobs=1)
    rows = [score.prediction for score in found.scores]
    assert len(rows) == 6  # the largest size takes too long
    assert max(medians(found).values()) < 0.2
    for size in (rows[:3], rows[3:]):
        assert sorted(size, key=lambda row: row.measured) == sorted(size, key=lambda row: row.predicted)


def test_iluvatar_copy_matrix_and_sme_rates(shared):
    found = validate(shared / "triton/measurements/iluvatar_other.csv", jobs=1)
    errors = [abs(score.prediction.error) for score in found.scores if score.prediction.fitted]
    assert len(errors) == 9
    assert max(errors) < 0.15


def test_noc_traces(shared):
    errors = [abs(score.prediction.error) for score in validate(shared / "spatial/measurements/noc-traces").scores]
    assert len(errors) == 47
    assert sum(errors) / len(errors) < 0.05
    assert max(errors) < 0.15


@pytest.mark.parametrize("table", ["data_movement_wormhole", "data_movement_blackhole", "multicast_schemes"])
def test_noc_sweeps(shared, table):
    def is_quick(row):
        return row.number("transactions") * int(row.cells.get("cores") or 1) <= 2000

    found = validate(shared / f"spatial/measurements/{table}.csv", chosen=is_quick, jobs=1)
    errors = {}
    for _, _, own, _ in found.scores:
        errors.setdefault((own.chip, own.family), []).append(own.error)
    assert len(errors) >= 2
    assert all(len(each) > 30 and Errors.of(each).median < 0.15 for each in errors.values())


def test_held_out_gemms(shared):
    """Those that are quick to simulate."""
    table = shared / "spatial/measurements/gemm_tuned.csv"
    groups = validate(table, chosen=lambda row: row.turn % 2 == 0 and row.number("m") < 2600, jobs=1).groups
    assert [group.chip for group in groups] == ["blackhole", "wormhole"]
    assert all(group.unfitted.rows > 10 and group.unfitted.median < 0.12 for group in groups)


def test_llama_cpp_speeds(shared):
    def chosen(row):
        return row["n_seqs"] == "1" and (row["quant"], row["phase"]) != ("Q8_0", "pp")

    found = validate(shared / "ggml/measurements", chosen=chosen, jobs=1)
    assert [abs(score.prediction.error) < 0.3 for score in found.scores] == [True] * 3
