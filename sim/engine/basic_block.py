"""A basic block: a list of Python statements over registers, which is run in one of two ways.

Compiling a statement takes as long as running it some hundred times. So a block begins cold, with a closure for each
statement, and statements of the same text share their code. Once it is hot, it is compiled as one function.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple, Protocol

from tiletick.sim.engine.thread import Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Instruction

Registers = list[Any]
Step = Callable[[Registers, Thread], None]

_RUNS_UNTIL_HOT = 150

# What a malformed op raises from inside its implementation: operands of the wrong rank, shapes that do not match.
FAULTS = (InputError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


class Statement(NamedTuple):
    text: str
    """As in an `Expression`, with `{0}` for the first register read, and `{out}` for all those written.

    It may have several lines, and use `thread`.
    """
    reads: Sequence[int]
    writes: Sequence[int]
    objects: Mapping[str, Any]


class RegisterFile(Protocol):
    """What a block must know of the others, to keep its own values in local variables."""

    constants: Mapping[int, Any]

    def is_shared(self, register: int) -> bool:
        """Whether anything reads it but the later statements of the block that writes it."""


class BasicBlock:
    def __init__(self, file: RegisterFile) -> None:
        self.statements: list[Statement] = []
        self.cycles = 0
        self.next: BasicBlock | None = None
        self.choose_next: Callable[[Registers, Thread], BasicBlock] | None = None
        """Given if there is a choice."""
        self.sites: list[Site] = []
        """Of its instructions."""
        self.fixed: list[Instruction] | None = None
        """What the last statement issues, if it does nothing else."""
        self.run: Step = self._run_cold
        self.runs = 0
        """Only those while it is cold are counted."""
        self._file = file
        self._ops: list[Op] = []
        self._steps: list[Step] = []

    def add(self, op: Op, statement: Statement) -> None:
        self.statements.append(statement)
        self._ops.append(op)
        self.fixed = None

    def inputs(self) -> set[int]:
        """The registers that it reads before it writes them."""
        read: set[int] = set()
        for statement in reversed(self.statements):
            read.difference_update(statement.writes)
            read.update(statement.reads)
        return read

    def _run_cold(self, registers: Registers, thread: Thread) -> None:
        self.runs += 1
        if self.runs > _RUNS_UNTIL_HOT * thread.run.settings.patience:
            self.run = self._compiled()
            self.run(registers, thread)
            return
        if not self._steps:
            self._steps = [
                _closure_maker(text, len(reads), len(writes), *objects)(*reads, *writes, *objects.values())
                for text, reads, writes, objects in self.statements
            ]
        try:
            for step in self._steps:
                step(registers, thread)
        except FAULTS as error:
            raise placed(error, self._ops[self._steps.index(step)]) from error

    def _compiled(self) -> Step:
        constants = self._file.constants
        namespace: dict[str, Any] = {"FAULTS": FAULTS}
        names: dict[int, str] = {}
        lines: list[str] = []
        op_of_line: list[Op] = []

        def name_of(thing: Any) -> str:
            namespace[name := f"k{len(namespace)}"] = thing
            return name

        for op, (text, reads, writes, objects) in zip(self._ops, self.statements):
            for register in reads:
                if register in names:
                    continue
                if register in constants:
                    names[register] = name_of(constants[register])
                else:
                    names[register] = f"v{register}"
                    lines.append(f"v{register} = registers[{register}]")
            operands = [names[register] for register in reads]
            names.update((register, f"v{register}") for register in writes)
            out = ", ".join(names[register] for register in writes)
            named = {key: name_of(thing) for key, thing in objects.items()}
            lines += text.format(*operands, out=out, **named).splitlines()
            lines += [f"registers[{register}] = v{register}" for register in writes if self._file.is_shared(register)]
            op_of_line += [op] * (len(lines) - len(op_of_line))
        namespace["placed"] = lambda error, line: placed(error, op_of_line[line - _LINES_BEFORE_BODY - 1])
        exec(_code(_HOT.format(body="\n        ".join(lines) or "pass")), namespace)
        step: Step = namespace["step"]
        return step


_HOT = """\
def step(registers, thread):
    try:
        {body}
    except FAULTS as error:
        raise placed(error, error.__traceback__.tb_lineno) from error
"""
_LINES_BEFORE_BODY = 2

_COLD = """\
def make({parameters}):
    def step(registers, thread):
        {body}
    return step
"""


@lru_cache(maxsize=256)
def _code(source: str) -> CodeType:
    """A kernel that is launched again gives the same source."""
    return compile(source, "<basic block>", "exec")


@lru_cache(maxsize=1024)
def _closure_maker(text: str, reads: int, writes: int, *names: str) -> Callable[..., Step]:
    """From the numbers of a statement's registers and its objects, to a closure that runs it."""
    numbers = [f"r{position}" for position in range(reads + writes)]
    places = [f"registers[{number}]" for number in numbers]
    body = text.format(*places[:reads], out=", ".join(places[reads:]), **{name: name for name in names})
    namespace: dict[str, Callable[..., Step]] = {}
    exec(_COLD.format(parameters=", ".join([*numbers, *names]), body=body.replace("\n", "\n        ")), namespace)
    return namespace["make"]


def placed(error: Exception, op: Op) -> InputError:
    """One of the `FAULTS`, as an error at the op's line."""
    if isinstance(error, InputError):
        return error.at(op.site)
    ours = "If they are right, the fault is ours, and TILETICK_DEBUG=1 shows where"
    return InputError(f"`{op.name}` cannot run on these operands ({type(error).__name__}: {error}). {ours}", op.site)
