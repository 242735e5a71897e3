"""Matrix products."""

from typing import Any

from tiletick.frontends.triton.language import types
from tiletick.frontends.triton.language.context import builder, part_of
from tiletick.frontends.triton.language.shapes import broadcast_to, interleave, reshape, trans
from tiletick.frontends.triton.language.values import tensor
from tiletick.sim.dtypes import BF16, F8E4M3, F8E5M2, F16, F32, F64, I32
from tiletick.sim.ir.arithmetic import Bitcast
from tiletick.sim.tile.builder import Expr

__all__ = ["dot", "dot_scaled"]

_PRECISIONS = ("ieee", "tf32", "tf32x3", "hf32", "bf16x3", "bf16x6")
_FORMATS = {"e4m3": F8E4M3, "e5m2": F8E5M2, "bf16": BF16, "fp16": F16}


def dot(
    input: tensor,
    other: tensor,
    acc: tensor | None = None,
    input_precision: str | None = None,
    allow_tf32: bool | None = None,
    max_num_imprecise_acc: int | None = None,
    out_dtype: Any = None,
) -> tensor:
    if input_precision is not None and allow_tf32 is not None:
        raise ValueError("Only one of input_precision and allow_tf32 can be specified")
    precision = (input_precision or ("tf32" if allow_tf32 else "ieee")).lower()
    if precision not in _PRECISIONS:
        raise ValueError(f"input_precision must be one of {', '.join(_PRECISIONS)}. Got {input_precision}")
    a, b = input.handle, other.handle
    if input.dtype.is_fp8() and other.dtype.is_fp8():
        a, b = (a, b) if a.dtype is b.dtype else (a.to(F16), b.to(F16))
    elif input.dtype != other.dtype:
        raise ValueError(f"Both operands must be same dtype. Got {input.dtype} and {other.dtype}")
    elif not (input.dtype.is_floating() or input.dtype.primitive_bitwidth == 8):
        raise ValueError(f"Unsupported dtype {input.dtype} in `tl.dot`")
    if input.dtype.is_int():
        result = I32
    elif out_dtype == types.bfloat16:
        raise ValueError("out_dtype=bfloat16 is unsupported; use float32 or float16, and cast the result")
    else:
        wanted = out_dtype or (types.float32 if acc is None else acc.dtype)
        result = F64 if a.dtype is F64 else F16 if wanted == types.float16 and a.dtype not in (F32, BF16) else F32
    if acc is not None and (acc.handle.dtype is not result or acc.shape != (*a.shape[:-1], *b.shape[-1:])):
        raise ValueError(f"the accumulator {acc} does not match the product of {input} and {other}")
    return tensor(builder().dot(a, b, None if acc is None else acc.handle, result, precision=precision))


def _from_e2m1(code: Expr) -> tensor:
    """Four bits: a sign, two of exponent and one of mantissa."""
    b, magnitude = builder(), code & 7
    normal = b.lanewise(Bitcast, (magnitude + 252) << 22, dtype=F32)
    value = b.where(magnitude < 2, magnitude.to(F32) * 0.5, normal)
    return tensor(b.where(code >= 8, -value, value))


def _unscaled(x: tensor, scale: tensor | None, form: str, packed_along_k: bool) -> Expr:
    """An operand with K last, as f32."""
    b = builder()
    if form == "e2m1":
        codes = (x if packed_along_k else trans(x)).handle.to(I32) & 255
        x = interleave(_from_e2m1(codes & 15), _from_e2m1(codes >> 4))
        x = x if packed_along_k else trans(x)
    elif form not in _FORMATS:
        raise ValueError(f"Invalid float format: {form}")
    elif x.dtype.is_int():
        x = tensor(b.lanewise(Bitcast, x.handle, dtype=_FORMATS[form]))
    if scale is None:
        return x.handle.to(F32)
    factor = scale.handle.to(F32)
    if scale.dtype.is_int():  # e8m0: a bare exponent, with 255 for NaN
        exponent = scale.handle.to(I32)
        if scale.dtype.is_int_signed():  # the same byte, as in Triton-Ascend 3.6
            exponent = b.where(exponent < 0, exponent + 256, exponent)
        bits = b.where(exponent.eq(0), 1 << 22, exponent << 23)  # 2 ** -127 is subnormal
        factor = b.where(exponent.eq(255), float("nan"), b.lanewise(Bitcast, bits, dtype=F32))
    groups = broadcast_to(reshape(tensor(factor), *scale.shape, 1), *scale.shape, x.shape[-1] // scale.shape[-1])
    scaled: Expr = x.handle.to(F32) * reshape(groups, x.shape).handle
    return scaled


def dot_scaled(
    lhs: tensor,
    lhs_scale: tensor | None,
    lhs_format: str,
    rhs: tensor,
    rhs_scale: tensor | None,
    rhs_format: str,
    acc: tensor | None = None,
    fast_math: bool = False,
    lhs_k_pack: bool = True,
    rhs_k_pack: bool = True,
    out_dtype: Any = types.float32,
) -> tensor:
    """Emulated in 16 bits, as Triton does on hardware without microscaling."""
    half = F16 if "fp16" in (lhs_format, rhs_format) else BF16
    with part_of("dot_scaled"):
        a = tensor(_unscaled(lhs, lhs_scale, lhs_format, lhs_k_pack).to(half))
        b = tensor(_unscaled(trans(rhs), rhs_scale, rhs_format, rhs_k_pack).to(half))
        return dot(a, trans(b), acc, out_dtype=out_dtype)
