"""The operations that make a buffer: at given addresses, at addresses of our choosing, or in the workspace."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from math import prod

import numpy as np

from tiletick.frontends.hivm.placement import CUBE, yielded
from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.tree import Dense, Operation, ShapedType
from tiletick.frontends.mlir.translation.control import no_effect
from tiletick.frontends.mlir.translation.storage import Request
from tiletick.frontends.mlir.translation.translator import Builder, Rule, dtype_of, memref_type
from tiletick.sim.dtypes import I64
from tiletick.sim.io.limits import BUFFER_SIZE
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.sizes import round_up

MAX_SLOTS = 64
_CONSTANT_SIZE = BUFFER_SIZE.part(1024)
_UNKNOWN_SLICE = 1 << 22  # bytes of global memory for each block's copy of a buffer whose size is dynamic
_CORES_IN_A_BLOCK = 3
_CACHE_LINE = 64
_LOOPS = ("scf.for", "scf.while")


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


def _known(value: tree.Value) -> list[int]:
    """The constants that an integer can be, as far as selects and casts show."""
    found, work, seen = [], [value], set()
    while work:
        owner = work.pop().owner
        if owner is None or owner in seen:
            continue
        seen.add(owner)
        if owner.name == "arith.constant" and isinstance(owner.attributes.get("value"), int):
            found.append(owner.attributes["value"])
        work += (*owner.group("true_value"), *owner.group("false_value"), *owner.group("in"))
    return found


def _iteration(builder: Builder, operation: Operation) -> Value | None:
    """The number that picks the slot of a multi-buffer.

    Releases 1.x flatten the iteration numbers of the enclosing loops. Release 2.1.0, whose sync passes leave a
    `multi_buffer_counter`, counts how often the innermost loop's body has run, also that of an `scf.while`.
    As in the compiler, a loop that yields the buffer counts only if there is no loop around it.
    """
    counted = builder.source.counts_iterations
    value, outer = operation.results[0], list(builder.enclosing)
    while outer and outer[-1].operation.name != "func.func":
        around = outer[-1].operation
        positions = [values.index(value) for values in yielded(around) if value in values]
        if positions and positions[0] < len(around.results):
            value = around.results[positions[0]]
        elif outer[-1].loop or (counted and around.name in _LOOPS):
            break
        outer.pop()
    if counted:
        loops = [around for around, _ in (*builder.enclosing, *outer) if around.name in _LOOPS]
        return builder.count_runs(builder.first_ops[loops[-1]]) if loops else None
    number = None
    for loop in [loop for _, loop in outer if loop] or [loop for _, loop in builder.enclosing if loop]:
        index, lower, upper, step = map(builder.as_index, loop)
        own = builder.compute("floordivsi", builder.compute("subi", index, lower), step)
        if number is not None:
            trips = builder.compute("ceildivsi", builder.compute("subi", upper, lower), step)
            own = builder.compute("addi", builder.compute("muli", number, trips), own)
        number = own
    return number


def _rotate(builder: Builder, operation: Operation, slots: Sequence[Value]) -> Value:
    """The slot of a multi-buffer that this iteration uses."""
    if not 1 <= len(slots) <= MAX_SLOTS:
        raise InputError(f"{operation.name} needs from 1 to {MAX_SLOTS} addresses")
    iteration = _iteration(builder, operation) if len(slots) > 1 else None
    chosen = slots[0]
    if iteration is not None:
        turn = builder.compute("mod", iteration, builder.constant(len(slots)))
        for number, slot in enumerate(slots[1:], 1):
            chosen = builder.compute(
                "select", builder.equals(turn, number), slot, chosen, result=Value(slot.type, slot.name)
            )
    return chosen


def _sizes(builder: Builder, operation: Operation, group: str) -> list[Value]:
    return builder.mixed(memref_type(operation.results[0]).shape, builder.group(operation, group))


def _laid_out(builder: Builder, operation: Operation, name: str, *operands: Value, sizes: Sequence[Value]) -> Value:
    """Make the result with the op `name`, then give it the strides and offset of its type."""
    type = memref_type(operation.results[0])
    (result,) = builder.fresh(operation.results)
    if type.strides is None or None in type.strides:
        return builder.compute(name, *operands, *sizes, result=result)
    strides = builder.mixed(type.strides, ())
    if name == "allocate" and not type.offset:
        return builder.compute(name, *operands, *sizes, *strides, result=result, strided=True)
    count = builder.constant((type.offset or 0) + 1)
    for size, stride in zip(sizes, strides):
        reach = builder.compute("muli", builder.compute("subi", size, builder.constant(1)), stride)
        count = builder.compute("addi", count, reach)
    flat = Value(BufferType(result.dtype, (None,), result.space or GLOBAL), result.name)
    builder.compute(name, *operands, count, result=flat)
    return builder.compute("reinterpret", flat, builder.constant(type.offset or 0), *sizes, *strides, result=result)


def _pointer_cast(builder: Builder, operation: Operation) -> list[Value]:
    sizes = _sizes(builder, operation, "dynamicSizes")
    space = builder.source.spaces.of(operation.results[0])
    slots = []
    for address in operation.group("addrs"):
        operands, name = [builder.as_index(builder.value(address))], "allocate"
        if space != GLOBAL:
            size = static_bytes(memref_type(operation.results[0]))
            builder.storage.taken.setdefault(space, set()).update((start, size) for start in _known(address))
        elif _known(address):
            name = "byte_view"
            operands.insert(0, builder.storage.global_bytes("absolute", "global memory", builder.site, b""))
        else:
            name = "resolve"
        slots.append(_laid_out(builder, operation, name, *operands, sizes=sizes))
    return [_rotate(builder, operation, slots)]


def _in_global(builder: Builder, operation: Operation, key: Hashable, copy: Value, sizes: Sequence[Value]) -> Value:
    """The `copy`th of a row of such buffers, in global memory that no argument names."""
    result = operation.results[0]
    size = static_bytes(memref_type(result)) or _UNKNOWN_SLICE
    shift = builder.compute("muli", copy, builder.constant(round_up(size, _CACHE_LINE)))
    memory = builder.storage.global_bytes(key, result.name, builder.site)
    return _laid_out(builder, operation, "byte_view", memory, shift, sizes=sizes)


def _alloc(builder: Builder, operation: Operation) -> list[Value]:
    (result,) = operation.results
    type, sizes = memref_type(result), _sizes(builder, operation, "dynamicSizes")
    space = builder.source.spaces.of(result)
    if result in builder.variables:
        return builder.fresh([result])  # it lives in a register, and this view is never used
    if space == GLOBAL:  # also the scalar unit's stack: each core has a copy
        first = builder.compute("muli", builder.compute("block_index"), builder.constant(_CORES_IN_A_BLOCK))
        own = builder.constant(_CORES_IN_A_BLOCK - 1) if builder.core == CUBE else builder.compute("sub_index")
        return [_in_global(builder, operation, operation, builder.compute("addi", first, own), sizes)]
    marks = builder.source.marks.get(result, {})
    size = static_bytes(type) if None not in type.shape else marks.get("buffer_size_in_byte")
    slots = []
    for _ in range(min(marks.get("hivm.multi_buffer", 1), MAX_SLOTS + 1)):
        request = Request(space, size and int(size), Value(I64))
        builder.storage.on_chip.append(request)
        slots.append(_laid_out(builder, operation, "allocate", request.address, sizes=sizes))
    return [_rotate(builder, operation, slots)]


def _workspace_per_block(builder: Builder) -> int:
    declared = builder.source.host_constant("workspace_shape")
    if declared is not None:
        return declared
    ends = [
        max(_known(offset), default=0) + (static_bytes(memref_type(operation.results[0])) or _UNKNOWN_SLICE)
        for operation in builder.source.operations
        if operation.name == "memref_ext.alloc_workspace"
        for offset in operation.group("offset")
    ]
    return max(ends, default=0)


def _alloc_workspace(builder: Builder, operation: Operation) -> list[Value]:
    sizes, block = _sizes(builder, operation, "dynamicSize"), builder.compute("block_index")
    if not operation.group("offset"):
        # Not planned yet. The two halves of a MIX kernel name the same buffers in the same order.
        key = ("workspace", builder.storage.advance(("workspace", builder.core)))
        return [_in_global(builder, operation, key, block, sizes)]
    given = builder.group(operation, "workspaceArg")
    workspace = given[0] if given else builder.storage.global_bytes("workspace", "workspace", builder.site)
    start = builder.compute("muli", block, builder.constant(_workspace_per_block(builder)))
    shift = builder.compute("addi", start, _rotate(builder, operation, builder.group(operation, "offset")))
    return [_laid_out(builder, operation, "byte_view", workspace, shift, sizes=sizes)]


def _create_lock(builder: Builder, operation: Operation) -> list[Value]:
    given = builder.group(operation, "lockArg")
    locks = given[0] if given else builder.storage.global_bytes("locks", "sync_block_lock", builder.site, b"")
    shift = builder.storage.advance(("locks", builder.core), static_bytes(memref_type(operation.results[0])) or 8)
    sizes = _sizes(builder, operation, "dynamicSizes")
    return [_laid_out(builder, operation, "byte_view", locks, builder.constant(shift), sizes=sizes)]


def _get_global(builder: Builder, operation: Operation) -> list[Value]:
    name, type = operation.attributes["name"], memref_type(operation.results[0])
    symbol = builder.source.module.symbols.get(name)
    if symbol is None or symbol.name != "memref.global":
        raise InputError(f"there is no memref.global @{name}")
    if builder.source.spaces.of(operation.results[0]) != GLOBAL:
        raise InputError("a memref.global outside global memory is not modelled")
    initial, contents = symbol.attributes.get("initial_value"), b""
    if isinstance(initial, Dense):
        dtype, size = dtype_of(type.element), static_bytes(type) or 0
        if size > _CONSTANT_SIZE.value:
            raise InputError(_CONSTANT_SIZE.refusal(f"the constant @{name}"))
        elements = initial.elements
        contents = elements if isinstance(elements, bytes) else np.array(elements).astype(dtype.numpy).tobytes()
        contents *= size // len(contents) if contents else 0  # a splat gives one element
    memory = builder.storage.global_bytes(symbol, f"@{name}", builder.site, contents)
    sizes = _sizes(builder, operation, "dynamicSizes")
    return [_laid_out(builder, operation, "byte_view", memory, builder.constant(0), sizes=sizes)]


RULES: dict[str, Rule] = {
    "hivm.hir.pointer_cast": _pointer_cast,
    "hivm.hir.create_sync_block_lock": _create_lock,
    "memref.alloc": _alloc,
    "memref.alloca": _alloc,
    "memref.get_global": _get_global,
    "memref_ext.alloc_workspace": _alloc_workspace,
    "memref.dealloc": no_effect,
    "memref.assume_alignment": no_effect,
}
