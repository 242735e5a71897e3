"""Lines inserted between the ops of a text, with every other byte left as it is."""

import codecs
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from tiletick.frontends.mlir.syntax import Document
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.sim.io.source import InputError, Site, encoding_of
from tiletick.sim.ir.flag_placement import Point
from tiletick.sim.machine.instruction import Flag

_REST_OF_LINE = re.compile(r"[ \t]*(?://[^\n]*)?\n")
_INDENT = re.compile(r"[ \t]*")
_LINE_END = re.compile(r"(\r\n|\r|\n)")


Place = Point[Operation]


def position(point: Place) -> tuple[int, bool]:
    """Sorts points as the text has them."""
    return point.op.end if point.after else point.op.start, not point.after


class Span(NamedTuple):
    """From one `position` to another."""

    start: tuple[int, bool]
    end: tuple[int, bool]


def span_of(points: Sequence[Place]) -> Span:
    return Span(min(map(position, points)), max(map(position, points)))


class Insertion(NamedTuple):
    point: Place
    ops: Sequence[str]


class Cost(IntEnum):
    """What a fix-it is likely to cost. Where either of two would do, the costlier is dropped."""

    UNMATCHED_FLAG = 0
    CROSS_CORE = 1
    PAIR = 2
    CARRIED_PAIR = 3
    BARRIER = 4
    STALL = 5


@dataclass(eq=False)
class FixIt:
    """Ops that balance each other, and so go in or stay out together."""

    what: str
    why: str
    cost: Cost
    insertions: Sequence[Insertion]
    flags: Sequence[Flag] = ()
    """Those that it needs for itself, from its first insertion to its last."""


class Splice(NamedTuple):
    offset: int
    text: str
    fix_it: FixIt


def splices(text: str, fix_its: Iterable[FixIt]) -> list[Splice]:
    """In the order of the text. Insertions at one point stay in the order given."""
    pending = [(insertion, fix_it) for fix_it in fix_its for insertion in fix_it.insertions]
    found = []
    for (point, ops), fix_it in sorted(pending, key=lambda pair: position(pair[0].point)):
        line = text.rfind("\n", 0, point.op.start) + 1
        indent = _INDENT.findall(text, line, point.op.start)[0]
        whole_lines = "".join(f"{indent}{op}\n" for op in ops)
        if point.after and (rest := _REST_OF_LINE.match(text, point.op.end)):
            found.append(Splice(rest.end(), whole_lines, fix_it))
        elif point.after:
            found.append(Splice(point.op.end, "".join(f"\n{indent}{op}" for op in ops), fix_it))
        elif line + len(indent) == point.op.start:
            found.append(Splice(line, whole_lines, fix_it))
        else:
            found.append(Splice(point.op.start, "".join(f"{op}\n{indent}" for op in ops), fix_it))
    return found


def spliced(text: str, changes: Sequence[Splice], start: int = 0, end: int | None = None) -> str:
    pieces: list[str] = []
    for change in changes:
        pieces += text[start : change.offset], change.text
        start = change.offset
    return "".join(pieces) + text[start:end]


def spliced_bytes(data: bytes, document: Document, changes: Sequence[Splice]) -> bytes:
    """The same on the file as it was saved: in its encoding, and with the line ending of the line concerned."""
    if encoding_of(data) == "utf-16":
        mark, errors = data[:2], "surrogatepass"
        encoding = "utf-16-le" if mark == codecs.BOM_UTF16_LE else "utf-16-be"
    else:
        mark, encoding, errors = data[:3] if data.startswith(codecs.BOM_UTF8) else b"", "utf-8", "surrogateescape"
    try:
        parts = _LINE_END.split(data[len(mark) :].decode(encoding, errors))
    except UnicodeDecodeError:
        raise InputError("is cut short in the middle of a UTF-16 character", Site(document.path)) from None
    lines, endings = parts[::2], parts[1::2] or ["\n"]
    for change in reversed(changes):
        number, column = document.position(change.offset)
        line, cut = lines[number - 1], column - 1
        # The parser saw one character for each run of stray bytes.
        while len(line[:cut].encode(encoding, errors).decode(encoding, "replace")) < column - 1:
            cut += 1
        ending = endings[min(number, len(endings)) - 1]
        lines[number - 1] = line[:cut] + change.text.replace("\n", ending) + line[cut:]
    parts[::2] = lines
    return mark + "".join(parts).encode(encoding, errors)
