"""Point 10: a load of what the last iteration loaded too."""

from collections.abc import Iterator

from tiletick.sim.io.source import Site
from tiletick.sim.timeline.advice import Advice
from tiletick.tools.advise.rewriting.draft import Draft
from tiletick.tools.advise.study import Study
from tiletick.tools.advise.wording import lines, named


def invariant_loads(study: Study) -> Iterator[Advice]:
    repeats = {}
    for each in study.evidence.traffic:
        if each.reads and each.near in ("UB", "") and each.memory not in study.evidence.written:
            own = each.program == each.program[0]
            distinct = len(set(zip(each.address[own].tolist(), each.pattern[own].tolist())))
            if own.sum() >= 2 * distinct and study.evidence.has_room_for(each.distinct_bytes(own)):
                repeats[each] = int(own.sum()) // distinct
    hoisted: dict[Site, Site] = {}
    if study.is_tiled:
        draft = Draft(study.tiled)
        for load in [op for op in draft.accesses if op.name == "load"]:
            is_repeated = any(study.evidence.trips[loop.site] > 1 for loop in draft.loops_around(load))
            if is_repeated and (loop := draft.hoist(load)):
                hoisted[load.site] = loop.site
        if (traffic := study.evidence.traffic_at(hoisted)) and (trial := study.best(draft.finish())):
            yield Advice(
                10,
                list(hoisted),
                f"The loop on {lines(hoisted.values())} loads the same bytes of {named(t.buffer for t in traffic)} in "
                f"each of up to {max(study.evidence.trips[loop] for loop in hoisted.values()):,} iterations.",
                "Load them once, before the loop.",
                trial.speedup,
            )
    if traffic := [each for each in repeats if each.site not in hoisted]:
        yield Advice(
            10,
            [each.site for each in traffic],
            f"A program loads the same bytes of {named(each.buffer for each in traffic)} up to "
            f"{max(repeats[each] for each in traffic):,} times.",
            "Keep them in UB, or nest the loops so that the one in which they do not change is innermost. "
            "The bound is that of these loads taking no time.",
            study.bound_if_gone([each.site for each in traffic]),
            bound=True,
        )
