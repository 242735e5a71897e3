"""Point 10: a load of what the last iteration loaded too."""

from collections.abc import Iterator

from tiletick.hw.ascend.advice.bounds import bound_if_gone
from tiletick.hw.ascend.advice.on_chip import has_room_for, is_vector_load
from tiletick.sim.advice.study import Study
from tiletick.sim.advice.wording import lines, named
from tiletick.sim.io.source import Site
from tiletick.sim.tile.rewriting.draft import Draft
from tiletick.sim.timeline.advice import Advice


def invariant_loads(study: Study) -> Iterator[Advice]:
    repeats = {}
    for each in study.evidence.traffic:
        if is_vector_load(each) and each.memory not in study.evidence.written:
            own = each.program == each.program[0]
            distinct = len(set(zip(each.address[own].tolist(), each.pattern[own].tolist())))
            if own.sum() >= 2 * distinct and has_room_for(study.evidence, each.distinct_bytes(own)):
                repeats[each] = int(own.sum()) // distinct
    hoisted: dict[Site, Site] = {}
    if study.is_tiled:
        draft = Draft(study.tiled)
        for load in draft.loads:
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
            bound_if_gone(study, [each.site for each in traffic]),
            bound=True,
        )
