"""Dividing a file into the programs it holds: the cases of a test file, or the dumps of a compiler's log."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from tiletick.frontends.mlir.syntax.tokens import Document

_BANNER = re.compile(r"(?://\s*-----//|\*\*\*) IR Dump (Before|After) ([^\n]*)")
_SEPARATOR = re.compile(r"^[ \t]*// -----+[ \t\r]*$", re.MULTILINE)
_PASS = re.compile(r"([^\s(]*)(?: Failed)?:? ?(?:\(([\w.-]+)\))?")
_HEAD = re.compile(r'^[ \t]*"?(?:builtin\.)?(module(?=[" ])|func\.func)([^\n]*)', re.MULTILINE)
_FUNCTION_NAME = re.compile(r'sym_name = "([^"]*)"|@([\w$.-]+)')

Span = tuple[int, int]


class Section(NamedTuple):
    """One program. A pass may print each function under its own banner, so there can be several spans."""

    spans: tuple[Span, ...]
    when: str = ""  # "Before" or "After", for a dump
    pass_name: str = ""  # as in the banner: Canonicalizer
    pass_flag: str = ""  # as on the command line: canonicalize
    module_span: Span | None = None  # for bare functions, the last whole module dumped before them

    @property
    def is_dump(self) -> bool:
        return bool(self.when)

    @property
    def title(self) -> str:
        return f"{self.when.lower()} {self.pass_flag or self.pass_name}" if self.when else ""

    def contains(self, document: Document, pattern: re.Pattern[str]) -> bool:
        return any(pattern.search(document.plain, start, end) for start, end in self.spans)


def split(document: Document, is_wanted: Callable[[Section], bool] = lambda dump: True) -> list[Section]:
    """The dumps of a log that are wanted, or else the cases that hold any function. Never empty."""
    text = document.plain
    banners = list(_BANNER.finditer(text)) if "IR Dump" in text else []
    if banners:
        sections = list(filter(is_wanted, _dumps(text, banners)))
    else:
        edges = [0, *(edge for match in _SEPARATOR.finditer(text) for edge in match.span()), len(text)]
        spans = zip(edges[::2], edges[1::2])
        sections = [Section((span,)) for span in spans if _HEAD.search(text, *span)]
    return sections or [Section(((0, len(text)),))]


def _dumps(text: str, banners: list[re.Match[str]]) -> list[Section]:
    # The pass manager takes one function through several passes before it starts on the next, and may run a pass
    # twice. So, between two dumps of the whole module, each function's nth dump by one pass belongs with the others'.
    groups: dict[tuple[int, str, int], Section] = {}
    seen: Counter[tuple[int, str, str]] = Counter()
    modules, module_span = 0, None
    for banner, end in zip(banners, [*(later.start() for later in banners[1:]), len(text)]):
        span = (banner.end(), end)
        head = _HEAD.search(text, *span)
        names = _PASS.match(banner[2])
        if head is None or names is None:
            continue
        title = f"{banner[1]} {names[0]}"
        section = Section((span,), banner[1], names[1], names[2] or "")
        focus = _FUNCTION_NAME.search(
            head[2] if head[1] == "func.func" else banner[2].replace("builtin.module' operation: @", "")
        )
        if head[1] == "module" and focus is None:
            modules, module_span = modules + 1, span
            groups[modules, title, 0] = section
            continue
        function = (modules, title, focus[0] if focus else "")
        seen[function] += 1
        key = (modules, title, seen[function])
        earlier = groups.pop(key, None)
        if head[1] == "func.func":  # else --mlir-print-ir-module-scope: the last copy has every function's changes
            section = section._replace(spans=(*(earlier.spans if earlier else ()), span), module_span=module_span)
        groups[key] = section
    return list(groups.values())
