from checks.kernels import add, barrier, buffer, faults, fill, function, load, loop, pair, store, tile_of, when

import tiletick

START = [buffer("a", 0), buffer("b", 256), tile_of("in", "x"), tile_of("out", "y")]


def notes(text):
    return [finding for finding in tiletick.check(text=text).findings if finding.kind == "redundant-sync"]


def test_needed_sync_and_the_final_drain_get_no_note():
    work = [load("a", "in"), pair("MTE2", "V"), add("b", "a", "a"), barrier("V"), add("b", "b", "a"), pair("V", "MTE3")]
    assert not notes(function(START, work, store("b", "out"), barrier("ALL")))


def test_of_two_that_do_the_same_only_one_may_go():
    text = function(START, load("a", "in"), pair("MTE2", "V", 0), pair("MTE2", "V", 1), add("b", "a", "a"))
    (note,) = notes(text)
    assert len(note.lines) == 2


def test_the_saving_is_what_removing_the_lines_saves():
    text = function(START, load("a", "in"), pair("MTE2", "V"), fill("b"), pair("V", "MTE3"), store("b", "out"))
    (note,) = notes(text)
    shorter = "\n".join(line for number, line in enumerate(text.split("\n"), 1) if number not in note.lines)
    saved = tiletick.check(text=text).cycles - tiletick.check(text=shorter).cycles
    assert note.details["cycles_saved"] == saved > 0
    assert f"saves {saved:,} cycle" in note.message
    assert not faults(shorter)


def test_sync_that_some_explored_value_needs_is_kept():
    assert not notes(function(START, fill("a"), barrier("V"), when("%c", add("b", "a", "a")), arguments=", %c: i1"))


def test_sync_that_is_needed_only_late_in_a_long_run_is_kept():
    late = ["%n = arith.constant 900 : index", "%last = arith.constant 899 : index"]
    body = loop("%n", barrier("V"), "%end = arith.cmpi eq, %i, %last : index", when("%end", add("b", "a", "a")))
    assert not notes(function(START, late, fill("a"), body))
