"""Scalar accesses to global memory go through a cache of 64-byte lines that nothing keeps coherent."""

import itertools
import random

import pytest
from checks.kernels import (
    GM,
    WHOLE,
    barrier,
    buffer,
    core_set,
    core_wait,
    faults,
    fill,
    function,
    line_of,
    load,
    only,
    pair,
    store,
    tile_of,
    when,
)

import tiletick

DRAIN = barrier("ALL")
MARKED = "{markDCacheInvalidatePatternVisited = 0 : i32}"
BYPASS = "{disableDCache = 0 : i32, markDCacheInvalidatePatternVisited = 0 : i32}"
FLUSH_ALL = "hivm.hir.dcci(<all_cache_lines>, <all>)"
MEET = "\n".join([DRAIN, core_set("VECTOR", "MTE3", 1, "INTER_BLOCK"), core_wait("VECTOR", "MTE3", 1)])
_names = itertools.count()


def at(index, text):
    name = f"%v{next(_names)}"
    return f"{name} = arith.constant {index} : index\n" + text.replace("@", name)


def put(index):
    return at(index, f"memref.store %one, %x[@] : {WHOLE}")


def get(index, marks=MARKED):
    return at(index, f"@_value = memref.load %x[@] {marks} : {WHOLE}")


def element(index):
    kind = f"memref<1xf32, strided<[1], offset: ?>, {GM}>"
    cast = f"@_view = memref.reinterpret_cast %x to offset: [@], sizes: [1], strides: [1] : {WHOLE} to {kind}\n"
    return lambda text: at(index, cast + text.replace("#", f"@_view : {kind}", 1))


def flush(index, kind="out"):
    return element(index)(f"hivm.hir.dcci(<single_cache_line>, <{kind}>, #)")


def kernel(*body, attributes=""):
    tests = [f"%is{n} = arith.cmpi eq, %block, %c{n} : index" for n in range(2)]
    one = buffer("e", 0, "memref<1xf32, #hivm.address_space<ub>>")
    return function(tests, buffer("a", 0), one, tile_of("t", "x"), fill("a"), DRAIN, *body, attributes=attributes)


def fault(text, blocks=1):
    return only(text, "race", blocks).details["fault"]


@pytest.mark.parametrize(("stride", "shared"), [(1, True), (8, True), (15, True), (16, False), (32, False)])
@pytest.mark.parametrize("after", ["", FLUSH_ALL])
def test_blocks_that_store_into_one_line(stride, shared, after):
    text = kernel(at(stride, f"%i = arith.muli %block, @ : index\nmemref.store %one, %x[%i] : {WHOLE}"), after)
    assert [found.details["fault"] for found in faults(text, 4)] == ["cache-shared-line"] * shared


def test_blocks_may_share_a_line_in_turn():
    assert faults(kernel(when("%is0", put(0), flush(0)), MEET, when("%is1", put(1))), 2) == []
    assert fault(kernel(when("%is0", put(0)), MEET, when("%is1", put(1))), 2) == "cache-shared-line"
    early_fill = kernel(when("%is0", put(0), flush(0)), when("%is1", get(2)), MEET, when("%is1", put(1)))
    assert fault(early_fill, 2) == "cache-shared-line"


@pytest.mark.parametrize("ordering", ["", "{ordering = #hivm.ordering<unordered>}"])
def test_a_lock_flushes_the_cache(ordering):
    word = f"memref<1xi64, {GM}>"
    take, release = (f"hivm.hir.sync_block_{name} {ordering} lock_var(%p : {word})" for name in ("lock", "unlock"))
    body = get(0), put(0), f"memref.store %one, %x[%block] : {WHOLE}"
    assert faults(function(take, *body, release, arguments=f", %p: {word}"), 4) == []


