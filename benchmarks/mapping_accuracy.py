"""Tenstorrent's tuned GEMMs, simulated with their own block shapes and 2D multicast, against their measured cycles.

    python benchmarks/mapping_accuracy.py FOLDER      where FOLDER holds gemm_tuned.csv

What was measured is the mean time of the cores' compute threads, so that is what is compared. Figures were fitted on
every other row; the rest are held out.
"""

import csv
import sys
from functools import cache
from pathlib import Path
from statistics import median
from typing import NamedTuple

from tiletick.hw.spatial.lowering import mapped
from tiletick.hw.spatial.lowering.mapping import COLUMN, ROW, Fetch, Mapping, Placement
from tiletick.hw.spatial.target import Spatial
from tiletick.hw.spatial.units import FIDELITIES
from tiletick.plugins import Plugins
from tiletick.sim.dtypes import BF16, F8E4M3, I4, DType
from tiletick.sim.launch import Buffer
from tiletick.sim.protocols import Settings
from tiletick.sim.source import Site
from tiletick.sim.tiles.builder import Builder
from tiletick.sim.tiles.program import TileLaunch, TileProgram

# The block floats' shared exponents, a sixteenth of a byte an element, are left out.
TYPES = {"bfloat16": BF16, "bfloat8_b": F8E4M3, "bfloat4_b": I4}

# From tt-metal's test_benchmark.py. For one core's m, k and n: the parts into which its k, and each side of its output,
# are cut. Shapes that are not listed are not cut.
CUTS = {
    "bfloat16": {
        (256, 384, 384): (2, 1),
        (384, 384, 384): (4, 1),
        (384, 384, 512): (2, 1),
        (384, 512, 512): (2, 1),
        (512, 512, 512): (1, 2),
        (1024, 1024, 1024): (2, 4),
        (2048, 2048, 2048): (4, 8),
    },
    "bfloat8_b": {
        (384, 384, 384): (2, 1),
        (384, 384, 512): (2, 1),
        (512, 512, 512): (1, 2),
        (1024, 1024, 1024): (2, 4),
        (2048, 2048, 2048): (4, 8),
    },
    "bfloat4_b": {
        (384, 512, 512): (2, 1),
        (512, 512, 512): (2, 1),
        (1024, 1024, 1024): (2, 2),
        (2048, 2048, 2048): (4, 4),
    },
}


class Score(NamedTuple):
    row: dict[str, str]
    held_out: bool
    measured: float
    compute: float
    """The mean end of the compute streams."""
    cycles: int
    """The launch's, with its last stores."""

    @property
    def error(self) -> float:
        return self.compute / self.measured - 1


@cache
def _target(name: str) -> Spatial:
    target = Plugins().target(name)
    assert isinstance(target, Spatial)
    return target


def _gemm(dtype: DType, k: int, n: int, rows: int, depth: int, columns: int) -> TileProgram:
    b = Builder("gemm")
    left, right, out = (b.pointer(name, dtype) for name in "abc")
    down, across = (
        b.program_id(0) * rows + b.arange(rows)[:, None],
        b.program_id(1) * columns + b.arange(columns)[None, :],
    )
    with b.loop(0, k, depth, [b.full((rows, columns), 0, BF16)]) as loop:
        inner = loop.index + b.arange(depth)
        tiles = b.load(left, down * k + inner[None, :]), b.load(right, inner[:, None] * n + across)
        loop.carried = [b.dot(*tiles, loop.carried[0])]
    b.store(out, down * n + across, loop.carried[0].to(dtype))
    return b.finish()


def score(number: int, row: dict[str, str]) -> Score:
    target, dtype = _target(row["arch"].removesuffix("_b0")), TYPES[row["dtype"]]
    m, k, n, width, height = (int(row[key]) for key in ("m", "k", "n", "grid_x", "grid_y"))
    steps, sides = CUTS[row["dtype"]].get((m // height, k // width, n // width), (1, 1))
    program = _gemm(dtype, k, n, m // height // sides, k // width // steps, n // width // sides)
    sizes = {"a": m * k, "b": k * n, "c": m * n}
    buffers = [Buffer(i, name, size * dtype.bits // 8, Site("gemm")) for i, (name, size) in enumerate(sizes.items())]
    sharded = [name for name, key in zip(sizes, ("a_in", "b_in", "out_in")) if row[key] == "L1"]
    grid, options = (height * sides, width * sides, 1), {"fidelity": row["fidelity"], "sharded": sharded}
    space = target.lowering.space(
        TileLaunch(program, grid, [each.view(dtype, ()) for each in buffers], buffers, options)
    )
    # L1's capacity is not checked: the vendor's kernel accumulates in its output buffer, where ours has one more.
    placement = Placement((("x", height),), (("y", width),), ("x", "y"))
    launch = mapped(space, Mapping(placement, (Fetch(ROW, stream="writer"), Fetch(COLUMN)), store_depth=1))
    timeline = target.simulate(launch, Settings(values=False, exact=False))
    ends = timeline.threads.end[timeline.threads.stream == timeline.streams.index("compute")]
    ideal = m * k * n / 32**3 * 16 * FIDELITIES[row["fidelity"]] / (width * height)
    measured = ideal / float(row["device_util_pct"]) * 100
    return Score(row, number % 2 == 1, measured, ends.mean() + timeline.skipped_cycles, timeline.total_cycles)


def rows_in(folder: Path) -> list[dict[str, str]]:
    with open(folder / "gemm_tuned.csv", newline="") as file:
        return list(csv.DictReader(file))


def main(folder: Path) -> None:
    scores = []
    for number, row in enumerate(rows_in(folder)):
        scores.append(each := score(number, row))
        name = " ".join(row[key] for key in ("arch", "dtype", "fidelity", "m", "k", "n", "a_in"))
        print(f"{name:56}{each.measured:14,.0f}{each.compute:14,.0f}{each.error:+8.1%}{'  held out' * each.held_out}")
    for arch in dict.fromkeys(each.row["arch"] for each in scores):
        for held_out in (False, True):
            some = [each for each in scores if (each.row["arch"], each.held_out) == (arch, held_out)]
            errors, whole = [abs(each.error) for each in some], [abs(each.cycles / each.measured - 1) for each in some]
            print(
                f"{arch}, {len(some)} {'held-out' if held_out else 'fitted'} rows: median {median(errors):.1%}, "
                f"worst {max(errors):.1%}; by the whole launch's cycles, median {median(whole):.1%}"
            )


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
