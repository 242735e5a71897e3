"""What the vendor's templates ask of their operands: temp buffers, overlap, masks, atomics and padding.

The sizes here are those that tests/vendor/test_templates.py sees in traces of the vendor's library.
"""

import random
from pathlib import Path

import numpy as np
import pytest
from ascend.isa_bench import Bench
from ascend.single_ops import function

import tiletick

RULES = Path(__file__).parent / "rules"


def faults(text):
    """The errors and warnings. Single ops read buffers that nothing wrote, which is beside the point here."""
    findings = tiletick.simulate(text=text, exact=True).findings
    return [finding for finding in findings if finding.severity != "note" and finding.kind != "uninitialised"]


def kinds(text):
    return sorted((finding.kind, finding.severity) for finding in faults(text))


def test_a_missing_temp_buffer_is_reported_with_the_size_to_give():
    [finding] = faults((RULES / "temp_missing.mlir").read_text())
    assert (finding.kind, finding.severity, finding.lines) == ("bounds", "error", [12])
    assert "2048 bytes" in finding.fix


def test_a_small_temp_buffer_overwrites_its_neighbour():
    text = (RULES / "temp_too_small.mlir").read_text()
    bounds, overlap = sorted(faults(text), key=lambda finding: finding.kind)
    assert (bounds.kind, bounds.labels[0].site.line, bounds.details["needed"]) == ("bounds", 12, 2048)
    assert (overlap.kind, overlap.details["buffers"]) == ("overlap", ["%a", "%t"])
    assert faults(text.replace("<8xf32", "<512xf32").replace("constant 0 :", "constant 16384 :")) == []


def test_a_large_enough_temp_buffer_must_not_lie_on_an_operand():
    op = "vreduce <sum> ins(1024xf32@0) outs(1xf32) temp_buffer(512xf32@{}) reduce_dims = [0]"
    assert ("overlap", "error") in kinds(function(op.format(4064)))
    assert kinds(function(op.format(4096))) == []


NEEDS = [
    ("vreduce <sum> ins(8x128xf32) outs(8x1xf32) TEMP reduce_dims = [1]", "f32", 512),
    ("vreduce <max> ins(1024xf16) outs(1xf16) TEMP reduce_dims = [0]", "f16", 128),
    ("vreduce <sum> ins(16x64xf32) outs(1x64xf32) TEMP reduce_dims = [0]", "f32", 512),
    ("vreduce <xori> ins(8x256xi32) outs(8x1xi32) TEMP reduce_dims = [1]", "i32", 1088),
    ("vmul ins(16x64xf32, 16x1xf32) outs(16x64xf32) TEMP broadcast = [1]", "f32", 128),
    ("vbrc ins(64x1xf32) outs(64x64xf32) TEMP broadcast_dims = [1]", "f32", 512),
    ("vsel ins(256xi1, f32, f32) outs(256xf32) TEMP", "f32", 24),
    ("vxor ins(2048xi16, 2048xi16) outs(2048xi16) TEMP", "i16", 2048),
    ("vgather ins(64xf32) indices(1024xi32) outs(1024xf32) TEMP", "i32", 1024),
    ("vsort ins(256xf32) outs(256xf32) descending = true sort_axis = 0 TEMP", "f32", 1280),
]


