"""What the Ascend tables share: their chips, and how a kernel's time is taken."""

import re
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tiletick.frontends.hivm.measurements.writer import Kernel
from tiletick.sim.protocols import Bench, Measurement, NotModelled, RunResult

_UNNAMED = {"A2": "910B1", "A3": "910B1", "A2/A3": "910B1", "A2/A3 (40 AIV)": "910B4"}


class Chip(NamedTuple):
    """A target on the bench."""

    bench: Bench
    name: str

    def run(self, kernel: Kernel | str, blocks: int = 1, figures: Mapping[str, float] | None = None) -> RunResult:
        target = self.bench.target(self.name, figures)
        return self.bench.simulate("kernel.mlir", str(kernel), target, exact=True, launch={"grid": [blocks]})

    def cycles_each(self, kernel: Callable[[int], Kernel]) -> float:
        """The cycles that one more call adds."""
        return (self.run(kernel(12)).cycles - self.run(kernel(4)).cycles) / 8

    def extrapolated(self, kernel: Callable[[int], Kernel], count: float, sample: int, blocks: int = 1) -> float:
        """Microseconds for `count` steps, on the line through `sample` and twice as many."""
        short, long = (self.run(kernel(steps), blocks).time_us for steps in (sample, 2 * sample))
        return short + (long - short) * (count - sample) / sample


def chip_of(row: Measurement, bench: Bench) -> Chip:
    chip, note = row["chip"].upper().removeprefix("ASCEND").strip(), row.cells.get("note", "")
    if row.cells.get("kind", "").lower() not in ("", "silicon"):
        raise NotModelled("not measured on silicon")
    target = f"Ascend{_UNNAMED.get(chip, chip)}"
    if target.lower() not in map(str.lower, bench.target_names):
        raise NotModelled(
            f"there is no target for the {chip.removesuffix('PR')}" if chip else "the row gives no `chip`"
        )
    if "do not score" in note or "skip" in note:
        raise NotModelled("the table marks it as implausible")
    if "label doubtful" in note:
        raise NotModelled("the table doubts its chip")
    return Chip(bench, target)


def tiling(row: Measurement, name: str) -> int:
    """The number that the row's tiling gives as `name=...`."""
    if found := re.search(rf"\b{name}=(\d+)", row["tiling"]):
        return int(found[1])
    raise NotModelled(f"its tiling does not give `{name}`")
