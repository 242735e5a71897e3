"""The advice that timelines carry, as sections of the summary."""

from collections.abc import Iterator, Sequence

from tiletick.sim.timeline.advice import LEAST_GAIN, Advice
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.viewer.markup import Markup, Section, bullets, element


def advice_sections(timelines: Sequence[Timeline]) -> Iterator[Section]:
    for timeline in dict.fromkeys(timelines):
        if timeline.advice is not None:
            nothing = element("p", f"No point is left: nothing that was tried gains {LEAST_GAIN - 1:.0%}.")
            body = bullets(map(_item, timeline.advice)) if timeline.advice else nothing
            yield Section("Advice", body, timelines.index(timeline), wide=True)


def _item(advice: Advice) -> Markup:
    lines = advice.lines
    place = f" (line{'s' * (len(lines) > 1)} {', '.join(map(str, lines))})" if lines else ""
    heading = element("b", f"{advice.gain}: {advice.title}")
    return element("span", heading, f"{place}. {advice.evidence} {advice.change}")
