"""What changed between two runs: by pipe, by reason and by line."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tiletick.sim.io.text import printable, without_types
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.analysis import Analysis
from tiletick.traces.line_matching import Line, aligned, match_lines
from tiletick.traces.summary import Summary, summarise

LISTED_LINES = 10


class Change(NamedTuple):
    a: float
    b: float

    def to_json(self) -> dict[str, float]:
        return {"a": round(self.a, 6), "b": round(self.b, 6), "change": round(self.b - self.a, 6)}


class LineChange(NamedTuple):
    a: Line | None
    b: Line | None
    """None where that run has no such line."""
    critical: Change
    work: Change
    stalled: Change


class _Run:
    """The sums over a run's launches. Stalls are summed over cores too."""

    def __init__(self, timelines: Sequence[Timeline]) -> None:
        self.summary = summarise(timelines)
        self.stalls: Counter[str] = Counter()
        self.pipe_stalls: Counter[tuple[str, str]] = Counter()
        self.lines: dict[Line, Counter[str]] = {}
        self.sources = {name: text for timeline in timelines for name, text in timeline.sources.items()}
        texts = {name: text.split("\n") for name, text in self.sources.items()}
        for timeline, repeats in Counter(timelines).items():
            analysis = Analysis(timeline)
            for cause, by_unit in analysis.stalls_by_pipe.items():
                self.stalls[cause.label] += repeats * sum(by_unit.values())
                self.pipe_stalls.update({unit[:2]: repeats * cycles for unit, cycles in by_unit.items()})
            names = {form.site[:2]: form.name for form in reversed(timeline.forms)}
            for cost in analysis.lines:
                source = texts.get(cost.file, [])
                text = source[cost.line - 1].strip() if 0 < cost.line <= len(source) else names[cost.file, cost.line]
                costs = {"critical": cost.critical, "work": cost.work, "stalled": sum(cost.stalls.values())}
                total = self.lines.setdefault(Line(cost.file, cost.line, text), Counter())
                total.update({key: repeats * cycles for key, cycles in costs.items()})

    def pipes(self) -> dict[tuple[str, str], dict[str, float]]:
        return {
            (kind, pipe): {
                "busy": use.share(pipe),
                "critical": use.critical[pipe],
                "stalled": self.pipe_stalls[kind, pipe],
            }
            for kind, use in self.summary.cores.items()
            for pipe in use.busy
        }


