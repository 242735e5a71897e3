"""Point 3: a grid far from the number of cores, and loops whose transfers do not overlap their compute."""

from collections.abc import Iterator
from itertools import product
from math import prod

import numpy as np

from tiletick.hw.ascend.advice.merging import MERGED_BYTES, ROWS
from tiletick.sim.advice.evidence import ELEMENT_BYTES
from tiletick.sim.advice.size_search import SizeSearch
from tiletick.sim.advice.study import Study, Trial
from tiletick.sim.advice.wording import lines, named
from tiletick.sim.io.source import Site
from tiletick.sim.io.text import counted
from tiletick.sim.ir.control import ForOp
from tiletick.sim.tile.memory_ops import Atomic, Load, Store
from tiletick.sim.tile.program_ops import NumPrograms
from tiletick.sim.tile.rewriting.grids import dealt_out, grid_queries, looped
from tiletick.sim.tile.rewriting.structure import address_of
from tiletick.sim.tile.rewriting.widening import widened
from tiletick.sim.tile.value_ops import Dot
from tiletick.sim.timeline.advice import Advice

_FAR = 2
"""How many times more or fewer programs than cores are worth a word."""
_WORTH_MORE_WORK = 1.2
"""Below this, a change that takes more rewriting is not worth it, or loses its gain in combining partial results."""
_MULTIBUFFER_SWITCHES = (("multibuffer", False, True), ("num_stages", 1, 2))
"""Each launch option that turns multi-buffering off, with its values for off and for on."""


def _grid_sites(study: Study) -> list[Site]:
    if not study.is_tiled:
        return [study.timeline.form(0).site, *(traffic.site for traffic in study.evidence.traffic)]
    recipe, structure = study.tiled.recipe, study.structure
    sites = [op.site for op in grid_queries(structure)]
    if recipe:
        sites += [*list(recipe.parameters.values())[:1], *filter(None, [recipe.launched_at])]
    return sites or [structure.ops[0].site]


def too_many_programs(study: Study) -> Iterator[Advice]:
    blocks, cores = study.evidence.blocks, study.evidence.concurrent_blocks
    if blocks <= _FAR * cores:
        return
    if study.timeline.folding:
        # The compiler has made the loop already. What is left to gain is in longer transfers and instructions.
        if study.is_tiled and (rows := _rows_in_a_tile(study)) and rows[1].speedup > _WORTH_MORE_WORK:
            evidence = f"Each of {blocks:,} programs has one short row, so its transfers and instructions are short."
            yield _take_rows(study, evidence, *rows)
        return
    evidence = (
        f"{blocks:,} programs queue for {cores} cores. Each pays {study.timeline.block_cycles:,} cycles to start, "
        "and overlaps nothing with the one before."
    )
    if not study.is_tiled:
        change = f"Launch {cores} blocks, each with a loop. The bound is that of the busiest pipe never waiting."
        speedup = study.speedup_at(study.evidence.busiest_pipe_cycles)
        yield Advice(3, _grid_sites(study), evidence, change, speedup, bound=True)
        return
    if study.structure.find(Atomic):
        evidence += " The compiler does not fold the grid of a kernel with atomics."
    if trial := study.best(looped(study.tiled, cores)):
        change = f"Launch {cores} programs, and loop in each: `for i in range(tl.program_id(0), {blocks}, {cores})`."
        if trial.launch.options != study.tiled.options and study.structure.written & study.structure.read:
            change += " Pass `inter_no_alias=True`, since it works in place."
        yield Advice(3, _grid_sites(study), evidence, change, trial.speedup)
    if (rows := _rows_in_a_tile(study)) and rows[1].speedup > (trial.speedup if trial else 1) * _WORTH_MORE_WORK:
        yield _take_rows(study, evidence, *rows)


def _take_rows(study: Study, evidence: str, rows: int, trial: Trial) -> Advice:
    cores = study.evidence.concurrent_blocks
    change = f"Launch {cores} programs, and have each take the work of {rows} at a time, as rows of one tile."
    return Advice(None, _grid_sites(study), evidence, change, trial.speedup, topic=ROWS)


