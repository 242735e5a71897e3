"""What a run or a check found."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tiletick.driver.verdicts import NO_PROOF, VERDICTS
from tiletick.sim.account import Account, Entry
from tiletick.sim.dtypes import Array
from tiletick.sim.io.inputs import is_input, recording
from tiletick.sim.io.output import whole_folder, write_array
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.protocols import Attachment, Verdict
from tiletick.sim.timeline.advice import Advice
from tiletick.sim.timeline.compilation import compiler_json, compilers_of
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline

if TYPE_CHECKING:
    from tiletick.traces.viewer import Section

SAVED_FILES = ("result.json", "timeline.npz", "trace.json", "timeline.png", "report.html")
"""What `save` always writes."""
_WORST_FIRST: tuple[Verdict, ...] = ("failed", "passed", "proved")


@dataclass(eq=False, repr=False)
class Result:
    """docs/api.md lists the members that are public. The rest serve the commands."""

    target: str
    timelines: Sequence[Timeline]
    """One for each launch, in order."""
    findings: list[Finding]
    unchecked: list[str] = field(default_factory=list)
    """What was not modelled, or was left out. No finding here does not mean that these parts are right."""
    unreached: list[Site] = field(default_factory=list)
    """Instructions that never ran."""
    ping_pong: list[dict[str, Any]] = field(default_factory=list)
    """Each multi-buffer group, and the overlap that it achieves."""
    sources: Mapping[str, str] = field(default_factory=dict)
    explored: list[dict[str, Any]] = field(default_factory=list)
    """The values that each kernel was checked with."""
    unusable: list[InputError] = field(default_factory=list)
    """Why some of the input's kernels could not be checked at all."""
    suppressed: int = 0
    verdict: Verdict | None = None
    """What `check` concludes. A run has none."""
    details: dict[str, Any] = field(default_factory=dict)
    """Further keys for the JSON."""
    files: Mapping[str, str] = field(default_factory=dict)
    """Further files for `save`, by name: what the vendor's compiler made."""
    account: Account | None = None
    """The frontend's own launches and tables, for a model or a profile."""
    attachments: list[Attachment] = field(default_factory=list)
    inputs: Sequence[str] = ()
    """The files that the run read, which `save` must not replace."""
    _outputs: Mapping[str, Callable[[], Array]] = field(default_factory=dict)

    @classmethod
    def joined(cls, parts: Sequence["Result"]) -> "Result":
        """The results of several kernels or files as one."""
        if len(parts) == 1:
            return parts[0]
        whole = cls(", ".join(dict.fromkeys(part.target for part in parts)), [], [])
        verdicts = [part.verdict for part in parts]
        whole.verdict = next((each for each in _WORST_FIRST if each in verdicts), None)
        for part in parts:
            for finding in part.findings:
                finding.details["launch"] = finding.details.get("launch", 0) + len(whole.timelines)
            for name in ("timelines", "findings", "unchecked", "unreached", "ping_pong", "explored", "unusable"):
                getattr(whole, name).extend(getattr(part, name))
            whole.sources = {**whole.sources, **part.sources}
            whole.files = {**whole.files, **part.files}
            whole.attachments += part.attachments
            whole.inputs = [*whole.inputs, *part.inputs]
            whole.suppressed += part.suppressed
            whole.details.update(part.details)
            whole._outputs = {**whole._outputs, **part._outputs}
        if accounts := [part.account for part in parts if part.account]:
            whole.account = Account(
                [entry for part in parts for entry in part.launches],
                [line for account in accounts for line in account.headline],
                [table for account in accounts for table in account.tables],
                {key: value for account in accounts for key, value in account.details.items()},
                [chart for account in accounts for chart in account.charts],
            )
        return whole

    def withhold_proof(self, reason: str) -> None:
        if self.verdict == "proved":
            self.verdict = "passed"
            self.unchecked.append(NO_PROOF + reason)

    def add_unusable(self, errors: Sequence[InputError]) -> None:
        self.unusable += errors
        if errors:
            self.withhold_proof("not every kernel could be checked")

    @property
    def witness_text(self) -> str | None:
        """The launch file for a check's first error. It is marked as ours, so that a later one may replace it."""
        first = next((finding for finding in self.findings if "witness" in finding.details), None)
        if first is None:
            return None
        marked = {"_witness": first.message, **first.details["witness"]}
        return json.dumps(marked | {"_witness": first.message}, indent=1) + "\n"

    def attach(self, attachment: Attachment) -> None:
        self.attachments.append(attachment)
        self.details.update(attachment.details)

    @property
    def launches(self) -> Sequence[Entry]:
        if self.account:
            return self.account.launches
        return [Entry(timeline.name, timeline.total_cycles, timeline.time_us) for timeline in self.timelines]

    @property
    def cycles(self) -> int:
        return sum(entry.cycles or 0 for entry in self.launches)

    @property
    def time_us(self) -> float:
        return sum(entry.time_us or 0.0 for entry in self.launches)

    @property
    def instructions(self) -> int:
        return sum(map(len, self.timelines))

    @property
    def exact(self) -> bool:
        return all(timeline.exact for timeline in self.timelines)

    @property
    def ok(self) -> bool:
        """Whether every kernel could be checked, and no finding is an error."""
        return not self.unusable and all(finding.severity != "error" for finding in self.findings)

    @property
    def advice(self) -> list[Advice]:
        """What `advise` found for all kernels, the greatest gain for the whole run first."""
        return [advice for _, advice in self.advice_by_launch]

    @property
    def advice_by_launch(self) -> list[tuple[Timeline, Advice]]:
        time_us: dict[str, float] = defaultdict(float)
        for timeline in self.timelines:
            time_us[timeline.name] += timeline.time_us
        found = [(timeline, advice) for timeline in dict.fromkeys(self.timelines) for advice in timeline.advice or ()]
        return sorted(found, key=lambda pair: time_us[pair[0].name] * (1 / pair[1].speedup - 1))

    @cached_property
    def outputs(self) -> dict[str, Array]:
        """The `out` and `inout` buffers, keyed as in the launch file. Empty if values were not computed."""
        return {key: output() for key, output in self._outputs.items()}

    def to_json(self) -> dict[str, Any]:
        from tiletick.traces.summary import summarise

        advice = [
            {**advice.to_json(), "kernel": timeline.name, "launch": self.timelines.index(timeline)}
            for timeline, advice in self.advice_by_launch
        ]
        return {
            "target": self.target,
            "compiler": compiler_json(compilers_of(self.timelines)),
            "cycles": self.cycles,
            "time_us": round(self.time_us, 6),
            "instructions": self.instructions,
            "exact": self.exact,
            **({"verdict": self.verdict} if self.verdict else {}),
            "launches": [entry.to_json() for entry in self.launches],
            "findings": [finding.to_json() for finding in self.findings],
            "unchecked": self.unchecked,
            "unreached": sorted({site.line for site in self.unreached}),
            "ping_pong": self.ping_pong,
            "explored": self.explored,
            "unusable": [str(error) for error in self.unusable],
            "suppressed": self.suppressed,
            "printed": [text for timeline in self.timelines for text in timeline.printed],
            **({"summary": summarise(self.timelines).to_json()} if self.timelines and not self.account else {}),
            **(self.account.details if self.account else {}),
            **({"advice": advice} if any(timeline.advice is not None for timeline in self.timelines) else {}),
            **self.details,
        }

    def save(self, folder: str | Path) -> None:
        """Write result.json, timeline.npz, trace.json, timeline.png and report.html; for an array, links.png."""
        from tiletick.traces.exports.chrome import write_trace
        from tiletick.traces.file import Recording, save_recording
        from tiletick.traces.plots import write_figure
        from tiletick.traces.plots.heatmap import busiest, heat_map
        from tiletick.traces.viewer import write_report
        from tiletick.traces.viewer.account import account_sections

        with recording(self.inputs), whole_folder(folder) as draft:
            (draft / "result.json").write_text(json.dumps(self.to_json(), indent=1) + "\n")
            files = dict(self.files)
            if (witness := self.witness_text) and not is_input(Path(folder, "witness.json")):
                files["witness.json"] = witness
            for attachment in self.attachments:
                files |= {name: text for name, text in attachment.files.items() if not is_input(Path(folder, name))}
            for name, text in files.items():
                (draft / Path(name).name).write_text(text, encoding="utf-8")
            save_recording(Recording(self.timelines, self.findings), draft / "timeline.npz")
            write_trace(self.timelines, draft / "trace.json")
            write_figure(self.timelines, draft / "timeline.png")
            if on_array := busiest(self.timelines):
                (draft / "links.png").write_bytes(heat_map(on_array))
            extras = [section for attachment in self.attachments for section in _sections(attachment, draft)]
            write_report(
                self.timelines,
                self.findings,
                draft / "report.html",
                sections=[*account_sections(self.account, self.timelines), *extras],
                verdict=self.verdict and (self.verdict, VERDICTS[self.verdict]),
                sources=self.sources,
                unchecked=self.unchecked,
            )

    def save_outputs(self, folder: str | Path) -> None:
        """Write each output as `<key>.npy`. Types that numpy lacks, such as bfloat16, are widened to float32."""
        with recording(self.inputs), whole_folder(folder) as draft:
            for key, array in self.outputs.items():
                if Path(f"{key}.npy").name != f"{key}.npy":
                    raise InputError(f"the output `{key}` cannot be saved under that name")
                write_array(draft / f"{key}.npy", array if array.dtype.isbuiltin != 2 else array.astype(np.float32))

    def __repr__(self) -> str:
        return f"<Result on {self.target}: {self.cycles} cycles, {self.time_us:.2f} us, {len(self.findings)} findings>"

    def _repr_png_(self) -> bytes:
        from tiletick.traces.plots import figure_png

        return figure_png(self.timelines)


def _sections(attachment: Attachment, folder: Path) -> Iterator["Section"]:
    """Its sections of the report. Its pictures are written into the folder too."""
    from tiletick.traces.plots import render
    from tiletick.traces.viewer import Section
    from tiletick.traces.viewer.account import account_sections
    from tiletick.traces.viewer.markup import bullets, picture

    for name, title, description, draw in attachment.pictures:
        (folder / Path(f"{name}.png").name).write_bytes(render("png", draw))
        yield Section(title, picture(render("svg", draw).decode(), description), wide=True)
    if attachment.sentences:
        yield Section(attachment.title, bullets(attachment.sentences), wide=True, leading=True)
    yield from account_sections(Account((), tables=attachment.tables))
