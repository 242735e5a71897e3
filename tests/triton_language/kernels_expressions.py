"""Kernels of one expression each, over blocks of 8 x 16. The result's type is asserted as well as its value."""

import linecache
import math

import ml_dtypes
import numpy as np
import triton
import triton.language as tl
from kernels_common import Case, floats, integers
from triton.language.extra import libdevice  # noqa: F401  (the expressions use it)

f, g = floats(8, 16), floats(8, 16, seed=1)
p = np.abs(f) + np.float32(0.25)
h, k = f.astype("f2"), g.astype("f2")
i, j = integers(8, 16), integers(8, 16, seed=1, low=1, high=8) * np.where(g > 0, 1, -1).astype("i4")
s = integers(8, 16, seed=2, low=0, high=8)
u = integers(8, 16, low=0, high=1 << 32, dtype="u4")
c, b, w = i.astype("i1"), i.astype("u1"), i.astype("i8") << 33
e = f.astype(ml_dtypes.bfloat16)
BLOCKS = {"f": f, "g": g, "p": p, "h": h, "k": k, "i": i, "j": j, "s": s, "u": u, "c": c, "b": b, "w": w, "e": e}


@triton.jit
def plus(a, b):
    return a + b


@triton.jit
def larger_size(a, b):
    if tl.abs(a) >= tl.abs(b):  # noqa: SIM108
        chosen = a
    else:
        chosen = b
    return chosen


@triton.jit
def last_positive(a, b):
    return tl.where(b > 0, b, a)


@triton.jit
def compose(scale_a, shift_a, scale_b, shift_b):
    return scale_a * scale_b, shift_a * scale_b + shift_b


def kernel_for(name, expression, blocks, last_lines):
    """A kernel that loads the blocks and computes `r`."""
    lines = ["@triton.jit", f"def kernel(out, {', '.join(f'{each}_' for each in blocks)}):"]
    lines.append("    at = tl.arange(0, 8)[:, None] * 16 + tl.arange(0, 16)[None, :]")
    lines += [f"    {each} = tl.load({each}_ + at)" for each in blocks]
    text = "\n".join([*lines, f"    r = {expression}", *(f"    {line}" for line in last_lines), ""])
    file, scope = f"{name}.py", dict(globals())
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    exec(compile(text, file, "exec"), scope)
    return scope["kernel"]


def _case(name, expression, expected, **options):
    expected = np.asarray(expected)
    used = [each for each in BLOCKS if each in compile(expression, name, "eval").co_names]
    places = " + ".join(
        f"tl.arange(0, {size})[{', '.join(':' if other == axis else 'None' for other in range(expected.ndim))}]"
        f" * {math.prod(expected.shape[axis + 1 :])}"
        for axis, size in enumerate(expected.shape)
    )
    last = ["tl.static_assert(r.dtype == out.dtype.element_ty)", f"tl.store(out + ({places or 0}), r)"]
    return Case(kernel_for(name, expression, used, last), tuple(BLOCKS[each] for each in used), expected, **options)


def _each(function, x):
    return np.vectorize(function)(x.astype("f8")).astype("f4")


def _recurrence(scale, shift):
    out = shift.copy()
    for column in range(1, 16):
        out[:, column] += out[:, column - 1] * scale[:, column]
    return out


def _last_positive(x):
    return np.take_along_axis(x, np.maximum.accumulate(np.where(x > 0, np.arange(x.shape[1]), 0), 1), 1)


