"""A frontend's own account, as sections of the summary."""

from collections.abc import Mapping, Sequence

from tiletick.sim.account import Account, Chart, Link, Span
from tiletick.sim.timeline import Timeline
from tiletick.traces.viewer.markup import Markup, Section, bullets, element, table

_NARROW_COLUMNS = 4
_COLOURS = 6
"""style.css defines --slot-0 to just below this. Labels with less time are plain."""
_LETTERS = 170
"""About as many as fit across a chart."""


def account_sections(account: Account | None, timelines: Sequence[Timeline] = ()) -> list[Section]:
    if account is None:
        return []
    first = {timeline: number for number, timeline in reversed(list(enumerate(timelines)))}
    sections = [Section("Result", bullets(account.headline), wide=True)] if account.headline else []
    sections += [Section(chart.title, _chart(chart, first), wide=True) for chart in account.charts]
    for title, headings, rows, _ in account.tables:
        cells = ([_cell(cell, first) for cell in row] for row in rows)
        sections.append(Section(title, table(headings, cells), wide=len(headings) > _NARROW_COLUMNS))
    return sections


def _cell(cell: object, first: Mapping[Timeline, int]) -> object:
    if isinstance(cell, Link) and cell.timeline is not None and cell.timeline in first:
        return element("button", cell.text, data_launch=first[cell.timeline], title=cell.timeline.name)
    return cell


def _chart(chart: Chart, first: Mapping[Timeline, int]) -> Markup:
    spans = [span for lane in chart.lanes.values() for span in lane]
    start = min((span.start_us for span in spans), default=0.0)
    length = max((span.end_us for span in spans), default=0.0) - start or 1.0
    times: dict[str, float] = {}
    for span in spans:
        if span.timeline is not None:
            times[span.label] = times.get(span.label, 0) + span.end_us - span.start_us
    longest = sorted(times, key=lambda label: -times[label])[:_COLOURS]
    colours = {label: f"var(--slot-{number})" for number, label in enumerate(longest)}

    def bar(span: Span) -> Markup:
        time = span.end_us - span.start_us
        style = f"left:{(span.start_us - start) / length:.3%};width:{time / length:.3%}"
        style += f";background:{colours[span.label]}" if span.label in colours else ""
        text = span.label if len(span.label) <= _LETTERS * time / length else ""
        launch = None if span.timeline is None else first.get(span.timeline)
        title = f"{span.description} ({time:,.1f} µs)"
        return element("i" if launch is None else "button", text, style=style, title=title, data_launch=launch)

    lanes = (
        part for name, lane in chart.lanes.items() for part in (element("b", name), element("div", *map(bar, lane)))
    )
    keys = (element("span", element("i", style=f"background:{colour}"), label) for label, colour in colours.items())
    note = element("span", f"{length:,.1f} µs in all. Click a kernel to see its pipes.")
    return element("div", *lanes, element("p", *keys, note), class_="chart")
