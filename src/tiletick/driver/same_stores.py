"""Finds out whether a launch's racing stores write the same bytes whatever the data, and notes that in its timeline.

The checks read only a timeline, and the answer needs the program. So it is found just after the launch has run.
"""

from contextlib import suppress
from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.layout import View
from tiletick.sim.protocols import Target
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.checks.same_stores import buffers_with_racing_stores
from tiletick.traces.checks.twin_stores import may_have_twins


@dataclass
class _Shown:
    agrees: dict[str, bool] = field(default_factory=dict)
    """By the name of each buffer that has been looked at."""
    twins: list[Site] | None = None
    """None until they have been looked for."""


_SHOWN: WeakKeyDictionary[Launch, _Shown] = WeakKeyDictionary()
"""A sampled launch is asked about once for each part of it that is simulated."""


def note_same_stores(
    timeline: Timeline, source: Launch | TileLaunch, launch: Launch, target: Target, settings: Settings
) -> None:
    """`launch` is what ran, and `source` what it was lowered from, or the same again."""
    names = buffers_with_racing_stores(timeline)
    twins = source is launch and may_have_twins(timeline)
    if not (names or twins):
        return
    shown = _SHOWN.setdefault(launch, _Shown())
    if not names <= shown.agrees.keys() or (twins and shown.twins is None):
        _number(shown, names, source, target, settings, twins=twins)
    timeline.same_stores = sorted(name for name, same in shown.agrees.items() if same)
    timeline.twin_stores = shown.twins or []


def _number(
    shown: _Shown, names: set[str], launch: Launch | TileLaunch, target: Target, settings: Settings, *, twins: bool
) -> None:
    from tiletick.sim.numbering import machine, tiles

    allocations = [buffer.allocation for buffer in launch.buffers]
    allocations += [argument.allocation for argument in launch.arguments if isinstance(argument, View)]
    memories = {name: {each.memory for each in allocations if each.name == name} for name in names}
    wanted = set().union(*memories.values())
    if isinstance(launch, TileLaunch):
        agreeing = tiles.agreeing_memories(launch, wanted)
    else:
        agreeing = set()
        # The source is quicker, and can be followed further. It speaks for the kernel if one core runs each program.
        if wanted and launch.source and sum(stream.copies for stream in launch.kernel.streams) == 1:
            with suppress(InputError):
                if written := launch.source():
                    agreeing = tiles.agreeing_memories(written, wanted)
        if twins or agreeing < wanted:
            compiled = machine.agreement(launch, wanted, target, settings, twins=twins)
            agreeing |= compiled.memories
            if twins:
                shown.twins = compiled.twins
    shown.agrees.update({name: bool(own) and own <= agreeing for name, own in memories.items()})
