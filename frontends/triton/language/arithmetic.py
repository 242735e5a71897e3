"""Operators and conversions, with Triton's rules of promotion."""

from typing import Any

from tiletick.frontends.triton.language import types
from tiletick.frontends.triton.language.context import builder
from tiletick.frontends.triton.language.types import PropagateNan, bfloat16, float16, float32, float64, int1
from tiletick.frontends.triton.language.values import index, is_number, literal_type, tensor, to_tensor
from tiletick.sim.dtypes import F32, I1, I64, UNSIGNED, DType
from tiletick.sim.ir import arith, views
from tiletick.sim.ir.arithmetic import Bitcast
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.values import BufferType
from tiletick.sim.tile.builder import Expr

__all__ = ["add", "cast", "cdiv", "clamp", "maximum", "minimum", "mul", "sub", "where"]

_LARGEST_FP8 = {"fp8e4nv": 448.0, "fp8e5": 57344.0}


def integer_type(a: types.dtype, b: types.dtype) -> types.dtype:
    """As in C: the wider one, and of equal widths the unsigned one."""
    return max(a, b, key=lambda kind: (kind.int_bitwidth, kind.is_int_unsigned()))


def _common_type(a: types.dtype, b: types.dtype, dividing: bool) -> types.dtype:
    for kind in (float64, float32):
        if kind in (a, b):
            return kind
    if dividing and (a.is_floating() or b.is_floating()):
        return float32
    if float16 in (a, b):
        return float16
    if bfloat16 in (a, b):
        return bfloat16 if a == b else float32
    if a.is_fp8() and b.is_fp8():
        return a if a == b else float16
    if not (a.is_int() and b.is_int()):
        raise TypeError(f"unexpected type {a} and {b}")
    if dividing and a.int_signedness != b.int_signedness:
        raise TypeError(f"Cannot use /, //, or % with {a} and {b} because they have different signedness; cast one")
    return integer_type(a, b)


def promoted(x: Any, y: Any, dividing: bool = False) -> tuple[Expr, Expr]:
    """Both in one type. A Python number does not widen a tensor of its own kind or a higher one."""
    a, b = (literal_type(value) if is_number(value) else to_tensor(value).dtype for value in (x, y))
    if a.is_ptr() or b.is_ptr():
        raise TypeError(f"invalid operands of type {a} and {b}")
    weak, strong = (a, b) if is_number(x) else (b, a)
    if is_number(x) != is_number(y) and weak.kind().value <= strong.kind().value:
        a = b = strong
    kind = _common_type(a, b, dividing)
    if kind.is_int_unsigned() and any(is_number(value) and value < 0 for value in (x, y)):
        raise ValueError("Cannot perform a binary operation between an unsigned tensor and a negative scalar")
    return converted(x, kind), converted(y, kind)


def converted(value: Any, kind: types.dtype) -> Expr:
    return builder().constant(value, kind.element) if is_number(value) and kind != int1 else cast(value, kind).handle


def is_pointer(value: Any) -> bool:
    return isinstance(value, tensor) and value.dtype.is_ptr()


