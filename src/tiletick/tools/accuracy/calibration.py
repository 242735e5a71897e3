"""Refits a few figures of a target to a profile, by robust Gauss-Newton steps on the logarithms of the times."""

import json
import os
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from math import exp, log
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

import numpy as np

from tiletick.driver.parallel import Pool
from tiletick.driver.simulation import Simulation
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError, Site, read_bytes
from tiletick.sim.io.text import counted, printable
from tiletick.sim.machine.figures import FORMAT
from tiletick.sim.protocols import NotModelled, ProfiledOp
from tiletick.tools.accuracy.bench import PLAIN_BENCH, plugins
from tiletick.tools.accuracy.validation import Errors

DEFAULT_FIGURES = (
    "hbm.bandwidth",
    "library.cached_share",
    "library.lean_cycles",
    "library.lean_interval",
    "library.general_interval",
    "library.cube_cycles",
)
DEFAULT_OPS = 36
MIN_OPS = 6
_ROUNDS = 5
_PROBE = 0.15
"""The step, in a figure's logarithm, from which its slopes are taken. A smaller one would see only rounding."""
_OUTLIER = 0.2
"""Beyond this error a row's weight falls, so that an op which the model gets wrong cannot drag a figure along."""
_PULL = 0.02
_MIN_SLOPE = 0.05
_NO_SLOPE = 0.03
"""An op that depends less than this on a figure is not probed for it again: the long ones take most of the time."""
_MAX_FACTOR = 20
_SETTLED = 0.03

Figures = Mapping[str, float]


class Op(NamedTuple):
    task: ProfiledOp
    measured_us: float
    """The median over its launches."""


@dataclass
class Calibration:
    profile: str
    target: str
    before: Figures
    after: Figures
    """Only the figures that the profile says something about."""
    errors: dict[str, dict[str, Errors]]
    """Of the "fitted" and "held_out" ops, "before" and "after"."""
    left_out: dict[str, int]
    """Distinct ops, by reason."""

    @property
    def notes(self) -> list[str]:
        notes = [f"{key} is kept: these ops hardly depend on it" for key in self.before if key not in self.after]
        for key, value in self.after.items():
            if not 1.05 / _MAX_FACTOR < value / self.before[key] < _MAX_FACTOR / 1.05:
                notes.append(f"{key} stopped at the limit of {_MAX_FACTOR} times its own value; is the target right?")
        before, after = (self.errors["held_out"][when].median or 0 for when in ("before", "after"))
        no_better = (
            f"the held-out error did not fall, so keep {self.target}: what is left differs from op to op, as the "
            "contents of L2 do, and `tiletick run` on the profile lists it"
        )
        return notes + [no_better] * (after >= before)

    def to_json(self) -> dict[str, Any]:
        figures = {key: {"before": value, "after": self.after.get(key, value)} for key, value in self.before.items()}
        errors = {ops: {when: each._asdict() for when, each in both.items()} for ops, both in self.errors.items()}
        return {"target": self.target, "figures": figures, **errors, "left_out": self.left_out, "notes": self.notes}

    def target_file(self, output: Path) -> str:
        parent = os.path.relpath(self.target, output.parent) if Path(self.target).is_file() else self.target
        before, after = (self.errors["held_out"][when] for when in ("before", "after"))
        source = f"{counted(self.errors['fitted']['after'].rows, 'op')} of {Path(self.profile).name}"
        lines = [
            f"# From `tiletick calibrate`. Median error on {counted(after.rows, 'held-out op')}: "
            f"{before.median:.1%} before, {after.median:.1%} after.",
            f"format = {FORMAT}\nname = {_quoted(output.stem)}\nextends = {_quoted(parent)}\n",
        ]
        lines += [
            f'{k} = {{ value = {v}, basis = "fitted", source = {_quoted(source)} }}' for k, v in self.after.items()
        ]
        return "\n".join(lines) + "\n"


def calibrate(
    profile: str,
    target: str,
    pool: Pool,
    keys: Sequence[str] = (),
    most_ops: int = DEFAULT_OPS,
    progress: Callable[[int, int], None] = lambda finished, total: None,
) -> Calibration:
    before = _starting_figures(target, keys)
    plugin, launches = plugins().profile(profile, read_bytes(profile))

    def log_times(jobs: Sequence[tuple[Op, Figures]]) -> list[float | str]:
        found = []
        with plugin.blamed("timing the ops of a profile"):
            for each in pool.map(partial(_log_time, target), jobs):
                found.append(each)
                progress(len(found), len(jobs))
        return found

    def residuals(jobs: Sequence[tuple[Op, Figures]]) -> Array:
        found = log_times(jobs)
        if reason := next((each for each in found if isinstance(each, str)), None):
            raise InputError(f"with the figures changed, an op cannot run: {reason}; choose others with --fit")
        return np.asarray(np.array(found) - np.log([op.measured_us for op, _ in jobs]))

    first, left_out = _chosen_ops(profile, launches, most_ops, lambda ops: log_times([(op, {}) for op in ops]))
    ops = sorted(first, key=lambda op: op.measured_us)
    # Every third by duration, so that both parts have short and long ops. All launches of an op stay together.
    parts = {"fitted": [op for n, op in enumerate(ops) if n % 3 != 1], "held_out": ops[1::3]}
    if not (after := _fit(before, {op: first[op] for op in parts["fitted"]}, residuals)):
        raise InputError(f"its ops hardly depend on {', '.join(before)}; choose others with --fit", Site(profile))
    errors = {
        name: {
            "before": Errors.of(np.expm1([first[op] for op in part])),
            "after": Errors.of(np.expm1(residuals([(op, after) for op in part]))),
        }
        for name, part in parts.items()
    }
    return Calibration(profile, target, before, after, errors, left_out)


