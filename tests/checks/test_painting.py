import random

import numpy as np
import pytest
from checks.kernels import GM, WHOLE, buffer, function, load, store

import tiletick
from tiletick.traces.checks import dependences
from tiletick.traces.checks.evidence import Evidence


@pytest.mark.parametrize("seed", range(6))
def test_painting_finds_the_same_dependences_as_cells(seed, monkeypatch):
    choose = random.Random(seed)
    body = [buffer("a", 0)]
    for number in range(40):
        stride = choose.choice([1, 1, 2, 3])
        window = f"memref<64xf32, strided<[{stride}], offset: ?>, {GM}>"
        body += [
            f"%o{number} = arith.constant {choose.randrange(300)} : index",
            f"%w{number} = memref.reinterpret_cast %y to offset: [%o{number}], sizes: [64], strides: [{stride}] "
            f": {WHOLE} to {window}",
            choose.choice([load("a", f"w{number}", source_type=window), store("a", f"w{number}", target_type=window)]),
        ]
    (timeline,) = tiletick.check(text=function(body), notes=False).timelines
    found = []
    for cells_per_run in (0, 1 << 30):
        monkeypatch.setattr(dependences, "_CELLS_PER_RUN", cells_per_run)
        found.append(Evidence(timeline).dependences)
    assert len(found[0].first) > 40
    assert all(map(np.array_equal, *found))
