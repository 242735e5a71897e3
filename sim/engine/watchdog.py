"""Refuses a launch past its limit of instructions, as soon as its pace shows that it will get there."""

from functools import cache
from typing import Protocol

from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.recorder import Recorder
from tiletick.sim.engine.termination import TerminationCheck
from tiletick.sim.io.limits import INSTRUCTIONS
from tiletick.sim.io.source import InputError, Site

_LEAST_EVIDENCE, _FULL_EVIDENCE = 16_000, 200_000
_LEAST_IN_A_LOOP, _LEAST_IN_AN_ITERATION = 4_000, 2
_MARGIN = 2
"""Work may be uneven, so a forecast has to be so many times the limit, and more while the evidence is thin."""
_POLLS = INSTRUCTIONS.part(25_000, "iterations")


class Watched(Protocol):
    """What the watchdog reads of a thread."""

    index: int
    block: int
    copy: int
    copies: int
    iteration: int
    steps: int
    loops: dict[Site, tuple[int, int]]


class Watchdog:
    """Looks at a run now and then, through whichever thread happens to be running."""

    def __init__(self, launch: Launch, recorder: Recorder, limit: int) -> None:
        self._launch, self._recorder, self._limit = launch, recorder, limit
        self._termination = cache(lambda stream: TerminationCheck(launch.kernel.streams[stream].body))
        self._checked: set[tuple[int, int, int]] = set()
        self._work, self._worked_at = -1, 0

    def require_end(self, thread: Watched, steps: int, *, may_skip: bool) -> None:
        """The run has taken so many `steps`. It `may_skip` iterations if its outer loop can be sampled."""
        launch, limit, loops = self._launch, self._limit, self._recorder.loops_around(thread.iteration)
        place = loops[0][0] if loops else Site(next(iter(launch.kernel.sources), ""))
        if steps > limit:
            raise InputError(INSTRUCTIONS.refusal("this launch, which may never end,", limit), place)
        if steps < _LEAST_EVIDENCE:
            return
        stream = self._recorder.threads[thread.index].stream
        termination = self._termination(stream)
        if (key := (stream, thread.block, thread.copy)) not in self._checked:
            self._checked.add(key)
            termination.require_end(launch.arguments, thread.block, launch.blocks, thread.copy, thread.copies)
        for site, number in loops:
            if site in termination.polling and number > _POLLS.value and self._is_standstill(steps):
                what = "this loop, which waits for memory to change while nothing else runs,"
                raise InputError(_POLLS.refusal(what), site)
        if may_skip and steps < _FULL_EVIDENCE:
            return  # a sample of its outer loop may yet be drawn
        forecast = self._forecast(thread, steps, may_skip=may_skip)
        if forecast > _MARGIN * limit * max(_FULL_EVIDENCE / steps, 1):
            what = f"this launch, which at its pace so far needs about {float(f'{forecast:.2g}'):,.0f} instructions,"
            raise InputError(INSTRUCTIONS.refusal(what, limit), place)

    def _is_standstill(self, steps: int) -> bool:
        """Whether for a long time no thread has started, and only those that poll have issued anything."""
        working = 0
        for log in self._recorder.threads:
            loops = self._recorder.loops_around(log.batches[-2]) if log.batches else ()
            if self._termination(log.stream).polling.isdisjoint(site for site, _ in loops):
                working += 1 + len(log.issued)
        if working != self._work:
            self._work, self._worked_at = working, steps
        return steps - self._worked_at > _FULL_EVIDENCE / 4

    def _forecast(self, thread: Watched, steps: int, *, may_skip: bool) -> float:
        """The steps of the threads that have started, scaled to all that will run."""
        recorder = self._recorder
        alike = min(steps / max(thread.steps, 1), len(recorder.cores))
        started = max(steps, alike * self._loop_length(thread, may_skip=may_skip))
        return started * recorder.sure_threads / len(recorder.threads)

    def _loop_length(self, thread: Watched, *, may_skip: bool) -> float:
        """The steps of the loops that the thread is in, judged by the outermost that has come round a few times."""
        repeats = 1
        for site, number in reversed(self._recorder.loops_around(thread.iteration)):
            trips, entered = thread.loops.get(site, (0, thread.steps))
            if number > 1 or 0 < number == trips - 1:
                spent = thread.steps - entered
                if spent > _LEAST_IN_A_LOOP:
                    return repeats * trips * spent / (number + 1)
                return 0 if may_skip else repeats * trips * _LEAST_IN_AN_ITERATION
            repeats *= max(trips, 1)
        return 0
