"""Runs a launch's blocks on groups of cores. A group that falls free takes the next block."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from tiletick.sim.engine import Core, Process
from tiletick.sim.executor import Executable
from tiletick.sim.layout import GLOBAL, View
from tiletick.sim.links import Link
from tiletick.sim.memory import Memory
from tiletick.sim.recorder import ThreadLog
from tiletick.sim.source import InputError
from tiletick.sim.sync import Rendezvous, Semaphore
from tiletick.sim.thread import Run, Thread
from tiletick.sim.timeline import LinkLoad, Timeline


class Seat(NamedTuple):
    """A core, with its own memories by space."""

    core: Core
    memories: Mapping[str, Memory]


class Group(NamedTuple):
    """The cores that run one block together: a seat for each copy of each stream, in that order."""

    seats: Sequence[Seat]
    start: int = 0
    """When it gets its first block."""


class Grid:
    """Threads are numbered by block, and within a block as the seats of a group are."""

    def __init__(self, run: Run, executables: Sequence[Executable]) -> None:
        launch, limit = run.launch, run.settings.max_blocks
        if launch.blocks > limit:
            raise InputError(f"a grid of {launch.blocks} blocks is past the limit of {limit}; raise --max-blocks")
        self._run = run
        self._executables = executables
        self._places = [(n, copy) for n, stream in enumerate(launch.kernel.streams) for copy in range(stream.copies)]
        self._globals = {buffer.allocation.memory: buffer.memory for buffer in launch.buffers}
        run.values = run.values or any(executable.needs_values for executable in executables)
        run.recorder.threads += [ThreadLog(block, *place) for block in range(launch.blocks) for place in self._places]

    def simulate(
        self, groups: Sequence[Group], links: Sequence[Link], *, block_cycles: int, launch_us: float
    ) -> Timeline:
        """`block_cycles` is the scalar work with which every thread begins."""
        run = self._run
        blocks = iter(range(len(groups), run.launch.blocks))
        for first, group in enumerate(groups):
            run.env.process(self._serve(group, first, blocks, block_cycles))
        with np.errstate(all="ignore"):
            run.env.run()
        for group in groups:
            for seat in group.seats:
                seat.core.record_deadlock()
        return self._timeline(links, launch_us)

    def _serve(self, group: Group, first: int, blocks: Iterator[int], block_cycles: int) -> Process:
        env = self._run.env
        now = group.start
        block: int | None = first
        while block is not None:
            runs = []
            for position, seat in enumerate(group.seats):
                thread = self._thread(block, position, seat)
                thread.scalar_cycles = block_cycles
                stream = self._executables[self._places[position][0]].stream(thread, self._run.launch.arguments)
                runs.append(seat.core.dispatch(thread, stream, now))
            if len(runs) == 1:
                now = yield from runs[0]
            else:
                processes = [env.process(dispatcher) for dispatcher in runs]
                yield env.all_of(processes)
                now = max(process.value or 0 for process in processes)
            yield env.timeout(max(now - env.now, 0))
            block = next(blocks, None)

    def _thread(self, block: int, position: int, seat: Seat) -> Thread:
        run = self._run
        stream, copy = self._places[position]
        copies = run.launch.kernel.streams[stream].copies
        index = block * len(self._places) + position
        thread = Thread(run, index, block, copy, copies, {**self._globals, **seat.memories})
        if run.values:
            for memory in seat.memories.values():
                memory.forget()
            for argument in run.launch.arguments:
                if isinstance(argument, View) and argument.space != GLOBAL and argument.space in seat.memories:
                    seat.memories[argument.space].write(argument, 0)
        return thread

    def _timeline(self, links: Sequence[Link], launch_us: float) -> Timeline:
        run, kernel = self._run, self._run.launch.kernel
        for primitive in run.shared.values():
            if isinstance(primitive, Semaphore):
                run.recorder.leftover(primitive, primitive.owner)
            elif isinstance(primitive, Rendezvous):
                run.recorder.unmet(row for unfinished in primitive.rounds for row in unfinished.rows)
        ran, not_run = (set().union(*(e.sites(ran) for e in self._executables)) for ran in (True, False))
        unchecked = list(run.unchecked)
        if not run.values:
            unchecked.append("values were not computed, so undefined bytes were not tracked; --exact computes them")
        return run.recorder.finish(
            kernel.name,
            launch_us,
            streams=[stream.core for stream in kernel.streams],
            links=[LinkLoad(link.name, link.rate, link.carried) for link in links],
            sources=dict(kernel.sources),
            observed=[*run.observed.values(), *run.undefined.findings(run.launch.buffers)],
            unreached=sorted(not_run - ran),
            unchecked=unchecked,
            printed=run.printed,
        )
