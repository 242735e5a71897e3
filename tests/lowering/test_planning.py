import numpy as np
from lowering.raw_streams import LANES, Raw, ascend, faults

from tiletick.hw.ascend.a2.isa.elementwise import VAbs, VAdd, VExp

TILE_BYTES = LANES * 4


def addresses(timeline):
    return [allocation.address for allocation in timeline.allocations if allocation.space == "UB"]


def two_copies():
    k = Raw()
    for row in (0, 1):
        k.store(k.load(k.x, row), k.z, row)
    return k


def test_bytes_are_shared_between_pipes_only_when_space_is_short():
    (roomy, _), (short, (x, _, z)) = (two_copies().run(ascend(UB=size), 0) for size in (2 * TILE_BYTES, TILE_BYTES))
    assert (len(set(addresses(roomy))), len(set(addresses(short)))) == (2, 1)
    assert roomy.cycles < short.cycles
    assert not faults(short)
    np.testing.assert_array_equal(z[:2], x[:2])


def test_a_chain_of_ops_runs_in_place():
    k = Raw()
    k.store(k.vector(VExp, k.vector(VAbs, k.load(k.x, 0))), k.z, 0)
    timeline, (x, _, z) = k.run(ascend(UB=TILE_BYTES), 0)
    assert not faults(timeline)
    np.testing.assert_allclose(z[0], np.exp(abs(x[0])), rtol=1e-6)


def test_buffers_carried_round_a_loop_keep_their_values():
    k = Raw()
    first, second = (k.vector(VAbs, k.load(k.x, row)) for row in (0, 1))
    k.store(k.loop(k.n, lambda i, a, b: [b, k.vector(VAdd, a, b)], first, second)[0], k.z, 0)
    timeline, (x, _, z) = k.run(ascend(UB=5 * TILE_BYTES), 6)
    a, b = abs(x[:2])
    for _ in range(6):
        a, b = b, a + b
    assert not faults(timeline)
    np.testing.assert_array_equal(z[0], a)


def test_operands_are_kept_out_of_each_others_banks():
    k = Raw()
    k.store(k.vector(VAdd, k.load(k.x, 0), k.load(k.y, 0)), k.z, 0)

    def notes(target):
        timeline, _ = k.run(target, 0)
        return {timeline.form(row).note for row in range(len(timeline))}

    assert "bank conflict" in notes(ascend(UB=3 * TILE_BYTES))
    assert "bank conflict" not in notes(ascend())


def test_an_overflow_lists_the_live_buffers():
    k = Raw()
    tiles = [k.load(k.x, row) for row in range(3)]
    for row, tile in enumerate(tiles):
        k.store(tile, k.z, row)
    timeline, (x, _, z) = k.run(ascend(UB=2 * TILE_BYTES), 0)
    (finding,) = faults(timeline)
    assert finding.kind == "capacity"
    assert finding.details["live"] == finding.details["needed"] == 3 * TILE_BYTES
    assert all(any(tile.name in line for line in finding.notes) for tile in tiles)
    np.testing.assert_array_equal(z[:3], x[:3])
