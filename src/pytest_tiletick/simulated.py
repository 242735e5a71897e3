"""Serves our `triton` to a whole pytest run, and judges the launches of each test."""

from collections.abc import Generator
from contextlib import ExitStack

import pytest

from pytest_tiletick.tally import Phase, Tally
from tiletick.driver.simulation import Simulation
from tiletick.driver.verdicts import NO_PROOF
from tiletick.frontends.hivm.releases import OWN
from tiletick.frontends.triton.choosing import route_for
from tiletick.frontends.triton.serving import serving_triton
from tiletick.frontends.triton.session import Session
from tiletick.plugins import Plugins
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError
from tiletick.sim.timeline.compilation import compiler_lines, compilers_of
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.prove.search.proofs import Proofs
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
        self._proofs = Proofs(self._target)
        self._simulation = self._new_simulation()
        self._session = Session(self._simulation, route=route)
        self._phase = _empty_phase()
        self._tally = Tally(self._target.figures.name)
        config.pluginmanager.register(self._tally)
        stack = ExitStack()
        stack.enter_context(serving_triton(self._session))
        config.add_cleanup(stack.close)

    def _new_simulation(self) -> Simulation:
        return Simulation(self._target, self._settings, self._plugins, launched=self._prove)

    def _prove(self, launch: Launch, timeline: Timeline) -> None:
        """The sync of our own lowering is not what the user will run, so a proof of it would tell them nothing."""
        if timeline.compiler and timeline.compiler.name != OWN:
            doubts = self._proofs.of(launch).doubts
            self._phase["unproved" if doubts or timeline.unchecked else "proved"].append(launch.kernel.name)
            self._phase["remarks"] += [f"{NO_PROOF}{launch.kernel.name}: {doubt}" for doubt in doubts]

    def _errors(self) -> str:
        """Those of the launches since the last call. Their timelines are let go."""
        simulation = self._simulation
        self._session.report_the_rest()
        self._session.refusals.clear()
        self._session.runner = self._simulation = self._new_simulation()
        outcome = simulation.judged(notes=False)
        for timeline in outcome.timelines:
            for text in timeline.printed:
                print(text)
        diagnostics = Diagnostics({name: text for t in outcome.timelines for name, text in t.sources.items()})
        phase, warnings = self._phase, (each for each in outcome.findings if each.severity == "warning")
        if outcome.has_error:
            phase["unproved"] += phase["proved"]
        phase["launches"] += len(outcome.timelines)
        phase["time_us"] += float(sum(timeline.time_us for timeline in outcome.timelines))
        phase["remarks"] += [*map(diagnostics.format, warnings), *(f"not checked: {x}" for x in outcome.unchecked)]
        phase["compilers"] += compiler_lines(compilers_of(outcome.timelines))
        return "\n\n".join(diagnostics.format(finding) for finding in outcome.findings if finding.severity == "error")

    def _take_phase(self) -> Phase:
        phase, self._phase = self._phase, _empty_phase()
        return phase

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._phase["errors_outside"] = self._errors()
        phase = self._take_phase()
        self._tally.add(phase)
        getattr(session.config, "workeroutput", {})["tiletick"] = phase

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        vars(report)["tiletick"] = self._take_phase()
        return report

    def _judged_phase(self) -> Generator[None, object, object]:
        try:
            result = yield
        except BaseException as error:
            if errors := self._errors():
                if isinstance(error, pytest.skip.Exception):
                    raise pytest.fail.Exception(errors, pytrace=False) from None
                error.add_note(errors)
            raise
        for swallowed in self._session.refusals:
            self._simulation.leave_unchecked(f"a launch was refused, and the test went on: {swallowed}")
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


def _empty_phase() -> Phase:
    return Phase(launches=0, time_us=0, remarks=[], compilers=[], proved=[], unproved=[], errors_outside="")
