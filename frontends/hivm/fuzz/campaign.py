"""Tests the vendor compiler's AutoSync on random kernels, and shrinks those that it gets wrong."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tiletick.frontends.hivm.fuzz.compiler import Compiler, CompilerRun, Symptom
from tiletick.frontends.hivm.fuzz.generate import generate
from tiletick.frontends.hivm.fuzz.kernels import Body, Buffer, DataOp, render
from tiletick.frontends.hivm.fuzz.shrink import shrink
from tiletick.sim.io.source import InputError, Site

_FAILING = ("fault", "crash", "hang")
_MOST_REFUSED = 0.1
"""The share of kernels that a sound compiler may refuse, as when it runs out of event ids."""
_BATCH = 25
"""Kernels in one call of the compiler."""
_SHRINK_SECONDS = 30
"""For each failure. The campaign's time limit can be overrun by this much."""
_SMALLEST: Body = (Buffer("%ub", "ub", (0,)), DataOp("fill", ("%ub",)), DataOp("store", ("%ub", "%dst")))


@dataclass
class Failure:
    compiler: Compiler
    symptom: Symptom
    kernel: int
    """The number of the first kernel that showed it."""
    original: str
    input: str
    """Shrunk."""
    run: CompilerRun
    """Of the shrunk kernel."""
    count: int = 1
    """How many kernels showed it."""

    @property
    def message(self) -> str:
        return self.run.symptoms[self.symptom]

    @property
    def witness(self) -> Any:
        """A launch file that shows it, if it is a fault."""
        return self.run.witnesses.get(self.symptom)


@dataclass
class Campaign:
    compilers: Sequence[Compiler]
    """Each gets every kernel."""
    seed: int = 0
    kernels: int = 0
    verdicts: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    untested: Counter[str] = field(default_factory=Counter)
    """Why kernels told us nothing about the sync, and how many."""
    unproved: Counter[str] = field(default_factory=Counter)
    """What kept those that passed from a proof, and how many."""
    _known: dict[tuple[str, Symptom], Failure] = field(default_factory=dict)

    @property
    def shortfall(self) -> str | None:
        """Why finding no failure says too little about the compiler, if it does."""
        unchecked, refused, total = self.verdicts["unchecked"], self.verdicts["refused"], self.verdicts.total()
        if not unchecked and refused <= _MOST_REFUSED * total:
            return None
        cause = max(self.untested, key=self.untested.__getitem__)
        return f"{unchecked + refused} of {total} compilations could not be checked; most were {cause}"

    def run(
        self, numbers: range, seconds: float, progress: Callable[[str], None] = lambda _: None
    ) -> Iterator[Failure]:
        """Yields each new failure as soon as it has been shrunk."""
        deadline = time.monotonic() + seconds
        for compiler in self.compilers:
            run = compiler.run(_SMALLEST)
            if run.verdict in ("refused", "unchecked"):
                cause = next(iter(run.symptoms.values()))
                command = " ".join(compiler.flags)
                raise InputError(
                    f"with {command} it gives no usable HIVM for a two-op kernel: {cause}", Site(str(compiler.tool))
                )
        for start in range(0, len(numbers), _BATCH):
            batch = numbers[start : start + _BATCH]
            bodies = [generate(self.seed, number) for number in batch]
            runs = [compiler.run_all(bodies) for compiler in self.compilers]
            for number, body in zip(batch, bodies):
                if self.kernels and time.monotonic() > deadline:
                    return
                self.kernels += 1
                for compiler, each in zip(self.compilers, runs):
                    progress("")
                    yield from self._record(compiler, number, body, next(each), progress)

    def _record(
        self, compiler: Compiler, number: int, body: Body, run: CompilerRun, progress: Callable[[str], None]
    ) -> Iterator[Failure]:
        if run.verdict == "fault" and not compiler.is_sound(body):
            run = CompilerRun("unchecked", {Symptom("unchecked", "", ""): "the kernel is faulty whatever its sync"})
        self.verdicts[run.verdict] += 1
        for symptom, message in run.symptoms.items():
            if run.verdict == "passed":
                self.unproved[re.sub(r"(?<=[ %])\d[\d,]*", "N", message)] += 1
            elif run.verdict not in _FAILING:
                self.untested[f"{run.verdict}: {message}"] += 1
            elif known := self._known.get((compiler.sync_pass, symptom)):
                known.count += 1
            else:
                progress(f"shrinking: {symptom}")
                failure = self._shrunk(compiler, symptom, number, body, run)
                # One mistake often has several symptoms, such as a race in each direction.
                same = (f for f in self.failures if f.compiler is compiler and f.input == failure.input)
                self._known[compiler.sync_pass, symptom] = first = next(same, failure)
                if first is failure:
                    self.failures.append(failure)
                    yield failure

    def _shrunk(self, compiler: Compiler, symptom: Symptom, number: int, body: Body, run: CompilerRun) -> Failure:
        runs = {body: run}

        def fails(variant: Body) -> bool:
            runs[variant] = compiler.run(variant)
            return symptom in runs[variant].symptoms and compiler.is_sound(variant)

        deadline = time.monotonic() + _SHRINK_SECONDS
        small = shrink(body, fails, lambda: time.monotonic() > deadline)
        return Failure(compiler, symptom, number, render(body), render(small), runs[small])
