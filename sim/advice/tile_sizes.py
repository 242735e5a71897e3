"""Points 12 and 13: other tile sizes."""

from collections.abc import Iterator, Sequence

from tiletick.sim.advice.size_search import SizeSearch, TileSize, new_grid, spelt
from tiletick.sim.advice.study import Study
from tiletick.sim.io.source import Site
from tiletick.sim.io.text import listed
from tiletick.sim.timeline.advice import Advice

_SMALL_SIZE, _SMALL_BYTES = 4096, 16384
"""From this size, or this length of transfer, on, a better size is a matter of tuning."""


def tile_sizes(study: Study) -> Iterator[Advice]:
    if not study.is_tiled or not study.evidence.traffic:
        return
    search, recipe = study.shared(SizeSearch), study.tiled.recipe
    knobs = [knob for knob in search.knobs if knob.reshaped]
    factors = {knob: factor for knob in knobs if (factor := search.direction(knob))}
    growing = [knob for knob, factor in factors.items() if factor > 1]
    longest = max(int(traffic.size.max()) for traffic in study.evidence.traffic)
    is_small = len(growing) == 1 and growing[0].value < _SMALL_SIZE and longest < _SMALL_BYTES
    if is_small and (best := search.pick(steps := list(search.climb({growing[0]: 2})))):
        [knob], (trial, setting) = growing, best
        tried = ", ".join(f"{each[knob]} takes {step.timeline.time_us:.1f} us" for step, each in steps)
        evidence = (
            f"With {knob} at {knob.value}, no transfer is longer than {longest:,} bytes, so the fixed costs of "
            f"programs, transfers and instructions weigh most. Against {study.timeline.time_us:.1f} us, {tried}."
        )
        yield Advice(
            13, _sites(study, [knob]), evidence, f"Set {spelt(setting)}{new_grid(study, trial)}.", trial.speedup
        )
    # Only Triton has an autotuner, so for other input this would repeat point 13.
    if recipe.tuned if recipe else is_small and len(factors) == 1:
        return
    if best := search.pick(list(search.climb(factors))):
        trial, setting = best
        fixed = listed(f"{knob} at {knob.value}" if knob.name else knob for knob in knobs)
        evidence = f"The kernel fixes {fixed} by hand, and other sizes suit this shape better."
        how = "Put it under `@triton.autotune`, with a config that sets" if recipe else "Set"
        change = f"{how} {spelt(setting)}{new_grid(study, trial)}."
        yield Advice(12, _sites(study, list(setting)), evidence, change, trial.speedup)


def _sites(study: Study, knobs: Sequence[TileSize]) -> list[Site]:
    recipe, sites = study.tiled.recipe, [site for knob in knobs for site in knob.reshaped]
    if not recipe:
        return sites
    declared = [recipe.parameters[knob.name] for knob in knobs if knob.name and knob.name in recipe.parameters]
    return [*declared, *sites, *filter(None, [recipe.launched_at])]
