"""timeline.npz: columns as numpy arrays, and the rest as one JSON header. See docs/timeline-format.md.

The fields of `Timeline` drive both directions, so a new field with a default, or a new column, needs no change here.
"""

import json
import math
import os
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.io.limits import FILE_SIZE
from tiletick.sim.io.output import whole_file
from tiletick.sim.io.source import InputError, Site, unreadable
from tiletick.sim.io.stored import require_format
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.file_records import Malformed, decode, encode, field_types
from tiletick.traces.file_schema import COLUMNS, TABLES, check_consistent

FORMAT = "tiletick-timeline"
VERSION = 1
"""Raised only by a change that older readers would misread. They ignore fields and columns that they do not know."""

HEADER = "tiletick"
_UNPACKED_SIZE = FILE_SIZE.part(1 / 4)
MAX_EXPANSION = 200
"""A file may unpack to this many times its size, or to `_ALWAYS_UNPACKED` bytes. Past that it is taken for a bomb."""
_ALWAYS_UNPACKED = 16 << 20
_POOLED = ("hardware", "sources")
"""Fields that launches tend to share. Each distinct value is stored once."""
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError, ValueError)


@dataclass(frozen=True)
class Recording:
    timelines: Sequence[Timeline]
    """One for each launch, in order."""
    findings: Sequence[Finding] = ()
    """Those that no check of a timeline can reproduce, such as a script's failure or measured savings."""


def is_recording(data: bytes) -> bool:
    """Whether these bytes begin as a timeline file does. The first 64 are enough."""
    return data.startswith(b"PK\x03\x04") and data[30:].startswith(f"{HEADER}.npy".encode())


def save_recording(recording: Recording, path: str | Path) -> None:
    launches = list(dict.fromkeys(recording.timelines))
    members = {HEADER: np.frombuffer(json.dumps(_header(recording, launches)).encode(), np.uint8)}
    for table, kind in TABLES.items() if launches else ():
        for name, parts in zip(kind._fields, zip(*(getattr(launch, table) for launch in launches))):
            members[f"{table}.{name}"] = _narrowed(np.concatenate(parts))
    with whole_file(path) as file:
        packed = _pack(file, members, zipfile.ZIP_DEFLATED)
        # Thousands of equal launches pack so well that the reader would refuse them.
        if _is_bomb(packed, sum(array.nbytes + 128 for array in members.values())) and file.seekable():
            file.seek(0)
            file.truncate()
            _pack(file, members, zipfile.ZIP_STORED)


def load_recording(path: str | Path) -> Recording:
    """`path` may be the folder that a run wrote."""
    path = os.path.join(path, "timeline.npz") if os.path.isdir(path) else path
    site = Site(str(path))
    try:
        file = open(path, "rb")  # noqa: SIM115  (only this error is the system's and not the file's)
    except OSError as error:
        raise unreadable(path, error) from None
    with file:
        ours = False
        try:
            ours = is_recording(file.read(64))
            with zipfile.ZipFile(file) as archive:
                ours = f"{HEADER}.npy" in archive.namelist()
                if ours:
                    return _read(archive, file.seek(0, 2))
        except InputError as error:
            raise error.at(site) from None
        except Malformed as error:
            raise InputError(f"is a damaged timeline: {error}", site) from None
        except MemoryError:
            raise InputError("is a timeline too large for this machine's memory", site) from None
        except _DAMAGE:
            if ours:
                raise InputError("is a truncated or damaged timeline", site) from None
    raise InputError("is not a timeline; `tiletick run INPUT -o DIR` writes one as DIR/timeline.npz", site)


def _header(recording: Recording, launches: Sequence[Timeline]) -> dict[str, Any]:
    pools: dict[str, list[Any]] = {name: [] for name in _POOLED}
    described = []
    for launch in launches:
        fields: dict[str, Any] = {}
        for name in field_types(Timeline):
            value = getattr(launch, name)
            if name in TABLES:
                fields[name] = len(value[0])
            elif name in pools:
                if value not in pools[name]:
                    pools[name].append(value)
                fields[name] = pools[name].index(value)
            else:
                fields[name] = encode(value)
        described.append(fields)
    numbers = {launch: number for number, launch in enumerate(launches)}
    return {
        "format": FORMAT,
        "version": VERSION,
        "launches": described,
        "order": [numbers[timeline] for timeline in recording.timelines],
        "findings": encode(recording.findings),
        **encode(pools),
    }


def _narrowed(column: Array) -> Array:
    if column.dtype.kind == "f":
        return column
    low, high = int(column.min(initial=0)), int(column.max(initial=0))
    types: list[Any] = [np.uint8, np.int8, np.uint16, np.int16, np.uint32, np.int32, np.int64]
    return column.astype(next(t for t in types if np.iinfo(t).min <= low and high <= np.iinfo(t).max))


