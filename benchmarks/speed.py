"""What an HIVM instruction costs in bare SimPy timeouts, and start-up against importing numpy and SimPy.

The kernels are the vendor compiler's output: examples/hivm/axpy.mlir, and those in hivm/ (release 2.1.0). Each figure
is all of `simulate`, with values, checks and --exact: reading the text and making the inputs too.
"""

import re
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from typing import Any

from yardstick import EXAMPLES, axpy, processor_seconds, timeouts_a_second

import tiletick

KERNELS = Path(__file__).parent / "hivm"
CUBE_CORES = 24
WORKSPACE = 114_688
"""The bytes that each block of the attention kernel needs."""


def buffer(dtype: str, role: str, *shape: int) -> dict[str, Any]:
    return {"dtype": dtype, "shape": list(shape), "role": role}


def launch(workspace: int, *arguments: Any) -> dict[str, Any]:
    """The compiler puts an address, a lock and a workspace before a kernel's own arguments."""
    own = 0, buffer("uint8", "inout", 0), buffer("uint8", "inout", workspace)
    return {"grid": [CUBE_CORES], "args": {str(place): each for place, each in enumerate((*own, *arguments))}}


def matmul(tiles: int, depth: int) -> dict[str, Any]:
    """A square of `tiles` x `tiles` programs, each 64 x 64. The file has two by two, and a depth of 320."""
    size = 64 * tiles
    text = (KERNELS / "matmul_kloop.mlir").read_text()
    text = re.sub(r"320|128(?=\)|, 1\])", lambda found: str(depth if found[0] == "320" else size), text)
    a, b = buffer("float16", "in", size, depth), buffer("float16", "in", depth, size)
    return {"text": text, "launch": launch(0, a, b, buffer("float32", "out", size, size), tiles, tiles, 1)}


def attention(heads: int) -> dict[str, Any]:
    """Each head has 256 tokens of 64 dimensions, in four programs."""
    tensors = [buffer("float16", role, heads, 256, 64) for role in ("in", "in", "in", "out")]
    text = (KERNELS / "flash_attention.mlir").read_text()
    return {"text": text, "launch": launch(WORKSPACE * CUBE_CORES, *tensors, 0.125, 4, heads, 1)}


CASES = {
    "vector: axpy, 1 block x 16,000 steps": partial(axpy, 1, 16_000),
    "vector: axpy, 48 blocks x 400 steps": partial(axpy, 48, 400),
    "vector: axpy, 2,048 blocks x 8 steps": partial(axpy, 2048, 8),
    "cube: matmul 768 x 768 x 6,144": partial(matmul, 12, 6144),
    "MIX: flash attention, 36 heads": partial(attention, 36),
}


def timeouts_an_instruction(case: dict[str, Any]) -> tuple[int, float]:
    """Runs and the yardstick take turns, since a machine's speed wanders."""
    seconds, rates = [], []
    for _ in range(3):
        began = processor_seconds()
        result = tiletick.simulate(exact=True, **case)
        seconds.append(processor_seconds() - began)
        assert result.ok, result.findings
        rates.append(timeouts_a_second(50_000))
    return result.instructions, min(seconds) * max(rates) / result.instructions


def wall_seconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - began


def main() -> None:
    for name, case in CASES.items():
        instructions, cost = timeouts_an_instruction(case())
        print(f"{name}: {instructions:,} instructions, {cost:.1f} timeouts each", flush=True)

    kernel = [str(EXAMPLES / "hivm/axpy.mlir"), "--launch", str(EXAMPLES / "hivm/axpy.json")]
    commands = (
        [str(Path(sys.executable).with_name("tiletick")), "check", *kernel],
        [sys.executable, "-c", "import numpy, simpy"],
    )
    check, imports = map(min, zip(*([wall_seconds(command) for command in commands] for _ in range(7))))
    print(f"tiletick check on a small kernel: {check:.2f} s, {check / imports:.1f} times importing numpy and SimPy")


if __name__ == "__main__":
    main()
