"""The closures that the executor strings together. They are the innermost loop, hence the cases by operand count."""

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, TypeVar

from tiletick.sim.engine.recorder import Recorder
from tiletick.sim.engine.thread import Thread
from tiletick.sim.engine.undefined import Undefined
from tiletick.sim.io.limits import INSTRUCTIONS, OPEN_LOOP
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arithmetic import ArithOp, Select
from tiletick.sim.ir.layout import View, layout
from tiletick.sim.ir.positions import BlockCount, BlockIndex, PositionOp, SubCount, SubIndex
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.views import Resolve, ViewOp
from tiletick.sim.machine.instruction import Instruction
from tiletick.sim.memory.buffer import locate
from tiletick.sim.timeline.findings import Finding, Label

Registers = list[Any]
Step = Callable[[Registers, Thread], None]
T = TypeVar("T")

_ENDLESS = "this loop, which may never end,"


def _getter(sources: Sequence[int]) -> Callable[[Registers], Sequence[Any]]:
    if len(sources) > 1:
        return itemgetter(*sources)
    return itemgetter(slice(sources[0], sources[0] + 1) if sources else slice(0))


def pure(
    op: ArithOp | ViewOp, function: Callable[..., Any], sources: Sequence[int], target: int, may_be_undefined: bool
) -> Step:
    operands = _getter(sources)
    a, b = sources[0], sources[-1]

    def select(registers: Registers, thread: Thread) -> None:
        registers[target] = registers[sources[1] if registers[a] else b]

    def unary(registers: Registers, thread: Thread) -> None:
        registers[target] = function(registers[a])

    def binary(registers: Registers, thread: Thread) -> None:
        registers[target] = function(registers[a], registers[b])

    def general(registers: Registers, thread: Thread) -> None:
        registers[target] = function(*operands(registers))

    def careful(registers: Registers, thread: Thread) -> None:
        values, origin = operands(registers), 0
        if may_be_undefined and isinstance(op, ArithOp) and Undefined in map(type, values):
            used = values
            if isinstance(op, Select) and type(values[0]) is not Undefined:
                used = [values[1] if values[0] else values[2]]
            origin = thread.run.undefined.derived(op, used)
            values = [value.value if type(value) is Undefined else value for value in values]
        try:
            result = function(*values)
        except ZeroDivisionError:
            result = 0
            if not origin and (thread.values or not may_be_undefined):
                message = "division by zero; the run goes on with the result 0"
                thread.run.observe(Finding("arithmetic", "warning", message, [Label(op.site)]))
        registers[target] = Undefined(result, origin) if origin else result

    if may_be_undefined or (isinstance(op, ArithOp) and op.divides):
        return careful
    return select if isinstance(op, Select) else {1: unary, 2: binary}.get(len(sources), general)


def call(run: Callable[..., Any], sources: Sequence[int], targets: Sequence[int]) -> Step:
    operands = _getter(sources)
    a, b, *_ = *sources, 0, 0

    def bare(registers: Registers, thread: Thread) -> None:
        run(thread)

    def unary(registers: Registers, thread: Thread) -> None:
        run(thread, registers[a])

    def binary(registers: Registers, thread: Thread) -> None:
        run(thread, registers[a], registers[b])

    def without_results(registers: Registers, thread: Thread) -> None:
        run(thread, *operands(registers))

    def with_result(registers: Registers, thread: Thread) -> None:
        registers[targets[0]] = run(thread, *operands(registers))

    def with_results(registers: Registers, thread: Thread) -> None:
        for target, result in zip(targets, run(thread, *operands(registers))):
            registers[target] = result

    if targets:
        return with_results if len(targets) > 1 else with_result
    return {0: bare, 1: unary, 2: binary}.get(len(sources), without_results)


def issue(instructions: Sequence[Instruction]) -> Step:
    def step(registers: Registers, thread: Thread) -> None:
        thread.batch += instructions

    return step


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


def require_defined(source: int, target: int, use: str, site: Site) -> Step:
    def step(registers: Registers, thread: Thread) -> None:
        value = registers[source]
        registers[target] = thread.run.undefined.used(value, use, site) if type(value) is Undefined else value

    return step


def move(sources: Sequence[int], targets: Sequence[int]) -> Step:
    operands = _getter(sources)

    def step(registers: Registers, thread: Thread) -> None:
        for target, value in zip(targets, operands(registers)):
            registers[target] = value

    return step


# A loop's state is the iteration around it, and its own numbered indices.


def enter_for(site: Site, lower: int, upper: int, stride: int, state: int, sample: Callable[..., Any] | None) -> Step:
    def step(registers: Registers, thread: Thread) -> None:
        first, last, by = registers[lower], registers[upper], registers[stride]
        if by <= 0 and first < last:
            raise InputError(f"the loop's step is {by}, so it would never end")
        if last - first > max(by, 1) * (limit := thread.run.settings.max_instructions):
            raise InputError(INSTRUCTIONS.refusal(f"a loop of {(last - first) // by:,} iterations", limit))
        indices = range(first, last, max(by, 1))
        thread.loops[site] = len(indices), thread.steps
        registers[state] = thread.iteration, sample(indices, registers, thread) if sample else enumerate(indices)

    return step


def programs(indices: range, registers: Registers, thread: Thread) -> Iterator[tuple[int, int]]:
    return thread.programs(indices)


def require_progress(carried: Sequence[int], last: int) -> Step:
    def step(registers: Registers, thread: Thread) -> None:
        values = [registers[register] for register in carried]
        if values == registers[last]:
            raise InputError("this loop never ends: an iteration changes nothing that its condition depends on")
        registers[last] = values

    return step


def enter_while(state: int, site: Site) -> Step:
    limit = OPEN_LOOP.value

    def indices() -> Iterator[int]:
        yield from range(limit)
        raise InputError(OPEN_LOOP.refusal(_ENDLESS), site)

    def step(registers: Registers, thread: Thread) -> None:
        registers[state] = thread.iteration, enumerate(indices())

    return step


def reset(turns: int) -> Step:
    def step(registers: Registers, thread: Thread) -> None:
        registers[turns] = 0

    return step


def count_turn(turns: int) -> Step:
    """For a branch that may go back."""
    limit = OPEN_LOOP.value

    def step(registers: Registers, thread: Thread) -> None:
        registers[turns] += 1
        if registers[turns] > limit:
            raise InputError(OPEN_LOOP.refusal(_ENDLESS))

    return step


def leave_loop(state: int) -> Step:
    def step(registers: Registers, thread: Thread) -> None:
        thread.iteration = registers[state][0]

    return step


def next_iteration(
    recorder: Recorder, site: Site, state: int, index: int, body: T, after: T
) -> Callable[[Registers, Thread], T]:
    loop, iterations = recorder.loops[site], recorder.iterations

    def leave(registers: Registers, thread: Thread) -> T:
        parent, indices = registers[state]
        for number, registers[index] in indices:
            thread.iteration = len(iterations) // 3
            iterations.extend((parent, loop, number))
            return body
        thread.iteration = parent
        return after

    return leave
