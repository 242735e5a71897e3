"""A lock that blocks get in any order keeps its critical sections apart, and orders nothing else."""

import itertools
import random

import numpy as np
import pytest
from checks.kernels import (
    GM,
    add,
    barrier,
    buffer,
    core_set,
    core_wait,
    faults,
    fill,
    function,
    line_of,
    load,
    loop,
    only,
    store,
    tile_of,
    told,
    when,
)

import tiletick

WORD = f"memref<1xi64, {GM}>"
DRAIN = barrier("ALL")
READ, WRITE = f"{load('a', 't')}\n{DRAIN}", f"{store('a', 't')}\n{DRAIN}"
ATOMIC = f"{store('a', 't', atomic='add')}\n{DRAIN}"


def lock_op(name, word="p"):
    return f"hivm.hir.{name} {{ordering = #hivm.ordering<unordered>}} lock_var(%{word} : {WORD})"


def locked(*body, word="p"):
    return "\n".join([lock_op("sync_block_lock", word), *body, lock_op("sync_block_unlock", word)])


def kernel(*body):
    tests = [f"%is{n} = arith.cmpi eq, %block, %c{n} : index" for n in range(3)]
    start = [*tests, buffer("a", 0), buffer("b", 256), tile_of("t", "x"), fill("a"), DRAIN]
    return function(start, *body, arguments=f", %p: {WORD}, %q: {WORD}")


@pytest.mark.parametrize("blocks", [1, 2, 100])
def test_no_update_is_lost_when_blocks_come_several_times(blocks, tmp_path):
    increment = locked(load("b", "t"), DRAIN, add("b", "b", "a"), DRAIN, store("b", "t"))
    text = kernel(loop("%c3", increment), lock_op("free_lock_var"))
    np.save(tmp_path / "x.npy", np.zeros(64, np.float32))
    zeros, word = {"file": str(tmp_path / "x.npy")}, {"dtype": "int64", "shape": [1]}
    launch = {"grid": [blocks], "args": {"0": zeros, "1": zeros, "2": word, "3": word}}
    result = tiletick.simulate(text=text, launch=launch, exact=True)
    assert [finding for finding in result.findings if finding.severity != "note"] == []
    np.testing.assert_array_equal(result.outputs["0"], 3 * blocks)


def test_blocks_need_not_come():
    assert faults(kernel(when("%is1", locked(WRITE)), when("%is2", locked(WRITE))), 4) == []


def test_the_first_to_arrive_is_served_first():
    text = kernel(when("%is0", loop("%c64", fill("b"), DRAIN)), locked(WRITE))
    timeline = tiletick.simulate(text=text, launch={"grid": [2]}).timelines[0]
    assert timeline.threads.end[1] < timeline.threads.end[0]


def test_a_guarded_write_does_not_hide_an_earlier_bare_one():
    text = kernel(when("%is0", WRITE), locked(WRITE))
    found = only(text, "race", 2)
    assert line_of(text, "hir.store") in found.lines
    assert "either may get it first" in told(found)


def test_other_sync_can_fix_who_comes_first():
    meet = core_set("VECTOR", "MTE3", 1, "INTER_BLOCK") + "\n" + core_wait("VECTOR", "MTE3", 1)
    assert faults(kernel(when("%is0", locked(meet, WRITE)), when("%is1", meet, locked(), READ)), 2) == []
    only(kernel(when("%is0", meet, locked(WRITE)), when("%is1", meet, locked(), READ)), "race", 2)


@pytest.mark.parametrize("keeper", [0, 1])
def test_a_lock_that_is_kept_hangs_whoever_came_first(keeper):
    release = when(f"%is{1 - keeper}", lock_op("sync_block_unlock"))
    found = only(kernel(lock_op("sync_block_lock"), release), "deadlock", 2)
    assert f"block {keeper}" in told(found)
    assert "release" in found.fix
    assert faults(kernel(lock_op("sync_block_lock"), release, lock_op("free_lock_var")), 2) == []


def test_two_locks_in_opposite_orders():
    one_way, other_way = locked(locked(word="q")), locked(locked(), word="q")
    late = loop("%c64", loop("%c4", fill("b"), DRAIN, index="j"))
    assert (
        "different orders" in only(kernel(when("%is0", one_way), when("%is1", late, other_way)), "deadlock", 2).message
    )
    assert faults(kernel(when("%is0", one_way), when("%is1", late, one_way)), 2) == []
    assert faults(kernel(when("%is0", one_way, other_way)), 2) == []


@pytest.mark.parametrize("seed", range(30))
def test_races_against_every_pair_of_accesses(seed):
    draw = random.Random(seed)
    guards = ["p"] * 5 + [None, draw.choice(["p", "q"])]
    steps = [(draw.randrange(3), draw.choice([READ, READ, WRITE, ATOMIC]), draw.choice(guards)) for _ in range(5)]
    text = kernel(*(when(f"%is{block}", locked(op, word=word) if word else op) for block, op, word in steps))
    racy = any(
        block != other_block and (op != other_op or op == WRITE) and not (word and word == other_word)
        for (block, op, word), (other_block, other_op, other_word) in itertools.combinations(steps, 2)
    )
    assert {finding.kind for finding in faults(text, 3, notes=False)} == ({"race"} if racy else set())
