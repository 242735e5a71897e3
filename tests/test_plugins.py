from importlib.metadata import EntryPoint
from pathlib import Path

import pytest

import tiletick
from tiletick import plugins
from tiletick.hw.ascend.target import Ascend
from tiletick.sim.launch import Launch
from tiletick.sim.program import Block, Kernel, Op, Region, Stream
from tiletick.sim.protocols import Machine
from tiletick.sim.source import Site

AXPY = Path(__file__).parents[1] / "examples/hivm/axpy.mlir"


class Barriers:
    """A frontend whose language is a pipe's name on each line."""

    name = label = "barriers"
    target, steering = None, ()

    @tiletick.hookimpl
    def tiletick_frontends(self):
        return [self]

    def accepts(self, request):
        return request.name.endswith(".pipes")

    def load(self, request):
        self.request = request
        return [self]

    def run(self, runner, scalars):
        name, text = self.request.name, self.request.data.decode()
        ops = [Op("pipe_barrier", Site(name, n), attributes={"pipe": pipe}) for n, pipe in enumerate(text.split(), 1)]
        runner.launch(Launch(Kernel("barriers", [Stream("vector", Region([Block((), ops)]))], {name: text}), 1, [], []))
        return {}


def test_a_frontend_plugin_gets_the_machine_and_the_checks():
    result = tiletick.simulate("k.pipes", text="V\nMTE2", plugins=[Barriers()])
    assert result.instructions == 2
    assert [(finding.kind, finding.lines) for finding in result.findings] == [("redundant-sync", [n]) for n in (1, 2)]


def test_a_target_plugin_brings_its_own_files(tmp_path):
    (tmp_path / "Slow.toml").write_text('extends = "Ascend910B1"\nmachine = "slow"\nclock_mhz = 100\n')

    class Slow:
        @tiletick.hookimpl
        def tiletick_targets(self):
            return [Machine("slow", tmp_path, Ascend)]

    slow = tiletick.simulate(AXPY, target="SLOW", plugins=[Slow()])
    assert slow.target == "Slow"
    assert slow.time_us > 3 * tiletick.simulate(AXPY).time_us


def test_a_broken_plugin_is_named_and_skipped(monkeypatch):
    installed = [EntryPoint("broken", "no_such_module", "tiletick"), *plugins.entry_points(group="tiletick")]
    monkeypatch.setattr(plugins, "entry_points", lambda group: installed)
    with pytest.warns(UserWarning, match="the plugin broken"):
        assert tiletick.simulate(AXPY).ok
