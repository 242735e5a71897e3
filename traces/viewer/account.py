"""A frontend's own account, as sections of the summary."""

from collections.abc import Mapping, Sequence

from tiletick.sim.account import Account, Chart, Link, Span
from tiletick.sim.timeline.record import Timeline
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
    colours = _colours(account.charts)
    sections += [Section(chart.title, _chart(chart, colours, first), wide=True) for chart in account.charts]
    for title, headings, rows, _ in account.tables:
        cells = ([_cell(cell, first) for cell in row] for row in rows)
        sections.append(Section(title, table(headings, cells), wide=len(headings) > _NARROW_COLUMNS))
    return [section._replace(leading=True) for section in sections]


def _cell(cell: object, first: Mapping[Timeline, int]) -> object:
    if isinstance(cell, Link) and cell.timeline is not None and cell.timeline in first:
        return element("button", cell.text, data_launch=first[cell.timeline], title=cell.timeline.name)
    return cell


def _colours(charts: Sequence[Chart]) -> dict[str, str]:
    shares: dict[str, float] = {}
    for chart in charts:
        spans = [span for lane in chart.lanes.values() for span in lane if span.timeline is not None]
        total = sum(span.end_us - span.start_us for span in spans) or 1.0
        for span in spans:
            shares[span.label] = shares.get(span.label, 0) + (span.end_us - span.start_us) / total
    longest = sorted(shares, key=lambda label: -shares[label])[:_COLOURS]
    return {label: f"var(--slot-{number})" for number, label in enumerate(longest)}


def _chart(chart: Chart, colours: Mapping[str, str], first: Mapping[Timeline, int]) -> Markup:
    spans = [span for lane in chart.lanes.values() for span in lane]
    start = min((span.start_us for span in spans), default=0.0)
    length = max((span.end_us for span in spans), default=0.0) - start or 1.0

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
