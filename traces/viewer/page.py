"""Puts the page together: the template, its styles and scripts, an index, and one blob for each distinct launch."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping, Sequence
from hashlib import sha256
from html import escape
from importlib.resources import files as package_files
from itertools import groupby
from pathlib import Path
from typing import Any

from tiletick.sim.io.inputs import head
from tiletick.sim.io.output import whole_file
from tiletick.sim.io.output_kinds import REPORT
from tiletick.sim.io.text import printable
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.compilation import compiler_lines, compilers_of
from tiletick.sim.timeline.findings import Finding, Label
from tiletick.sim.timeline.record import State, Timeline
from tiletick.traces.analysis import Analysis, Cause
from tiletick.traces.analysis.excerpt import excerpt, rows_for_each
from tiletick.traces.plots.heatmap import busiest, heat_map
from tiletick.traces.viewer.advice import advice_sections
from tiletick.traces.viewer.launch import Files, launch_facts, launch_tables
from tiletick.traces.viewer.markup import Section, bullets, element, picture
from tiletick.traces.viewer.packing import pack
from tiletick.traces.viewer.sections import launch_sections, time_by_kernel

MAX_INSTRUCTIONS = 2_000_000
"""A browser opens a page of this many in a few seconds."""
_ENUMS = {"Kind": Kind, "Mode": Mode, "RowState": State, "Cause": Cause}
"""What the scripts import from enums.js, which is not a file."""
_ADDED = ", with added sections"
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./([\w.]+)";\n', re.MULTILINE)


def write_report(
    timelines: Sequence[Timeline],
    findings: Sequence[Finding],
    path: str | Path,
    *,
    sections: Sequence[Section] = (),
    sources: Mapping[str, str] | None = None,
    unchecked: Iterable[str] = (),
    verdict: tuple[str, str] | None = None,
) -> None:
    """`sections` join the summary. `sources` and `unchecked` add to what the timelines carry.

    `verdict` is that of a check, and what it means.
    """
    numbers = {timeline: number for number, timeline in enumerate(dict.fromkeys(timelines))}
    files = Files({name: text for t in reversed(numbers) for name, text in t.sources.items()} | dict(sources or {}))
    shared = [time_by_kernel(timelines)] if len(timelines) > 1 else []
    if verdict:
        word, meaning = verdict
        shared.insert(0, Section(f"Verdict: {word}", bullets([meaning]), wide=True, leading=True))
    if on_array := busiest(timelines):
        drawing = picture(heat_map(on_array, "svg").decode(), "A heat map of the load on each link of the array")
        shared.append(Section("Link load", drawing, numbers[on_array], wide=True))
    if compilers := compiler_lines(compilers_of(numbers)):
        shared.append(Section("Compiler", bullets(compilers)))
    if left_out := _left_out(list(numbers), unchecked):
        shared.append(Section("Not checked", bullets(left_out)))
    start, _, tail = _template(timelines, added=bool(sections)).partition("<!-- data -->")
    with whole_file(path, REPORT) as file:
        file.write(start.encode())
        told = [_finding(finding, timelines, files) for finding in findings]
        most = rows_for_each(numbers, MAX_INSTRUCTIONS)
        for timeline, number in numbers.items():
            own = [f for f in told if f["launch"] is not None and timelines[f["launch"]] is timeline]
            labels = [label for finding in own for label in finding["labels"]]
            file.write(_data_element(f"launch-{number}", _launch(timeline, files, labels, most)))
        index = {
            "launches": [
                {"name": t.name, "target": t.hardware.target, "timeUs": t.time_us, "exact": t.exact} for t in numbers
            ],
            "order": [numbers[timeline] for timeline in timelines],
            "findings": told,
            "sections": [_section(section) for section in (*advice_sections(timelines), *shared, *sections)],
            "partial": bool(left_out),
        }
        index["files"] = [{"name": name, "text": text} for name, text in files.numbers]
        file.write(_data_element("index", pack(index)) + tail.encode())


def has_added_sections(report: Path) -> bool:
    """Whether it shows what its timeline does not hold, such as a model's tables."""
    return _ADDED.encode() in head(report, 300)


