"""The changing state of a launch, and of each run of a stream within it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import numpy as np
import simpy

from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.recorder import Recorder
from tiletick.sim.engine.settings import Settings
from tiletick.sim.engine.sync import Rendezvous, Semaphore
from tiletick.sim.engine.undefined import Undefined, UndefinedTracker
from tiletick.sim.engine.watchdog import Watchdog
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.control import ForOp
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View, space_of
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import Value
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.machine.instruction import Cost, Instruction, Kind
from tiletick.sim.memory.contents import Memory
from tiletick.sim.timeline.findings import Finding

MAX_PRINTED = 10_000
_CHECKPOINT_STEPS = 1 << 14


T = TypeVar("T")


class TargetState(dict[type[Any], Any]):
    """What a target remembers: one object of each of its own classes. A missing one is made without arguments."""

    def __missing__(self, kind: type[T]) -> T:
        state = self[kind] = kind()
        return state

    if TYPE_CHECKING:

        def __getitem__(self, kind: type[T]) -> T: ...


class Run:
    """One launch in progress."""

    def __init__(self, launch: Launch, settings: Settings, hardware: Hardware) -> None:
        self.launch = launch
        self.settings = settings
        self.values = settings.values
        self.env = simpy.Environment()
        self.recorder = Recorder(hardware)
        self.undefined = launch.tracker or UndefinedTracker()
        self.numbering = launch.tracker if isinstance(launch.tracker, NumberingTracker) else None
        self.observed: dict[tuple[str, Site], Finding] = {}
        self.unchecked: dict[str, None] = {}
        self.printed: list[str] = []
        self.steps = 0
        """Instructions and basic blocks executed. The second bounds a loop that issues nothing."""
        self._next_checkpoint = 0
        self._watch = Watchdog(launch, self.recorder, settings.max_instructions)
        self._refusal: InputError | None = None
        self.sampled_loops: dict[ForOp, Mapping[Value, Value]] = {}
        """A persistent kernel's outer loop, if it may be sampled, with the fixed amount by which each integer grows."""
        self.waves: Callable[[Thread, int], Iterator[int]] | None = None
        """Given if that loop, or a folded grid's, may be sampled: which of so many iterations a thread runs."""
        self.shared = TargetState()
        """The target's own, for all threads: cross-core flags, locks."""
        self.primitives: list[Semaphore | Rendezvous] = []
        """Those that threads share. The target lists them here, so that what is left in them is reported."""

    def count(self, thread: "Thread", steps: int) -> None:
        thread.steps += steps
        self.steps += steps
        if self.steps > self._next_checkpoint:
            # Other threads may run before SimPy passes the error on, so they are stopped too.
            if self._refusal:
                raise self._refusal
            try:
                self._watch.require_end(thread, self.steps, may_skip=bool(self.sampled_loops))
            except InputError as error:
                self._refusal = error
                raise
            self._next_checkpoint = min(self.steps + _CHECKPOINT_STEPS, self.settings.max_instructions)
            if self.settings.progress:
                self.settings.progress(*self.recorder.progress(), self.steps)

    def observe(self, finding: Finding) -> None:
        """Report something that only execution can see. Repeats at one place are counted."""
        first = self.observed.setdefault((finding.kind, finding.labels[0].site), finding)
        first.count += first is not finding

    def unmodelled(self, what: str, site: Site) -> None:
        self.unchecked[f"{site}: {what}"] = None

    def print(self, text: str) -> None:
        if len(self.printed) <= MAX_PRINTED:
            self.printed.append(text if len(self.printed) < MAX_PRINTED else "(further output is left out)")


