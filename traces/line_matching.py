"""Pairs the source lines of two runs, though a compiler has renumbered their values."""

import re
from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

_MAX_THOROUGH_LINES = 2000
"""Matching takes quadratic time unless it skips the lines that repeat often, as it does past this many."""
# A compiler renumbers values and locations whenever anything changes.
_RENUMBERED = re.compile(r"%[\w.$#-]+|\bloc\(.*|\s+")
_WORD = re.compile(r"[A-Za-z_][A-Za-z_.]*")


class Line(NamedTuple):
    file: str
    line: int
    text: str


Key = Callable[[Line], Hashable]


def match_lines(
    a: Sequence[Line], b: Sequence[Line], working: Container[Line]
) -> Iterator[tuple[Line | None, Line | None]]:
    """Pairs by text without its value names, or else by the op's name.

    The `working` lines go first, and the others are paired between them: sets and waits look too much alike.
    """

    def text(line: Line) -> Hashable:
        return _RENUMBERED.sub("", line.text)

    def op(line: Line) -> Hashable:
        word = _WORD.search(_RENUMBERED.sub(" ", line.text))
        return word[0] if word else line.text

    def if_working(key: Key) -> Key:
        return lambda line: key(line) if line in working else object()

    return aligned(a, b, [if_working(text), if_working(op), text, op])


def aligned(a: Sequence[Line], b: Sequence[Line], keys: Sequence[Key]) -> Iterator[tuple[Line | None, Line | None]]:
    if not (a and b and keys):
        yield from ((line, None) for line in a)
        yield from ((None, line) for line in b)
        return
    old, new = ([keys[0](line) for line in side] for side in (a, b))
    for verb, i, j, k, m in SequenceMatcher(None, old, new, autojunk=len(b) > _MAX_THOROUGH_LINES).get_opcodes():
        yield from zip(a[i:j], b[k:m]) if verb == "equal" else aligned(a[i:j], b[k:m], keys[1:])
