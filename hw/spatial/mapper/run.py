"""`tiletick map`: search each launch's mappings, run the best, and explain it."""

from collections.abc import Hashable
from pathlib import Path
from typing import Any

from tiletick.hw.spatial.lowering.mapping import Mapping
from tiletick.hw.spatial.lowering.space import Space
from tiletick.hw.spatial.mapper.explanation import bottleneck, explain, trial_json, trials_table
from tiletick.hw.spatial.mapper.following import Chooser
from tiletick.hw.spatial.mapper.search import MappingSearch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io import limits
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.layout import View
from tiletick.sim.protocols import Attachment, CommandHost, RunResult, Target

DEFAULT_TARGET = "wormhole"


class _Searcher(Chooser):
    def __init__(self, settings: Settings, trials: int | None, exhaustive: bool) -> None:
        self._settings, self._trials, self._exhaustive = settings, trials, exhaustive
        self.searches: dict[Hashable, MappingSearch] = {}

    def choose(self, target: Target, space: Space) -> Mapping:
        launch = space.problem.launch
        # Where the pointers point decides what may be shared, so it is part of what makes a launch the same.
        places = (
            given if not isinstance(given, View) else (given.allocation.memory, given.address)
            for given in launch.arguments
        )
        key = launch.program, launch.grid, repr(launch.options), *places
        if key not in self.searches:
            self.searches[key] = MappingSearch(target, space, self._settings, self._trials, self._exhaustive)
        return self.searches[key].trials[0].mapping


def _mapping_of(result: RunResult) -> object:
    return next((each.details["mapping"] for each in result.attachments[::-1] if "mapping" in each.details), None)


def map_kernel(
    host: CommandHost,
    path: str | Path | None = None,
    *,
    exact: bool = False,
    values: bool | None = None,
    trials: int | None = None,
    exhaustive: bool = False,
    **options: Any,
) -> RunResult:
    """The run under the best mapping. Its last attachment explains that of the longest launch."""
    # The trials sample the waves only if the winner's run will, so that their cycles agree.
    sampled = not exact and (values is False or (values is None and options.get("launch") is not None))
    with limits.in_force(options):
        settings = Settings(values=False, exact=not sampled, progress=options.get("progress"))
    searcher = _Searcher(settings, trials, exhaustive)
    options["target"], options["mapping"] = options.get("target") or DEFAULT_TARGET, searcher
    result = host.simulate(path, exact=exact, values=False if sampled else values, **options)
    if (winner := _mapping_of(result)) is None:
        raise InputError("launches no Triton kernel, so there is nothing to map", Site(str(path or "<text>")))
    if sampled and values is None and result.exact:
        options["mapping"] = winner
        result = host.simulate(path, **options)
    timeline = max(result.timelines, key=lambda timeline: timeline.total_cycles)
    named = [search for search in searcher.searches.values() if search.space.problem.outline.name == timeline.name]
    search = min(named, key=lambda search: abs(search.trials[0].cycles - timeline.total_cycles))
    sentences = list(explain(search, timeline))
    details = {
        "mappings": [trial_json(search.space.problem, trial) for trial in search.trials],
        "baseline": trial_json(search.space.problem, search.baseline),
        "bottleneck": bottleneck(timeline),
        "explanation": sentences,
    }
    result.attach(Attachment(details, title="Why this mapping", sentences=sentences, tables=[trials_table(search)]))
    return result
