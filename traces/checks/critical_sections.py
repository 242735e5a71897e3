"""The stretches of each thread in which it holds a mutex: a lock that threads may get in any order."""

from typing import NamedTuple

import numpy as np

from tiletick.sim.columns import groups
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.recorder import Numbering
from tiletick.sim.machine.instruction import Flag, Kind
from tiletick.sim.timeline.record import State, Timeline


class Sections(NamedTuple):
    """The critical sections of one mutex, as rows in ascending order."""

    flag: Flag
    acquire: Array
    end: Array
    """The release, or the thread's last row if there is none."""
    released: Array

    def around(self, rows: Array) -> Array:
        """The section that each row lies in, or -1."""
        section = np.searchsorted(self.acquire, rows, "right") - 1
        return np.where((section >= 0) & (rows <= self.end[section]), section, -1)

    def exclude(self, one: Array, other: Array) -> Array:
        """For each pair of rows, whether they lie in two of the sections, and so never run at once."""
        first, second = self.around(one), self.around(other)
        return np.asarray((first >= 0) & (second >= 0) & (first != second))


def find_sections(timeline: Timeline) -> list[Sections]:
    families = {rule.family for rule in timeline.hardware.flag_rules if rule.mutex}
    numbers: Numbering[Flag] = Numbering()
    of_form = [numbers[form.flag] if form.flag and form.flag.family in families else -1 for form in timeline.forms]
    if not numbers:
        return []
    rows, flags = timeline.rows, list(numbers)
    mutex = np.array(of_form, np.int32)[rows.form]
    uses = np.flatnonzero((mutex >= 0) & (rows.state == State.DONE))
    found = []
    for members in groups(mutex[uses]):
        own = uses[members]
        places = np.flatnonzero(rows.kind[own] == Kind.WAIT)
        acquire, following = own[places], own[np.minimum(places + 1, len(own) - 1)]
        released = (rows.kind[following] == Kind.SET) & (rows.thread[following] == rows.thread[acquire])
        last_row = np.searchsorted(rows.thread, rows.thread[acquire], "right") - 1
        if len(acquire):
            found.append(Sections(flags[mutex[own[0]]], acquire, np.where(released, following, last_row), released))
    return found
