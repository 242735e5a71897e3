"""Passing a kernel's values through control flow, which carries only flat lists of typed values."""

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from tiletick.frontends.triton.language.arithmetic import converted
from tiletick.frontends.triton.language.context import builder
from tiletick.frontends.triton.language.values import Compound, is_number, literal_type, tensor, to_tensor
from tiletick.sim.dtypes import I32, I64
from tiletick.sim.ir.control import RegionOp, YieldOp
from tiletick.sim.ir.program import Block
from tiletick.sim.ir.values import Type, Value
from tiletick.sim.tile.builder import Expr, shaped


class Mismatch(TypeError):
    pass


def _children(value: Any) -> Sequence[Any] | None:
    if isinstance(value, Compound):
        return [getattr(value, name) for name in value.parts]
    if isinstance(value, SimpleNamespace):  # a pipe's slot
        return list(vars(value).values())
    return value if isinstance(value, tuple | list) else None


def _with_children(value: Any, children: list[Any]) -> Any:
    if isinstance(value, Compound):
        return value.replaced(**dict(zip(value.parts, children)))
    if isinstance(value, SimpleNamespace):
        return SimpleNamespace(**dict(zip(vars(value), children)))
    return value._make(children) if hasattr(value, "_make") else type(value)(children)


def _placeholder(kind: Type) -> Expr:
    return Expr(builder(), Value(kind))


def common_form(a: Any, b: Any) -> Any:
    """A pattern that both values fit. Its tensors stand only for their types; all else in it is constant."""
    first, second = _children(a), _children(b)
    if first is not None and second is not None and len(first) == len(second):
        return _with_children(a, [common_form(x, y) for x, y in zip(first, second)])
    if not all(isinstance(x, tensor) or is_number(x) for x in (a, b)):
        if a is b or (not isinstance(a, tensor) and not isinstance(b, tensor) and a == b):
            return a
        raise Mismatch(f"{a} and {b}")
    if is_number(a) and is_number(b) and type(a) is type(b) and a == b:
        return a
    x, y = (tensor(_placeholder(literal_type(v).element)) if is_number(v) else v for v in (a, b))
    if is_number(a) != is_number(b) and not (x.shape or y.shape) and x.dtype.kind() == y.dtype.kind():
        x = y = y if is_number(a) else x
    if x.type != y.type:
        raise Mismatch(f"{x.type} and {y.type}")
    if not (x.based and y.based):
        return tensor(_placeholder(shaped(x.dtype.element, x.shape)), x.dtype)
    if x.handle.value.type != y.handle.value.type:
        raise Mismatch("pointers into buffers of different kinds")
    widths = {p.offsets.dtype for p in (x, y) if p.offsets is not None}
    return tensor(x.handle, x.dtype, _placeholder(shaped(I64 if I64 in widths else I32, x.shape)) if widths else None)


def flatten(value: Any, form: Any) -> list[Expr]:
    """The run-time parts of a value, converted to fit the form."""
    if (parts := _children(form)) is not None:
        return [leaf for child, part in zip(_children(value) or (), parts) for leaf in flatten(child, part)]
    if not isinstance(form, tensor):
        return []
    if not form.based:
        return [converted(value, form.dtype) if is_number(value) else to_tensor(value).addresses()]
    if form.offsets is None:
        return [value.handle]
    kind = form.offsets.dtype
    return [value.handle, builder().constant(0, kind) if value.offsets is None else value.offsets.to(kind)]


def types_of(form: Any) -> list[Type]:
    if (parts := _children(form)) is not None:
        return [kind for part in parts for kind in types_of(part)]
    return [x.value.type for x in (form.handle, form.offsets) if x is not None] if isinstance(form, tensor) else []


def rebuild(form: Any, leaves: Iterator[Expr]) -> Any:
    if (parts := _children(form)) is not None:
        return _with_children(form, [rebuild(part, leaves) for part in parts])
    if not isinstance(form, tensor):
        return form
    return tensor(next(leaves), form.dtype, None if form.offsets is None else next(leaves))


def joined(
    kind: type[RegionOp], operands: list[Expr], arms: list[tuple[Block, Any]], form: Any, **attributes: Any
) -> Any:
    """Emits an op whose blocks each end by yielding their value, and gives the value that comes out."""
    b = builder()
    for block, value in arms:
        with b.inside(block):
            b.emit(YieldOp, flatten(value, form))
    return rebuild(form, iter(b.emit(kind, operands, types_of(form), [block for block, _ in arms], **attributes)))


def set_name(value: Any, name: str) -> None:
    """Gives the user's name to the values that have none."""
    if isinstance(value, tensor):
        for leaf in (value.handle, value.offsets):
            if leaf is not None and leaf.constant is None:
                leaf.value.name = leaf.value.name or name
    for child in _children(value) or ():
        set_name(child, name)
