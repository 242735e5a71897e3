"""Undefined bytes are an error where they reach a caller's buffer, an address or a branch, and nowhere else."""

import pytest
from checks.kernels import UB, barrier, buffer, faults, fill, function, only, store, tile_of, when
from triton_host.scripts import write

import tiletick

ALL = barrier("ALL")

# Lanes 40 to 63 of `v` and of `i` are undefined.
HALF_WRITTEN = """
import triton.experimental.tle.language as tle

@triton.jit
def k(x, out, filled):
    p, at = tl.program_id(0), tl.arange(0, 64)
    tile = tle.gpu.alloc([64], tl.int32, nv_mma_shared_layout=False)
    tl.store(tle.gpu.local_ptr(tile, (at,)), at, mask=(at < 40) | (p < filled))
    tl.debug_barrier()
    i = tl.load(tle.gpu.local_ptr(tile, (at,)))
    v, out = i.to(tl.float32), out + p * 64
    {}

k[({},)](x, np.zeros({}, "f4"), {})
"""
HARMLESS = [
    "tl.store(out + at, v * 2, mask=at < 40)",
    "tl.store(out + at, tl.sum(tl.where(at < 40, v, 0)))",
    "tl.store(out + at, 1.0, mask=(at < 40) & (v > 3))",
    "tl.store(out + at, tl.where((at >= 40) | (v > 3), 1.0, 2.0))",
    "tl.store(out + at, tl.load(x + i, mask=at < 40))",
    "tl.store(out + at, tl.load(x + i * (at < 40)))",
    "tl.store(out + at, tl.cumsum(v, 0), mask=at < 40)",
]
HARMFUL = [
    "tl.store(out + at, v)",
    "tl.store(out + at, v * 0.0)",
    "tl.store(out + at, tl.sum(v))",
    "tl.store(out + (at * 5) % 64, v)",
    "tl.store(out + at, v, mask=tl.load(x + at) > 0)",
    "tl.atomic_add(out + at, v)",
    "tl.store(out + at, tl.load(x + (i & 63)))",
    "tl.store(out + at, 1.0, mask=v > 3)",
    "if tl.sum(v) > 0: tl.store(out + at, 1.0)",
]
TARGETS = ["Ascend910B3", *(pytest.param(name, marks=pytest.mark.long) for name in ("ivcore11", "wormhole"))]


def errors(folder, line, target, programs=1, filled=0, size=64, run=tiletick.check):
    path = write(folder, HALF_WRITTEN.format(line, programs, max(size, 64 * programs), filled))
    return sorted(
        {f.kind for f in run(path, target=target, compiler="own", notes=False).findings if f.severity == "error"}
    )


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("line", HARMLESS)
def test_lanes_that_are_dropped(tmp_path, line, target):
    assert errors(tmp_path, line, target) == []


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("line", HARMFUL)
def test_lanes_that_count(tmp_path, line, target):
    assert errors(tmp_path, line, target) == ["uninitialised"]


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_a_program_inherits_nothing_from_the_one_before_it(tmp_path, target):
    assert errors(tmp_path, HARMFUL[0], target, programs=600, filled=600) == []
    assert errors(tmp_path, HARMFUL[0], target, programs=600, filled=599) == ["uninitialised"]


@pytest.mark.parametrize("target", TARGETS)
def test_masked_off_lanes_with_no_other_are_zeros(tmp_path, target):
    body = """
    @triton.jit
    def total(x, out):
        at = tl.arange(0, 128)
        tl.store(out, tl.sum(tl.load(x + at, mask=at < 100)))
    total[(1,)](x, out)
    assert out[0] == 4950
    """
    assert tiletick.check(write(tmp_path, body), target=target, compiler="own").ok


@pytest.mark.parametrize("compiler", ["own", pytest.param("1.2.0", marks=pytest.mark.vendor)])
@pytest.mark.parametrize(("used", "kinds"), [("v", ["uninitialised"]), ("tl.where(at < n, v, 0.0)", [])])
def test_unless_the_load_does_not_care_for_its_padding(tmp_path, compiler, used, kinds):
    body = f"""
    @triton.jit
    def total(x, out, n):
        at = tl.arange(0, 128)
        v = tl.load(x + at, mask=at < n, care_padding=False)
        tl.store(out, tl.sum({used}))
    total[(1,)](x, out, 100)
    """
    assert [
        each.kind for each in tiletick.check(write(tmp_path, body), compiler=compiler, notes=False).findings
    ] == kinds


START = [buffer("a", 0), tile_of("out", "y", "%block")]


def filled_below(limit):
    test = [f"%limit = arith.constant {limit} : index", "%fills = arith.cmpi slt, %block, %limit : index"]
    return function(START, test, when("%fills", fill("a")), ALL, store("a", "out"), ALL)


def test_a_block_inherits_nothing_from_the_one_before_it():
    assert faults(filled_below(100), blocks=100) == []
    assert only(filled_below(99), "uninitialised", blocks=100).severity == "error"


def buffers(size, role="out"):
    return {name: {"dtype": "f32", "shape": [size], "role": role} for name in "xy"}


def test_a_buffer_that_is_declared_as_an_input_is_the_callers_too():
    result = tiletick.check(text=filled_below(0), launch={"args": buffers(64, "in")})
    assert [finding.kind for finding in result.findings if finding.severity == "error"] == ["uninitialised"]


@pytest.mark.parametrize(("limit", "ok"), [(3000, True), (2999, False)])
def test_a_run_that_is_too_large_for_values(limit, ok):
    launch = {"grid": [3000], "args": buffers(9 << 20)}
    result = tiletick.simulate(text=filled_below(limit), launch=launch)
    assert result.ok == ok
    assert any("undefined bytes were tracked in only" in text for text in result.unchecked)
    without = tiletick.simulate(text=filled_below(limit), launch=launch, values=False)
    assert any("undefined bytes were not tracked" in text for text in without.unchecked)


@pytest.mark.parametrize(("op", "other", "kinds"), [("andi", 0, []), ("ori", 1, []), ("andi", 1, ["uninitialised"])])
def test_a_defined_scalar_may_hide_an_undefined_one(op, other, kinds):
    words = f"memref<8xi32, {UB}>"
    body = [
        f"%v = memref.load %w[%c1] : {words}",
        "%bit = arith.trunci %v : i32 to i1",
        f"%other = arith.constant {other} : i1",
        f"%go = arith.{op} %bit, %other : i1",
        when("%go", barrier("V")),
        'hivm.hir.debug {debugtype = "print", hex = false, prefix = ""} %v : i32',
    ]
    assert [finding.kind for finding in faults(function(buffer("w", 0, words), body))] == kinds
