"""The one place that writes outputs.

They are written whole or not at all: as a draft beside their place, which is then renamed. They never replace a file
that the command has read, nor one that is plainly not an earlier output of the same kind.
"""

import errno
import os
import shutil
import signal
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import BinaryIO

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.io.inputs import head, is_input
from tiletick.sim.io.limits import FILE_SIZE
from tiletick.sim.io.output_kinds import HEAD_BYTES, OutputKind, kind_named
from tiletick.sim.io.source import InputError, Site

_DRAFT = ".part-"
_DESCRIPTORS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_STOPS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]


@contextmanager
def whole_file(path: str | Path, kind: OutputKind | None = None) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it has been written without an error.

    `kind` says what it is, where the user chooses its name.
    """
    with _refusing(path):
        require_replaceable(path, kind)
        if _is_device(path):
            with open(path, "ab") as device:  # a pipe or a device must not be replaced
                yield device
            return
        target = Path(os.path.realpath(path))
        with _draft(target.parent, kind) as draft, (draft / target.name).open("wb") as file:
            yield file


@contextmanager
def whole_folder(path: str | Path) -> Iterator[Path]:
    """A scratch folder whose files move into `path` together, so that it never mixes two runs' outputs."""
    with _refusing(path), _draft(Path(path)) as draft:
        yield draft


def require_replaceable(path: str | Path, kind: OutputKind | None = None, new: Path | None = None) -> None:
    """Every write ends with this. A command also calls it before its work, so that it refuses at once."""
    if is_input(path):
        raise InputError("is also an input, and inputs are never overwritten; write to another place", Site(str(path)))
    if _is_device(path) or not os.path.isfile(path):
        return
    with _refusing(path):
        kind = kind or kind_named(Path(path).name, head(new, HEAD_BYTES) if new else None)
        if kind and (old := head(path, FILE_SIZE.value if kind.whole else HEAD_BYTES)) and not kind.matches(old):
            cause = f"exists, and is not {kind.what} that tiletick wrote, so it is left as it is"
            raise InputError(f"{cause}; write to another place, or move it away", Site(str(path)))


def require_room(folder: str | Path, names: Iterable[str]) -> None:
    """For the files that a command is going to write into a folder."""
    if os.path.exists(folder) and not os.path.isdir(folder):
        raise InputError("cannot be written: it is not a folder", Site(str(folder)))
    for name in names:
        require_replaceable(Path(folder, name))


def _is_device(path: str | Path) -> bool:
    return str(path).startswith(_DESCRIPTORS) or (os.path.exists(path) and not os.path.isfile(path))


def write_array(path: str | Path, array: Array) -> None:
    """As `np.save`, which on a full disk cuts a small array short and says nothing, if it is given the file itself."""
    with whole_file(path) as file:
        np.save(SimpleNamespace(write=file.write), array)


@contextmanager
def _refusing(path: str | Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:
        raise  # the reader has seen enough, which is no fault
    except OSError as error:
        cause = error.strerror or error
        place = Path(*(part for part in Path(path).parts if not part.startswith(_DRAFT)))
        raise InputError(f"cannot be written: {cause}", Site(str(place))) from None


@contextmanager
def _draft(folder: Path, kind: OutputKind | None = None) -> Iterator[Path]:
    made = [each for each in (folder, *folder.parents) if not each.exists()]
    draft = folder / f"{_DRAFT}{os.urandom(6).hex()}"
    try:
        draft.mkdir(parents=True)
        yield draft
        moves = list(_moves(draft, folder, kind))
        with _uninterrupted():
            for new, old in moves:
                new.replace(old)
        made.clear()
    finally:
        with _uninterrupted():
            shutil.rmtree(draft, ignore_errors=True)
            for each in made:
                with suppress(OSError):
                    each.rmdir()


def _moves(draft: Path, folder: Path, kind: OutputKind | None = None) -> Iterator[tuple[Path, Path]]:
    """Whatever would stop a move is found before the first one is made."""
    for new in sorted(draft.iterdir()):
        old = folder / new.name
        if not old.exists():
            yield new, old
        elif new.is_dir() != old.is_dir():
            raise OSError(errno.EEXIST, f"{old.name} is a {'folder' if old.is_dir() else 'file'}, and is in the way")
        elif not os.access(old, os.W_OK):
            raise OSError(errno.EACCES, f"{old.name} is read-only")
        elif new.is_dir():
            yield from _moves(new, old)
        else:
            require_replaceable(old, kind, new)
            with suppress(OSError):  # some file systems have no modes
                shutil.copymode(old, new)
            yield new, old


@contextmanager
def _uninterrupted() -> Iterator[None]:
    """Ctrl-C and its like take effect afterwards. Only the main thread is ever interrupted."""
    held: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    stops = [stop for stop in _STOPS if is_main and signal.getsignal(stop) is not None]
    handlers = {stop: signal.signal(stop, lambda number, frame: held.append(number)) for stop in stops}
    try:
        yield
    finally:
        for stop, handler in handlers.items():
            signal.signal(stop, handler)
        if held:
            signal.raise_signal(held[0])
