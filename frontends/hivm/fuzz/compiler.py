"""One kernel through the compiler's AutoSync and then through the checks."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from tiletick.frontends.hivm.fuzz.kernels import SCALARS, Body, arguments, render
from tiletick.frontends.hivm.vendor import run_tool
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import CommandHost, RunResult
from tiletick.sim.timeline.findings import Finding

PASSES = {"graph-solver": "--hivm-graph-sync-solver", "inject-sync": "--hivm-inject-sync"}
_EXPAND = "--hivm-enable-multi-buffer"
_VALUES = range(4)

Verdict = Literal["clean", "fault", "crash", "hang", "refused", "unchecked"]
"""The compiler `refused` a kernel with an error message; `unchecked` is output that we could not judge."""


class Symptom(NamedTuple):
    """Failures with the same symptom are taken to be the same."""

    verdict: Verdict
    kind: str
    detail: str

    def __str__(self) -> str:
        return f"{self.kind} {self.detail}".strip()


@dataclass
class CompilerRun:
    verdict: Verdict
    symptoms: dict[Symptom, str] = field(default_factory=dict)
    """Each with its message."""
    output: str = ""
    log: str = ""


@dataclass
class Compiler:
    host: CommandHost
    tool: Path
    sync_pass: str
    extra: Sequence[str] = ()
    timeout: float = 20
    target: str | Path | None = None

    @property
    def flags(self) -> list[str]:
        return [PASSES[self.sync_pass], _EXPAND, *self.extra]

    def run(self, body: Body) -> CompilerRun:
        done = run_tool(self.tool, self.flags, render(body), timeout=self.timeout)
        if done.status != 0:
            verdict: Verdict = "hang" if done.status is None else "crash" if done.crashed else "refused"
            cause = re.sub(r"0x[0-9a-f]+|\d+", "N", done.cause)
            return CompilerRun(verdict, {Symptom(verdict, verdict, cause): done.cause}, log=done.log)
        # The output has lost the arguments' names, unless the compiler was told to keep them.
        scalars = [
            name if f"{name}: index" in done.output else str(position)
            for position, name in enumerate(arguments(body))
            if name in SCALARS
        ]
        try:
            result = self._check(done.output, scalars)
        except InputError as error:
            return CompilerRun("unchecked", {Symptom("unchecked", "unchecked", ""): error.message}, done.output)
        errors = [finding for finding in result.findings if finding.severity == "error"]
        # A race that spoils no result is only a warning to the kernel's author, but the sync pass has still missed it.
        errors = errors or [finding for finding in result.findings if finding.kind == "race"]
        if errors:
            return CompilerRun(
                "fault", {_symptom(finding): finding.message for finding in reversed(errors)}, done.output
            )
        if gaps := [*result.unchecked, *map(str, result.unusable)]:
            return CompilerRun("unchecked", {Symptom("unchecked", "unchecked", ""): gaps[0]}, done.output)
        return CompilerRun("clean", output=done.output)

    def is_sound(self, body: Body) -> bool:
        """The control: with a barrier after every op there is nothing to report, so a fault is the compiler's."""
        control = self._check(render(body, serialised=True), [name for name in arguments(body) if name in SCALARS])
        # A random kernel may well use two buffers in a way that looks like a ping-pong pair gone wrong.
        return all(finding.kind == "ping-pong" for finding in control.findings)

    def _check(self, text: str, scalars: Sequence[str]) -> RunResult:
        vary = {name.removeprefix("%"): _VALUES for name in scalars}
        return self.host.check(
            text=text, vary=vary, frontend="hivm", target=self.target, notes=False, max_instructions=200_000
        )


def _symptom(finding: Finding) -> Symptom:
    if finding.kind == "race":
        harmless = "" if finding.severity == "error" else " with an unused load"
        return Symptom("fault", "race", "->".join(finding.details["pipes"]) + harmless)
    pipes = re.search(r"\w+->\w+", finding.message)
    return Symptom("fault", finding.kind, pipes[0] if pipes else "")
