import numpy as np
import pytest
from library.bench import Bench, quantised, slopes, softmax

from tiletick.frontends import library
from tiletick.sim.io.source import InputError


def sizes(bench, most=300):
    return bench.random.integers(1, most, 3).tolist()


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_matmul_shares_a_batch_between_neighbours(bench, dtype):
    m, n, k = sizes(bench, 100)
    (x, a), (w, b), out = bench.input((2, 4, m, k), dtype), bench.input((1, 2, n, k), dtype), bench.output((2, 4, m, n))
    library.matmul(bench.device, out, x, w)
    bench.expect(out, a @ b.repeat(2, 1).swapaxes(-1, -2))


@pytest.mark.parametrize(("m", "n", "k"), [(1, 700, 2100), (1, 1, 1), (530, 1, 33), (700, 1100, 600), (9, 7, 1)])
def test_matmul_with_a_bias(bench, m, n, k):
    (x, a), (w, b), (bias, c) = bench.input((m, k)), bench.input((k, n), "f16"), bench.input((n,))
    library.matmul(bench.device, out := bench.output((m, n), "f16"), x, w.transpose(), bias=bias)
    bench.expect(out, a @ b + c)


@pytest.mark.parametrize(("m", "n", "k", "biased"), [(1100, 300, 70, False), (900, 130, 538, True), (700, 1, 1, False)])
def test_a_shallow_product_of_many_rows(bench, m, n, k, biased):
    bench = Bench(figures={"cores.cube": 2}) if "cube" in bench.run.target.hardware.core_counts else bench
    (x, a), (w, b), (bias, c) = bench.input((m, k), "f16"), bench.input((n, k), "f16"), bench.input((n,))
    library.matmul(bench.device, out := bench.output((m, n)), x, w, bias=bias if biased else None)
    bench.expect(out, a @ b.T + c * biased)


@pytest.mark.parametrize(("m", "n", "k"), [(40, 64, 512), (3, 203, 1100)])
@pytest.mark.parametrize("dtype", ["f16", "f32"])
def test_matmul_by_nz_weights(bench, dtype, m, n, k):
    (x, a), (w, b), out = bench.input((m, k), dtype), bench.input((n, k), dtype), bench.output((m, n))
    stored = bench.device.upload(library.to_nz(w.numpy()))
    library.matmul(bench.device, out, x, library.Tensor.dense(stored.buffer, w.dtype, w.shape, nz=True))
    bench.expect(out, a @ b.T)


def test_matmul_of_int8(bench):
    m, n, k = sizes(bench)
    (x, a), (w, b) = bench.input((m, k), "i8", 20), bench.input((n, k), "i8", 20)
    library.matmul(bench.device, out := bench.output((m, n), "i32"), x, w)
    bench.expect(out, a @ b.T, 0)
    (scale, s), (row_scale, r) = bench.input((n,)), bench.input((m,))
    library.matmul(bench.device, out := bench.output((m, n), "bf16"), x, w, scale=scale, row_scale=row_scale)
    bench.expect(out, a @ b.T * s * r[:, None])


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_0"])
@pytest.mark.parametrize(("m", "n", "k"), [(1, 333, 1056), (150, 90, 64)])
def test_matmul_by_quantised_weights(bench, kind, m, n, k):
    (x, a), (w, b), out = bench.input((m, k)), quantised(bench, kind, (n, k)), bench.output((m, n))
    library.matmul(bench.device, out, x, w)
    bench.expect(out, a @ b.T, 1e-6)


@pytest.mark.parametrize(("kind", "slots"), [("f16", 1), ("f32", 2), ("Q8_0", 2), ("Q4_0", 1)])
def test_matmul_by_expert(bench, kind, slots):
    w, b = quantised(bench, kind, (5, 40, 96)) if kind[0] == "Q" else bench.input((5, 40, 96), kind)
    (x, a), out = bench.input((3, slots, 96)), bench.output((3, 2, 40))
    experts = bench.random.integers(0, 5, (3, 2), np.int32)
    library.matmul_by_expert(bench.device, out, x, w, bench.view(experts))
    bench.expect(out, (b[experts] @ a[..., None])[..., 0], 1e-6)


def test_outer_product(bench):
    m, n, k = sizes(bench, 80)
    (x, a), (y, b), out = bench.input((1, k, n)), bench.input((3, k, m)), bench.output((3, m, n))
    library.outer_product(bench.device, out, x, y)
    bench.expect(out, b.swapaxes(1, 2) @ a)


@pytest.mark.parametrize(("queries", "length", "size"), [(1, 1100, 128), (150, 300, 40), (7, 33, 256)])
@pytest.mark.parametrize("masked", [False, True])
def test_flash_attention(bench, queries, length, size, masked):
    q, a = bench.input((2, 6, queries, size))
    (k, b), (v, c) = (bench.input((2, 2, length, size), "f16") for _ in "kv")
    scores = a @ b.repeat(3, 1).swapaxes(-1, -2) * size**-0.5
    options = {}
    if masked:
        distance = np.arange(length) - np.arange(queries + 2)[:, None] - (length - queries) // 2
        mask = np.where(distance > 0, -np.inf, distance).astype(np.float16)
        options = {"mask": bench.view(mask), "max_bias": 8.0, "softcap": 2.0}
        scores = 2 * np.tanh(scores / 2) + mask[:queries] * slopes(6, 8.0)
    library.flash_attention(bench.device, out := bench.output(q.shape), q, k, v, scale=size**-0.5, **options)
    bench.expect(out, softmax(scores) @ c.repeat(3, 1), 1e-5)


@pytest.mark.parametrize("tokens", [1, 75])
def test_ssm_conv(bench, tokens):
    (x, a), (w, b), out = bench.input((2, 90, tokens + 3)), bench.input((90, 4)), bench.output((2, tokens, 90))
    library.ssm_conv(bench.device, out, x, w)
    bench.expect(out, np.einsum("sctj,cj->stc", np.lib.stride_tricks.sliding_window_view(a, 4, -1), b))


@pytest.mark.parametrize(("n", "k"), [(64, 64), (21, 3)])
def test_solve_triangular(bench, n, k):
    a = (bench.random.standard_normal((3, n, n)) / 8 + 2 * np.eye(n)).astype(np.float32)
    (right, b), out = bench.input((3, n, k)), bench.output((3, n, k))
    library.solve_triangular(bench.device, out, bench.view(a), right)
    bench.expect(out, np.linalg.solve(np.tril(a), b))


def test_shapes_that_do_not_multiply_are_refused(bench):
    with pytest.raises(InputError, match="does not give"):
        library.matmul(bench.device, bench.output((2, 3)), bench.output((2, 4)), bench.output((3, 5)))
