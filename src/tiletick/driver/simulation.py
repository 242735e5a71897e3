"""The `Runner` that a frontend is handed: it simulates launches, and keeps what they give."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

from tiletick.driver.same_stores import note_same_stores
from tiletick.driver.verdicts import Outcome, judge
from tiletick.plugins import Offer, Plugins
from tiletick.plugins.contracts import checked_attachment
from tiletick.sim.account import Account
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.garbage import rare_collections
from tiletick.sim.memory.contents import HugeOperand
from tiletick.sim.protocols import Attachment, Background, RunObserver, Target, Timing
from tiletick.sim.sampling.coverage.subject import has_assertions
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline

if TYPE_CHECKING:
    from tiletick.driver.reuse import Reuse

SMALL_LAUNCH_BYTES = 64 << 20
"""Up to this much global memory, values are cheap enough to compute even when nothing asks for them."""
Watch = Callable[[Launch | TileLaunch], Callable[[Timeline], None] | None]
"""Is shown each launch before it runs, and may return something to give its timeline to."""


@dataclass
class Simulation:
    """One run of one workload."""

    target: Target
    settings: Settings
    plugins: Plugins = field(default_factory=Plugins)
    values_optional: bool = False
    timelines: list[Timeline] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    """Those that the frontend reported."""
    unchecked: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)
    account: Account | None = None
    has_values: bool = True
    outputs: Mapping[str, Callable[[], Array]] = field(default_factory=dict)
    watch: Watch | None = None
    is_checked: bool = True
    """False if only times are wanted, so that nothing need be prepared for the checks."""
    observers: Sequence[Offer[RunObserver]] = ()
    is_private: bool = False
    """Nothing watches or steers how launches are simulated, so they may come from the cache or from other processes."""
    launched: Callable[[Launch, Timeline], object] | None = None
    """Is shown the machine program behind each timeline that is kept, unless that is recalled."""

    @rare_collections()
    def launch(
        self,
        launch: Launch | TileLaunch,
        *,
        trial: bool = False,
        consumed: bool = False,
        timing_only: bool = False,
        keep: Callable[[Timeline], bool] | None = None,
    ) -> Timeline:
        finished = self.watch(launch) if self.watch and not (trial or timing_only) else None
        compiler = launch.compiler if isinstance(launch, TileLaunch) else launch.kernel.compiler
        source = launch
        if isinstance(launch, TileLaunch):
            launch = self.target.lower(launch)
        settings = self.settings
        if trial or timing_only:
            settings = replace(settings, values=False)
        elif self.computes_values(launch, consumed=consumed):
            settings = replace(settings, values=True)
        # The library's kernels are ours, and have tests of their own.
        is_judged = self.is_checked and not (trial or launch.library or settings.without)
        if is_judged and self.target.must_check_in_full(launch):
            settings = replace(settings, exact=True)
        lanes = None
        if is_judged and (isinstance(source, TileLaunch) or source.source):
            from tiletick.driver.lane_races import find_lane_races  # only a tile program has lanes

            lanes = find_lane_races(source, self.target)
        try:
            timeline = self.target.simulate(launch, settings)
        except HugeOperand as refusal:
            if consumed or not settings.values:
                raise
            timeline = self.target.simulate(launch, settings := replace(settings, values=False))
            timeline.unchecked.append(str(refusal))
        if is_judged and not (timeline.exact and settings.values):
            timeline = self._completed(timeline, source, launch, settings, timing_only=timing_only)
        if lanes:
            timeline.observed += lanes.findings
            timeline.unchecked += lanes.unchecked
        if self.is_checked and not trial:
            note_same_stores(timeline, source, launch, self.target, settings)
        timeline.compiler = compiler
        if not (launch.fits or len(timeline)):
            timeline.time_us = 0
            timeline.unchecked.append(f"{timeline.name} does not compile, so it was neither timed nor checked")
        if keep and not keep(timeline):
            return timeline
        if finished:
            finished(timeline)
        if not trial:
            self.timelines.append(timeline)
            self.has_values &= settings.values
            if self.launched:
                self.launched(launch, timeline)
            for plugin, observer in self.observers:
                with plugin.blamed("observing a launch"):
                    observer.launched(launch, timeline)
        return timeline

    def _completed(
        self, timeline: Timeline, source: Launch | TileLaunch, launch: Launch, settings: Settings, *, timing_only: bool
    ) -> Timeline:
        """With the findings that a sample, or the lack of values, kept from it."""
        may_compute_values = self.values_optional and not (settings.values or timing_only)
        asserts = not (settings.values or settings.exact) and has_assertions(launch.kernel)
        if asserts or not timeline.exact:
            from tiletick.driver.witness import Witness  # most launches are small, and need none of it

            witness = Witness(
                self.target, self.plugins, source, launch, settings, may_compute_values=may_compute_values
            )
            if not timeline.exact:
                timeline = witness.complete_sample(timeline)
            if asserts:
                witness.check_assertions(timeline)
        if may_compute_values:
            from tiletick.driver.undefined_sample import track_undefined

            track_undefined(timeline, source, launch, self.target, settings)
        return timeline

    def computes_values(self, launch: Launch | TileLaunch, *, consumed: bool = False) -> bool:
        small = sum(buffer.memory.size for buffer in launch.buffers) <= SMALL_LAUNCH_BYTES
        return self.settings.values or (self.values_optional and (small or consumed))

    def recall(
        self, timing: Timing, *, trial: bool = False, upcoming: Callable[[], Iterable[Timing]] | None = None
    ) -> Timeline | None:
        if not self.is_private:
            return timing.run(self._apart() if trial else self)
        timeline = self._reuse.timeline(timing, upcoming, self._apart)
        if timeline is not None and not trial:
            self.timelines.append(timeline)
            self.has_values = False
        return timeline

    @cached_property
    def _reuse(self) -> "Reuse":
        from tiletick.driver.reuse import Reuse  # only models and profiles need it

        return Reuse(self.target, self.settings, self.plugins)

    def background(self) -> AbstractContextManager[Background]:
        from tiletick.driver.parallel import ForkQueue

        may_fork = self.is_private and not self.plugins.others_implement("tiletick_check", "tiletick_custom_op")
        return closing(ForkQueue(self._apart, may_fork=may_fork and not self.launched))

    def _apart(self) -> "Simulation":
        return Simulation(self.target, self.settings, self.plugins, self.values_optional, launched=self.launched)

    def check_apart(self, run: Callable[["Simulation"], object]) -> tuple[list[Finding], list[str]]:
        apart = self._apart()
        run(apart)
        outcome = apart.judged(notes=False)
        return outcome.findings, outcome.unchecked

    def publish(self, account: Account) -> None:
        self.account = account

    def report(self, finding: Finding) -> None:
        self.findings.append(finding)

    def repeat(self, timeline: Timeline) -> None:
        self.timelines.append(timeline)

    def leave_unchecked(self, what: str) -> None:
        self.unchecked.append(what)

    def keep(self, name: str, text: str) -> None:
        self.files[name] = text

    def finish(self) -> None:
        for plugin, observer in self.observers:
            with plugin.blamed("finishing a run"):
                observer.finish()

    def attachments(self) -> Iterator[Attachment]:
        for plugin, observer in () if self.account else self.observers:
            with plugin.blamed("its attachment"):
                attachment = checked_attachment(plugin, observer.attachment(self.timelines))
            if attachment:
                yield attachment

    @rare_collections()
    def judged(self, *, notes: bool = True) -> Outcome:
        outcome = judge(self.timelines, self.plugins, self.findings, notes=notes and not self.account)
        if self.account:  # notes on the tuning of our own kernels would only distract from a model or a profile
            outcome.findings = [finding for finding in outcome.findings if finding.severity != "note"]
        outcome.unchecked = list(dict.fromkeys([*self.unchecked, *outcome.unchecked]))
        return outcome
