"""Tenstorrent's tuned GEMMs, with their own block shapes and 2D multicast.

What was measured is the mean time of the cores' compute threads, so that is what is compared. Figures were fitted on
every other row.
"""

from tiletick.hw.spatial.lowering import mapped
from tiletick.hw.spatial.lowering.mapping import COLUMN, ROW, Fetch, Mapping, Placement
from tiletick.hw.spatial.measurements.noc import chip_named
from tiletick.hw.spatial.units import FIDELITIES
from tiletick.sim.dtypes import BF16, F8E4M3, I4, DType
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import Site
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.protocols import Bench, Measurement, Prediction
from tiletick.sim.tile.builder import Builder
from tiletick.sim.tile.program import TileLaunch, TileProgram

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


def gemm(row: Measurement, bench: Bench) -> Prediction:
    (chip, target), dtype = chip_named(row["arch"], bench), TYPES[row["dtype"]]
    m, k, n, width, height = (int(row.number(key)) for key in ("m", "k", "n", "grid_x", "grid_y"))
    steps, sides = CUTS[row["dtype"]].get((m // height, k // width, n // width), (1, 1))
    program = _program(dtype, k, n, m // height // sides, k // width // steps, n // width // sides)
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
    measured = ideal / row.number("device_util_pct") * 100
    predicted, case = float(ends.mean()) + timeline.skipped_cycles, row.described("dtype", "fidelity", "m", "k", "n")
    return Prediction(chip, "tuned GEMMs", case, measured, predicted, "cycles", row.turn % 2 == 1)


def _program(dtype: DType, k: int, n: int, rows: int, depth: int, columns: int) -> TileProgram:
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
