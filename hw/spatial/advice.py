"""Advice for a spatial chip: links of the interconnect that too much traffic shares."""

from collections.abc import Iterator

import numpy as np

from tiletick.sim.advice.study import Study, consult
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.advice import Advice

_HOT = 0.4
"""The part of the whole run for which a link must be busy."""
_UNLIMITED_FLIT = 1 << 16
_MOST_SITES = 3


def advise(study: Study) -> list[Advice]:
    return consult(study, hot_links)


def hot_links(study: Study) -> Iterator[Advice]:
    timeline = study.timeline
    loads = {link: link.carried / link.rate / max(timeline.cycles, 1) for link in timeline.links if link.place}
    hops = sorted((link for link in loads if link.place and link.place.way[0] in "+-"), key=loads.__getitem__)
    if not hops or loads[hops[-1]] < _HOT:
        return
    rows, moves = timeline.rows, np.array([pipe.role == "transfer" for pipe in timeline.hardware.pipes])
    spent = np.bincount(rows.form, (rows.done - rows.start) * (moves[rows.pipe] & (rows.kind == Kind.WORK)))
    sites = list(dict.fromkeys(timeline.forms[form].site for form in np.argsort(-spent) if spent[form]))
    hot = [link for link in hops if loads[link] >= _HOT]
    yield Advice(
        None,
        sites[:_MOST_SITES],
        f"The link {hops[-1].name} is busy {loads[hops[-1]]:.0%} of the time, against "
        f"{np.mean([loads[link] for link in hops]):.0%} on average; {len(hot)} of {len(hops)} are hot.",
        "Multicast what several cores read, send some of the traffic on the other network, or place the cores nearer "
        "their data. The bound is that of links that never hold a packet up.",
        study.bound_on({"noc.flit": _UNLIMITED_FLIT}),
        bound=True,
        topic="hot links",
    )
