"""Loads, stores and atomics."""

from collections.abc import Callable
from typing import Any

from tiletick.frontends.triton.language.arithmetic import cast, truth
from tiletick.frontends.triton.language.context import builder
from tiletick.frontends.triton.language.errors import unsupported
from tiletick.frontends.triton.language.shapes import broadcast_to
from tiletick.frontends.triton.language.values import Compound, tensor, to_pointer, to_tensor
from tiletick.sim.ir.control import ConditionOp, IfOp, WhileOp, YieldOp
from tiletick.sim.ir.program import Block
from tiletick.sim.tile.builder import Expr

__all__ = [
    *("atomic_add", "atomic_and", "atomic_cas", "atomic_max", "atomic_min", "atomic_or", "atomic_xchg", "atomic_xor"),
    *("atomic_load", "atomic_poll", "atomic_store", "load", "store"),
]

_CHOICES = {
    "load's cache modifier": (".ca", ".cg", ".cv"),
    "store's cache modifier": (".wb", ".cg", ".cs", ".wt"),
    "eviction policy": ("evict_first", "evict_last"),
    "memory semantic": ("acquire", "release", "acq_rel", "relaxed"),
    "memory scope": ("gpu", "cta", "sys"),
    "padding option": ("zero", "nan"),
}

Access = Callable[..., Expr | None]
"""Takes a base, offsets, a mask and the values; gives the old contents, if it reads."""


class Window(Compound):
    """Stands for a block of pointers with a mask, as a block pointer does."""

    def lanes(self, checked: Any) -> tuple[tensor, tensor | None]:
        raise NotImplementedError


def check_choice(what: str, choice: str | None) -> None:
    if choice and choice not in _CHOICES[what]:
        raise ValueError(f"the {what} {choice!r} is not supported; choose from {', '.join(_CHOICES[what])}")


def _accessed(access: Access, pointer: tensor, mask: Any, values: list[Any], reads: bool = True) -> Any:
    b, kind = builder(), pointer.dtype
    operands = [None if mask is None else truth(mask)]
    operands += [None if x is None else cast(x, kind.element_ty).addresses().to(kind.stored) for x in values]
    shapes = [x.shape for x in operands if x is not None]
    if not pointer.shape and any(shapes):
        raise ValueError("a mask or a value cannot be a block if the pointer is not a block")
    pointer = broadcast_to(pointer, b.common_shape(pointer.shape, *shapes)).resolved()
    if pointer.based:
        result = access(pointer.handle, pointer.offsets, *operands)
    else:
        result = _lane_by_lane(access, pointer, operands, reads)
    return None if result is None else tensor(result.to(kind.element_ty.element), kind.element_ty)


def _lane_by_lane(access: Access, pointer: tensor, operands: list[Expr | None], reads: bool) -> Expr | None:
    """For pointers that may each lead into another buffer. A masked-off one is never followed."""
    b, count, stored = builder(), pointer.numel, pointer.dtype.stored
    flat = [
        None if x is None else b.reshape(b.broadcast(x, pointer.shape), [count]) for x in (pointer.handle, *operands)
    ]
    with b.loop(0, count, carried=[b.full([count], 0, stored)] if reads else []) as loop:
        address, mask, *values = (None if x is None else b.element(x, [loop.index]) for x in flat)
        assert address is not None
        taken, skipped = Block(), Block()
        with b.inside(taken):
            old = access(tensor(address, pointer.dtype).resolved().handle, None, None, *values)
            b.emit(YieldOp, [] if old is None else [old])
        with b.inside(skipped):
            b.emit(YieldOp, [b.constant(0, stored) if values[0] is None else values[0]] if reads else [])
        found = b.emit(IfOp, [truth(True) if mask is None else mask], [stored] * reads, [taken, skipped])
        loop.carried = [b.insert(tile, b.broadcast(x, [1]), [loop.index]) for tile, x in zip(loop.carried, found)]
    return b.reshape(loop.carried[0], pointer.shape) if reads else None


