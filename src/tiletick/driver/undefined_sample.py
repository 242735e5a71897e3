"""Tracks undefined bytes for a run that was too large for values, by running a few of its programs again with them.

Where undefined bytes go does not depend on the data, so those programs run on buffers of zeros.
"""

from dataclasses import replace

import numpy as np

from tiletick.sim.columns import distinct
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError
from tiletick.sim.io.text import counted
from tiletick.sim.ir.program import Op
from tiletick.sim.numbering.numbers import of_values
from tiletick.sim.protocols import Target
from tiletick.sim.tile.memory_ops import Alloc, LoadHints
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import State, Timeline

_UNTRACKED = "values were not computed, so undefined bytes were not tracked"
_MOST_PROGRAMS = 8


def track_undefined(
    timeline: Timeline, source: Launch | TileLaunch, launch: Launch, target: Target, settings: Settings
) -> None:
    """`launch` is what ran, and `source` what it was lowered from, or the same again."""
    caveats = [text for text in timeline.unchecked if text.startswith(_UNTRACKED)]
    if not (caveats and len(timeline) and timeline.is_viable):
        return
    if isinstance(source, TileLaunch) and not any(map(_leaves_lanes_undefined, source.program.body.walk())):
        return
    programs = _one_of_each_kind(timeline, launch)
    limit = min(settings.max_instructions, 2 * settings.sample_instructions)
    again = replace(settings, values=True, exact=True, only=programs, max_instructions=limit, progress=None)
    try:
        tracked = target.simulate(replace(launch, buffers=[buffer.blank() for buffer in launch.buffers]), again)
    except InputError:
        return  # they or their buffers are too large, and the caveat stands
    if (tracked.rows.state != State.DONE).any():
        return  # they wait for programs that were left out
    timeline.observed += [finding for finding in tracked.observed if finding.kind == "uninitialised"]
    timeline.unchecked[timeline.unchecked.index(caveats[0])] = (
        f"values were not computed, and undefined bytes were tracked in only {counted(len(programs), 'program')} of "
        f"{timeline.name}; `check` does both for all"
    )


def _leaves_lanes_undefined(op: Op) -> bool:
    return isinstance(op, Alloc) or (isinstance(op, LoadHints) and op.unpadded)


def _one_of_each_kind(timeline: Timeline, launch: Launch) -> list[int]:
    """The first, the last, and others whose accesses differ in shape, as those of a ragged edge do."""
    accesses, folding = timeline.accesses, timeline.folding
    blocks = timeline.threads.block[timeline.rows.thread[accesses.row]]
    waves = timeline.waves()[accesses.row] if folding else np.zeros_like(blocks)
    firsts, program = distinct(waves, blocks)
    shapes = timeline.rows.form[accesses.row].astype(np.int64) * len(timeline.patterns) + accesses.pattern
    kinds = np.zeros(len(firsts), np.uint64)
    np.add.at(kinds, program, of_values(shapes))
    examples = firsts[waves[firsts] >= 0][distinct(kinds[waves[firsts] >= 0])[0]][:_MOST_PROGRAMS]
    if not folding:
        return sorted({0, launch.blocks - 1, *blocks[examples].tolist()})
    found = (folding.program_of(int(blocks[each]), int(waves[each]), launch.blocks) for each in examples)
    return sorted({0, folding.programs - 1, *found})