@pytest.mark.parametrize(
    ("between", "sound"),
    [
        (flush(0), True),
        (flush(15), True),
        (flush(0, "all"), True),
        (FLUSH_ALL, True),
        ("hivm.hir.dcci(<all_cache_lines>, <out>)", True),
        ("", False),
        (flush(16), False),
        (flush(0, "ub"), False),
        ("hivm.hir.dcci(<all_cache_lines>, <ub>)", False),
        ("hivm.hir.dcci(<all_cache_lines>, <atomic>)", False),
        ("hivm.hir.dcci(<single_cache_line>, <out>)", False),
    ],
)
def test_which_flushes_reach_a_line(between, sound):
    written_back = faults(kernel(put(3), between, pair("S", "MTE2"), load("a", "t")))
    assert [found.details["fault"] for found in written_back] == ["cache-not-written-back"] * (not sound)
    dropped = faults(kernel(get(3), DRAIN, store("a", "t"), pair("MTE3", "S"), between, get(4)))
    assert [found.details["fault"] for found in dropped] == ["cache-stale-load"] * (not sound)


def test_the_read_must_wait_for_the_flush():
    text = kernel(put(0), pair("S", "MTE2"), flush(0), load("a", "t"))
    assert line_of(text, "dcci") in only(text, "race").lines


def test_the_flag_after_a_flush_is_not_called_redundant():
    text = kernel(put(0), pair("S", "MTE2"), flush(0), pair("S", "MTE2", 1), load("a", "t"))
    removable = [line for found in tiletick.check(text=text).findings for line in found.lines]
    assert line_of(text, "EVENT_ID0") in removable
    assert line_of(text, "EVENT_ID1") not in removable


def test_only_loads_that_will_go_through_the_cache_are_judged():
    def severities(marks, attributes=""):
        text = kernel(get(0, marks), DRAIN, store("a", "t"), DRAIN, get(0, marks), attributes=attributes)
        return [found.severity for found in faults(text)]

    assert severities(MARKED) == ["error"]
    assert severities(BYPASS) == []
    assert severities("") == ["warning"]
    assert severities("", "attributes {hivm.storage_aligned}") == []


def test_a_missing_flag_is_one_finding():
    assert "fault" not in only(kernel(get(0), DRAIN, store("a", "t"), get(0)), "race", notes=False).details


def goes_wrong(steps):
    """Runs the steps on two write-back caches that never evict, and on one coherent memory."""
    memory, truth, caches, dirty = dict.fromkeys(range(32), 0), dict.fromkeys(range(32), 0), [{}, {}], set()

    def write_back(core, lines):
        for line in lines:
            held = caches[core].pop(line, {})
            memory.update(held if (core, line) in dirty else {})
            dirty.discard((core, line))

    for stamp, (core, action, index) in enumerate(steps, 1):
        line = index // 16
        if action in ("get", "put"):
            caches[core].setdefault(line, {i: memory[i] for i in range(16 * line, 16 * line + 16)})
        if action == "put":
            caches[core][line][index] = truth[index] = stamp
            dirty.add((core, line))
        elif action == "dma":
            memory[index] = truth[index] = stamp
        elif action in ("flush", "flush all"):
            write_back(core, [line] if action == "flush" else [0, 1])
        elif (caches[core][line] if action == "get" else memory)[index] != truth[index]:
            return True
    write_back(0, [0, 1])
    write_back(1, [0, 1])
    return memory != truth


@pytest.mark.parametrize("seed", range(40))
def test_against_a_model_of_the_caches(seed):
    """Every write has bytes of its own, so none can mend what another broke."""
    draw = random.Random(seed)
    spell = {
        "get": get,
        "put": put,
        "bypass": lambda index: get(index, BYPASS),
        "dma": lambda index: element(index)("hivm.hir.store ins(%e : ONE) outs(#)"),
        "flush": flush,
        "flush all": lambda index: FLUSH_ALL,
    }
    places = draw.sample([0, 1, 2, 15, 16, 17, 31], 7)
    steps, written = [], []
    for place in places:
        action = draw.choice([*spell, "get", "flush"])
        written += [place] * (action in ("put", "dma"))
        steps.append((draw.randrange(2), action, place if place in written or not written else draw.choice(written)))
    body = [f"{when(f'%is{core}', spell[action](index))}\n{MEET}" for core, action, index in steps]
    text = kernel(*body).replace("ONE", "memref<1xf32, #hivm.address_space<ub>>")
    assert bool(faults(text, 2, notes=False)) == goes_wrong(steps), steps
