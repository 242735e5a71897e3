"""Tells apart the copies of a helper function. Evidence is gathered by site, and all its calls share their sites."""

from collections import defaultdict
from dataclasses import replace

from tiletick.sim.io.source import Site
from tiletick.sim.ir.control import LoopOp
from tiletick.sim.ir.program import Op
from tiletick.sim.tile.memory_ops import Access
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.tile.rewriting.draft import Draft

_MARK = "\0"


def distinguished(launch: TileLaunch) -> TileLaunch:
    """Gives each loop, and the accesses in each loop, sites of their own. If they have them, it returns `launch`."""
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
    places: dict[tuple[Site, type[Op]], dict[Op | None, int]] = defaultdict(dict)
    for op in draft.find(Access, LoopOp):
        seen = places[op.site, type(op)]
        loop = op if isinstance(op, LoopOp) else next(iter(draft.loops_around(op)), None)
        if copy := seen.setdefault(loop, len(seen)):
            op.site = op.site._replace(origin=f"{op.site.origin}{_MARK}{copy}")
    return draft.finish() if any(len(seen) > 1 for seen in places.values()) else launch