class Thread:
    """One block's run of one stream."""

    def __init__(self, run: Run, index: int, block: int, copy: int, copies: int, memories: Mapping[MemoryId, Memory]):
        self.run = run
        self.index = index
        self.block, self.copy, self.copies = block, copy, copies
        self.program = block
        """The number of the program that it is running. Only in a folded launch does it differ from the block's."""
        self.memories = memories
        self.values = run.values
        self.numbering = run.numbering
        self.timed = index >= 0
        """False for a block that a sampled launch runs for its values alone. Its instructions are dropped."""
        self.batch: list[Instruction] = []
        """Issued by ops, and not yet taken by the dispatcher."""
        self.late: list[Any] = []
        """The late part of each instruction in the batch that has one, in order."""
        self.scalar_cycles = 0
        """Scalar work that the dispatcher has yet to spend."""
        self.iteration = -1
        self.steps = 0
        self.loops: dict[Site, tuple[int, int]] = {}
        """Each counted loop's trips, and the thread's steps when it was entered."""
        self.state = TargetState()
        """The target's own: control registers, caches."""

    @property
    def program_name(self) -> str:
        folding = self.run.launch.folding
        return folding.program_name(self.program) if folding else f"block {self.block}"

    def programs(self, numbers: range) -> Iterator[tuple[int, int]]:
        """The iterations of a folded launch's loop over programs: the wave and the number of each that is run."""
        folding = self.run.launch.folding
        forgets = self.values and folding and not folding.keeps_on_chip
        on_chip = [memory for key, memory in self.memories.items() if space_of(key) != GLOBAL]
        if self.run.waves:
            self.loops.clear()  # this loop's length does not foretell the run's
        for wave in self.run.waves(self, len(numbers)) if self.run.waves else range(len(numbers)):
            self.program = numbers[wave]
            for memory in on_chip if forgets else ():
                memory.forget()  # no program may count on what the one before it left
            yield wave, self.program

    def issued(self) -> list[Instruction]:
        """The batch, with the late parts put into copies of the instructions."""
        parts = iter(self.late)
        return [each.completed(next(parts)) if each.late else each for each in self.batch]

    def drop_batch(self) -> None:
        self.batch.clear()
        self.late.clear()

    def load(self, view: View, site: Site) -> Any:
        """The one element of a view, as a scalar. It is 0 in a run without values."""
        if not self.values:
            return 0.0 if view.dtype.kind == "float" else 0
        memory = self.memories[view.allocation.memory]
        elements = memory.read_defined(view)
        element = (memory.read(view) if elements is None else elements).item()
        value = float(element) if view.layout.dtype.kind == "float" else int(element)
        if self.numbering:
            return self.numbering.loaded(self, view, value)
        if elements is not None or (origins := memory.origins(view)) is None:
            return value
        return Undefined(value, int(self.run.undefined.attribute(origins, view, site).max()))

    def taint(self, view: View, origins: Any, site: Site) -> None:
        self.memories[view.allocation.memory].taint(view, origins)
        self.run.undefined.stored(view, origins, site)


class Handler(NamedTuple):
    """What a target's op does when a thread reaches it."""

    run: Callable[..., Any]
    """Takes the thread and the operands, adds to `thread.batch`, and returns the result (a tuple for several)."""
    suspends: bool = False
    """Later ops may see what other threads have done, so they must wait until this one's instructions are issued."""
    takes_undefined: bool = False
    """Its data operands may arrive as `Undefined`. Any other undefined operand is reported as an address."""
    always: Instruction | None = None
    """The one instruction of an op that does nothing else. Neighbours like it are issued in one step."""
    chosen: Callable[[Any], Instruction] | None = None
    """The same for an op whose one operand picks the instruction."""

    def repriced(self, price: Callable[[Instruction], Cost]) -> "Handler":
        """The same, but each instruction that does work costs what `price` says."""
        copies: dict[Instruction, Instruction] = {}

        def run(thread: Thread, *operands: Any) -> Any:
            first = len(thread.batch)
            result = self.run(thread, *operands)
            for position, instruction in enumerate(thread.batch[first:], first):
                if instruction.kind is Kind.WORK:
                    if instruction not in copies:
                        copies[instruction] = replace(instruction, cost=price(instruction))
                    thread.batch[position] = copies[instruction]
            return result

        return self._replace(run=run, always=None, chosen=None)

    def probed(self, probe: Callable[[int, Array], None]) -> "Handler":
        """The same, but afterwards `probe` is shown what its operands hold. Global memory is left out."""

        def run(thread: Thread, *operands: Any) -> Any:
            result = self.run(thread, *operands)
            for operand in operands:
                if isinstance(operand, int | float):
                    probe(thread.block, np.array(operand))
                elif isinstance(operand, View) and operand.space != GLOBAL:
                    probe(thread.block, thread.memories[operand.allocation.memory].read(operand))
            return result

        return self._replace(run=run, chosen=None)

    @classmethod
    def issuing(cls, instruction: Instruction, *, suspends: bool = False) -> "Handler":
        return cls(lambda thread, *operands: thread.batch.append(instruction), suspends, always=instruction)

    @classmethod
    def choosing(cls, make: Callable[[Any], Instruction], *, suspends: bool = False) -> "Handler":
        chosen = lru_cache(64)(make)
        return cls(lambda thread, operand: thread.batch.append(chosen(operand)), suspends, chosen=chosen)


class NumberingTracker(UndefinedTracker, ABC):
    """What the engine asks of `sim.numbering`, which follows every value and not only the undefined ones."""

    @abstractmethod
    def followed(self, op: Op, behaviour: Handler) -> Handler: ...

    @abstractmethod
    def loaded(self, thread: Thread, view: View, value: Any) -> Any: ...

    @abstractmethod
    def apply(self, effect: Any, thread: Thread) -> None:
        """Takes the place of `effects.apply`."""
