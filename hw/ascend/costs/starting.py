"""When the cores of a library launch begin, and what each block spends before its first instruction."""

from typing import NamedTuple

from tiletick.sim.dataflow import is_target_op
from tiletick.sim.figures import Figures
from tiletick.sim.launch import Launch

_SYNC_WORDS = ("flag", "barrier", "sync")


class Start(NamedTuple):
    block_cycles: int
    interval: float
    """Between one core (or group of cores) and the next."""


def library_start(figures: Figures, launch: Launch) -> Start:
    """In a model no kernel runs twice in a row, so each core fetches its code, and they queue for the same lines."""
    streams = launch.kernel.streams
    if streams[0].core == "cube":
        return Start(round(figures["library.cube_cycles"]), figures["library.cube_interval"])
    ops = (op for op in streams[0].body.walk() if is_target_op(op))
    routines = {(op.name, op.site) for op in ops if not any(word in op.name for word in _SYNC_WORDS)}
    fetch = max(len(routines) - figures["library.preloaded_ops"], 0) * figures["library.fetch_cycles"]
    interval = figures["library.vector_interval"] + fetch * figures["library.fetch_share"]
    return Start(round(figures["library.vector_cycles"] + fetch), interval)
