"""Says of each redundant-sync note whether it holds for every input, and not only for those that ran."""

from collections.abc import Iterable

from tiletick.sim.timeline.findings import Finding
from tiletick.tools.prove.search.proofs import Proofs

_STEPS = 20_000
"""No further proof is begun after so many of the proof's steps, unless the user asks for all."""


def prove_redundancy(findings: Iterable[Finding], proofs: Proofs, *, all_of_them: bool) -> None:
    notes = [finding for finding in findings if finding.kind == "redundant-sync"]
    steps = 0
    for note in sorted(notes, key=lambda note: -note.details["stalled_cycles"]):
        holds = None
        if not proofs.doubts and (all_of_them or steps < _STEPS):
            attempts = proofs.without({label.site for label in note.labels})
            holds = all(proof.holds for proof in attempts)
            steps += sum(proof.steps for proof in attempts)
        note.details["for_every_input"] = holds
        if holds:
            note.message += "; on chip it is redundant for every input"
        elif holds is None and not proofs.doubts:
            note.message += "; --measure-sync tries to prove that for every input"
        else:
            note.message += "; other inputs may need it"
            note.labels[:] = [label._replace(text="not needed by the inputs that ran") for label in note.labels]
