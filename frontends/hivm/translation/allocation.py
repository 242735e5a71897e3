"""HIVM's ways to make a buffer: at given addresses, with several slots, or in the workspace."""

from collections.abc import Sequence

from tiletick.frontends.hivm.dialect import HIVM
from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.hivm.placement import yielded
from tiletick.frontends.hivm.translation.translator import StreamTranslator
from tiletick.frontends.mlir.modules import FUNCTION
from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation import allocation
from tiletick.frontends.mlir.translation.allocation import UNKNOWN_SLICE, NewBuffer, static_bytes
from tiletick.frontends.mlir.translation.translator import Rule, memref_type
from tiletick.sim.dtypes import I64
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arith import AddI, CeilDivSI, FloorDivSI, Mod, MulI, SubI
from tiletick.sim.ir.arithmetic import Select
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.positions import BlockIndex
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Allocate, ByteView, Resolve

MAX_SLOTS = 64
_LOOPS = ("scf.for", "scf.while")
_ALLOC_WORKSPACE = "memref_ext.alloc_workspace"


def _known(value: tree.Value) -> list[int]:
    """The constants that an integer can be, as far as selects and casts show."""
    found, work, seen = [], [value], set()
    while work:
        value = work.pop()
        if (number := value.constant) is not None:
            found.append(number)
        elif (owner := value.owner) and owner not in seen:
            seen.add(owner)
            work += (*owner.group("true_value"), *owner.group("false_value"), *owner.group("in"))
    return found


def _iteration(translator: StreamTranslator, operation: Operation) -> Value | None:
    """The number that picks the slot of a multi-buffer.

    Releases 1.x flatten the iteration numbers of the enclosing loops. Release 2.1.0, whose sync passes leave a
    `multi_buffer_counter`, counts how often the innermost loop's body has run, also that of an `scf.while`.
    As in the compiler, a loop that yields the buffer counts only if there is no loop around it.
    """
    counted, binary = translator.source.counts_iterations, translator.binary
    value, outer = operation.results[0], list(translator.enclosing)
    while outer and outer[-1].operation.name != FUNCTION:
        around = outer[-1].operation
        positions = [values.index(value) for values in yielded(around) if value in values]
        if positions and positions[0] < len(around.results):
            value = around.results[positions[0]]
        elif outer[-1].loop or (counted and around.name in _LOOPS):
            break
        outer.pop()
    if counted:
        loops = [around for around, _ in (*translator.enclosing, *outer) if around.name in _LOOPS]
        return translator.count_runs(translator.entry_ops[loops[-1]]) if loops else None
    number = None
    for loop in [loop for _, loop in outer if loop] or [loop for _, loop in translator.enclosing if loop]:
        index, lower, upper, step = map(translator.as_index, loop)
        own = binary(FloorDivSI, binary(SubI, index, lower), step)
        if number is not None:
            trips = binary(CeilDivSI, binary(SubI, upper, lower), step)
            own = binary(AddI, binary(MulI, number, trips), own)
        number = own
    return number


def _rotate(translator: StreamTranslator, operation: Operation, slots: Sequence[Value]) -> Value:
    """The slot of a multi-buffer that this iteration uses."""
    if not 1 <= len(slots) <= MAX_SLOTS:
        raise InputError(f"{operation.name} needs from 1 to {MAX_SLOTS} addresses")
    iteration = _iteration(translator, operation) if len(slots) > 1 else None
    chosen = slots[0]
    if iteration is not None:
        turn = translator.binary(Mod, iteration, len(slots))
        for number, slot in enumerate(slots[1:], 1):
            operands = [translator.equals(turn, number), slot, chosen]
            chosen = translator.create(Select, operands, [Value(slot.type, slot.name)]).result
    return chosen


def _pointer_cast(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    buffer, storage, slots = NewBuffer(translator, operation), translator.storage, []
    for written, value in zip(operation.group("addrs"), translator.group(operation, "addrs")):
        address, known = translator.as_index(value), _known(written)
        if buffer.space != GLOBAL:
            size = static_bytes(buffer.type)
            storage.taken.setdefault(buffer.space, set()).update((start, size) for start in known)
            slots.append(buffer.made_by(Allocate, address))
        elif known:
            memory = storage.global_bytes("absolute", "global memory", translator.site, b"")
            slots.append(buffer.made_by(ByteView, memory, address))
        else:
            slots.append(buffer.made_by(Resolve, address))
    return [_rotate(translator, operation, slots)]


def _alloc(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    """Marks may give an on-chip buffer several slots, or a bound for its dynamic size."""
    buffer = NewBuffer(translator, operation)
    if buffer.space == GLOBAL or buffer.result in translator.variables:
        return allocation.alloc(translator, operation)
    marks = translator.source.marks.get(buffer.result, {})
    size = marks.get("buffer_size_in_byte") if None in buffer.type.shape else static_bytes(buffer.type)
    count = min(marks.get("hivm.multi_buffer", 1), MAX_SLOTS + 1)
    return [_rotate(translator, operation, [buffer.on_chip(size and int(size)) for _ in range(count)])]


def _workspace_per_block(source: KernelSource) -> int:
    declared = source.host_constant("workspace_shape")
    if declared is not None:
        return declared
    ends = [
        max(_known(offset), default=0) + (static_bytes(memref_type(operation.results[0])) or UNKNOWN_SLICE)
        for operation in source.operations
        if operation.name == _ALLOC_WORKSPACE
        for offset in operation.group("offset")
    ]
    return max(ends, default=0)


def _alloc_workspace(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    buffer, storage = NewBuffer(translator, operation, "dynamicSize"), translator.storage
    block, offsets = translator.emit(BlockIndex, (), I64), translator.group(operation, "offset")
    if not offsets:
        # Not planned yet. The two halves of a MIX kernel name the same buffers in the same order.
        return [buffer.in_global(("workspace", storage.advance(("workspace", translator.core))), block)]
    given = translator.group(operation, "workspaceArg")
    workspace = given[0] if given else storage.global_bytes("workspace", "workspace", translator.site)
    start = translator.binary(MulI, block, _workspace_per_block(translator.source))
    shift = translator.binary(AddI, start, _rotate(translator, operation, offsets))
    return [buffer.made_by(ByteView, workspace, shift)]


def _create_lock(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    buffer, storage = NewBuffer(translator, operation), translator.storage
    given = translator.group(operation, "lockArg")
    locks = given[0] if given else storage.global_bytes("locks", "sync_block_lock", translator.site, b"")
    shift = storage.advance(("locks", translator.core), static_bytes(buffer.type) or 8)
    return [buffer.made_by(ByteView, locks, translator.constant(shift))]


RULES: dict[str, Rule] = {
    HIVM + "pointer_cast": _pointer_cast,
    HIVM + "create_sync_block_lock": _create_lock,
    "memref.alloc": _alloc,
    "memref.alloca": _alloc,
    _ALLOC_WORKSPACE: _alloc_workspace,
}
