"""Brings the findings of a script's forked children, such as a pool's workers, back to the process that reports."""

import json
import os
from typing import IO

from tiletick.sim.protocols import Runner
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline


class Forks:
    def __init__(self) -> None:
        self._parent = os.getpid()
        self._file: IO[bytes] | None = None
        """Children append a line for each launch."""

    def prepare(self) -> None:
        """Call it before a fork, so that the child inherits the file."""
        if self._file is None:
            from tempfile import TemporaryFile

            self._file = TemporaryFile("a+b", buffering=0)  # noqa: SIM115

    def tell_parent(self, timeline: Timeline, runner: Runner) -> None:
        if self._file and os.getpid() != self._parent:
            findings, unchecked = runner.check_apart(lambda apart: apart.repeat(timeline))
            unchecked.append(f"{timeline.name} ran in a child process: it was checked, but its time is not counted")
            message = {"findings": [each.to_json() for each in findings], "unchecked": unchecked}
            self._file.write(json.dumps(message).encode() + b"\n")

    def report(self, runner: Runner) -> None:
        """What the children have found since the last call."""
        if self._file is None or os.getpid() != self._parent:
            return
        self._file.seek(0)
        messages = [json.loads(line) for line in self._file.read().splitlines()]
        self._file.truncate(0)
        for message in messages:
            for finding in map(Finding.from_json, message["findings"]):
                finding.labels = [label._replace(row=-1) for label in finding.labels]
                finding.details.pop("launch", None)
                runner.report(finding)
            for text in message["unchecked"]:
                runner.leave_unchecked(text)

    def close(self) -> None:
        if self._file:
            self._file.close()