def load(
    pointer: Any,
    mask: Any = None,
    other: Any = None,
    boundary_check: Any = (),
    padding_option: str = "",
    cache_modifier: str = "",
    eviction_policy: str = "",
    volatile: bool = False,
    is_async: bool = False,
    *,
    care_padding: bool = True,
) -> tensor:
    """`is_async` is TLE's. `care_padding` is Triton-Ascend's: without it, masked-off lanes need not be zeros."""
    check_choice("load's cache modifier", cache_modifier)
    check_choice("eviction policy", eviction_policy)
    check_choice("padding option", padding_option)
    if isinstance(pointer, Window):
        if mask is not None or other is not None:
            raise ValueError("`mask` and `other` arguments cannot be specified for loading block pointers")
        pointer, mask = pointer.lanes(boundary_check)
        if padding_option == "nan" and pointer.dtype.element_ty.is_int():
            raise ValueError("Padding option `nan` is not supported for integer block pointers")
        other = None if mask is None else float("nan") if padding_option == "nan" else 0
    elif boundary_check or padding_option:
        raise ValueError("`padding_option` and `boundary_check` are for block pointers; use `mask` and `other`")
    elif mask is None and other is not None:
        raise ValueError("`other` cannot be provided without `mask`")

    def access(*operands: Any) -> Expr:
        padding: dict[str, Any] = {} if care_padding else {"unpadded": True}
        return builder().load(*operands, is_async=bool(is_async), volatile=bool(volatile), **padding)

    result: tensor = _accessed(access, to_pointer(pointer, "tl.load"), mask, [other])
    return result


def store(
    pointer: Any,
    value: Any,
    mask: Any = None,
    boundary_check: Any = (),
    cache_modifier: str = "",
    eviction_policy: str = "",
) -> None:
    check_choice("store's cache modifier", cache_modifier)
    check_choice("eviction policy", eviction_policy)
    if isinstance(pointer, Window):
        if mask is not None:
            raise ValueError("`mask` cannot be specified for storing block pointers")
        pointer, mask = pointer.lanes(boundary_check)
    elif boundary_check:
        raise ValueError("`boundary_check` is for block pointers; use `mask`")

    def access(base: Expr, offsets: Expr | None, mask: Expr | None, value: Expr) -> None:
        builder().store(base, offsets, value, mask)

    _accessed(access, _writable(pointer, "tl.store"), mask, [to_tensor(value)], reads=False)


def _writable(pointer: Any, call: str) -> tensor:
    checked = to_pointer(pointer, call)
    if checked.dtype.const:
        raise ValueError("Cannot store to a constant pointer")
    return checked


def _update(kind: str, pointer: Any, values: list[Any], mask: Any, sem: str | None, scope: str | None) -> tensor:
    check_choice("memory semantic", sem)
    check_choice("memory scope", scope)
    target = _writable(pointer, f"tl.atomic_{kind}")
    if kind in ("and", "or", "xor") and target.dtype.element_ty.is_floating():
        raise ValueError(f"atomic_{kind} does not support {target.dtype.element_ty}")

    def access(base: Expr, offsets: Expr | None, mask: Expr | None, value: Expr, compare: Any = None) -> Expr:
        return builder().atomic(kind, base, offsets, value, mask, compare, sem or "acq_rel")

    result: tensor = _accessed(access, target, mask, [to_tensor(value) for value in values])
    return result


def _atomic(kind: str) -> Callable[..., tensor]:
    def atomic(pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None) -> tensor:
        return _update(kind, pointer, [val], mask, sem, scope)

    atomic.__qualname__ = f"atomic_{kind}"
    return atomic


atomic_add, atomic_max, atomic_min, atomic_xchg = map(_atomic, ("add", "max", "min", "xchg"))
atomic_and, atomic_or, atomic_xor = map(_atomic, ("and", "or", "xor"))


def atomic_cas(pointer: Any, cmp: Any, val: Any, sem: str | None = None, scope: str | None = None) -> tensor:
    return _update("cas", pointer, [val, cmp], None, sem, scope)


def atomic_load(pointer: Any, mask: Any = None, sem: str | None = None, scope: str | None = None) -> tensor:
    return _update("add", pointer, [0], mask, sem or "acquire", scope)


def atomic_store(pointer: Any, val: Any, mask: Any = None, sem: str | None = None, scope: str | None = None) -> None:
    _update("xchg", pointer, [val], mask, sem or "release", scope)


def atomic_poll(
    pointer: Any, expected_value: Any, sem: str | None = None, scope: str | None = None, timeout_ns: Any = None
) -> tensor:
    if timeout_ns is not None or to_pointer(pointer, "tl.atomic_poll").shape:
        raise unsupported("`tl.atomic_poll` with a timeout, or on a block")
    b, head = builder(), Block()
    with b.inside(head):
        seen = atomic_load(pointer, None, sem, scope)
        b.emit(ConditionOp, [seen.handle.ne(cast(expected_value, seen.dtype).handle)])
    b.emit(WhileOp, (), (), [head, Block()])
    return to_tensor(True)
