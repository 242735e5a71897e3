"""Follows undefined bytes from the instruction that first reads them to where they do harm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import Site
from tiletick.sim.ir.arithmetic import ArithOp
from tiletick.sim.ir.layout import GLOBAL, Allocation, View
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.memory.contents import UNWRITTEN
from tiletick.sim.timeline.findings import Finding, Label


@dataclass(eq=False, slots=True)
class Undefined:
    """A scalar that was made from undefined bytes; or a tile in registers, with an origin for each lane."""

    value: Any
    origin: Any


class Origin(NamedTuple):
    """A read of bytes that nothing had written. They are counted from the start of the allocation."""

    site: Site
    allocation: Allocation
    first: int
    last: int
    size: int

    def __str__(self) -> str:
        span = f"bytes {self.first}..{self.last}"
        if self.size < self.last - self.first + 1:
            span = f"{self.size} bytes within {self.first}..{self.last}"
        return f"{span} of {self.allocation.name} in {self.allocation.space}"


class UndefinedTracker:
    def __init__(self) -> None:
        self._origins: list[Origin] = []
        self._numbers: dict[tuple[Site, Site], int] = {}
        self._stores: dict[tuple[Allocation, int], Site] = {}
        self._uses: dict[tuple[int, Site], Finding] = {}

    def attribute(self, origins: Array, view: View, site: Site) -> Array:
        """The origins of a view's elements, with the never-written ones put down to this read."""
        fresh = origins == UNWRITTEN
        if not fresh.any():
            return origins
        key = (site, view.allocation.site)
        if key not in self._numbers and len(self._origins) < UNWRITTEN - 1:
            bits, start = view.dtype.bits, view.base - view.allocation.address
            offsets = (view.offset + view.layout.element_offsets()[fresh]) * bits
            first, last = start + int(offsets.min()) // 8, start + (int(offsets.max()) + bits - 1) // 8
            self._origins.append(Origin(site, view.allocation, first, last, (offsets.size * bits + 7) // 8))
            self._numbers[key] = len(self._origins)
        return np.where(fresh, np.uint16(self._numbers.get(key, len(self._origins))), origins)

    def derived(self, op: ArithOp, operands: Sequence[Any]) -> int:
        """The origin of a scalar op's result, from those of its operands that count."""
        if op.absorbing is not None:
            bits = (1 << op.result.dtype.bits) - 1
            if any(type(operand) is not Undefined and operand & bits == op.absorbing & bits for operand in operands):
                return 0
        return max((operand.origin for operand in operands if type(operand) is Undefined), default=0)

    def stored(self, view: View, origins: Any, site: Site) -> None:
        if view.space == GLOBAL:
            for origin in np.unique(origins).tolist():
                self._stores[view.allocation, origin] = site

    def used(self, scalar: Undefined, use: str, site: Site) -> Any:
        """Report a scalar that reaches "an address" or "a branch", and give its value to go on with."""
        if (scalar.origin, site) in self._uses:
            self._uses[scalar.origin, site].count += 1
        else:
            self._uses[scalar.origin, site] = self._finding(scalar.origin, use, Label(site, f"{use} depends on them"))
        return scalar.value

    def findings(self, buffers: Sequence[Buffer]) -> Iterator[Finding]:
        """The caller's buffers are judged at the end, because a later store may cover what an earlier one spoilt."""
        yield from self._uses.values()
        for buffer in buffers:
            if not (buffer.output or buffer.allocation.given):
                continue
            kind = "the output" if buffer.output else "the argument"
            addresses, origins = buffer.memory.undefined_bytes()
            for origin in np.unique(origins).tolist():
                spoilt = addresses[origins == origin]
                store = self._stores.get((buffer.allocation, origin), buffer.allocation.site)
                label = Label(store, f"stores {len(spoilt)} undefined bytes, within {spoilt[0]}..{spoilt[-1]}")
                yield self._finding(origin, f"{kind} {buffer.allocation.name}", label)

    def _finding(self, number: int, reached: str, use: Label) -> Finding:
        origin = self._origins[number - 1]
        return Finding(
            "uninitialised",
            "error",
            f"nothing wrote {origin}, and they reach {reached}",
            [Label(origin.site, f"reads {origin}"), use],
            fix=f"fill {origin.allocation.name} before line {origin.site.line}, or leave those elements out",
            details={"buffer": origin.allocation.name, "bytes": [origin.first, origin.last + 1]},
        )
