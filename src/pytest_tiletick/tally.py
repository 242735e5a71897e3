"""Counts each test's launches, and sums a run up. It reads only test reports, so it works the same under xdist."""

from typing import TypedDict

import pytest

_MAX_LISTED = 30


class Phase(TypedDict):
    """What one phase of a test simulated. It travels on the test's report, so it is plain JSON."""

    launches: int
    time_us: float
    remarks: list[str]
    """Warnings, and what was not checked."""
    compilers: list[str]
    proved: list[str]
    unproved: list[str]
    """The kernels that the vendor compiled, by whether their sync holds for every input."""
    errors_outside: str
    """Those of launches that belong to no test."""


class Tally:
    def __init__(self, target: str) -> None:
        self._target = target
        self._launches, self._time_us = 0, 0.0
        self._remarks: dict[str, None] = {}
        self._compilers: dict[str, None] = {}
        self._errors_outside: dict[str, None] = {}
        self._proved: set[str] = set()
        self._unproved: set[str] = set()
        self._passed: list[str] = []
        self._launching: set[str] = set()

    def add(self, phase: Phase) -> None:
        self._launches += phase["launches"]
        self._time_us += phase["time_us"]
        self._remarks.update(dict.fromkeys(phase["remarks"]))
        self._compilers.update(dict.fromkeys(phase["compilers"]))
        self._proved.update(phase["proved"])
        self._unproved.update(phase["unproved"])
        if phase["errors_outside"]:
            self._errors_outside[phase["errors_outside"]] = None

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if phase := getattr(report, "tiletick", None):
            self.add(phase)
            if phase["launches"]:
                self._launching.add(report.nodeid)
        if report.when == "call" and report.passed:
            self._passed.append(report.nodeid)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: object) -> None:
        """Each of xdist's workers collects the tests, and may launch kernels while it does."""
        if phase := getattr(node, "workeroutput", {}).get("tiletick"):
            self.add(phase)

    @property
    def _checked_nothing(self) -> bool:
        return bool(self._passed) and not self._launches

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        has_passed = session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED)
        is_worker = hasattr(session.config, "workerinput")
        if has_passed and not is_worker and (self._errors_outside or self._checked_nothing):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        write = terminalreporter.write_line
        terminalreporter.section("tiletick")
        for errors in self._errors_outside:
            write(f"while the tests were collected:\n{errors}")
        for text in (*self._remarks, *self._compilers):
            write(text)
        if idle := sorted(test for test in self._passed if test not in self._launching):
            write(f"{len(idle)} of the {len(self._passed)} tests that passed launched no kernel:", yellow=True)
            shown = idle if terminalreporter.verbosity > 0 else idle[:_MAX_LISTED]
            for test in shown:
                write(f"  {test}")
            if len(shown) < len(idle):
                write(f"  and {len(idle) - len(shown)} more, which -v lists")
        if self._checked_nothing:
            write("error: no test launched a kernel, so nothing was checked", red=True)
        if kernels := self._proved | self._unproved:
            proved = kernels - self._unproved
            write(f"kernels whose on-chip sync is proved for every input: {len(proved)} of {len(kernels)}")
        write(f"launches simulated on {self._target}: {self._launches}, {self._time_us:.1f} us")
