"""A mapping in words."""

from math import prod

from tiletick.hw.spatial.isa.context import READER
from tiletick.hw.spatial.lowering.mapping import COLUMN, FULL, OWN, ROW, Factors, Mapping, Placement
from tiletick.hw.spatial.lowering.problem import Problem
from tiletick.hw.spatial.lowering.schedule import crossed
from tiletick.sim.ir.program import Op

_SOURCES = {OWN: "own fetch", ROW: "row broadcast", COLUMN: "column broadcast", FULL: "full broadcast"}
_MOST_LISTED = 6


def describe(problem: Problem, mapping: Mapping) -> str:
    names, loads = problem.outline.names, problem.outline.loads
    fetches = [f"{names[load]}: {describe_fetch(problem, mapping, load)}" for load in loads[:_MOST_LISTED]]
    more = [f"and {len(loads) - _MOST_LISTED} more loads"] * (len(loads) > _MOST_LISTED)
    return "; ".join([describe_placement(problem, mapping.placement), *fetches, *more])


def describe_placement(problem: Problem, placement: Placement) -> str:
    counts = {axis: count for axis, count in problem.wave_counts(placement).items() if count > 1}
    waves = f"{prod(counts.values())} waves over {' then '.join(counts)}" if counts else "1 wave"
    return f"{_side(placement.rows, 'row')} by {_side(placement.columns, 'column')}, {waves}"


def _side(factors: Factors, unit: str) -> str:
    count = prod(factor for _, factor in factors)
    axes = " x ".join(f"{factor} {axis}" for axis, factor in factors) if len(factors) > 1 else "".join(dict(factors))
    return f"{count} {unit}s of {axes}" if count > 1 else f"1 {unit}"


def describe_fetch(problem: Problem, mapping: Mapping, load: Op) -> str:
    fetch, stream = mapping.loads[problem.outline.loads.index(load)], problem.stream(mapping, load)
    words = [_SOURCES[fetch.source] + ("" if stream == READER else f" by the {stream}")]
    if kept := [loop.which for loop in crossed(problem, mapping, load) if not loop.used]:
        loops = (
            f"the waves over {each}" if isinstance(each, str) else f"the loop on line {each.site.line}" for each in kept
        )
        words.append(f"kept across {' and '.join(loops)}")
    return ", ".join([*words, f"depth {fetch.depth}"])
