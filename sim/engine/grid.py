"""Runs a launch's blocks on groups of cores. A group that falls free takes the next block."""

import gc
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiletick.sim.engine.core import Core, Process
from tiletick.sim.engine.executor import Executable
from tiletick.sim.engine.links import Link
from tiletick.sim.engine.recorder import ThreadLog
from tiletick.sim.engine.sync import Rendezvous, Semaphore
from tiletick.sim.engine.thread import Run, Thread
from tiletick.sim.io.limits import BLOCKS
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.control import program_loop
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.memory.contents import Memory
from tiletick.sim.sampling.blocks import BlockSampler
from tiletick.sim.sampling.coverage.selection import chosen_blocks, chosen_waves
from tiletick.sim.sampling.long_loop import LongLoop
from tiletick.sim.sampling.plan import LEAST_WAVES, Estimate, Shortcut
from tiletick.sim.sampling.warm_up import WarmUp
from tiletick.sim.sampling.waves import WaveSampler
from tiletick.sim.timeline.record import LinkLoad, Timeline


class CoreSlot(NamedTuple):
    """A core, with its own memories by space."""

    core: Core
    memories: Mapping[str, Memory]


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
        shortcut: Shortcut | None = None,
        *,
        blocks: Sequence[int] | None = None,
        apart: bool = False,
    ) -> None:
        """With a `shortcut`, a sample of the launch may be timed.

        `blocks` are the only ones to time, as when the groups stand for a part of the machine. With `apart`, a run with
        values is sampled too, and the other blocks are then run untimed: no thread may wait for another.
        """
        launch = run.launch
        require_blocks(launch.folding.programs if launch.folding else launch.blocks)
        self._run = run
        self._executables = executables
        self._places = [(n, copy) for n, stream in enumerate(launch.kernel.streams) for copy in range(stream.copies)]
        self._globals = {buffer.allocation.memory: buffer.memory for buffer in launch.buffers}
        self._blocks = range(launch.blocks) if blocks is None else blocks
        self._completes = apart and run.values
        run.values = run.values or any(executable.needs_values for executable in executables)
        allowed = blocks is None and not run.settings.exact and (apart or not run.values)
        self._shortcut = shortcut if allowed else None
        if (only := run.settings.only) is not None:
            self._blocks, run.waves = chosen_blocks(only, launch.blocks), chosen_waves(only, launch.blocks)
        self._started = 0
        self._settling: WarmUp | None = None
        self._block_sampler: BlockSampler | None = None
        self._wave_sampler: WaveSampler | None = None
        self.error = 0.0
        """After a run: the standard error of its cycles, as a fraction."""

    def simulate(
        self, groups: Sequence[Group], links: Sequence[Link], *, block_cycles: int, launch_us: float
    ) -> Timeline:
        """`block_cycles` is the scalar work with which every thread begins."""
        run = self._run
        self._expect(len(self._blocks))
        if self._shortcut:
            self._prepare_sampling(self._shortcut, len(groups))
        for group in groups:
            run.env.process(self._serve(group, block_cycles))
        with np.errstate(all="ignore"), _rare_collections():
            run.env.run()
            if self._completes:
                self._run_untimed()
        for group in groups:
            for seat in group.seats:
                seat.core.record_deadlock()
        while self._next_block() is not None:
            pass  # those that a deadlock kept from starting
        return self._timeline(links, block_cycles, launch_us)

    def _prepare_sampling(self, shortcut: Shortcut, width: int) -> None:
        """The programs to sample are the blocks, or, if those all run at once, the iterations of their outer loop."""
        run, streams = self._run, self._run.launch.kernel.streams
        settling = WarmUp(run.recorder.hardware, shortcut.crowding)
        if run.launch.folding:
            loops = [loop for stream in streams if (loop := program_loop(stream.body.entry))]
            if len(loops) == len(streams):
                self._wave_sampler = WaveSampler(run, loops, 1, shortcut, settling)
        elif width < len(self._blocks):
            self._block_sampler = BlockSampler(run, width, shortcut, settling)
            run.recorder.sure_threads = min(len(self._blocks), LEAST_WAVES * width) * len(self._places)
        elif len(self._places) == 1 and not (run.values or run.launch.library):
            outer = LongLoop(streams[0].body, {})
            if outer.op and outer.shape:
                self._wave_sampler = WaveSampler(run, [outer.op], outer.shape.period, shortcut, settling)
                run.skips_iterations = True
        if self._wave_sampler:
            run.waves = self._wave_sampler.waves
        if self._wave_sampler or self._block_sampler:
            self._settling = settling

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
                if self._settling and not (first or thread.copy):
                    stream = self._settling.watch(thread, stream)
                runs.append(seat.core.dispatch(thread, stream, now))
            if len(runs) == 1:
                now = yield from runs[0]
            else:
                processes = [env.process(dispatcher) for dispatcher in runs]
                yield env.all_of(processes)
                now = max(process.value or 0 for process in processes)
            yield env.timeout(max(now - env.now, 0))
            if sampler := self._block_sampler:
                sampler.note_end(block, now - began, self._started)
                self._blocks = sampler.blocks
                if sampler.has_chosen:
                    self._expect(len(self._blocks))

    def _expect(self, blocks: int) -> None:
        self._run.recorder.expected_threads = self._run.recorder.sure_threads = blocks * len(self._places)

    def _run_untimed(self) -> None:
        run, iterations = self._run, self._run.recorder.iterations
        timed, recorded = {log.block for log in run.recorder.threads}, len(iterations)
        for block in (block for block in range(run.launch.blocks) if block not in timed):
            for stream, copy in self._places:
                thread = Thread(run, -1, block, copy, run.launch.kernel.streams[stream].copies, self._globals)
                for _ in self._executables[stream].stream(thread, run.launch.arguments):
                    thread.batch.clear()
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
            unchecked.append("values were not computed, so undefined bytes were not tracked; `check` does both")
        timed = len(self._blocks)
        if timed < run.launch.blocks:
            values = " (their values are computed)" if self._completes else ""
            unchecked.append(
                f"{kernel.name}: {timed} of {run.launch.blocks} blocks were simulated, and the "
                f"time of the others is extrapolated{values}; --exact simulates them all"
            )
        waves = self._wave_sampler if self._wave_sampler and self._wave_sampler.timed is not None else None
        if waves and waves.timed is not None:
            programs = f"{waves.timed.sum()} of {waves.programs} programs were"
            what = programs if run.launch.folding else "a sample of its outer loop's iterations was"
            unchecked.append(
                f"{kernel.name}: {what} simulated, and the time of the others is extrapolated; "
                "--exact simulates them all"
            )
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
            exact=timed == run.launch.blocks and not waves,
            block_cycles=block_cycles,
            folding=run.launch.folding,
        )
        finished = all(log.end >= 0 for log in run.recorder.threads)
        sampler = waves or self._block_sampler
        skipped, self.error = sampler.estimate(timeline) if sampler and finished else Estimate()
        timeline.add_skipped(max(round(skipped), 0))
        return timeline


def require_blocks(blocks: int) -> None:
    if blocks > BLOCKS.value:
        raise InputError(BLOCKS.refusal(f"a grid of {blocks:,}"))


@contextmanager
def _rare_collections() -> Iterator[None]:
    """A run makes millions of short-lived objects and almost no cycles, so looking for cycles is wasted time."""
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
