"""Runs a launch's blocks on groups of cores. When a block finishes, its group starts the next one."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiletick.sim.engine.core import Core, Process
from tiletick.sim.engine.executor import Executable
from tiletick.sim.engine.links import Link
from tiletick.sim.engine.recorder import ThreadLog
from tiletick.sim.engine.sampler import ChooseSampler, Sampler, declare_extrapolated
from tiletick.sim.engine.sync import Rendezvous, Semaphore
from tiletick.sim.engine.thread import Run, Thread
from tiletick.sim.garbage import rare_collections
from tiletick.sim.io.limits import BLOCKS
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View
from tiletick.sim.memory.contents import Memory
from tiletick.sim.timeline.record import LinkLoad, Timeline

NO_VALUES = "values were not computed, so undefined bytes were not tracked; `check` does both"


class CoreSlot(NamedTuple):
    """A core, with its own memories by space."""

    core: Core
    memories: Mapping[MemoryId, Memory]


class Group(NamedTuple):
    """The cores that run one block together: a seat for each copy of each stream, in that order."""

    seats: Sequence[CoreSlot]
    start: int = 0
    """When it gets its first block."""


class Grid:
    """Threads are numbered in the order that their blocks start, and within a block as the seats of a group are."""

    def __init__(
        self,
        run: Run,
        executables: Sequence[Executable],
        choose_sampler: ChooseSampler | None = None,
        *,
        blocks: Sequence[int] | None = None,
        apart: bool = False,
    ) -> None:
        """With `choose_sampler`, a sample of the launch may be timed.

        `blocks` are the only ones to time, as when the groups stand for a part of the machine. With `apart`, a run with
        values is sampled too, and the other blocks are then run untimed: no thread may wait for another.
        """
        launch = run.launch
        require_blocks(launch.folding.programs if launch.folding else launch.blocks)
        self._run = run
        self._executables = executables
        self._places = [(n, copy) for n, stream in enumerate(launch.kernel.streams) for copy in range(stream.copies)]
        self._globals = {buffer.allocation.memory: buffer.memory for buffer in launch.buffers}
        if launch.only_block is not None:
            blocks = [launch.only_block]
        self._blocks = range(launch.blocks) if blocks is None else blocks
        self._completes = apart and run.values
        run.values = run.values or any(executable.needs_values for executable in executables)
        allowed = blocks is None and not run.settings.exact and (apart or not run.values)
        self._choose_sampler = choose_sampler if allowed else None
        if run.settings.only is not None:
            self._keep_only(run.settings.only)
        self._started = 0
        self._sampler = Sampler()
        self.error = 0.0
        """After a run: the standard error of its cycles, as a fraction."""

    def simulate(
        self, groups: Sequence[Group], links: Sequence[Link], *, block_cycles: int, launch_us: float
    ) -> Timeline:
        """`block_cycles` is the scalar work with which every thread begins."""
        run = self._run
        self._expect(len(self._blocks))
        if self._choose_sampler:
            self._sampler = self._choose_sampler(run, len(groups))
        for group in groups[1:]:
            for seat, first in zip(group.seats, groups[0].seats):
                for name, memory in seat.memories.items():
                    memory.learn_with(first.memories[name])
        for group in groups:
            run.env.process(self._serve(group, block_cycles))
        with np.errstate(all="ignore"), rare_collections():
            run.env.run()
            if self._completes:
                self._run_untimed()
        for group in groups:
            for seat in group.seats:
                seat.core.record_deadlock()
        while self._next_block() is not None:
            pass  # those that a deadlock kept from starting
        return self._timeline(links, block_cycles, launch_us)

    def _keep_only(self, programs: Sequence[int]) -> None:
        """Program `n` is wave `n // blocks` of block `n % blocks`."""
        waves = defaultdict(list)
        for program in programs:
            wave, block = divmod(program, self._run.launch.blocks)
            waves[block].append(wave)
        self._blocks = sorted(waves)
        self._run.waves = lambda thread, trips: (wave for wave in waves[thread.block] if wave < trips)

    def _serve(self, group: Group, block_cycles: int) -> Process:
        env, logs = self._run.env, self._run.recorder.threads
        now = group.start
        while (block := self._next_block()) is not None:
            first, began = len(logs) - len(self._places), now
            runs = []
            for position, seat in enumerate(group.seats):
                thread = self._thread(first + position, seat)
                thread.scalar_cycles = block_cycles
                stream = self._executables[self._places[position][0]].stream(thread, self._run.launch.arguments)
                if not (first or thread.copy):
                    stream = self._sampler.watch(thread, stream)
                runs.append(seat.core.dispatch(thread, stream, now))
            if len(runs) == 1:
                now = yield from runs[0]
            else:
                processes = [env.process(dispatcher) for dispatcher in runs]
                yield env.all_of(processes)
                now = max(process.value or 0 for process in processes)
            yield env.timeout(max(now - env.now, 0))
            if chosen := self._sampler.note_end(block, now - began, self._started):
                self._blocks = chosen
                self._expect(len(chosen))

    def _expect(self, blocks: int) -> None:
        self._run.recorder.expected_threads = self._run.recorder.sure_threads = blocks * len(self._places)

    def _run_untimed(self) -> None:
        run, iterations = self._run, self._run.recorder.iterations
        timed, recorded = {log.block for log in run.recorder.threads}, len(iterations)
        for block in (block for block in range(run.launch.blocks) if block not in timed):
            for stream, copy in self._places:
                thread = Thread(run, -1, block, copy, run.launch.kernel.streams[stream].copies, self._globals)
                for _ in self._executables[stream].stream(thread, run.launch.arguments):
                    thread.drop_batch()
                del iterations[recorded:]

    def _next_block(self) -> int | None:
        if self._started == len(self._blocks):
            return None
        block = self._blocks[self._started]
        self._started += 1
        self._run.recorder.threads += [ThreadLog(block, *place) for place in self._places]
        return block

    def _thread(self, index: int, seat: CoreSlot) -> Thread:
        run, log = self._run, self._run.recorder.threads[index]
        copies = run.launch.kernel.streams[log.stream].copies
        thread = Thread(run, index, log.block, log.copy, copies, {**self._globals, **seat.memories})
        if run.values:
            for memory in seat.memories.values():
                memory.forget()
            for argument in run.launch.arguments:
                if isinstance(argument, View) and argument.space != GLOBAL and argument.space in seat.memories:
                    seat.memories[argument.space].write(argument, 0)
        return thread

    def _timeline(self, links: Sequence[Link], block_cycles: int, launch_us: float) -> Timeline:
        run, kernel = self._run, self._run.launch.kernel
        for primitive in (*run.shared.values(), *run.primitives):
            if isinstance(primitive, Semaphore):
                run.recorder.leftover(primitive, primitive.owner)
            elif isinstance(primitive, Rendezvous):
                run.recorder.unmet(row for unfinished in primitive.rounds for row in unfinished.rows)
        ran, not_run = (set().union(*(e.sites(ran) for e in self._executables)) for ran in (True, False))
        unchecked = list(run.unchecked)
        if not run.values:
            unchecked.append(NO_VALUES)
        timeline = run.recorder.finish(
            kernel.name,
            launch_us,
            streams=[stream.core for stream in kernel.streams],
            links=[LinkLoad(link.name, link.rate, link.carried) for link in links],
            sources=dict(kernel.sources),
            observed=[*map(replace, kernel.notes), *run.observed.values(), *run.undefined.findings(run.launch.buffers)],
            unreached=sorted(not_run - ran),
            unchecked=unchecked,
            printed=run.printed,
            block_cycles=block_cycles,
            folding=run.launch.folding,
        )
        self._extrapolate(timeline)
        return timeline

    def _extrapolate(self, timeline: Timeline) -> None:
        run, rest = self._run, "simulated, and the time of the others is extrapolated"
        if len(self._blocks) < run.launch.blocks and run.launch.only_block is None:
            timed = f"{len(self._blocks)} of {run.launch.blocks} blocks were"
            values = " (their values are computed)" if self._completes else ""
            declare_extrapolated(timeline, f"{timeline.name}: {timed} {rest}{values}")
        if iterations := self._sampler.timed_iterations:
            declare_extrapolated(timeline, f"{timeline.name}: {iterations} {rest}")
        if all(log.end >= 0 for log in run.recorder.threads):
            skipped, self.error = self._sampler.estimate(timeline)
            timeline.add_skipped(max(round(skipped), 0))


def require_blocks(blocks: int) -> None:
    if blocks > BLOCKS.value:
        raise InputError(BLOCKS.refusal(f"a grid of {blocks:,}"))
