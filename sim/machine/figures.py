"""Target files: a machine's figures in TOML, each with its source.

format = 1
name = "MyChip"
extends = "Ascend910B3"     # a target's name, or a file beside this one
[hbm]
bandwidth = { value = 800, unit = "GB/s", basis = "measured", source = "our own profile" }
latency = 300               # a bare value overrides the figure that is inherited
"""

import os
import re
import tomllib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.limits import FILE_SIZE, NESTING
from tiletick.sim.io.source import InputError, Site, decode, read_bytes
from tiletick.sim.io.stored import Stored, require_shallow

FORMAT = 1
STRUCTURE = "structure"
"""The one table that holds no figures. `structure.py` reads it."""
BASES = ("specified", "measured", "fitted", "guessed", "given")
_TARGET_SIZE = FILE_SIZE.part(512)
_BUILT_IN_SIZE = 64 << 10
"""Our own targets are smaller, and must open under a lowered limit."""
_SIZES = ("capacity", "bytes")
_LARGEST_SIZE, _LARGEST_OTHER = 1 << 44, 1 << 20
_LEAST_RATE = 1e-3
_GROWTH = 64
"""A size, count or time may be this many times the figure that it replaces, or 65,536. Rates cost no memory."""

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
    files: tuple[Stored, ...] = field(default=(), repr=False, compare=False)
    """Those that it was read from. Each extends the one before."""

    def __getitem__(self, key: str) -> float:
        value = self.value(key)
        if not isinstance(value, int | float):
            raise InputError(f"the figure `{key}` must be a number")
        return value

    def value(self, key: str) -> Any:
        """For a figure that may be a word or a list."""
        if key not in self.table:
            raise InputError(f"the target {self.name} has no figure `{key}`")
        return self.table[key].value

    def count(self, key: str) -> int:
        if self[key] < 1:
            raise InputError(f"the figure `{key}` of {self.name} must be at least 1")
        return int(self[key])

    def __contains__(self, key: str) -> bool:
        return key in self.table

    def overridden(self, values: Mapping[str, float]) -> "Figures":
        table = dict(self.table)
        for key, value in values.items():
            table[key] = _figure(key, value, self.table, {})
        return replace(self, table=table)


def read_figures(path: Path, find: Callable[[str], Path | None], extending: tuple[Path, ...] = ()) -> Figures:
    """`find` gives the file of a target that `extends` names."""
    stored = read_toml(path)
    stored.require_format(FORMAT)
    data = {key: value for key, value in stored.data.items() if key not in ("format", STRUCTURE)}
    base = Figures("", "", {})
    if (parent := data.pop("extends", None)) is not None:
        beside = path.parent / str(parent)
        # A file may extend the built-in target that it is named after.
        file = beside if os.path.isfile(beside) and not beside.samefile(path) else find(str(parent))
        if file is None or file.resolve() in extending:
            cause = "is neither a target nor another file" if file is None else "leads back to itself"
            raise InputError(f"`extends`: {parent!r:.80} {cause}", stored.site("extends"))
        base = read_figures(file, find, (*extending, file.resolve()))
    name, machine = str(data.pop("name", path.stem)), str(data.pop("machine", base.machine))
    sources = data.pop("sources", {})
    table = dict(base.table)
    for key, entry in _entries(data, ""):
        try:
            table[key] = _figure(key, entry, base.table, sources if isinstance(sources, dict) else {})
        except InputError as error:
            raise error.at(stored.site(*key.split("."))) from None
    return Figures(name, machine, table, (*base.files, stored))


def read_toml(path: Path) -> Stored:
    text, site = decode(read_bytes(path)), Site(str(path))
    if len(text) > max(_TARGET_SIZE.value, _BUILT_IN_SIZE):
        raise InputError(_TARGET_SIZE.refusal("the target file"), site)
    try:
        data = _parse(text)
    except RecursionError:
        raise InputError(NESTING.refusal("the nesting"), site) from None
    except ValueError as error:
        line = re.search(r"line (\d+)", str(error))
        raise InputError(f"not valid TOML: {error}", Site(site.file, int(line[1]) if line else 0)) from None
    require_shallow(data, site)
    return Stored(site.file, data, text)


def _entries(table: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, entry in table.items():
        if isinstance(entry, dict) and "value" not in entry:
            yield from _entries(entry, f"{prefix}{key}.")
        else:
            yield prefix + key, entry


def _figure(key: str, entry: Any, inherited: Mapping[str, Figure], sources: Mapping[str, Any]) -> Figure:
    if inherited and key not in inherited:
        endings = [each for each in inherited if each.lower().endswith(f".{key.lower()}")]
        hint = f" (did you mean `{endings[0]}`?)" if endings else nearest(key, inherited)
        raise InputError(f"there is no figure `{key}`{hint}; `tiletick targets NAME` lists them")
    entry = entry if isinstance(entry, dict) else {"value": entry}
    value, basis, source = entry["value"], entry.get("basis", "given"), str(entry.get("source", ""))
    old = inherited.get(key)
    unit = str(entry.get("unit", old.unit if old else ""))
    low, high = _bounds(key, old or Figure(None, unit))
    for item in _items(value):
        word = isinstance(item, str) and not (old and _is_number(old.value))
        if not word and not (_is_number(item) and low <= item <= high):
            span = f"from {low:g} to {high:,}{f' ({unit})' * bool(unit)}"
            raise InputError(f"the figure `{key}` must be a number {span}, not {item!r:.30}")
    if basis not in BASES:
        raise InputError(f"the basis of `{key}` must be one of {', '.join(BASES)}")
    short, colon, rest = source.partition(":")
    return Figure(value, unit, basis, f"{sources.get(short, short)}{colon}{rest}")


def _bounds(key: str, old: Figure) -> tuple[float, int]:
    """Far beyond any chip, and short of what would exhaust the simulator. A machine may be stricter."""
    if key.endswith(("rate", "bandwidth", "_mhz")) or "/" in old.unit:
        return _LEAST_RATE, _LARGEST_SIZE
    high = _LARGEST_SIZE if old.unit == "B" or key.endswith(_SIZES) else _LARGEST_OTHER
    return 0, min(high, int(_GROWTH * max(old.value, 1024))) if _is_number(old.value) else high


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float)


def _items(value: Any) -> Iterator[Any]:
    for each in value if isinstance(value, list) else [value]:
        yield from _items(each) if isinstance(each, list) else [each]
