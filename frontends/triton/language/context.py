"""The compilation under way. The language's functions are plain Python that emit ops through its builder."""

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol

from tiletick.sim.tile.builder import Builder


class TypeRules(Protocol):
    """A machine's own limits on types. Each method raises a CompilationError for what the machine refuses."""

    def check_call(self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]) -> None: ...

    def check_operator(self, operator: type[ast.AST], operands: Sequence[Any]) -> None: ...


class Compilation(Protocol):
    builder: Builder
    type_rules: TypeRules | None

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Inlines a jit function."""


ACTIVE: ContextVar[Compilation | None] = ContextVar("compilation", default=None)


def compilation() -> Compilation:
    active = ACTIVE.get()
    if active is None:
        raise ValueError("Did you forget to add @triton.jit? This function can be called only inside a kernel")
    return active


def builder() -> Builder:
    return compilation().builder


@contextmanager
def part_of(call: str) -> Iterator[None]:
    """Marks the ops that a source-level call expands into."""
    b = builder()
    before, b.marks = b.marks, {"from": call} | b.marks
    try:
        yield
    finally:
        b.marks = before


def public(*modules: Any) -> dict[str, Callable[..., Any]]:
    """The names in the modules' `__all__`. One that would hide a Python builtin ends in `_` there, but not here."""
    return {name.removesuffix("_"): getattr(module, name) for module in modules for name in module.__all__}


def take(module: Any, names: str) -> dict[str, Any]:
    return {name: getattr(module, name) for name in names.split()}
