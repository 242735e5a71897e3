"""Runs a launch's blocks on groups of cores. A group that falls free takes the next block."""

import gc
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.engine import Core, Process
from tiletick.sim.executor import Executable
from tiletick.sim.layout import GLOBAL, View
from tiletick.sim.limits import BLOCKS
from tiletick.sim.links import Link
from tiletick.sim.long_loop import extrapolated_end
from tiletick.sim.memory import Memory
from tiletick.sim.recorder import ThreadLog
from tiletick.sim.sampling import (
    LEAST_WAVES,
    Pick,
    is_representative,
    is_uneven,
    sample_after,
    standard_error,
    uneven_cycles,
)
from tiletick.sim.settling import Settling
from tiletick.sim.source import InputError
from tiletick.sim.sync import Rendezvous, Semaphore
from tiletick.sim.thread import Run, Thread
from tiletick.sim.timeline import LinkLoad, Timeline
from tiletick.sim.wave_sampling import WaveSampler
from tiletick.sim.work import work_of_blocks

_DRAINED = 0.01
"""A block that ended on an emptying machine counts only if the sample has no other like it."""
_MOST_ERROR = 0.015
_AFFORDABLE_SAMPLES = 20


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
    """Threads are numbered in the order that their blocks start, and within a block as the seats of a group are."""

    def __init__(
        self,
        run: Run,
        executables: Sequence[Executable],
        fast_forward: Callable[[float], None] | None = None,
        *,
        blocks: Sequence[int] | None = None,
        apart: bool = False,
        crowding: Callable[[], float] = lambda: 0,
    ) -> None:
        """Give `fast_forward` if blocks do not wait for each other, so that a sample of them may be timed.

        It is told, at each gap in the sample, how many times as much work has passed as has been simulated.
        `blocks` are the only ones to time, when the groups stand for a part of the machine. With `apart`, a run with
        values is sampled too, and the other blocks are then run untimed: no thread may wait for another.
        For `crowding`, see `Settling`.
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
        self._fast_forward = None if (run.values and not apart) or run.settings.exact else fast_forward
        self._sample: Sequence[Pick] | None = None
        self._started = 0
        self._wave = self._head = 1
        """How many blocks run at once, and how many start before a sample is chosen."""
        self._settling = Settling(run.recorder.hardware, crowding)
        self._cycles: dict[int, int] = {}
        """Of each block that has been timed."""
        self._draining: set[int] = set()
        """Those that ended on a machine that was falling idle, and so sooner than others like them."""
        self._work: Array | None = None
        """Of every block, if those that the sample stands for differ."""
        self._wave_sampler: WaveSampler | None = None
        if self._fast_forward and launch.folding:
            self._wave_sampler = WaveSampler(run, launch.folding.programs, self._settling, self._fast_forward)
            run.waves = self._wave_sampler.waves
            self._fast_forward = None  # all its blocks run

    def simulate(
        self, groups: Sequence[Group], links: Sequence[Link], *, block_cycles: int, launch_us: float
    ) -> Timeline:
        """`block_cycles` is the scalar work with which every thread begins."""
        run = self._run
        self._wave = self._head = len(groups)
        self._expect(len(self._blocks))
        if self._fast_forward:
            run.recorder.sure_threads = min(len(self._blocks), LEAST_WAVES * len(groups)) * len(self._places)
        if len(groups) >= len(self._blocks) and len(self._places) == 1 and not (run.values or run.launch.library):
            run.skips_iterations = self._fast_forward
        for group in groups:
            run.env.process(self._serve(group, block_cycles))
        with np.errstate(all="ignore"), _rare_collections():
            run.env.run()
            if self._completes:
                self._run_untimed()
        for group in groups:
            for seat in group.seats:
                seat.core.record_deadlock()
        while self._next_block():
            pass  # those that a deadlock kept from starting
        return self._timeline(links, block_cycles, launch_us)

    def _serve(self, group: Group, block_cycles: int) -> Process:
        env, logs = self._run.env, self._run.recorder.threads
        now = group.start
        while pick := self._next_block():
            first, began = len(logs) - len(self._places), now
            runs = []
            for position, seat in enumerate(group.seats):
                thread = self._thread(first + position, seat)
                thread.scalar_cycles = block_cycles
                stream = self._executables[self._places[position][0]].stream(thread, self._run.launch.arguments)
                large = self._fast_forward and len(self._blocks) > LEAST_WAVES * self._wave
                if (large or self._wave_sampler) and not (first or thread.copy):
                    stream = self._settling.watch(thread, stream)
                runs.append(seat.core.dispatch(thread, stream, now))
            if len(runs) == 1:
                now = yield from runs[0]
            else:
                processes = [env.process(dispatcher) for dispatcher in runs]
                yield env.all_of(processes)
                now = max(process.value or 0 for process in processes)
            self._cycles[pick.block] = now - began
            yield env.timeout(max(now - env.now, 0))
            if self._sample and self._started == len(self._sample):
                self._draining.add(pick.block)
            if self._fast_forward and self._started == self._head:
                if self._head < len(self._blocks) and not self._settling.has_settled(now - began):
                    self._head += self._wave
                else:
                    self._choose_sample(sum(len(log.issued) for log in logs) // self._head)
                    self._expect(len(self._sample or self._blocks))

    def _choose_sample(self, instructions_a_block: int) -> None:
        run, unsettled = self._run, self._head // self._wave - 1
        budget = run.settings.sample_instructions
        if not (sample := sample_after(unsettled, len(self._blocks), self._wave, instructions_a_block, budget)):
            return
        work = work_of_blocks(run.launch, self._blocks)
        if work is not None and is_uneven(sample, work):
            if not is_representative(sample, work, self._wave):
                return
            self._work = work
        self._sample = sample

    def is_worth_timing_whole(self) -> bool:
        """After a run: whether its sample's waves disagreed, and the launch is not much larger than a sample."""
        folded = self._wave_sampler
        if not (sample := folded.sample if folded else self._sample):
            return False
        whole = self._run.steps * (folded.programs if folded else len(self._blocks)) / len(sample)
        if whole > min(
            _AFFORDABLE_SAMPLES * self._run.settings.sample_instructions, self._run.settings.max_instructions
        ):
            return False
        if folded:
            return folded.standard_error > _MOST_ERROR
        cycles = [self._cycles.get(pick.block, 0) for pick in sample]
        work = np.ones(len(self._blocks)) if self._work is None else self._work
        return standard_error(sample, cycles, work, self._wave) > _MOST_ERROR

    def _skipped_cycles(self) -> float:
        if not (sample := self._sample):
            return 0
        cycles = [self._cycles.get(pick.block, 0) for pick in sample]
        if self._work is not None:
            trusted = [Pick(n, 1 + (weight - 1) * (_DRAINED if n in self._draining else 1)) for n, weight in sample]
            return uneven_cycles(trusted, cycles, self._work, self._wave)
        return sum((pick.weight - 1) * each for pick, each in zip(sample, cycles)) / self._wave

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

    def _next_block(self) -> Pick | None:
        sample, recorder, number = self._sample, self._run.recorder, self._started
        if number == (len(sample) if sample else len(self._blocks)):
            return None
        pick = sample[number] if sample else Pick(number, 1)
        if sample and self._fast_forward and pick.block > sample[number - 1].block + 1:
            self._fast_forward(pick.block / number)
        self._started += 1
        recorder.threads += [ThreadLog(self._blocks[pick.block], *place) for place in self._places]
        return pick

    def _thread(self, index: int, seat: Seat) -> Thread:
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
        for primitive in run.shared.values():
            if isinstance(primitive, Semaphore):
                run.recorder.leftover(primitive, primitive.owner)
            elif isinstance(primitive, Rendezvous):
                run.recorder.unmet(row for unfinished in primitive.rounds for row in unfinished.rows)
        ran, not_run = (set().union(*(e.sites(ran) for e in self._executables)) for ran in (True, False))
        unchecked = list(run.unchecked)
        if not run.values:
            unchecked.append("values were not computed, so undefined bytes were not tracked; `check` does both")
        timed = len(self._sample or self._blocks)
        if timed < run.launch.blocks:
            values = " (their values are computed)" if self._completes else ""
            unchecked.append(
                f"{kernel.name}: {timed} of {run.launch.blocks} blocks were simulated and checked, and the "
                f"time of the others is extrapolated{values}; --exact simulates them all"
            )
        cut = any(log.sampled for log in run.recorder.threads)
        if cut:
            unchecked.append(
                f"{kernel.name}: a sample of its outer loop's iterations was simulated and checked, and the time of "
                "the others is extrapolated; --exact simulates them all"
            )
        folded = self._wave_sampler if self._wave_sampler and self._wave_sampler.sample else None
        if folded:
            unchecked.append(
                f"{kernel.name}: {len(folded.sample or ())} of {folded.programs} programs were simulated and checked, "
                "and the time of the others is extrapolated; --exact simulates them all"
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
            exact=timed == run.launch.blocks and not (cut or folded),
            block_cycles=block_cycles,
            folding=run.launch.folding,
        )
        if folded:
            skipped = folded.extrapolate(timeline) - timeline.cycles
        elif cut:
            skipped = extrapolated_end(timeline, run.recorder.threads) - timeline.cycles
        else:
            skipped = self._skipped_cycles()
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
