"""What the Ascend tables share: their chips, and how a kernel's time is taken."""

import re
from collections.abc import Callable, Mapping

from tiletick.driver.result import Result
from tiletick.tools.accuracy.bench import plugins, simulate, target_named
from tiletick.tools.accuracy.rows import NotModelled, Row
from tiletick.tools.accuracy.tables.ascend_writer import Kernel

_UNNAMED = {"A2": "910B1", "A3": "910B1", "A2/A3": "910B1", "A2/A3 (40 AIV)": "910B4"}


def target_of(row: Row) -> str:
    chip, note = row["chip"].upper().removeprefix("ASCEND").strip(), row.cells.get("note", "")
    if row.cells.get("kind", "").lower() not in ("", "silicon"):
        raise NotModelled("not measured on silicon")
    target = f"Ascend{_UNNAMED.get(chip, chip)}"
    if target.lower() not in map(str.lower, plugins().target_files):
        raise NotModelled(
            f"there is no target for the {chip.removesuffix('PR')}" if chip else "the row gives no `chip`"
        )
    if "do not score" in note or "skip" in note:
        raise NotModelled("the table marks it as implausible")
    if "label doubtful" in note:
        raise NotModelled("the table doubts its chip")
    return target


def tiling(row: Row, name: str) -> int:
    """The number that the row's tiling gives as `name=...`."""
    if found := re.search(rf"\b{name}=(\d+)", row["tiling"]):
        return int(found[1])
    raise NotModelled(f"its tiling does not give `{name}`")


def run(kernel: Kernel | str, target: str, blocks: int = 1, figures: Mapping[str, float] | None = None) -> Result:
    return simulate("kernel.mlir", str(kernel), target_named(target, figures), exact=True, launch={"grid": [blocks]})


def cycles_each(kernel: Callable[[int], Kernel], target: str) -> float:
    """The cycles that one more call adds."""
    return (run(kernel(12), target).cycles - run(kernel(4), target).cycles) / 8


def extrapolated(kernel: Callable[[int], Kernel], count: float, sample: int, target: str, blocks: int = 1) -> float:
    """Microseconds for `count` steps, on the line through `sample` and twice as many."""
    short, long = (run(kernel(steps), target, blocks).time_us for steps in (sample, 2 * sample))
    return short + (long - short) * (count - sample) / sample
