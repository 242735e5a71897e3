"""Compares the operator library with measured CANN operators, through the profile frontend.

    python benchmarks/library_accuracy.py MEASUREMENTS [--chip CHIP] [--ops OP,...] [--rows] [--fitted]

Of each chip's rows of each op, every third is held out: no figure or tiling rule was chosen with it in view.
"""

import argparse
import csv
import io
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

import tiletick

MAIN_OPS = ("MatMulV2", "MatMulV3", "BatchMatMulV2", "Add", "Mul", "RmsNorm", "AddRmsNorm", "LayerNormV3")
TARGETS = {"910B4-1": "Ascend910B4-1", "910B4": "Ascend910B4", "910B1": "Ascend910B1"}
TARGETS |= {"A2/A3": "Ascend910B1", "A3": "Ascend910_9391"}


class Score(NamedTuple):
    op: str
    shapes: str
    held_out: bool
    measured: float
    predicted: float | None

    @property
    def error(self):
        return self.predicted / self.measured - 1


def score(folder, chip="910B4-1", ops=None, *, fitted_only=False, figures=None):
    with open(Path(folder) / "kernels_library.csv", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["chip"] == chip and row["op"]]
    seen = Counter()
    for row in rows:
        seen[row["op"]] += 1
        row["held_out"] = seen[row["op"]] % 3 == 0
    rows = [row for row in rows if (not ops or row["op"] in ops) and not (fitted_only and row["held_out"])]
    profile = io.StringIO()
    writer = csv.writer(profile)
    writer.writerow(["OP Type", "Input Shapes", "Input Data Types", "Output Shapes"])
    writer.writerows([row["op"], row["shapes"], row["dtype"], row["out_shapes"]] for row in rows)
    result = tiletick.simulate("op_summary.csv", text=profile.getvalue(), target=TARGETS[chip], figures=figures or {})
    assert [finding.message for finding in result.findings if finding.severity != "note"] == []
    return [
        Score(row["op"], row["shapes"], row["held_out"], float(row["value"]), entry.time_us)
        for row, entry in zip(rows, result.launches, strict=True)
    ]


def errors(scores, held_out, least_us=0):
    return [abs(s.error) for s in scores if s.predicted and s.held_out == held_out and s.measured >= least_us]


def line(label, scores, least_us=0):
    cells = [label]
    for held_out in (False, True):
        found = errors(scores, held_out, least_us)
        cells += [len(found), *(f"{np.percentile(found, share):.0%}" if found else "-" for share in (50, 90))]
    return "| " + " | ".join(map(str, cells)) + " |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("measurements")
    parser.add_argument("--chip", default="910B4-1", choices=TARGETS)
    parser.add_argument("--ops", type=lambda text: MAIN_OPS if text == "main" else text.split(","))
    parser.add_argument("--rows", action="store_true", help="list every row")
    parser.add_argument("--fitted", action="store_true", help="leave out the held-out rows, as one must while fitting")
    parser.add_argument("--set", action="append", default=[], metavar="FIGURE=VALUE")
    given = parser.parse_args()
    figures = {key: float(value) for key, value in (text.split("=") for text in given.set)}
    scores = score(given.measurements, given.chip, given.ops, fitted_only=given.fitted, figures=figures)
    modelled = [each for each in scores if each.predicted]
    for each in sorted(modelled, key=lambda each: (each.op, each.measured)) if given.rows else ():
        print(f"{each.op:20} {each.shapes[:40]:40} {each.measured:8.1f} {each.predicted:8.1f} {each.error:+5.0%}")
    print("| Rows | Fitted | Median | 90% | Held out | Median | 90% |\n|---|---|---|---|---|---|---|")
    for op in sorted({each.op for each in modelled}):
        print(line(op, [each for each in modelled if each.op == op]))
    for label, chosen in (("main types", [each for each in modelled if each.op in MAIN_OPS]), ("all types", modelled)):
        print(line(label, chosen), line(f"{label}, from 20 us", chosen, 20), sep="\n")
    print("not modelled:", dict(Counter(each.op for each in scores if not each.predicted)))


if __name__ == "__main__":
    main()
