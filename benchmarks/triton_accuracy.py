"""Scores Triton kernels, from their source to their time, against the profiled rows of kernels_triton.csv.

python benchmarks/triton_accuracy.py MEASUREMENTS [--compiler vendor]

The kernels are written here to do what the measured ones do, with the same loads, masks and arithmetic.
"""

import argparse
import re
from pathlib import Path
from typing import Any

import numpy as np
from ascend_accuracy import Row, numbers, read

import tiletick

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

FITTED = ("add",)
"""The targets' cost of starting a block, and the latency of a loaded HBM, were taken from these rows."""
NOT_REPRODUCED = {
    "chunk_kda_bwd": "a long mixed kernel, which has not been rewritten here",
    "gqa_attention": "the row gives no tiling, and its kernel is published only as TTIR",
}


def arguments(row: Row) -> list[Any]:
    def buffer(*shape: int, role: str = "in") -> dict[str, Any]:
        return {"dtype": "float32", "shape": shape, "role": role}

    a, b = numbers(row["shapes"])
    if row["op"] == "add":
        return [buffer(a), buffer(b), buffer(a, role="out"), a]
    if row["op"] == "copy_plus_fma_chain":
        return [buffer(a), buffer(a, role="out"), buffer(b), buffer(b, role="out"), a, b]
    vectors = {"softmax": 0, "rmsnorm": 1, "layernorm": 2}[row["op"]]
    return [buffer(a, b), *[buffer(b)] * vectors, buffer(a, b, role="out"), b]


def simulated_us(row: Row, compiler: str) -> float:
    launch = {
        "kernel": row["op"],
        "grid": int(row["block_dim"]),
        "args": arguments(row),
        "constexpr": {name: int(value) for name, value in re.findall(r"(\w+)=(\d+)", row["tiling"])},
    }
    target = f"Ascend{row['chip']}"
    result = tiletick.simulate("k.py", text=KERNELS, launch=launch, target=target, compiler=compiler, values=False)
    assert result.ok, result.findings
    return result.time_us


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", type=Path, help="a folder with kernels_triton.csv")
    parser.add_argument("--compiler", choices=("own", "vendor"), default="own")
    options = parser.parse_args()
    errors: dict[bool, list[float]] = {True: [], False: []}
    print("  measured  simulated   error")
    for row in read(options.measurements, "kernels_triton"):
        if row["op"] in NOT_REPRODUCED:
            print(f"{float(row['value']):10.1f}  not reproduced: {row['op']}: {NOT_REPRODUCED[row['op']]}")
        elif row["metric"] == "task_duration":
            measured, simulated = float(row["value"]), simulated_us(row, options.compiler)
            errors[row["op"] in FITTED].append(abs(simulated / measured - 1))
            case = f"{row['op']} {row['shapes']} {row['tiling']}"
            print(f"{measured:10.1f} {simulated:10.1f} {simulated / measured - 1:+7.1%}  {case}", flush=True)
    for title, group in (("fitted", errors[True]), ("held out", errors[False]), ("all", errors[True] + errors[False])):
        print(f"{title}: {len(group)} rows, median {np.median(group):.1%}, worst {max(group):.1%}")


if __name__ == "__main__":
    main()
