"""Stores that race are a warning if they write the same bytes whatever the data, and an error if only by luck.

Every script runs on inputs that are all equal, so that comparing this run's values would excuse all of them.
"""

import numpy as np
import pytest
from checks.kernels import (
    TILE,
    add,
    barrier,
    buffer,
    core_set,
    core_wait,
    faults,
    fill,
    function,
    load,
    loop,
    mixed,
    store,
    tile_of,
    when,
)
from triton_host.scripts import write

import tiletick
from tiletick.sim.numbering.memory import NumberedMemory
from tiletick.traces.file import Recording, save_recording

# Program p holds rows 12p to 12p + 15, so it shares four rows with the next, at another place of its tile.
KERNEL = """
import numpy as np, triton, triton.language as tl

@triton.jit
def k(x, w, index, y, scale):
    p, c = tl.program_id(0), tl.arange(0, 16)
    r = p * 12 + tl.arange(0, 16)
    at = r[:, None] * 16 + c[None, :]
    v = tl.load(x + at)
    {}

k[(3,)](np.zeros((40, 16), "f4"), np.zeros((16, 16), "f4"), np.zeros(40, "i4"), np.zeros((40, 16), "f4"), 0.0)
"""
WEIGHTS = "tl.load(w + c[:, None] * 16 + c[None, :])"
SAME = {
    "constant": "tl.store(y + at, 7.0)",
    "lanewise": "tl.store(y + at, tl.exp(v) / 2 + scale)",
    "row_number": "tl.store(y + at, v + r[:, None])",
    "norm": "tl.store(y + at, v * tl.rsqrt(tl.sum(v * v, 1) + 1e-6)[:, None] * tl.load(w + c)[None, :])",
    "select": "tl.store(y + at, tl.where(v > 0, v, v * tl.load(w)))",
    "masked": "tl.store(y + at, tl.load(x + at, mask=r[:, None] < 27, other=1.0), mask=r[:, None] < 39)",
    "product": f"tl.store(y + at, tl.dot(v, {WEIGHTS}))",
    "scan": "tl.store(y + at, tl.cumsum(v, 1))",
    "narrowed": "tl.store(y + at, v.to(tl.float16).to(tl.float32))",
}
SAME_WITH_LOADED_STEERING = {
    "gather": "tl.store(y + at, tl.load(x + tl.load(index + r)[:, None] * 16 + c[None, :]))",
    "scattered_constant": "tl.store(y + tl.load(index + r), 1.0)",
    "flag": "if tl.max(v) >= 0: tl.store(y, 1.0)",
}
LUCKY = {
    "own_rows": "tl.store(y + c, tl.sum(v, 0))",
    "partial_sum": "tl.store(y, tl.sum(v))",
    "column_sums": "tl.store(y + at, v - tl.sum(v, 0)[None, :])",
    "times_program": "tl.store(y + at, v * p)",
    "times_place": "tl.store(y + at, v * c[:, None])",
    "scale_is_zero": "tl.store(y + at, v + scale * p)",
    "saturated": "tl.store(y + at, tl.minimum(v, 1e30 * (p + 1)))",
    "threshold": "tl.store(y + at, tl.where(v == 12345.0, p, 0).to(tl.float32))",
    "scalar_of_program": "tl.store(y + at, v + tl.load(w + p))",
    "scan_down": "tl.store(y + at, tl.cumsum(v, 0))",
    "transposed": "tl.store(y + at, tl.trans(v))",
    "product_on_the_right": f"tl.store(y + at, tl.dot({WEIGHTS}, v))",
    "index_of_program": "tl.store(y + c, tl.load(x + tl.load(index + p) * 16 + c))",
    "stride_is_zero": "tl.store(y + c, tl.load(x + tl.load(index) * p + c))",
    "scattered_rows": "tl.store(y + tl.load(index + p), tl.load(x + p))",
    "branch_not_taken": "u = 0.0\n    if tl.max(v) > 0: u = 1.0\n    tl.store(y, u)",
    "other_branch": "if tl.max(v) > 0: tl.store(y, 1.0)\n    else: tl.store(y, 0.0)",
    "loaded_trips": "u = 0.0\n    for _ in range(tl.load(index + p)): u += 1.0\n    tl.store(y, u)",
    "in_place": "tl.store(x + at, v * 2)",
    "one_reads_first": "if p == 0: tl.store(w + c, tl.load(y + c))\n    tl.debug_barrier()\n    tl.store(y + c, 7.0)",
    "one_stores_again": "tl.store(y + c, 0.0)\n    tl.debug_barrier()\n    if p == 2: tl.store(y + c, tl.load(w + c))",
}
ROUTES = [
    pytest.param({"compiler": "own"}, id="own"),
    pytest.param({"target": "ivcore11"}, id="gpu", marks=pytest.mark.long),
    pytest.param({"target": "wormhole"}, id="array", marks=pytest.mark.long),
    pytest.param({"compiler": "2.1.0"}, id="2.1.0", marks=pytest.mark.vendor),
    pytest.param({"compiler": "1.2.0"}, id="1.2.0", marks=pytest.mark.vendor),
]


