"""What stands between a program and its proof."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from tiletick.sim.io.source import Site
from tiletick.tools.prove.ranges import Range
from tiletick.tools.prove.terms import Algebra, Term


@dataclass(eq=False)
class Doubt(Exception):
    """It is no finding: the proof may have thought of a path that no run takes."""

    reason: str
    sites: Sequence[Site]
    facts: Mapping[Term, Range] = field(default_factory=dict)
    """What holds on the path that led to it."""
    algebra: Algebra | None = None
    """That of the `facts`."""
    is_final: bool = False
    """No closer look would remove it."""

    def __str__(self) -> str:
        return f"{self.sites[0]}: {self.reason}" if self.sites else self.reason
