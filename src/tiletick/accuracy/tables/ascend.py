"""What the Ascend tables share: their chips, and how a kernel's time is taken."""

from collections.abc import Callable, Mapping

from tiletick.accuracy.bench import simulate, target_named
from tiletick.accuracy.rows import NotModelled, Row
from tiletick.accuracy.tables.ascend_writer import Kernel
from tiletick.result import Result

_NAMED = ("910B1", "910B2", "910B2C", "910B3", "910B4", "910B4-1")
_UNNAMED = {"A2": "910B1", "A3": "910B1", "A2/A3": "910B1", "A2/A3 (40 AIV)": "910B4"}


def target_of(row: Row) -> str:
    if row["kind"] != "silicon":
        raise NotModelled("not measured on silicon")
    chip = _UNNAMED.get(row["chip"], row["chip"].removeprefix("Ascend"))
    if chip not in _NAMED and not chip.startswith("910_93"):
        raise NotModelled(f"there is no target for the {row['chip'].removesuffix('PR')}")
    if "do not score" in row["note"] or "skip" in row["note"]:
        raise NotModelled("the table marks it as implausible")
    if "label doubtful" in row["note"]:
        raise NotModelled("the table doubts its chip")
    return f"Ascend{chip}"


def run(kernel: Kernel | str, target: str, blocks: int = 1, figures: Mapping[str, float] | None = None) -> Result:
    return simulate("kernel.mlir", str(kernel), target_named(target, figures), exact=True, launch={"grid": [blocks]})


def cycles_each(kernel: Callable[[int], Kernel], target: str) -> float:
    """The cycles that one more call adds."""
    return (run(kernel(12), target).cycles - run(kernel(4), target).cycles) / 8


def extrapolated(kernel: Callable[[int], Kernel], count: float, sample: int, target: str, blocks: int = 1) -> float:
    """Microseconds for `count` steps, on the line through `sample` and twice as many."""
    short, long = (run(kernel(steps), target, blocks).time_us for steps in (sample, 2 * sample))
    return short + (long - short) * (count - sample) / sample
