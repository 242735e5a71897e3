"""HIVM instructions a second against bare SimPy, and start-up against importing numpy and SimPy."""

import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from yardstick import EXAMPLES, axpy, best_seconds, timeouts_a_second

import tiletick


def wall_seconds(command: list[str]) -> float:
    began = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - began


def main() -> None:
    print("With values and checks, and --exact:")
    for blocks, steps in ((1, 8000), (48, 200), (1024, 8)):
        run = partial(tiletick.simulate, exact=True, **axpy(blocks, steps))
        rate = run().instructions / best_seconds(run)
        ratio = timeouts_a_second() / rate
        print(f"  {blocks:5} blocks x {steps:4} steps: {rate:8,.0f} instructions a second, 1/{ratio:.1f} of bare SimPy")

    kernel = [str(EXAMPLES / "hivm/axpy.mlir"), "--launch", str(EXAMPLES / "hivm/axpy.json")]
    commands = (
        [str(Path(sys.executable).with_name("tiletick")), "check", *kernel],
        [sys.executable, "-c", "import numpy, simpy"],
    )
    check, imports = map(min, zip(*([wall_seconds(command) for command in commands] for _ in range(7))))
    print(f"tiletick check on a small kernel: {check:.2f} s, {check / imports:.1f} times importing numpy and SimPy")


if __name__ == "__main__":
    main()
