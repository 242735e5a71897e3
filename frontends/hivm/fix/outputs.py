"""Tells an earlier output of `fix` from a kernel of the user's. Both are just HIVM, since `fix` leaves no mark."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path

from tiletick.sim.io.output_kinds import OutputKind
from tiletick.sim.io.source import decode

_SYNC_LINE = re.compile(r"^.*hivm\.hir\.(set_flag|wait_flag|pipe_barrier|sync_block_(set|wait)).*\n", re.M)


def repaired_kernel(source: bytes) -> OutputKind:
    """A file that `fix` is known to have written, or one that has nothing but sync that `source` lacks."""

    def matches(old: bytes) -> bool:
        return _record(old).exists() or _without_sync(old) == _without_sync(source)

    return OutputKind("a repaired kernel", matches, whole=True)


def remember(output: bytes) -> None:
    with suppress(OSError):
        _record(output).parent.mkdir(parents=True, exist_ok=True)
        _record(output).touch()


def _record(output: bytes) -> Path:
    from platformdirs import user_cache_path

    return user_cache_path("tiletick") / "repaired" / hashlib.sha256(output).hexdigest()


def _without_sync(data: bytes) -> str:
    return _SYNC_LINE.sub("", decode(data))
