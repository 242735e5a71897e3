"""Looks for a program that is proved, and yet fails on some small input.

    python benchmarks/proof_soundness.py MINUTES [--seed FIRST] [--keep FOLDER]

It exits with 1 if it finds one. tests/proof_trials.py says how it searches.
"""

import argparse
import sys
import time
from collections import Counter
from itertools import count
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from proof_trials import trial


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("minutes", type=float)
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--keep", type=Path, help="a folder for the programs that it finds")
    options = parser.parse_args()
    tally, end, faults = Counter(), time.monotonic() + 60 * options.minutes, 0
    for seed in count(options.seed):
        if time.monotonic() > end:
            break
        try:
            found = trial(seed, tally)
        except Exception as error:  # a long run should go on after a crash
            print(f"seed {seed} crashes: {error!r}", flush=True)
            faults += 1
            continue
        if found:
            print(f"seed {seed} is proved, and fails with {found.failure}", flush=True)
            faults += 1
            if options.keep:
                options.keep.mkdir(parents=True, exist_ok=True)
                (options.keep / f"{seed}.mlir").write_text(found.text)
    print(f"seeds {options.seed} to {seed - 1}, in {time.process_time():.0f} s of CPU time")
    for what, number in sorted(tally.items()):
        print(f"{number:10,} {what}")
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
