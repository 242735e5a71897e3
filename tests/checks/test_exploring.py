"""Which values are tried when nobody gives any."""

import pytest
from checks.kernels import (
    TILE,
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
    set_flag,
    store,
    tile_of,
    wait_flag,
    when,
)

import tiletick
from tiletick.sim.io.source import InputError


def failing(finding):
    return [number for values in finding.details["values"] for number in values.values()]


@pytest.mark.parametrize("name", ["n", "%n", "2", "arg2"])
def test_a_varied_argument_is_not_guessed_as_well(name):
    text = function(buffer("a", 0), loop("%n", fill("a")), arguments=", %n: index")
    assert failing(only(text, "race", vary={name: [1, 6, 7]})) == [6, 7]


def test_a_boolean_has_two_values():
    text = function(buffer("a", 0), fill("a"), when("%c", fill("a")), arguments=", %c: i1")
    assert failing(only(text, "race")) == [1]


@pytest.mark.parametrize(("predicate", "value"), [("sgt", 21), ("eq", 20)])
def test_a_branch_behind_a_constant_is_reached(predicate, value):
    test = f"%c = arith.cmpi {predicate}, %n, %c20 : index"
    text = function(buffer("a", 0), fill("a"), test, when("%c", fill("a")), arguments=", %n: index")
    assert failing(only(text, "race")) == [value]


def test_sync_behind_a_constant_is_skipped():
    test = "%c = arith.cmpi slt, %n, %c20 : index"
    text = function(buffer("a", 0), fill("a"), test, when("%c", barrier("V")), fill("a"), arguments=", %n: index")
    assert failing(only(text, "race")) == [20]


def test_a_loop_is_made_long_enough_to_overflow_a_counter():
    def kernel(ready, free):
        return mixed([loop("%n", *ready)], [loop("%n", *free)]).replace(") attributes", ", %n: index) attributes")

    ready, free = [core_set("CUBE", "FIX", 0)], [core_wait("VECTOR", "FIX", 0)]
    assert "nothing bounds" in only(kernel(ready, free), "flag").message
    assert not faults(kernel([*ready, core_wait("CUBE", "MTE2", 1)], [*free, core_set("VECTOR", "MTE2", 1)]))


def test_a_loop_that_makes_no_progress_is_refused_at_once():
    def kernel(step):
        counting = [
            "%r = scf.while (%k = %c0) : (index) -> index {",
            "%more = arith.cmpi slt, %k, %c1 : index",
            "scf.condition(%more) %k : index",
            "} do {\n^bb0(%k: index):",
            f"%next = arith.addi %k, {step} : index",
            "scf.yield %next : index\n}",
        ]
        return function(loop("%c3", *counting))

    assert not faults(kernel("%c1"))
    with pytest.raises(InputError, match="never ends") as refusal:
        tiletick.check(text=kernel("%c0"))
    assert refusal.value.site.line == line_of(kernel("%c0"), "scf.while")


def test_a_saved_timeline_keeps_what_other_values_showed(tmp_path):
    text = function(set_flag("MTE2", "V"), loop("%n", wait_flag("MTE2", "V")), arguments=", %n: index")
    result = tiletick.check(text=text)
    result.save(tmp_path)
    again = tiletick.check(tmp_path / "timeline.npz")
    assert [finding.kind for finding in result.findings] == ["flag", "deadlock"]
    assert [finding.message for finding in again.findings] == [finding.message for finding in result.findings]


def test_a_larger_value_that_runs_the_same_lines_but_races_is_kept():
    body = [
        *(buffer("a", 0), buffer("b", 256), tile_of("in", "x"), tile_of("out", "y"), fill("b"), barrier("ALL")),
        "%large = arith.cmpi sgt, %n, %c20 : index",
        when("%large", "%nothing = arith.addi %n, %n : index"),
        f"%source = arith.select %large, %a, %b : {TILE}",
        *(load("a", "in"), store("source", "out"), barrier("ALL")),
    ]
    [race] = faults(function(body, arguments=", %n: index"))
    assert (race.kind, [*race.details["values"][0].values()]) == ("race", [21])
