"""Llama-3-8B, prefill of 512 tokens and decode of 128, against 20 M bare SimPy timeouts; and the peak memory."""

import resource
import sys

from yardstick import best_seconds, timeouts_a_second

import tiletick

TIMEOUTS = 20_000_000
MOST_BYTES = 2e9


def main() -> bool:
    seconds = best_seconds(lambda: tiletick.simulate("ggml:llama3-8b").to_json(), repeats=1)
    timeouts = seconds * timeouts_a_second()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"simulated and checked in {seconds:.1f} s: {timeouts / 1e6:.1f} M timeouts, of {TIMEOUTS / 1e6:.0f} M")
    print(f"peak memory: {peak / 1e9:.2f} GB, of {MOST_BYTES / 1e9:.0f} GB")
    return timeouts <= TIMEOUTS and peak < MOST_BYTES


if __name__ == "__main__":
    sys.exit(not main())
