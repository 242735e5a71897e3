"""The `[structure]` of a target file: a machine's pipes, memories, cores, routes and families of flags.

[structure.pipes]
MTE2 = { role = "transfer", queue = "queue.MTE2", source = "the manual" }

A number is written in place, or as the key of a figure, so that `--set` and sweeps reach it. A file that extends
another adds entries, or changes single fields of those that it inherits. docs/target-files.md lists the fields.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.source import InputError
from tiletick.sim.io.stored import Stored
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.machine.figures import BASES, STRUCTURE, Figures, read_toml
from tiletick.sim.machine.hardware import FlagRule, Hardware, PipeSpec, Route, SpaceSpec

T = TypeVar("T")

_ROLES = ("scalar", "compute", "transfer")
_MOST_ENTRIES = 255
_LARGEST_IN_PLACE = 1 << 15
"""A larger number must be a figure, whose own bounds keep it from exhausting the simulator."""
_REQUIRED = {"pipes": "role", "cores": "pipes", "routes": "pipe"}


class _Field(NamedTuple):
    value: Any
    file: Stored


_Tables = dict[str, dict[str, dict[str, _Field]]]
"""The fields of each entry of each table."""


def read_hardware(figures: Figures, built_in: Path, peaks: Mapping[str, float]) -> Hardware:
    """`peaks` has the operations a cycle of the pipes that compute. The machine adds `paths` and `floor` itself.

    `built_in` is the machine's own target file. Its code relies on every part that this file names, and a target that
    describes no structure of its own, as none did in the first release, has that file's.
    """
    own, files = read_toml(built_in), figures.files
    tables = _merged(files if files and STRUCTURE in files[0].data else (own, *files))
    if files:
        _require_parts(tables, own, files[0])
    reader = _Reader(figures, tables)
    pipes = [PipeSpec(name, peak=peaks.get(name, 0), **fields) for name, fields in reader.entries("pipes")]
    for position, pipe in enumerate(pipes):
        if (pipe.role == "scalar") != (position == 0):
            reader.refuse("pipes", pipe.name, "role", "the first pipe, and no other, has the role `scalar`")
    cores = dict(reader.entries("cores"))
    return Hardware(
        figures.name,
        figures.count("clock_mhz"),
        pipes,
        {name: core["pipes"] for name, core in cores.items()},
        {name: core.get("count", 1) for name, core in cores.items()},
        [SpaceSpec(name, **fields) for name, fields in reader.entries("spaces")],
        [_flag_rule(name, **fields) for name, fields in reader.entries("flags")],
        core_spaces={name: core.get("spaces", ()) for name, core in cores.items()},
        store_pipes={name: core["store_pipe"] for name, core in cores.items() if "store_pipe" in core},
        flag_targets={name: core["flags"] for name, core in cores.items() if "flags" in core},
        route_table=[reader.route(name, **fields) for name, fields in reader.entries("routes")],
    )


def _flag_rule(family: str, reserved: Sequence[tuple[str, str]] = (), **fields: Any) -> FlagRule:
    last = fields.get("ids", 0) - 1
    return FlagRule(family, reserved=[(source, target, last) for source, target in reserved], **fields)


def _merged(files: Sequence[Stored]) -> _Tables:
    tables: _Tables = {table: {} for table in ("pipes", "spaces", "cores", "routes", "flags")}
    for file in files:
        for table, _ in _items(file):
            if table not in tables:
                message = f"`structure` has no table `{table}`{nearest(table, tables)}; it has {', '.join(tables)}"
                raise InputError(message, file.site(STRUCTURE, table))
            for name, entry in _items(file, table):
                if table == "routes" and entry is False:
                    tables[table].pop(name, None)
                    continue
                fields = tables[table].setdefault(name, {})
                fields.update((key, _Field(value, file)) for key, value in _items(file, table, name))
                if table in _REQUIRED and _REQUIRED[table] not in fields:
                    message = f"`structure.{table}.{name}` needs a `{_REQUIRED[table]}`"
                    raise InputError(message, file.site(STRUCTURE, table, name))
            if len(tables[table]) > _MOST_ENTRIES:
                message = f"`structure.{table}` has over {_MOST_ENTRIES} entries"
                raise InputError(message, file.site(STRUCTURE, table))
    return tables


def _items(file: Stored, *keys: str) -> Collection[tuple[str, Any]]:
    table = file.data.get(STRUCTURE, {})
    for key in keys:
        table = table[key]
    if not isinstance(table, dict):
        raise InputError(f"`{'.'.join((STRUCTURE, *keys))}` must be a table", file.site(STRUCTURE, *keys))
    return table.items()


def _require_parts(tables: _Tables, built_in: Stored, root: Stored) -> None:
    """A machine can do without a route, and a switch that is left out is off."""
    for table, entries in built_in.data[STRUCTURE].items():
        for name, entry in entries.items() if table != "routes" else ():
            if name not in tables[table]:
                raise InputError(f"this machine needs `{name}` in `structure.{table}`", root.site(STRUCTURE, table))
            for key, value in entry.items():
                if key not in (*tables[table][name], "source", "basis") and not isinstance(value, bool):
                    message = f"this machine needs `{key}` in `structure.{table}.{name}`"
                    raise InputError(message, root.site(STRUCTURE, table, name))


class _Reader:
    """Checks each field, and looks up the figures that it names."""

    def __init__(self, figures: Figures, tables: _Tables) -> None:
        self._figures, self._tables = figures, tables
        pipe, space = partial(_one_of, tables["pipes"], "pipe"), partial(_one_of, tables["spaces"], "space")
        pipes, count, number = partial(_list_of, pipe), self._count, partial(self._count, least=0)
        self._fields: dict[str, dict[str, Callable[[Any], Any]]] = {
            "pipes": {
                "role": partial(_one_of, _ROLES, "role"),
                "queue": count,
                "cache_line": number,
                **dict.fromkeys(("ordered", "posted", "inline", "no_barrier", "no_cross_core_set"), _switch),
            },
            "spaces": {"capacity": count, "alignment": count, "per_block": _switch},
            "cores": {
                "count": count,
                "pipes": pipes,
                "spaces": partial(_list_of, space),
                "store_pipe": pipe,
                "flags": partial(_table_of, pipe, pipes),
            },
            "routes": {"pipe": pipe},
            "flags": {
                "ids": count,
                "limit": count,
                "between": partial(_one_of, ("pipes", "cores"), "choice"),
                "kept_ids": number,
                "barrier_ids": number,
                "reserved": partial(_list_of, partial(_pair_of, pipe, pipe)),
                "library_ids": partial(_list_of, partial(_pair_of, number, str)),
                **dict.fromkeys(("balanced", "phased", "circular", "mutex"), _switch),
            },
        }

    def entries(self, table: str) -> Iterator[tuple[str, dict[str, Any]]]:
        readers = self._fields[table]
        for name, fields in self._tables[table].items():
            values = {}
            for key, (value, _) in fields.items():
                try:
                    if key in readers:
                        values[key] = readers[key](value)
                    elif key == "basis":
                        _one_of(BASES, "basis", value)
                    elif key != "source":
                        raise InputError(f"there is no such field{nearest(key, readers)}; try {', '.join(readers)}")
                except InputError as error:
                    if isinstance(value, str) and key in readers and value in self._figures:
                        raise  # the figure is at fault, and it may come from another file or from `--set`
                    self.refuse(table, name, key, error.message)
            yield name, values

    def route(self, name: str, pipe: str) -> Route:
        source, _, destination = name.partition("->")
        spaces = self._tables["spaces"]
        if source not in spaces or destination not in spaces or source == destination == GLOBAL:
            cause = f'a route is named like "{GLOBAL}->L1", after two of {", ".join(spaces)}, not both {GLOBAL}'
            self.refuse("routes", name, "pipe", cause)
        return Route(source, destination, pipe)

    def refuse(self, table: str, name: str, key: str, cause: str) -> NoReturn:
        site = self._tables[table][name][key].file.site(STRUCTURE, table, name, key)
        raise InputError(f"`structure.{table}.{name}.{key}`: {cause}", site) from None

    def _count(self, value: Any, least: int = 1) -> int:
        if isinstance(value, str):
            return self._figures.count(value) if least else int(self._figures[value])
        if type(value) is not int or not least <= value <= _LARGEST_IN_PLACE:
            span = f"from {least} to {_LARGEST_IN_PLACE:,}"
            raise InputError(f"expected the key of a figure, or a whole number {span}, not {value!r:.30}")
        return value


def _switch(value: Any) -> bool:
    if not isinstance(value, bool):
        raise InputError(f"expected true or false, not {value!r:.30}")
    return value


def _one_of(known: Collection[str], what: str, value: Any) -> str:
    if not isinstance(value, str) or value not in known:
        raise InputError(f"{value!r:.30} is not a {what}; those are {', '.join(known)}")
    return value


def _list_of(read: Callable[[Any], T], value: Any) -> tuple[T, ...]:
    if not isinstance(value, list):
        raise InputError(f"expected a list, not {value!r:.30}")
    return tuple(map(read, value))


def _pair_of(first: Callable[[Any], Any], second: Callable[[Any], Any], value: Any) -> tuple[Any, Any]:
    if not isinstance(value, list) or len(value) != 2:
        raise InputError(f"expected a list of two, not {value!r:.30}")
    return first(value[0]), second(value[1])


def _table_of(read_key: Callable[[Any], str], read: Callable[[Any], T], value: Any) -> dict[str, T]:
    if not isinstance(value, dict):
        raise InputError(f"expected a table, not {value!r:.30}")
    return {read_key(key): read(item) for key, item in value.items()}
