"""Whole `tiletick run` commands on models and profiles, with a cold cache and a warm one, in bare SimPy timeouts.

With no arguments: Llama-3-8B's prefill of 512 tokens and decode of 128, against its budgets. With `--long MODEL.gguf`:
a prompt of 16,384 tokens, against its budgets. Any other arguments are those of `tiletick run`, and have no budget.
"""

import os
import subprocess
import sys
import time
from math import inf
from tempfile import TemporaryDirectory
from typing import NamedTuple

from yardstick import timeouts_a_second

COLD_TIMEOUTS, WARM_TIMEOUTS, LONG_TIMEOUTS = 4e6, 1e6, 30e6
LONG_BYTES = 500e6


class Cost(NamedTuple):
    processor_seconds: float
    """Of all its processes."""
    wall_seconds: float
    peak_bytes: int
    """Of the largest process."""
    output: bytes


def run(arguments: list[str], cache: str, jobs: str) -> Cost:
    environment = os.environ | {"XDG_CACHE_HOME": cache, "TILETICK_CACHE_MB": "", "TILETICK_JOBS": jobs}
    command = [sys.executable, "-m", "tiletick", "run", "--json", *arguments]
    began = time.perf_counter()
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"the run failed: {output[:500].decode(errors='replace')}")
    return Cost(usage.ru_utime + usage.ru_stime, time.perf_counter() - began, usage.ru_maxrss * 1024, output)


def main(arguments: list[str]) -> bool:
    cold_budget = warm_budget = most_bytes = inf
    if not arguments:
        arguments, cold_budget, warm_budget = ["ggml:llama3-8b"], COLD_TIMEOUTS, WARM_TIMEOUTS
    elif arguments[0] == "--long":
        arguments, cold_budget, most_bytes = [*arguments[1:], "--prompt", "16384"], LONG_TIMEOUTS, LONG_BYTES
    with TemporaryDirectory() as first, TemporaryDirectory() as second:
        costs = {
            "cold, one process": (run(arguments, first, "1"), cold_budget),
            "cold, all cores": (run(arguments, second, ""), inf),
            "warm": (run(arguments, second, ""), warm_budget),
        }
    rate, is_met = timeouts_a_second(), True
    for name, (cost, budget) in costs.items():
        timeouts = cost.processor_seconds * rate
        print(
            f"{name}: {cost.processor_seconds:.2f} s of processor, or {timeouts / 1e6:.1f} M timeouts"
            + (f" of {budget / 1e6:.0f} M" if budget < inf else "")
            + f"; {cost.wall_seconds:.2f} s by the clock; {cost.peak_bytes / 1e6:.0f} MB"
        )
        is_met &= timeouts <= budget and cost.peak_bytes <= most_bytes
    is_same = len({cost.output for cost, _ in costs.values()}) == 1
    print("the results are the same" if is_same else "THE RESULTS DIFFER")
    return is_met and is_same


if __name__ == "__main__":
    sys.exit(not main(sys.argv[1:]))
