"""Affine maps. Semi-affine ones, which multiply or divide by a symbol, read like any other."""

from tiletick.frontends.hivm.syntax.tokens import Cursor
from tiletick.frontends.hivm.syntax.tree import AffineMap

Postfix = list[int | str | tuple[str, int]]


def parse_affine_map(cursor: Cursor) -> AffineMap:
    """`<(d0, d1)[s0] -> (expression, ...)>`"""
    cursor.expect("<")
    affine_map = parse_affine_results(cursor)
    cursor.expect(">")
    return affine_map


def parse_affine_results(cursor: Cursor) -> AffineMap:
    """A map without its angle brackets."""
    names = cursor.delimited("(", cursor.take, ")")
    if cursor.token == "[":
        names += cursor.delimited("[", cursor.take, "]")
    cursor.expect("->")
    results = cursor.delimited("(", lambda: tuple(_sum(cursor, names)), ")")
    return AffineMap(len(names), tuple(results))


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
