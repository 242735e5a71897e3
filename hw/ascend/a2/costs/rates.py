"""Reading figures that the model divides by."""

from tiletick.sim.io.source import InputError
from tiletick.sim.machine.figures import Figures


def positive(figures: Figures, key: str) -> float:
    if (value := figures[key]) <= 0:
        raise InputError(f"the figure `{key}` of the target {figures.name} must be above zero")
    return value


def bytes_per_cycle(figures: Figures, key: str) -> float:
    """For a figure in GB/s."""
    return positive(figures, key) * 1000 / positive(figures, "clock_mhz")
