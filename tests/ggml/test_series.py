"""The graphs of a long prompt are interpolated. Simulating them all is the reference."""

import pytest
from ggml.dumps import Dump

import tiletick
from tiletick.frontends.ggml import series


def prompt(lengths):
    """Each graph has a node that grows with its length, and one that stays the same."""
    texts = []
    for number, length in enumerate(lengths):
        dump = Dump(n_tokens=4, n_past=4 * number, test="pp")
        dump.add("SQR", (64, 4), dump.add("NONE", (64, 4), leaf="input"))
        dump.add("SQR", (1 << 16, length), dump.add("NONE", (1 << 16, length), leaf="input"))
        texts.append(dump.text())
    return "".join(texts)


def cycles(result):
    return [entry.cycles for entry in result.launches if entry.name == "SQR"]


def interpolated(result):
    return sum("interpolated" in timeline.name for timeline in result.timelines)


@pytest.mark.long
@pytest.mark.parametrize(
    ("lengths", "is_straight"),
    [(range(32, 32 * 11, 32), True), ([8] * 7 + [200] * 7, False)],
    ids=["straight", "with a step"],
)
def test_the_times_are_near_those_of_simulating_every_graph(lengths, is_straight, monkeypatch):
    sampled = tiletick.simulate("g.jsonl", text=prompt(lengths))
    monkeypatch.setattr(series, "_FEW", 99)
    whole = tiletick.simulate("g.jsonl", text=prompt(lengths))
    assert cycles(sampled) == pytest.approx(cycles(whole), rel=0.05)
    assert cycles(sampled) == [timeline.total_cycles for timeline in sampled.timelines]
    assert sampled.time_us == pytest.approx(whole.time_us, rel=0.01)
    assert interpolated(whole) == 0
    assert (interpolated(sampled) > 0) == any("interpolated" in text for text in sampled.unchecked) == is_straight


def test_a_graph_whose_shapes_are_off_the_line_is_simulated():
    result = tiletick.simulate("g.jsonl", text=prompt([1] * 6 + [64] + [1] * 3))
    (alone,) = cycles(tiletick.simulate("g.jsonl", text=prompt([64])))[1::2]
    assert cycles(result)[1::2][6] == alone > cycles(result)[1]


@pytest.mark.parametrize(("count", "exact"), [(8, False), (9, True)])
def test_a_short_or_exact_run_simulates_every_graph(count, exact):
    assert interpolated(tiletick.simulate("g.jsonl", text=prompt(range(1, count + 1)), exact=exact)) == 0
