"""What a timeline of a million instructions takes in memory and on disk, and what reading it costs.

    python benchmarks/timeline_size.py [--instructions N]

The kernel is the demo's ping-pong loop. Times are given as shares of the time that simulating it took.
Exits with 1 if an instruction takes 100 bytes of memory or more.
"""

import argparse
import gc
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path

from tiletick.cli.demo import FOLDER
from tiletick.driver.job import Job
from tiletick.traces.exports.chrome import write_trace
from tiletick.traces.file import Recording, load_recording, save_recording
from tiletick.traces.plots import write_figure
from tiletick.traces.summary import summarise

LIMIT = 100
BLOCKS, INSTRUCTIONS_A_TILE, TILE = 48, 9, 8192


def simulate(instructions):
    tiles = instructions // (BLOCKS * INSTRUCTIONS_A_TILE) + 1
    buffer = {"dtype": "float32", "shape": [tiles * TILE]}
    launch = {"grid": [BLOCKS], "args": {"x": {**buffer, "role": "in"}, "y": {**buffer, "role": "out"}, "tiles": tiles}}
    job = Job(FOLDER / "ping_pong.mlir", {"launch": launch})
    return job.run(job.workloads()[0], {}, values=False).timelines


def timed(action):
    start = time.perf_counter()
    return action(), time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--instructions", type=int, default=1_000_000)
    wanted = parser.parse_args().instructions
    timelines, simulating = timed(lambda: simulate(wanted))
    count = len(timelines[0])
    print(f"{count:,} instructions, simulated in {simulating:.1f} s")
    with tempfile.TemporaryDirectory() as scratch:
        file, trace = Path(scratch, "timeline.npz"), Path(scratch, "trace.json")
        steps = {
            "summary": lambda: summarise(timelines),
            "save": lambda: save_recording(Recording(timelines), file),
            "load": lambda: load_recording(file),
            "figure": lambda: write_figure(timelines, Path(scratch, "timeline.png")),
            "trace": lambda: write_trace(timelines, trace),
        }
        for name, step in steps.items():
            print(f"{name:>8}: {timed(step)[1] / simulating:4.0%} of that time")
        # A loaded timeline has the types of a simulated one, and shows its size with nothing else alive.
        tracemalloc.start()
        recording = load_recording(file)
        gc.collect()
        memory = tracemalloc.get_traced_memory()[0] / len(recording.timelines[0])
        print(f"bytes an instruction: {memory:.1f} in memory (limit {LIMIT})", end="")
        print(f", {file.stat().st_size / count:.1f} in timeline.npz, {trace.stat().st_size / count:.0f} in trace.json")
    return memory >= LIMIT


if __name__ == "__main__":
    sys.exit(main())
