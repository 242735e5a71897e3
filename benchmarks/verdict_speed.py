"""What a verdict for every input costs on a folder of HIVM files, against an earlier tree's `check`.

    python benchmarks/verdict_speed.py EARLIER_SRC FILE...

Each tree checks each file with no launch file, in a process of its own. Times are processor times, after a warm-up.
"""

import json
import os
import statistics
import subprocess
import sys
from functools import partial

from yardstick import best_seconds, timeouts_a_second


def measure(paths: list[str]) -> None:
    import tiletick

    tiletick.check(paths[0])
    print(json.dumps([best_seconds(partial(tiletick.check, path), repeats=1) for path in paths]))


def seconds_with(environment: dict[str, str], paths: list[str]) -> list[float]:
    command = [sys.executable, __file__, "--measure", *paths]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def main(earlier: str, paths: list[str]) -> int:
    before, now = seconds_with({"PYTHONPATH": earlier}, paths), seconds_with({}, paths)
    ratio = statistics.median(new / old for new, old in zip(now, before))
    slowest, path = max(zip(now, paths))
    timeouts = slowest * timeouts_a_second()
    print(f"{len(paths)} files: the median file takes {ratio:.2f} times as long as before (at most 2)")
    print(f"the median times are {statistics.median(now):.3f} s and {statistics.median(before):.3f} s")
    print(f"the slowest is {path}: {slowest:.2f} s, or {timeouts / 1e6:.1f} M bare SimPy timeouts (at most 30 M)")
    return int(ratio > 2 or timeouts > 30e6)


if __name__ == "__main__":
    first, *files = sys.argv[1:]
    sys.exit(measure(files) if first == "--measure" else main(first, files))