@pytest.mark.parametrize(("op", "element", "count"), NEEDS)
def test_a_temp_buffer_may_not_be_one_block_short(op, element, count):
    def with_temp(size):
        return kinds(function(op.replace("TEMP", f"temp_buffer({size}x{element})")))

    assert with_temp(count) == []
    assert with_temp(count - 256 // int(element[1:])) == [("bounds", "error")]
    assert [kind for kind, _ in kinds(function(op.replace(" TEMP", "")))] == ["bounds"]


def test_ops_that_need_no_scratch_space_need_no_temp_buffer():
    assert kinds(function("vreduce <sum> ins(16x64xf32) outs(16x1xf32) reduce_dims = [1]")) == []
    assert kinds(function("vadd ins(16x64xf32, 1x64xf32) outs(16x64xf32) broadcast = [0]")) == []
    assert kinds(function("vshl ins(4x64xi32, 4x1xi32) outs(4x64xi32) broadcast = [1]")) == []  # a scalar loop


def test_buffers_that_are_not_placed_yet_need_no_temp_buffer():
    text = (RULES / "temp_missing.mlir").read_text()
    for name in "tas":
        text = text.replace(f"hivm.hir.pointer_cast(%at_{name})", "memref.alloc()")
    assert faults(text) == []


@pytest.mark.parametrize(("address", "findings"), [(0, ["overlap", "bounds"]), (32, ["bounds"])])
def test_an_elementwise_op_without_a_temp_buffer_writes_address_0(address, findings):
    bench = Bench(x=np.ones(8, "f4"), y=np.ones(8, "f4"))
    bench.buffer("kept", "8xf32", address=address)
    bench.buffer("a", "8xf32", address=1024)
    bench.scalar("two", 2.0, "f32")
    bench.op("load ins(x) outs(kept)")
    bench.op("load ins(x) outs(a)")
    bench.op("vdiv ins(a, two) outs(a)")
    bench.op("store ins(kept) outs(y)")
    assert bench.run() == findings
    assert [finding.severity for finding in bench.result.findings if finding.kind == "bounds"] == ["warning"]


def test_a_result_that_runs_into_its_source():
    text = (RULES / "partial_overlap.mlir").read_text()
    [finding] = faults(text)
    assert (finding.kind, finding.severity, finding.lines) == ("overlap", "error", [10])
    for twin in (0, 512):
        assert faults(text.replace("%a[8]", f"%a[{twin}]").replace("offset: 8", f"offset: {twin}")) == []


def test_an_overlap_is_an_error_exactly_if_working_repeat_by_repeat_changes_the_result():
    rng = random.Random(5)
    for _ in range(25):
        count, source, target = rng.choice([32, 64, 200]), 8 * rng.randrange(30), 8 * rng.randrange(30)
        memory = np.arange(512)
        for start in range(0, count, 64):
            lanes = np.arange(start, min(start + 64, count))
            memory[target + lanes] = memory[source + lanes]
        is_wrong = (memory[target : target + count] != np.arange(source, source + count)).any()
        want = [("overlap", "error" if is_wrong else "warning")] if 0 < abs(source - target) < count else []
        op = rng.choice(["vabs", "copy"])
        text = f"{op} ins({count}xf32@{4 * source}) outs({count}xf32@{4 * target})"
        assert kinds(function(text, storage_aligned=False)) == want
        assert kinds(function(text, storage_aligned=True)) == (want if is_wrong else [])


@pytest.mark.parametrize(
    ("op", "severity"),
    [
        ("vcast ins(512xf32@0) outs(512xf16@0)", None),
        ("vcast ins(512xf16@0) outs(512xf32@0)", "error"),
        ("vcmp ins(512xf32@0, f32) outs(512xi1@0)", None),
        ("vabs ins(8x8xf32[16 1]@0) outs(8x8xf32[16 1]@32)", None),
        ("vadd ins(8x64xf32, 1x64xf32@0) outs(8x64xf32@0) broadcast = [0]", "error"),
        ("vmul ins(8x64xf32, 8x1xf32@0) outs(8x64xf32@0) temp_buffer(64xf32) broadcast = [1]", None),
        ("vtranspose ins(16x16xf32@0) outs(16x16xf32@512) permutation = [1, 0]", "warning"),
    ],
)
def test_overlap_between_types_and_shapes(op, severity):
    assert kinds(function(op)) == ([("overlap", severity)] if severity else [])


@pytest.mark.parametrize("storage_aligned", [False, True])
@pytest.mark.parametrize(
    "op",
    [
        "vsel ins(32x16xi1[512 1]+{}, 32x16xf16, 32x16xf16) outs(32x16xf16) temp_buffer(16xf16)",
        "vcmp ins(256xf32, 256xf32) outs(256xi1+{})",
        "vcast ins(256xi1+{}) outs(256xf16) temp_buffer(48xf16)",
        "vand ins(256xi1, 256xi1+{}) outs(256xi1)",
    ],
)
def test_nothing_excuses_a_misaligned_mask(op, storage_aligned):
    assert kinds(function(op.format(16), storage_aligned=storage_aligned)) == [("alignment", "error")]
    assert kinds(function(op.format(256), storage_aligned=storage_aligned)) == []


@pytest.mark.parametrize(("mask", "cause"), [("4x16xi1[256 1]+3", "bit 3"), ("4x16xi1[32 1]", "rows")])
def test_a_mask_is_misaligned_by_bits_and_by_rows_too(mask, cause):
    [finding] = faults(function(f"vsel ins({mask}, 4x16xf16, 4x16xf16) outs(4x16xf16) temp_buffer(16xf16)"))
    assert finding.kind == "alignment"
    assert cause in finding.message


def test_the_library_of_2_1_0_copes_with_a_misaligned_select_but_not_with_logic():
    marks = 'hacc.hivmc_version = #hacc.hivmc_version<"0.0.0">, hacc.target = #hacc.target<"Ascend910B1">'

    def from_2_1_0(op):
        return kinds(f"module attributes {{{marks}}} {{\n{function(op)}\n}}")

    assert from_2_1_0("vsel ins(256xi1+16, 256xf16, 256xf16) outs(256xf16) temp_buffer(16xf16)") == []
    assert from_2_1_0("vnot ins(256xi1+16) outs(256xi1)") == [("alignment", "error")]


@pytest.mark.parametrize("by_mode", [False, True])
@pytest.mark.parametrize(("first", "findings"), [(3, ["alignment"]), (8, [])])
def test_an_atomic_store_from_inside_a_block(first, findings, by_mode):
    bench = Bench(x=np.ones(64, "f4"), out=np.zeros(64 - first, "f4"))
    bench.buffer("tile", "64xf32")
    bench.subview("rest", "tile", [first], [64 - first])
    bench.op("load ins(x) outs(tile)")
    if by_mode:
        bench.op("set_atomic kind = <add> [type = f32]")
    bench.op("store ins(rest) outs(out)" + ("" if by_mode else " atomic = <add>"))
    assert bench.run(", hivm.storage_aligned") == findings
    if not by_mode:
        assert bench.outputs["out"].sum() == (0 if findings else 64 - first)


def test_an_atomic_store_of_rows_that_start_inside_blocks():
    assert kinds(function("store ins(16x5xf32) outs(gm:16x5xf32[9 1]) atomic = <max>")) == [("alignment", "error")]
    assert kinds(function("store ins(16x5xf32[8 1]) outs(gm:16x5xf32[9 1]) atomic = <max>")) == []
    assert kinds(function("store ins(16x5xf32) outs(gm:16x5xf32[9 1])")) == []


@pytest.mark.parametrize(
    ("left", "prefilled", "pipes", "findings"),
    [
        (8, False, ["MTE2"], []),
        (24, False, ["MTE2"], ["race"]),
        (24, False, ["MTE2", "V"], []),
        (24, True, ["MTE2"], []),
    ],
)
def test_a_margin_of_more_than_a_block_is_written_on_the_vector_pipe(left, prefilled, pipes, findings):
    bench = Bench(x=np.ones(64 - left, "f4"), y=np.ones(64, "f4"))
    bench.buffer("tile", "64xf32")
    bench.subview("data", "tile", [left], [64 - left])
    bench.scalar("pad", 5.0, "f32")
    bench.scalar("left", left, "index")
    if prefilled:
        bench.op("vbrc ins(pad) outs(tile)")
    padding = "pad_mode = <PadValue> pad_value = %pad : f32 left_padding_num = %left : index"
    bench.op(f"load ins(x) outs(data) {padding}", drain=False)
    for pipe in pipes:
        for sync in ("set_flag", "wait_flag"):
            bench.op(f"{sync}[<PIPE_{pipe}>, <PIPE_MTE3>, <EVENT_ID0>]", drain=False)
    bench.op("store ins(tile) outs(y)")
    assert bench.run() == findings
    assert bench.outputs["y"].tolist() == [5] * left + [1] * (64 - left)
