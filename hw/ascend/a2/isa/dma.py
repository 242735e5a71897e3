"""Moves that keep the order of the elements: load, store and copy."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from tiletick.hw.ascend.a2.costs import shuffles
from tiletick.hw.ascend.a2.costs.vector_unit import SCALAR_HANDSHAKES, Call
from tiletick.hw.ascend.a2.isa import atomics
from tiletick.hw.ascend.a2.isa.base import Context
from tiletick.hw.ascend.a2.isa.operand_rules import partial_overlaps
from tiletick.hw.ascend.a2.isa.operands import BLOCK, Operands, element, touch
from tiletick.hw.ascend.a2.isa.rearrange import VBrc
from tiletick.sim.engine.effects import Effect, Plan
from tiletick.sim.engine.plans import planned, planned_transfer
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute, Mode, OptionalOperand
from tiletick.sim.ir.layout import GLOBAL, Layout, View, layout
from tiletick.sim.ir.program import Touch
from tiletick.sim.machine.instruction import Access, Instruction, access
from tiletick.sim.memory.spreads import Moved, same


class Move(atomics.CombiningTransfer):
    """The two spaces decide what it does, whatever its name."""

    pad_value = OptionalOperand(data=True)
    left_padding_num = OptionalOperand()
    right_padding_num = OptionalOperand()
    init_condition = OptionalOperand()
    pad_mode = Attribute[str | None](None)
    init_out_buffer = Attribute(False)

    def touches(self) -> Sequence[Touch]:
        return [each if each.mode is Mode.READ else each._replace(shaped_like=self.src) for each in super().touches()]

    def handler(self, context: Context) -> Handler:
        pipe = self.route(context.hardware)
        if self.src.space == GLOBAL:
            return _load(self, context, pipe)
        return _store(self, context, pipe) if self.dst.space == GLOBAL else _copy_on_chip(self, context, pipe)


class Load(Move, name="load"):
    pass


class Store(Move, name="store"):
    pass


class Copy(Move, name="copy"):
    in_place = True


def _sized(target: View, shape: tuple[int, ...]) -> View:
    """The library takes the sizes from the source, and so writes past a target that is too short."""
    if target.layout.shape == shape or len(target.shape) != len(shape):
        return target
    return target.window(shape, target.strides)


def _copy(source: View, target: View) -> Effect:
    if source.layout.shape == target.layout.shape:
        return Effect((source,), (target,), same)
    if source.layout.size != target.layout.size:
        raise InputError(f"{source.layout.text} cannot be copied to {target.layout.text}")

    def reshape(x: Any) -> Any:
        return x.reshape(target.shape)

    return Effect((source,), (target,), reshape, Moved(reshape))


def prefill(operands: Operands) -> tuple[list[Access], list[Effect]]:
    """For an op with `init_out_buffer`: the whole of the target's buffer is first set to the pad value."""
    if not operands.get("init_condition", True):
        return [], []
    target = operands.view("dst")
    buffer, dtype = target.allocation, target.dtype
    whole = View(buffer, buffer.address, 0, layout(dtype, ((buffer.size or 0) * 8 // dtype.bits,)))
    return [access(whole, Mode.WRITE)], [Effect([element(operands.get("pad_value", 0), dtype)], [whole], same)]


def _row_tails(source: Layout, rows: View, least: int) -> View | None:
    """The DMA engine fills each burst out to a whole block. The library's scalar fallback does not."""
    shape, strides, width = rows.shape, rows.strides, rows.dtype.bits // 8
    if rows.space != "UB" or not width or not shape or not rows.layout.size:
        return None
    if strides[-1] != 1 and shape[-1] > 1:  # every element is a burst
        shape, strides = (*shape, 1), (*strides, 1)
    elif source.strides[-1] != 1 and shape[-1] > 1:
        return None
    if any(count > 1 and stride * width % BLOCK for count, stride in zip(shape[:-1], strides)):
        return None
    count = least + -(rows.address + (shape[-1] + least) * width) % BLOCK // width
    return rows.window((*shape[:-1], count), (*strides[:-1], 1), shape[-1]) if count else None


class _Landing(NamedTuple):
    """The UB or L1 side of a load."""

    target: View
    """Where the data go."""
    timed: View
    """The same, moved to where the DMA engine starts to write."""
    writes: list[Access]
    fills: list[Effect]
    margins: list[View]
    """Those that repeat a row's first element."""
    before: list[Instruction]
    """What the template issues on V first."""
    handshakes: tuple[tuple[str, str], ...]
    """The flags that the template needs for padding."""


def _wide_margin(op: Move, context: Context, rows: View, left: int) -> tuple[View, list[Instruction]]:
    """The DMA engine pads by a block at most. The whole blocks of a wider margin are filled on V, with no flag after.

    Returns what is left for the engine to write, and the instructions on V.
    """
    per_block = BLOCK * 8 // rows.dtype.bits
    if rows.space != "UB" or left <= per_block or rows.strides[-1] != 1:
        return rows, []
    count = left - left % per_block
    margin = rows.window((*rows.shape[:-1], count), rows.strides)
    cost = context.costs.expand(shuffles.broadcast, Call.of([None], [margin], moves_only=True)).cost
    if not margin_matters(op, context):
        return rows, [Instruction(op.name, op.site, "V", cost, hidden=True)]
    fill = Instruction(op.name, op.site, "V", cost, [touch(op, margin, Mode.WRITE)])
    rest = rows.window((*rows.shape[:-1], rows.shape[-1] - count), rows.strides, count)
    return rest, [context.barrier(op.site, "V", hidden=True), fill]


def margin_matters(op: Move, context: Context) -> bool:
    """Not if it has no value, or if a `vbrc` has filled in that value already, as one does before a masked load."""
    if op.pad_mode != "PadValue" or op.init_out_buffer:
        return False
    ops = (other for stream in context.run.launch.kernel.streams for other in stream.body.walk())
    return not any(isinstance(other, VBrc) and other.src is op.pad_value for other in ops)


def _padding_handshakes(op: Move, target: View) -> tuple[tuple[str, str], ...]:
    """The engine cannot pad with 64 bits, so V does it afterwards, or the scalar unit from inside a block."""
    if target.space != "UB" or target.dtype.bits != 64 or op.pad_mode != "PadValue":
        return ()
    ends_in_block = target.shape and (target.address + 8 * target.shape[-1]) % BLOCK
    return (("MTE2", "V"), *(SCALAR_HANDSHAKES if ends_in_block else ()))


def _load(op: Move, context: Context, pipe: str) -> Handler:
    name, site, pad_mode, move = op.name, op.site, op.pad_mode, context.costs.move

    @lru_cache(maxsize=256)
    def landing(form: Layout, *rest: Any) -> _Landing:
        operands = Operands(op, (None, *rest))
        given, left = operands.view("dst"), operands.get("left_padding_num", 0)
        rows = target = _sized(given, form.shape)
        margins = []
        if left > 0:
            step = target.strides[-1]
            # The compiler's target starts after the left padding; one that is wide enough includes it.
            start = 0 if given.shape[-1] >= form.shape[-1] + left else -left * step
            rows = given.window((*form.shape[:-1], left + form.shape[-1]), given.strides, start)
            target = rows.window(form.shape, rows.strides, left * step)
            margins.append(rows.window((*form.shape[:-1], left), rows.strides))
        accesses, effects = prefill(operands) if op.init_out_buffer else ([], [])
        before: list[Instruction] = []
        if form.size:
            by_engine = rows
            if left > 0 and pad_mode != "PadFirstElem":
                by_engine, before = _wide_margin(op, context, rows, left)
            accesses.append(touch(op, by_engine, Mode.WRITE))
            if tails := _row_tails(form, rows, operands.get("right_padding_num", 0)):
                accesses.append(access(tails, Mode.SCRATCH))
                margins.append(tails)
        else:
            margins.clear()
        if pad_mode != "PadFirstElem":
            value = element(operands.get("pad_value", 0), target.dtype)
            effects += [Effect((value,), (margin,), same) for margin in margins]
            margins.clear()
        # In code that is not final, the compiler has yet to pad a load that starts inside a block.
        start = rows.address if op.final or target.space != "UB" else rows.address // BLOCK * BLOCK
        timed = View(target.allocation, start, 0, target.layout)
        return _Landing(target, timed, accesses, effects, margins, before, _padding_handshakes(op, target))

    def make(source: View, *rest: Any) -> Plan:
        target, timed, writes, fills, margins, before, handshakes = landing(source.layout, *rest)
        cost = move(source, timed)
        if handshakes and not cost.handshakes:
            cost = cost._replace(handshakes=handshakes)
        instructions = [*before, Instruction(name, site, pipe, cost, (access(source, Mode.READ), *writes))]
        if not context.run.values:
            return Plan(instructions)
        repeats = [Effect((target.window((*each.shape[:-1], 1), each.strides),), (each,), same) for each in margins]
        return Plan(instructions, [*fills, _copy(source, target), *repeats])

    return planned_transfer(op, (op.src, op.dst), make)._replace(takes_undefined=False)


def _store(op: Move, context: Context, pipe: str) -> Handler:
    own_kind = atomics.atomic_kind(op.atomic_kind)
    by_library = op.final and op.src.space == "UB"

    def make(source: View, target: View, *rest: Any) -> Plan:
        kind, target = rest[-1], _sized(target, source.layout.shape)
        accesses = touch(op, source, Mode.READ), access(target, Mode.ATOMIC if kind else Mode.WRITE)
        cost = context.costs.move(source, target, atomic=bool(kind))
        instructions = [Instruction(op.name, op.site, pipe, cost, accesses)]
        if not context.run.values:
            return Plan(instructions)
        effect = _copy(source, target)
        return Plan(instructions, [atomics.combined(effect, kind) if kind else effect])

    issue = planned_transfer(op, (op.src, op.dst), make).run

    def run(thread: Thread, source: View, target: View, *rest: Any) -> None:
        kind = own_kind or thread.state[atomics.AtomicMode].kind
        if kind and by_library and (finding := atomics.misaligned_source(op, source, has_own_kind=bool(own_kind))):
            thread.run.observe(finding)
            if own_kind:
                return  # the library issues nothing
        issue(thread, source, target, *rest, kind)

    return Handler(run)


def _copy_on_chip(op: Move, context: Context, pipe: str) -> Handler:
    def make(source: View, target: View, *padding: Any) -> Plan:
        effects = []
        if padding and source.shape[:-1] == target.shape[:-1] and source.shape < target.shape:  # on the left
            effects.append(Effect((element(padding[0], target.dtype),), (target,), same))
            data = target.window(source.shape, target.strides, target.shape[-1] - source.shape[-1])
        else:
            data = target = _sized(target, source.shape)
        accesses = touch(op, source, Mode.READ), touch(op, target, Mode.WRITE)
        if source.space == target.space == "UB":
            for finding in partial_overlaps(op, [source], [data], lanewise=source.shape == data.shape):
                context.run.observe(finding)
        instruction = Instruction(op.name, op.site, pipe, context.costs.move(source, data), accesses)
        return Plan([instruction], [*effects, _copy(source, data)])

    return planned(op, make)
