"""The memref operations that make a buffer, and the means for a dialect's own such operations."""

from collections.abc import Hashable, Sequence
from math import prod

import numpy as np

from tiletick.frontends.mlir.syntax.tree import Dense, Operation, ShapedType
from tiletick.frontends.mlir.translation.control import no_effect
from tiletick.frontends.mlir.translation.storage import OnChipRequest
from tiletick.frontends.mlir.translation.translator import Rule, Translator, dtype_of, memref_type
from tiletick.sim.dtypes import I64
from tiletick.sim.io.limits import BUFFER_SIZE
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arith import AddI, MulI, SubI
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import StandardOp
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import Allocate, ByteView, Reinterpret
from tiletick.sim.sizes import round_up

UNKNOWN_SLICE = 1 << 22  # bytes of global memory for each copy of a buffer whose size is dynamic
_CONSTANT_SIZE = BUFFER_SIZE.part(1024)
_CACHE_LINE = 64


def static_bytes(type: ShapedType) -> int | None:
    """From the buffer's base to just past its last element."""
    shape = [size for size in type.shape if size is not None]
    strides = [stride for stride in type.strides or () if stride is not None]
    if len(shape) != len(type.shape):
        return None
    count = prod(shape)
    if count and len(strides) == len(shape):
        count = 1 + sum((size - 1) * abs(stride) for size, stride in zip(shape, strides))
    return ((count + (type.offset or 0)) * dtype_of(type.element).bits + 7) // 8


class NewBuffer:
    """The buffer that an operation makes. Each method gives it memory of one kind, and returns its view."""

    def __init__(self, translator: Translator, operation: Operation, sizes: str = "dynamicSizes") -> None:
        """`sizes` is the role of the operands that give the sizes which its type leaves open."""
        self._translator = translator
        (self.result,) = operation.results
        self.type = memref_type(self.result)
        self._sizes = translator.mixed(self.type.shape, translator.group(operation, sizes))
        self.space = translator.space_of(self.result)

    def on_chip(self, size: int | None) -> Value:
        """At an address that is chosen when the target is known."""
        request = OnChipRequest(self.space, size, Value(I64))
        self._translator.storage.on_chip.append(request)
        return self.made_by(Allocate, request.address)

    def in_global(self, key: Hashable, copy: Value) -> Value:
        """The `copy`th of a row of such buffers, in global memory that no argument names."""
        translator = self._translator
        shift = translator.binary(MulI, copy, round_up(static_bytes(self.type) or UNKNOWN_SLICE, _CACHE_LINE))
        return self.made_by(ByteView, translator.storage.global_bytes(key, self.result.name, translator.site), shift)

    def made_by(self, kind: type[StandardOp], *operands: Index) -> Value:
        """By an op that takes the sizes after `operands`. The view gets the strides and offset of the type."""
        translator, type, sizes = self._translator, self.type, self._sizes
        (view,) = translator.fresh([self.result])
        if type.strides is None or None in type.strides:
            translator.create(kind, [*operands, *sizes], [view])
            return view
        strides, offset = translator.mixed(type.strides, ()), type.offset or 0
        if kind is Allocate and not offset:
            translator.create(kind, [*operands, *sizes, *strides], [view], strided=True)
            return view
        count = translator.constant(offset + 1)
        for size, stride in zip(sizes, strides):
            reach = translator.binary(MulI, translator.binary(SubI, size, 1), stride)
            count = translator.binary(AddI, count, reach)
        flat = Value(BufferType(view.dtype, (None,), self.space), view.name)
        translator.create(kind, [*operands, count], [flat])
        translator.create(Reinterpret, [flat, offset, *sizes, *strides], [view])
        return view


def alloc(translator: Translator, operation: Operation) -> Sequence[Value]:
    buffer = NewBuffer(translator, operation)
    if buffer.result in translator.variables:
        return translator.fresh(operation.results)  # it lives in a register, and this view is never used
    if buffer.space == GLOBAL:  # such as the stack: each thread has a copy
        return [buffer.in_global(operation, translator.thread_number())]
    return [buffer.on_chip(static_bytes(buffer.type))]


def _get_global(translator: Translator, operation: Operation) -> Sequence[Value]:
    name = operation.attributes["name"]
    symbol = translator.module.symbols.get(name)
    if symbol is None or symbol.name != "memref.global":
        raise InputError(f"there is no memref.global @{name}")
    buffer = NewBuffer(translator, operation)
    if buffer.space != GLOBAL:
        raise InputError("a memref.global outside global memory is not modelled")
    initial, contents = symbol.attributes.get("initial_value"), b""
    if isinstance(initial, Dense):
        dtype, size = dtype_of(buffer.type.element), static_bytes(buffer.type) or 0
        if size > _CONSTANT_SIZE.value:
            raise InputError(_CONSTANT_SIZE.refusal(f"the constant @{name}"))
        elements = initial.elements
        contents = elements if isinstance(elements, bytes) else np.array(elements).astype(dtype.numpy).tobytes()
        contents *= size // len(contents) if contents else 0  # a splat gives one element
    memory = translator.storage.global_bytes(symbol, f"@{name}", translator.site, contents)
    return [buffer.made_by(ByteView, memory, translator.constant(0))]


RULES: dict[str, Rule] = {
    "memref.alloc": alloc,
    "memref.alloca": alloc,
    "memref.get_global": _get_global,
    "memref.dealloc": no_effect,
    "memref.assume_alignment": no_effect,
}
