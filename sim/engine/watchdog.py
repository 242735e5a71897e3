"""Refuses a launch past its limit of instructions, as soon as its pace shows that it will get there."""

from functools import cache
from typing import TYPE_CHECKING

from tiletick.sim.engine.termination import TerminationCheck
from tiletick.sim.io.limits import INSTRUCTIONS
from tiletick.sim.io.source import InputError, Site

if TYPE_CHECKING:
    from tiletick.sim.engine.thread import Run, Thread

_LEAST_EVIDENCE, _FULL_EVIDENCE = 16_000, 200_000
_LEAST_IN_A_LOOP, _LEAST_IN_AN_ITERATION = 4_000, 2
_MARGIN = 2
"""Work may be uneven, so a forecast has to be so many times the limit, and more while the evidence is thin."""
_POLLS = INSTRUCTIONS.part(25_000, "iterations")


class Watchdog:
    """Looks at a run now and then, through whichever thread happens to be running."""

    def __init__(self, run: "Run") -> None:
        self._run = run
        self._rehearsal = cache(lambda stream: TerminationCheck(run.launch.kernel.streams[stream].body))
        self._rehearsed: set[tuple[int, int, int]] = set()
        self._work, self._worked_at = -1, 0

    def require_end(self, thread: "Thread") -> None:
        run, launch = self._run, self._run.launch
        limit, loops = run.settings.max_instructions, run.recorder.loops_around(thread.iteration)
        place = loops[0][0] if loops else Site(next(iter(launch.kernel.sources), ""))
        if run.steps > limit:
            raise InputError(INSTRUCTIONS.refusal("this launch, which may never end,", limit), place)
        if run.steps < _LEAST_EVIDENCE:
            return
        stream = run.recorder.threads[thread.index].stream
        rehearsal = self._rehearsal(stream)
        if (key := (stream, thread.block, thread.copy)) not in self._rehearsed:
            self._rehearsed.add(key)
            rehearsal.require_end(launch.arguments, thread.block, launch.blocks, thread.copy, thread.copies)
        for site, number in loops:
            if site in rehearsal.polling and number > _POLLS.value and self._is_standstill():
                raise InputError(
                    _POLLS.refusal("this loop, which waits for memory to change while nothing else runs,"), site
                )
        if run.skips_iterations and run.steps < _FULL_EVIDENCE:
            return  # a sample of its outer loop may yet be drawn
        if (steps := _forecast(run, thread)) > _MARGIN * limit * max(_FULL_EVIDENCE / run.steps, 1):
            what = f"this launch, which at its pace so far needs about {float(f'{steps:.2g}'):,.0f} instructions,"
            raise InputError(INSTRUCTIONS.refusal(what, limit), place)

    def _is_standstill(self) -> bool:
        """Whether for a long time no thread has started, and only those that poll have issued anything."""
        run, working = self._run, 0
        for log in run.recorder.threads:
            loops = run.recorder.loops_around(log.batches[-2]) if log.batches else ()
            if self._rehearsal(log.stream).polling.isdisjoint(site for site, _ in loops):
                working += 1 + len(log.issued)
        if working != self._work:
            self._work, self._worked_at = working, run.steps
        return run.steps - self._worked_at > _FULL_EVIDENCE / 4


def _forecast(run: "Run", thread: "Thread") -> float:
    """The steps of the threads that have started, scaled to all that will run."""
    started, cores = len(run.recorder.threads), len(run.recorder.cores)
    alike = min(run.steps / max(thread.steps, 1), cores)
    return max(run.steps, alike * _loop_length(run, thread)) * run.recorder.sure_threads / started


def _loop_length(run: "Run", thread: "Thread") -> float:
    """The steps of the loops that the thread is in, judged by the outermost that has come round a few times."""
    repeats = 1
    for site, number in reversed(run.recorder.loops_around(thread.iteration)):
        trips, entered = thread.loops.get(site, (0, thread.steps))
        if number > 1 or 0 < number == trips - 1:
            spent = thread.steps - entered
            if spent > _LEAST_IN_A_LOOP:
                return repeats * trips * spent / (number + 1)
            return 0 if run.skips_iterations else repeats * trips * _LEAST_IN_AN_ITERATION
        repeats *= max(trips, 1)
    return 0
