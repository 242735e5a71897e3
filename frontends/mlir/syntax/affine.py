"""Affine maps. Semi-affine ones, which multiply or divide by a symbol, read like any other."""

from collections.abc import Callable

from tiletick.frontends.mlir.syntax.tokens import Cursor
from tiletick.frontends.mlir.syntax.tree import AffineMap, IntegerSet, Value

Postfix = list[int | str | tuple[str, int]]


def parse_affine_map(cursor: Cursor) -> AffineMap:
    """`<(d0, d1)[s0] -> (expression, ...)>`"""
    cursor.expect("<")
    affine_map = parse_affine_results(cursor)
    cursor.expect(">")
    return affine_map


def parse_affine_results(cursor: Cursor) -> AffineMap:
    """A map without its angle brackets."""
    names = _inputs(cursor)
    cursor.expect("->")
    return _results(cursor, names, "(", ")")


def parse_integer_set(cursor: Cursor) -> IntegerSet:
    """`<(d0)[s0] : (expression >= expression, expression == expression, ...)>`"""

    def constraint() -> tuple[Postfix, bool]:
        left = _sum(cursor, names)
        if cursor.token not in ("<", ">", "="):
            raise cursor.expected("'>=', '<=' or '=='")
        relation = cursor.take()
        cursor.expect("=")
        right = _sum(cursor, names)
        return [*right, *left, "-"] if relation == "<" else [*left, *right, "-"], relation == "="

    cursor.expect("<")
    names = _inputs(cursor)
    cursor.expect(":")
    constraints = cursor.delimited("(", constraint, ")")
    cursor.expect(">")
    results = tuple(tuple(terms[:-2] if terms[-2:] == [0, "-"] else terms) for terms, _ in constraints)
    return IntegerSet(AffineMap(len(names), results), tuple(equal for _, equal in constraints))


def parse_subscripts(cursor: Cursor, operand: Callable[[], Value]) -> tuple[AffineMap, list[Value]]:
    """`[%i + 1, symbol(%n)]`, as a map and its operands."""
    start = cursor.index
    dimensions: dict[str, Value] = {}
    symbols: dict[str, Value] = {}
    while cursor.token not in ("]", ""):
        if cursor.token[0] == "%":
            name, kind = cursor.token, symbols if cursor.tokens[cursor.index - 2] == "symbol" else dimensions
            kind[name] = operand()
        else:
            cursor.take()
    cursor.seek(start)
    return _results(cursor, [*dimensions, *symbols], "[", "]"), [*dimensions.values(), *symbols.values()]


def _inputs(cursor: Cursor) -> list[str]:
    names = cursor.delimited("(", cursor.take, ")")
    return names + cursor.delimited("[", cursor.take, "]") if cursor.token == "[" else names


def _results(cursor: Cursor, names: list[str], opening: str, closing: str) -> AffineMap:
    return AffineMap(len(names), tuple(cursor.delimited(opening, lambda: tuple(_sum(cursor, names)), closing)))


def _sum(cursor: Cursor, names: list[str]) -> Postfix:
    terms = _product(cursor, names)
    while cursor.token in ("+", "-"):
        operator = cursor.take()
        terms += [*_product(cursor, names), operator]
    return terms


def _product(cursor: Cursor, names: list[str]) -> Postfix:
    terms = _factor(cursor, names)
    while cursor.token in ("*", "floordiv", "ceildiv", "mod"):
        operator = cursor.take()
        terms += [*_factor(cursor, names), operator]
    return terms


def _factor(cursor: Cursor, names: list[str]) -> Postfix:
    sign = 1
    while cursor.accept("-"):
        sign = -sign
    if cursor.token.isascii() and cursor.token.isdigit() and len(cursor.token) <= 20:
        return [sign * int(cursor.take())]
    terms: Postfix
    if cursor.token == "symbol" and cursor.peek() == "(":
        cursor.take()
    if cursor.accept("("):
        cursor.descend()
        terms = _sum(cursor, names)
        cursor.expect(")")
        cursor.depth -= 1
    elif cursor.token in names:
        terms = [("input", names.index(cursor.take()))]
    else:
        raise cursor.expected("a number, dimension or symbol of the affine map")
    return terms if sign > 0 else [*terms, -1, "*"]


def as_strides(layout: AffineMap, rank: int) -> tuple[tuple[int, ...], int] | None:
    """The strides and offset of a layout map that is linear in its dimensions, else None."""
    if layout.inputs != rank or len(layout.results) != 1:
        return None
    stack: list[list[int]] = []  # a coefficient for each dimension, then the constant
    for term in layout.results[0]:
        if isinstance(term, int):
            stack.append([0] * rank + [term])
        elif isinstance(term, tuple):
            stack.append([int(term[1] == axis) for axis in range(rank + 1)])
        else:
            right, left = stack.pop(), stack.pop()
            if term in ("+", "-"):
                stack.append([a + b if term == "+" else a - b for a, b in zip(left, right)])
            elif term == "*" and not (any(left[:rank]) and any(right[:rank])):
                linear, factor = (right, left[rank]) if any(right[:rank]) else (left, right[rank])
                stack.append([a * factor for a in linear])
            else:
                return None
    return tuple(stack[0][:rank]), stack[0][rank]
