"""Proves the launches of a workload, each distinct one once."""

from collections.abc import Collection, Hashable, Iterable, Sequence

from tiletick.driver.job import Job
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io import limits
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import View
from tiletick.sim.protocols import Target, Unproved, Workload
from tiletick.sim.tile.program import TileLaunch
from tiletick.tools.prove.prover import Proof, prove


class Proofs:
    def __init__(self, target: Target, without: Collection[Site] = ()) -> None:
        self._target, self._without = target, without
        self._proofs: dict[Hashable, Proof] = {}

    def of(self, launch: Launch) -> Proof:
        if (key := _key(launch)) not in self._proofs:
            self._proofs[key] = prove(launch, self._target, self._without)
        return self._proofs[key]

    @property
    def doubts(self) -> list[Unproved]:
        """Those of all the launches so far."""
        return _unproved(self._proofs.values())


def _key(launch: Launch) -> Hashable:
    """All that a proof depends on: the kernel, which arguments share a buffer, and the buffers' layouts."""
    views = (each for each in launch.arguments if isinstance(each, View))
    return launch.kernel, *((view.allocation.memory, view.base, view.offset, view.strides) for view in views)


def _unproved(proofs: Iterable[Proof]) -> list[Unproved]:
    return list(dict.fromkeys(Unproved(doubt.reason, tuple(doubt.sites)) for proof in proofs for doubt in proof.doubts))


def prove_workload(job: Job, workload: Workload, without: Collection[Site] = ()) -> Sequence[Unproved]:
    """What keeps it from a proof. It is run only if it cannot tell its launches otherwise."""
    target = job.target(workload)
    proofs = Proofs(target, without)
    with limits.in_force(job.options):
        launches = workload.prepared(target)
        for launch in launches or ():
            proofs.of(target.lower(launch) if isinstance(launch, TileLaunch) else launch)
    if launches is None:
        job.run(workload, {}, launched=lambda launch, _: proofs.of(launch))
    return proofs.doubts
