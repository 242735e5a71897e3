"""Why the winner won, and what limits it."""

from collections.abc import Iterator
from math import prod
from typing import Any

from tiletick.hw.spatial.lowering.mapping import OWN, Mapping
from tiletick.hw.spatial.lowering.problem import Problem
from tiletick.hw.spatial.lowering.schedule import crossed
from tiletick.hw.spatial.lowering.wording import describe
from tiletick.hw.spatial.mapper.file import to_json
from tiletick.hw.spatial.mapper.search import MappingSearch, TimedMapping
from tiletick.sim.account import Table
from tiletick.sim.io.text import counted
from tiletick.sim.ir.program import Op
from tiletick.sim.timeline.record import Timeline

_PRINTED, _REPORTED = 5, 40


def trial_json(problem: Problem, trial: TimedMapping) -> dict[str, Any]:
    figures = {key: value for key, value in trial._asdict().items() if key != "mapping"}
    return {**figures, "description": describe(problem, trial.mapping), "mapping": to_json(problem, trial.mapping)}


def bottleneck(timeline: Timeline) -> dict[str, Any] | None:
    """The link, port or DRAM bank that carried the most of what it could."""
    link = max(timeline.links, key=lambda link: link.carried / link.rate, default=None)
    if link is None:
        return None
    return {"link": link.name, "load": round(link.carried / link.rate / max(timeline.cycles, 1), 4)}


def trials_table(search: MappingSearch) -> Table:
    trials = search.trials
    shown = dict.fromkeys([*trials[:_PRINTED], search.baseline, *trials[:_REPORTED]])
    problem, rows = search.space.problem, []
    for trial in shown:
        label = "baseline" if trial is search.baseline else f"{trials.index(trial) + 1}."
        figures = f"{'' if trial.exact else '~'}{trial.cycles:,}", _size(trial.dram_bytes), _size(trial.l1_bytes)
        rows.append((label, *figures, describe(problem, trial.mapping)))
    return Table("Simulated mappings", ("", "cycles", "DRAM", "L1", "mapping"), rows, _PRINTED + 1)


def explain(search: MappingSearch, timeline: Timeline) -> Iterator[str]:
    problem, best, baseline = search.space.problem, search.trials[0], search.baseline
    if len(search.trials) == 1:
        yield "There is nothing to choose, so the baseline runs: each core fetches for itself."
    else:
        pruned = f" of the {search.estimated:,} that were estimated" if search.estimated else ""
        yield f"Simulated {counted(len(search.trials), 'mapping')}{pruned}."
    if best is not baseline:
        saved = 1 - best.dram_bytes / max(baseline.dram_bytes, 1)
        traffic = f"{abs(saved):.0%} {'fewer' if saved > 0 else 'more'} DRAM bytes" if saved else "as many DRAM bytes"
        yield (
            f"The best is {baseline.cycles / max(best.cycles, 1):.2f} times as fast as the baseline, in which each "
            f"core fetches for itself, and moves {traffic}."
        )
    elif len(search.trials) > 1:
        yield "None beats the baseline, in which each core fetches for itself."
    yield from _axes(problem)
    for load in problem.outline.loads[:_REPORTED]:
        yield f"{problem.outline.names[load]} (line {load.site.line}): {_load(problem, best.mapping, load)}."
    if busiest := bottleneck(timeline):
        verdict = "The bottleneck link is" if busiest["load"] > 0.6 else "No link is saturated; the busiest is"
        yield f"{verdict} {busiest['link']}, which carries {busiest['load']:.0%} of what it could."


def _axes(problem: Problem) -> Iterator[str]:
    axes = problem.arrangements[0]
    if axes.sizes.keys() - {"x", "y", "z", "program"}:
        sizes = " by ".join(f"{size} of {axis}" for axis, size in axes.sizes.items())
        yield f"By the tiles that they read, the {axes.programs.size:,} programs form {sizes}."


def _load(problem: Problem, mapping: Mapping, load: Op) -> str:
    usage, fetch = problem.footprints.usages[load], mapping.loads[problem.outline.loads.index(load)]
    ignored = sorted(problem.axes(mapping.placement).ignored[load] or problem.arrangements[0].ignored[load])
    if not usage.regular:
        return "its addresses are irregular, so each core fetches for itself"
    if usage.written:
        return "the kernel also writes these bytes, so each core fetches for itself"
    if not ignored and any(problem.footprints.trips.get(op, 1) is None for op in problem.outline.around[load]):
        return "the trips of its loop vary, so each core fetches for itself"
    words = [f"the same tiles all along {' and '.join(ignored)}" if ignored else "not shared along any axis"]
    if fetch.source == OWN:
        words.append("each core fetches for itself")
    else:
        cores = prod(problem.group(mapping.placement, load, fetch.source))
        words.append(f"one core in {cores} reads them and makes a {fetch.source} broadcast")
    if (uses := prod(loop.trips for loop in crossed(problem, mapping, load) if not loop.used)) > 1:
        kept = problem.kept(mapping.placement, load, fetch)
        words.append(f"L1 keeps {counted(kept, 'tile')} for {uses} uses each")
    return "; ".join(words)


def _size(count: int) -> str:
    return f"{count / 2**20:,.1f} MiB" if count >= 1 << 20 else f"{count / 2**10:,.1f} KiB"
