"""Each fault beside its repair."""

import re

import pytest
from checks.kernels import (
    GM,
    TILE,
    UB,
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
    mixed,
    only,
    pair,
    set_flag,
    store,
    tile_of,
    told,
    wait_flag,
    when,
)

START = [buffer("a", 0), buffer("b", 256), tile_of("in", "x"), tile_of("out", "y")]


@pytest.mark.parametrize(
    ("before", "first", "second", "repair", "hazard", "advice"),
    [
        ("", load("a", "in"), add("b", "a", "a"), pair("MTE2", "V"), "RAW", "MTE2->V"),
        (
            fill("a") + "\n" + barrier("ALL"),
            store("a", "out"),
            load("a", "in"),
            pair("MTE3", "MTE2"),
            "WAR",
            "MTE3->MTE2",
        ),
        ("", fill("a"), load("a", "in"), pair("V", "MTE2"), "WAW", "V->MTE2"),
        ("", fill("a"), add("b", "a", "a"), barrier("V"), "RAW", "barrier on V"),
        ("", fill("a"), f"%v = memref.load %a[%c3] : {TILE}", pair("V", "S"), "RAW", "V->S"),
        ("", f"memref.store %one, %a[%c3] : {TILE}", add("b", "a", "a"), pair("S", "V"), "RAW", "S->V"),
        (
            fill("a") + "\n" + barrier("ALL"),
            store("a", "out"),
            load("b", "out"),
            pair("MTE3", "MTE2"),
            "RAW",
            "MTE3->MTE2",
        ),
    ],
)
def test_race_within_a_core(before, first, second, repair, hazard, advice):
    text = function(START, before, first, second)
    race = only(text, "race")
    assert race.details["hazard"] == hazard
    assert race.lines == [line_of(text, first, -1), line_of(text, second, -1)]
    assert advice in race.fix
    assert not faults(function(START, before, first, repair, second))


def test_a_flag_on_the_wrong_side_is_named():
    text = function(START, set_flag("MTE2", "V"), load("a", "in"), wait_flag("MTE2", "V"), add("b", "a", "a"))
    race = only(text, "race")
    assert f"released by the set on line {line_of(text, 'set_flag')}" in told(race)
    assert "id 1" in race.fix


def test_order_passes_along_a_chain_of_flags_and_through_the_dispatcher():
    assert not faults(function(START, load("a", "in"), pair("MTE2", "V"), pair("V", "MTE3"), store("a", "out")))
    assert not faults(function(START, load("a", "in"), pair("MTE2", "S"), store("a", "out")))
    only(function(START, load("a", "in"), pair("V", "MTE3"), pair("MTE2", "V"), store("a", "out")), "race")


def test_a_wait_may_be_issued_before_its_set():
    assert not faults(
        function(START, wait_flag("MTE2", "V"), load("a", "in"), set_flag("MTE2", "V"), add("b", "a", "a"))
    )


def test_the_only_wait_is_in_a_loop_that_may_not_run():
    def kernel(lower):
        waiting = loop("%n", pair("MTE2", "V"), lower=lower)
        return function(START, load("a", "in"), waiting, add("b", "a", "a"), arguments=", %n: index")

    race = only(kernel("%c1"), "race")
    assert [values["n"] for values in race.details["values"]] == [0, 1]
    assert "never ran" in told(race)
    assert not faults(kernel("%c1"), vary={"n": range(2, 6)})


def test_a_barrier_in_a_branch_that_is_not_taken():
    text = function(START, fill("a"), when("%c", barrier("V")), add("b", "a", "a"), arguments=", %c: i1")
    assert {values["c"] % 2 for values in only(text, "race").details["values"]} == {0}


def test_reused_addresses_give_both_names_and_the_shared_bytes():
    def kernel(sync):
        return function(START, buffer("c", 192), fill("a"), pair("V", "MTE3"), store("a", "out"), sync, load("c", "in"))

    races = faults(kernel(""))
    race = next(race for race in races if race.details["hazard"] == "WAR")
    assert race.details["buffers"] == ["%a", "%c"]
    assert race.details["bytes"] == [192, 256]
    assert not faults(kernel(pair("MTE3", "MTE2")))


@pytest.mark.parametrize(("column", "races"), [(8, False), (0, True)])
def test_interleaved_regions_race_only_if_they_share_a_byte(column, races):
    whole = f"memref<4x16xf32, {UB}>"
    part = f"memref<4x8xf32, strided<[16, 1], offset: ?>, {UB}>"
    views = [
        f"%k = arith.constant {column} : index",
        f"%left = memref.subview %m[0, %c0] [4, 8] [1, 1] : {whole} to {part}",
        f"%right = memref.subview %m[0, %k] [4, 8] [1, 1] : {whole} to {part}",
    ]
    assert bool(faults(function(buffer("m", 0, whole), views, fill("left", part), fill("right", part)))) == races


