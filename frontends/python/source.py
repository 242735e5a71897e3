"""A kernel function's syntax tree, and the names that it can see."""

import ast
import builtins
import inspect
import linecache
import textwrap
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any

from tiletick.sim.io.source import InputError, Site

MISSING = object()


class Source:
    def __init__(self, function: Callable[..., Any], text: str | None = None) -> None:
        """`text` replaces the function's own, from `def` on."""
        self.function = function
        self.file = function.__code__.co_filename
        self.file_text = "".join(linecache.getlines(self.file, function.__globals__))
        self._cells = dict(zip(function.__code__.co_freevars, function.__closure__ or ()))
        if text is not None:
            self._lines = text, self.tree.lineno
            del self.tree

    @cached_property
    def _lines(self) -> tuple[str, int]:
        first = self.function.__code__.co_firstlineno
        lines = inspect.getblock(self.file_text.splitlines(keepends=True)[first - 1 :])
        if not lines:
            raise InputError(f"the source of `{self.function.__name__}` is in no file", Site(self.file, first))
        return "".join(lines), first

    @cached_property
    def tree(self) -> ast.FunctionDef:
        """With the file's own lines and columns."""
        text, first = self._lines
        indented = text[0] in " \t"
        module = ast.parse("\n" * (first - 1 - indented) + "if 1:\n" * indented + text)
        definition = next((node for node in ast.walk(module) if isinstance(node, ast.FunctionDef)), None)
        if definition is None:
            raise InputError("a jit function must be written with `def`", Site(self.file, first))
        return definition

    @property
    def text(self) -> str:
        """From `def` on."""
        text, first = self._lines
        return textwrap.dedent("".join(text.splitlines(keepends=True)[self.tree.lineno - first :]))

    def site(self, node: ast.stmt | ast.expr | ast.arg) -> Site:
        return Site(self.file, node.lineno, node.col_offset + 1)

    def outer(self, name: str) -> Any:
        """What a name means outside the function, or MISSING."""
        if name in self._cells:
            return self._cells[name].cell_contents
        return self.function.__globals__.get(name, vars(builtins).get(name, MISSING))


def _nodes(statements: Iterable[ast.AST]) -> Iterator[ast.AST]:
    return (node for statement in statements for node in ast.walk(statement))


def assigned_names(statements: Iterable[ast.AST]) -> list[str]:
    """Assigning to an item of a tuple gives its name a new tuple."""
    names = {}
    for node in _nodes(statements):
        if isinstance(getattr(node, "ctx", None), ast.Store):
            while isinstance(node, ast.Subscript):
                node = node.value
            if isinstance(node, ast.Name):
                names[node.id] = True
    return list(names)


@lru_cache(maxsize=1024)
def has_return(statement: ast.stmt) -> bool:
    return any(isinstance(node, ast.Return) for node in _nodes([statement]))
