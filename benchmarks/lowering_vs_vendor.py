"""Our lowering against the vendor's compiler: the simulated cycles and the UB of the same Triton kernels.

    python benchmarks/lowering_vs_vendor.py CORPUS [--compiler NAME] [--waves N] [--target NAME]

Each folder of CORPUS holds `kernel.py` with its `LAUNCH`. Each kernel runs on that grid, and then on one so much larger
that every core has about N programs, with buffers to match.
"""

import argparse
import ast
import statistics
from math import prod
from pathlib import Path

import tiletick

MOST_CORES = 48
SIZES = {("add_tail", "n"), ("swiglu", "n"), ("softmax_rows", "rows"), ("transpose_tiles", "ROWS")}
"""The arguments that must grow with the grid."""


def launch_of(path: Path) -> dict:
    assignments = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.Assign))
    launch = next(ast.literal_eval(node.value) for node in assignments if node.targets[0].id == "LAUNCH")
    return {"kernel": path.parent.name, **{key: launch[key] for key in ("grid", "args", "constexpr")}}


def enlarged(launch: dict, waves: int) -> dict:
    """More programs along x. Only the times are compared, so the values need not make sense."""
    factor = -(-waves * MOST_CORES // prod(launch["grid"]))

    def larger(name: str, argument):
        if isinstance(argument, dict):
            return {**argument, "shape": [argument["shape"][0] * factor, *argument["shape"][1:]]}
        return argument * factor if (launch["kernel"], name) in SIZES else argument

    x, *others = launch["grid"]
    arguments = {
        key: {name: larger(name, value) for name, value in launch[key].items()} for key in ("args", "constexpr")
    }
    return {**launch, "grid": [x * factor, *others], **arguments}


def ub_bytes(result: tiletick.Result) -> int:
    """The bytes that some buffer covers. Gaps that a plan leaves between them do not count."""
    spans = sorted((a.address, a.address + a.size) for a in result.timelines[0].allocations if a.space == "UB")
    covered = reached = 0
    for start, end in spans:
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered


def compare(launches: dict[Path, dict], compiler: str, target: str) -> None:
    gaps = []
    print(f"{'kernel':20}{'ours':>8}{'vendor':>8}{'ratio':>7}{'our UB':>9}{'vendor':>8}  findings")
    for path, launch in launches.items():
        options = {"launch": launch, "target": target, "exact": True, "values": False}
        ours, theirs = (tiletick.simulate(path, compiler=each, **options) for each in ("own", compiler))
        ratio = ours.cycles / theirs.cycles
        gaps.append(abs(ratio - 1))
        faults = ", ".join(finding.kind for finding in ours.findings if finding.severity != "note")
        cycles = f"{ours.cycles:8}{theirs.cycles:8}{ratio:7.2f}"
        print(f"{path.parent.name:20}{cycles}{ub_bytes(ours):9}{ub_bytes(theirs):8}  {faults}")
    print(f"the cycles differ by {statistics.median(gaps):.1%} (median) and {max(gaps):.1%} at most\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--compiler", default="2.1.0")
    parser.add_argument("--waves", type=int, default=8)
    parser.add_argument("--target", default="Ascend910B1")
    arguments = parser.parse_args()
    small = {path: launch_of(path) for path in sorted(arguments.corpus.glob("*/kernel.py"))}
    large = {path: enlarged(launch, arguments.waves) for path, launch in small.items()}
    for launches in (small, large):
        compare(launches, arguments.compiler, arguments.target)


if __name__ == "__main__":
    main()
