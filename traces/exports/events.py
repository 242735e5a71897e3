"""What the two Chrome trace layouts share: writing events as they are made, and walking columns in pieces."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any

from tiletick.sim.dtypes import Array
from tiletick.sim.io.output import whole_file

_CHUNK = 1 << 14


def write_events(path: str | Path, head: Mapping[str, Any], events: Iterable[str]) -> None:
    """`events` are JSON objects. They follow `head`, which some readers look for at the start of the file."""
    remaining, separator = iter(events), "\n"
    with whole_file(path) as file:
        file.write(f'{json.dumps(head)[:-1]}, "traceEvents": ['.encode())
        while chunk := list(islice(remaining, _CHUNK)):
            file.write((separator + ",\n".join(chunk)).encode())
            separator = ",\n"
        file.write(b"\n]}\n")


def event(**fields: Any) -> str:
    return json.dumps(fields, separators=(",", ":"))


def records(*columns: Array) -> Iterator[tuple[Any, ...]]:
    """The columns side by side, as Python numbers, without turning all of them at once."""
    for first in range(0, len(columns[0]), _CHUNK):
        yield from zip(*(column[first : first + _CHUNK].tolist() for column in columns))
