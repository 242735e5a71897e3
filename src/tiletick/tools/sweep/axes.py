"""What `--vary NAME=VALUES` says: a name, and the values that it takes."""

import math
import re
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from tiletick.sim.io.source import InputError

MAX_POINTS = 10_000
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_RANGE = re.compile(r"(-?\d{1,18})\.\.(-?\d{1,18})(?::(x?)(\d{1,18}))?")
_NUMBER = r"(\d+\.?\d*|\.\d+)"


class Axis(NamedTuple):
    name: str
    values: list[Any]
    separate: bool = False
    """Each value is a problem of its own, with its own base point and its own best."""


def read_axis(text: str, *, separate: bool = False) -> Axis:
    name, _, listed = (part.strip() for part in text.partition("="))
    items = [item.strip() for item in listed.split(",")]
    if not name or not all(items):
        raise InputError(f"`{text}` is not like BLOCK=256,512 or BLOCK=256..4096:x2 or hbm.bandwidth=x0.5,x1")
    values = list(islice((value for item in items for value in _values(item)), MAX_POINTS + 1))
    return Axis(name, list({repr(value): value for value in values}.values()), separate)


def factor_of(value: Any) -> float | None:
    """Of `x2`, `2x` or `50%`."""
    if isinstance(value, str) and (match := re.fullmatch(rf"[x*]{_NUMBER}|{_NUMBER}x|{_NUMBER}%", value)):
        return float(match[1] or match[2] or float(match[3]) / 100)
    return None


def spelled(value: Any) -> str:
    """As it would be written on the command line."""
    if isinstance(value, list):
        return "x".join(map(str, value))
    return "null" if value is None else str(value).lower() if isinstance(value, bool) else str(value)


def _values(item: str) -> Iterator[Any]:
    if not (span := _RANGE.fullmatch(item)):
        yield _value(item)
        return
    value, last, multiplies, step = int(span[1]), int(span[2]), bool(span[3]), int(span[4] or 1)
    if value > last or step < 1 + multiplies or (multiplies and value < 1):
        raise InputError(f"the range {item} does not rise from its first end to its second")
    while value <= last:
        yield value
        value = value * step if multiplies else value + step


def _value(item: str) -> Any:
    if re.fullmatch(r"-?\d{1,19}", item):
        return int(item)
    try:
        return float(item) if math.isfinite(float(item)) else item
    except ValueError:
        return _WORDS.get(item.lower(), item)
