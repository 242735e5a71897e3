"""Keeps each kernel's longest launch while the input runs, and afterwards has the advisors study it."""

from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from tiletick.driver.simulation import Simulation
from tiletick.plugins import Plugins
from tiletick.sim.advice.study import Study
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.sites import as_written, distinguished
from tiletick.sim.timeline.advice import LEAST_GAIN, Advice
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.advise.study import SimulatedStudy, snapshot

MAX_KERNELS = 32
MAX_KEPT_BYTES = 2 << 30
_CLOSE = 1.25
"""Our lowering stands in for the vendor's compiler only if their times are within this factor."""


@dataclass
class _Kept:
    launch: Launch | TileLaunch
    """With its buffers as they were before it ran."""
    timeline: Timeline
    source: TileLaunch | None
    """The same launch as it was written, if the vendor's compiler made the one that ran."""
    varying: set[int] = field(default_factory=set)


class Adviser:
    def __init__(self, plugins: Plugins) -> None:
        self._plugins = plugins
        self._kept: dict[Hashable, _Kept] = {}
        self._left_out: dict[str, str] = {}

    def watch(self, launch: Launch | TileLaunch) -> Callable[[Timeline], None] | None:
        key = launch.program if isinstance(launch, TileLaunch) else launch.kernel
        others = [kept.launch for other, kept in self._kept.items() if other is not key]
        if sum(buffer.memory.size for each in (launch, *others) for buffer in each.buffers) > MAX_KEPT_BYTES:
            self._left_out[key.name] = f"copies of its buffers would pass the limit of {MAX_KEPT_BYTES >> 30} GiB"
            return None
        before, source = snapshot(launch), _source_of(launch)
        source = source and snapshot(source)

        def finished(timeline: Timeline) -> None:
            kept = self._kept.setdefault(key, _Kept(before, timeline, source))
            pairs = enumerate(zip((kept.source or kept.launch).arguments, (source or launch).arguments))
            kept.varying.update(n for n, (old, new) in pairs if not isinstance(new, View) and old != new)
            if timeline.time_us > kept.timeline.time_us:
                kept.launch, kept.timeline, kept.source = before, timeline, source

        return finished

    def advise(self, simulation: Simulation, findings: Sequence[Finding]) -> list[str]:
        """Gives the timelines their `advice`. Returns what could not be advised on."""
        for timeline in simulation.timelines[:1]:
            timeline.advice = None if self._kept and not simulation.account else []
        if simulation.account:
            return ["no advice: this input runs the operator library's kernels, which are not yours to change"]
        faulty = {finding.details.get("kernel") for finding in findings if finding.severity == "error"}
        for number, kept in enumerate(sorted(self._kept.values(), key=lambda kept: -kept.timeline.time_us)):
            timeline = kept.timeline
            timeline.advice = []
            if timeline.name in faulty:
                self._left_out[timeline.name] = "it has errors, which come first"
            elif number >= MAX_KERNELS:
                self._left_out[timeline.name] = f"only the {MAX_KERNELS} longest kernels are studied"
            elif len(timeline):
                study = self._study(kept, simulation)
                timeline.advice = self._ask(study)
                if kept.source:
                    timeline.advice = self._with_rewrites(timeline.advice, kept, kept.source, simulation, study.gaps)
                self._left_out |= {timeline.name: "; ".join(study.gaps)} if study.gaps else {}
        return [f"no advice, or not all, on {name}: {reason}" for name, reason in self._left_out.items()]

    def _with_rewrites(
        self, bounds: list[Advice], kept: _Kept, source: TileLaunch, simulation: Simulation, gaps: list[str]
    ) -> list[Advice]:
        """The vendor's compiler takes no changed tile program, so changes to the source are tried on our lowering.

        Their gains say something of the real kernel only if our lowering of it takes about as long.
        """
        target, settings = simulation.target, replace(simulation.settings, values=False)
        try:
            ours = target.simulate(target.lower(snapshot(source)), settings)
        except InputError as refusal:
            gaps.append(f"no change to its source was tried, since tiletick's lowering refuses it ({refusal.message})")
            return bounds
        ratio = ours.time_us / kept.timeline.time_us
        if not (ours.is_viable and 1 / _CLOSE <= ratio <= _CLOSE):
            how = f"takes {ratio:.2f} times as long as the compiler's" if ours.is_viable else "does not fit"
            gaps.append(f"no change to its source was tried, since tiletick's lowering of it {how}")
            return bounds
        basis = "This was tried on tiletick's own lowering; run it again to see what the compiler makes of it."
        tried = self._ask(self._study(_Kept(source, ours, None, kept.varying), simulation))
        tried = [advice._replace(change=f"{advice.change} {basis}") for advice in tried if not advice.bound]
        covered = {(advice.point, line) for advice in tried for line in advice.lines}
        bounds = [each for each in bounds if covered.isdisjoint((each.point, line) for line in each.lines)]
        return sorted([*tried, *bounds], key=lambda advice: -advice.speedup)

    def _study(self, kept: _Kept, simulation: Simulation) -> Study:
        target, settings = simulation.target, replace(simulation.settings, values=False)
        launch, timeline = kept.launch, kept.timeline
        if isinstance(launch, TileLaunch) and (launch := distinguished(launch)) is not kept.launch:
            timeline = target.simulate(target.lower(snapshot(launch)), settings)
        _, machine = self._plugins.machines[target.figures.machine]
        return SimulatedStudy(launch, timeline, target, settings, machine.build, kept.varying)

    def _ask(self, study: Study) -> list[Advice]:
        found, failed = self._plugins.advice(study)
        study.gaps += [f"the plugin {name} failed" for name in failed]
        found = [advice._replace(sites=list(map(as_written, advice.sites))) for advice in found]
        return sorted((advice for advice in found if advice.speedup >= LEAST_GAIN), key=lambda advice: -advice.speedup)


def _source_of(launch: Launch | TileLaunch) -> TileLaunch | None:
    with suppress(InputError):  # the run has said that our front end cannot read it
        return launch.source() if isinstance(launch, Launch) and launch.source else None
    return None