def _moved(pointer: tensor, by: Expr) -> tensor:
    """A scalar step goes into the base, so that a block's offsets stay the same round a loop."""
    if by.shape:
        pointer = pointer.resolved()
    if not pointer.based:
        return tensor(pointer.handle + by.to(I64) * (pointer.dtype.stored.bits // 8), pointer.dtype)
    if not by.shape and pointer.handle.value.space == GLOBAL:
        return tensor(builder().advance(pointer.handle, by), pointer.dtype, pointer.offsets)
    if pointer.offsets is not None:
        wide = I64 if pointer.offsets.dtype is I64 else by.dtype
        by = pointer.offsets.to(wide) + by.to(wide)
    return tensor(pointer.handle, pointer.dtype, by)


def _binary(name: str, x: Any, y: Any, dividing: bool = False) -> tensor:
    return tensor(builder().binary(name, *promoted(x, y, dividing)))


def add(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    if is_pointer(x) or is_pointer(y):
        return _moved(x, index(y)) if is_pointer(x) else _moved(y, index(x))
    a, b = promoted(x, y)
    # True + True wraps to False on a GPU. It stays True in Triton-Ascend, Triton's interpreter and torch.
    return tensor(builder().binary("or" if a.dtype is I1 else "add", a, b))


def sub(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    return _moved(x, -index(y)) if is_pointer(x) else _binary("sub", x, y)


def mul(x: Any, y: Any, sanitize_overflow: bool = True) -> tensor:
    return _binary("mul", x, y)


def _truediv(x: Any, y: Any) -> tensor:
    a, b = promoted(x, y, dividing=True)
    return tensor(a / b if a.dtype.kind == "float" else a.to(F32) / b.to(F32))


def _floordiv(x: Any, y: Any) -> tensor:
    a, b = promoted(x, y, dividing=True)
    if a.dtype.kind == "float":
        raise TypeError(f"`//` needs integers, not {types.OF_ELEMENT[a.dtype]}")
    return tensor(a // b)


def _shift_right(x: Any, y: Any) -> tensor:
    a, b = promoted(x, y)
    if a.dtype.kind == "float":
        raise TypeError("`>>` needs integers")
    signed = (x if isinstance(x, tensor) else y).dtype.is_int_signed()
    return tensor(builder().lanewise(arith.ShRSI if signed else arith.ShRUI, a, b))


def _compare(ordering: str, x: Any, y: Any) -> Any:
    if not all(isinstance(value, tensor) or is_number(value) for value in (x, y)):
        return NotImplemented
    x, y = (tensor(value.addresses()) if isinstance(value, tensor) else value for value in (x, y))
    if (
        isinstance(y, int)
        and x.dtype.is_int()
        and max(y, ~y if x.dtype.is_int_signed() else 0) > x.dtype.get_int_max_value()
    ):
        y = to_tensor(y)  # it would wrap around in the tensor's type
    return tensor(builder().compare(ordering, *promoted(x, y)))


def _negate(x: tensor) -> tensor:
    if x.dtype.is_ptr():
        raise ValueError("a pointer cannot be negated")
    return tensor(builder().lanewise(arith.NegF, x.handle) if x.dtype.is_floating() else -x.handle)


def _invert(x: tensor) -> tensor:
    if not x.dtype.is_int():
        raise ValueError(f"`~` needs an integer, not {x.dtype}")
    return tensor(x.handle ^ -1)


def truth(x: Any) -> Expr:
    return to_tensor(x).addresses().to(I1)


def not_(x: tensor) -> tensor:
    """Triton refuses it on a block of integers, and Triton-Ascend inverts each bit."""
    return _invert(x) if x.shape and x.dtype.is_int() else tensor(truth(x) ^ 1)


def _reflected(name: str, function: Any) -> dict[str, Any]:
    return {f"__{name}__": function, f"__r{name}__": lambda x, y: function(y, x)}


OPERATORS: dict[str, Any] = {
    **_reflected("add", add),
    **_reflected("sub", sub),
    **_reflected("mul", mul),
    **_reflected("truediv", _truediv),
    **_reflected("floordiv", _floordiv),
    **_reflected("mod", lambda x, y: _binary("rem", x, y, dividing=True)),
    **_reflected("and", lambda x, y: _binary("and", x, y)),
    **_reflected("or", lambda x, y: _binary("or", x, y)),
    **_reflected("xor", lambda x, y: _binary("xor", x, y)),
    **_reflected("lshift", lambda x, y: _binary("shl", x, y)),
    **_reflected("rshift", _shift_right),
    **{f"__{name}__": lambda x, y, name=name: _compare(name, x, y) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "__neg__": _negate,
    "__pos__": lambda x: x,
    "__invert__": _invert,
    "logical_and": lambda x, y: tensor(truth(x) & truth(y)),
    "logical_or": lambda x, y: tensor(truth(x) | truth(y)),
}


def cast(
    input: Any,
    dtype: Any,
    fp_downcast_rounding: str | None = None,
    bitcast: bool = False,
    overflow_mode: str | None = None,
) -> tensor:
    x, b = to_tensor(input), builder()
    if not isinstance(dtype, types.dtype):
        raise TypeError(f"cannot cast to {dtype!r}, which is not a Triton type")
    source, target = x.dtype, dtype.scalar
    if source == target:
        return x
    if isinstance(target, types.pointer_type):
        return _as_pointer(x, target)
    if source.is_ptr():
        return tensor(x.addresses().to(target.element))
    if bitcast:
        if source.primitive_bitwidth != target.primitive_bitwidth:
            sizes = f"size {source.primitive_bitwidth} to data-type of size {target.primitive_bitwidth}"
            raise ValueError(f"Cannot bitcast data-type of {sizes}")
        return tensor(b.lanewise(Bitcast, x.handle, dtype=target.element))
    narrowing = source.is_floating() and target.is_floating() and target.primitive_bitwidth < source.primitive_bitwidth
    if fp_downcast_rounding not in (None, "rtne", "rtz"):
        raise ValueError(
            f"Invalid rounding mode: {fp_downcast_rounding}. Supported rounding modes are 'rtne' and 'rtz'"
        )
    if fp_downcast_rounding and not narrowing:
        raise ValueError("fp_downcast_rounding should be set only for truncating fp conversions")
    if overflow_mode not in (None, "trunc", "saturate"):
        raise ValueError(f"overflow_mode must be 'trunc' or 'saturate', not {overflow_mode!r}")
    value = _saturated(x, target) if overflow_mode == "saturate" and target.is_int() else x.handle
    if narrowing and (largest := _LARGEST_FP8.get(target.name)):  # conversions to fp8 saturate
        value = b.lanewise(arith.MinimumF, value, b.constant(largest, value.dtype))
        value = b.lanewise(arith.MaximumF, value, b.constant(-largest, value.dtype))
    return tensor(_towards_zero(value, target.element) if fp_downcast_rounding == "rtz" else value.to(target.element))


def _saturated(x: tensor, target: types.dtype) -> Expr:
    b, low, high = builder(), target.get_int_min_value(), target.get_int_max_value()
    if x.dtype.is_int():
        low, high = max(low, x.dtype.get_int_min_value()), min(high, x.dtype.get_int_max_value())
        return b.binary("min", b.binary("max", x.handle, low), high)
    wide = x.handle if x.dtype == float64 else x.handle.to(F32)
    return b.where(wide >= high, high, b.where(wide <= low, low, wide.to(target.element)))


def _towards_zero(x: Expr, dtype: DType) -> Expr:
    b, nearest = builder(), x.to(dtype)
    too_far = b.lanewise(arith.AbsF, nearest.to(x.dtype)) > b.lanewise(arith.AbsF, x)
    bits = b.lanewise(Bitcast, nearest, dtype=UNSIGNED[dtype.bits])
    return b.lanewise(Bitcast, bits - too_far.to(bits.dtype), dtype=dtype)


def _as_pointer(x: tensor, target: types.pointer_type) -> tensor:
    if x.dtype.is_floating():
        raise ValueError(f"cannot cast {x.dtype} to {target}")
    if not x.based or x.handle.dtype.bits % target.stored.bits:
        return tensor(x.addresses().to(I64), target)
    kind, ratio = x.handle.value.type, x.handle.dtype.bits // target.stored.bits
    assert isinstance(kind, BufferType)
    if ratio == 1:
        return tensor(builder().op(views.Retype, [x.handle], kind._replace(dtype=target.stored)), target, x.offsets)
    base = tensor(tensor(x.handle, x.dtype).addresses(), target).resolved()
    return tensor(base.handle, target, None if x.offsets is None else x.offsets * ratio)


def where(condition: Any, x: Any, y: Any) -> tensor:
    b, chosen = builder(), truth(condition)
    if not (is_pointer(x) and is_pointer(y)):
        return tensor(b.where(chosen, *promoted(x, y)))
    if x.dtype != y.dtype:
        raise TypeError(f"invalid operands of type {x.dtype} and {y.dtype}")
    if x.based and x.handle.value is y.handle.value:
        first, second = (0 if p.offsets is None else tensor(p.offsets) for p in (x, y))
        return _moved(tensor(x.handle, x.dtype), where(condition, first, second).handle)
    return tensor(b.where(chosen, x.addresses(), y.addresses()), x.dtype)


def _extreme(name: str, x: Any, y: Any, propagate_nan: PropagateNan) -> tensor:
    a, b = promoted(x, y)
    if propagate_nan == PropagateNan.ALL and a.dtype.kind == "float":
        return tensor(builder().lanewise(arith.MaximumF if name == "max" else arith.MinimumF, a, b))
    return tensor(builder().binary(name, a, b))


def maximum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    return _extreme("max", x, y, propagate_nan)


def minimum(x: Any, y: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    return _extreme("min", x, y, propagate_nan)


def clamp(x: Any, min: Any, max: Any, propagate_nan: PropagateNan = PropagateNan.NONE) -> tensor:
    return minimum(maximum(x, min, propagate_nan), max, propagate_nan)


def cdiv(x: Any, div: Any) -> Any:
    if any(isinstance(each, tensor) and each.dtype.is_floating() for each in (x, div)):  # as in Triton-Ascend
        return tensor(builder().lanewise(arith.Ceil, _truediv(x, div).handle))
    return (x + (div - 1)) // div
