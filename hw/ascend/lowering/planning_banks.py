"""Where in UB the operands of a vector op do not fight for banks.

Two sources conflict when they walk the same bank groups in step, so they belong half a period apart. Together they
then cover every group, and the result belongs in another stretch of addresses.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from tiletick.hw.ascend.a2.isa.operands import BLOCK
from tiletick.hw.ascend.lowering.points_to import MemoryObject, PointsTo
from tiletick.hw.ascend.ops import AscendOp
from tiletick.sim.machine.figures import Figures
from tiletick.sim.sizes import round_up

_WORTH_BYTES = 2048
"""On less, a conflict costs a few cycles."""


class BankPlan:
    def __init__(self, lanewise: Sequence[AscendOp], points_to: PointsTo, figures: Figures) -> None:
        self.period = int(figures["ub.bank_groups"]) * BLOCK
        self._stretch, self._capacity = int(figures["ub.bank_stretch"]), int(figures["capacity.UB"])
        self._read_with: dict[MemoryObject, list[MemoryObject]] = defaultdict(list)
        self._written_with: dict[MemoryObject, list[MemoryObject]] = defaultdict(list)
        for op in lanewise:
            sources, results = (
                [s for value in op.group(role) for s in points_to.of(value)[:1] if s.size >= _WORTH_BYTES]
                for role in ("src", "dst")
            )
            if len(set(sources[-2:])) == 2:
                for source, other in (sources[-2:], sources[-2:][::-1]):
                    self._read_with[source].append(other)
                    for result in results:
                        self._written_with[source].append(result)
                        self._written_with[result].append(source)

    def matters(self, objects: Sequence[MemoryObject]) -> bool:
        return any(memory in self._read_with or memory in self._written_with for memory in objects)

    def starts(self, floor: int) -> list[int]:
        stretches = range(0, self._capacity, self._stretch)
        return [
            round_up(max(start, floor), self.period) + shift for start in stretches for shift in (0, self.period // 2)
        ]

    def conflicts(self, objects: Sequence[MemoryObject], address: int, placed: Mapping[MemoryObject, int]) -> int:
        count = 0
        for memory in objects:
            for other in self._read_with.get(memory, ()):
                count += 3 * (other in placed and (placed[other] - address) % self.period != self.period // 2)
            for other in self._written_with.get(memory, ()):
                count += other in placed and placed[other] // self._stretch == address // self._stretch
        return count