def _launch(timeline: Timeline, files: Files, labels: Sequence[dict[str, Any]], most: int) -> bytes:
    """The `labels` of its findings are renumbered to the rows that are drawn."""
    whole = Analysis(timeline)
    sections = [_section(section) for section in launch_sections(whole, files)]
    drawn, number, notice = excerpt(whole, most, [label["row"] for label in labels])
    del whole
    for label in labels:
        label["row"] = int(number[label["row"]])
    return pack(launch_facts(drawn, files) | {"sections": sections, "excerpt": notice}, launch_tables(drawn))


def _left_out(timelines: Sequence[Timeline], unchecked: Iterable[str]) -> list[str]:
    texts = list(dict.fromkeys([*unchecked, *(text for timeline in timelines for text in timeline.unchecked)]))
    ran = {form.site for timeline in timelines for form in timeline.forms}
    unreached = sorted({site[:2] for timeline in timelines for site in timeline.unreached if site not in ran})
    for file, places in groupby(unreached, key=lambda place: place[0]):
        texts.append(f"lines of {Path(file).name} that never ran: {', '.join(str(line) for _, line in places)}")
    return texts


def _data_element(name: str, blob: bytes) -> bytes:
    return b'<script type="text/plain" id="%s">%s</script>\n' % (name.encode(), blob)


def _section(section: Section) -> dict[str, Any]:
    body = element("div", section.body, class_="body")
    card = element("section", element("h2", section.title), body, class_="card wide" if section.wide else "card")
    # What describes the whole run comes first, and pictures last, so that the timeline stays on the first screen.
    place = "overview" if section.leading else "pictures" if "<img " in body else "summary"
    return {"html": card, "title": section.title, "launch": section.launch, "place": place}


def _finding(finding: Finding, timelines: Sequence[Timeline], files: Files) -> dict[str, Any]:
    launch = _launch_of(finding, timelines)
    timeline = None if launch is None else timelines[launch]
    labels = [
        {**files.place(label.site, timeline), "text": label.text, "row": label.row if _has(timeline, label) else -1}
        for label in finding.labels
    ]
    told = {key: getattr(finding, key) for key in ("kind", "severity", "message", "notes", "fix", "count")}
    return {**told, "launch": launch, "labels": labels}


def _launch_of(finding: Finding, timelines: Sequence[Timeline]) -> int | None:
    """The launch that the finding names, or else the first that has its instructions. It may be of another run."""
    named = finding.details.get("launch")
    first = [named] if isinstance(named, int) and 0 <= named < len(timelines) else []
    labels = [label for label in finding.labels if label.row >= 0]
    candidates = [*first, *range(len(timelines))] if labels else first
    return next((n for n in candidates if all(_has(timelines[n], label) for label in labels)), None)


def _has(timeline: Timeline | None, label: Label) -> bool:
    return timeline is not None and 0 <= label.row < len(timeline) and timeline.form(label.row).site == label.site


def _template(timelines: Sequence[Timeline], *, added: bool) -> str:
    names = list(dict.fromkeys(timeline.name for timeline in timelines))
    members = {name: json.dumps({member.name: member.value for member in enum}) for name, enum in _ENUMS.items()}
    enums = "".join(f"const {name} = {text};\n" for name, text in members.items())
    script = "".join(_modules("main.js", {"enums.js": enums}).values())
    parts = {
        "title": escape(printable(", ".join(names[:3]) or "no launch", 80)),
        "added": _ADDED * added,
        "style": _static("style.css"),
        "script": script,
        "digest": b64encode(sha256(script.encode()).digest()).decode(),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], _static("report.html"))


def _modules(name: str, joined: dict[str, str]) -> dict[str, str]:
    """A module after those that it imports. Joined, they share one scope, so top-level names must differ."""
    if name not in joined:
        text = _static(name)
        for imported in _IMPORT.findall(text):
            _modules(imported, joined)
        joined[name] = re.sub(r"^export ", "", _IMPORT.sub("", text), flags=re.MULTILINE)
    return joined


def _static(name: str) -> str:
    return (package_files("tiletick.traces.viewer") / "static" / name).read_text(encoding="utf-8")
