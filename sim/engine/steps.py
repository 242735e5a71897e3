"""The statements that ops and control flow become."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from tiletick.sim.engine.basic_block import Registers, Statement
from tiletick.sim.engine.recorder import Recorder
from tiletick.sim.engine.thread import Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.limits import INSTRUCTIONS, OPEN_LOOP
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arithmetic import ArithOp, Select
from tiletick.sim.ir.expressions import Expression, placeholders
from tiletick.sim.ir.layout import View, layout
from tiletick.sim.ir.positions import BlockCount, BlockIndex, PositionOp, SubCount, SubIndex
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.views import Resolve, ViewOp
from tiletick.sim.machine.instruction import Instruction
from tiletick.sim.memory.buffer import locate
from tiletick.sim.timeline.findings import Finding, Label

T = TypeVar("T")

_ENDLESS = "this loop, which may never end,"


def pure(
    op: ArithOp | ViewOp, expression: Expression, sources: Sequence[int], target: int, doubtful: Sequence[int]
) -> Statement:
    """`doubtful` are the positions of the operands that may be undefined."""
    text, objects = f"{{out}} = {expression.text}", expression.objects
    if isinstance(op, ArithOp) and (op.divides or doubtful):
        careful = f"{{out}} = {{careful}}(thread, {placeholders(0, len(sources))})"
        lines = ["try:", f"    {text}", "except ZeroDivisionError:", f"    {careful}"] if op.divides else [text]
        if doubtful:
            is_undefined = " or ".join(f"type({{{position}}}) is {{Undefined}}" for position in doubtful)
            lines = [f"if {is_undefined}:", f"    {careful}", "else:", *(f"    {line}" for line in lines)]
        text = "\n".join(lines)
        carefully = partial(_carefully, op, expression.function(len(sources)), bool(doubtful))
        objects = {**objects, "careful": carefully, "Undefined": Undefined}
    return Statement(text, sources, (target,), objects)


def _carefully(op: ArithOp, function: Callable[..., Any], is_loaded: bool, thread: Thread, *operands: Any) -> Any:
    """The result of an op that has an undefined operand, or divides by zero."""
    origin = 0
    if Undefined in map(type, operands):
        used = operands
        if isinstance(op, Select) and type(operands[0]) is not Undefined:
            used = (operands[1] if operands[0] else operands[2],)
        origin = thread.run.undefined.derived(op, used)
    try:
        result = function(*(operand.value if type(operand) is Undefined else operand for operand in operands))
    except ZeroDivisionError:
        result = 0
        if not origin and (thread.values or not is_loaded):
            message = "division by zero; the run goes on with the result 0"
            thread.run.observe(Finding("arithmetic", "warning", message, [Label(op.site)]))
    return Undefined(result, origin) if origin else result


def call(run: Callable[..., Any], sources: Sequence[int], targets: Sequence[int]) -> Statement:
    """Of a function that takes the thread and the sources."""
    text = f"{{run}}(thread, {placeholders(0, len(sources))})"
    return Statement(f"{{out}} = {text}" if targets else text, sources, targets, {"run": run})


def issue(instructions: Sequence[Instruction]) -> Statement:
    return Statement("thread.batch += {instructions}", (), (), {"instructions": instructions})


def issue_chosen(choose: Callable[[Any], Instruction], source: int) -> Statement:
    return Statement("thread.batch.append({choose}({0}))", (source,), (), {"choose": choose})


_POSITIONS: dict[type[Op], Callable[[Thread], int]] = {
    BlockIndex: lambda thread: thread.block,
    BlockCount: lambda thread: thread.run.launch.blocks,
    SubIndex: lambda thread: thread.copy,
    SubCount: lambda thread: thread.copies,
}


def position(op: PositionOp | Resolve) -> Callable[..., Any]:
    """For the ops that ask about the thread or its launch."""

    def resolve(thread: Thread, pointer: int, *sizes: int) -> View:
        buffer, byte = locate(pointer, thread.run.launch.buffers, op.site)
        return View(buffer.allocation, byte, 0, layout(op.results[0].dtype, sizes))

    return resolve if isinstance(op, Resolve) else _POSITIONS[type(op)]


def require_defined(source: int, target: int, use: str, site: Site) -> Statement:
    text = "{out} = thread.run.undefined.used({0}, {use}, {site}) if type({0}) is {Undefined} else {0}"
    return Statement(text, (source,), (target,), {"use": use, "site": site, "Undefined": Undefined})


def move(sources: Sequence[int], targets: Sequence[int]) -> Statement:
    return Statement(f"{{out}} = {placeholders(0, len(sources))}", sources, targets, {})


def assign(target: int, constant: Any) -> Statement:
    return Statement("{out} = {constant}", (), (target,), {"constant": constant})


# A loop's state is the iteration around it, and its own numbered indices.


def enter_for(site: Site, bounds: Sequence[int], state: int, sample: Callable[..., Any]) -> Statement:
    """`sample` takes the indices, the registers and the thread. It gives the number and the index of each to run."""

    def enter(registers: Registers, thread: Thread, first: int, last: int, by: int) -> tuple[int, Any]:
        if by <= 0 and first < last:
            raise InputError(f"the loop's step is {by}, so it would never end")
        if last - first > max(by, 1) * (limit := thread.run.settings.max_instructions):
            raise InputError(INSTRUCTIONS.refusal(f"a loop of {(last - first) // by:,} iterations", limit))
        indices = range(first, last, max(by, 1))
        thread.loops[site] = len(indices), thread.steps
        return thread.iteration, sample(indices, registers, thread)

    return Statement("{out} = {enter}(registers, thread, {0}, {1}, {2})", bounds, (state,), {"enter": enter})


def programs(indices: range, registers: Registers, thread: Thread) -> Iterator[tuple[int, int]]:
    return thread.programs(indices)


def require_progress(carried: Sequence[int], last: int) -> Statement:
    def compare(thread: Thread, before: Any, *values: Any) -> Any:
        if values == before:
            raise InputError("this loop never ends: an iteration changes nothing that its condition depends on")
        return values

    return call(compare, (last, *carried), (last,))


def enter_while(state: int, site: Site) -> Statement:
    limit = OPEN_LOOP.value

    def indices() -> Iterator[int]:
        yield from range(limit)
        raise InputError(OPEN_LOOP.refusal(_ENDLESS), site)

    return call(lambda thread: (thread.iteration, enumerate(indices())), (), (state,))


def count_turn(turns: int) -> Statement:
    """For a branch that may go back."""
    limit = OPEN_LOOP.value

    def count(thread: Thread, so_far: int) -> int:
        if so_far >= limit:
            raise InputError(OPEN_LOOP.refusal(_ENDLESS))
        return so_far + 1

    return call(count, (turns,), (turns,))


def leave_loop(state: int) -> Statement:
    return Statement("thread.iteration = {0}[0]", (state,), (), {})


def next_iteration(
    recorder: Recorder, site: Site, state: int, index: int, body: T, after: T
) -> Callable[[Registers, Thread], T]:
    loop, iterations = recorder.loops[site], recorder.iterations

    def leave(registers: Registers, thread: Thread) -> T:
        parent, indices = registers[state]
        for number, registers[index] in indices:
            thread.iteration = len(iterations) // 3
            iterations.fromlist([parent, loop, number])
            return body
        thread.iteration = parent
        return after

    return leave
