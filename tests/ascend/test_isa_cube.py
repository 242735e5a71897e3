"""The cube's ops against numpy, and the flags that they hide."""

import numpy as np
import pytest
from ascend.isa_bench import Bench, element

random = np.random.default_rng(2)
ENABLED = "unit_flag_mode([#hivm.unit_flag<ENABLED_WITH_UPDATE>])"


def small(*shape, dtype="f2"):
    """Whole numbers, so that every product is exact."""
    return random.integers(-4, 5, shape).astype(dtype)


def fractal(shape, dtype, c0=None):
    *batch, rows, columns = shape
    c0 = c0 or 32 // dtype.itemsize
    return "x".join(map(str, [*batch, -(-columns // c0), -(-rows // 16), 16, c0, element(dtype)]))


def product_bench(a, b, out, sizes, load=True, **more):
    bench = Bench(ga=a, gb=b, out=out, **more)
    bench.buffer("a", fractal(a.shape, a.dtype), "cbuf", 0)
    bench.buffer("b", fractal(b.shape, b.dtype), "cbuf", 1 << 18)
    bench.buffer("c", fractal(out.shape, np.dtype("i4" if a.dtype.kind == "i" else "f4"), 16), "cc")
    for name, size in zip("mkn", sizes):
        bench.scalar(name, size, "index")
    for constant in [
        ("yes", "true", "i1"),
        ("no", "false", "i1"),
        ("off", -1, "i64"),
        ("e0", 0, "i64"),
        ("e1", 1, "i64"),
    ]:
        bench.scalar(*constant)
    for name in "ab" if load else "":
        bench.op(f"nd2nz {{dst_continuous}} ins(g{name}) outs({name})")
    return bench


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1"])
@pytest.mark.parametrize("transposed", ["", "a_transpose", "b_transpose"])
@pytest.mark.parametrize(("m", "k", "n"), [(17, 35, 21), (128, 300, 64)])
def test_products_initialise_then_accumulate(dtype, transposed, m, k, n):
    a, b = small(m, k, dtype=dtype), small(k, n, dtype=dtype)
    stored = a.T if transposed == "a_transpose" else a, b.T if transposed == "b_transpose" else b
    bench = product_bench(*stored, np.zeros((m, n), "i4" if dtype == "i1" else "f4"), (m, k, n))
    for init in ("yes", "no"):
        bench.op(f"mmadL1 {{{transposed}}} ins(a, b, {init}, m, k, n) outs(c)")
    bench.op("fixpipe {enable_nz2nd} ins(c) outs(out)")
    assert bench.run() == []
    np.testing.assert_array_equal(bench.outputs["out"], 2 * (a.astype("f8") @ b))


def test_a_batch_of_products():
    a, b = small(3, 16, 32), small(3, 32, 48)
    bench = product_bench(a, b, np.zeros((3, 16, 48), "f4"), (16, 32, 48))
    bench.op("batchMmadL1 ins(a, b, yes, m, k, n) outs(c)")
    bench.op("fixpipe {enable_nz2nd} ins(c) outs(out)")
    assert bench.run() == []
    np.testing.assert_array_equal(bench.outputs["out"], a @ b)


def test_bias_relu_and_narrowing():
    a, b, bias = small(32, 16), small(16, 40), small(1, 40, dtype="f4")
    bench = product_bench(a, b, np.zeros((32, 40), "f2"), (32, 16, 40), gbias=bias)
    bench.buffer("bias", "1x40xf32", "cbuf", 1 << 17)
    bench.op("load ins(gbias) outs(bias)")
    bench.op("mmadL1 ins(a, b, yes, m, k, n, bias) outs(c)")
    modes = "pre_quant = #hivm.fixpipe_pre_quant_mode<F322F16>, pre_relu = #hivm.fixpipe_pre_relu_mode<NORMAL_RELU>"
    bench.op(f"fixpipe {{enable_nz2nd, {modes}}} ins(c) outs(out)")
    assert bench.run() == []
    np.testing.assert_array_equal(bench.outputs["out"], np.maximum(a @ b + bias, 0))


def test_a_result_goes_back_to_l1_in_narrower_strips():
    a, b = small(16, 16, dtype="f4"), small(16, 32, dtype="f4")
    bench = product_bench(a, b, np.zeros((16, 32), "f4"), (16, 16, 32))
    bench.op("mmadL1 ins(a, b, yes, m, k, n) outs(c)")
    bench.op("fixpipe {channel_split = true} ins(c) outs(b)")
    bench.op("nz2nd ins(b) outs(out)")
    assert bench.run() == []
    np.testing.assert_array_equal(bench.outputs["out"], a @ b)


def test_nd2nz_puts_each_element_where_the_layout_says():
    a = small(32, 24, dtype="f4")
    bench = product_bench(a, a, np.zeros((16, 16), "f4"), (), raw=np.zeros((3, 2, 16, 8), "f4"))
    bench.op("copy ins(a) outs(raw)")
    assert bench.run() == []
    r, c = np.indices(a.shape)
    np.testing.assert_array_equal(bench.outputs["raw"][c // 8, r // 16, r % 16, c % 8], a)


@pytest.mark.parametrize(("fill", "findings"), [(True, []), (False, ["uninitialised"])])
def test_a_tail_of_k_must_be_filled(fill, findings):
    a, b = small(16, 32), small(32, 16)
    bench = product_bench(a, b, np.zeros((16, 16), "f4"), (16, 32, 16), load=False)
    bench.scalar("zero", 0.0, "f16")
    bench.subview("most", "gb", [0, 0], [20, 16])
    if fill:
        bench.op("vbrc ins(zero) outs(b)")
    bench.op("nd2nz {dst_continuous} ins(ga) outs(a)")
    bench.op("nd2nz {dst_continuous} ins(most) outs(b)")
    bench.op("mmadL1 ins(a, b, yes, m, k, n) outs(c)")
    bench.op("fixpipe {enable_nz2nd} ins(c) outs(out)")
    assert bench.run() == findings
    np.testing.assert_array_equal(bench.outputs["out"], a[:, :20] @ b[:20])


@pytest.mark.parametrize(
    ("waits", "k", "findings"),
    [("e0, e1", 16, set()), ("e0, e1", 0, set()), ("e0, off", 16, {"race", "flag"}), ("e0, e0", 16, {"deadlock"})],
)
def test_the_hidden_waits_pair_with_the_sets_outside(waits, k, findings):
    bench = product_bench(small(16, 16), small(16, 16), np.zeros((16, 16), "f4"), (16, k, 16), load=False)
    for event, name in enumerate("ab"):
        bench.op(f"nd2nz {{dst_continuous}} ins(g{name}) outs({name})", drain=False)
        bench.op(f"set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID{event}>]", drain=False)
    bench.op(f"mmadL1 ins(a, b, yes, m, k, n) outs(c) sync_related_args({waits}, off, off, off, off, off)")
    found = set(bench.run())
    assert found >= findings if findings else not found


@pytest.mark.parametrize(("mode", "findings"), [(ENABLED, set()), ("", {"race"})])
def test_the_unit_flag_orders_both_ways(mode, findings):
    bench = product_bench(
        small(16, 16), small(16, 16), np.zeros((16, 16), "f4"), (16, 16, 16), more=np.zeros((16, 16), "f4")
    )
    for out in ("out", "more"):
        bench.op(f"mmadL1 ins(a, b, yes, m, k, n) outs(c) {mode}", drain=False)
        bench.op(f"fixpipe {{enable_nz2nd}} ins(c) outs({out}) {mode}", drain=out == "more")
    assert set(bench.run()) == findings


@pytest.mark.parametrize("blocks", [1, 3])
@pytest.mark.parametrize("name", ["matmul", "mix_matmul"])
def test_blocks_share_a_matmul_in_global_memory(name, blocks):
    a, b, bias = small(300, 520), small(150, 520), small(150, dtype="f4")
    bench = Bench(a=a, b=b, bias=bias, c=np.zeros((300, 150), "f4"))
    bench.op(f"{name} ins(a, b) outs(c) bias = %bias : {bench.types['bias']} b_transpose")
    assert bench.run(blocks=blocks) == []
    np.testing.assert_array_equal(bench.outputs["c"], a.astype("f4") @ b.T.astype("f4") + bias)


@pytest.mark.parametrize(("name", "height", "groups"), [("Conv2dL1", 3, 1), ("Conv2dL1", 3, 2), ("Conv1dL1", 1, 1)])
def test_convolution(name, height, groups):
    image, weight = small(64, 4, 6), small(32, 64 // groups, height, 3)
    padded = np.pad(image, [(0, 0), (height // 2,) * 2, (1, 1)]).astype("f4")
    want = np.zeros((4, 6, 32), "f4")
    for y, x, f in np.ndindex(want.shape):
        want[y, x, f] = (np.split(padded, groups)[f * groups // 32][:, y : y + height, x : x + 3] * weight[f]).sum()
    gi = image.reshape(1, 4, 16, 4, 6).transpose(0, 1, 3, 4, 2)
    gw = weight.reshape(32, -1, 16, height, 3).transpose(1, 3, 4, 0, 2)
    bench = Bench(gi=gi, gw=gw, out=np.zeros((24, 32), "f4"))
    bench.buffer("i", "1x4x4x6x16xf16", "cbuf")
    bench.buffer("w", f"{4 // groups}x{height}x3x32x16xf16", "cbuf")
    bench.buffer("c", "2x2x16x16xf32", "cc")
    bench.scalar("yes", "true", "i1")
    bench.op("load ins(gi) outs(i)")
    bench.op("load ins(gw) outs(w)")
    bench.op(f"{name} {{groups = {groups} : i32, padding = 1 : i32}} ins(i, w, yes) outs(c)")
    bench.op("fixpipe {enable_nz2nd} ins(c) outs(out)")
    assert bench.run() == []
    np.testing.assert_array_equal(bench.outputs["out"], want.reshape(24, 32))


@pytest.mark.parametrize(("attribute", "want"), [("", 1 + 2**-14), ("enable_HF32", 1)])
def test_hf32_drops_the_low_bits_of_the_factors(attribute, want):
    a = np.full((16, 16), 1 + 2**-14, "f4")
    bench = product_bench(a, np.eye(16, dtype="f4"), np.zeros((16, 16), "f4"), (16, 16, 16))
    bench.op(f"mmadL1 {{{attribute}}} ins(a, b, yes, m, k, n) outs(c)")
    bench.op("fixpipe {enable_nz2nd} ins(c) outs(out)")
    assert bench.run() == []
    assert (bench.outputs["out"] == want).all()


def test_products_after_set_atomic_add_up_across_blocks():
    a, b = small(16, 16), small(16, 16)
    bench = product_bench(a, b, np.ones((16, 16), "f4"), (16, 16, 16))
    bench.op("mmadL1 ins(a, b, yes, m, k, n) outs(c)")
    bench.op("set_atomic kind = <add> [type = f32]")
    bench.op("fixpipe {enable_nz2nd} ins(c) outs(out)")
    assert bench.run(blocks=3) == []
    np.testing.assert_array_equal(bench.outputs["out"], 1 + 3 * (a @ b))
