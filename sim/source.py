"""Places in the user's files, and the error that points at one."""

import codecs
from pathlib import Path
from typing import NamedTuple

MAX_FILE_BYTES = 512 << 20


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
            data = b"" if Path(path).stat().st_size > MAX_FILE_BYTES else file.read(MAX_FILE_BYTES + 1)
            too_large = len(data) > MAX_FILE_BYTES or bool(file.read(1))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}", Site(str(path))) from None
    if too_large:
        raise InputError(f"is larger than the limit of {MAX_FILE_BYTES >> 20} MiB", Site(str(path)))
    return data


def encoding_of(data: bytes) -> str:
    """PowerShell redirects as UTF-16, and Windows editors add a byte order mark."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8"


def decode(data: bytes) -> str:
    """Text with every line ending as `\\n`. Stray bytes can only be in comments or strings, so they are replaced."""
    return data.decode(encoding_of(data), errors="replace").replace("\r\n", "\n").replace("\r", "\n")
