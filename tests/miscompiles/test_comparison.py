"""Other roundings and orders pass, faults are found, and what cannot be told is said."""

import json

import pytest
from miscompiles.stand_in import check, line_of, verdict

import tiletick

MATMUL = """
@triton.jit
def product(a, b, c, AS: tl.constexpr):
    i = tl.arange(0, 16)
    rows = tl.program_id(0) * 16 + i
    total = tl.zeros((16, 16), tl.float32) + (1e-14 if AS == "stale" else 0.0)
    for step in range(3 if AS == "short" else 4):
        k = (3 - step if AS == "reversed" else step) * 16 + i
        read = tl.where(rows == 21, 20, rows) if AS == "row" else rows
        left = tl.load(a + read[:, None] * 64 + k[None, :])  # left
        right = tl.load(b + k[:, None] * 16 + i[None, :])
        total += tl.dot(left, right)
    scaled = total * (3.001 if AS == "factor" else 3.0)  # scaled
    kept = rows < (30 if AS == "missing" else 32 if AS == "extra" else 31)
    tl.store(c + rows[:, None] * 16 + i[None, :], scaled, mask=kept[:, None])  # store

a, b = (random.standard_normal(shape, "f4") * 1e-6 for shape in ((32, 64), (64, 16)))
product[(2,)](a, b, np.zeros((32, 16), "f4"), AS)
"""


@pytest.mark.parametrize(
    ("variant", "index", "wrong", "lines"),
    [
        ("row", [21, 0], 16, ["# left", "# store"]),
        ("factor", [0, 0], None, ["# scaled", "# store"]),
        ("short", [0, 0], 496, ["# store"]),
        ("stale", [0, 0], None, ["# store"]),
        ("missing", [30, 0], 16, ["# store"]),
        ("extra", [31, 0], 16, ["# store"]),
    ],
)
def test_a_fault_in_small_values_is_found_and_placed(tmp_path, variant, index, wrong, lines):
    (finding,) = check(tmp_path, MATMUL, variant).findings
    assert (finding.kind, finding.severity) == ("miscompile", "error")
    assert (finding.details["argument"], finding.details["index"]) == ("c", index)
    assert finding.details["got"] != finding.details["expected"]
    assert finding.details["wrong"] == wrong or (wrong is None and finding.details["wrong"] > 400)
    assert {line_of(MATMUL, text) for text in lines} <= set(finding.lines)


ROUNDING = """
@triton.jit
def spread(x, out, AS: tl.constexpr):
    i = tl.arange(0, 256)
    v = tl.load(x + i)
    mean = tl.sum(tl.flip(v) if AS == "reordered" else v) / (256.1 if AS == "fault" else 256)
    tl.store(out + i, v - mean)

@triton.jit
def narrow(x, out, AS: tl.constexpr):
    i = tl.arange(0, 256)
    v = tl.load(x + i).to(tl.float32)
    square = v * v if AS == "reordered" else (v * v).to(tl.bfloat16).to(tl.float32)
    tl.store(out + i, square - (1.02 if AS == "fault" else 1.0))

@triton.jit
def running(x, out, AS: tl.constexpr):
    i = tl.arange(0, 256)
    v = tl.load(x + i)
    if AS == "source":
        sums = tl.cumsum(v, 0)
    else:
        sums = tl.sum(v) - tl.cumsum(v, 0, reverse=True) + v if AS == "fault" else 0.5 * tl.cumsum(2 * v, 0)
    tl.store(out + i, sums + (1e-3 if AS == "fault" else 0))

@triton.jit
def approximated(x, out, AS: tl.constexpr):
    i = tl.arange(0, 256)
    v = tl.load(x + i) * 0.01
    if AS == "source":
        result = tl.extra.libdevice.tanh(v)
    else:
        result = (tl.exp(2 * v) - 1) / (tl.exp(2 * v) + (1.01 if AS == "fault" else 1))
    tl.store(out + i, result)

@triton.jit
def quantised(x, out, AS: tl.constexpr):
    i = tl.arange(0, 256)
    v = (i * 41).to(tl.float32)
    level = v / 41.0 if AS == "source" else v * (1 / (40.0 if AS == "fault" else 41.0))
    tl.store(out + i, level.to(tl.int32).to(tl.float32) + 100)

@triton.jit
def accumulated(x, out, AS: tl.constexpr):
    i = tl.arange(0, 32)
    row = tl.program_id(0) if AS == "source" else tl.program_id(0) // 2 if AS == "fault" else 7 - tl.program_id(0)
    tl.atomic_add(out + i, tl.load(x + row * 32 + i) - 1)

x, out = random.standard_normal(256, "f4") * 0.1 + 1, np.zeros(256, "f4")
"""