def _rows_in_a_tile(study: Study) -> tuple[int, Trial] | None:
    """For programs of one short row each. Where a tile size would do the same, that is point 13."""
    evidence = study.evidence
    longest = max((int(traffic.size.max()) for traffic in evidence.traffic), default=0)
    rows = min(evidence.blocks // evidence.concurrent_blocks, MERGED_BYTES // longest) if longest > ELEMENT_BYTES else 0
    if rows < 2 or study.structure.find(Dot):
        return None
    if any(knob.axis is not None and knob.value > 1 for knob in study.shared(SizeSearch).knobs):
        return None
    merged = looped(study.tiled, evidence.concurrent_blocks, adjacent=True)
    for count in (count for count in (rows, rows // 4) if count > 1):
        if trial := study.best(widened(merged, merged.program.body.entry.ops[-1:], count)):
            return count, trial
    return None


def too_few_programs(study: Study) -> Iterator[Advice]:
    blocks, cores, trips = study.evidence.blocks, study.evidence.concurrent_blocks, study.evidence.trips
    if blocks * _FAR > cores:
        return
    evidence = f"A grid of {counted(blocks, 'program')} leaves {cores - blocks} of {cores} cores idle."
    sites, ways = _grid_sites(study), cores // blocks
    if not study.is_tiled:
        yield from _perfect_split(study, evidence, ways)
        return
    structure, grid = study.structure, study.tiled.grid
    loops = [op for op in structure.find(ForOp) if not structure.loops_around(op) and trips[op.site] > 1]
    loop = max(loops, key=lambda op: study.evidence.rows_within({op.site}).sum(), default=None)
    changes = {}
    axes = {op.axis for op in structure.find(NumPrograms)}
    # A kernel that assumes that its work divides evenly may still take a power of two.
    for axis, factor in product(axes, {ways, 1 << ways.bit_length() - 1}):
        wider = [size * (factor if number == axis else 1) for number, size in enumerate(grid)]
        changes[study.changed(grid=tuple(wider))] = f"Launch {prod(wider)} programs."
    split = dealt_out(study.tiled, loop, min(ways, trips[loop.site])) if loop and grid[2] == 1 else None
    # Stores whose addresses are loaded could collide on other data, so their loop is not shared out.
    stores = [op for op in structure.accesses if isinstance(op, Store)]
    scatters = structure.feeding((value for op in stores for value in address_of(op)), Load)
    if loop and split and not changes and not scatters:
        changes[split] = f"Share the iterations of the loop on line {loop.site.line} among {prod(split.grid)} programs."
    sites += [loop.site] if loop else []
    if trial := study.best(*changes):
        yield Advice(3, sites, evidence, changes[trial.launch], trial.speedup)
    elif (smaller := study.shared(SizeSearch).best_with_more_programs()) is not None:
        trial, settings = smaller
        yield Advice(3, sites, evidence, f"Set {settings}, on a grid of {prod(trial.launch.grid)}.", trial.speedup)
    elif loop and loop.results and (trial := study.attempt(split)) and trial.speedup >= _WORTH_MORE_WORK:
        step = "start each where its share begins"
        if any(structure.users[result] for result in loop.results):
            step = "combine their partial results by atomics or a second kernel"
        change = (
            f"Share the loop on line {loop.site.line} among {prod(trial.launch.grid)} programs, and {step}. "
            "The bound leaves that step out."
        )
        yield Advice(3, sites, evidence, change, trial.speedup, bound=True)


def _perfect_split(study: Study, evidence: str, ways: int) -> Iterator[Advice]:
    trips, start = study.evidence.trips, study.timeline.block_cycles
    if loops := [site for site, count in trips.items() if count > 1]:
        shared = start + (study.timeline.total_cycles - start) / min(ways, prod(trips[site] for site in loops))
        speedup = study.speedup_at(max(shared, study.evidence.first_result_cycle))
        change = f"Share the loop on {lines(loops)} among more blocks. The bound is that of a perfect split."
        yield Advice(3, loops, evidence, change, speedup, bound=True)


def single_buffers(study: Study) -> Iterator[Advice]:
    trips = study.evidence.trips
    waves = study.evidence.blocks / study.evidence.concurrent_blocks if study.timeline.folding else 1
    single = [
        traffic
        for traffic in study.evidence.traffic
        if traffic.reads and traffic.near and max([waves, *map(trips.__getitem__, traffic.loops)]) > 2
        if np.ptp(traffic.near_address) < traffic.size.max()
    ]
    if not single:
        return
    sites = [*(traffic.site for traffic in single), *(loop for traffic in single for loop in traffic.loops[-1:])]
    evidence = (
        f"Each {'iteration' if single[0].loops else 'program'} loads {named(traffic.buffer for traffic in single)} "
        "into the same bytes, so a load waits until the last tile has been used."
    )
    if not study.is_tiled:
        needed = sum(int(traffic.size.max()) for traffic in single if traffic.near == single[0].near)
        used = max(
            each.address + (each.size or 0) for each in study.timeline.allocations if each.space == single[0].near
        )
        if used + needed <= study.evidence.capacity(single[0].near):
            change = "Give each buffer two slots, used in turn. The bound is that of the busiest pipe never waiting."
            yield Advice(3, sites, evidence, change, study.speedup_at(study.evidence.busiest_pipe_cycles), bound=True)
        return
    options = study.tiled.options
    changes = {name: on for name, off, on in _MULTIBUFFER_SWITCHES if options.get(name) == off}
    if changes and (trial := study.best(study.changed(None, None, **changes))):
        change = f"Launch with {named(f'{name}={value}' for name, value in changes.items())}."
        yield Advice(3, [*sites, *_grid_sites(study)], evidence, change, trial.speedup)
