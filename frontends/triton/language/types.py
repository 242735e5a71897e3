"""Triton's types, and its wrapper for compile-time values. Lower-case class names are Triton's."""

import functools
import operator
from collections.abc import Callable, Sequence
from enum import Enum
from math import prod
from typing import Any

from tiletick.frontends.triton.language.errors import unsupported
from tiletick.sim import dtypes
from tiletick.sim.dtypes import DType

MAX_TENSOR_ELEMENTS = 1 << 20

# The bits of mantissa and the bias of the exponent.
_FLOATS = {
    "fp8e4nv": (3, 7),
    "fp8e5": (2, 15),
    "fp8e4b15": (3, 15),
    "fp8e4b8": (3, 8),
    "fp8e5b16": (2, 16),
    "fp16": (10, 15),
    "bf16": (7, 127),
    "fp32": (23, 127),
    "fp64": (52, 1023),
}
_ELEMENTS = {
    "int1": dtypes.I1,
    "fp8e4nv": dtypes.F8E4M3,
    "fp8e5": dtypes.F8E5M2,
    "bf16": dtypes.BF16,
    **{f"fp{bits}": dtypes.DTYPES[f"f{bits}"] for bits in (16, 32, 64)},
    **{f"{kind}{bits}": dtypes.DTYPES[f"{kind[0]}{bits}"] for kind in ("int", "uint") for bits in (8, 16, 32, 64)},
}


class constexpr:
    """A compile-time value in host code. Inside a kernel, such values are held bare."""

    def __init__(self, value: Any) -> None:
        self.value: Any = bare(value)

    def __repr__(self) -> str:
        return f"constexpr[{self.value}]"

    def __getattr__(self, name: str) -> Any:
        if name == "value" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.value, name)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.value(*args, **kwargs)


def bare(value: Any) -> Any:
    if isinstance(value, constexpr):
        return value.value
    if type(value) in (tuple, list):
        return type(value)(map(bare, value))
    if isinstance(value, tuple) and hasattr(value, "_make"):
        return value._make(map(bare, value))
    return value