@pytest.mark.parametrize(
    "launch",
    [
        "spread[(1,)](x + 100, out, AS)",
        "narrow[(1,)](x, out, AS)",
        "running[(1,)](x - 1, out, AS)",
        "approximated[(1,)](x - 1, out, AS)",
        "quantised[(1,)](x, out, AS)",
        "accumulated[(8,)](x, out, AS)",
    ],
)
@pytest.mark.parametrize(("variant", "expected"), [("reordered", "clean"), ("fault", "miscompile")])
def test_rounding_is_told_from_a_fault(tmp_path, launch, variant, expected):
    assert verdict(check(tmp_path, ROUNDING + launch, variant)) == expected


def test_the_order_of_a_product_is_free(tmp_path):
    assert verdict(check(tmp_path, MATMUL, "reversed")) == "clean"


OPEN = """
@triton.jit
def ticket(x, out, AS: tl.constexpr):
    me = tl.program_id(0) if AS == "source" else 3 - tl.program_id(0)
    tl.store(out + me, tl.atomic_add(x, 1.0) * 10)

@triton.jit
def scattered(x, out, AS: tl.constexpr):
    me = tl.program_id(0) if AS == "source" else 3 - tl.program_id(0)
    tl.store(out + tl.atomic_add(x, 1.0).to(tl.int32) * 16, me)

@triton.jit
def last_wins(x, out, AS: tl.constexpr):
    i = tl.arange(0, 8)
    tl.atomic_xchg(out + i * 0, (i if AS == "source" else 7 - i).to(tl.float32))

@triton.jit
def unpadded(x, out, AS: tl.constexpr):
    i = tl.arange(0, 8)
    v = tl.load(x + i, mask=i < 4, care_padding=False) if AS == "source" else tl.load(x + i, mask=i < 4, other=5.0)
    tl.store(out + i, v)

@triton.jit
def tied(x, out, AS: tl.constexpr):
    v = tl.load(x + tl.arange(0, 8))
    tl.store(out, tl.argmax(v, 0, tie_break_left=False) + (0 if AS == "source" else 7))

@triton.jit
def branching(x, out, AS: tl.constexpr):
    one = (tl.load(x) + 41) / 41.0 if AS == "source" else (tl.load(x) + 41) * (1 / 41.0)
    if one >= 1:
        tl.store(out, 5.0)

@triton.jit
def dropout(x, out, AS: tl.constexpr):
    i = tl.arange(0, 32)
    tl.store(out + i, tl.where(tl.rand(1 if AS == "source" else 2, i) < 0.5, 0.0, tl.load(x + i) + 1))

@triton.jit
def unknown_to_us(x, out, AS: tl.constexpr):
    tl.static_assert(AS != "source")
    tl.store(out, 1.0)

x, out = np.zeros(64, "f4"), np.zeros(64, "f4")
"""


@pytest.mark.parametrize(
    "kernel", ["ticket[(4,)]", "scattered[(4,)]"]
    + [f"{name}[(1,)]" for name in ("last_wins", "unpadded", "tied", "branching", "dropout", "unknown_to_us")],
)  # fmt: skip
def test_a_result_that_the_source_leaves_open_is_unchecked(tmp_path, kernel):
    result = check(tmp_path, f"{OPEN}{kernel}(x, out, AS)", "other")
    assert "miscompile" not in verdict(result)
    assert any("miscompile" in entry for entry in result.unchecked)