def script(folder, line):
    return write(folder, KERNEL.format(line), prelude="")


def race_severities(result):
    return {finding.severity for finding in result.findings if finding.kind == "race"}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", [*SAME, *SAME_WITH_LOADED_STEERING])
def test_the_same_bytes_are_a_warning(tmp_path, name, route):
    result = tiletick.check(script(tmp_path, (SAME | SAME_WITH_LOADED_STEERING)[name]), notes=False, **route)
    assert race_severities(result) == {"warning"}
    assert result.ok


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", LUCKY)
def test_equal_by_luck_is_an_error(tmp_path, name, route):
    assert "error" in race_severities(tiletick.check(script(tmp_path, LUCKY[name]), notes=False, **route))


WITHIN_ROWS = [
    *(
        "tl.abs(v) + 1",
        "v * tl.load(x + at)",
        "v - tl.max(v, 1)[:, None]",
        "tl.where(v > 0, v, 0.5)",
        "tl.cumsum(v, 1)",
    ),
    *("v + tl.load(w + c)[None, :]", "v * r[:, None]", "v * tl.load(w + 3)", "tl.where(r[:, None] % 2 == 0, v, -v)"),
    *("v + (v.to(tl.int32) & 3)", "v + tl.argmax(v, 1)[:, None]", "v + tl.sum(tl.load(w + c))", "v * scale"),
]
ACROSS_ROWS = [
    *("v - tl.max(v, 0)[None, :]", "v + tl.sum(v)", "tl.where(c[:, None] < 12, v, -v)", "tl.minimum(v, p + 9.0)"),
    *("v + tl.load(w + c)[:, None]", "v + (tl.load(w + p) > 0)", "tl.trans(v)", "v + tl.argmax(v, 0)[None, :]"),
]


@pytest.mark.parametrize("route", [ROUTES[0], *ROUTES[3:]])
@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 24))])
def test_random_chains_of_ops_agree_only_if_none_mixes_rows(tmp_path, seed, route):
    random, mixes = np.random.default_rng(seed), seed % 2
    steps = random.permutation([*random.choice(WITHIN_ROWS, 3), *random.choice(ACROSS_ROWS, mixes)])
    lines = "".join(f"v = {step}\n    " for step in steps) + "tl.store(y + at, v)"
    result = tiletick.check(script(tmp_path, lines), notes=False, **route)
    on_output = {each.severity for each in result.findings if each.kind == "race" and each.details["space"] == "GM"}
    assert on_output == {"error" if mixes else "warning"}


def test_a_mask_that_the_data_decide(tmp_path):
    """Only by our lowering: the vendor's compiler makes a load, a select and a store of it."""
    line = "tl.store(y + c, 1.0, mask=tl.max(v, 0) >= 0)"
    assert race_severities(tiletick.check(script(tmp_path, line), compiler="own")) == {"warning"}


@pytest.mark.parametrize(("line", "severity"), [(SAME["norm"], "warning"), (LUCKY["column_sums"], "error")])
def test_without_values_and_from_a_saved_timeline(tmp_path, line, severity):
    result = tiletick.simulate(script(tmp_path, line), values=False, compiler="own")
    assert race_severities(result) == {severity}
    save_recording(Recording(result.timelines), tmp_path / "timeline.npz")
    assert race_severities(tiletick.check(tmp_path / "timeline.npz")) == {severity}


def test_a_launch_without_such_a_race_is_not_run_again(tmp_path, monkeypatch):
    monkeypatch.setattr("tiletick.sim.numbering.tiles.agreeing_memories", None)
    line = "tl.store(y + at, v, mask=c[:, None] < 12)"
    assert race_severities(tiletick.check(script(tmp_path, line), compiler="own")) == set()


