"""Proves the launches of a workload, each distinct one once."""

from collections import Counter
from collections.abc import Collection, Hashable, Sequence
from copy import copy
from dataclasses import replace

from tiletick.driver.job import Job
from tiletick.driver.simulation import Simulation
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io import limits
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import View
from tiletick.sim.memory.contents import Memory
from tiletick.sim.protocols import Scalars, Target, Unproved, Workload
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline
from tiletick.tools.prove.prover import Proof, prove

_STAND_INS = Unproved("its operators run as kernels of our own library, whose sync says nothing of the real ones")


class Proofs:
    def __init__(self, target: Target, without: Collection[Site] = ()) -> None:
        self._target, self._without = target, without
        self._proofs: dict[Hashable, Proof] = {}
        self._launches: dict[Hashable, Launch] = {}
        self._has_stand_ins = False

    def run(self, job: Job, workload: Workload, scalars: Scalars, *, values: bool) -> tuple[Simulation, list[Launch]]:
        """Runs the workload, and adds what it launches. The launches are returned only if it has inputs to search."""
        launches, added, is_searched = [], set(), bool(workload.open_inputs)

        def launched(launch: Launch, timeline: Timeline) -> None:
            if not launch.library:
                self.add(launch)
                added.add(timeline)
            if is_searched:
                launches.append(launch)

        simulation = job.run(workload, scalars, values=values, launched=launched)
        self._has_stand_ins |= not added.issuperset(simulation.timelines)
        return simulation, launches

    def add(self, launch: Launch) -> Hashable:
        """It is proved only if that is asked for, since a run may show an error first."""
        if (key := _key(launch)) not in self._launches:
            self._launches[key] = _without_contents(launch)
        return key

    def of(self, launch: Launch) -> Proof:
        if (key := self.add(launch)) not in self._proofs:
            self._proofs[key] = prove(self._launches[key], self._target, self._without)
        return self._proofs[key]

    def without(self, sites: Collection[Site]) -> list[Proof]:
        """New proofs of the launches that have ops at these sites, with those left out."""
        return [prove(launch, self._target, sites) for launch in self._launches.values() if _has_any(launch, sites)]

    @property
    def doubts(self) -> list[Unproved]:
        """Those of all the launches so far."""
        doubts = (doubt for launch in self._launches.values() for doubt in self.of(launch).doubts)
        unproved = list(dict.fromkeys(Unproved(doubt.reason, tuple(doubt.sites)) for doubt in doubts))
        return [*unproved, _STAND_INS] if self._has_stand_ins else unproved


def _key(launch: Launch) -> Hashable:
    """All that a proof depends on: the kernel, which arguments share a buffer, and the buffers' layouts."""
    views = [each for each in launch.arguments if isinstance(each, View)]
    users = Counter(view.allocation.memory for view in views)
    places = [(view.base, view.offset) for view in views if users[view.allocation.memory] > 1]
    return launch.kernel, *((view.allocation.memory, view.strides) for view in views), *places


def _without_contents(launch: Launch) -> Launch:
    """A script's arrays must not be kept alive for the sake of a proof."""
    buffers = [copy(buffer) for buffer in launch.buffers]
    for buffer in buffers:
        buffer.memory = Memory(buffer.memory.size)
    return replace(launch, buffers=buffers, source=None)


def _has_any(launch: Launch, sites: Collection[Site]) -> bool:
    return any(op.site in sites for stream in launch.kernel.streams for op in stream.body.walk())


def prove_workload(job: Job, workload: Workload, without: Collection[Site] = ()) -> Sequence[Unproved]:
    """What keeps it from a proof. It is run only if it cannot tell its launches otherwise."""
    target = job.target(workload)
    proofs = Proofs(target, without)
    with limits.in_force(job.options):
        launches = workload.prepared(target)
        for launch in launches or ():
            proofs.add(target.lower(launch) if isinstance(launch, TileLaunch) else launch)
    if launches is None:
        proofs.run(job, workload, {}, values=True)
    return proofs.doubts
