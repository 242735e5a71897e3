"""The summary's own sections. To add one for every launch, write a function and list it in `launch_sections`."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from tiletick.sim.intervals import totals
from tiletick.sim.io.source import Site
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.analysis import Analysis, Reason
from tiletick.traces.viewer.launch import Files
from tiletick.traces.viewer.markup import Markup, Section, bullets, element, meter, percent, table
from tiletick.traces.viewer.roofline import draw_roofline

PIPE_COLOURS = 7
"""style.css defines --pipe-0 to just below this. The first is the scalar pipe's alone."""
LISTED_LINES = 6
LISTED_LINKS = 4
STACK_LETTERS = 44
"""About as many as fit across a section."""


def launch_sections(analysis: Analysis, files: Files) -> list[Section]:
    if not len(analysis.timeline):
        return []
    sections = [_pipes(analysis), _critical_path(analysis, files), _traffic(analysis), _roofline(analysis)]
    return [section for section in (*sections, _remarks(analysis.timeline, files)) if section]


def time_by_kernel(timelines: Sequence[Timeline]) -> Section:
    launches = Counter(timeline.name for timeline in timelines)
    first: dict[str, int] = {}
    times: dict[str, float] = {}
    for number, timeline in enumerate(timelines):
        times[timeline.name] = times.get(timeline.name, 0) + timeline.time_us
        first.setdefault(timeline.name, number)
    total = sum(times.values()) or 1
    rows = [
        (element("button", name, data_launch=first[name]), f"{launches[name]:,}", f"{time:,.2f}", meter(time / total))
        for name, time in sorted(times.items(), key=lambda pair: -pair[1])
    ]
    return Section("All launches", table(["kernel", "launches", "µs", "of the time"], rows))


def _colour(timeline: Timeline, pipe: str) -> str:
    number = [spec.name for spec in timeline.hardware.pipes].index(pipe)
    return f"var(--pipe-{number and 1 + (number - 1) % (PIPE_COLOURS - 1)})"


def _pipes(analysis: Analysis) -> Section:
    timeline = analysis.timeline
    cycles, rows = max(timeline.cycles, 1), []
    for unit, cores, busy, share in analysis.pipes:
        stalls = {cause.label: by[unit] / (cores * cycles) for cause, by in analysis.stalls_by_pipe.items() if by[unit]}
        if busy or stalls:
            title = f"busy {percent(share)}" + "".join(f"; stalled {percent(s)} ({why})" for why, s in stalls.items())
            bar = meter(share, _colour(timeline, unit.pipe), stalled=sum(stalls.values()), title=title)
            rows.append(
                (unit.label, bar, percent(analysis.overlap[unit]), percent(analysis.path_by_pipe[unit] / cycles))
            )
    return Section("Pipes", table(["", "busy, stalled", "overlap", "critical"], rows))


def _critical_path(analysis: Analysis, files: Files) -> Section | None:
    timeline = analysis.timeline
    if not timeline.cycles:
        return None
    by_pipe = [(u.label, cycles, _colour(timeline, u.pipe)) for u, cycles in analysis.path_by_pipe.items()]
    by_reason = [(reason.label, cycles, "var(--plain)") for reason, cycles in analysis.path_by_reason.items()]
    names = _heaviest_by_line(analysis)
    rows = []
    for cost in sorted(analysis.lines, key=lambda cost: -cost.critical)[:LISTED_LINES]:
        if cost.critical:
            place = files.place(Site(cost.file, cost.line), timeline)
            name = f"{cost.line}: {names[cost.file, cost.line]}"
            link = element("button", name, title=name, data_file=place["file"], data_line=cost.line)
            rows.append((link, f"{cost.critical:,}", meter(cost.critical / timeline.cycles)))
    stacks = _stack(by_pipe, timeline.cycles), _stack(by_reason, timeline.cycles)
    return Section("Critical path", element("div", *stacks, table(["line", "cycles", "share"], rows)))


def _heaviest_by_line(analysis: Analysis) -> dict[tuple[str, int], str]:
    """The op that has most of each line's critical time. The dispatcher's, since the op before, is no op's fault."""
    timeline, segments = analysis.timeline, analysis.path.segments
    own = segments.row >= 0
    key = timeline.rows.form[segments.row[own]].astype(np.int64) * 2 + (segments.reason[own] == Reason.SCALAR)
    by_form = totals(key, (segments.end - segments.start)[own], 2 * len(timeline.forms)).reshape(-1, 2)
    by_line: dict[tuple[str, int], Counter[str]] = defaultdict(Counter)
    for form, (cycles, dispatch) in zip(timeline.forms, by_form.tolist()):
        by_line[form.site[:2]].update({form.name: cycles, "scalar work": dispatch})
    return {line: ops.most_common(1)[0][0] for line, ops in by_line.items()}


def _stack(parts: Sequence[tuple[str, int, str]], total: int) -> Markup:
    pieces = []
    for name, cycles, colour in sorted(parts, key=lambda part: -part[1]):
        if cycles:
            text, style = f"{name} {percent(cycles / total)}", f"flex:{cycles / total:.5f};background:{colour}"
            room = STACK_LETTERS * cycles / total - 0.5
            fitting = next((words for words in (text, name, name.rpartition(" ")[2]) if len(words) <= room), "")
            pieces.append(element("span", fitting, style=style, title=f"{text}: {cycles:,} cycles"))
    return element("div", *pieces, class_="stack")


def _remarks(timeline: Timeline, files: Files) -> Section | None:
    items = []
    for topic, text, site, _ in timeline.remarks:
        lead: list[object] = [f"{topic}: "]
        if site:
            file = files.place(site, timeline)["file"]
            lead += [element("button", f"line {site.line}", data_file=file, data_line=site.line), ": "]
        items.append(element("span", *lead, text))
    return Section("On this machine", bullets(items), wide=True) if items else None


def _traffic(analysis: Analysis) -> Section | None:
    rows: list[tuple[str, str, str]] = []
    for path in analysis.paths:
        title = f"{path.rate:,.1f} bytes a cycle on each core that used it, and {path.active_rate:,.1f} while active"
        load = meter(path.rate / path.peak, title=f"{title}; the peak is {path.peak:,.0f}") if path.peak else "no peak"
        rows.append((path.name.replace("->", " → "), _size(path.bytes), load))
    units = {link.name for link in analysis.timeline.links if link.unit != "bytes"}
    for link in analysis.links[: LISTED_LINKS + len(units)]:
        if link.bytes and link.name in units:
            rows.append((f"{link.name} unit (shared)", "", meter(link.share)))
        elif link.bytes:
            load = meter(link.share, title=f"the peak is {link.peak:,.0f} bytes a cycle, for all cores")
            rows.append((f"{link.name} (shared)", _size(link.bytes), load))
    return Section("Bytes moved", table(["", "bytes", "of peak"], rows)) if rows else None


def _roofline(analysis: Analysis) -> Section | None:
    points = [(point, _colour(analysis.timeline, point.pipe)) for point in analysis.roofline if point.intensity]
    return Section("Roofline", draw_roofline(points)) if points else None


def _size(count: int) -> str:
    for unit, size in (("GiB", 1 << 30), ("MiB", 1 << 20), ("KiB", 1 << 10)):
        if count >= size:
            return f"{count / size:,.1f} {unit}"
    return f"{count} B"
