"""Makes attempts at a proof, each closer than the last, until one succeeds or the budget is spent."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import Site
from tiletick.sim.protocols import Target
from tiletick.tools.prove.attempt import Attempt, OutOfSteps
from tiletick.tools.prove.doubts import Doubt
from tiletick.tools.prove.issuing import Issuer
from tiletick.tools.prove.precision import ATTEMPTS
from tiletick.tools.prove.program import Program
from tiletick.tools.prove.states import Apart

# The budget of all attempts together. It is counted in steps, so that a verdict does not depend on the computer.
_STEPS = 150_000
_STEPS_FOR_EACH_OP = 30
_MORE_FOR_SEVERAL_CORES = 350_000
"""Only for the attempts that join all the paths that they can. Those have few states, and so are likely to end."""


@dataclass
class Proof:
    doubts: Sequence[Doubt] = ()
    """Empty if the sync is proved."""
    leads: Sequence[Doubt] = ()
    """Those of every attempt, whose facts point to inputs that are worth running."""
    steps: int = 0

    @property
    def holds(self) -> bool:
        return not self.doubts


def prove(launch: Launch, target: Target, without: Collection[Site] = ()) -> Proof:
    """For any scalar arguments, grid, block and loaded values. The ops at the sites `without` are left out."""
    model = target.sync_model(launch)
    if model is None:
        return Proof(
            [Doubt(f"the proof has no model of the sync of {target.figures.name}, so only runs were checked", [])]
        )
    program = Program(launch, model, frozenset(without))
    if refusals := program.refusals():
        return Proof(refusals)
    threads, issuer = program.threads(), Issuer(program, target.hardware)
    least = _STEPS + _STEPS_FOR_EACH_OP * sum(len(thread.code.steps) for thread in threads)
    leads: list[Doubt] = []
    steps = 0
    has_costly_counters = any(cycle.is_costly for thread in threads for cycle in thread.code.cycles.values())
    for precision in ATTEMPTS if has_costly_counters else ATTEMPTS[1:]:
        budget = least + (_MORE_FOR_SEVERAL_CORES if threads[1:] and precision.apart is Apart.NEVER else 0)
        attempt = Attempt(program, threads, issuer, target.hardware, precision)
        try:
            attempt.run(budget - steps)
        except OutOfSteps:
            too_long = Doubt(f"it has more paths than {budget:,} steps can follow", [], is_final=True)
            return Proof(leads[-1:] or [too_long], leads, steps + attempt.steps)
        except Doubt as doubt:
            leads.append(doubt)
        else:
            return Proof(steps=steps + attempt.steps)
        steps += attempt.steps
        if leads[-1].is_final:
            break
    return Proof(leads[-1:], leads, steps)
