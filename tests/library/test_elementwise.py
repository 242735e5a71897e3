import math

import numpy as np
import pytest

from tiletick.frontends import library
from tiletick.sim.io.source import InputError


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


UNARY = {
    "abs": np.abs,
    "sgn": np.sign,
    "neg": np.negative,
    "step": lambda x: x > 0,
    "not": lambda x: x == 0,
    "tanh": np.tanh,
    "elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": sigmoid,
    "gelu": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    "gelu_erf": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5)),
    "gelu_quick": lambda x: x * sigmoid(1.702 * x),
    "silu": lambda x: x * sigmoid(x),
    "hardswish": lambda x: x * np.clip((x + 3) / 6, 0, 1),
    "hardsigmoid": lambda x: np.clip((x + 3) / 6, 0, 1),
    "softplus": lambda x: np.logaddexp(0, x),
    "sqr": np.square,
    "rsqrt": lambda x: x**-0.5,
    "round": lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5),
    "scale": lambda x: x * -0.5 + 1.5,
    "clamp": lambda x: np.clip(x, -0.5, 1.5),
    "leaky_relu": lambda x: np.where(x > 0, x, x * -0.5),
    **{
        n: getattr(np, n) for n in ("exp", "expm1", "sqrt", "reciprocal", "log", "sin", "cos", "floor", "ceil", "trunc")
    },
}
BINARY = dict(
    zip(
        library.BINARY,
        [
            "add",
            "subtract",
            "multiply",
            "divide",
            "maximum",
            "minimum",
            "equal",
            "not_equal",
            "less",
            "less_equal",
            "greater",
            "greater_equal",
            "logical_and",
            "logical_or",
        ],
    )
)


@pytest.mark.parametrize("name", library.UNARY)
def test_unary(bench, name):
    x = bench.random.standard_normal(bench.shape(2)).astype(np.float32) * 3
    x = np.abs(x) if name in ("sqrt", "rsqrt", "log") else np.round(x) if name == "not" else x
    out = bench.output(x.shape)
    library.unary(bench.device, name, out, bench.view(x), *(-0.5, 1.5)[: library.UNARY[name]])
    bench.expect(out, UNARY[name](x.astype(np.float64)) * 1.0)


@pytest.mark.parametrize("name", library.BINARY)
def test_binary_repeats_the_smaller_operand(bench, name):
    small = [size if bench.random.random() < 0.7 else 1 for size in bench.shape(4, most=3)]
    times = bench.random.integers(1, 3, 4)
    shape = tuple((small * times).tolist())
    a, b = (bench.random.integers(-2, 3, each) + 0.5 * (name == "div") for each in (shape, small))
    out = bench.output(shape)
    library.binary(bench.device, name, out, bench.view(a.astype(np.float32)), bench.view(b.astype(np.float16)))
    bench.expect(out, getattr(np, BINARY[name])(a, np.tile(b, times)) * 1.0)


def test_many_tiles_in_place(bench):
    (a, x), (b, y) = bench.input((700, 1031), "bf16"), bench.input((1031,), "bf16")
    library.binary(bench.device, "add", a, a, b)
    bench.expect(a, x + y)


@pytest.mark.parametrize("name", ["silu", "gelu", "relu"])
def test_glu_of_a_packed_input(bench, name):
    (packed, x), out = bench.input((3, 7, 90), "f16"), bench.output((3, 7, 45), "f16")
    library.glu(bench.device, name, out, packed.narrow(-1, 0, 45), packed.narrow(-1, 45, 45))
    bench.expect(out, UNARY[name](x[..., :45]) * x[..., 45:])


def test_where_and_quantise(bench):
    shape = bench.shape(3)
    (a, x), (b, y), out = bench.input(shape, scale=90), bench.input(shape[-1:]), bench.output(shape)
    condition = bench.random.integers(0, 2, shape).astype(np.int8)
    library.where(bench.device, out, bench.view(condition), a, b)
    bench.expect(out, np.where(condition, x, y))
    library.quantise(bench.device, out := bench.output(shape, "i8"), a, b)
    bench.expect(out, np.clip(np.rint(x * y), -128, 127), 1e-6)


def test_adamw(bench):
    (weights, w), (gradient, g), (mean, m) = (bench.input((5, 70)) for _ in range(3))
    square = bench.view(np.ones((5, 70), np.float32))
    library.adamw(bench.device, weights, gradient, mean, square, rate=0.5, step=3, betas=(0.5, 0.75), decay=0.1)
    m, v = (m + g) / 2, 0.75 + g * g / 4
    bench.expect(mean, m)
    bench.expect(square, v)
    bench.expect(weights, w * 0.95 - 0.5 * (m / (1 - 0.5**3)) / (np.sqrt(v / (1 - 0.75**3)) + 1e-8))


def test_an_empty_tensor_launches_nothing(bench):
    x = bench.output((3, 4)).narrow(0, 0, 0)
    library.unary(bench.device, "exp", x, x)
    library.rms_norm(bench.device, x, x, 1e-6)
    assert bench.device.launched == []


def test_refusals(bench):
    a, b = bench.output((6, 4)), bench.output((4, 4))
    with pytest.raises(InputError, match="do not broadcast"):
        library.binary(bench.device, "add", a, a, b)
    with pytest.raises(InputError, match="no unary op `cosh`"):
        library.unary(bench.device, "cosh", a, a)
    with pytest.raises(InputError, match="does not take q8_0"):
        library.unary(bench.device, "exp", bench.output((1, 32)), bench.device.empty(library.Q8_0, (1, 32)))
