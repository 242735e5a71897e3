"""HBM: a shared link whose latency grows with its load, and which loses time in turning from reads to writes."""

from math import exp

from tiletick.hw.ascend.a2.costs.rates import bytes_per_cycle
from tiletick.sim.engine.links import Link
from tiletick.sim.machine.figures import Figures

LOAD_WINDOW = 2000
"""Cycles over which the load is averaged: a few round trips."""


class Hbm:
    def __init__(self, figures: Figures) -> None:
        self.link = Link("HBM", bytes_per_cycle(figures, "hbm.bandwidth"))
        self._turnaround = figures["hbm.turnaround"]
        self._idle_latency = figures["hbm.latency"]
        self._load_latency = figures["hbm.load_latency"]
        self._full_load = self.link.rate * LOAD_WINDOW
        self._load = self._reads = self._bytes = 0.0
        """Of late: what the link was booked for, and the bytes that were read, and that were carried in all."""
        self._last = 0

    def book(self, now: int, fetched: int, written_back: int) -> tuple[int, int]:
        """The cycle by which the bytes are through, and the latency of a read that starts now."""
        fade, size = exp((self._last - now) / LOAD_WINDOW), fetched + written_back
        load, occupancy = self._load * fade, float(size)
        self._reads, self._bytes = self._reads * fade + fetched, self._bytes * fade + size
        if written_back:
            occupancy += written_back * self._turnaround * self._reads / self._bytes
        self._load, self._last = load + occupancy, now
        latency = self._idle_latency + self._load_latency * (load / self._full_load if load < self._full_load else 1)
        return self.link.book(now, size, occupancy), int(latency)