ALL = barrier("ALL")
START = [buffer("a", 0), buffer("b", 256), tile_of("first", "x"), tile_of("own", "x", "%block"), tile_of("out", "y")]
SCALAR = f"%v = memref.load %b[%c3] : {TILE}"
SPREAD = [SCALAR, "%u = arith.mulf %v, %v : f32", ALL, f"hivm.hir.vbrc ins(%u : f32) outs(%a : {TILE})"]
CLOCK = ["%now = hivm.hir.get_sys_cnt -> i64", "%late = arith.divui %now, %day : i64"]
CLOCK += ["%u = arith.sitofp %late : i64 to f32", SPREAD[-1]]
BRANCH = [fill("a"), SCALAR, ALL, "%big = arith.cmpf ogt, %v, %one : f32", when("%big", add("a", "a", "a"))]


@pytest.mark.parametrize(
    ("body", "severity"),
    [
        ([fill("a")], "warning"),
        ([load("b", "first"), ALL, add("a", "b", "b")], "warning"),
        ([load("b", "first"), ALL, *SPREAD], "warning"),
        ([load("b", "own"), ALL, add("a", "b", "b")], "error"),
        ([load("b", "own"), ALL, *SPREAD], "error"),
        ([load("b", "own"), ALL, *BRANCH], "error"),
        ([load("a", "out")], "error"),
        (["%day = arith.constant 1000000000 : i64", *CLOCK], "error"),
    ],
)
def test_hivm(body, severity):
    found = faults(function(START, body, ALL, store("a", "out"), ALL), blocks=3)
    assert {(finding.kind, finding.severity) for finding in found} == {("race", severity)}


def test_each_core_has_its_own_argument_on_chip():
    text = function(tile_of("out", "y"), store("given", "out"), ALL, arguments=f", %given: {TILE}")
    assert [finding.severity for finding in faults(text, blocks=2)] == ["error"]


def test_two_stores_of_one_core_still_need_their_barrier():
    text = function(START, fill("a"), ALL, store("a", "out"), store("a", "out"), ALL)
    assert [finding.severity for finding in faults(text)] == ["error"]


def meeting(first_id):
    """The cube core's part and the vector cores', which lets neither of those go on before both have come."""
    cube = [core_wait("CUBE", "MTE3", first_id), core_set("CUBE", "FIX", first_id + 1)]
    return cube, [core_set("VECTOR", "MTE3", first_id), core_wait("VECTOR", "FIX", first_id + 1)]


@pytest.mark.parametrize(
    ("index", "meets", "severity"), [("%i", True, "warning"), ("%i", False, "error"), ("%mine", True, "error")]
)
def test_both_vector_cores_fill_one_slot_again_and_again(index, meets, severity):
    cube, vector = meeting(0) if meets else ([], [])
    own = ["%sub64 = hivm.hir.get_sub_block_idx -> i64", "%mine = arith.index_cast %sub64 : i64 to index"]
    step = [tile_of("in", "x", index), load("a", "in"), ALL, store("a", "out"), ALL, *vector]
    found = faults(mixed([loop("%c3", *cube)], [*START, *own, loop("%c3", *step)]))
    assert {(finding.kind, finding.severity) for finding in found} == {("race", severity)}


def test_twins_hide_no_race_with_what_only_one_of_them_does_next():
    own = ["%sub64 = hivm.hir.get_sub_block_idx -> i64", "%mine = arith.index_cast %sub64 : i64 to index"]
    for core in ("%c0", "%c1"):
        later = [f"%chosen = arith.cmpi eq, %mine, {core} : index", when("%chosen", store("b", "out")), ALL]
        found = faults(mixed([], [*START, *own, fill("a"), load("b", "first"), ALL, store("a", "out"), ALL, *later]))
        assert "error" in {finding.severity for finding in found}


@pytest.mark.parametrize("seed", range(20))
def test_agreement_of_stores_of_mixed_widths_against_a_dict_of_bytes(seed):
    random, memory, held, agrees = np.random.default_rng(seed), NumberedMemory("m"), {}, True
    for _ in range(5):
        width, source = int(random.choice([1, 2, 4, 8])), int(random.choice([1000, 1000, 1000, 2000]))
        addresses = random.integers(0, 6, 2) * width
        memory.store(addresses, width, (addresses + source).astype(np.uint64))
        for byte in (addresses[:, None] + np.arange(width)).ravel().tolist():
            agrees &= held.setdefault(byte, source) == source
        assert memory.agrees == agrees


@pytest.mark.shared
def test_both_vector_cores_store_the_same_tile(shared):
    folder = shared / "hivm" / "corpus" / "matmul_bias_relu"
    result = tiletick.check(folder / "no_sub_block.mlir", launch=folder / "launch.json")
    assert (result.ok, race_severities(result)) == (True, {"warning"})
