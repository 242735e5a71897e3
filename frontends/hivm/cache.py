"""Keeps what the vendor's compiler made, in the user's cache folder.

An entry is gzipped JSON, named by a hash of all that the result depends on. gzip's checksum shows a damaged entry,
which is made again. A cache that cannot be read or written only costs time.
"""

import gzip
import hashlib
import json
import os
import tempfile
import zlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

MAX_BYTES = 256 << 20


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("tiletick") / "compiled"


def stamps(files: Iterable[Path]) -> list[tuple[str, int, int]]:
    """For a key: changes when one of the files is rebuilt or reinstalled."""
    return [(str(file), (stat := file.stat()).st_size, stat.st_mtime_ns) for file in sorted(files) if file.is_file()]


def cached(key: Any, make: Callable[[], Any]) -> Any:
    """What `make` returned for this key before, or else what it returns now. Both are plain JSON."""
    entry = cache_folder() / f"{hashlib.sha256(json.dumps(key).encode()).hexdigest()}.json.gz"
    with suppress(OSError, EOFError, ValueError, zlib.error):
        known = json.loads(gzip.decompress(entry.read_bytes()))
        with suppress(OSError):
            os.utime(entry)
        return known
    text = json.dumps(make())
    with suppress(OSError):
        _store(entry, gzip.compress(text.encode(), 1))
    return json.loads(text)


def _store(entry: Path, data: bytes) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(dir=entry.parent, delete=False) as draft:
        draft.write(data)
    os.replace(draft.name, entry)
    # Listing the folder costs more than most entries do, so only one store in sixteen does it.
    if entry.name.startswith("0"):
        evict(entry.parent)


def evict(folder: Path) -> None:
    """Deletes the entries that were used longest ago, until the rest fit."""
    entries = [(file.stat(), file.path) for file in os.scandir(folder)]
    kept = 0
    for stat, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        kept += stat.st_size
        if kept > MAX_BYTES:
            os.unlink(path)
