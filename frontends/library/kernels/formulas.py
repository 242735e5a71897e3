"""What the ops of `sweeps` compute on a tile. Floats arrive as f32."""

from tiletick.frontends.library.kernels import jit, libdevice, tl


@jit
def _gated(x, gate):
    return x / (1 + tl.exp(-gate))


@jit
def _hardsigmoid(x):
    return tl.clamp(x / 6 + 0.5, 0.0, 1.0)


@jit
def activate(x, name, *parameters):
    if name not in ("abs", "neg", "relu", "sqr"):
        x = x.to(tl.float32)
    return {
        "abs": lambda: tl.abs(x),
        "sgn": lambda: tl.where(x > 0, 1.0, tl.where(x < 0, -1.0, 0.0)),
        "neg": lambda: -x,
        "step": lambda: tl.where(x > 0, 1.0, 0.0),
        "not": lambda: tl.where(x == 0, 1.0, 0.0),
        "tanh": lambda: libdevice.tanh(x),
        "elu": lambda: tl.where(x > 0, x, tl.exp(x) - 1),
        "relu": lambda: tl.maximum(x, 0),
        "sigmoid": lambda: tl.sigmoid(x),
        "gelu": lambda: _gated(x, x * (1.5957691216057308 + 0.07135481627260025 * x * x)),
        "gelu_erf": lambda: 0.5 * x * (1 + tl.erf(x * 0.7071067811865476)),
        "gelu_quick": lambda: _gated(x, 1.702 * x),
        "silu": lambda: _gated(x, x),
        "hardswish": lambda: x * _hardsigmoid(x),
        "hardsigmoid": lambda: _hardsigmoid(x),
        "exp": lambda: tl.exp(x),
        "expm1": lambda: tl.exp(x) - 1,
        "softplus": lambda: tl.maximum(x, 0) + tl.log(1 + tl.exp(-tl.abs(x))),
        "sqr": lambda: x * x,
        "sqrt": lambda: tl.sqrt(x),
        "rsqrt": lambda: tl.rsqrt(x),
        "reciprocal": lambda: 1 / x,
        "log": lambda: tl.log(x),
        "sin": lambda: tl.sin(x),
        "cos": lambda: tl.cos(x),
        "floor": lambda: tl.floor(x),
        "ceil": lambda: tl.ceil(x),
        "round": lambda: libdevice.round(x),
        "trunc": lambda: libdevice.trunc(x),
        "scale": lambda factor, bias: x * factor + bias if bias else x * factor,
        "clamp": lambda low, high: tl.minimum(tl.maximum(x, low), high),
        "leaky_relu": lambda slope: tl.maximum(x, 0) + tl.minimum(x, 0) * slope,
    }[name](*parameters)


@jit
def combine(a, b, name):
    return {
        "add": lambda: a + b,
        "sub": lambda: a - b,
        "mul": lambda: a * b,
        "div": lambda: a / b,
        "max": lambda: tl.maximum(a, b),
        "min": lambda: tl.minimum(a, b),
        "eq": lambda: _number(a == b),
        "ne": lambda: _number(a != b),
        "lt": lambda: _number(a < b),
        "le": lambda: _number(a <= b),
        "gt": lambda: _number(a > b),
        "ge": lambda: _number(a >= b),
        "and": lambda: _number((a.to(tl.float32) != 0) & (b.to(tl.float32) != 0)),
        "or": lambda: _number((a.to(tl.float32) != 0) | (b.to(tl.float32) != 0)),
    }[name]()


@jit
def _number(truth):
    return tl.where(truth, 1.0, 0.0)


@jit
def gate(x, up, name):
    return activate(x, name) * up


@jit
def adamw(weights, gradient, mean, square, rate, beta1, beta2, eps, decay, step):
    mean = mean * beta1 + gradient * (1 - beta1)
    square = square * beta2 + gradient * gradient * (1 - beta2)
    change = mean * (rate / (1 - beta1**step)) / (tl.sqrt(square * (1 / (1 - beta2**step))) + eps)
    return weights * (1 - rate * decay) - change, mean, square


@jit
def same(x):
    return x


@jit
def choose(condition, a, b):
    return tl.where(condition.to(tl.float32) != 0, a, b)


