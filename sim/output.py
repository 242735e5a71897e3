"""Outputs are written whole or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tiletick.sim.source import InputError, Site


@contextmanager
def whole_file(path: str | Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it has been written without an error."""
    target = Path(path)
    if target.exists() and not target.is_file() and not target.is_dir():
        with target.open("wb") as device:  # such as /dev/stdout, which must not be replaced
            yield device
        return
    target = target.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
        draft.replace(target)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror or error}", Site(str(path))) from None
    finally:
        with suppress(OSError):
            draft.unlink()


@contextmanager
def whole_folder(path: str | Path) -> Iterator[Path]:
    """A scratch folder whose files move into `path` together, so that it never mixes two runs' outputs."""
    from tempfile import TemporaryDirectory

    folder = Path(path)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".part-", dir=folder) as scratch:
            yield Path(scratch)
            for file in sorted(Path(scratch).iterdir()):
                file.replace(folder / file.name)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror or error}", Site(str(path))) from None
