import os

import pytest
from library.bench import Bench

TARGETS = os.environ.get("TILETICK_LIBRARY_TARGETS", "Ascend910B1").split(",")
SEEDS = int(os.environ.get("TILETICK_LIBRARY_SEEDS", "1"))


@pytest.fixture(params=[(target, seed) for target in TARGETS for seed in range(SEEDS)], ids="{0[0]}-{0[1]}".format)
def bench(request):
    """Each test has a seed of its own. The variables above ask for more targets and seeds."""
    target, seed = request.param
    return Bench(target, [seed, *request.node.name.encode()])
