"""The tokenizer, and a cursor over its tokens."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Callable
from functools import cached_property
from itertools import accumulate
from typing import TypeVar

from tiletick.sim.io.limits import FILE_SIZE, NESTING
from tiletick.sim.io.source import InputError, Site

_MODULE_SIZE = FILE_SIZE.part(32)  # a log may hold many

T = TypeVar("T")


def _angle_brackets(depth: int) -> str:
    inner = f"|{_angle_brackets(depth - 1)}" if depth > 1 else ""
    return rf"<(?:[^<>\-]++|->?{inner})*+>"


# A shaped type is one token: most of the text is a few types over and over, and each is then read only once.
_TOKEN = re.compile(
    r"(?:\s++|//[^\n]*+|(?<=\n)\[(?:ERROR|WARNING|NOTE|INFO)\][^\n]*+)*+"
    r"(%[\w$.\-]++(?:#\d++)?"
    rf"|(?:memref|tensor|vector) ?{_angle_brackets(4)}"
    r"|[A-Za-z_][\w$.]*+"
    r"|0x[0-9a-fA-F]++|\d++(?:\.\d*+(?:[eE][-+]?\d++)?)?"
    r'|@?"(?:[^"\\\n]++|\\.)*+"'
    r"|[#!^@][\w$.\-]++"
    r"|->|\S|\Z)",
    re.ASCII,
)
_INVISIBLE = re.compile(r"\x1b\[[0-9;]{0,32}[mK]|[\xa0\ufeff]")


class Document:
    """A user's file. Every offset and line number refers to the whole of it."""

    def __init__(self, path: str, text: str) -> None:
        self.path = path
        self.text = text
        self.plain = text
        """With a terminal's colour codes and a web page's no-break spaces blanked, at the same offsets."""
        if "\x1b" in text or not text.isascii():
            self.plain = _INVISIBLE.sub(lambda match: " " * len(match[0]), text)

    @cached_property
    def _line_starts(self) -> list[int]:
        return list(accumulate((len(line) + 1 for line in self.text.split("\n")), initial=0))

    def position(self, offset: int) -> tuple[int, int]:
        """Line and column, from 1."""
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def error(self, offset: int, message: str) -> InputError:
        return InputError(message, Site(self.path, *self.position(offset)))


class Cursor:
    """The tokens of `text[start:end]`. `token` is the current one, and is empty at the end."""

    def __init__(self, document: Document, start: int, end: int) -> None:
        if end - start > _MODULE_SIZE.value:
            raise document.error(start, _MODULE_SIZE.refusal("this module"))
        self.document = document
        self.tokens: list[str] = []
        self.ends: list[int] = []
        for match in _TOKEN.finditer(document.plain, start, end):
            self.tokens.append(match[1])
            self.ends.append(match.end())
        self.tokens += ["", "", ""]  # room to look ahead
        self.ends += [end] * 3
        self.index = 0
        self.token = self.tokens[0]
        self.depth = 0
        self._deepest = NESTING.value

    def offset(self, index: int | None = None) -> int:
        index = self.index if index is None else index
        return self.ends[index] - len(self.tokens[index])

    def error(self, message: str, index: int | None = None) -> InputError:
        return self.document.error(self.offset(index), message)

    def expected(self, what: str) -> InputError:
        if not self.token:
            last = self.ends[self.index - 1] if self.index else self.offset()
            return self.document.error(last, f"expected {what}, but the text ends here")
        return self.error(f"expected {what}, found {self.token[:40]!r}")

    def seek(self, index: int) -> None:
        self.index = index
        self.token = self.tokens[index]

    def peek(self) -> str:
        return self.tokens[self.index + 1]

    def take(self) -> str:
        token = self.token
        if not token:
            raise self.expected("more")
        self.index += 1
        self.token = self.tokens[self.index]
        return token

    def accept(self, token: str) -> bool:
        if self.token != token:
            return False
        self.index += 1
        self.token = self.tokens[self.index]
        return True

    def expect(self, token: str) -> None:
        if self.token != token:
            raise self.expected(repr(token))
        self.index += 1
        self.token = self.tokens[self.index]

    def starts_line(self) -> bool:
        return self.index == 0 or "\n" in self.document.plain[self.ends[self.index - 1] : self.offset()]

    def descend(self) -> None:
        self.depth += 1
        if self.depth > self._deepest:
            raise self.error(NESTING.refusal("the nesting"))

    def delimited(self, opening: str, item: Callable[[], T], closing: str) -> list[T]:
        """`opening item, item, ... closing`, which may be empty."""
        self.expect(opening)
        self.descend()
        items = []
        if self.token != closing:
            items.append(item())
            while self.accept(","):
                items.append(item())
        self.expect(closing)
        self.depth -= 1
        return items

    def skip_angle_brackets(self) -> str:
        """Pass over `<...>` and return its text."""
        start, depth = self.offset(), 0
        while True:
            if not self.token:
                raise self.document.error(start, "this '<' is never closed")
            token = self.take()
            depth += (token == "<") - (token == ">")
            if depth == 0:
                return self.document.plain[start : self.ends[self.index - 1]]