def _starting_figures(target: str, keys: Sequence[str]) -> dict[str, float]:
    figures = PLAIN_BENCH.target(target).figures
    figures.overridden(dict.fromkeys(keys, 1))  # refuses a name that it lacks, with a suggestion
    chosen = {key: figures[key] for key in keys or DEFAULT_FIGURES if key in figures and (keys or figures[key])}
    if zero := [key for key, value in chosen.items() if not value]:
        raise InputError(f"`{zero[0]}` is 0, and figures are fitted by factors; give it a value in a target file first")
    if not chosen:
        raise InputError(f"say with --fit which figures of {figures.name} to fit")
    return chosen


def _chosen_ops(
    profile: str,
    launches: Sequence[tuple[ProfiledOp, float]],
    most: int,
    log_times: Callable[[Sequence[Op]], list[float | str]],
) -> tuple[dict[Op, float], dict[str, int]]:
    """At most so many that can be predicted, spread evenly from the shortest to the longest, with their residuals."""
    durations, left_out = defaultdict(list), defaultdict[str, int](int)
    for task, measured_us in launches:
        durations[task].append(measured_us)
    waiting = sorted((Op(task, median(times)) for task, times in durations.items()), key=lambda op: op.measured_us)
    ops: dict[Op, float] = {}
    while waiting and len(ops) < most:
        places = np.linspace(0, len(waiting) - 1, min(most - len(ops), len(waiting)) + 2)
        picked = set(range(len(waiting))) if len(waiting) <= most - len(ops) else set(places[1:-1].round().astype(int))
        batch = [op for n, op in enumerate(waiting) if n in picked]
        waiting = [op for n, op in enumerate(waiting) if n not in picked]
        for op, outcome in zip(batch, log_times(batch)):
            if isinstance(outcome, str):
                left_out[outcome] += 1
            else:
                ops[op] = outcome - log(op.measured_us)
    if waiting:
        left_out["beyond the number that --ops allows"] = len(waiting)
    if len(ops) < MIN_OPS:
        cause = f"has {counted(len(ops), 'distinct op')} with a duration and a model, and a fit needs {MIN_OPS}"
        raise InputError(cause, Site(profile))
    return ops, dict(left_out)


def _log_time(target: str, job: tuple[Op, Figures]) -> float | str:
    """Or why the op cannot be predicted."""
    op, figures = job
    runner = Simulation(PLAIN_BENCH.target(target, figures), Settings(values=False, exact=False), plugins())
    try:
        return log(op.task.time_us(runner))
    except NotModelled as reason:
        return str(reason)


def _fit(
    start: Figures, ops: Mapping[Op, float], residuals: Callable[[Sequence[tuple[Op, Figures]]], Array]
) -> dict[str, float]:
    """`ops` have their residuals under the `start` figures."""
    keys, order = list(start), list(ops)

    def figures(logs: Array) -> dict[str, float]:
        return {key: _rounded(start[key] * exp(each), start[key]) for key, each in zip(keys, logs)}

    def slopes_at(logs: Array, residual: Array, wanted: Array) -> Array:
        """A row for each op, and a column for each figure."""
        probes, slopes = [figures(logs + _PROBE * axis) for axis in np.eye(len(keys))], np.zeros(wanted.shape)
        rows, columns = np.nonzero(wanted)
        found = residuals([(order[row], probes[column]) for row, column in zip(rows, columns)])
        slopes[rows, columns] = (found - residual[rows]) / _PROBE
        return slopes

    def cost(logs: Array, residual: Array) -> float:
        """Geman and McClure's, which is bounded for each op."""
        return float((residual**2 / (1 + (residual / _OUTLIER) ** 2)).sum() + _PULL**2 * (logs**2).sum())

    residual = np.array(list(ops.values()))
    slopes = slopes_at(np.zeros(len(keys)), residual, np.ones((len(ops), len(keys))))
    felt = np.linalg.norm(slopes, axis=0) >= _MIN_SLOPE
    keys, slopes = [key for key, kept in zip(keys, felt) if kept], slopes[:, felt]
    logs, limit, depends = np.zeros(len(keys)), log(_MAX_FACTOR), np.abs(slopes) >= _NO_SLOPE
    for _ in range(_ROUNDS if keys else 0):
        step = np.zeros(len(keys))
        for _ in range(20):  # reweighting needs no simulation
            weights = 1 / (1 + ((residual + slopes @ step) / _OUTLIER) ** 2)
            system = np.vstack([slopes * weights[:, None], _PULL * np.eye(len(keys))])
            step = np.linalg.lstsq(system, np.r_[-residual * weights, -_PULL * logs])[0]
        for share in (1, 0.5, 0.25):
            tried = np.clip(logs + share * step.clip(-1, 1), -limit, limit)
            found = residuals([(op, figures(tried)) for op in ops])
            if cost(tried, found) < cost(logs, residual):
                break
        else:
            break
        moved, logs, residual = np.abs(found - residual).max(), tried, found
        if moved < _SETTLED:
            break
        slopes = slopes_at(logs, residual, depends)
    return figures(logs)


def _rounded(value: float, like: float) -> float:
    """Counts stay whole."""
    return max(round(value), 1) if isinstance(like, int) and like >= 16 else float(f"{value:.4g}")


def _quoted(text: str) -> str:
    return json.dumps(printable(text), ensure_ascii=False)
