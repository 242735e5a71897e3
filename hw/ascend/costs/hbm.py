"""HBM: a shared link whose latency grows with its load."""

from math import exp

from tiletick.hw.ascend.costs.rates import bytes_per_cycle
from tiletick.sim.figures import Figures
from tiletick.sim.links import Link

LOAD_WINDOW = 2000
"""Cycles over which the load is averaged: a few round trips."""


class Hbm:
    def __init__(self, figures: Figures) -> None:
        self.link = Link("HBM", bytes_per_cycle(figures, "hbm.bandwidth"))
        self._write_back_cost = figures["hbm.write_back_cost"]
        self._idle_latency = figures["hbm.latency"]
        self._load_latency = figures["hbm.load_latency"]
        self._load = 0.0
        self._last = 0

    def book(self, now: int, fetched: int, written_back: int) -> tuple[int, int]:
        """The cycle by which the bytes are through, and the latency of a read that starts now."""
        occupancy = fetched + written_back * self._write_back_cost
        load = self._load * exp((self._last - now) / LOAD_WINDOW)
        self._load, self._last = load + occupancy / self.link.rate / LOAD_WINDOW, now
        latency = self._idle_latency + self._load_latency * min(load, 1)
        return self.link.book(now, fetched + written_back, occupancy), int(latency)
