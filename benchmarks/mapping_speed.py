"""How long `tiletick map` takes over the 2048^3 GEMM, in bare SimPy timeouts, and what it finds."""

import sys
import time

from yardstick import EXAMPLES, timeouts_a_second

from tiletick.cli.host import Host
from tiletick.hw.spatial.mapper.run import map_kernel

LIMIT = 60e6


def main() -> int:
    taken = {}
    for name in ("matmul", "attention"):
        began = time.process_time()
        result = map_kernel(Host(), EXAMPLES / f"spatial/{name}.py", launch=EXAMPLES / f"spatial/{name}.json")
        taken[name] = (time.process_time() - began) * timeouts_a_second()
        best, baseline = result.details["mappings"][0], result.details["baseline"]
        print(f"{name}: mapped, run with values and checked in the time of {taken[name] / 1e6:.1f} M timeouts")
        for label, each in (("best", best), ("baseline", baseline)):
            print(f"  {label}: {each['cycles']:,} cycles, {each['dram_bytes'] / 2**20:.0f} MiB of DRAM traffic")
    print(f"The limit for matmul is {LIMIT / 1e6:.0f} M.")
    return int(taken["matmul"] > LIMIT)


if __name__ == "__main__":
    sys.exit(main())
