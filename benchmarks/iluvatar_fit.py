"""Fits the figures of ivcore11 that are marked "fitted" to the smallest and largest size of the FFT and TopK tables.

    python benchmarks/iluvatar_fit.py

It minimises the squared log error by Gauss-Newton steps, with a weak pull towards the file's values, and prints the
result. To be quick it simulates one SM with a sixteenth of the rows, the L2 and the bandwidth.
"""

from dataclasses import replace
from unittest import mock

import numpy as np
from iluvatar_tables import Row, read_rows

from tiletick.job import Simulation
from tiletick.plugins import Plugins
from tiletick.sim.launch import Buffer
from tiletick.sim.protocols import Settings
from tiletick.sim.tiles.program import TileLaunch

PLUGINS = Plugins()
FIGURES = PLUGINS.target("ivcore11").figures
SMS = int(FIGURES["sm.count"])
ONE_SM = {"sm.count": 1, **{key: FIGURES[key] / SMS for key in ("l2.bytes", "l2.bandwidth", "hbm.bandwidth")}}
FITTED = [key for key, figure in FIGURES.table.items() if figure.basis == "fitted"]
PULL, STEP, ROUNDS = 0.08, 0.25, 3


def launches_of(row: Row) -> list[TileLaunch]:
    """The example's launches, with the configuration that autotuning chooses, on copies of its arrays."""
    launches, run = [], Simulation.launch

    def record(simulation, launch, *, trial=False, **options):
        if not trial:
            buffers = [
                Buffer(b.number, b.allocation.name, b.memory.size, b.allocation.site, fill=b.memory.data.copy().copy)
                for b in launch.buffers
            ]
            launches.append(replace(launch, buffers=buffers))
        return run(simulation, launch, trial=trial, **options)

    with mock.patch.object(Simulation, "launch", record):
        row._replace(sizes={**row.sizes, "m": row.sizes["m"] // SMS}).simulate(
            figures=ONE_SM, values=False, notes=False
        )
    return launches


def main() -> None:
    rows = [row for row in read_rows() if not row.held_out]
    cases = list(map(launches_of, rows))
    settings = Settings(values=False, exact=False, sample_instructions=1)

    def errors(logs):
        target = PLUGINS.target("ivcore11", {**ONE_SM, **dict(zip(FITTED, np.exp(logs).tolist()))})
        times = [sum(target.simulate(target.lower(each), settings).time_us for each in case) for case in cases]
        return np.log(times) - np.log([row.measured_us for row in rows])

    logs = start = np.log([FIGURES[key] for key in FITTED])
    residual, unit = errors(logs), np.eye(len(FITTED))
    slopes = np.array([(errors(logs + STEP * axis) - residual) / STEP for axis in unit]).T
    for _ in range(ROUNDS):
        step = np.linalg.lstsq(np.vstack([slopes, PULL * unit]), np.r_[-residual, PULL * (start - logs)])[0]
        logs = logs + step
        residual = errors(logs)
        print(", ".join(f"{key} {value:.3g}" for key, value in zip(FITTED, np.exp(logs))))
        print("  errors:", " ".join(f"{error:+.0%}" for error in np.expm1(residual)), flush=True)


if __name__ == "__main__":
    main()
