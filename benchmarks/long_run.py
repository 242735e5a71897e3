"""Peak memory for 10^7 instructions: simulated, checked and summarised, without values. Linux only."""

import resource

from yardstick import axpy

import tiletick


def main() -> None:
    result = tiletick.simulate(exact=True, values=False, **axpy(48, 12300))
    result.to_json()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(f"{result.instructions:,} instructions: {peak / 2**30:.2f} GiB, {peak / result.instructions:.0f} bytes each")


if __name__ == "__main__":
    main()