def test_blocks_race_in_global_memory_and_it_is_one_finding():
    def kernel(index, atomic=""):
        return function(
            buffer("a", 0), tile_of("out", "y", index), fill("a"), pair("V", "MTE3"), store("a", "out", atomic=atomic)
        )

    race = only(kernel("%c0"), "race", blocks=100)
    assert "between blocks" in race.message
    assert race.count == 99
    assert not faults(kernel("%block"), blocks=100)
    assert not faults(kernel("%c0", "add"), blocks=100)


def test_an_atomic_races_with_a_plain_read_unless_all_blocks_meet():
    def kernel(sync):
        return function(START, fill("a"), pair("V", "MTE3"), store("a", "out", atomic="add"), sync, load("b", "out"))

    only(kernel(pair("MTE3", "MTE2")), "race", blocks=4)
    assert not faults(kernel([core_set("VECTOR", "MTE3", 3, "INTER_BLOCK"), core_wait("VECTOR", "MTE3", 3)]), blocks=4)


def test_the_block_lock_orders_any_number_of_blocks():
    word = f"memref<1xi64, {GM}>"
    update = [load("a", "out"), pair("MTE2", "V"), add("a", "a", "a"), pair("V", "MTE3"), store("a", "out")]
    lock, unlock = (f"hivm.hir.sync_block_{op} lock_var(%lock : {word})" for op in ("lock", "unlock"))
    assert not faults(function(START, lock, update, unlock, arguments=f", %lock: {word}"), blocks=200)
    assert faults(function(START, update[:1], lock, update[1:], unlock, arguments=f", %lock: {word}"), blocks=3)


def test_sub_blocks_meet_at_their_own_rendezvous():
    def kernel(sync):
        sub = [
            "%s64 = hivm.hir.get_sub_block_idx -> i64",
            "%s = arith.index_cast %s64 : i64 to index",
            "%o = arith.subi %c1, %s : index",
        ]
        tiles = [tile_of("mine", "y", "%s"), tile_of("theirs", "y", "%o"), buffer("a", 0), buffer("b", 256)]
        return mixed([], [sub, tiles, fill("a"), pair("V", "MTE3"), store("a", "mine"), sync, load("b", "theirs")])

    assert "between cores" in only(kernel(barrier("ALL")), "race").message
    assert not faults(kernel([core_set("VECTOR", "MTE3", 1, "INTER_SUBBLOCK"), core_wait("VECTOR", "MTE3", 1)]))


def test_a_thousand_iterations_are_one_finding():
    text = function(START, "%n = arith.constant 1000 : index", fill("a"), barrier("V"), loop("%n", add("a", "a", "a")))
    assert only(text, "race").count == 999


@pytest.mark.parametrize("first", [load("a", "in"), fill("a")])
def test_the_ops_that_the_advice_spells_out_repair_the_race(first):
    ops = re.findall("`(.*?)`", only(function(START, first, add("b", "a", "a")), "race").fix)
    assert not faults(function(START, first, ops, add("b", "a", "a")))


def test_a_misplaced_set_or_wait_is_to_be_moved():
    produce, consume, give, take = load("a", "in"), add("b", "a", "a"), set_flag("MTE2", "V"), wait_flag("MTE2", "V")
    assert only(function(START, give, produce, take, consume), "race").fix.startswith("move the set")
    assert only(function(START, produce, give, consume, take), "race").fix.startswith("move the wait")


def test_reading_the_workspace_early_is_a_read_after_write_whichever_ran_first():
    shared = f", %w: memref<256xi8, {GM}> {{hacc.arg_type = #hacc.arg_type<workspace>}}"
    whole = f"memref<64xf32, {GM}>"
    text = function(
        START,
        f"%view = memref.view %w[%c0][] : memref<256xi8, {GM}> to {whole}",
        "%last = arith.cmpi eq, %block, %c1 : index",
        "%first = arith.cmpi eq, %block, %c0 : index",
        when("%first", load("a", "view", source_type=whole)),
        when("%last", load("b", "in"), pair("MTE2", "MTE3"), store("b", "view", target_type=whole)),
        arguments=shared,
    )
    assert only(text, "race", blocks=2).details["hazard"] == "RAW"
