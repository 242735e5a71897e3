"""The checker's shortcuts against plain ways of getting the same answers."""

import random
from collections import defaultdict

import numpy as np
import pytest
from checks import kernels as k
from checks.test_oracle import random_kernel

import tiletick
from tiletick.sim import columns
from tiletick.sim.machine.instruction import Kind
from tiletick.traces import checks
from tiletick.traces.checks import crossings
from tiletick.traces.checks.order import HappensBefore, SyncGraph
from tiletick.traces.checks.repeats import repeating_rows

ORDERED = [True, False, True, False]


def random_graph(rng):
    """Six threads in two blocks. Each wait is made after its sets, so there is no cycle."""
    made, releases, sets = [], [], []
    reach = rng.choice([1, 3, 3, 6])
    for number in range(rng.randrange(2, 120)):
        thread, pipe = rng.randrange(6), rng.randrange(len(ORDERED))
        kind = rng.choice([Kind.WORK, Kind.SET, Kind.SET, Kind.WAIT, Kind.WAIT, Kind.BARRIER if pipe else Kind.DRAIN])
        if kind is Kind.SET:
            sets.append(number)
        elif kind is Kind.WAIT:
            near = [each for each in sets if made[each][0] // reach == thread // reach][-4:]
            others = [each for each in near if made[each][0] != thread]
            chosen = rng.sample(others, 2) if len(others) > 1 and rng.random() < 0.3 else rng.sample(near, bool(near))
            releases += [(number, each) for each in chosen]
        made.append((thread, pipe, kind))
    order = sorted(range(len(made)), key=lambda number: made[number][0])
    thread, pipe, kind = np.array([made[number] for number in order], np.int32).T
    pairs = sorted((order.index(wait), order.index(setter)) for wait, setter in releases)
    waits, setters = np.array(pairs, np.int32).reshape(-1, 2).T
    blocks = np.array([0, 0, 0, 1, 1, 1])
    return SyncGraph(thread, pipe.astype(np.uint8), kind.astype(np.uint8), waits, setters, ORDERED, False, blocks)


def reachable(graph):
    """For each row of work, the rows that start only after it is done."""
    thread, pipe, kind = (column.tolist() for column in graph[:3])
    edges = defaultdict(set)
    for b in range(len(thread)):
        edges["start", b].add(("done", b))
        for a in (a for a in range(b) if thread[a] == thread[b]):
            same = pipe[a] == pipe[b]
            holds = kind[a] in (Kind.WAIT, Kind.BARRIER, Kind.DRAIN) or ORDERED[pipe[a]]
            if holds and (same or pipe[a] == 0):
                edges["done", a].add(("start", b))
            if kind[b] == Kind.DRAIN or (same and kind[b] in (Kind.SET, Kind.BARRIER)):
                edges["done", a].add(("done", b))
    for wait, setter in zip(graph.waits.tolist(), graph.sets.tolist()):
        edges["done", setter].add(("done", wait))
    for row in (row for row in range(len(thread)) if kind[row] == Kind.WORK):
        seen, work = set(), [("done", row)]
        while work:
            fresh = edges[work.pop()] - seen
            seen |= fresh
            work += fresh
        yield row, [("start", other) in seen for other in range(len(thread))]


@pytest.mark.parametrize("dense", [512, 0])
def test_order_within_threads_blocks_and_grids_is_reachability(dense, monkeypatch):
    monkeypatch.setattr(crossings, "_DENSE_THREADS", dense)
    across = 0
    for seed in range(dense % 3, 80, 2):
        graph = random_graph(random.Random(seed))
        order, rows = HappensBefore(graph), np.arange(len(graph.thread))
        order.require_no_cycle()
        for row, expected in reachable(graph):
            assert order.before(np.full(len(rows), row), rows).tolist() == expected, (seed, row)
            across += (graph.thread[expected] != graph.thread[row]).sum()
    assert across > 100


@pytest.mark.parametrize("thread", [[0, 0, 0, 0], [0, 0, 1, 1]], ids=["one thread", "one block"])
def test_waits_that_release_each_other_are_refused(thread):
    kind = np.array([Kind.WAIT, Kind.SET] * 2, np.uint8)
    pipe, waits, sets = np.array([1, 1, 2, 2], np.uint8), np.array([0, 2]), np.array([3, 1])
    order = HappensBefore(SyncGraph(np.array(thread), pipe, kind, waits, sets, ORDERED, False, np.array([0, 0])))
    with pytest.raises(tiletick.InputError, match="inconsistent"):
        order.require_no_cycle() or order.rank


def verdicts(timeline, monkeypatch):
    """With and without leaving out the blocks that repeat."""
    fast = checks.check_timeline(timeline)
    with monkeypatch.context() as patch:
        patch.setattr(checks, "_WORTH_LEAVING_OUT", 1)
        return fast, checks.check_timeline(timeline)


def test_leaving_out_repeated_blocks_changes_no_verdict(monkeypatch):
    clean = faulty = 0
    for seed in range(40):
        result = tiletick.simulate(text=random_kernel(seed)[0], launch={"grid": [3]}, values=False, notes=False)
        fast, plain = verdicts(result.timelines[0], monkeypatch)
        assert fast == plain, seed
        if repeating_rows(result.timelines[0]).any():
            clean, faulty = clean + result.ok, faulty + (not result.ok)
    assert min(clean, faulty) >= 4


@pytest.mark.parametrize(
    ("only_in_block_3", "kind"),
    [
        (["%at = arith.select %last, %b, %a : " + k.TILE, k.fill("b"), k.load("at", "in")], "race"),
        (["scf.if %last {", k.fill("a"), "}", k.load("a", "in")], "race"),
        ([k.fill("b"), k.barrier("ALL"), "%to = arith.select %last, %c0, %block : index",
          k.tile_of("out", "y", "%to"), k.store("b", "out")], "race"),
    ],
    ids=["an address on chip", "an instruction", "a global address"],
)  # fmt: skip
def test_a_fault_in_one_block_of_many_is_found(only_in_block_3, kind):
    start = [k.buffer("a", 0), k.buffer("b", 256), k.tile_of("in", "x"), "%last = arith.cmpi eq, %block, %c3 : index"]
    text = k.function(start, only_in_block_3)
    found = [{f.kind for f in tiletick.simulate(text=text, launch={"grid": [n]}).findings} for n in (3, 8)]
    assert [kind in each for each in found] == [False, True]


@pytest.mark.parametrize("seed", range(12))
def test_packed_keys_sort_as_lexsort_does(seed):
    rng = np.random.default_rng(seed)
    spans = rng.choice([1, 2, 300, 1 << 20, 1 << 62], rng.integers(1, 4))
    keys = [rng.choice(rng.integers(-span, span, 9), 1500) for span in spans]
    keys.insert(seed % 2, rng.integers(0, 200, 1500).astype([np.uint8, bool, np.int32][seed % 3]))
    order, changed = columns.sorted_runs(*keys)
    assert order.tolist() == np.lexsort(keys[::-1]).tolist()
    assert changed.tolist() == columns.changes(*(key[order] for key in keys)).tolist()
    assert columns.unique(keys[0]).tolist() == np.unique(keys[0]).tolist()
