"""Serves our `triton` to a whole pytest run, and judges the launches of each test."""

from collections.abc import Generator
from contextlib import ExitStack

import pytest

from tiletick.frontends.triton.routes import route_for
from tiletick.frontends.triton.serving import serving
from tiletick.frontends.triton.session import Session
from tiletick.plugins import Plugins
from tiletick.sim.compilation import Compilation, compiler_lines, compilers_of
from tiletick.sim.protocols import Settings
from tiletick.sim.source import InputError
from tiletick.simulation import Simulation
from tiletick.traces.diagnostics import Diagnostics


class SimulatedTests:
    def __init__(self, config: pytest.Config, target: str, compiler: str) -> None:
        self._plugins = plugins = Plugins()
        try:
            self._target = plugins.target(target)
            route = route_for({"compiler": compiler})
        except InputError as error:
            raise pytest.UsageError(f"--tiletick: {error}") from None
        self._settings = Settings(custom_op=plugins.custom_op)
        self._simulation = Simulation(self._target, self._settings, plugins)
        self._session = Session(self._simulation, route)
        self._warnings: dict[str, None] = {}
        self._unchecked: dict[str, None] = {}
        self._compiled: dict[tuple[str, Compilation], None] = {}
        self._outside_tests = ""
        stack = ExitStack()
        stack.enter_context(serving(self._session))
        config.add_cleanup(stack.close)

    def _errors(self) -> str:
        """Those of the launches since the last call. Their timelines are let go."""
        simulation = self._simulation
        self._session.trials.report(simulation)
        self._session.runner = self._simulation = Simulation(self._target, self._settings, self._plugins)
        outcome = simulation.judged(notes=False)
        for timeline in outcome.timelines:
            for text in timeline.printed:
                print(text)
        diagnostics = Diagnostics({name: text for t in outcome.timelines for name, text in t.sources.items()})
        self._warnings.update((diagnostics.format(f), None) for f in outcome.findings if f.severity == "warning")
        self._compiled.update(dict.fromkeys(compilers_of(outcome.timelines)))
        self._unchecked.update(dict.fromkeys(outcome.unchecked))
        return "\n\n".join(diagnostics.format(finding) for finding in outcome.findings if finding.severity == "error")

    def pytest_collection_finish(self) -> None:
        self._outside_tests = self._errors()

    def _judged_phase(self) -> Generator[None, object, object]:
        try:
            result = yield
        except BaseException as error:
            if errors := self._errors():
                if isinstance(error, pytest.skip.Exception):
                    raise pytest.fail.Exception(errors, pytrace=False) from None
                error.add_note(errors)
            raise
        if errors := self._errors():
            pytest.fail(errors, pytrace=False)
        return result

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self) -> Generator[None, object, object]:
        return (yield from self._judged_phase())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self) -> Generator[None, object, object]:
        return (yield from self._judged_phase())

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self) -> Generator[None, object, object]:
        return (yield from self._judged_phase())

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if self._outside_tests and session.exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.NO_TESTS_COLLECTED):
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        session, write = self._session, terminalreporter.write_line
        terminalreporter.section("tiletick")
        if self._outside_tests:
            write(f"while the tests were collected:\n{self._outside_tests}")
        for text in (*self._warnings, *(f"not checked: {what}" for what in self._unchecked)):
            write(text)
        for text in compiler_lines(self._compiled):
            write(text)
        # Under xdist the workers launch, and each judges its own tests.
        if not terminalreporter.config.pluginmanager.has_plugin("dsession"):
            write(f"launches simulated on {self._target.figures.name}: {session.launches}, {session.clock_us:.1f} us")
