"""How many faulty kernels `tiletick fix` repairs, and what the repairs cost.

    python benchmarks/repair.py ../shared/hivm [--verdict race|sync] [--every N] [--with-launch] [--no-vendor]

`fix` gets no launch file, unless --with-launch is given. A mutant counts as repaired if the result is proved, has no
error or warning on the launch of the kernel that it was made from, gives that kernel's outputs, and parses in
`bishengir-opt` wherever that kernel does. Cycles are relative to that kernel's.
"""

import argparse
import json
import statistics
import sys
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np

import tiletick
from tiletick.cli.host import Host
from tiletick.frontends.hivm.fix.repair import fix
from tiletick.frontends.hivm.vendor import find_tool, run_tool


def mutants(folder, verdict):
    for line in (folder / "mutants.jsonl").read_text().splitlines():
        mutant = json.loads(line)
        if mutant["verdict"] == verdict:
            path = folder / "corpus" / mutant["kernel"] / mutant["file"]
            lines = path.read_text().split("\n")
            for number, replacement in mutant["lines"].items():
                lines[int(number) - 1] = replacement
            yield f"{mutant['kernel']}:{','.join(mutant['lines'])}", mutant["change"], path, "\n".join(lines)


@cache
def parses(text):
    return run_tool(find_tool(), [], text).status == 0


@cache
def original(path):
    return tiletick.simulate(path, launch=path.parent / "launch.json", exact=True, notes=False)


def measure(path, text, vendor, with_launch=False):
    """The ratio of cycles, or why the repair does not count."""
    launch = path.parent / "launch.json"
    repair = fix(Host(), text=text, launch=launch if with_launch else None)
    if not repair.ok:
        return f"not repaired: {repair.result.findings[0].message}"
    result, reference = tiletick.simulate(text=repair.text, launch=launch, exact=True, notes=False), original(path)
    if result.findings:
        return f"still faulty: {result.findings[0].message}"
    # The workspace is no result, and atomic sums can round differently in another order.
    keys = json.loads(launch.read_text())["expect"]
    if not all(np.allclose(result.outputs[key], reference.outputs[key], 1e-5, 1e-5) for key in keys):
        return "wrong values"
    if vendor and parses(path.read_text()) and not parses(repair.text):
        return "does not parse"
    if not repair.is_proved:
        return f"right on this launch, but {repair.result.unchecked[0]}"
    return result.cycles / reference.cycles


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="holds mutants.jsonl and corpus/")
    parser.add_argument("--verdict", default="race", choices=["race", "sync"])
    parser.add_argument("--every", type=int, default=1, metavar="N", help="take every N-th mutant")
    parser.add_argument("--with-launch", action="store_true", help="give `fix` the launch file too")
    parser.add_argument("--no-vendor", action="store_true", help="do not ask bishengir-opt to parse the results")
    arguments = parser.parse_args()
    outcomes, began = defaultdict(list), time.monotonic()
    for name, change, path, text in list(mutants(arguments.folder, arguments.verdict))[:: arguments.every]:
        outcome = measure(path, text, not arguments.no_vendor, arguments.with_launch)
        outcomes[change].append(outcome)
        if isinstance(outcome, str):
            print(f"{name} ({change}): {outcome}", flush=True)
    outcomes["all"] = every = [outcome for kind in outcomes.values() for outcome in kind]
    print(f"{'mutation':14}{'repaired':>10}{'median':>9}{'worst':>8}")
    for change, kind in outcomes.items():
        ratios = [outcome for outcome in kind if isinstance(outcome, float)]
        median, worst = statistics.median(ratios or [np.inf]), max(ratios or [np.inf])
        print(f"{change:14}{f'{len(ratios)}/{len(kind)}':>10}{median:9.3f}{worst:8.3f}")
    print(f"{time.monotonic() - began:.0f} s")
    return 0 if len(ratios) >= 0.95 * len(every) and median <= 1.1 else 1


if __name__ == "__main__":
    sys.exit(main())
