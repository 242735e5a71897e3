import numpy as np
import pytest
from library.bench import slopes, softmax

from tiletick.frontends import library

SHAPES = pytest.mark.parametrize("shape", [(3, 50, 37), (2, 1, 20011)], ids=["short", "long"])


@SHAPES
def test_rms_norm_with_a_residual(bench, shape):
    (x, a), (residual, b), (gamma, g) = bench.input(shape), bench.input(shape, "f16"), bench.input(shape[-1:])
    out, total = bench.output(shape), bench.output(shape)
    library.rms_norm(bench.device, out, x, 0.1, gamma, residual=residual, total=total)
    bench.expect(total, a + b)
    bench.expect(out, (a + b) / np.sqrt(np.mean((a + b) ** 2, -1, keepdims=True) + 0.1) * g)


@SHAPES
def test_layer_norm_in_place(bench, shape):
    (x, a), (gamma, g), (beta, b) = bench.input(shape), bench.input(shape[-1:]), bench.input(shape[-1:])
    library.layer_norm(bench.device, x, x, 0.1, gamma, beta)
    bench.expect(x, (a - a.mean(-1, keepdims=True)) / np.sqrt(a.var(-1, keepdims=True) + 0.1) * g + b)


def test_l2_norm(bench):
    shape = bench.shape(4)
    (x, a), out = bench.input(shape), bench.output(shape)
    library.l2_norm(bench.device, out, x, 3.0)
    bench.expect(out, a / np.maximum(np.linalg.norm(a, axis=-1, keepdims=True), 3))


@pytest.mark.parametrize("length", [45, 9001])
def test_softmax_with_a_mask_and_alibi(bench, length):
    shape = (2, 6, 3, length)
    (x, a), out = bench.input(shape), bench.output(shape)
    mask = np.where(bench.random.random((4, length)) < 0.3, -np.inf, -np.arange(length) % 9).astype(np.float16)
    library.softmax(bench.device, out, x, bench.view(mask), scale=0.7, max_bias=8.0)
    bench.expect(out, softmax(a * 0.7 + mask[:3] * slopes(6, 8.0)))


@SHAPES
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "norm", "argmax"])
def test_reduce_rows(bench, name, shape):
    (x, a), out = bench.input(shape), bench.output((*shape[:-1], 1), "i32" if name == "argmax" else "f32")
    library.reduce_rows(bench.device, name, out, x)
    bench.expect(out, (np.linalg.norm if name == "norm" else getattr(np, name))(a, axis=-1, keepdims=True))


def test_sums_of_everything(bench):
    shape = bench.shape(3, last=9000)
    (x, a), (y, b) = bench.input(shape), bench.input(shape)
    library.sum_all(bench.device, out := bench.output((1,)), x)
    bench.expect(out, [a.sum()], 1e-7)
    library.cross_entropy(bench.device, out, x, y)
    bench.expect(out, [-(b * np.log(softmax(a))).sum(-1).mean()], 1e-7)
    first, second = bench.random.integers(0, 3, (2, 7, 300), np.int32)
    library.count_equal(bench.device, out := bench.output((1,), "i64"), bench.view(first), bench.view(second))
    bench.expect(out, [(first == second).sum()], 0)


@SHAPES
def test_cumsum(bench, shape):
    (x, a), out = bench.input(shape), bench.output(shape)
    library.cumsum(bench.device, out, x)
    bench.expect(out, a.cumsum(-1))


@pytest.mark.parametrize(("descending", "kept"), [(False, 150), (True, 8)])
def test_argsort_keeps_equals_in_order(bench, descending, kept):
    values, out = bench.random.integers(-40, 40, (3, 150)).astype(np.float32), bench.output((3, kept), "i32")
    library.argsort(bench.device, out, bench.view(values), descending=descending)
    bench.expect(out, np.argsort(-values if descending else values, stable=True)[:, :kept], 0)


def test_quantise_rows(bench):
    (x, a), out, scales = bench.input((9, 130)), bench.output((9, 130), "i8"), bench.output((9, 1))
    library.quantise_rows(bench.device, out, scales, x)
    bench.expect(scales, wanted := np.abs(a).max(-1, keepdims=True) / 127)
    bench.expect(out, np.rint(a / wanted), 1e-6)


@pytest.mark.parametrize("mode", ["normal", "neox", "mrope", "imrope", "vision"])
def test_rope_turns_each_pair_by_its_own_position(bench, mode):
    tokens, pairs = 5, 16 if mode == "vision" else 12
    streams = {"mrope": [0] * 6 + [1] * 4 + [2] * 2, "imrope": [0, 1, 2] * 2 + [0, 1, 3] * 2}.get(mode, [0] * 12)
    exponents = np.arange(pairs) / pairs
    if mode == "vision":
        streams, exponents = [0] * 8 + [1] * 8, np.arange(16) % 8 / 8
    rotation = library.Rotation(16 if mode == "vision" else 24, mode, 100.0, 0.5, attention_factor=1.25)
    rotation = rotation._replace(sections=(8, 8) if mode == "vision" else (6, 4, 2))
    positions = bench.random.integers(0, 50, (1 if mode in ("normal", "neox") else 4, tokens), np.int32)
    factors = bench.random.uniform(1, 2, pairs).astype(np.float32)
    (x, a), out = bench.input((2, tokens, 3, 32)), bench.output((2, tokens, 3, 32))
    tables = library.rope_tables(bench.device, bench.device.upload(positions.ravel()), rotation, bench.view(factors))
    library.rope(bench.device, out, x, *tables, rotation)

    angles = positions[streams].T * 100.0**-exponents * 0.5 / factors
    real, imaginary = (np.s_[..., 0:24:2], np.s_[..., 1:24:2])
    if mode != "normal":
        real, imaginary = np.s_[..., :pairs], np.s_[..., pairs : 2 * pairs]
    turned = (a[real] + 1j * a[imaginary]) * 1.25 * np.exp(1j * angles)[:, None]
    a[real], a[imaginary] = turned.real, turned.imag
    bench.expect(out, a)
