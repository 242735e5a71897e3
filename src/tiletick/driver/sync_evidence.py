"""What the checks know of a timeline's sync, for a command that edits sync."""

from functools import cached_property

import numpy as np

from tiletick.driver.verdicts import unjudged_buffers
from tiletick.sim.dtypes import Array
from tiletick.sim.protocols import Scalars
from tiletick.sim.timeline.findings import Finding
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.checks.deadlocks import find_deadlocks
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.flags import find_flag_misuse
from tiletick.traces.checks.order import HappensBefore
from tiletick.traces.checks.races import racing_pairs


class RunEvidence(Evidence):
    """Implements `SyncEvidence`."""

    def __init__(self, timeline: Timeline, scalars: Scalars) -> None:
        super().__init__(timeline)
        self._unjudged = unjudged_buffers(scalars, timeline)

    @property
    def dependent(self) -> tuple[Array, Array]:
        return self.dependences.first, self.dependences.second

    @cached_property
    def racing(self) -> tuple[Array, Array]:
        first, second = racing_pairs(self)
        judged = np.array([allocation.name not in self._unjudged for allocation in self.timeline.allocations], bool)
        kept = judged[self.accesses.allocation[first]]
        return first[kept], second[kept]

    @cached_property
    def faults(self) -> list[Finding]:
        return [*find_deadlocks(self), *find_flag_misuse(self, explained=())]

    def unordered_without(self, rows: Array) -> Array:
        earlier, later = (self.accesses.row[side] for side in self.dependent)
        return ~HappensBefore(self.graph.without(rows)).before(earlier, later)
