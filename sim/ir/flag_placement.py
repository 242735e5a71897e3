"""Where the set and the wait go that order two ops. For all that insert sync, and for none that checks it.

They go in the innermost block that holds both ops: the set after the earlier op, or after the loop or branch around it,
and the wait before the later one likewise. A block that is entered runs to its end, so the two run equally often,
whatever the trip counts and the branches taken.

If the earlier op belongs to an earlier iteration, the first wait has no set before it and the last set no wait after
it. The flag is then also set before a loop around the block (primed), and waited for after that loop (drained).
"""

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, Protocol, TypeVar

Node = TypeVar("Node")
"""An op, of the IR or of a syntax tree."""


class Nested(Protocol[Node]):
    """How the ops of a program nest."""

    @property
    def block(self) -> Mapping[Node, object]:
        """The block that holds each op."""

    def chain(self, op: Node) -> Sequence[Node]:
        """The ops around an op, outermost first, and then the op itself."""


class Point(NamedTuple, Generic[Node]):
    """Just before an op, or just after it."""

    op: Node
    after: bool = False


class FlagPoints(NamedTuple, Generic[Node]):
    set_at: Point[Node]
    wait_at: Point[Node]


def siblings(nesting: Nested[Node], one: Node, other: Node) -> tuple[Node, Node] | None:
    """The two ops, or those around them, in the innermost block that holds both. None if no block does."""
    levels = reversed(list(zip(nesting.chain(one), nesting.chain(other))))
    return next(((a, b) for a, b in levels if nesting.block[a] is nesting.block[b]), None)


def ordering(nesting: Nested[Node], earlier: Node, later: Node) -> FlagPoints[Node] | None:
    """The pair that lets most run between the two ops. None if no block holds both."""
    if (lifted := siblings(nesting, earlier, later)) is None:
        return None
    setter, waiter = lifted
    return FlagPoints(Point(setter, after=True), Point(waiter))


def stalling(later: Node) -> FlagPoints[Node]:
    """The set stands right before the wait, so the op waits for all that the other pipe has been given so far."""
    return FlagPoints(Point(later), Point(later))


def priming(loop: Node) -> FlagPoints[Node]:
    """The extra set and wait of a flag that orders one iteration after another, in this loop or in one inside it."""
    return FlagPoints(Point(loop), Point(loop, after=True))
