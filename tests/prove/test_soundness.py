"""A program that is proved fails on no small input. benchmarks/proof_soundness.py runs the same search for longer."""

from collections import Counter

import pytest
from proof_trials import trial

from tiletick.tools.prove import footprints
from tiletick.tools.prove.loops import Loops
from tiletick.tools.prove.order import Knowledge, Order
from tiletick.tools.prove.ranges import Infeasible, Range


@pytest.mark.parametrize("seeds", [(4, 6), pytest.param(range(10, 25), marks=pytest.mark.long)])
def test_no_proved_program_fails(seeds):
    tally = Counter()
    for seed in seeds:
        assert trial(seed, tally) is None
    assert tally["proved, and run"] >= len(seeds) / 2
    assert tally["proved"] < tally["programs"]


def _always_enters_loops(goes_on):
    def faulty(self, state, thread, loop):
        counter = state.threads[thread.number].leaves[loop.iterations]
        is_first = state.facts.range(counter).number == 0
        if not (result := goes_on(self, state, thread, loop)) and is_first:
            raise Infeasible
        return result

    return faulty


def _ignores_reads(work):
    def faulty(self, known, thread, lane, instruction):
        work(self, known, thread, lane, instruction)
        for touch in self._touches[thread, instruction]:
            touch.region.met[0] = 0

    return faulty


def _stays_in_its_buffer(span):
    def faulty(buffer, origin, facts, start, end):
        low, high = span(buffer, origin, facts, start, end)
        return max(low, start), min(high, end)

    return faulty


PLANTED = {
    "no loop has zero trips": (Loops, "goes_on", _always_enters_loops),
    "a write cannot race with an earlier read": (Order, "_work", _ignores_reads),
    "a flag may be left set": (Order, "finish", lambda _: lambda self, known: None),
    "paths that meet know what the first one knows": (Knowledge, "join", lambda _: lambda self, other: False),
    "a loop's ranges stop growing": (Range, "widened", lambda _: lambda self, larger: self),
    "no view leaves its buffer": (footprints, "_span", _stays_in_its_buffer),
    "any wait orders everything": (
        Order,
        "_learn",
        lambda learn: lambda self, known, lane, _: learn(self, known, lane, 0),
    ),
}
FOUND_BY = dict(zip(PLANTED, ((0, 10), (10, 10), (10, 10), (10, 10), (1, 10), (71, 0), (0, 10))))
"""The seed from which a search finds each soon, and how many changes a trial then makes."""


@pytest.mark.long
@pytest.mark.parametrize("fault", PLANTED)
def test_the_search_finds_a_fault_that_is_planted_in_the_proof(fault, monkeypatch):
    owner, name, plant = PLANTED[fault]
    monkeypatch.setattr(owner, name, plant(getattr(owner, name)))
    first, changes = FOUND_BY[fault]
    assert any(trial(seed, Counter(), changes) for seed in range(first, first + 10))
