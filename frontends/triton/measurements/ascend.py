"""Triton kernels profiled on Ascend, from their source to their time.

The kernels are written here to do what the measured ones do, with the same loads, masks and arithmetic.
"""

import re
from typing import Any

from tiletick.frontends.hivm.measurements import programs
from tiletick.frontends.hivm.measurements.chips import Chip, chip_of
from tiletick.sim.protocols import Bench, Measurement, NotModelled, Prediction

KERNELS = """
import triton
import triton.language as tl

@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + i, tl.load(x + i, i < n) + tl.load(y + i, i < n), i < n)

@triton.jit
def softmax(x, out, n, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    scores = tl.load(x + start + i, i < n, float("-inf"))
    weights = tl.exp(scores - tl.max(scores, 0))
    tl.store(out + start + i, weights / tl.sum(weights, 0), i < n)

@triton.jit
def layernorm(x, gain, shift, out, n, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    row = tl.load(x + start + i, i < n, 0.0)
    centred = tl.where(i < n, row - tl.sum(row, 0) / n, 0.0)
    scale = 1.0 / tl.sqrt(tl.sum(centred * centred, 0) / n + 1e-5)
    gains, shifts = tl.load(gain + i, i < n, 0.0), tl.load(shift + i, i < n, 0.0)
    tl.store(out + start + i, centred * scale * gains + shifts, i < n)

@triton.jit
def rmsnorm(x, gain, out, n, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    row = tl.load(x + start + i, i < n, 0.0)
    scale = 1.0 / tl.sqrt(tl.sum(row * row, 0) / n + 1e-6)
    gains = tl.load(gain + i, i < n, 0.0)
    tl.store(out + start + i, row * scale * gains, i < n)

@triton.jit
def copy_plus_fma_chain(x, copied, y, out, n, m, BLOCK_A: tl.constexpr, BLOCK_B: tl.constexpr, NITER: tl.constexpr,
                        barrier: tl.constexpr):
    i = tl.program_id(0) * BLOCK_A + tl.arange(0, BLOCK_A)
    tl.store(copied + i, tl.load(x + i, i < n, 0.0), i < n)
    if barrier:
        tl.debug_barrier()
    j = tl.program_id(0) * BLOCK_B + tl.arange(0, BLOCK_B)
    chain = tl.load(y + j, j < m, 0.0)
    for _ in range(NITER):
        chain = chain * 1.0001 + 0.0001
    tl.store(out + j, chain, j < m)
"""


def kernel(row: Measurement, bench: Bench) -> Prediction:
    chip, case = chip_of(row, bench), row.described("op", "shapes", "tiling")
    if row.cells.get("metric") == "host_wall_time":
        raise NotModelled("timed on the host, with the launch and the wait")
    if row["op"] == "reduction_prod_003":
        return Prediction(row["chip"], "tiny launches", case, row.microseconds(), *_tiny_launch(row, chip))
    if f"def {row['op']}(" not in KERNELS:
        raise NotModelled("its kernel has not been rewritten here")
    launch: dict[str, Any] = {
        "kernel": row["op"],
        "grid": int(row.number("block_dim")),
        "args": _arguments(row),
        "constexpr": {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", row["tiling"])},
    }
    choices: dict[str, Any] = {"compiler": bench.compiler or "own", "chip": chip.name}
    figures = {}
    if choices["compiler"] == "own":
        # The profiles count a block for each program, so they are of a release that did not fold the grid. Its
        # library also reduced a lone row with one instruction.
        launch["options"], figures = {"fold_grid": False}, {"vector.serial_steps": 0}
    predicted = bench.simulate("k.py", KERNELS, bench.target(chip.name, figures), launch=launch, **choices).time_us
    # The cost of starting a block, and the latency of a loaded HBM, were taken from the add.
    return Prediction(row["chip"], "Triton kernels", case, row.microseconds(), predicted, "us", row["op"] == "add")


def _arguments(row: Measurement) -> list[Any]:
    def buffer(*shape: int, role: str = "in") -> dict[str, Any]:
        return {"dtype": row["dtype"].replace("fp", "float").replace("bf", "bfloat"), "shape": shape, "role": role}

    a, b = row.integers("shapes")
    if row["op"] == "add":
        return [buffer(a), buffer(b), buffer(a, role="out"), a]
    if row["op"] == "copy_plus_fma_chain":
        return [buffer(a), buffer(a, role="out"), buffer(b), buffer(b, role="out"), a, b]
    vectors = {"softmax": 0, "rmsnorm": 1, "layernorm": 2}[row["op"]]
    return [buffer(a, b), *[buffer(b)] * vectors, buffer(a, b, role="out"), b]


def _tiny_launch(row: Measurement, chip: Chip) -> tuple[float, str, bool]:
    """Column products of 16 x 2048, warm, where the launch is most of the time."""
    rows, columns = row.integers("tiling")
    if rows != 16 or columns % 8:
        raise NotModelled("its kernel has not been rewritten here")
    blocks = 2048 // columns
    return chip.run(programs.column_product(columns), blocks, {"l2.warm": 1}).time_us, "us", blocks >= 16