MEMORY = """
@triton.jit
def increment(x, out, AS: tl.constexpr):
    i = tl.arange(0, 8)
    tl.store(out + i, tl.load(x + i) + (2 if AS == "fault" else 1))

@triton.jit
def through_a_table(table, AS: tl.constexpr):
    increment(tl.load(table).to(tl.pointer_type(tl.int64)), tl.load(table + 1).to(tl.pointer_type(tl.int64)), AS)

@triton.jit
def low_bits(x, out, AS: tl.constexpr):
    increment(x.to(tl.pointer_type(tl.int32)), out.to(tl.pointer_type(tl.int32)), AS)

@triton.jit
def through_memory(x, out, AS: tl.constexpr):
    i = tl.arange(0, 8)
    tl.store(x + i, (i + 1) / 7.0 if AS == "source" else (i + 1) * (1 / 7.0))
    tl.store(out + i, tl.load(x + i) * 7 - (i + 1) + (1e-4 if AS == "fault" else 0))

@triton.jit
def own_counter(x, out, AS: tl.constexpr):
    me = tl.program_id(0) * 8
    tl.store(out + me, tl.atomic_add(x + me, 1) + (1 if AS == "fault" else 0))

x, out, f = np.arange(16) + (1 << 60), np.zeros(16, "i8"), np.ones(16, "f4")
"""


@pytest.mark.parametrize(
    "launch",
    [
        "increment[(1,)](x, out, AS)",
        "increment[(1,)](x, x[4:], AS)",
        "through_a_table[(1,)](np.array([x.ctypes.data, out.ctypes.data]), AS)",
        "low_bits[(1,)](f, f.copy(), AS)",
        "through_memory[(1,)](f, f.copy(), AS)",
        "own_counter[(1,)](np.ones(16, 'i4'), np.zeros(16, 'i4'), AS)",
    ],
)
@pytest.mark.parametrize(("variant", "expected"), [("sound", "clean"), ("fault", "miscompile")])
def test_memory_is_followed(tmp_path, launch, variant, expected):
    assert verdict(check(tmp_path, MEMORY + launch, variant)) == expected


def test_the_element_is_named_as_the_caller_indexes_it(tmp_path):
    launch = "increment[(1,)](x, out.reshape(2, 8).T[:, 1:], AS)"
    body = MEMORY.replace('(2 if AS == "fault" else 1)', '(i == 5 if AS == "fault" else 0)') + launch
    (finding,) = check(tmp_path, body, "fault").findings
    wanted = {"argument": "out", "index": [5, 0], "got": (1 << 60) + 6, "expected": (1 << 60) + 5, "wrong": 1}
    assert wanted.items() <= finding.details.items()


def test_a_race_between_blocks_is_not_reported_twice(tmp_path):
    assert verdict(check(tmp_path, MEMORY + "increment[(4,)](x, x, AS)", "fault")) == "race"


def test_a_lone_kernel_is_compared_and_the_finding_is_saved(tmp_path):
    buffer = {"dtype": "int32", "shape": [2, 4]}
    launch = {"kernel": "increment", "constexpr": {"AS": "fault"}, "args": {"x": buffer, "out": buffer}}
    result = check(tmp_path, MEMORY, None, launch=launch)
    result.save(tmp_path / "saved")
    (saved,) = (tmp_path / "saved").glob("timeline*.npz")
    (again,) = tiletick.check(saved, notes=False).findings
    assert again.kind == "miscompile"
    assert json.dumps(again.to_json()) == json.dumps(result.findings[0].to_json())


def test_a_run_without_values_compares_nothing(tmp_path):
    assert verdict(check(tmp_path, MATMUL, "row", tiletick.simulate, values=False)) == "clean"
    assert verdict(check(tmp_path, MATMUL, "row", tiletick.simulate)) == "miscompile"


def test_the_reference_waits_at_a_barrier_of_all_cores(tmp_path):
    body = """
    from triton.language.extra.cann import extension

    @triton.jit
    def rotate(x, out, AS: tl.constexpr):
        i, me = tl.arange(0, 16), tl.program_id(0)
        tl.store(x + me * 16 + i, me + i)
        extension.sync_block_all("all_vector", 1)
        tl.store(out + me * 16 + i, tl.load(x + (me + 1) % 4 * 16 + i) + (1 if AS == "fault" else 0))

    rotate[(4,)](np.zeros(64, "i4"), np.zeros(64, "i4"), AS)
    """
    assert [verdict(check(tmp_path, body, variant)) for variant in ("sound", "fault")] == ["clean", "miscompile"]
