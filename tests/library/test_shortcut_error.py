"""Shortened library launches against whole ones, on seeded shapes, with L2 cold, warm and too small."""

import random

import pytest
from library.bench import Bench

from tiletick.frontends import library
from tiletick.sim.dtypes import F16, F32


def product(device, rng):
    m = rng.choice([1, rng.randint(2, 64), rng.randint(300, 2500), rng.randint(300, 2500)])
    n, k = rng.randint(3000, 12000 if m < 100 else 6000), 64 * rng.randint(24, 100)
    weights = device.empty(F16, (n, k), cached=rng.random() < 0.3)
    library.matmul(device, device.empty(F16, (m, n)), device.empty(F16, (m, k)), weights)


def gate(device, rng):
    shape = rng.randint(3000, 7000), rng.randint(3000, 7000)
    library.glu(device, "silu", *(device.empty(F16, shape, cached=rng.random() < 0.5) for _ in range(3)))


def rows(device, rng):
    shape = rng.randint(6000, 14000), rng.randint(700, 4200)
    library.l2_norm(device, *(device.empty(F32, shape, cached=rng.random() < 0.5) for _ in range(2)), 1e-6)


def timed(seed, *, exact):
    rng = random.Random(seed)
    figures = {"l2.warm": rng.choice([0, 1]), "l2.capacity": rng.choice([24, 96, 192]) << 20}
    bench = Bench(rng.choice(["Ascend910B1", "Ascend910B4"]), values=False, exact=exact, figures=figures)
    (product, gate, product, rows)[seed % 4](bench.device, rng)
    return bench.device.launched[-1]


@pytest.mark.long
@pytest.mark.parametrize("seed", range(8))
def test_a_shortened_launch_is_within_three_percent(seed):
    assert timed(seed, exact=False).total_cycles == pytest.approx(timed(seed, exact=True).total_cycles, rel=0.03)
