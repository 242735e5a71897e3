"""Our lowering against the vendor's compiler: the simulated cycles and the UB of the same Triton kernels.

    python benchmarks/lowering_vs_vendor.py CORPUS [--target NAME]

Each folder of CORPUS holds `kernel.py` with its `LAUNCH`, the vendor's `mb_on.mlir`, and `launch.json` for that.
"""

import argparse
import ast
import statistics
from pathlib import Path

import tiletick


def launch_of(path: Path) -> dict:
    assignments = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.Assign))
    launch = next(ast.literal_eval(node.value) for node in assignments if node.targets[0].id == "LAUNCH")
    return {**launch, "kernel": path.parent.name}


def ub_bytes(result: tiletick.Result) -> int:
    """The bytes that some buffer covers. Gaps that a plan leaves between them do not count."""
    spans = sorted((a.address, a.address + a.size) for a in result.timelines[0].allocations if a.space == "UB")
    covered = reached = 0
    for start, end in spans:
        covered += max(0, end - max(start, reached))
        reached = max(reached, end)
    return covered


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("--target", default="Ascend910B1")
    arguments = parser.parse_args()
    gaps = []
    print(f"{'kernel':20}{'ours':>8}{'vendor':>8}{'ratio':>7}{'our UB':>9}{'vendor':>8}  findings")
    for path in sorted(arguments.corpus.glob("*/kernel.py")):
        options = {"target": arguments.target, "exact": True}
        ours = tiletick.simulate(path, launch=launch_of(path), **options)
        theirs = tiletick.simulate(path.with_name("mb_on.mlir"), launch=path.with_name("launch.json"), **options)
        ratio = ours.cycles / theirs.cycles
        gaps.append(abs(ratio - 1))
        faults = ", ".join(finding.kind for finding in ours.findings if finding.severity != "note")
        cycles = f"{ours.cycles:8}{theirs.cycles:8}{ratio:7.2f}"
        print(f"{path.parent.name:20}{cycles}{ub_bytes(ours):9}{ub_bytes(theirs):8}  {faults}")
    print(f"the cycles differ by {statistics.median(gaps):.1%} (median) and {max(gaps):.1%} at most")


if __name__ == "__main__":
    main()
