"""Templates, windows and reused instructions, against a run that remembers nothing and goes lane by lane."""

import random

import pytest
from iluvatar.scripts import run
from pins.columns import digests

from tiletick.hw.iluvatar.costs.caches import CHUNK_LINES, Cache, as_lines, count_of, moved, numbers_of
from tiletick.hw.iluvatar.isa import addresses, lanes, memo

SCRIPT = """
@jit
def kernel(x, out, seen, n, big):
    block, ring = tl.program_id(0), alloc([512], tl.float32, nv_mma_shared_layout=False)
    row, column = tl.arange(0, 8)[:, None], tl.arange(0, 32)[None, :]
    carried = row * 32 + column
    for step in range(5):
        own = (block * 5 + step) * 256 + row * 32 + column
        index = $index
        tl.store(seen + own, (index + own * 0).to(tl.int64))
        tile = tl.load(x + ($loaded).to(tl.int32) + own * 0, mask=($mask) & (own >= 0), other=-1.0)
        tl.store(ptr(ring, ((($shared).to(tl.int32) + own * 0) & 511,)), tile, mask=($kept) & (own >= 0))
        tl.debug_barrier()
        tile += tl.load(ptr(ring, ((own + $skew) & 511,)), mask=($kept) & (own >= 0), other=0.0)
        tl.debug_barrier()
        tl.store(out + ($stored), tile, mask=($stored_mask) & (own >= 0))
        carried += n
seen = np.zeros(6 * 5 * 256, np.int64)
kernel[(6,)](x, out, seen, $n, $big)
import zlib
open(r"$file", "w").write(str((zlib.crc32(out), zlib.crc32(seen))))
"""


def index(rng, depth):
    """It may wrap round in any of its types."""
    if not depth:
        return rng.choice(["row", "column", "own", "own", "carried", "(column + step)", "(row + block * big)"])
    a, scalar = index(rng, depth - 1), rng.choice(["n", "big", "block", "(step - 2)", "3", "64"])
    through, wide = rng.choice(["int8", "uint8", "int16", "uint32", "int64"]), rng.choice(["int32", "int64"])
    choices = [
        f"({a} {rng.choice('+-*')} {scalar})",
        f"({scalar} - {a})",
        f"({a} {rng.choice('++--*^')} {index(rng, depth - 1)})",
        f"({a} {rng.choice(['%', '//'])} n)",
        f"{a}.to(tl.{through}).to(tl.{wide})",
        f"tl.where({mask(rng, depth - 1)}, {a}, 7)",
    ]
    return rng.choice(choices)


def mask(rng, depth):
    other = rng.choice(["n", "(n * step)", "(block * 1000)", index(rng, depth)])
    unsigned = rng.choice(["", "", ".to(tl.uint32)"])
    return f"({index(rng, depth)}{unsigned} {rng.choice(['<', '<=', '>=', '==', '!='])} {other}{unsigned})"


def outcome(file, blanks):
    result = run(SCRIPT, file=file, **blanks)
    findings = [(each.kind, each.severity, each.message, each.count) for each in result.findings]
    return digests(result.timelines, ""), result.timelines[-1].remarks, findings, file.read_text()


@pytest.mark.parametrize("seed", [*range(5), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(5, 40))])
def test_remembering_changes_nothing(seed, tmp_path, monkeypatch):
    rng = random.Random(seed)
    box = ["(column < n)", "((row > 1) & (column < 20))", "(own < 5000)", "(own >= 0)"]
    blanks = {
        "index": index(rng, 3),
        "loaded": rng.choice([f"{index(rng, 2)} & 0xFFFF", "own * 9 - n", "row * n + column * 2 + step", "9000 - own"]),
        "mask": rng.choice([mask(rng, 1), *box]),
        "shared": rng.choice(["own", "own", "own ^ 5", "own * 2"]),
        "kept": rng.choice([mask(rng, 0), *box]),
        "skew": rng.choice([0, 0, 256]),
        "stored": rng.choice(["own", "own * 9", "own ^ 33", "own // 2", "own - row * 31 + column * 7"]),
        "stored_mask": rng.choice([mask(rng, 1), *box]),
        "n": rng.randint(2, 40),
        "big": rng.choice([100, 2**29 + 5, 2**31 - 9]),
    }
    fast = outcome(tmp_path / "sums", blanks)
    monkeypatch.setattr(memo, "_MAX_BYTES", 0)
    monkeypatch.setattr(lanes, "suits_templates", lambda op: False)
    monkeypatch.setattr(addresses.Addresses, "make_window", lambda self: None)
    assert outcome(tmp_path / "sums", blanks) == fast


def test_a_masked_first_lane_may_point_anywhere():
    script = """
    @jit
    def kernel(x, out, far):
        at = tl.arange(0, 64)
        tl.store(out + at, tl.load(x + tl.where(at > 0, at.to(tl.int64), far), mask=at > 0, other=0.0))
    kernel[(1,)](x, out, 1 << 62)
    close(out[1:64], x[1:64])
    """
    assert run(script).ok


@pytest.mark.parametrize("seed", range(5))
def test_a_cache_of_bitmaps_holds_what_one_of_sets_does(seed):
    rng, cache, young, old = random.Random(seed), Cache(3000), set(), set()
    for _ in range(200):
        stride, distance = rng.choice([1, 3, 64, CHUNK_LINES + 1]), rng.randrange(-300, 3 * CHUNK_LINES)
        numbers = range(-7, stride * rng.randint(1, 200), stride)
        lines = {number + distance for number in numbers}
        missing = cache.touch(moved(as_lines(numbers), distance))
        assert list(numbers_of(missing)) == sorted(lines - young - old)
        assert count_of(missing) == len(lines - young - old)
        young |= lines
        if len(young) > 1500:
            young, old = set(), young
