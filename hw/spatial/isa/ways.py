"""Which writes to other cores a signal follows: those that went its own way, on one network to the same cores."""

from collections.abc import Hashable

from tiletick.sim.machine.instruction import Cost, Instruction, Kind

Way = tuple[str, tuple[int, ...]]
"""A network, and the blocks that receive."""


class Ways:
    """One stream's writes since its last `write_barrier`."""

    def __init__(self) -> None:
        self.unsignalled: dict[Way, dict[Hashable, Instruction]] = {}
        """For each way that it has written, the writes that no signal has followed yet."""

    def note(self, way: Way, touched: Hashable, write: Instruction) -> None:
        """`touched` is equal for writes with the same accesses, of which the latest is kept."""
        self.unsignalled.setdefault(way, {})[touched] = write

    def overtaken_by(self, way: Way) -> list[Instruction]:
        """What to issue behind a signal that goes this way.

        To the checks, a set follows all earlier work of its pipe. So the writes that went other ways are recorded
        once more behind it, at no cost: they may still be on their way.
        """
        self.unsignalled[way].clear()
        if not any(self.unsignalled.values()):
            return []
        writes = [write for others in self.unsignalled.values() for write in others.values()]
        free = Cost(scalar=0)
        again = [Instruction(write.name, write.site, write.pipe, free, write.accesses, hidden=True) for write in writes]
        return [Instruction("in flight", writes[0].site, writes[0].pipe, free, kind=Kind.BARRIER, hidden=True), *again]