_LANEWISE = {
    "float_arithmetic": ("(f + g) * f - g / p", (f + g) * f - g / p),
    "negation": ("-f", -f),
    "float_remainder": ("f % p", np.fmod(f, p)),
    "truncating_division": ("i // j", np.trunc(i / j).astype("i4")),
    "truncating_remainder": ("i % j", np.fmod(i, j)),
    "true_division_of_integers": ("i / j", (i / j).astype("f4")),
    "ceiling_division": ("tl.cdiv(s, 3)", -(-s // 3)),
    "wrap_around": ("c * c + 100", c * c + np.int8(100)),
    "unsigned_wrap_around": ("u * u + 7", u * u + 7),
    "unsigned_division": ("u // 3 + u % 5", u // 3 + u % 5),
    "unsigned_comparison": ("u > 5", u > 5),
    "unsigned_wins": ("u + i", u + i.astype("u4")),
    "bytes_widen": ("b + i", b + i),
    "wide_integers": ("w * 3 + i", w * 3 + i),
    "shifts": ("(i << s) + (i >> s)", (i << s) + (i >> s)),
    "logical_shift": ("u >> 7", u >> 7),
    "bitwise": ("(i & j) | (~i ^ s)", (i & j) | (~i ^ s)),
    "bools": ("((f > 0) & (g <= 0)) | ~(i != j)", ((f > 0) & (g <= 0)) | (i == j)),
    "bools_as_numbers": ("(f > 0) * g + (i < 0).to(tl.int32)", (f > 0) * g + (i < 0)),
    "weak_scalar": ("h * 0.5 + 1", h * 0.5 + 1),
    "half_division_widens": ("h / k", h.astype("f4") / k),
    "half_and_integer": ("h + s", h + s.astype("f2")),
    "integer_and_float_scalar": ("i * 0.5", (i * 0.5).astype("f4")),
    "where": ("tl.where(f > g, f, 0)", np.where(f > g, f, 0)),
    "extremes": ("tl.maximum(f, g) - tl.minimum(f, 0.5)", np.maximum(f, g) - np.minimum(f, 0.5)),
    "integer_extremes": ("tl.maximum(i, j) + tl.abs(tl.minimum(i, 3))", np.maximum(i, j) + abs(np.minimum(i, 3))),
    "clamp": ("tl.clamp(f, -1.0, 0.5)", f.clip(-1, 0.5)),
    "float_to_integer": ("(f * 9).to(tl.int32)", (f * 9).astype("i4")),
    "integer_narrows": ("(i * 7).to(tl.int8)", (i * 7).astype("i1")),
    "unsigned_to_float": ("u.to(tl.float32)", u.astype("f4")),
    "to_bool": ("s.to(tl.int1)", s != 0),
    "bitcast": ("f.to(tl.int32, bitcast=True)", f.view("i4")),
    "high_product": ("tl.umulhi(u, u)", (u.astype("u8") ** 2 >> 32).astype("u4")),
    "exponentials": ("tl.exp(f) + tl.exp2(g) + tl.log(p) + tl.log2(p)", np.exp(f) + 2**g + np.log(p) + np.log2(p)),
    "roots": ("tl.sqrt(p) + tl.rsqrt(p) + tl.sqrt_rn(p)", 2 * p**0.5 + p**-0.5),
    "trigonometry": ("tl.sin(f) + g.cos()", np.sin(f) + np.cos(g)),
    "rounding": ("tl.floor(f) * 8 + tl.ceil(g)", np.floor(f) * 8 + np.ceil(g)),
    "erf": ("tl.math.erf(f)", _each(math.erf, f)),
    "sigmoid": ("tl.sigmoid(f)", 1 / (1 + np.exp(-f))),
    "fma": ("tl.fma(f, g, p) + tl.fdiv(f, p) + tl.div_rn(g, p)", f * g + p + f / p + g / p),
}
_ACROSS_LANES = {
    "sum_rows": ("tl.sum(f, 1)", f.sum(1)),
    "sum_all": ("tl.sum(i)", i.sum(dtype="i4")),
    "sum_widens": ("tl.sum(c, 0)", c.sum(0, dtype="i4")),
    "count": ("tl.sum(f > 0, 1)", (f > 0).sum(1, dtype="u4")),
    "max_keeps_axes": ("f - f.max(1, keep_dims=True)", f - f.max(1, keepdims=True)),
    "half_min": ("tl.min(h, 0)", h.min(0).astype("f4")),
    "argmax_ties": ("tl.argmax(s, 1)", s.argmax(1).astype("i4")),
    "argmin": ("tl.min(f, 0, return_indices=True)[1]", f.argmin(0).astype("i4")),
    "xor_sum": ("tl.xor_sum(i, 1)", np.bitwise_xor.reduce(i, 1)),
    "reduce_or": ("tl.reduce_or(i, 0)", np.bitwise_or.reduce(i, 0)),
    "plain_combine": ("tl.reduce(f, 0, plus)", f.sum(0)),
    "branching_combine": ("tl.reduce(f, 1, larger_size)", f[np.arange(8), abs(f).argmax(1)]),
    "ordered_combine": ("tl.reduce(f, 1, last_positive)", _last_positive(f)[:, -1]),
    "paired_combine": ("tl.reduce((f * 0.5, g), 1, compose)[1]", _recurrence(f / 2, g)[:, -1]),
    "cumsum": ("tl.cumsum(f, 1)", f.cumsum(1)),
    "reverse_cumsum": ("tl.cumsum(i, 0, reverse=True)", i[::-1].cumsum(0, dtype="i4")[::-1]),
    "cumprod": ("tl.cumprod(p, 0)", p.cumprod(0)),
    "paired_scan": ("tl.associative_scan((f * 0.5, g), 1, compose)[1]", _recurrence(f / 2, g)),
    "reverse_scan": ("tl.associative_scan(f, 1, last_positive, reverse=True)", _last_positive(f[:, ::-1])[:, ::-1]),
    "softmax": ("tl.softmax(f, 1)", np.exp(f) / np.exp(f).sum(1, keepdims=True)),
    "sort": ("tl.sort(f)", np.sort(f)),
    "sort_descending": ("tl.sort(i, descending=True)", np.sort(i)[:, ::-1]),
    "topk": ("tl.topk(f, 4)", np.sort(f)[:, :-5:-1]),
    "bitonic_merge": ("tl.bitonic_merge(tl.cat(tl.sort(f), tl.sort(g, 1, 1), dim=1))", np.sort(np.hstack([f, g]))),
    "histogram": ("tl.histogram(tl.ravel(s), 8)", np.bincount(s.ravel()).astype("i4")),
    "gather_columns": ("tl.gather(f, s, 1)", np.take_along_axis(f, s, 1)),
    "gather_rows": ("tl.gather(f, s, 0)", np.take_along_axis(f, s, 0)),
    "flip": ("tl.flip(f, 1) + tl.flip(g, 0)", f[:, ::-1] + g[::-1]),
    "transpose": ("f.T", f.T),
    "permute": ("tl.permute(f.reshape(4, 2, 16), 2, 0, 1)", f.reshape(4, 2, 16).transpose(2, 0, 1)),
    "broadcast": ("tl.broadcast_to(tl.expand_dims(f, 1), (8, 2, 16))", np.stack([f, f], 1)),
    "join": ("tl.join(f, g)", np.stack([f, g], -1)),
    "split": ("tl.split(tl.reshape(f, (8, 8, 2)))[1]", f[:, 1::2]),
    "interleave": ("tl.interleave(f, g)", np.stack([f, g], -1).reshape(8, 32)),
    "full": ("tl.full((8, 16), 3, tl.int16) + tl.zeros_like(c)", np.full((8, 16), 3, "i2")),
    "dot": ("tl.dot(f, g.T, input_precision='ieee')", f @ g.T),
    "half_dot": ("tl.dot(h, k.T, tl.full((8, 8), 1, tl.float32))", h.astype("f4") @ k.T.astype("f4") + 1),
    "integer_dot": ("tl.dot(c, c.T, out_dtype=tl.int32)", i @ i.T),
    "batched_dot": ("tl.dot(f.reshape(2, 4, 16), g.reshape(2, 16, 4))", f.reshape(2, 4, 16) @ g.reshape(2, 16, 4)),
}
# Upstream's interpreter has no libdevice, holds bf16 as integers, and rounds to fp8 and bf16 in its own way.
_BEYOND_UPSTREAM = {
    "bf16_arithmetic": ("e * e + 1.5", e * e + e.dtype.type(1.5)),
    "bf16_and_integer": ("e + s", e.astype("f4") + s.astype("f4")),
    "bf16_rounding": ("f.to(tl.bfloat16)", e),
    "bf16_towards_zero": ("f.to(tl.bfloat16, 'rtz')", (f.view("u4") >> 16).astype("u2").view(e.dtype)),
    "fp8_saturates": ("(f * 400).to(tl.float8e4nv)", (f * 400).clip(-448, 448).astype(ml_dtypes.float8_e4m3fn)),
    "saturating_cast": ("(i * 3).to(tl.int8, overflow_mode='saturate')", (i * 3).clip(-128, 127).astype("i1")),
    "odd_reduction": (
        "tl.reduce(tl.extract_slice(f, (0, 0), (8, 11), (1, 1)), 1, last_positive)",
        _last_positive(f)[:, 10],
    ),
    "python_extremes": ("max(f, g, 0.5) + min(f, g)", np.maximum(f, g).clip(0.5) + np.minimum(f, g)),
    "map_elementwise": ("tl.map_elementwise(larger_size, f, g)", np.where(abs(f) >= abs(g), f, g)),
    "hyperbolic": ("libdevice.tanh(f) + libdevice.asinh(g) + libdevice.cosh(f)", np.tanh(f) + np.asinh(g) + np.cosh(f)),
    "inverse_trigonometry": ("libdevice.atan2(f, g) + libdevice.acos(f / 2)", np.atan2(f, g) + np.acos(f / 2)),
    "powers": ("libdevice.pow(p, g) + libdevice.exp10(f / 2) + libdevice.cbrt(f)", p**g + 10 ** (f / 2) + np.cbrt(f)),
    "near_one": ("libdevice.log1p(p) + libdevice.expm1(f)", np.log1p(p) + np.expm1(f)),
    "roundings": (
        "libdevice.rint(s * 0.5) * 8 + libdevice.round(s * 0.5)",
        (np.rint(s / 2) * 8 + (s + 1) // 2).astype("f4"),
    ),
    "classes": ("libdevice.isnan(tl.sqrt(f)) ^ libdevice.isinf(1 / s)", (f < 0) ^ (s == 0)),
    "hypot": ("libdevice.hypot(f * 1e30, g * 1e30)", np.hypot(f * 1e30, g * 1e30)),
    "erfinv": ("libdevice.erfinv(tl.erf(f))", f),
    "normal_quantile": ("libdevice.normcdfinv(libdevice.normcdf(f))", f),
    "lgamma": ("libdevice.lgamma(f * 5)", _each(math.lgamma, f * 5)),
    "tgamma": ("libdevice.tgamma(f * 2)", _each(math.gamma, f * 2)),
    "bessel": ("libdevice.cyl_bessel_i0(f * 10)", _each(np.i0, f * 10)),
    "exponents": ("libdevice.ldexp(f, libdevice.ilogb(g))", np.ldexp(f, np.frexp(g)[1] - 1)),
    "nextafter": ("libdevice.float_as_int(libdevice.nextafter(f, g))", np.nextafter(f, g).view("i4")),
    "bit_counts": (
        "libdevice.popc(i) + libdevice.clz(s) * 64",
        np.bitwise_count(i.view("u4")) + (32 - np.frexp(s)[1]) * 64,
    ),
    "bit_reversal": ("libdevice.brev(u)", np.vectorize(lambda n: int(f"{n:032b}"[::-1], 2))(u).astype("u4")),
}

CASES = {name: _case(name, *row) for name, row in (_LANEWISE | _ACROSS_LANES).items()}
CASES |= {name: _case(name, *row, tolerance=1e-4, upstream=False) for name, row in _BEYOND_UPSTREAM.items()}
