"""Gathers and scatters go row by row where they can. That must equal going element by element."""

import numpy as np
import pytest
from pins.columns import digests
from triton_host.scripts import passes

from tiletick.hw.ascend.a2.isa.lanes import Lanes
from tiletick.sim.ir.layout import scattered_bytes


@pytest.mark.parametrize("seed", range(20))
def test_scattered_rows_cover_their_bytes_in_the_longest_runs(seed):
    random = np.random.default_rng(seed)
    width, length = int(random.choice([1, 2, 4])), int(random.choice([1, 2, 6, 8]))
    addresses = random.integers(-20, 20, random.integers(1, 30)) * width * int(random.choice([1, 2, length]))
    covered = sorted({int(address) + byte for address in addresses for byte in range(width * length)})
    stretches = np.split(covered, np.flatnonzero(np.diff(covered) > 1) + 1)
    lowest, pattern = scattered_bytes(addresses, width, length)
    assert [lowest + start + byte for start in pattern.starts for byte in range(pattern.run)] == covered
    assert pattern.run == np.gcd.reduce([len(stretch) for stretch in stretches])


MOVES = """
@triton.jit
def move(x, sources, out, targets, low, high, ROWS: tl.constexpr, WIDTH: tl.constexpr):
    rows, columns = tl.arange(0, ROWS), tl.arange(0, WIDTH)[None, :]
    source, target = tl.load(sources + rows)[:, None], tl.load(targets + rows)[:, None]
    is_used = (columns >= low) & (columns < high)
    for step in range(3):
        tile = tl.load(x + step * 7 + source + columns, mask=(source >= 0) & is_used, other=-1)
        tl.store(out + step * 600 + target + columns, tile, mask=(target >= 0) & is_used)

random = np.random.default_rng(0)
for dtype, width, low, high in (("f4", 16, 0, 16), ("f2", 32, 0, 21), ("i1", 32, 3, 30), ("f4", 1, 0, 1)):
    x, out = random.integers(1, 99, 300).astype(dtype), np.zeros(1800, dtype)
    sources, targets = random.integers(-40, 200, 16, "i4"), (random.permutation(16).astype("i4") - 2) * 37
    move[(1,)](x, sources, out, targets, low, high, 16, width)
    expected = np.zeros((3, 600))
    for step in range(3):
        for source, target in zip(sources[targets >= 0], targets[targets >= 0]):
            expected[step, target + low : target + high] = x[step * 7 + source :][low:high] if source >= 0 else -1
    assert (out == expected.ravel()).all()
"""


def test_rows_are_moved_as_their_elements_would_be(tmp_path, monkeypatch):
    copy_rows, outcomes = Lanes.copy_rows, []

    def noted(*args, **kwargs):
        outcomes.append(copy_rows(*args, **kwargs))
        return outcomes[-1]

    monkeypatch.setattr(Lanes, "copy_rows", noted)
    by_rows = passes(tmp_path, MOVES, compiler="own")
    assert any(outcomes)
    monkeypatch.setattr(Lanes, "copy_rows", lambda *_, **__: False)
    by_elements = passes(tmp_path, MOVES, compiler="own")
    assert digests(by_rows.timelines, "script.py") == digests(by_elements.timelines, "script.py")
