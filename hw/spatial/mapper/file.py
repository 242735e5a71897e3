"""A mapping as JSON, to save, edit and run. docs/mapping.md describes the format."""

from collections.abc import Iterable
from collections.abc import Mapping as Table
from pathlib import Path
from typing import Any, NoReturn

from tiletick.hw.spatial.isa.context import READER, WRITER
from tiletick.hw.spatial.lowering.mapping import OWN, SOURCES, Factors, Fetch, Mapping, Placement
from tiletick.hw.spatial.lowering.problem import Problem
from tiletick.hw.spatial.lowering.space import Space
from tiletick.sim.io.source import InputError
from tiletick.sim.io.stored import Stored, read_json, require_format, whole
from tiletick.sim.ir.program import Op

FORMAT = 1
MAX_DEPTH = 256
_KEYS = ("format", "kernel", "rows", "columns", "waves", "loads", "store_depth")
_NOTES = ("target", "axes", "line")
"""Keys that are written for the reader's sake, and not read back."""


def to_json(problem: Problem, mapping: Mapping) -> dict[str, Any]:
    outline, placement = problem.outline, mapping.placement
    return {
        "format": FORMAT,
        "kernel": outline.name,
        "target": problem.chip.figures.name,
        "axes": dict(problem.axes(placement).sizes),
        "rows": dict(placement.rows),
        "columns": dict(placement.columns),
        "waves": list(placement.waves),
        "loads": {
            outline.names[load]: {"line": load.site.line, **fetch._asdict()}
            for load, fetch in zip(outline.loads, mapping.loads)
        },
        "store_depth": mapping.store_depth,
    }


class MappingFile:
    def __init__(self, source: str | Path | Table[str, Any]) -> None:
        """A path, or the JSON itself. A result that holds a `mapping` will do too."""
        self._stored = Stored("<mapping>", source) if isinstance(source, Table) else read_json(source)
        data = self._stored.data
        self._data: Table[str, Any] = data.get("mapping", data) if isinstance(data, Table) else data
        if not isinstance(self._data, Table) or "format" not in self._data or "kernel" not in self._data:
            self.refuse('not a mapping: it needs "format" and "kernel". `tiletick map -o DIR` saves one')
        require_format(self._data["format"], FORMAT, self._stored.site("format"))
        self._require_keys(self._data, _KEYS)
        self.kernel = self._data["kernel"]

    def refuse(self, message: str, *path: str) -> NoReturn:
        """`path` is the keys that lead to the fault."""
        raise InputError(message, self._stored.site(*path))

    def mapping(self, space: Space) -> Mapping:
        problem, chip = space.problem, space.problem.chip
        placement, given = self._placement(problem), self._data.get("loads", {})
        loads = {problem.outline.names[load]: load for load in problem.outline.loads}
        self._require_keys(given, loads, "loads")
        fetches = (self._fetch(problem, placement, name, load, given.get(name, {})) for name, load in loads.items())
        mapping = Mapping(placement, tuple(fetches), self._whole(self._data.get("store_depth", 2), 1, "store_depth"))
        if 2 * (shared := sum(fetch.source != OWN for fetch in mapping.loads)) > chip.figures.count("l1.semaphores"):
            self.refuse(f"{shared} broadcasts take {2 * shared} semaphores, more than a core has", "loads")
        if (used := space.assemble(mapping).l1_bytes) > chip.l1 and space.assemble(space.baseline).l1_bytes <= chip.l1:
            self.refuse(f"takes {used:,} bytes of L1, and a core has {chip.l1:,}; lower a hoist or a depth", "loads")
        return mapping

    def _placement(self, problem: Problem) -> Placement:
        chip, waves = problem.chip, self._data.get("waves", [])
        if not isinstance(waves, list) or not all(isinstance(axis, str) and waves.count(axis) == 1 for axis in waves):
            self.refuse('"waves" must list axes, each at most once', "waves")
        placement = Placement(self._factors("rows"), self._factors("columns"), tuple(waves))
        named = {*waves, *dict(placement.rows), *dict(placement.columns)}
        if not any(named <= axes.sizes.keys() for axes in problem.arrangements):
            known = " or else ".join(", ".join(axes.sizes) for axes in problem.arrangements)
            self.refuse(f"uses the axes {', '.join(sorted(named))}, and this launch has {known}", "rows")
        for key, used, built in (("rows", placement.height, chip.rows), ("columns", placement.width, chip.columns)):
            if used > built:
                self.refuse(f"uses {used} {key} of cores, and {chip.figures.name} has {built}", key)
        # An axis that no longer fits the array needs a loop. It goes outermost, where it disturbs no hoisting.
        sizes = problem.axes(placement).sizes
        missing = [axis for axis, size in sizes.items() if size > placement.spread(axis) and axis not in waves]
        return placement._replace(waves=(*missing, *waves))

    def _factors(self, key: str) -> Factors:
        given = self._data.get(key, {})
        if not isinstance(given, Table):
            self.refuse(f'"{key}" must say how many of each axis lie side by side, as in {{"x": 8}}', key)
        return tuple((str(axis), self._whole(factor, 1, key, axis, most=1 << 14)) for axis, factor in given.items())

    def _fetch(self, problem: Problem, placement: Placement, name: str, load: Op, given: Any) -> Fetch:
        path, usage = ("loads", name), problem.footprints.usages[load]
        self._require_keys(given, Fetch._fields, *path)
        fetch = Fetch(**{key: value for key, value in given.items() if key in Fetch._fields})
        for key, chosen, choices in (("source", fetch.source, SOURCES), ("stream", fetch.stream, (READER, WRITER))):
            if chosen not in choices:
                self.refuse(f'the "{key}" of {name} must be one of {", ".join(choices)}', *path, key)
        depth, hoist = self._whole(fetch.depth, 1, *path, "depth"), self._whole(fetch.hoist, 0, *path, "hoist")
        why = "" if usage.regular else "its addresses are irregular"
        if usage.written:
            why = "the kernel writes what it reads"
        load_name = f"the load of {name} on line {load.site.line}"
        if fetch.source not in (sources := problem.sources(placement, load)):
            why = why or "those cores do not read the same tiles"
            cause = f"{load_name} cannot be a {fetch.source} broadcast: {why}. It can be: {', '.join(sources)}"
            self.refuse(cause, *path, "source")
        if hoist > (levels := len(problem.loops(placement, load))):
            why = why or "there are no more loops with a fixed number of trips around it"
            self.refuse(f'{load_name} can have a "hoist" of {levels} at most: {why}', *path, "hoist")
        return fetch._replace(depth=depth, hoist=hoist)

    def _whole(self, value: Any, least: int, *path: str, most: int = MAX_DEPTH) -> int:
        if (number := whole(value)) is None or not least <= number <= most:
            self.refuse(f'"{path[-1]}" must be a whole number from {least} to {most}, not {value!r:.20}', *path)
        return number

    def _require_keys(self, table: Any, known: Iterable[str], *path: str) -> None:
        if not isinstance(table, Table):
            self.refuse(f'"{path[-1]}" must be an object', *path)
        for key in table:
            if key not in known and (key not in _NOTES or path == ("loads",)):
                self.refuse(f'there is no "{key}" here; there are: {", ".join(known) or "none"}', *path, key)
