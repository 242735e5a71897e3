import numpy as np
import pytest
from lowering.raw_streams import LANES, Raw, ascend, axpy, faults

from tiletick.hw.ascend.a2.isa.elementwise import VExp
from tiletick.sim.ir import arith

TILE_BYTES = LANES * 4
TARGET = ascend()


def slots_of_first_load(timeline):
    first = min(a.site.line for a in timeline.allocations if a.space == "UB")
    return len({a.address for a in timeline.allocations if a.space == "UB" and a.site.line == first})


@pytest.mark.parametrize(
    ("hints", "options", "slots"),
    [({}, {}, 2), ({}, {"multibuffer": False}, 1), ({}, {"num_stages": 3}, 3), ({"num_stages": 4}, {}, 4)],
)
def test_slots_follow_the_options_and_hints(hints, options, slots):
    timeline, (x, y, z) = axpy(**hints).run(TARGET, 16, **options)
    assert slots_of_first_load(timeline) == slots
    assert not faults(timeline)
    np.testing.assert_allclose(z, np.exp(x) + y, atol=1e-6)


def test_a_hint_on_a_buffer_wins_over_the_option():
    k = Raw()
    k.loop(k.n, lambda i: k.store(k.load(k.x, i, k.alloc(slots=2)), k.z, i))
    assert slots_of_first_load(k.run(TARGET, 4, multibuffer=False)[0]) == 2


@pytest.mark.parametrize("shape", ["for", "while", "nested", "guarded"])
def test_every_kind_of_loop_overlaps(shape):
    k = Raw()

    def step(i):
        k.store(k.vector(VExp, k.load(k.x, i)), k.z, i)

    match shape:
        case "for":
            k.loop(k.n, step)
        case "while":
            k.repeat(k.n, step)
        case "nested":  # an inner loop of one trip overlaps only if the slots run on across the outer one
            k.loop(k.n, lambda i: k.loop(1, lambda _: step(i)))
        case "guarded":
            k.loop(k.n, lambda i: k.branch(k.scalar(arith.RemUI, i, 2), lambda: step(i)))
    (double, values), (single, expected) = (k.run(TARGET, 16, multibuffer=on) for on in (True, False))
    assert not faults(double)
    assert double.cycles < 0.8 * single.cycles
    np.testing.assert_array_equal(values, expected)


def test_slots_that_do_not_fit_are_given_up_with_a_note():
    timeline, (x, y, z) = axpy().run(ascend(UB=3 * TILE_BYTES), 16)
    (note,) = timeline.observed
    assert (note.kind, note.severity) == ("ping-pong", "note")
    assert "does not fit in the 12288 bytes of UB" in note.message
    assert not faults(timeline)
    np.testing.assert_allclose(z, np.exp(x) + y, atol=1e-6)
