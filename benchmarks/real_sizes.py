"""An 8192x8192 add and an 8192^3 matmul, timing only: whole processes against tilesim's, and sampled against exact.

python benchmarks/real_sizes.py MSOPMODELING PEER_FOLDER [--exact]

MSOPMODELING is that package's command, and PEER_FOLDER holds its inputs (ascend/peer in the reference data). Times
are processor time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from yardstick import processor_seconds

SIZE = 8192
KERNELS = """
import triton
import triton.language as tl

@triton.jit
def add(a, b, c, BLOCK: tl.constexpr):
    places = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(c + places, tl.load(a + places) + tl.load(b + places))

@triton.jit
def matmul(a, b, c, SIZE: tl.constexpr, M: tl.constexpr, N: tl.constexpr, K: tl.constexpr):
    down = tl.program_id(0) * M + tl.arange(0, M)[:, None]
    across = tl.program_id(1) * N + tl.arange(0, N)[None, :]
    total = tl.zeros((M, N), tl.float32)
    for start in range(0, SIZE, K):
        inner = start + tl.arange(0, K)
        total = tl.dot(tl.load(a + down * SIZE + inner[None, :]), tl.load(b + inner[:, None] * SIZE + across), total)
    tl.store(c + down * SIZE + across, total.to(tl.float16))
"""
LAUNCHES = {
    "add": {"grid": [SIZE * SIZE // 16384], "constexpr": {"BLOCK": 16384}},
    "matmul": {"grid": [SIZE // 128, SIZE // 256], "constexpr": {"SIZE": SIZE, "M": 128, "N": 256, "K": 256}},
}


def timed(command: list[str], folder: str) -> tuple[float, str]:
    began = processor_seconds()
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stdout
    return processor_seconds() - began, output


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("msopmodeling")
    parser.add_argument("peer", type=Path)
    parser.add_argument("--exact", action="store_true", help="also simulate every block, which takes a minute")
    options = parser.parse_args()
    roles = {"a": "in", "b": "in", "c": "out"}
    buffers = {name: {"dtype": "float16", "shape": [SIZE, SIZE], "role": role} for name, role in roles.items()}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernels.py").write_text(KERNELS)
        for name, launch in LAUNCHES.items():
            Path(folder, "launch.json").write_text(json.dumps({"kernel": name, "args": buffers, **launch}))
            ours = [
                sys.executable,
                "-m",
                "tiletick",
                "run",
                "kernels.py",
                "--launch",
                "launch.json",
                "--no-values",
                "--json",
            ]
            theirs = [
                options.msopmodeling,
                "-i",
                str(options.peer.resolve() / f"{name}_eng.json"),
                "-s",
                "910B1",
                "-o",
                "out.json",
            ]
            rounds = [(timed(ours, folder), timed(theirs, folder)) for _ in range(3)]
            (seconds, output), (peer, _) = map(min, zip(*rounds))
            result = json.loads(output)
            print(f"{name}: {seconds:.2f} s, and tilesim {peer:.2f} s: {peer / seconds:.1f} times as fast")
            if options.exact:
                exact = json.loads(timed([*ours, "--exact"], folder)[1])
                error, share = result["cycles"] / exact["cycles"] - 1, result["instructions"] / exact["instructions"]
                print(f"  {result['time_us']:.0f} us, {error:+.1%} against --exact, from {share:.0%} of the work")


if __name__ == "__main__":
    main()
