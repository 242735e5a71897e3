"""The proof's ranges, terms, facts and bounds, each against brute force over small integers."""

from itertools import product
from math import inf
from random import Random

import pytest

from tiletick.sim.ir.arith import quotient
from tiletick.tools.prove.bounds import highest
from tiletick.tools.prove.facts import Facts, Undecided
from tiletick.tools.prove.ranges import Infeasible, between, exactly
from tiletick.tools.prove.terms import Algebra, Function, Term

WINDOW = range(-14, 15)
POINTS = list(product(range(-6, 7), repeat=2))


def has(within, number):
    fits = (number - within.residue) % within.modulus == 0 if within.modulus else number == within.residue
    return within.low <= number <= within.high and fits


def members(within):
    return {number for number in WINDOW if has(within, number)}


def any_range(random):
    while True:
        low, high = random.choice([-inf, random.randint(-9, 5)]), random.choice([inf, random.randint(-5, 9)])
        try:
            return between(low, high, random.choice([0, 1, 1, 2, 3, 4]), random.randint(-4, 4))
        except Infeasible:
            pass


def test_ranges_hold_what_their_members_give():
    random = Random(0)
    for _ in range(300):
        a, b, scale = any_range(random), any_range(random), random.choice([-3, -1, 2, 4])
        xs, ys, total, times, joined = members(a), members(b), a.plus(b), a.times(b), a.join(b)
        assert all(has(total, x + y) and has(times, x * y) for x in xs for y in ys)
        assert members(joined) >= xs | ys
        assert members(a.widened(joined)) >= xs | ys
        assert members_or_none(a.meet, b) == xs & ys
        assert members_or_none(a.divided, scale) == {x for x in WINDOW if has(a, x * scale)}


def members_or_none(make, operand):
    try:
        return members(make(operand))
    except Infeasible:
        return set()


MEANINGS = {
    Function.FLOOR: lambda x, y: x // y,
    Function.MOD: lambda x, y: x % y,
    Function.QUOTIENT: quotient,
    Function.REMAINDER: lambda x, y: x - quotient(x, y) * y,
    Function.NOT_NEGATIVE: lambda x: int(x >= 0),
    Function.IS_ZERO: lambda x: int(x == 0),
    Function.POSITIVE_PART: lambda x: max(x, 0),
    Function.PRODUCT: lambda x, y: x * y,
}


def value_of(algebra, term, point):
    total = term.constant
    for monomial, factor in term.parts:
        for atom in (algebra.atoms[number] for number in monomial):
            operands = [value_of(algebra, operand, point) for operand in atom.operands]
            factor *= MEANINGS[atom.function](*operands) if operands else point[atom.label]
        total += factor
    return total


def any_term(algebra, random, depth):
    """A term, and its value at each of the points by plain arithmetic."""
    if not depth or random.random() < 0.15:
        if random.random() < 0.3:
            number = random.randint(-4, 6)
            return Term(number), [number] * len(POINTS)
        axis = random.randrange(2)
        return algebra.variable(axis), [point[axis] for point in POINTS]
    (x, xs), (y, ys) = any_term(algebra, random, depth - 1), any_term(algebra, random, depth - 1)
    operations = [
        (lambda x, y: algebra.shortened(x + y), lambda x, y: x + y),
        (lambda x, y: algebra.shortened(x - y), lambda x, y: x - y),
        (algebra.product, lambda x, y: x * y),
        (algebra.maximum, max),
        (algebra.minimum, min),
        (lambda x, y: algebra.not_negative(x - y), lambda x, y: int(x >= y)),
        (lambda x, y: algebra.is_zero(x - y), lambda x, y: int(x == y)),
    ]
    if random.random() < 0.35:
        if 0 in ys or random.random() < 0.7:
            divisor = random.choice([1, 2, 2, 3, 4, -2])
            y, ys = Term(divisor), [divisor] * len(POINTS)
        operations = [
            (algebra.floor, MEANINGS[Function.FLOOR]),
            (algebra.mod, MEANINGS[Function.MOD]),
            (algebra.quotient, quotient),
            (algebra.remainder, MEANINGS[Function.REMAINDER]),
            (algebra.ceiling, lambda x, y: -(-x // y)),
        ]
    symbolic, plain = random.choice(operations)
    return symbolic(x, y), list(map(plain, xs, ys))


def test_a_term_has_the_value_of_its_expression_also_after_a_substitution():
    random = Random(1)
    for _ in range(300):
        algebra = Algebra()
        term, values = any_term(algebra, random, 3)
        first = algebra.variable(0)
        shifted = algebra.substitute(term, first.atom, first - 3)
        for (x, y), value in random.sample(list(zip(POINTS, values)), 12):
            assert value_of(algebra, term, (x, y)) == value == value_of(algebra, shifted, (x + 3, y))


@pytest.mark.parametrize("seeds", [range(500), pytest.param(range(500, 8000), marks=pytest.mark.long)])
def test_facts_never_rule_out_a_point_that_fits_them(seeds):
    for seed in seeds:
        random, algebra = Random(seed), Algebra()
        facts, alive = Facts(algebra), range(len(POINTS))
        terms = [any_term(algebra, random, random.randint(0, 2)) for _ in range(4)]
        for term, values in random.choices(terms, k=3):
            value = values[random.choice(alive)]
            within = random.choice([exactly(value), between(value), between(high=value), between(-inf, inf, 2, value)])
            facts.assume(term, within)  # it may not raise Infeasible, since one point fits
            alive = [point for point in alive if has(within, values[point])]
        (a, xs), (b, ys) = random.sample(terms, 2)
        for term, values in (*terms, (a - b, [x - y for x, y in zip(xs, ys)]), any_term(algebra, random, 3)):
            possible = {values[point] for point in alive}
            assert all(has(facts.range(term), value) for value in possible), seed
            assert highest(facts, term, max(possible) - 1) >= max(possible), seed
            split, cases = split_of(facts, term)
            for point in random.sample(alive, min(len(alive), 5)):
                assert any(has(case, value_of(algebra, split, POINTS[point])) for case in cases), seed


def split_of(facts, term):
    """A term, and the ranges that the facts say it lies in when they are asked for the value of this one."""
    try:
        number = facts.number(term)
    except Undecided as undecided:
        return undecided.term, undecided.cases
    return term, [between() if number is None else exactly(number)]


def test_a_clamped_size_has_its_bound():
    algebra = Algebra()
    start, n, index = (algebra.variable(name) for name in ("start", "n", "index"))
    size = algebra.minimum(start + 64, algebra.maximum(start, n)) - start
    facts = Facts(algebra)
    assert highest(facts, size, 64) == 64
    facts.assume(size - index, between(1))
    assert highest(facts, index, 63) == 63
