"""How large an input may be. Each limit is far above real use, and has an option that raises it.

Readers lie many calls below the API, so the limits in force are kept in the context and not handed down.
"""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from fractions import Fraction
from types import MappingProxyType
from typing import Any, NamedTuple

_GIVEN: ContextVar[Mapping[str, int]] = ContextVar("limits", default=MappingProxyType({}))
_FRAMES_PER_LEVEL = 50
"""The Python calls that a reader may need for one level of nesting."""


class Limit(NamedTuple):
    keyword: str
    default: int
    unit: str
    about: str
    highest: int = 1 << 60
    share: Fraction = Fraction(1)

    @property
    def option(self) -> str:
        return f"--{self.keyword.replace('_', '-')}"

    @property
    def value(self) -> int:
        whole = _GIVEN.get().get(self.keyword, self.default)
        return max(whole * self.share.numerator // self.share.denominator, 1)  # Fraction's own product is slow

    def part(self, divisor: float, unit: str = "") -> "Limit":
        """A limit that follows this one, for something that costs more of memory or time."""
        return self._replace(share=self.share / Fraction(divisor), unit=unit or self.unit)

    def spelled(self, amount: int) -> str:
        if self.unit == "bytes":
            for shift, unit in ((40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")):
                if amount % (1 << shift) == 0:
                    return f"{amount >> shift:,} {unit}"
        return f"{amount:,} {self.unit}"

    def refusal(self, what: str, value: int | None = None) -> str:
        """The message for `what`, such as "this buffer". Give `value` if a run has a lower one of its own."""
        passed = f"{what} is past the limit of {self.spelled(value or self.value)}"
        if self.share == 1:
            return f"{passed}; raise it with {self.option}"
        return f"{passed}; raise it with {self.option}, of which it is {self.share}{' times' * (self.share > 1)}"


FILE_SIZE = Limit("max_file_size", 512 << 20, "bytes", "an input file")
NESTING = Limit("max_nesting", 48, "levels", "regions, brackets and calls inside one another", highest=500)
OPERATIONS = Limit("max_operations", 1_000_000, "operations", "ops of a kernel, graph, profile or trace, as written")
BUFFER_SIZE = Limit("max_buffer_size", 64 << 30, "bytes", "one buffer or tensor")
BLOCKS = Limit("max_blocks", 1 << 20, "blocks", "the grid of a launch")
INSTRUCTIONS = Limit("max_instructions", 50_000_000, "instructions", "what one launch executes")
LIMITS = (FILE_SIZE, NESTING, OPERATIONS, BUFFER_SIZE, BLOCKS, INSTRUCTIONS)

COMPUTED_SIZE = BUFFER_SIZE.part(16)
"""A buffer whose values are computed, which takes real memory."""
OPEN_LOOP = INSTRUCTIONS.part(500, "iterations")
"""A loop without a trip count: a `while`, or a cycle of branches."""


def given() -> dict[str, int]:
    """The limits that differ from their defaults, for `in_force` in another process."""
    return dict(_GIVEN.get())


@contextmanager
def in_force(options: Mapping[str, Any]) -> Iterator[None]:
    """Applies the limits among these keyword arguments. Those that are absent or None stay as they are."""
    values = given()
    for limit in LIMITS:
        if (value := options.get(limit.keyword)) is not None:
            if not (isinstance(value, int | float) and 1 <= value <= limit.highest):
                raise ValueError(f"{limit.keyword} must be a number from 1 to {limit.highest}, not {value!r}")
            values[limit.keyword] = int(value)
    if (depth := values.get(NESTING.keyword, 0)) > NESTING.default:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), depth * _FRAMES_PER_LEVEL))
    token = _GIVEN.set(values)
    try:
        yield
    finally:
        _GIVEN.reset(token)
