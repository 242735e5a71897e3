"""Refuses a launch past its limit of instructions, as soon as its pace shows that it will get there."""

from typing import TYPE_CHECKING

from tiletick.sim.limits import INSTRUCTIONS
from tiletick.sim.source import InputError, Site

if TYPE_CHECKING:
    from tiletick.sim.thread import Run, Thread

_LEAST_EVIDENCE = 200_000
_LEAST_IN_A_LOOP = 4_000
_MARGIN = 2
"""Work may be uneven, so a forecast has to be so many times the limit."""


def refusal(run: "Run", thread: "Thread") -> InputError | None:
    limit = run.settings.max_instructions
    if run.steps > limit:
        what = "this launch, which may never end,"
    elif run.steps > _LEAST_EVIDENCE and (steps := _forecast(run, thread)) > _MARGIN * limit:
        what = f"this launch, which at its pace so far needs about {float(f'{steps:.2g}'):,.0f} instructions,"
    else:
        return None
    loops = run.recorder.loops_around(thread.iteration)
    place = loops[0][0] if loops else Site(next(iter(run.launch.kernel.sources), ""))
    return InputError(INSTRUCTIONS.refusal(what, limit), place)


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
        if number > 1:
            spent = thread.steps - entered
            return repeats * trips * spent / (number + 1) if spent > _LEAST_IN_A_LOOP else 0
        repeats *= max(trips, 1)
    return 0
