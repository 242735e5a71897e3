"""The cache on disk, in the user's cache folder. docs/cache.md describes it.

An entry is a file that is named by a hash of its key and of our own installation. It begins with a checksum, so a
damaged entry is a miss. It is written under another name and then renamed, so runs need no lock. A cache that cannot
be read or written only costs time.
"""

import hashlib
import json
import os
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tiletick import sim
from tiletick.sim.io.environment import cache_bytes

_SLACK = 16
"""Trimming lists the folder, so it leaves this fraction of the limit free, to be filled before the next trimming."""
_CHECKSUM_BYTES = 32
_LIBRARIES = ("numpy", "simpy", "ml_dtypes")
"""Those that compute results."""

_room: dict[tuple[Path, int], int] = {}
"""By folder and limit, the bytes that this process may add before it trims again."""


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("tiletick") / "entries"


def stamps(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """For a key: changes when one of the files is rebuilt or reinstalled."""
    return [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in sorted(files) if file.is_file()]


def package_stamp(module: str) -> str | None:
    """For a key: changes with any file of the top-level package that an imported module is in.

    None if one has changed since tiletick was imported, since the code that runs may then be the old or the new.
    """
    package = sys.modules.get(module.partition(".")[0])
    if package is None:
        return digest(["not imported", module])
    paths = getattr(package, "__path__", None) or [package.__file__ or ""]
    try:
        files = [(file, os.stat(file)) for path in paths for file in _files(path)]
    except OSError:
        return None
    if any(stat.st_ctime_ns > sim.IMPORTED_NS for _, stat in files):
        return None
    return digest([(file, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for file, stat in files])


def _files(path: str) -> Iterator[str]:
    if not os.path.isdir(path):
        yield path
    for folder, inner, names in os.walk(path, followlinks=True):
        inner[:] = sorted(name for name in inner if name.isidentifier() and name != "__pycache__")
        yield from (os.path.join(folder, name) for name in sorted(names) if not name.startswith("."))


@cache
def _installation() -> str | None:
    libraries = stamps(Path(spec.origin) for spec in map(find_spec, _LIBRARIES) if spec and spec.origin)
    stamp = package_stamp(__name__)
    return stamp and digest([stamp, sys.version, libraries])


def digest(value: Any) -> str:
    """Of plain JSON."""
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def _entry(key: Any) -> Path | None:
    if cache_bytes() and (installation := _installation()):
        return cache_folder() / digest([installation, key])
    return None


def _checksum(entry: Path, data: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + data).digest()


def read(key: Any) -> bytes | None:
    """What was written for this key, which is plain JSON."""
    with suppress(OSError):
        if entry := _entry(key):
            whole = entry.read_bytes()
            checksum, data = whole[:_CHECKSUM_BYTES], whole[_CHECKSUM_BYTES:]
            if checksum == _checksum(entry, data):
                with suppress(OSError):
                    os.utime(entry)
                return data
    return None


def write(key: Any, data: bytes) -> None:
    entry, limit, size = _entry(key), cache_bytes(), _CHECKSUM_BYTES + len(data)
    if entry is None or size > limit // 2:
        return
    draft = entry.with_suffix(f".{os.urandom(8).hex()}")
    with suppress(OSError):
        entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            draft.write_bytes(_checksum(entry, data) + data)
            draft.replace(entry)
        finally:
            draft.unlink(missing_ok=True)
        room = _room[entry.parent, limit] = _room.get((entry.parent, limit), 0) - size
        if room < 0:
            _trim(entry.parent, limit - limit // _SLACK)
            _room[entry.parent, limit] = limit // _SLACK


def _trim(folder: Path, most: int) -> None:
    """Deletes the entries that were used longest ago, until the rest fit. Another run may be doing the same."""
    entries = []
    for file in list(os.scandir(folder)):
        with suppress(OSError):
            entries.append((file.stat().st_mtime_ns, file.stat().st_size, file.path))
    kept = 0
    for _, size, path in sorted(entries, reverse=True):
        kept += size
        if kept > most:
            with suppress(OSError):
                os.unlink(path)


def cached(key: Any, make: Callable[[], Any]) -> Any:
    """What `make` returned for this key before, or else what it returns now. Both are plain JSON."""
    if (data := read(key)) is None:
        write(key, data := zlib.compress(json.dumps(make()).encode(), 1))
    return json.loads(zlib.decompress(data))
