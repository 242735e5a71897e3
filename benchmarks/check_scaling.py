"""The checker's time and peak memory at 10^5 and 10^6 instructions."""

import tracemalloc
from functools import partial

from yardstick import axpy, best_seconds

import tiletick
from tiletick.traces.checks import check_timeline


def measure(blocks: int, steps: int) -> tuple[int, float, int]:
    (timeline,) = tiletick.simulate(exact=True, values=False, notes=False, **axpy(blocks, steps)).timelines
    seconds = best_seconds(partial(check_timeline, timeline), repeats=2)
    tracemalloc.start()
    check_timeline(timeline)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return len(timeline), seconds, peak


def main() -> None:
    for title, sizes in {"one long block": ((1, 5900), (1, 59000)), "many blocks": ((690, 8), (6900, 8))}.items():
        small, large = (measure(*size) for size in sizes)
        for rows, seconds, peak in (small, large):
            print(f"{title}: {rows:9,} instructions in {seconds:5.2f} s and {peak / 2**20:6.1f} MiB")
        print(
            "{}: {:.1f} times the instructions take {:.1f} times the time and {:.1f} times the memory".format(
                title, *(b / a for a, b in zip(small, large))
            )
        )


if __name__ == "__main__":
    main()
