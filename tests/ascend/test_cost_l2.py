import random

import pytest

from tiletick.hw.ascend.a2.costs.hbm import Hbm
from tiletick.hw.ascend.a2.costs.l2 import SECTOR, L2Cache
from tiletick.plugins import Plugins
from tiletick.sim.ir.layout import Pattern

MIB = 1 << 20
TILE = Pattern(16384)


def sectors(start, pattern):
    ends = ((start + int(at), start + int(at) + pattern.run - 1) for at in pattern.offsets())
    return {sector for first, last in ends for sector in range(first // SECTOR, last // SECTOR + 1)}


def fetched_by_stream(cache, size, buffer="x"):
    return sum(cache.read(buffer, at, TILE)[1] for at in range(0, size, TILE.run))


@pytest.mark.parametrize("seed", range(20))
def test_strided_tiles_fetch_the_sectors_that_a_set_does_not_hold(seed):
    rng, cache, held = random.Random(seed), L2Cache(256 * MIB), set()
    for _ in range(40):
        run = rng.choice([4, 100, 128, 512, 1000])
        rows = rng.randint(1, 20), run + rng.choice([4, 127, 128, 1024 - run, 3000])
        pattern = Pattern(run, (rows, (rng.randint(1, 3), 100_000))[: rng.randint(0, 2)])
        start = rng.randrange(50_000)
        touched = sectors(start, pattern)
        assert cache.read("x", start, pattern)[1] == len(touched - held) * SECTOR
        held |= touched


@pytest.mark.parametrize(("size", "second_pass"), [(3 * MIB, 0), (6 * MIB, 6 * MIB)])
def test_a_stream_hits_only_if_it_fits(size, second_pass):
    cache = L2Cache(4 * MIB)
    assert [fetched_by_stream(cache, size) for _ in range(2)] == [size, second_pass]


def test_stamps_that_wrap_around_bring_nothing_back():
    cache = L2Cache(MIB)
    for megabytes in range(2, 20):
        fetched_by_stream(cache, MIB // 2, "kept")
        assert fetched_by_stream(cache, MIB // 2, "kept") == 0
        assert fetched_by_stream(cache, 2 * MIB, f"other {megabytes}") == 2 * MIB
        assert fetched_by_stream(cache, MIB // 2, "kept") == MIB // 2


def test_only_what_overflows_is_written_back():
    cache = L2Cache(4 * MIB)
    written_back = [cache.write("x", at, TILE)[1] for at in range(0, 10 * MIB, TILE.run)]
    assert sum(written_back[: 4 * MIB // TILE.run]) == 0
    assert sum(written_back) == 6 * MIB


def test_a_warm_cache_holds_no_more_than_its_capacity():
    assert fetched_by_stream(L2Cache(4 * MIB, warm=True), 10 * MIB) == 6 * MIB


def test_a_full_cache_holds_its_share_of_a_buffer_and_writes_back_the_rest():
    cache = L2Cache(4 * MIB)
    cache.fill_up({"part": 0.25, "whole": 1})
    assert [fetched_by_stream(cache, MIB, name) for name in ("part", "whole", "other")] == [0.75 * MIB, 0, MIB]
    assert [cache.write(name, MIB, TILE)[1] / TILE.run for name in ("part", "whole", "other")] == [0.75, 0, 1]


@pytest.mark.parametrize(("read", "written", "cost"), [(2, 0, 2), (0, 2, 2), (1, 1, 2.25), (3, 1, 4.375)])
def test_hbm_loses_time_only_between_reads_and_writes(read, written, cost):
    figures = {"hbm.turnaround": 0.5, "hbm.bandwidth": 1000, "clock_mhz": 1000}
    assert Hbm(Plugins().target("Ascend910B1", figures).figures).book(0, read * 8000, written * 8000)[0] == cost * 8


def test_a_wild_address_is_a_miss_and_takes_no_memory():
    assert L2Cache(MIB).read("x", 1 << 50, TILE)[:2] == (1, TILE.run)


@pytest.mark.parametrize("seed", range(6))
def test_remembering_whole_tiles_changes_no_outcome(seed):
    def outcomes(forgetful=False):
        rng, cache = random.Random(seed), L2Cache(MIB // 4, warm=seed % 2 == 0, reads_bypass=seed == 5)
        tiles = [(rng.randrange(MIB), Pattern(rng.choice([64, 256]), ((32, 1024),))) for _ in range(80)]
        tiles.append((-4096, tiles[0][1]))
        found = []
        for _ in range(1500):
            found.append(rng.choice([cache.read] * 5 + [cache.write])("x", *rng.choice(tiles)))
            if forgetful:
                cache._held_until.clear()
        return found

    remembered = outcomes()
    assert remembered == outcomes(forgetful=True)