def _pack(file: IO[bytes], members: Mapping[str, Array], compression: int) -> int:
    """Returns the packed size. Members carry no date, so that equal runs give equal files."""
    with zipfile.ZipFile(file, "w", compression, compresslevel=1) as archive:
        for name, array in members.items():
            with archive.open(f"{name}.npy", "w", force_zip64=array.nbytes > 1 << 30) as member:
                np.save(member, array, allow_pickle=False)
        return sum(info.compress_size for info in archive.infolist())


def _is_bomb(packed: int, unpacked: int) -> bool:
    return unpacked > max(_ALWAYS_UNPACKED, MAX_EXPANSION * packed)


def _read(archive: zipfile.ZipFile, size: int) -> Recording:
    unpacked = sum(info.file_size for info in archive.infolist())
    if _is_bomb(size, unpacked):
        raise Malformed(f"it would unpack to more than {MAX_EXPANSION} times its size")
    if size > FILE_SIZE.value:
        raise InputError(FILE_SIZE.refusal("the file"))
    if unpacked > _UNPACKED_SIZE.value:
        raise InputError(_UNPACKED_SIZE.refusal("unpacked, the timeline"))
    header = decode(dict[str, Any], json.loads(_array(archive, HEADER).tobytes()), "the header")
    if header.get("format") != FORMAT:
        raise Malformed("its header does not name the format")
    require_format(decode(int, header.get("version"), "version"), VERSION)

    described = decode(list[dict[str, Any]], header.get("launches"), "launches")
    types = field_types(Timeline)
    ready: list[dict[str, Any]] = [{} for _ in described]
    for name in _POOLED:
        pool = [decode(types[name], value, name) for value in decode(list[Any], header.get(name), name)]
        for fields, launch in zip(ready, described):
            fields[name] = _pick(pool, launch.get(name), name)
    for table in TABLES if described else ():
        lengths = [decode(int, launch.get(table, 0), table) for launch in described]
        for fields, columns in zip(ready, _table(archive, table, lengths)):
            fields[table] = columns
    launches = [decode(Timeline, launch, "a launch", fields) for launch, fields in zip(described, ready)]
    for timeline in launches:
        check_consistent(timeline)
    order = decode(list[int], header.get("order"), "order")
    findings = decode(list[Finding], header.get("findings", []), "findings")
    return Recording([_pick(launches, number, "order") for number in order], findings)


def _pick(pool: Sequence[Any], number: Any, what: str) -> Any:
    if not 0 <= decode(int, number, what) < len(pool):
        raise Malformed(f"{what} is out of range")
    return pool[number]


def _table(archive: zipfile.ZipFile, table: str, lengths: Sequence[int]) -> list[Any]:
    """One table of each launch."""
    if min(lengths) < 0:
        raise Malformed(f"{table} has a negative length")
    total, present = sum(lengths), archive.namelist()
    columns: list[list[Array]] = []
    for name in (f"{table}.{column}" for column in TABLES[table]._fields):
        known = COLUMNS.get(name)
        if f"{name}.npy" in present:
            stored = _array(archive, name)
        elif known or (total and not columns):
            raise Malformed(f"the column {name} is missing")
        else:
            stored = np.zeros(total, np.uint8)  # a column that is newer than the file
        if len(stored) != total:
            raise Malformed(f"the column {name} has {len(stored)} entries, not {total}")
        with np.errstate(all="ignore"):
            column = stored.astype(known.dtype if known else np.result_type(stored, np.int64))
        if not np.array_equal(column, stored) or not np.isfinite(column).all():
            raise Malformed(f"the column {name} holds values that are out of range")
        columns.append(np.split(column, np.cumsum(lengths[:-1], dtype=np.int64)))
    return [TABLES[table](*parts) for parts in zip(*columns)]


def _array(archive: zipfile.ZipFile, name: str) -> Array:
    """Unlike `np.load`, this allocates only what the member really holds, whatever shape it claims."""
    info = archive.getinfo(f"{name}.npy")
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Malformed(f"{name} is packed by a method other than deflate")
    with archive.open(info) as member:
        try:
            np.lib.format.read_magic(member)
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        except Exception:  # numpy passes on whatever Python's tokenizer makes of a bad header
            raise Malformed(f"{name} is not a numpy array") from None
        if len(shape) != 1 or dtype.kind not in "iuf":
            raise Malformed(f"{name} is not a column of numbers")
        data = member.read(info.file_size)
    if len(data) != math.prod(shape) * dtype.itemsize:
        raise Malformed(f"{name} is not as long as it says")
    return np.frombuffer(data, dtype)