def constexpr_function(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Plain Python that a kernel calls at compile time."""

    @functools.wraps(fn)
    def function(*args: Any, **kwargs: Any) -> Any:
        return fn(*bare(args), **{name: bare(value) for name, value in kwargs.items()})

    return function


def _forward_operators() -> None:
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift", "and", "or", "xor"):
        apply = getattr(operator, f"__{name}__")
        setattr(constexpr, f"__{name}__", lambda a, b, apply=apply: constexpr(apply(a.value, bare(b))))
        setattr(constexpr, f"__r{name}__", lambda a, b, apply=apply: constexpr(apply(bare(b), a.value)))
    for name in ("eq", "ne", "lt", "le", "gt", "ge", "getitem", "neg", "pos", "invert", "index"):
        apply = getattr(operator, name)
        setattr(constexpr, f"__{name}__", lambda *operands, apply=apply: apply(*map(bare, operands)))
    for convert in (bool, int, float, hash, iter, len):
        setattr(constexpr, f"__{convert.__name__}__", lambda a, convert=convert: convert(a.value))


_forward_operators()


class const:
    """Annotates a pointer argument that is only read."""


class PropagateNan(Enum):
    NONE = 0
    ALL = 0xFFFF


class dtype:
    SINT_TYPES = ("int8", "int16", "int32", "int64")
    UINT_TYPES = ("int1", "uint8", "uint16", "uint32", "uint64")
    FP_TYPES = tuple(_FLOATS)
    STANDARD_FP_TYPES = ("fp16", "bf16", "fp32", "fp64")
    SIGNEDNESS = Enum("SIGNEDNESS", {"SIGNED": 0, "UNSIGNED": 1})
    KIND = Enum("KIND", {"BOOLEAN": 0, "INTEGRAL": 1, "FLOATING": 2})

    def __init__(self, name: str) -> None:
        name = bare(name)
        self.name: str = name
        if not self.is_dtype(name):
            raise ValueError(f"there is no type {name}")
        self.primitive_bitwidth = _ELEMENTS[name].bits if name in _ELEMENTS else 0 if name == "void" else 8
        self.itemsize = self.primitive_bitwidth // 8
        if self.is_int():
            self.int_bitwidth = self.primitive_bitwidth
            self.int_signedness = self.SIGNEDNESS["SIGNED" if self.is_int_signed() else "UNSIGNED"]
        elif self.is_floating():
            self.fp_mantissa_width, self.exponent_bias = _FLOATS[name]

    @property
    def element(self) -> DType:
        """How a value of this type is held in a tile program."""
        if self.name not in _ELEMENTS:
            raise unsupported(f"the type {self.name}")
        return _ELEMENTS[self.name]

    @property
    def scalar(self) -> "dtype":
        return self

    @staticmethod
    def is_dtype(name: str) -> bool:
        return name in _ELEMENTS or name in _FLOATS or name == "void"

    def is_int_signed(self) -> bool:
        return self.name in self.SINT_TYPES

    def is_int_unsigned(self) -> bool:
        return self.name in self.UINT_TYPES

    def is_int(self) -> bool:
        return self.is_int_signed() or self.is_int_unsigned()

    def is_bool(self) -> bool:
        return self.name == "int1"

    def is_floating(self) -> bool:
        return self.name in _FLOATS

    def is_standard_floating(self) -> bool:
        return self.name in self.STANDARD_FP_TYPES

    def is_fp8(self) -> bool:
        return self.name.startswith("fp8")

    def is_ptr(self) -> bool:
        return isinstance(self, pointer_type)

    def is_block(self) -> bool:
        return isinstance(self, block_type)

    def is_const(self) -> bool:
        return bool(getattr(self, "const", False))

    def kind(self) -> Any:
        return self.KIND(0 if self.is_bool() else 1 if self.is_int() else 2)

    def get_int_max_value(self) -> int:
        return (1 << self.int_bitwidth - self.is_int_signed()) - 1

    def get_int_min_value(self) -> int:
        return -(1 << self.int_bitwidth - 1) if self.is_int_signed() else 0

    def __eq__(self, other: object) -> bool:
        other = bare(other)
        return isinstance(other, dtype) and self.name == other.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"triton.language.{self.codegen_name()}"

    def codegen_name(self) -> str:
        return self.name.replace("fp", "float").replace("bf", "bfloat")


class pointer_type(dtype):
    def __init__(self, element_ty: dtype, address_space: int = 1, const: bool = False) -> None:
        self.element_ty, self.address_space, self.const = bare(element_ty), address_space, const
        if not isinstance(self.element_ty, dtype):
            raise TypeError(f"a pointer's element type must be a dtype, not {type(element_ty).__name__}")
        self.name, self.primitive_bitwidth = f"pointer<{self.element_ty}>", 64

    @property
    def element(self) -> DType:
        return dtypes.I64

    @property
    def stored(self) -> DType:
        """The type in memory, where a bool takes a byte."""
        return dtypes.I8 if self.element_ty.is_bool() else self.element_ty.element


class block_type(dtype):
    def __init__(self, element_ty: dtype, shape: Sequence[int]) -> None:
        self.element_ty, self.shape = element_ty, tuple(bare(shape))
        self.numel, self.name = prod(self.shape), f"<{list(self.shape)}, {element_ty}>"

    @property
    def scalar(self) -> dtype:
        return self.element_ty

    def get_block_shapes(self) -> tuple[int, ...]:
        return self.shape

    def with_element_ty(self, element_ty: dtype) -> "block_type":
        return block_type(element_ty, self.shape)


TYPES = {kind.codegen_name(): kind for kind in map(dtype, {*_ELEMENTS, *_FLOATS, "void"})}
"""By their names in `triton.language`."""

for _kind in TYPES.values():
    setattr(dtype, f"is_{_kind.name}", lambda self, name=_kind.name: self.name == name)

int1, int8, int32, int64, uint32, uint64 = (TYPES[n] for n in ("int1", "int8", "int32", "int64", "uint32", "uint64"))
float16, bfloat16, float32, float64 = (TYPES[name] for name in ("float16", "bfloat16", "float32", "float64"))
OF_ELEMENT = {element: dtype(name) for name, element in _ELEMENTS.items()}


def get_int_dtype(bitwidth: int, signed: bool) -> dtype:
    return int1 if bitwidth == 1 else dtype(f"{'int' if signed else 'uint'}{bitwidth}")


def str_to_ty(name: str, _: Any = None) -> dtype:
    """The type that a signature spells as "*fp32" or "i64"."""
    if name.startswith("*"):
        return pointer_type(str_to_ty(name[1:].removeprefix("k")), const=name.startswith("*k"))
    if name in ("i1", "u1", "B"):
        return int1
    return dtype({"i": "int", "u": "uint"}[name[0]] + name[1:] if name[1:].isdigit() else name)
