"""The user's files: reading them, places in them, and the error that points at one."""

import codecs
import os
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path
from typing import BinaryIO, NamedTuple

from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.limits import FILE_SIZE


class Site(NamedTuple):
    """Where an op is written. `origin` is the place that the op's own location names, as `file:line:column`."""

    file: str
    line: int = 0
    column: int = 0
    origin: str = ""

    def __str__(self) -> str:
        return ":".join([self.file, *(str(n) for n in (self.line, self.column) if n)])


class InputError(Exception):
    """Input that cannot be used. The command line prints it and exits with status 2."""

    # SimPy rebuilds an exception from its args, so both go there.
    def __init__(self, message: str, site: Site | None = None) -> None:
        super().__init__(message, site)
        self.message = message
        self.site = site

    def __str__(self) -> str:
        return f"{self.site}: {self.message}" if self.site else self.message

    def at(self, site: Site) -> "InputError":
        """The same error, placed at `site` unless it already has a place."""
        return self if self.site else type(self)(self.message, site)


def read_bytes(path: str | Path) -> bytes:
    try:
        with open(path, "rb") as file:
            if os.fstat(file.fileno()).st_size > FILE_SIZE.value:
                raise InputError(FILE_SIZE.refusal("the file"), Site(str(path)))
            return read_stream(file, str(path))
    except OSError as error:
        raise unreadable(path, error) from None
    except ValueError:
        raise InputError(f"{str(path)!r} is not the name of a file") from None


def unreadable(path: str | Path, error: OSError) -> InputError:
    hint = "; name a file in it" if isinstance(error, IsADirectoryError) else ""
    if isinstance(error, FileNotFoundError):
        with suppress(OSError):
            hint = nearest(Path(path).name, os.listdir(Path(path).parent)[:1000])
    return InputError(f"cannot be read: {error.strerror}{hint}", Site(str(path)))


def read_stream(stream: BinaryIO | BufferedIOBase, name: str) -> bytes:
    """In pieces, since a pipe or an archive may have no end."""
    pieces, size = [], 0
    while piece := stream.read(1 << 20):
        pieces.append(piece)
        if (size := size + len(piece)) > FILE_SIZE.value:
            raise InputError(FILE_SIZE.refusal("the file"), Site(name))
    return b"".join(pieces)


def encoding_of(data: bytes) -> str:
    """PowerShell redirects as UTF-16, and Windows editors add a byte order mark."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def decode(data: bytes) -> str:
    """Text with every line ending as `\\n`. Stray bytes can only be in comments or strings, so they are replaced."""
    return data.decode(encoding_of(data), errors="replace").replace("\r\n", "\n").replace("\r", "\n")
