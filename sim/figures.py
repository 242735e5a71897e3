"""Target files: a machine's figures in TOML, each with its source.

format = 1
name = "MyChip"
extends = "Ascend910B3"     # a target's name, or a file beside this one
[hbm]
bandwidth = { value = 800, unit = "GB/s", basis = "measured", source = "our own profile" }
latency = 300               # a bare value overrides the figure that is inherited
"""

import difflib
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from tiletick.sim.source import InputError, Site, decode, read_bytes

FORMAT = 1
BASES = ("specified", "measured", "fitted", "guessed", "given")
MAX_EXTENDS = 16

_parse = lru_cache(maxsize=32)(tomllib.loads)  # parsing a target takes longer than simulating a small kernel


class Figure(NamedTuple):
    value: Any
    """A number, a word, or a list of such values."""
    unit: str = ""
    basis: str = "given"
    source: str = ""


@dataclass(frozen=True)
class Figures:
    name: str
    machine: str
    table: Mapping[str, Figure]
    """By dotted key, such as `hbm.bandwidth`."""

    def __getitem__(self, key: str) -> float:
        value = self.value(key)
        if not isinstance(value, int | float):
            raise InputError(f"the figure `{key}` must be a number, and not negative")
        return value

    def value(self, key: str) -> Any:
        """For a figure that may be a word or a list."""
        if key not in self.table:
            raise InputError(f"the target {self.name} has no figure `{key}`")
        return self.table[key].value

    def __contains__(self, key: str) -> bool:
        return key in self.table

    def overridden(self, values: Mapping[str, float]) -> "Figures":
        table = dict(self.table)
        for key, value in values.items():
            table[key] = _figure(key, value, self.table, {})
        return replace(self, table=table)


def read_figures(path: Path, find: Callable[[str], Path | None], depth: int = 0) -> Figures:
    """`find` gives the file of a target that `extends` names."""
    text = decode(read_bytes(path))
    try:
        data = dict(_parse(text))
    except (ValueError, RecursionError) as error:
        line = re.search(r"line (\d+)", str(error))
        raise InputError(f"not valid TOML: {error}", Site(str(path), int(line[1]) if line else 0)) from None
    if (version := data.pop("format", FORMAT)) != FORMAT:
        raise InputError(f"format {version!r} is not known; this release reads {FORMAT}", _site(path, text, "format"))
    base = Figures("", "", {})
    if (parent := data.pop("extends", None)) is not None:
        beside = path.parent / str(parent)
        file = beside if beside.is_file() else find(str(parent))
        if file is None or depth >= MAX_EXTENDS:
            cause = "is neither a target nor a file" if file is None else "leads back to itself"
            raise InputError(f"`extends`: {parent!r} {cause}", _site(path, text, "extends"))
        base = read_figures(file, find, depth + 1)
    name, machine = str(data.pop("name", path.stem)), str(data.pop("machine", base.machine))
    sources = data.pop("sources", {})
    table = dict(base.table)
    for key, entry in _entries(data, ""):
        try:
            table[key] = _figure(key, entry, base.table, sources if isinstance(sources, dict) else {})
        except InputError as error:
            raise error.at(_site(path, text, key)) from None
    return Figures(name, machine, table)


def _entries(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, entry in table.items():
        if isinstance(entry, dict) and "value" not in entry:
            yield from _entries(entry, f"{prefix}{key}.")
        else:
            yield prefix + key, entry


def _figure(key: str, entry: Any, inherited: Mapping[str, Figure], sources: Mapping[str, Any]) -> Figure:
    if inherited and key not in inherited:
        near = difflib.get_close_matches(key, inherited, 1)
        raise InputError(f"there is no figure `{key}`" + (f"; did you mean `{near[0]}`?" if near else ""))
    entry = entry if isinstance(entry, dict) else {"value": entry}
    value, basis, source = entry["value"], entry.get("basis", "given"), str(entry.get("source", ""))
    numeric = key in inherited and isinstance(inherited[key].value, int | float)
    if not _well_formed(value, words=not numeric):
        raise InputError(f"the figure `{key}` must be a number, and not negative")
    if basis not in BASES:
        raise InputError(f"the basis of `{key}` must be one of {', '.join(BASES)}")
    unit = str(entry.get("unit", inherited[key].unit if inherited else ""))
    short, colon, rest = source.partition(":")
    return Figure(value, unit, basis, f"{sources.get(short, short)}{colon}{rest}")


def _well_formed(value: Any, words: bool) -> bool:
    if isinstance(value, list):
        return all(_well_formed(item, words) for item in value)
    return words if isinstance(value, str) else isinstance(value, int | float) and 0 <= value < 1 << 62


def _site(path: Path, text: str, key: str) -> Site:
    """The line of a dotted key, found part by part."""
    position = 0
    for part in key.split("."):
        position = max(text.find(part, position), position)
    return Site(str(path), text.count("\n", 0, position) + 1)
