"""The types that Triton-Ascend 3.6 refuses on the A2 and the A3, for each function and operator of the language.

The facts are from its `op_dtype_config.py`. Like it, we judge only the calls that a kernel's author wrote, and not the
arithmetic inside a library function such as `tl.rand`.
"""

import ast
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from types import MethodType
from typing import Any, NamedTuple

from tiletick.frontends.triton.language import types
from tiletick.frontends.triton.language.errors import CompilationError
from tiletick.frontends.triton.language.namespaces import MODULES
from tiletick.frontends.triton.language.values import tensor

_BOOL = ("int1",)
_SIGNED = ("int8", "int16", "int32", "int64")
_INTEGERS = (*_BOOL, *_SIGNED, "uint8", "uint16", "uint32", "uint64")
_WIDE_INTEGERS = ("int32", "int64", "uint32", "uint64")
_FLOATS = ("fp16", "bf16", "fp32")
_USUAL = (*_INTEGERS, *_FLOATS)
"""All but float64 and the 8-bit floats."""
_NUMBERS = tuple(name for name in _USUAL if name not in _BOOL)


class Rule(NamedTuple):
    takes: Sequence[str]
    judged: Sequence[str] = ()
    """The parameters that it is about, if not all of them."""
    pointees: bool = False
    """Whether a pointer counts as what it points to. Otherwise pointers are always taken."""


_ATOMIC = ("pointer", "val", "cmp")
_RULES = {
    """
    abs add argmax argmin associative_scan assume bitonic_merge broadcast broadcast_to cat condition cumprod cumsum
    device_assert device_print expand_dims flip full gather interleave join logical_and logical_or max max_constancy
    max_contiguous maximum min minimum mul multiple_of permute rand randint randint4x randn ravel reduce reshape sort
    split static_print sub sum swizzle2d topk trans view where zeros zeros_like
    """: Rule(_USUAL),
    "load store make_block_ptr": Rule(_USUAL, pointees=True),
    "make_tensor_descriptor": Rule(_NUMBERS, pointees=True),
    "cast": Rule((*_BOOL, *_SIGNED, "uint8", *_FLOATS), ["dtype"]),
    "dot": Rule(("int8", *_FLOATS), ["input", "other"]),
    "dot_scaled": Rule(_USUAL, ["lhs", "rhs"]),
    "clamp": Rule(_NUMBERS),
    "cdiv histogram reduce_or xor_sum": Rule(_INTEGERS),
    "umulhi": Rule(("int32", "uint32")),
    "fdiv fma softmax": Rule(_FLOATS),
    "exp sigmoid": Rule(("fp16", "fp32")),
    "ceil cos div_rn erf exp2 floor log log2 rsqrt sin sqrt sqrt_rn": Rule(("fp32",)),
    "atomic_add": Rule((*_WIDE_INTEGERS, *_FLOATS), _ATOMIC, pointees=True),
    "atomic_cas": Rule(("int16", "uint16", *_WIDE_INTEGERS, *_FLOATS), _ATOMIC, pointees=True),
    "atomic_max atomic_min atomic_xchg": Rule((*_WIDE_INTEGERS, "fp32"), _ATOMIC, pointees=True),
    "atomic_and atomic_or atomic_xor": Rule(_WIDE_INTEGERS, _ATOMIC, pointees=True),
}
FUNCTION_RULES = {name: rule for names, rule in _RULES.items() for name in names.split()}

_OPERATOR_RULES: dict[type[ast.AST], tuple[str, Rule]] = {
    ast.Add: ("+", Rule(_USUAL)),
    ast.Sub: ("-", Rule(_USUAL)),
    ast.Mult: ("*", Rule(_USUAL)),
    ast.Div: ("/", Rule(_USUAL)),
    ast.Mod: ("%", Rule(_USUAL)),
    ast.BitAnd: ("&", Rule(_USUAL)),
    ast.BitOr: ("|", Rule(_USUAL)),
    ast.BitXor: ("^", Rule(_USUAL)),
    ast.Eq: ("==", Rule(_USUAL)),
    ast.NotEq: ("!=", Rule(_USUAL)),
    ast.Lt: ("<", Rule(_USUAL)),
    ast.LtE: ("<=", Rule(_USUAL)),
    ast.Gt: (">", Rule(_USUAL)),
    ast.GtE: (">=", Rule(_USUAL)),
    ast.Not: ("not", Rule(_INTEGERS)),
    ast.USub: ("-", Rule(_NUMBERS)),
    ast.FloorDiv: ("//", Rule(_INTEGERS)),
    ast.LShift: ("<<", Rule(_INTEGERS)),
    ast.RShift: (">>", Rule(_INTEGERS)),
    ast.Invert: ("~", Rule(_INTEGERS)),
}


class RefusedType(CompilationError):
    pass


class _AscendTypes:
    """A `TypeRules` for the compiler."""

    @cached_property
    def _names(self) -> dict[int, str]:
        """By the identity of each function, since a kernel may call one under any name."""
        language = MODULES["triton.language"]
        return {id(getattr(language, name, None) or getattr(tensor, name)): name for name in FUNCTION_RULES}

    def check_call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None:
        if isinstance(function, MethodType):
            args, function = (function.__self__, *args), function.__func__
        elif isinstance(function, partial) and function.args:  # how a tensor's rarer methods are bound
            args, function = (*function.args, *args), function.func
        if (name := self._names.get(id(function))) is None:
            return
        rule, operands = FUNCTION_RULES[name], [*args, *kwargs.values()]
        if rule.judged and any(_refused(rule, operands)):
            given = inspect.signature(function).bind_partial(*args, **kwargs).arguments
            operands = [given.get(parameter) for parameter in rule.judged]
        if name == "clamp" and not any(map(_is_float, operands)):  # integers only as what is promoted to a float
            rule = Rule(_FLOATS)
        _require(f"tl.{name}", rule, operands)

    def check_operator(self, operator: type[ast.AST], operands: Sequence[Any]) -> None:
        if operator in _OPERATOR_RULES:
            _require(*_OPERATOR_RULES[operator], operands)


ASCEND_TYPES = _AscendTypes()


def _require(what: str, rule: Rule, operands: Sequence[Any]) -> None:
    for name in _refused(rule, operands):
        if set(rule.takes) == set(_USUAL):
            takes = "integers, float16, bfloat16 and float32"
        else:
            takes = ", ".join(map(_spelt, rule.takes))
        raise RefusedType(f"Triton-Ascend 3.6 refuses {_spelt(name)} in `{what}`, which on this chip takes {takes}")


def _refused(rule: Rule, operands: Sequence[Any]) -> Iterator[str]:
    """Python's own numbers have no type yet, and are always taken."""
    for operand in operands:
        dtype = operand.dtype if isinstance(operand, tensor) else types.bare(operand)
        if rule.pointees and isinstance(dtype, types.pointer_type):
            dtype = dtype.element_ty
        if type(dtype) is types.dtype and dtype.name not in rule.takes:
            yield dtype.name


def _is_float(operand: Any) -> bool:
    return operand.dtype.is_floating() if isinstance(operand, tensor) else isinstance(operand, float)


def _spelt(name: str) -> str:
    """As a kernel writes it."""
    return name.replace("fp", "float").replace("bf", "bfloat")
