"""Users' text made safe to show, and counts and lists in words."""

import re
from collections.abc import Iterable

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\u202a-\u202e\u2066-\u2069\ufffe\uffff]")
# What makes a line of IR long, and says nothing to a reader.
_TYPES = re.compile(
    r" : (?:memref<(?:[^<>]|<[^<>]*>)*>|[if]\d+|bf16|index)(?:, (?:memref<(?:[^<>]|<[^<>]*>)*>|\w+))*(?=\))"
    r"| loc\([#\"].*\)$"
)


def printable(text: str, width: int | None = None) -> str:
    """One line that cannot steer a terminal or break a document, cut to `width` characters."""
    text = _CONTROL.sub(lambda match: " " if match[0].isspace() else "?", text)
    return text if width is None or len(text) <= width else text[: width - 3] + "..."


def without_types(line: str) -> str:
    return _TYPES.sub("", line)


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def listed(items: Iterable[object], most: int = 6) -> str:
    words = [str(item) for item in items]
    if len(words) > most:
        return f"{', '.join(words[:most])} and {len(words) - most} more"
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def lines(numbers: Iterable[int]) -> str:
    found = sorted(set(numbers))
    return f"line {found[0]}" if len(found) == 1 else f"lines {listed(found, 12)}"
