"""Tells apart the copies of a helper function. Evidence is gathered by site, and every call of one has the same."""

from collections import defaultdict
from dataclasses import replace

from tiletick.sim.io.source import Site
from tiletick.sim.ir.program import Op
from tiletick.sim.legacy import LOOPS
from tiletick.sim.tile.program import TileLaunch
from tiletick.tools.advise.rewriting.draft import Draft
from tiletick.tools.advise.rewriting.structure import ACCESSES

_MARK = "\0"


def distinguished(launch: TileLaunch) -> TileLaunch:
    """Each loop, and the accesses in each loop, get sites of their own. The launch itself, if they have already."""
    marked, recipe = _marked(launch), launch.recipe
    if marked is launch or recipe is None:
        return marked
    again = recipe._replace(compile=lambda changes: _marked(replace(launch, program=recipe.compile(changes))).program)
    return replace(marked, recipe=again)


def as_written(site: Site) -> Site:
    return site._replace(origin=site.origin.partition(_MARK)[0])


def _marked(launch: TileLaunch) -> TileLaunch:
    """Copies side by side in one loop, as unrolling leaves them, keep one site."""
    draft = Draft(launch)
    places: dict[tuple[Site, str], dict[Op | None, int]] = defaultdict(dict)
    for op in draft.named(*ACCESSES, *LOOPS):
        seen = places[op.site, op.name]
        loop = op if op.name in LOOPS else next(iter(draft.loops_around(op)), None)
        if copy := seen.setdefault(loop, len(seen)):
            op.site = op.site._replace(origin=f"{op.site.origin}{_MARK}{copy}")
    return draft.finish() if any(len(seen) > 1 for seen in places.values()) else launch
