"""A race with a load is a warning if nothing uses the load, and an error if anything does."""

import pytest
from checks.kernels import (
    TILE,
    add,
    barrier,
    buffer,
    faults,
    fill,
    function,
    load,
    loop,
    store,
    tile_of,
    when,
)
from triton_host.scripts import write

import tiletick

ALL = barrier("ALL")
START = [buffer("a", 0), buffer("b", 256), buffer("c", 512), tile_of("in", "x"), tile_of("out", "y")]
RACE = [fill("a"), ALL, store("a", "out"), load("b", "out"), ALL]
SCALAR = f"%v = memref.load %b[%c3] : {TILE}"
BRANCH = [SCALAR, "%big = arith.cmpf ogt, %v, %one : f32", when("%big", store("a", "in"))]


def severities(*body, blocks=1):
    return [(each.kind, each.severity) for each in faults(function(START, *body, ALL), blocks)]


@pytest.mark.parametrize(
    "after",
    [
        [],
        [add("c", "b", "b")],
        [fill("b"), ALL, store("b", "in")],
        [add("c", "b", "b"), ALL, fill("c"), ALL, store("c", "in")],
        [loop("%c0", store("b", "in"))],
    ],
)
def test_a_load_that_goes_nowhere_is_a_warning(after):
    assert severities(RACE, after) == [("race", "warning")]


@pytest.mark.parametrize(
    "after",
    [
        [store("b", "in")],
        [store("b", "in", atomic="add")],
        [add("c", "b", "a"), ALL, add("a", "c", "c"), ALL, store("a", "in")],
        [loop("%c3", add("b", "b", "b"), ALL), store("b", "in")],
        BRANCH,
    ],
)
def test_a_load_that_is_used_is_an_error(after):
    assert severities(RACE, after) == [("race", "error")]


def test_one_used_iteration_makes_it_an_error():
    assert severities(loop("%c3", *RACE), store("b", "in")) == [("race", "error")]


def test_a_load_whose_own_write_races_may_be_used():
    found = severities(RACE[:-1], fill("b"), ALL, store("b", "in"))
    assert found == [("race", "error")] * 2


def test_between_blocks():
    own = tile_of("own", "y", "%block")
    assert severities(own, fill("a"), ALL, store("a", "own"), ALL, load("b", "out"), blocks=2) == [("race", "warning")]


NEIGHBOUR = """
@triton.jit
def k(x, out, n):
    at = tl.program_id(0) * 32 + tl.arange(0, 32)
    ahead = tl.load(x + at + 32)
    tl.store(x + at, 1.0)
    {}
k[(2,)](x, out, 5)
"""


@pytest.mark.parametrize("target", ["Ascend910B3", "ivcore11", "wormhole"])
def test_on_each_machine(tmp_path, target):
    def races(use):
        result = tiletick.check(write(tmp_path, NEIGHBOUR.format(use)), target=target, compiler="own", notes=False)
        return {finding.severity for finding in result.findings if finding.kind == "race"}

    assert races("ahead * 2") == set()
    assert races("if n > 3: tl.store(out + at, ahead * 2)") == {"error"}
    # A GPU keeps the tile in registers, which the timeline does not show.
    assert races("if n > 9: tl.store(out + at, ahead * 2)") == {"error" if target == "ivcore11" else "warning"}


@pytest.mark.long
@pytest.mark.parametrize(("use", "severity"), [([], "warning"), ([store("b", "in")], "error")])
def test_in_a_sampled_run(use, severity):
    own = [tile_of("out", "y", "%block"), tile_of("in", "x", "%block"), *START[:3]]
    launch = {"grid": [40_000], "args": {name: {"dtype": "f32", "shape": [64 * 40_000]} for name in "xy"}}
    result = tiletick.simulate(text=function(own, RACE, use, ALL), launch=launch, values=False, notes=False)
    assert not result.exact
    assert [(finding.kind, finding.severity) for finding in result.findings] == [("race", severity)]
