"""A change that would make a launch faster."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tiletick.sim.io.source import Site

LEAST_GAIN = 1.02
"""A smaller speedup is not worth a word."""

POINTS = {
    1: "constexpr arguments",
    2: "contiguous-axis tiling",
    3: "core partitioning and multi-buffering",
    4: "discrete access",
    5: "scalar to vector",
    6: "scalar fallback",
    7: "pass merging",
    8: "dimension merging",
    9: "libdevice",
    10: "invariant load",
    11: "load order",
    12: "autotuning",
    13: "block size",
}


class Advice(NamedTuple):
    point: int | None
    """One of POINTS, or None for any other advice."""
    sites: Sequence[Site]
    """The first is where it is reported."""
    evidence: str
    change: str
    speedup: float
    """The launch's `time_us` over that of the changed launch."""
    bound: bool = False
    """The change was not simulated as it would be written, and gains at most `speedup`."""
    topic: str = ""
    """A few words that name advice without a point."""

    @property
    def title(self) -> str:
        return f"point {self.point}, {POINTS[self.point]}" if self.point in POINTS else self.topic or "advice"

    @property
    def gain(self) -> str:
        return f"at most {self.speedup:.2f}x (a bound)" if self.bound else f"{self.speedup:.2f}x"

    @property
    def message(self) -> str:
        return f"{self.evidence} {self.change} Gain: {self.gain}."

    @property
    def lines(self) -> list[int]:
        """Those in the file where it is reported."""
        return sorted({site.line for site in self.sites if site.line and site.file == self.sites[0].file})

    def to_json(self) -> dict[str, Any]:
        return {
            "point": self.point,
            "lines": self.lines,
            "message": self.message,
            "speedup": round(self.speedup, 4),
            "bound": self.bound,
            "title": self.title,
            "evidence": self.evidence,
            "change": self.change,
            "file": self.sites[0].file if self.sites else None,
        }
