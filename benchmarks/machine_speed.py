"""How long the examples take on ivcore11 and Wormhole at real sizes, with values and checks.

    python benchmarks/machine_speed.py [--shrink 8] [--exact] [WORD...]

It runs the cases whose names hold some WORD, each in a process of its own, and gives their processor time, peak memory
and cycles. `--shrink` divides the number of blocks. To compare with another tree, put that on PYTHONPATH.
Set TILETICK_JOBS=1 and TILETICK_CACHE_MB=0, since the time of forked processes is not counted.
"""

import argparse
import contextlib
import io
import json
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from yardstick import EXAMPLES

import tiletick
from tiletick.cli import main as command_line


class Case(NamedTuple):
    command: str
    target: str
    file: Path
    given: Callable[[int], str | dict[str, Any]]
    """From the shrink factor to a script's arguments, or a launch file's contents."""


def tensor(dtype: str, *shape: int, role: str = "in") -> dict[str, Any]:
    return {"dtype": dtype, "shape": shape, "role": role}


def launch(grid: list[int], constexpr: dict[str, int], **arguments: Any) -> dict[str, Any]:
    return {"grid": grid, "constexpr": constexpr, "args": arguments}


def product(m: int, n: int, k: int) -> dict[str, Any]:
    a, b, c = tensor("float16", m, k), tensor("float16", k, n), tensor("float16", m, n, role="out")
    return {"a": a, "b": b, "c": c, "m": m, "n": n, "k": k}


def matmul(shrink: int) -> dict[str, Any]:
    m = 4096 // shrink
    return launch([m // 128, 32], {"TILE": 128, "DEPTH": 64}, **product(m, 4096, 2048))


def grouped_matmul(shrink: int) -> dict[str, Any]:
    m = 2048 // shrink
    return launch([m // 8], {"ROWS": 128, "COLUMNS": 128, "DEPTH": 128, "GROUP": 8}, **product(m, 2048, 2048))


def attention(heads: int, length: int, **constexpr: int) -> dict[str, Any]:
    q, out = tensor("float16", heads, length, 128), tensor("float16", heads, length, 128, role="out")
    return launch(
        [length // 64, heads], {"QUERIES": 64, **constexpr}, q=q, k=q, v=q, out=out, length=length, scale=0.0884
    )


def softmax(shrink: int) -> dict[str, Any]:
    rows = 8192 // shrink
    x, out = tensor("float32", rows, 2000), tensor("float32", rows, 2000, role="out")
    return launch([rows], {"WIDTH": 2048}, x=x, out=out, rows=rows, columns=2000)


def layer_norm(shrink: int) -> dict[str, Any]:
    rows, row = 16384 // shrink, tensor("float32", 500)
    x, out = tensor("float16", rows, 500), tensor("float16", rows, 500, role="out")
    return launch([rows // 4], {"HEIGHT": 4}, x=x, gain=row, shift=row, out=out, rows=rows, columns=500, epsilon=1e-5)


def rotary(shrink: int) -> dict[str, Any]:
    tokens, table = 4096 // shrink, tensor("float32", 2048, 64)
    x, out = tensor("float32", tokens, 16, 128), tensor("float32", tokens, 16, 128, role="out")
    return launch([tokens], {"HEADS": 16, "HALF": 64}, x=x, cosines=table, sines=table, out=out, length=2048)


def convolution(shrink: int) -> dict[str, Any]:
    channels = 96 // shrink
    x, out = tensor("float32", channels, 112, 112), tensor("float32", channels, 112, 112, role="out")
    return launch([4, 4, channels], {"TILE": 32}, x=x, weights=tensor("float32", channels, 9), out=out, size=112)


UNTUNED = Path(__file__).parent / "untuned"
"""Kernels that the simulator's speed was not tuned to."""
TLE, TRITON, SPATIAL = (EXAMPLES / folder for folder in ("tle", "triton", "spatial"))
SCRIPTS = {
    "topk radix": ("topk.py", lambda shrink: f"--variant radix --m {128 // shrink} --n 32768 --k 256"),
    "topk triton": ("topk.py", lambda shrink: f"--variant triton --m {128 // shrink} --n 32768 --k 256"),
    "fft triton": ("fft.py", lambda shrink: f"--variant triton --m {4096 // shrink} --n 256"),
    "fft corex": ("fft.py", lambda shrink: f"--variant corex --m {4096 // shrink} --n 256"),
    "pipe": ("pipe.py", lambda shrink: f"--blocks {256 // shrink} --tiles 64"),
    "pipelined matmul": ("matmul.py", lambda shrink: f"--m {2048 // shrink} --n 2048 --k 2048"),
}
ON_BOTH = {
    "matmul": (TRITON / "matmul.py", matmul),
    "softmax": (TRITON / "softmax.py", softmax),
    "layer norm": (TRITON / "layer_norm.py", layer_norm),
    "flash attention": (
        TRITON / "flash_attention.py",
        lambda shrink: attention(16 // shrink, 2048, KEYS=64, DEPTH=128),
    ),
    "rotary": (UNTUNED / "rotary.py", rotary),
    "convolution": (UNTUNED / "convolution.py", convolution),
}
MAPPED = {
    "grouped matmul": (SPATIAL / "matmul.py", grouped_matmul),
    "attention": (SPATIAL / "attention.py", lambda shrink: attention(8 // shrink, 1024, KEYS=128, WIDTH=128)),
}
CASES = {
    **{f"ivcore11 {name}": Case("run", "ivcore11", TLE / file, given) for name, (file, given) in SCRIPTS.items()},
    **{f"ivcore11 {name}": Case("run", "ivcore11", *case) for name, case in ON_BOTH.items()},
    **{f"wormhole {name}": Case("run", "wormhole", *case) for name, case in (ON_BOTH | MAPPED).items()},
    **{f"wormhole map {name}": Case("map", "wormhole", *case) for name, case in MAPPED.items()},
}


def cycles_of(case: Case, given: str | dict[str, Any], exact: bool) -> int:
    if case.command == "run":
        inputs = {"script_arguments": given.split()} if isinstance(given, str) else {"launch": given}
        with contextlib.redirect_stdout(io.StringIO()):
            result = tiletick.simulate(case.file, target=case.target, values=True, exact=exact, **inputs)
        assert result.ok, result.findings
        return sum(timeline.total_cycles for timeline in result.timelines)
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file, contextlib.redirect_stdout(io.StringIO()) as output:
        json.dump(given, file)
        file.flush()
        options = ["--target", case.target, "--launch", file.name, "--json", *["--exact"] * exact]
        assert command_line([case.command, str(case.file), *options]) == 0
    return int(json.loads(output.getvalue())["cycles"])


def measure(name: str, shrink: int, exact: bool) -> str:
    began = time.process_time()
    cycles = cycles_of(CASES[name], CASES[name].given(shrink), exact)
    seconds, megabytes = time.process_time() - began, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{name:30}{seconds:7.2f} s{megabytes:6.0f} MB{cycles:14,} cycles"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("words", nargs="*")
    parser.add_argument("--shrink", type=int, choices=[1, 2, 4, 8], default=1)
    parser.add_argument("--exact", action="store_true")
    arguments = parser.parse_args()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for name in CASES:
            if not arguments.words or any(word in name for word in arguments.words):
                print(pool.submit(measure, name, arguments.shrink, arguments.exact).result(), flush=True)


if __name__ == "__main__":
    main()
