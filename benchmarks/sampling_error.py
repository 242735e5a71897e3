"""The error of each sampler against --exact, on the seeded launches of the tests, and the CPU time of both.

python benchmarks/sampling_error.py [--first SEED] [--count N] [SAMPLER ...]
"""

import argparse
import sys
import time
from importlib import import_module
from pathlib import Path

import numpy as np


def main() -> None:
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    launches = import_module("sampled_kernels")
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("samplers", nargs="*", default=launches.SAMPLERS)
    parser.add_argument("--first", type=int, default=1000)
    parser.add_argument("--count", type=int, default=54)
    options = parser.parse_args()
    for sampler in options.samplers:
        errors, whole, seconds = [], 0, {True: 0.0, False: 0.0}
        for seed in range(options.first, options.first + options.count):
            results = {}
            for exact in seconds:
                began = time.process_time()
                results[exact] = launches.simulate(launches.draw(sampler, seed), exact=exact)
                seconds[exact] += time.process_time() - began
            errors.append(abs(results[False].cycles / results[True].cycles - 1))
            whole += results[False].exact
        median, high, worst = np.quantile(errors, [0.5, 0.9, 1])
        print(f"{sampler}: median {median:.1%}, 90th percentile {high:.1%}, worst {worst:.1%}; {whole} timed whole")
        print(f"  {seconds[False]:.0f} s, and {seconds[True]:.0f} s with --exact")


if __name__ == "__main__":
    main()
