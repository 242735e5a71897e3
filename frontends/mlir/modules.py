"""Modules and their symbols."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

from tiletick.frontends.mlir.syntax.tree import Operation, Value
from tiletick.sim.io.source import InputError, Site

FUNCTION, CALL = "func.func", "func.call"


def name_of(function: Operation) -> str:
    return str(function.attributes.get("sym_name", ""))


def has_body(function: Operation) -> bool:
    return bool(function.regions and function.regions[0].blocks)


def parameters_of(function: Operation) -> list[Value]:
    return function.regions[0].blocks[0].arguments


def callees(function: Operation) -> list[str]:
    return [str(op.attributes.get("callee")) for op in function.walk() if op.name == CALL]


@dataclass
class Module:
    path: str
    attributes: dict[str, Any] = field(default_factory=dict)
    """Its own, and those of the modules around it."""
    symbols: dict[str, Operation] = field(default_factory=dict)

    @classmethod
    def all_in(cls, path: str, operations: Sequence[Operation]) -> list[Self]:
        """First one for what stands outside any module, and then the real ones, outer before inner."""
        work = [(cls(path), operations)]
        for module, members in work:
            for member in members:
                name = name_of(member)
                if member.name == "builtin.module":
                    work.append((cls(path, module.attributes | member.attributes), list(member.children())))
                elif name in module.symbols:
                    raise module.error(member, f"@{name} is defined twice; divide cases with a `// -----` line")
                elif name:
                    module.symbols[name] = member
        return [module for module, _ in work]

    @cached_property
    def functions(self) -> list[Operation]:
        """Those that have a body."""
        return [symbol for symbol in self.symbols.values() if symbol.name == FUNCTION and has_body(symbol)]

    def with_callees(self, functions: Sequence[Operation]) -> list[Operation]:
        """The functions, and all that they call."""
        found = list(functions)
        for function in found:
            for name in callees(function):
                callee = self.symbols.get(name)
                if callee is not None and callee not in found:
                    found.append(callee)
        return found

    def site(self, operation: Operation) -> Site:
        return Site(self.path, operation.line, operation.column, self.origin(operation) if operation.origin else "")

    def origin(self, operation: Operation) -> str:
        """Which of the places in the compiler's input to show."""
        return str(operation.origin[0])

    def error(self, operation: Operation, message: str) -> InputError:
        return InputError(message, self.site(operation))
