"""Lets a kernel leave a view, as it can on a device, where an argument is only an address into its storage.

A launch is first given the views alone, so that a small view of a huge storage costs little. If its accesses reach
other bytes of a storage, the attempt is undone and made again with those bytes.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tiletick.frontends.python.arrays import Span
from tiletick.frontends.triton.arguments import Storage
from tiletick.sim.columns import groups
from tiletick.sim.dtypes import Array
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.timeline.findings import Finding, Label
from tiletick.sim.timeline.record import Timeline

_FIX = "mask the access; or, if it is meant, pass an array that covers it"
_NARROW_ATTEMPTS = 3
"""Newly reached bytes may hold the indices of yet others. After this many attempts, the whole storage is given."""


class _Reach(NamedTuple):
    """The accesses through one allocation, with their host addresses."""

    arrays: list[int]
    accesses: Array
    low: Array
    high: Array

    def outside(self, span: Span) -> Array:
        return np.asarray((self.low < span.low) | (self.high > span.high))


class ViewBounds:
    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._attempts = 0
        self._unrecorded: list[Finding] = []
        self.wanted: dict[int, Span] = {}
        """The wider windows that the last attempt called for."""

    def accepts(self, timeline: Timeline) -> bool:
        """Whether the launch had all the bytes that it used. If so, adds a warning wherever it left a view."""
        if not self._storage.has_views:
            return True
        self._attempts += 1
        reaches = list(self._reaches(timeline))
        self.wanted = dict(self._wider_windows(timeline, reaches))
        if not self.wanted:
            timeline.observed += [finding for reach in reaches for finding in self._warnings(timeline, reach)]
            timeline.observed += list(self._unrecorded_warnings(timeline))
        return not self.wanted

    def _reaches(self, timeline: Timeline) -> Iterator[_Reach]:
        accesses = timeline.accesses
        extents = np.array([pattern.extent if pattern.nbytes else 0 for pattern in timeline.patterns], np.int64)
        for allocation, exposure in self._storage.exposures.items():
            key = allocation.name, GLOBAL, allocation.address, allocation.size
            same = np.array([each[: len(key)] == key for each in timeline.allocations], bool)
            chosen = np.flatnonzero(same[accesses.allocation])
            chosen = chosen[extents[accesses.pattern[chosen]] > 0]
            low = accesses.address[chosen].astype(np.int64) + exposure.origin
            yield _Reach(list(exposure.arrays), chosen, low, low + extents[accesses.pattern[chosen]])

    def _wider_windows(self, timeline: Timeline, reaches: list[_Reach]) -> Iterator[tuple[int, Span]]:
        arrays, windows = self._storage.arrays, self._storage.windows
        strayed: set[int] = set()
        for reach in reaches:
            given = Span.hull(*(windows[number] for number in reach.arrays))
            if reach.outside(given).any():
                self._storage.left_a_view = True
                strayed.update(reach.arrays)
            for number in reach.arrays:
                limit = arrays[number].storage
                low, high = reach.low.clip(*limit), reach.high.clip(*limit)
                missing = (low < high) & ((low < given.low) | (high > given.high))
                if missing.any():
                    used = windows[number].hull(Span(int(low[missing].min()), int(high[missing].max())))
                    yield number, used if self._attempts < _NARROW_ATTEMPTS else limit
        # A fault outside a sample has no recorded access, so it does not say how far the kernel went.
        for finding in timeline.observed:
            named = str(finding.details.get("buffer")).split("/") if finding.kind == "bounds" else []
            for number, array in arrays.items():
                if array.name in named and number not in strayed and windows[number] != array.storage:
                    if not array.is_address:
                        self._unrecorded.append(finding)
                    yield number, array.storage

    def _unrecorded_warnings(self, timeline: Timeline) -> Iterator[Finding]:
        """For the faults of earlier attempts that are gone now that the kernel has the whole storage."""
        reported = {finding.labels[0].site for finding in timeline.observed if finding.kind == "bounds"}
        for fault in self._unrecorded:
            if (site := fault.labels[0].site) not in reported:
                reported.add(site)
                name = fault.details["buffer"]
                message = f"line {site.line} reaches outside the view {name}, but stays inside its storage"
                yield Finding("bounds", "warning", message, [Label(site)], fix=_FIX, details={"buffer": name})

    def _warnings(self, timeline: Timeline, reach: _Reach) -> Iterator[Finding]:
        arrays = [self._storage.arrays[number] for number in reach.arrays]
        if any(array.is_address for array in arrays):
            return
        name = "/".join(dict.fromkeys(array.name for array in arrays))
        view, limit = Span.hull(*(array.span for array in arrays)), Span.hull(*(array.storage for array in arrays))
        strays, faults = np.flatnonzero(reach.outside(view)), reach.outside(limit)
        rows = timeline.accesses.row[reach.accesses]
        for members in groups(timeline.rows.form[rows[strays]]):
            chosen = strays[members]
            if faults[chosen].any():
                continue  # that is an error, which the checks report
            first = int(chosen[0])
            row, form = int(rows[first]), timeline.form(int(rows[first]))
            low, high = int(reach.low[first]) - view.low, int(reach.high[first]) - view.low
            verb = "reads" if timeline.accesses.mode[reach.accesses[first]] == Mode.READ else "writes"
            yield Finding(
                "bounds",
                "warning",
                f"`{form.name}` (line {form.site.line}) {verb} bytes {low}..{high - 1} of {name}, a view of "
                f"{view.size} bytes: outside the view, but inside its storage",
                [Label(form.site, f"{verb} outside the view {name}", row)],
                fix=_FIX,
                count=len(np.unique(rows[chosen])),
                details={"buffer": name, "space": GLOBAL, "bytes": [low, high]},
            )
