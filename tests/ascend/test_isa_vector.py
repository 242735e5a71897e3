"""Every vector op against numpy, and where each sends undefined elements."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from ascend.isa_bench import Bench, shaped

from tiletick.hw.ascend.a2.isa import OPS
from tiletick.hw.ascend.a2.isa.vector import VectorOp
from tiletick.sim.io.source import InputError

random = np.random.default_rng(1)
X, Y = random.uniform(-2, 2, (2, 4, 16)).astype("f4")
P = np.abs(X) + np.float32(0.1)
A, B = random.integers(-(2**31), 2**31, (2, 4, 16)).astype("i4")
S = random.integers(1, 9, (4, 16)).astype("i4")
H, G = A.astype("i2"), B.astype("i2")
CUBE = random.uniform(-2, 2, (2, 3, 8)).astype("f4")
MASK = (X > 0).astype("i1")
WIDE, UNSIGNED_WIDE = A.astype("i8") * B, A.view("u4").astype("u8") * B.view("u4")


def column(values, dtype="i4"):
    return np.asarray(values, dtype)[:, None]


# The op, with its inputs a, b, c and its outputs x, y; then the inputs; then the outputs.
CASES = [
    *((f"{op} ins(a) outs(x)", [P], [f(P)]) for op, f in [("vln", np.log), ("vsqrt", np.sqrt)]),
    ("vrsqrt ins(a) outs(x)", [P], [P**-0.5]),
    *(
        (f"{op} ins(a) outs(x)", [X], [want])
        for op, want in {
            "vabs": abs(X),
            "vexp": np.exp(X),
            "vrelu": X * (X > 0),
            "vrec": 1 / X,
            "vtanh": np.tanh(X),
            "vsin": np.sin(X),
            "vcos": np.cos(X),
            "verf": np.float32([[math.erf(v) for v in row] for row in X]),
            "vnot": (~X.view("i4")).view("f4"),
            "vcast": np.rint(X),
        }.items()
    ),
    *(
        (f"{op} ins(a, b) outs(x)", [X, Y], [want])
        for op, want in {
            "vadd": X + Y,
            "vsub": X - Y,
            "vmul": X * Y,
            "vdiv": X / Y,
            "vmax": np.where(X > Y, X, Y),
            "vmin": np.where(X < Y, X, Y),
        }.items()
    ),
    *(
        (f"{op} ins(a, b) outs(x)", [A, S], [want.astype("i4")])
        for op, want in {
            "vdiv": np.trunc(A / S),
            "vmod": A - np.trunc(A / S) * S,
            "vmul": A.astype("i8") * S,
            "vand": A & S,
            "vor": A | S,
            "vxor": A ^ S,
        }.items()
    ),
    ("vshl ins(a, three) outs(x)", [A], [A * 8]),
    ("vshr ins(a, three) outs(x) round : true", [A], [A // 8]),
    ("vsub ins(half, a) outs(x)", [X], [0.5 - X]),
    (
        "vpow ins(a, b) outs(x)",
        [np.int32([2, -3, 2, -1, 1]), np.int32([5, 3, -1, -3, 0])],
        [np.int32([32, -27, 0, -1, 1])],
    ),
    ("vadd ins(a, b) outs(x) broadcast = [0, 1]", [X[:1], Y[:, :1]], [X[:1] + Y[:, :1]]),
    ("vabs ins(a) outs(x) transpose = [1, 0, 2]", [CUBE], [abs(CUBE).transpose(1, 0, 2)]),
    ("vmulext ins(a, b) outs(x, y)", [A, B], [WIDE.astype("i4"), (WIDE >> 32).astype("i4")]),
    ("vmulextui ins(a, b) outs(x, y)", [A, B], [WIDE.astype("i4"), (UNSIGNED_WIDE >> 32).astype("i4")]),
    ("vmulextended ins(a, b) outs(x, y)", [H, G], [(H.astype("i4") * G >> 16).astype("i2"), H * G]),
    ("vcmp ins(a, b) outs(x)", [S, S[::-1]], [(S[::-1] == S).astype("i1")]),
    *(
        (f"vcmp ins(a, three) outs(x) compare_mode = <{mode}>", [S], [want.astype("i1")])
        for mode, want in {"ne": S != 3, "lt": S < 3, "le": S <= 3, "gt": S > 3, "ge": S >= 3}.items()
    ),
    ("vsel ins(a, b, half) outs(x)", [MASK, Y], [np.where(MASK, Y, np.float32(0.5))]),
    ("vcast ins(a) outs(x) round_mode = <floor>", [X], [np.floor(X).astype("i4")]),
    ("vcast ins(a) outs(x) cast = <cast_unsigned>", [A.astype("i1")], [A.astype("u1").astype("f2")]),
    ("vcast ins(a) outs(x) round_mode = <truncwithoverflow>", [A], [A.astype("i1")]),
    *(
        (f"vreduce <{kind}> ins(a) outs(x) reduce_dims = [{axis}]", [data], [fold(data, axis, keepdims=True)])
        for axis in (0, 1)
        for kind, fold, data in [
            ("sum", np.sum, X),
            ("prod", np.prod, X),
            ("max", np.max, A),
            ("min", np.min, X),
            ("andi", np.bitwise_and.reduce, A),
            ("ori", np.bitwise_or.reduce, S),
            ("xori", np.bitwise_xor.reduce, A),
        ]
    ),
    ("vreduce <sum> ins(a) outs(x) reduce_dims = [0]", [np.ones((3000, 2), "f2")], [np.full((1, 2), 3000, "f2")]),
    ("vreduce <max_with_index_left> ins(a) outs(x, y) reduce_dims = [1]", [S], [column(S.max(1)), column(S.argmax(1))]),
    (
        "vreduce <min_with_index_right> ins(a) outs(x, y) reduce_dims = [1]",
        [S],
        [column(S.min(1)), column([np.flatnonzero(row == row.min())[-1] for row in S])],
    ),
    ("vcumsum ins(a) outs(x) cum_dims = [0] reverse = true", [X], [np.float32([X[i:].sum(0) for i in range(4)])]),
    ("vcumprod ins(a) outs(x) cum_dims = [1] reverse = false", [X], [X.cumprod(1)]),
    ("vsort ins(a) outs(x) descending = false sort_axis = 1", [X], [np.sort(X)]),
    (
        "vsort ins(a) outs(x, y) descending = true sort_axis = 1",
        [S.astype("f4")],
        [-np.sort(-S).astype("f4"), np.argsort(-S, stable=True).astype("i4")],
    ),
    ("vbrc ins(half) outs(x)", [], [np.full(9, 0.5, "f4")]),
    ("vbrc ins(a) outs(x) broadcast_dims = [1]", [X[:, :1]], [X[:, :1].repeat(8, 1)]),
    ("varange offset[%one] strides[%one, %two] outs(x)", [], [np.int32([[1, 3, 5, 7], [2, 4, 6, 8]])]),
    ("vtranspose ins(a) outs(x) permutation = [2, 1, 0]", [CUBE], [CUBE.T]),
    ("vflip ins(a) outs(x) flip_axis = 1", [X], [X[:, ::-1]]),
    ("vinterleave ins(a, b) outs(x) interleave_channel_nums = 2", [X[0], Y[0]], [np.ravel([X[0], Y[0]], "F")]),
    ("vdeinterleave ins(a) outs(x) channel_num = 2 index_mode = <CHANNEL_1>", [X], [X[:, 1::2]]),
    ("vdeinterleave ins(a) outs(x, y) index_mode = <ALL_CHANNELS>", [X], [X[:, ::2], X[:, 1::2]]),
    ("vconcat dim(1) ins(a, b) outs(x)", [X, Y], [np.hstack([X, Y])]),
    ("vconcat dim(0) ins(a, b) outs(x)", [X[:0], Y], [Y]),
    (
        "vpad ins(a) outs(x) low[%one, -2] high[0, 10] pad_value %half : f32",
        [X],
        [np.pad(X[:, 2:], [(1, 0), (0, 10)], constant_values=0.5)],
    ),
    ("vgather ins(a) indices(b) outs(x)", [X, S], [np.float32([row[at] for row, at in zip(X, S)])]),
]


def staged(inputs, outputs):
    """A bench with the inputs loaded into a, b, c, and room for x and y."""
    arrays = dict(zip("abc", inputs)) | {name: np.zeros_like(want, order="C") for name, want in zip("xy", outputs)}
    bench = Bench(**{f"g{name}": array for name, array in arrays.items()})
    for constant in [("half", 0.5, "f32"), ("three", 3, "i32"), ("one", 1, "index"), ("two", 2, "index")]:
        bench.scalar(*constant)
    for name, array in arrays.items():
        bench.buffer(name, shaped(array))
        if name in "abc":
            bench.op(f"load ins(g{name}) outs({name})")
    return bench


@pytest.mark.parametrize(("text", "inputs", "outputs"), CASES, ids=[case[0] for case in CASES])
def test_values(text, inputs, outputs):
    bench = staged(inputs, outputs)
    bench.op(text)
    for name in "xy"[: len(outputs)]:
        bench.op(f"store ins({name}) outs(g{name})")
    assert bench.run(final=False) == []
    for name, want in zip("xy", outputs):
        rtol = 1e-5 if want.dtype.kind == "f" else 0
        np.testing.assert_allclose(bench.outputs[f"g{name}"], want, rtol, rtol / 10)


def test_every_vector_op_has_a_case():
    tested = {text.split()[0] for text, _, _ in CASES} | {
        "vgathermask",
        "vroutine",
        "vhistogram",
    }  # the last two: tests/lowering
    assert {name for name, kind in OPS.items() if issubclass(kind, VectorOp)} == tested


def test_every_op_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "ascend-ops.md").read_text()
    assert OPS.keys() - set(re.findall(r"`(\w+)`", page)) == set()


def test_a_bit_mask_compresses_a_vector():
    bench = staged([X[0]], [X[0], np.int64([0])])
    bench.buffer("mask", "16xi1")
    bench.op("vcmp ins(a, half) outs(mask) compare_mode = <lt>")
    bench.op("vbrc ins(half) outs(x)")
    bench.op("vgathermask ins(a) mask(mask) outs(x, y)")
    bench.op("store ins(x) outs(gx)")
    bench.op("store ins(y) outs(gy)")
    assert bench.run() == []
    kept = X[0][X[0] < 0.5].tolist()
    assert bench.outputs["gy"] == len(kept)
    assert bench.outputs["gx"].tolist() == kept + [0.5] * (16 - len(kept))


def test_a_comparison_packs_its_bits():
    bench = staged([X], [np.zeros(8, "i1")])
    bench.buffer("bits", "4x16xi1", address=32768)  # the bytes of x
    bench.op("vcmp ins(a, half) outs(bits) compare_mode = <gt>")
    bench.op("store ins(x) outs(gx)")
    bench.run()
    assert bench.outputs["gx"].tobytes() == np.packbits(X > 0.5, bitorder="little").tobytes()


def test_a_gather_outside_its_row_is_out_of_bounds():
    bench = staged([X, S + 8], [X])
    bench.op("vgather ins(a) indices(b) outs(x)")
    assert bench.run() == ["bounds"]


@pytest.mark.parametrize(
    ("text", "spoilt"),
    [
        ("vadd ins(u, b) outs(x)", np.s_[:, 8:]),
        ("vflip ins(u) outs(x) flip_axis = 1", np.s_[:, :8]),
        ("vcumsum ins(u) outs(x) cum_dims = [1] reverse = true", np.s_[:]),
        ("vcumsum ins(u) outs(x) cum_dims = [0] reverse = false", np.s_[:, 8:]),
        ("vsel ins(a, u, b) outs(x)", np.s_[0, 8:10]),
        ("vand ins(u, b) outs(x)", np.s_[0, 8:10]),
        ("vgather ins(u) indices(b) outs(x)", np.s_[0, :10]),
    ],
)
def test_undefined_elements_reach_exactly_their_lanes(text, spoilt):
    chosen = (np.arange(64) < 10).reshape(4, 16)
    bench = staged([chosen.astype("i1"), chosen.astype("i4") * 9], [S])
    bench.buffer("u", "4x16xi32")
    bench.subview("left", "u", [0, 0], [4, 8])
    bench.op("vbrc ins(three) outs(left)")
    bench.op(text)
    bench.op("store ins(x) outs(gx)")
    assert bench.run(final=False) == ["uninitialised"]
    lanes = np.arange(64).reshape(4, 16)[spoilt]
    said = next(f for f in bench.result.findings if f.kind == "uninitialised").labels[-1].text
    assert said == f"stores {lanes.size * 4} undefined bytes, within {lanes.min() * 4}..{lanes.max() * 4 + 3}"


def test_a_temporary_buffer_counts_as_written():
    bench = staged([X, Y], [X])
    bench.op("vadd ins(a, a) outs(x) temp_buffer(b)", drain=False)
    bench.op("store ins(b) outs(gx)")
    assert "race" in bench.run()


@pytest.mark.parametrize(("attributes", "findings"), [("", ["alignment"]), (", hivm.storage_aligned", [])])
def test_a_view_inside_a_block_is_an_error_unless_the_compiler_made_it(attributes, findings):
    bench = staged([X[0]], [X[0, 1:]])
    bench.subview("rest", "a", [1], [15])
    bench.op("vabs ins(rest) outs(x)")
    assert bench.run(attributes) == findings


def test_a_vector_op_on_global_memory_is_refused():
    bench = staged([X], [X])
    bench.op("vabs ins(ga) outs(x)")
    with pytest.raises(InputError, match="`vabs` works in UB, but %ga is in GM"):
        bench.run()


@pytest.mark.parametrize(("kind", "fold"), [("any", np.any), ("all", np.all)])
@pytest.mark.parametrize("data", [X, P, -P])
def test_reductions_of_bits(kind, fold, data):
    bench = staged([data], [np.zeros((1, 16), "f2")])
    bench.buffer("bits", "4x16xi1")
    bench.buffer("folded", "1x16xi1")
    bench.op("vcmp ins(a, half) outs(bits) compare_mode = <lt>")
    bench.op(f"vreduce <{kind}> ins(bits) outs(folded) reduce_dims = [0]")
    bench.op("vcast ins(folded) outs(x)")
    bench.op("store ins(x) outs(gx)")
    assert bench.run(final=False) == []
    np.testing.assert_array_equal(bench.outputs["gx"][0], fold(data < 0.5, 0))
