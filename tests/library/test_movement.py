import numpy as np
import pytest
from library.bench import quantised

from tiletick.frontends import library


@pytest.mark.parametrize("types", ["f32 f32", "f32 f16", "bf16 f32", "f16 bf16", "i32 f32", "i32 i64"])
def test_copy(bench, types):
    source, target = types.split()
    shape = bench.shape(4)
    (x, values), out = bench.input(shape, source, scale=9), bench.output(shape, target)
    library.copy(bench.device, out, x)
    bench.expect(out, values)


def test_copy_between_shapes(bench):
    (x, values), out = bench.input((6, 5, 14)), bench.output((7, 3, 20))
    library.copy(bench.device, out, x)
    bench.expect(out, values.reshape(7, 3, 20))


def test_transpose_of_many_tiles(bench):
    values = bench.random.standard_normal((2, 150, 330)).astype(np.float32)
    out = bench.output((2, 330, 150))
    library.copy(bench.device, out, bench.device.upload(values).transpose())
    bench.expect(out, values.swapaxes(1, 2))


def test_fill_and_repeat(bench):
    shape = bench.shape(3)
    library.fill(bench.device, out := bench.output(shape), -1.5)
    bench.expect(out, np.full(shape, -1.5))
    x, values = bench.input(shape)
    wanted = np.tile(values, (2, 1, 3))
    library.repeat(bench.device, out := bench.output(wanted.shape), x)
    bench.expect(out, wanted)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_concat(bench, axis):
    shape = bench.shape(3)
    parts, values = zip(*(bench.input((*shape[:axis], size, *shape[axis + 1 :])) for size in (3, 1, 18)))
    wanted = np.concatenate(values, axis)
    library.concat(bench.device, out := bench.output(wanted.shape), parts, axis)
    bench.expect(out, wanted)


def test_pad(bench):
    x, values = bench.input(bench.shape(3))
    margins = bench.random.integers(0, 4, (3, 2))
    wanted = np.pad(values, margins)
    library.pad(bench.device, out := bench.output(wanted.shape), x, margins[:, 0].tolist())
    bench.expect(out, wanted)


def test_pad_reflect(bench):
    x, values = bench.input((2, 3, 41))
    library.pad_reflect(bench.device, out := bench.output((2, 3, 60)), x, 10)
    bench.expect(out, np.pad(values, [(0, 0), (0, 0), (10, 9)], "reflect"))


def test_set_window(bench):
    (x, wanted), (part, patch), out = bench.input((9, 40)), bench.input((3, 17)), bench.output((9, 40))
    library.set_window(bench.device, out, x, out.narrow(0, 2, 3).narrow(1, 5, 17), part)
    wanted[2:5, 5:22] = patch
    bench.expect(out, wanted)


@pytest.mark.parametrize("upper", [False, True])
@pytest.mark.parametrize("diagonal", [False, True])
def test_triangle(bench, upper, diagonal):
    (x, values), out = bench.input((3, 37, 37)), bench.output((3, 37, 37))
    library.triangle(bench.device, out, x, upper=upper, diagonal=diagonal)
    bench.expect(out, np.triu(values, 1 - diagonal) if upper else np.tril(values, diagonal - 1))


def test_diag(bench):
    (x, values), out = bench.input((2, 1, 21)), bench.output((2, 21, 21))
    library.diag(bench.device, out, x)
    bench.expect(out, values * np.eye(21))


@pytest.mark.parametrize("kind", ["f16", "Q8_0", "Q4_0"])
def test_get_rows(bench, kind):
    table, values = bench.input((2, 11, 96), kind) if kind == "f16" else quantised(bench, kind, (2, 11, 96))
    rows, out = bench.random.integers(0, 11, (2, 5), np.int32), bench.output((2, 5, 96))
    library.get_rows(bench.device, out, table, bench.view(rows))
    bench.expect(out, np.take_along_axis(values, rows[..., None], 1))


@pytest.mark.parametrize("length", [1, 50])
def test_set_rows(bench, length):
    (table, wanted), (x, values) = bench.input((4, 60, length), "f16"), bench.input((4, 23, length))
    rows = np.array([bench.random.permutation(60)[:23] for _ in range(2)])
    library.set_rows(bench.device, table, x, bench.view(rows))
    np.put_along_axis(wanted, np.tile(rows, (2, 1))[..., None], values, 1)
    bench.expect(table, wanted)
