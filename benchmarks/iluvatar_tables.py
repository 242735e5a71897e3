"""The published FFT and TopK tables, and how to simulate one of their rows with our examples."""

import contextlib
import csv
import io
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import tiletick

ROOT = Path(__file__).parents[1]
MEASUREMENTS = Path(os.environ.get("TILETICK_SHARED", ROOT.parent / "shared")) / "triton/measurements"
VARIANTS = {
    "fft": {"Triton": "triton", "TLE": "tle", "TLE-CoreX": "corex"},
    "topk": {"Triton-RadixSelect": "radix", "Triton-RadixSelect-CoreX": "corex", "Triton-TopK": "triton"},
}
HELD_OUT = {("fft", 256), ("topk", 1024)}
"""The middle size of each table is not fitted to."""


class Row(NamedTuple):
    example: str
    variant: str
    sizes: Mapping[str, int]
    measured_us: float

    @property
    def held_out(self) -> bool:
        return (self.example, self.sizes["n"]) in HELD_OUT

    def __str__(self) -> str:
        return f"{self.example:<5}{self.variant:<7}{' x '.join(map(str, self.sizes.values())):<18}"

    def simulate(self, **options: Any) -> tiletick.Result:
        flags = ["--variant", self.variant, *(f"--{name}={size}" for name, size in self.sizes.items())]
        with contextlib.redirect_stdout(io.StringIO()):
            script = ROOT / f"examples/tle/{self.example}.py"
            return tiletick.simulate(script, target="ivcore11", script_arguments=flags, **options)


def read_rows(folder: Path = MEASUREMENTS) -> list[Row]:
    """Torch's rows are left out: its kernels are not ours to run."""
    rows = []
    for example, variants in VARIANTS.items():
        with open(folder / f"iluvatar_{example}.csv", newline="") as file:
            for line in csv.DictReader(file):
                if line["variant"] in variants:
                    sizes = {name.lower(): int(line[name]) for name in "MNK" if name in line}
                    rows.append(Row(example, variants[line["variant"]], sizes, float(line["time_ms"]) * 1000))
    return rows
