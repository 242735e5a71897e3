"""The random tile programs that Ascend's lowering is tested on must match the interpreter here too."""

import os
import random

import pytest
from lowering import mixed_programs, test_random_tiles, tile_programs

from tiletick.plugins import Plugins

WORMHOLE = Plugins().target("wormhole")


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILETICK_SEEDS", 30))))
def test_random_program(seed, monkeypatch):
    monkeypatch.setattr(tile_programs, "TARGET", WORMHOLE)
    test_random_tiles.test_random_program(seed)


@pytest.mark.parametrize("seed", range(int(os.environ.get("TILETICK_SEEDS", 8))))
def test_random_control_flow(seed):
    mixed_programs.verified(mixed_programs.random_program(random.Random(seed)), 3, WORMHOLE)
