"""What checks, advice and exporters read: a timeline's instructions one by one, rather than as columns."""

from collections.abc import Iterator
from typing import NamedTuple

from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Mode
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.timeline.findings import Label
from tiletick.sim.timeline.record import Timeline


class Row(NamedTuple):
    """One instruction that ran. Times are cycles."""

    number: int
    name: str
    kind: str
    """work, set, wait, barrier or drain."""
    site: Site
    block: int
    core: str
    pipe: str
    start: int
    end: int
    reads: dict[str, int]
    """Bytes, by memory space."""
    writes: dict[str, int]

    def label(self, text: str = "") -> Label:
        """Points a finding at its line, and at its bar in the viewer."""
        return Label(self.site, text, self.number)


def rows(timeline: Timeline) -> Iterator[Row]:
    """Each block's code on each core in turn, in program order."""
    table, accesses = timeline.rows, timeline.accesses
    blocks, cores = timeline.threads.block.tolist(), timeline.threads.core.tolist()
    sizes = [pattern.nbytes for pattern in timeline.patterns]
    touches = zip(*(column.tolist() for column in (accesses.row, accesses.mode, accesses.allocation, accesses.pattern)))
    touch = next(touches, None)
    columns = (table.form, table.kind, table.thread, table.pipe, table.start, table.end)
    for number, (form, kind, thread, pipe, start, end) in enumerate(zip(*(column.tolist() for column in columns))):
        reads: dict[str, int] = {}
        writes: dict[str, int] = {}
        while touch and touch[0] == number:
            _, mode, allocation, pattern = touch
            if mode != Mode.SCRATCH:
                totals, space = reads if mode == Mode.READ else writes, timeline.allocations[allocation].space
                totals[space] = totals.get(space, 0) + sizes[pattern]
            touch = next(touches, None)
        name, site = timeline.forms[form][:2]
        place = blocks[thread], timeline.cores[cores[thread]], timeline.hardware.pipes[pipe].name
        yield Row(number, name, Kind(kind).name.lower(), site, *place, start, end, reads, writes)