@jit
def to_int8(x):
    """Adding 1.5 * 2**23 leaves no bits for a fraction, which rounds to even."""
    return ((tl.clamp(x, -128.0, 127.0, tl.PropagateNan.ALL) + 12582912.0) - 12582912.0).to(tl.float16)


@jit
def quantise(x, scale, zero):
    return to_int8(x * scale if zero is None else x * scale + zero)


@jit
def nibbles(packed):
    """The signed halves of each byte, the low one first."""
    wide = packed.to(tl.int16)
    return (wide << 12) >> 12, wide >> 4


@jit
def dequantise(integers, scales):
    return integers.to(tl.float32) * scales


@jit
def dequantise_pairs(packed, scales):
    return [dequantise(half, scales) for half in nibbles(packed)]


@jit
def band(x, diagonal, low, high):
    """`diagonal` is the column less the row."""
    return tl.where(tl.clamp(diagonal, low, high) == diagonal, x, 0)


@jit
def taps(*tiles):
    """Inputs and their weights, in turn."""
    total = tiles[0] * tiles[1]
    for x, weight in zip(tiles[2::2], tiles[3::2]):
        total += x * weight
    return total


@jit
def turns(factors, signs, *tiles):
    """After the signs of the sines come positions and their frequencies in turn, and last the magnitude."""
    angle = taps(*[tile.to(tl.float32) for tile in tiles[:-1]])
    if factors is not None:
        angle /= factors
    return tl.cos(angle) * tiles[-1], tl.sin(angle) * signs * tiles[-1]


@jit
def rotate_halves(low, high, cos, sin):
    return low * cos - high * sin, low * sin + high * cos


@jit
def rotate_pairs(x, cos, signed_sin):
    partners = tl.gather(tl.ravel(x), tl.arange(0, x.numel) ^ 1, 0)
    return x * cos + tl.reshape(partners, x.shape) * signed_sin


# Formulas of rows


@jit
def _rounded(x, dtype):
    return x.to({"f16": tl.float16, "bf16": tl.bfloat16}.get(dtype, tl.float32)).to(tl.float32)


@jit
def rms_norm(totals, x, residual, gamma, eps, length, dtype):
    """Fusing an add changes no value: the sum and its norm are rounded to `dtype`, as if they had been stored."""
    if residual is not None:
        x = _rounded(x + residual, dtype)
    if not totals:
        return x * x
    normal = x * tl.rsqrt(totals[0] * (1 / length) + eps)
    if gamma is None:
        return normal, x
    return (normal if residual is None else _rounded(normal, dtype)) * gamma, x


@jit
def layer_norm(totals, x, gamma, beta, eps, length):
    if not totals:
        return x
    centred = x - totals[0] * (1 / length)
    if len(totals) == 1:
        return centred * centred
    normal = centred * tl.rsqrt(totals[1] * (1 / length) + eps)
    scaled = normal if gamma is None else normal * gamma
    return scaled if beta is None else scaled + beta


@jit
def l2_norm(totals, x, eps):
    return x / tl.maximum(tl.sqrt(totals[0]), eps) if totals else x * x


@jit
def softmax(totals, x, mask, slope, scale, log):
    if scale != 1:
        x *= scale
    if mask is not None:
        x += mask if slope is None else mask * slope
    if not totals:
        return x
    powers = tl.exp(x - totals[0])
    if len(totals) == 1:
        return powers
    return x - totals[0] - tl.log(totals[1]) if log else powers * (1 / totals[1])


@jit
def cross_entropy(totals, logits, labels, weight):
    if len(totals) < 2:
        return softmax(totals, logits, None, None, 1, True)
    if len(totals) == 2:
        return labels * softmax(totals, logits, None, None, 1, True)
    return totals[2] * -weight


@jit
def total(totals, x, name, length):
    if not totals:
        return -x if name == "min" else x * x if name == "norm" else x
    if name == "norm":
        return tl.sqrt(totals[0])
    return -totals[0] if name == "min" else totals[0] / length if name == "mean" else totals[0]


@jit
def argmax(totals, x, column):
    if len(totals) == 1:
        return tl.where(x == totals[0], -column, float("-inf"))
    return -totals[1] if totals else x


@jit
def matches(totals, a, b):
    return totals[0] if totals else _number(a == b)


@jit
def quantise_row(totals, x):
    if not totals:
        return tl.abs(x)
    return to_int8(x * (127 / tl.maximum(totals[0], 1e-30))), totals[0] * (1 / 127)
