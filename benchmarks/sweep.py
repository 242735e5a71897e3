"""How much faster a sweep is on two cores than on one, whole process. It needs two idle cores.

python benchmarks/sweep.py
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

KERNEL = Path(__file__).parents[1] / "examples/sweep/add.py"
SIZE = 4_000_000
AXES = ["--vary", "BLOCK=512..4096:x2", "--vary", "hbm.bandwidth=x0.5,x1,x2,x4", "--vary", "multibuffer=true,false"]


def timed(folder: Path, jobs: int) -> tuple[float, float, str]:
    """Seconds on the clock and of processor time, and the table."""
    output = folder / str(jobs)
    command = [sys.executable, "-m", "tiletick", "sweep", str(KERNEL), "--launch", str(folder / "launch.json"), *AXES]
    began, before = time.perf_counter(), sum(os.times()[2:4])
    options = ["--grid", "cdiv(n, BLOCK)", "--jobs", str(jobs), "-o", str(output)]
    subprocess.run([*command, *options], check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began, sum(os.times()[2:4]) - before, (output / "sweep.json").read_text()


def main() -> int:
    buffer = {"dtype": "float32", "shape": [SIZE]}
    arguments = {"x": buffer | {"role": "in"}, "y": buffer | {"role": "in"}, "out": buffer | {"role": "out"}, "n": SIZE}
    with tempfile.TemporaryDirectory() as scratch:
        launch = {"grid": [-(-SIZE // 1024)], "constexpr": {"BLOCK": 1024}, "args": arguments}
        Path(scratch, "launch.json").write_text(json.dumps(launch))
        (one, one_cpu, table), (two, two_cpu, same) = (timed(Path(scratch), jobs) for jobs in (1, 2))
    print(f"{len(json.loads(table)['points'])} points; the tables are {'identical' if table == same else 'DIFFERENT'}")
    print(f"one process:   {one:5.1f} s, {one_cpu:5.1f} s of processor time")
    print(f"two processes: {two:5.1f} s, {two_cpu:5.1f} s of processor time")
    print(f"{one / two:.2f} times as fast; processor time allows at most {2 * one_cpu / two_cpu:.2f}")
    return 0 if table == same and one / two >= 1.7 else 1


if __name__ == "__main__":
    sys.exit(main())
