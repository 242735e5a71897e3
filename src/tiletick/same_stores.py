"""Finds out whether a launch's racing stores write the same bytes whatever the data, and notes that in its timeline.

The checks read only a timeline, and the answer needs the program. So it is found just after the launch has run.
"""

from contextlib import suppress
from weakref import WeakKeyDictionary

from tiletick.sim.launch import Launch
from tiletick.sim.layout import View
from tiletick.sim.protocols import Settings, Target
from tiletick.sim.source import InputError
from tiletick.sim.tiles.program import TileLaunch
from tiletick.sim.timeline import Timeline
from tiletick.traces.checks.same_stores import buffers_with_racing_stores

_AGREES: WeakKeyDictionary[Launch, dict[str, bool]] = WeakKeyDictionary()
"""By the names of each launch's buffers. A sampled launch is asked about once for each part that is simulated."""


def note_same_stores(
    timeline: Timeline, source: Launch | TileLaunch, launch: Launch, target: Target, settings: Settings
) -> None:
    """`launch` is what ran, and `source` what it was lowered from, or the same again."""
    if not (names := buffers_with_racing_stores(timeline)):
        return
    agrees = _AGREES.setdefault(launch, {})
    if new := names - agrees.keys():
        agrees.update(_numbered(new, source, launch, target, settings))
    timeline.same_stores = sorted(name for name, same in agrees.items() if same)


def _numbered(
    names: set[str], source: Launch | TileLaunch, launch: Launch, target: Target, settings: Settings
) -> dict[str, bool]:
    from tiletick.sim.numbering import machine, tiles

    allocations = [buffer.allocation for buffer in source.buffers]
    allocations += [argument.allocation for argument in source.arguments if isinstance(argument, View)]
    memories = {name: {each.memory for each in allocations if each.name == name} for name in names}
    wanted = set().union(*memories.values())
    if isinstance(source, TileLaunch):
        agreeing = tiles.agreeing_memories(source, wanted)
    else:
        agreeing = machine.agreeing_memories(launch, wanted, target, settings)
        # The source can be followed further. It speaks for the compiled kernel if one core runs each of its programs.
        if agreeing < wanted and launch.source and sum(stream.copies for stream in launch.kernel.streams) == 1:
            with suppress(InputError):
                if written := launch.source():
                    agreeing |= tiles.agreeing_memories(written, wanted)
    return {name: bool(own) and own <= agreeing for name, own in memories.items()}
