"""Sets of integers that an interval and a congruence describe, such as the even numbers from 4 on."""

from math import gcd, inf
from typing import NamedTuple


class Infeasible(Exception):
    """No integer fits what is assumed, so no run takes this path."""


class Range(NamedTuple):
    """The integers from `low` to `high` that leave `residue` when divided by `modulus`. Make one with `between`."""

    low: float = -inf
    high: float = inf
    modulus: int = 1
    """0 for a single number."""
    residue: int = 0

    @property
    def number(self) -> int | None:
        return None if self.modulus else self.residue

    @property
    def size(self) -> float:
        return (self.high - self.low) / self.modulus + 1 if self.modulus else 1

    def members(self) -> range:
        return range(int(self.low), int(self.high) + 1, self.modulus or 1)

    def residue_by(self, modulus: int) -> int | None:
        """What all its members leave when divided by that, if they agree."""
        return None if self.modulus % modulus else self.residue % modulus

    def plus(self, other: "Range") -> "Range":
        modulus = gcd(self.modulus, other.modulus)
        return between(self.low + other.low, self.high + other.high, modulus, self.residue + other.residue)

    def times(self, other: "Range") -> "Range":
        corners = [a * b if a and b else 0 for a in self[:2] for b in other[:2]]
        modulus = gcd(self.modulus * other.modulus, self.modulus * other.residue, other.modulus * self.residue)
        return between(min(corners), max(corners), modulus, self.residue * other.residue)

    def divided(self, scale: int) -> "Range":
        """The integers that lie in it once they are multiplied by `scale`."""
        multiples = self.meet(between(modulus=abs(scale)))
        low, high = sorted(end // scale if abs(end) < inf else end * scale for end in multiples[:2])
        return between(low, high, multiples.modulus // abs(scale), multiples.residue // scale)

    def meet(self, other: "Range") -> "Range":
        """Those in both. It raises Infeasible if there are none."""
        low, high = max(self.low, other.low), min(self.high, other.high)
        common = gcd(self.modulus, other.modulus)
        difference = other.residue - self.residue
        if difference % common if common else difference:
            raise Infeasible
        if not (self.modulus and other.modulus):
            return between(low, high, 0, other.residue if self.modulus else self.residue)
        steps = difference // common * pow(self.modulus // common, -1, other.modulus // common)
        return between(low, high, self.modulus // common * other.modulus, self.residue + self.modulus * steps)

    def join(self, other: "Range") -> "Range":
        """The smallest that holds both."""
        modulus = gcd(self.modulus, other.modulus, self.residue - other.residue)
        return between(min(self.low, other.low), max(self.high, other.high), modulus, self.residue)

    def widened(self, larger: "Range") -> "Range":
        """`larger`, without those of its bounds that have moved. That ends the growth of a loop's ranges."""
        low = larger.low if larger.low == self.low else -inf
        high = larger.high if larger.high == self.high else inf
        return larger._replace(low=low, high=high)


ANY = Range()


def exactly(number: int) -> Range:
    return Range(number, number, 0, number)


def between(low: float = -inf, high: float = inf, modulus: int = 1, residue: int = 0) -> Range:
    """With its bounds moved inwards onto members. It raises Infeasible if it has none."""
    if not modulus:
        low, high = max(low, residue), min(high, residue)
    elif modulus > 1:
        low = low + (residue - low) % modulus if low > -inf else low
        high = high - (high - residue) % modulus if high < inf else high
    if low > high:
        raise Infeasible
    return exactly(int(low)) if low == high else Range(low, high, modulus, residue % modulus)
