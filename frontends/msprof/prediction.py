"""Predicts each row of a profile, and sets the predictions beside the measurements."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

from tiletick.frontends.library import Device
from tiletick.frontends.msprof.calls import Call
from tiletick.frontends.msprof.operators import model_for
from tiletick.frontends.msprof.table import Row, Task, read_rows
from tiletick.sim.account import Account, Entry, Table
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.protocols import NotModelled, ProfiledOp, Runner, Workload
from tiletick.sim.timeline.record import Timeline

LONG_US = 20
"""Below this, repeated measurements of one op differ by about a fifth."""


class Prediction(NamedTuple):
    timelines: Sequence[Timeline] = ()
    reason: str = ""
    """Why there is none."""
    assumptions: Sequence[str] = ()

    @property
    def time_us(self) -> float | None:
        return None if self.reason else sum(timeline.time_us for timeline in self.timelines)


class Compared(NamedTuple):
    row: Row
    prediction: Prediction

    @property
    def error(self) -> float | None:
        predicted, measured = self.prediction.time_us, self.row.measured_us
        return None if predicted is None or measured is None else predicted / measured - 1


def predict(device: Device, task: Task) -> Prediction:
    try:
        model, call = model_for(task), Call(device, task)
        with device.recording() as timelines:
            model(call)
    except InputError as error:
        return Prediction(reason=error.message)
    return Prediction(timelines, "" if timelines else "its tensors are empty", call.assumptions)


class _LibraryOp(NamedTuple):
    task: Task

    def time_us(self, runner: Runner) -> float:
        prediction = predict(Device(runner, values=False), self.task)
        if not prediction.time_us:
            raise NotModelled(prediction.reason)
        return prediction.time_us


def timed_ops(name: str, data: bytes) -> list[tuple[ProfiledOp, float]]:
    """For `calibrate`: each row that has a duration."""
    rows = read_rows(name, data)
    if not any(row.measured_us for row in rows):
        raise InputError("has no durations, in a column `Task Duration(us)` or `Duration(us)`", Site(name))
    return [(_LibraryOp(row.task), row.measured_us) for row in rows if row.measured_us]


@dataclass
class Profile(Workload):
    label: str
    rows: Sequence[Row]
    repeatable = False

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        device, known = Device(runner, values=False, work=self._predict_all), dict[Task, Prediction]()
        for row in self.rows:
            if row.task in known:
                for timeline in known[row.task].timelines:
                    runner.repeat(timeline)
            else:
                device.site = Site(self.label, row.line)
                known[row.task] = predict(device, row.task)
        compared = [Compared(row, known[row.task]) for row in self.rows]
        if missing := sum(bool(each.prediction.reason) for each in compared):
            runner.leave_unchecked(f"{missing} of {len(compared)} rows are not modelled, and add nothing to the time")
        runner.publish(_account(compared, runner.target.figures.name))
        return {}

    def _predict_all(self, device: Device) -> None:
        for task in dict.fromkeys(row.task for row in self.rows):
            predict(device, task)


def _entry(compared: Compared) -> Entry:
    row, prediction = compared
    details: dict[str, Any] = {"type": row.task.type, "line": row.line, "measured_us": row.measured_us}
    details["error"] = _rounded(compared.error)
    if prediction.reason:
        return Entry(row.name, None, None, {**details, "reason": prediction.reason})
    cycles = sum(timeline.total_cycles for timeline in prediction.timelines)
    return Entry(row.name, cycles, prediction.time_us, {**details, "assumptions": list(prediction.assumptions)})


def _rounded(share: float | None) -> float | None:
    return None if share is None else round(share, 4)


def _median_error(rows: Sequence[Compared], least_us: float = 0) -> float | None:
    errors = [abs(each.error) for each in rows if each.error is not None and (each.row.measured_us or 0) >= least_us]
    return median(errors) if errors else None


def _account(rows: Sequence[Compared], target: str) -> Account:
    modelled = [each for each in rows if not each.prediction.reason]
    overall, long = _median_error(rows), _median_error(rows, LONG_US)
    headline = [f"{len(modelled)} of {len(rows)} rows predicted on {target}: {_predicted(rows):,.1f} us in all"]
    if overall is not None:
        both = [each for each in rows if each.error is not None]
        headline.append(
            f"the {len(both)} of them with a measurement: {_predicted(both):,.1f} us predicted, {_measured(both):,.1f} "
            f"measured; median error {overall:.0%}" + ("" if long is None else f", and {long:.0%} from {LONG_US} us up")
        )
        headline.append("a profile does not name its chip: --target chooses the one to compare with")
    facts = {"rows": len(rows), "modelled": len(modelled), "median_error": _rounded(overall)}
    facts[f"median_error_from_{LONG_US}_us"] = _rounded(long)
    tables = [table for table in (_by_type(modelled), _by_shape(modelled), _left_out(rows)) if table.rows]
    return Account(list(map(_entry, rows)), headline, tables, {"profile": facts})


def _predicted(rows: Sequence[Compared]) -> float:
    return sum(each.prediction.time_us or 0 for each in rows)


def _measured(rows: Sequence[Compared]) -> float:
    return sum(each.row.measured_us or 0 for each in rows)


def _grouped(rows: Sequence[Compared], key: Callable[[Task], object]) -> list[list[Compared]]:
    """The costliest first."""
    groups = defaultdict(list)
    for each in rows:
        groups[key(each.row.task)].append(each)
    return sorted(groups.values(), key=_predicted, reverse=True)


def _shown(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _by_type(rows: Sequence[Compared]) -> Table:
    lines = [
        (
            group[0].row.task.type,
            len(group),
            f"{_predicted(group):,.1f}",
            _shown(_measured(group) or None, ",.1f"),
            _shown(_median_error(group), ".0%"),
        )
        for group in _grouped(rows, lambda task: task.type)
    ]
    return Table("Time by op type", ("type", "rows", "predicted us", "measured us", "median error"), lines)


def _by_shape(rows: Sequence[Compared]) -> Table:
    lines = []
    for group in _grouped(rows, lambda task: task):
        task, predicted = group[0].row.task, _predicted(group[:1])
        times = [each.row.measured_us for each in group if each.row.measured_us]
        measured = median(times) if times else None
        figures = f"{predicted:,.2f}", _shown(measured, ",.2f"), _shown(measured and predicted / measured - 1, "+.0%")
        lines.append((f"{task.type} {task.input_shapes[:48]}", group[0].row.line, len(group), *figures))
    return Table("Each distinct op", ("op", "line", "rows", "predicted us", "measured us", "error"), lines)


def _left_out(rows: Sequence[Compared]) -> Table:
    counts, times = Counter[str](), defaultdict[str, float](float)
    for row, prediction in rows:
        if prediction.reason:
            counts[label := f"{row.task.type[:40]}: {prediction.reason}"] += 1
            times[label] += row.measured_us or 0
    ordered = sorted(counts, key=lambda label: (-times[label], -counts[label]))
    lines = [(label, counts[label], _shown(times[label] or None, ",.1f")) for label in ordered]
    return Table("Not modelled", ("type and reason", "rows", "measured us"), lines)
