"""Instructions and copies that cores and addresses share, against ones that are made afresh for every transfer."""

import random

import pytest
from pins.columns import digests

import tiletick
from tiletick.hw.spatial.isa import blocks, transfers

SCRIPT = """
import zlib
import numpy as np, triton, triton.language as tl
@triton.jit
def kernel(x, y, out, rows, columns, pitch):
    down = tl.program_id(0) * {height} + tl.arange(0, {height})[:, None]
    total = tl.zeros(({height}, {width}), tl.float32)
    for start in range(0, columns, {width}):
        across = start + tl.arange(0, {width})[None, :]
        total += tl.load(x + {skew} + {row} * pitch + across, mask=(down < rows) & (across < columns), other=1.0)
        total += tl.load(y + across * {stride})
    across = tl.program_id(1) * {width} + tl.arange(0, {width})[None, :]
    tl.store(out + down * pitch + across, total, mask=down < rows)
x, y = np.random.default_rng(0).standard_normal((2, 1 << 17)).astype("{dtype}")
out = np.zeros(1 << 17, "f4")
kernel[triton.cdiv({rows}, {height}), 2](x, y, out, {rows}, {columns}, {pitch})
open(r"{file}", "w").write(str(zlib.crc32(out)))
"""


def outcome(text, file):
    result = tiletick.simulate("script.py", text=text, target="wormhole", exact=True)
    assert result.ok
    return digests(result.timelines, ""), file.read_text()


@pytest.mark.parametrize("seed", [*range(2), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(2, 10))])
def test_sharing_changes_nothing(seed, tmp_path, monkeypatch):
    rng, file = random.Random(seed), tmp_path / "sum"
    text = SCRIPT.format(
        height=rng.choice([8, 32, 64]),
        width=rng.choice([16, 32, 64]),
        rows=rng.randint(70, 200),
        columns=rng.randint(200, 400),
        pitch=rng.choice([400, 413, 512]),
        skew=rng.choice([0, 0, 5, 1024]),
        row=rng.choice(["down", "(down % 50)", "(255 - down)"]),
        stride=rng.choice([1, 1, 70]),
        dtype=rng.choice(["f2", "f4"]),
        file=file,
    )
    shared = outcome(text, file)
    monkeypatch.setattr(transfers, "_FARTHEST", 0)  # no address is then shifted
    monkeypatch.setattr(transfers, "_MAX_PLANS", 0)
    monkeypatch.setattr(transfers, "direct", lambda *effect: None)
    monkeypatch.setattr(blocks, "_MAX_PLANS", 0)
    assert outcome(text, file) == shared
