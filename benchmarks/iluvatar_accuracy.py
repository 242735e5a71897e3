"""Scores ivcore11 against the published measurements, and its speed against bare SimPy.

    python benchmarks/iluvatar_accuracy.py [fft] [topk] [other]

The measurements are read from ../shared, or $TILETICK_SHARED. A table's row may take as long as 60 M timeouts.
"""

import csv
import statistics
import sys
import time
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path

from iluvatar_tables import MEASUREMENTS, read_rows
from yardstick import timeouts_a_second

from tiletick.plugins import Plugins
from tiletick.sim.dtypes import BF16, F16, F32, DType
from tiletick.sim.launch import Buffer
from tiletick.sim.protocols import Settings
from tiletick.sim.source import Site
from tiletick.sim.tiles.builder import Builder
from tiletick.sim.tiles.program import TileLaunch

TARGET = Plugins().target("ivcore11")


def seconds(b: Builder, grid: tuple[int, int], dtype: DType, elements: int, **options: int) -> float:
    """Every argument is a buffer of `elements`."""
    program = b.finish()
    size = elements * dtype.bits // 8
    buffers = [Buffer(n, x.name, size, Site(b.name)) for n, x in enumerate(program.body.entry.arguments)]
    launch = TileLaunch(program, (*grid, 1), [buffer.view(dtype, ()) for buffer in buffers], buffers, options)
    settings = Settings(values=False, exact=False, sample_instructions=20_000)
    return TARGET.simulate(TARGET.lower(launch), settings).time_us / 1e6


def streaming_gb_s(kernel: str) -> float:
    b, elements, tile = Builder(kernel), 128 << 20, 4096
    x, y = b.pointer("x", BF16), b.pointer("y", BF16)
    at = b.program_id() * tile + b.arange(tile)
    if kernel == "read-only reduce":
        b.store(y, b.program_id(), b.reduce(b.load(x, at).to(F32), "sum").to(BF16))
    else:
        b.store(y if kernel == "copy_" else x, at, b.load(x, at) * (1.0 if kernel == "copy_" else 1.5))
    moved = elements * 2 * (1 if kernel == "read-only reduce" else 2)
    return moved / seconds(b, (elements // tile, 1), BF16, elements) / 1e9


def matrix_tflops(warps: int) -> float:
    """One block on each SM, whose warps each own a 16 x 16 accumulator."""
    b, trips, depth = Builder("issue"), 200, 256
    x = b.pointer("x", F16)
    left, right = (
        b.reshape(b.load(x, b.arange(rows * columns)), (rows, columns))
        for rows, columns in ((16 * warps, depth), (depth, 16))
    )
    with b.loop(0, trips, carried=[b.full((16 * warps, 16), 0, F32)]) as loop:
        loop.carried = [b.dot(left, right, loop.carried[0])]
    b.store(x, b.arange(256 * warps) + (1 << 20), b.reshape(loop.carried[0], [256 * warps]).to(F16))
    return 16 * trips * 2 * 16 * warps * 16 * depth / seconds(b, (16, 1), F16, 1 << 21, num_warps=warps) / 1e12


def add_tib_s(*, sme: bool, buffers: int) -> float:
    """Each block adds a band of 32 rows in tiles of 32 x 64. The bands are a 32nd as long as the measured ones."""
    b, rows, columns = Builder("add"), 32768, 1024
    x, y, out = (b.pointer(name, F32) for name in ("x", "y", "out"))
    with b.loop(0, columns, 64, num_stages=buffers) as loop:
        at = (b.program_id() * 32 + b.arange(32))[:, None] * columns + (loop.index + b.arange(64))[None, :]
        b.store(out, at, b.load(x, at, is_async=sme) + b.load(y, at, is_async=sme))
    return 3 * 4 * rows * columns / seconds(b, (rows // 32, 1), F32, rows * columns) / 1024**4


def other_rows(folder: Path = MEASUREMENTS) -> Iterator[tuple[str, float, float]]:
    """A name, the measured rate and the simulated one, for each row that says enough to be simulated."""
    with open(folder / "iluvatar_other.csv", newline="") as file:
        for line in csv.DictReader(file):
            kernel, how, shape, measured = line["kernel"], line["implementation"], line["shape"], float(line["value"])
            if line["unit"] == "GB/s":
                yield f"{kernel}, GB/s", measured, streaming_gb_s(kernel)
            elif "matrix instruction" in kernel:
                yield f"matrix issue, {shape}, TFLOPS", measured, matrix_tflops(int(shape.split()[0]))
            elif line["unit"] == "TiB/s":
                buffers = int(how.split()[-2]) if "buffers" in how else 1
                yield f"add, {how}, TiB/s", measured, add_tib_s(sme="SME" in how, buffers=buffers)


def score_tables(examples: list[str]) -> None:
    rate, times = timeouts_a_second(), {}
    rows = [row for row in read_rows() if row.example in examples]
    for row in rows:
        began = time.process_time()
        result = row.simulate()
        timeouts, times[str(row)] = (time.process_time() - began) * rate, result.time_us
        print(
            f"{row}{row.measured_us:8.1f} us measured {result.time_us:8.1f} simulated "
            f"{result.time_us / row.measured_us - 1:+5.0%}  {'held out' if row.held_out else 'fitted':<9}"
            f"{timeouts / 1e6:5.1f} M timeouts{'' if result.ok else '  WRONG'}",
            flush=True,
        )
    for example in examples:
        own = [row for row in rows if row.example == example]
        for held_out in (False, True):
            errors = [abs(times[str(row)] / row.measured_us - 1) for row in own if row.held_out == held_out]
            part = "held out" if held_out else "fitted"
            print(f"{example}, {part}: median {statistics.median(errors):.0%}, worst {max(errors):.0%}")
        sizes = [list(group) for _, group in groupby(own, key=lambda row: row.sizes)]
        ordered = sum(sorted(g, key=lambda r: r.measured_us) == sorted(g, key=lambda r: times[str(r)]) for g in sizes)
        print(f"{example}: the variants are in the measured order at {ordered} of {len(sizes)} sizes")


if __name__ == "__main__":
    parts = sys.argv[1:] or ["fft", "topk", "other"]
    score_tables([part for part in parts if part != "other"])
    for name, measured, simulated in other_rows() if "other" in parts else ():
        print(
            f"{name:<44}{measured:8.3g} measured {simulated:8.3g} simulated {simulated / measured - 1:+5.0%}",
            flush=True,
        )