@dataclass
class Diff:
    a: Summary
    b: Summary
    pipes: dict[tuple[str, str], dict[str, Change]]
    """For each kind of core and pipe: its `busy` share, its `critical` cycles, and the cycles that it was `stalled`."""
    reasons: dict[str, Change]
    """Of the critical path. Like the pipes' `critical`, these add up to the change in cycles."""
    stalls: dict[str, Change]
    kernels: dict[str, Change]
    """Microseconds."""
    lines: list[LineChange]
    """Those that changed, the most on the critical path first."""

    def to_json(self) -> dict[str, Any]:
        def each(changes: dict[str, Change]) -> dict[str, Any]:
            return {name: change.to_json() for name, change in changes.items()}

        lines = [
            {"a": a and a._asdict(), "b": b and b._asdict(), **each(dict(zip(LineChange._fields[2:], changes)))}
            for a, b, *changes in self.lines
        ]
        return {
            **each(
                {
                    key: Change(getattr(self.a, key), getattr(self.b, key))
                    for key in ("cycles", "time_us", "instructions")
                }
            ),
            "target": {"a": self.a.target, "b": self.b.target},
            "bound": {"a": self.a.bound.sentence, "b": self.b.bound.sentence},
            "pipes": [{"core": core, "pipe": pipe, **each(changes)} for (core, pipe), changes in self.pipes.items()],
            "critical_path": each(self.reasons),
            "stalls": each(self.stalls),
            "kernels": each(self.kernels),
            "lines": lines,
        }

    def text(self, names: tuple[str, str] = ("", "")) -> str:
        head = [
            line
            for letter, name, run in zip("AB", names, (self.a, self.b))
            for line in (
                f"{letter}  {name}: {run.cycles:,} cycles, {run.time_us:,.2f} us on {run.target}",
                *_wrapped(run),
            )
        ]
        several = len({core for core, _ in self.pipes}) > 1
        pipes = {f"{core} {pipe}" if several else pipe: changes for (core, pipe), changes in self.pipes.items()}
        tables = [
            _table("time of each kernel (us)", self.kernels if len(self.kernels) > 1 else {}, ",.2f"),
            _table("critical path by pipe", {name: changes["critical"] for name, changes in pipes.items()}),
            _table("critical path by reason", self.reasons),
            _table("busy", {name: changes["busy"] for name, changes in pipes.items()}, ".0%"),
            _table("stalled, over all cores", self.stalls),
            self._line_table(),
        ]
        sampled = [name for name, run in zip("AB", (self.a, self.b)) if run.simulated_cycles < run.cycles]
        head += [f"{name} is extrapolated; the tables cover only the blocks that it simulated." for name in sampled]
        lines = [*head, "", self._outcome(), *(line for table in tables for line in table)]
        return "\n".join(printable(line) for line in lines)

    def _outcome(self) -> str:
        a, b = self.a, self.b
        if stuck := [name for name, run in zip("AB", (a, b)) if any(k.bound.kind == "deadlock" for k in run.kernels)]:
            return f"{' and '.join(stuck)} deadlocked, so the times run only to there and cannot be compared."
        if a.cycles == b.cycles and a.time_us == b.time_us:
            return "B takes as long as A."
        cycles = f"{abs(b.cycles - a.cycles):,} cycles {'fewer' if b.cycles < a.cycles else 'more'}"
        if not min(a.cycles, a.time_us):
            return f"B takes {cycles} than A."
        in_cycles, in_time = b.cycles / a.cycles - 1, b.time_us / a.time_us - 1
        return f"B takes {cycles} than A ({in_cycles:+.1%}; {in_time:+.1%} in time, with the launch)."

    def _line_table(self) -> Iterator[str]:
        if self.lines:
            yield from ("", f"{'line in A':>9} {'in B':>6} {'critical':>11} {'work':>11} {'stalled':>11}")
        for a, b, *changes in self.lines[:LISTED_LINES]:
            numbers = " ".join(f"{change.b - change.a:>+11,}" for change in changes)
            text = printable(without_types(next(line.text for line in (b, a) if line)[:4096]), 64)
            yield f"{a.line if a else '-':>9} {b.line if b else '-':>6} {numbers}  {text}"
        if len(self.lines) > LISTED_LINES:
            yield f"... and {len(self.lines) - LISTED_LINES} more lines, which --json lists"


def compare(first: Sequence[Timeline], second: Sequence[Timeline]) -> Diff:
    a, b = _Run(first), _Run(second)
    lines = []
    if list(a.sources.values()) == list(b.sources.values()):
        pairs = aligned(sorted(a.lines), sorted(b.lines), [lambda line: line[1:]])
    else:
        working = {line for run in (a, b) for line, costs in run.lines.items() if costs["work"]}
        pairs = match_lines(sorted(a.lines), sorted(b.lines), working)
    for old, new in pairs:
        before, after = a.lines[old] if old else Counter(), b.lines[new] if new else Counter()
        if +before != +after:
            lines.append(LineChange(old, new, *(Change(before[key], after[key]) for key in LineChange._fields[2:])))
    lines.sort(key=lambda line: [-abs(change.b - change.a) for change in line[2:]])
    old_pipes, new_pipes = a.pipes(), b.pipes()
    return Diff(
        a.summary,
        b.summary,
        {key: _changes(old_pipes.get(key, {}), new_pipes.get(key, {})) for key in old_pipes | new_pipes},
        _changes(a.summary.critical, b.summary.critical),
        _changes(a.stalls, b.stalls),
        _changes(*({kernel.name: kernel.time_us for kernel in run.summary.kernels} for run in (a, b))),
        lines,
    )


def _changes(a: dict[str, Any], b: dict[str, Any]) -> dict[str, Change]:
    return {key: Change(a.get(key, 0), b.get(key, 0)) for key in {**a, **b}}


def _wrapped(run: Summary) -> list[str]:
    return textwrap.wrap(run.bound.sentence, 100, initial_indent="   ", subsequent_indent="   ", break_on_hyphens=False)


def _table(title: str, changes: dict[str, Change], style: str = ",") -> Iterator[str]:
    if shown := {name: change for name, change in changes.items() if any(f"{x:{style}}".strip("0.%") for x in change)}:
        yield from ("", f"{title:<28} {'A':>11} {'B':>11} {'change':>11}")
    for name, (a, b) in shown.items():
        change = f"{b - a:+{style}}" if f"{b:{style}}" != f"{a:{style}}" else ""
        yield f"  {printable(name, 26):<26} {a:>11{style}} {b:>11{style}} {change:>11}".rstrip()
