"""One kernel through the compiler's AutoSync and then through the proof and the checks."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tiletick.frontends.hivm.fuzz.kernels import Body, render
from tiletick.frontends.hivm.vendor import Completed, run_tool
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import CommandHost, InputJob
from tiletick.sim.timeline.findings import Finding

PASSES = {"graph-solver": "--hivm-graph-sync-solver", "inject-sync": "--hivm-inject-sync"}
_EXPAND = "--hivm-enable-multi-buffer"
_SEPARATOR = "// -----\n"

Verdict = Literal["proved", "passed", "fault", "crash", "hang", "refused", "unchecked"]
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
    witnesses: dict[Symptom, Any] = field(default_factory=dict)
    """For each fault, a launch file that shows it."""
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
        done = self._compile(render(body))
        if done.status == 0:
            return self._judge(done.output)
        verdict: Verdict = "hang" if done.status is None else "crash" if done.crashed else "refused"
        cause = re.sub(r"0x[0-9a-f]+|\d+", "N", done.cause)
        return CompilerRun(verdict, {Symptom(verdict, verdict, cause): done.cause}, log=done.log)

    def run_all(self, bodies: Sequence[Body]) -> Iterator[CompilerRun]:
        """Starting the compiler takes longer than its passes do, so it gets them together, each as a module of its own.

        If it fails on any, each is compiled alone. A kernel is judged only when its run is asked for.
        """
        done = self._compile(_SEPARATOR.join(map(render, bodies)), "--split-input-file")
        outputs = done.output.split(_SEPARATOR)
        is_whole = done.status == 0 and len(outputs) == len(bodies)
        yield from map(self._judge, outputs) if is_whole else map(self.run, bodies)

    def is_sound(self, body: Body) -> bool:
        """The control: with a barrier after every op there is nothing to report, so a fault is the compiler's."""
        return self._judge(render(body, serialised=True)).verdict in ("proved", "passed")

    def _compile(self, text: str, *flags: str) -> Completed:
        return run_tool(self.tool, [*self.flags, *flags], text, timeout=self.timeout)

    @cached_property
    def _job(self) -> InputJob:
        return self.host.job(text="", frontend="hivm", target=self.target, notes=False, max_instructions=200_000)

    def _judge(self, output: str) -> CompilerRun:
        job = self._job.with_request(replace(self._job.request, data=output.encode()))
        try:
            workload = job.workloads()[0]
            # The proof leaves out races on the kernel's own global buffers, so every kernel is run at least once.
            (timeline,) = job.timelines(workload, {}, values=True)
            if timeline.unchecked:
                raise InputError(timeline.unchecked[0])
            evidence = self.host.evidence(timeline, {})
            if not (evidence.faults or len(evidence.racing[0]) or self.host.prove(job, workload)):
                return CompilerRun("proved", output=output)
            found = self.host.explore(job, workload, {})
        except InputError as error:
            return CompilerRun("unchecked", {Symptom("unchecked", "unchecked", ""): error.message}, output=output)
        errors = [finding for finding in found.findings if finding.severity == "error"]
        # A race that spoils no result is only a warning to the kernel's author, but the sync pass has still missed it.
        errors = errors or [finding for finding in found.findings if finding.kind == "race"]
        errors = [finding for finding in errors if not _is_between_blocks(finding)]
        if not errors:
            doubts = {Symptom("passed", "unproved", ""): doubt.reason for doubt in found.doubts[:1]}
            return CompilerRun("passed" if doubts else "proved", doubts, output=output)
        faults = {_symptom(finding): finding for finding in reversed(errors)}
        messages = {symptom: finding.message for symptom, finding in faults.items()}
        witnesses = {symptom: finding.details.get("witness") for symptom, finding in faults.items()}
        return CompilerRun("fault", messages, witnesses, output)


def _is_between_blocks(finding: Finding) -> bool:
    """All blocks of a random kernel write the same addresses, which no sync pass is meant to order."""
    return finding.kind == "race" and not finding.details.get("within_core")


def _symptom(finding: Finding) -> Symptom:
    if finding.kind == "race":
        harmless = "" if finding.severity == "error" else " with an unused load"
        return Symptom("fault", "race", "->".join(finding.details["pipes"]) + harmless)
    pipes = re.search(r"\w+->\w+", finding.message)
    return Symptom("fault", finding.kind, pipes[0] if pipes else "")
