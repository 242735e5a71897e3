"""Completes the checks of a sampled run: simulates the programs that `sim.sampling.coverage` names.

These programs run as they would in the whole launch, and the ordinary checks judge them. So a suspicion that is wrong
costs time, and never gives a finding.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from tiletick.driver.same_stores import note_same_stores
from tiletick.driver.undefined_sample import track_undefined
from tiletick.plugins import Plugins
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Target
from tiletick.sim.sampling.coverage.overlaps import Suspect
from tiletick.sim.sampling.coverage.review import review
from tiletick.sim.sampling.coverage.sample import Sample
from tiletick.sim.sampling.coverage.subject import (
    Subject,
    Undecidable,
    has_exact_touches,
    kernel_ops,
    machine_subject,
    tile_subject,
)
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline

_NO_VALUES = "values were not computed"
_SKIPPED_ASSERTION = "a device assert, since"
_OUTSIDE = "found outside the timed sample; `check` counts how often it happens"


class Witness:
    def __init__(
        self,
        target: Target,
        plugins: Plugins,
        source: Launch | TileLaunch,
        launch: Launch,
        settings: Settings,
        *,
        may_compute_values: bool,
    ) -> None:
        """`launch` is what ran, with `settings`. `source` is what it was lowered from, or the same again."""
        self._target, self._plugins = target, plugins
        self._source, self._launch, self._settings = source, launch, settings
        self._may_compute_values = may_compute_values
        self._declares_touches = any(map(has_exact_touches, kernel_ops(launch.kernel)))
        self._findings: dict[object, Finding] = {}
        self._simulated: set[int] = set()

    def complete_sample(self, sampled: Timeline) -> Timeline:
        """The sampled timeline with the findings of the whole launch, or else a timeline of the whole launch."""
        try:
            subject = self._subject()
            sample = Sample(subject, sampled)
            found = review(subject, sample)
        except Undecidable as reason:
            return self._in_full(sampled, str(reason))
        if found.is_spliced and not sample.is_folded and any(f.severity == "error" for f in self._check(sampled)):
            return self._in_full(sampled, "leaving iterations out may be what breaks its sync")

        suspects = [suspect for suspect in found.suspects if suspect.kind != "assert"]
        self._simulate(self._programs(sample, [found.uncovered, *(suspect.example for suspect in suspects)]), sampled)
        # An example that is harmless says nothing of the others.
        self._simulate(self._programs(sample, [each.cells for each in suspects if not self._confirms(each)]), sampled)
        self._add_findings(sampled)
        sampled.unchecked.insert(
            0,
            f"{sampled.name}: the paths and global accesses of all programs were worked out, and the checks saw the "
            f"sample and {len(self._simulated) or 'no'} more that differ from it or may clash; `check` sees every one",
        )
        return sampled

    def check_assertions(self, timeline: Timeline) -> None:
        """A run evaluates assertions only if it computes values. This does so, unless they are known to hold."""
        if not any(text.startswith(_NO_VALUES) for text in timeline.unchecked):
            return
        try:
            failed, is_settled = self._failed_assertions(timeline)
            if not is_settled and self._may_compute_values:
                failed, is_settled = _assertions_of(self._run(None, values=True)), True
        except InputError as refusal:
            timeline.unchecked.append(f"{timeline.name}: its assertions, which need values: {refusal.message}")
            return
        timeline.observed += failed
        if is_settled:
            timeline.unchecked = [text for text in timeline.unchecked if _SKIPPED_ASSERTION not in text]

    def _failed_assertions(self, timeline: Timeline) -> tuple[list[Finding], bool]:
        """Those whose conditions follow from indices, and whether that is all of them."""
        failed: list[Finding] = []
        with suppress(Undecidable):
            subject = self._subject()
            sample = Sample(subject, timeline)
            found = review(subject, sample)
            suspects = [suspect for suspect in found.suspects if suspect.kind == "assert"]
            if programs := self._programs(sample, [suspect.example for suspect in suspects]):
                failed = _assertions_of(self._run(programs, values=True))
            if not found.has_open_assertion:
                shown = {finding.labels[0].site for finding in failed}
                return failed, all(suspect.sites <= shown for suspect in suspects)
            if self._declares_touches and isinstance(self._source, TileLaunch):
                # A condition that the machine computes in a buffer may follow from the tile program's indices.
                subject = tile_subject(self._source)
                found = review(subject, Sample(subject, timeline))
                return failed, not (found.has_open_assertion or any(each.kind == "assert" for each in found.suspects))
        return failed, False

    def _subject(self) -> Subject:
        if isinstance(self._source, TileLaunch) and not self._declares_touches:
            return tile_subject(self._source)
        return machine_subject(self._launch)

    def _in_full(self, sampled: Timeline, reason: str) -> Timeline:
        try:
            whole = self._run(None, values=False)
        except InputError as error:
            raise InputError(f"{error.message} (a sample is not enough here: {reason})", error.site) from None
        if not self._settings.values:
            return whole
        self._findings = {finding.identity: finding for finding in self._check(whole)}
        self._add_findings(sampled)  # which has what only values can show
        return sampled

    def _programs(self, sample: Sample, cells: Sequence[Array]) -> list[int]:
        """A block of a folded launch passes flags from one program to the next, so their neighbours run too."""
        programs = sample.programs(np.concatenate([np.zeros(0, np.int64), *cells]))
        folding, blocks = self._launch.folding, self._launch.blocks
        if folding:
            first = programs % blocks
            last = first + (folding.programs - 1 - first) // blocks * blocks
            programs = np.r_[programs, np.maximum(programs - blocks, first), first, last]
        return sorted(set(programs.tolist()))

    def _simulate(self, programs: Sequence[int], sampled: Timeline) -> None:
        if self._simulated.issuperset(programs):
            return
        self._simulated.update(programs)
        timeline = self._run(sorted(self._simulated), values=False)
        if self._may_compute_values:
            track_undefined(timeline, self._source, self._launch, self._target, self._settings)
        self._findings = {finding.identity: finding for finding in self._check(timeline)}
        reached = {form.site for form in timeline.forms}
        sampled.unreached = [site for site in sampled.unreached if site not in reached]
        # What a run does not model, it reports by file and line.
        files = tuple(f"{name}:" for name in sampled.sources)
        sampled.unchecked += [text for text in timeline.unchecked if text.startswith(files)]

    def _run(self, programs: Sequence[int] | None, *, values: bool) -> Timeline:
        """None stands for all programs. The caller's buffers are left as they are."""
        launch = self._launch
        if values:
            launch = replace(launch, buffers=[buffer.snapshot() for buffer in launch.buffers])
        timeline = self._target.simulate(launch, replace(self._settings, exact=True, values=values, only=programs))
        timeline.exact = True  # each of its programs ran to its end
        if programs and (folding := launch.folding):  # they are named by their place among all blocks
            table = [range(block, folding.programs, launch.blocks) for block in range(launch.blocks)]
            timeline.folding = folding._replace(table=table)
        return timeline

    def _check(self, timeline: Timeline) -> list[Finding]:
        note_same_stores(timeline, self._source, self._launch, self._target, self._settings)
        verdict, _ = self._plugins.check(timeline, notes=False)
        return [finding for finding in verdict.findings if finding.severity != "note"]

    def _confirms(self, suspect: Suspect) -> bool:
        """Whether it has given an error, or a warning that is known to hold for all programs."""
        return any(
            finding.kind == suspect.kind
            and suspect.sites == {label.site for label in finding.labels[:2]}
            and (finding.severity == "error" or "same_stores" in finding.details)
            for finding in self._findings.values()
        )

    def _add_findings(self, sampled: Timeline) -> None:
        """Their instructions are not in the sampled timeline, so their labels name no row."""
        known = {finding.identity for finding in self._check(sampled)} if self._findings else set()
        for identity, finding in self._findings.items():
            if identity not in known:
                labels = [label._replace(row=-1) for label in finding.labels]
                sampled.observed.append(replace(finding, labels=labels, notes=[*finding.notes, _OUTSIDE]))


def _assertions_of(timeline: Timeline) -> list[Finding]:
    return [finding for finding in timeline.observed if finding.kind == "assert"]
