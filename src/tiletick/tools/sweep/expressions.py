"""Integer arithmetic on a point's constants, for grids. The syntax tree is walked here; Python never evaluates it."""

import ast
import operator
from collections.abc import Callable, Mapping
from typing import Any

from tiletick.sim.io.source import InputError

MAX_LENGTH = 500
_LIMIT = 1 << 63


def _exactly(dividend: int, divisor: int) -> int:
    if dividend % divisor:
        raise ArithmeticError(f"{dividend} / {divisor} is not whole; use // or cdiv")
    return dividend // divisor


_OPERATORS: dict[type[ast.operator], Callable[[int, int], int]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: _exactly,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
}
_FUNCTIONS: dict[str, Callable[..., int]] = {
    "cdiv": lambda a, b: -(-a // b),
    "next_power_of_2": lambda n: 1 << max(n - 1, 0).bit_length(),
    "min": min,
    "max": max,
}


class Expression:
    """Such as `cdiv(M, BLOCK_M), cdiv(N, BLOCK_N)`. A name may have dots and subscripts: `x.shape[0]`."""

    def __init__(self, text: str) -> None:
        self.text = text
        if len(text) > MAX_LENGTH:
            raise InputError(f"an expression has at most {MAX_LENGTH} characters")
        try:
            tree = ast.parse(text.strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            raise InputError(f"`{text}` is not an expression like cdiv(n, BLOCK)") from None
        self.names: set[str] = set()
        self._parts = [self._read(part) for part in (tree.elts if isinstance(tree, ast.Tuple | ast.List) else [tree])]

    def __len__(self) -> int:
        return len(self._parts)

    def values(self, names: Mapping[str, Any]) -> list[int]:
        for name in sorted(self.names):
            if not isinstance(names.get(name), int):
                raise InputError(f"`{self.text}` needs `{name}` to be an integer, not {names.get(name)!r}")
        try:
            return [part(names) for part in self._parts]
        except TypeError:
            raise InputError(f"`{self.text}` calls a function with the wrong number of arguments") from None
        except ArithmeticError as error:
            raise InputError(f"`{self.text}`: {error}") from None

    def _read(self, node: ast.expr) -> Callable[[Mapping[str, Any]], int]:
        match node:
            case ast.Constant(value=int(number)):
                return lambda names: number
            case ast.Name() | ast.Attribute() | ast.Subscript():
                self.names.add(name := ast.unparse(node))
                return lambda names: int(names[name])
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                function, operands = _OPERATORS[type(op)], [left, right]
            case ast.Call(callee, operands, []) if ast.unparse(callee).removeprefix("triton.") in _FUNCTIONS:
                function = _FUNCTIONS[ast.unparse(callee).removeprefix("triton.")]
            case _:
                allowed = f"integers, names, + - * / // %, {', '.join(_FUNCTIONS)}"
                raise InputError(f"`{ast.unparse(node)}` cannot be used; an expression has only {allowed}")
        parts = [self._read(operand) for operand in operands]
        return lambda names: _bounded(function(*(part(names) for part in parts)))


def _bounded(number: int) -> int:
    if abs(number) >= _LIMIT:
        raise OverflowError("a result does not fit in 64 bits")
    return number
