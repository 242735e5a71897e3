import pytest
from checks.kernels import (
    barrier,
    buffer,
    core_set,
    core_wait,
    faults,
    fill,
    function,
    line_of,
    loop,
    mixed,
    only,
    pair,
    set_flag,
    told,
    wait_flag,
    when,
)


def test_a_wait_too_many_is_counted_against_its_sets():
    text = function(
        set_flag("MTE2", "V"), when("%c", wait_flag("MTE2", "V"), wait_flag("MTE2", "V")), arguments=", %c: i1"
    )
    deadlock = only(text, "deadlock", vary={"c": [1]})
    assert deadlock.lines == [line_of(text, "wait_flag", 1)]
    assert "V (line" in deadlock.message
    assert "1 set" in deadlock.message
    assert "2 waits" in deadlock.message
    only(text, "flag", vary={"c": [0]})


def test_a_cycle_of_waits_names_every_link():
    waits, sets = [wait_flag("MTE2", "V"), wait_flag("V", "MTE2")], [set_flag("V", "MTE2"), set_flag("MTE2", "V")]
    text = function(waits, sets)
    deadlock = only(text, "deadlock")
    assert "cycle" in deadlock.message
    assert deadlock.lines == sorted(line_of(text, op) for op in waits + sets)
    assert not faults(function(sets, waits))


def test_a_loop_that_nothing_primed():
    body = loop("%c4", wait_flag("V", "MTE2"), pair("MTE2", "V"), set_flag("V", "MTE2"))
    assert "prime" in only(function(body), "deadlock").fix
    assert not faults(function(set_flag("V", "MTE2"), body, wait_flag("V", "MTE2")))


def test_a_cycle_between_cube_and_vector():
    cube = [core_wait("CUBE", "MTE3", 0), core_set("CUBE", "FIX", 1)]
    vector = [core_wait("VECTOR", "FIX", 1), core_set("VECTOR", "MTE3", 0)]
    deadlock = only(mixed(cube, vector), "deadlock", blocks=30)
    assert "cube S" in deadlock.message
    assert "vector S" in deadlock.message
    assert deadlock.count == 24
    assert not faults(mixed(cube[::-1], vector), blocks=30)


def test_an_all_core_barrier_says_who_is_missing():
    meet = [core_set("VECTOR", "MTE3", 2, "INTER_BLOCK"), core_wait("VECTOR", "MTE3", 2)]
    half = function("%low = arith.cmpi slt, %block, %c2 : index", when("%low", *meet))
    assert "finished without the set: block 2" in told(only(half, "deadlock", blocks=4))
    assert "never got a core" in told(only(function(meet), "deadlock", blocks=50))
    assert not faults(function(meet), blocks=48)


def test_a_second_set_before_the_wait():
    one, take = set_flag("MTE2", "V"), wait_flag("MTE2", "V")
    text = function(one, one, take, take)
    assert only(text, "flag").lines == [line_of(text, one, 0), line_of(text, one, 1)]
    assert not faults(function(one, take, one, take))


def test_a_flag_left_set():
    assert "left set" in only(function(set_flag("V", "MTE3")), "flag", blocks=48).message
    assert "left set" in only(mixed([core_set("CUBE", "FIX", 0)], []), "flag").message


@pytest.mark.parametrize(
    ("source", "id", "fault"),
    [("MTE2", 8, "out of range"), ("MTE2", -1, "out of range"), ("MTE2", 7, "reserved"), ("MTE3", 7, None)],
)
def test_ids(source, id, fault):
    found = faults(function(f"%id = arith.constant {id} : i64", pair(source, "V", "%id")))
    assert [fault in finding.message for finding in found] == ([True] if fault else [])


def test_a_cross_core_id_out_of_range():
    assert (
        "out of range" in only(mixed([core_set("CUBE", "FIX", 16)], [core_wait("VECTOR", "FIX", 16)]), "flag").message
    )


@pytest.mark.parametrize(("steps", "answered", "faulty"), [(15, False, False), (16, False, True), (40, True, False)])
def test_a_counter_that_nothing_bounds(steps, answered, faulty):
    count = f"%n = arith.constant {steps} : index"
    ready, free = [core_set("CUBE", "FIX", 0)], [core_wait("VECTOR", "FIX", 0)]
    if answered:
        ready, free = [*ready, core_wait("CUBE", "MTE2", 1)], [*free, core_set("VECTOR", "MTE2", 1)]
    found = faults(mixed([count, loop("%n", *ready)], [count, loop("%n", *free)]))
    assert ["nothing bounds" in finding.message for finding in found] == [True] * faulty


@pytest.mark.parametrize("wrong", [("V", "MTE3", 1), ("MTE2", "MTE3", 0), ("V", "S", 0), ("MTE3", "V", 1)])
def test_a_misnamed_set_in_a_long_loop_is_one_finding_and_no_cycle(wrong):
    back = 1 if wrong[:2] != ("MTE3", "V") else 0
    forward = 0 if back else 1
    body = [set_flag(*wrong), wait_flag("V", "MTE3", forward), pair("MTE3", "V", back)]
    text = function("%n = arith.constant 100 : index", loop("%n", *body))
    deadlock = only(text, "deadlock")
    assert "cycle" not in deadlock.message
    assert deadlock.fix.startswith(f"make the set on line {line_of(text, 'set_flag')} and the wait")
    assert line_of(text, "set_flag") in deadlock.lines


def test_a_misnamed_cross_core_set():
    assert "name one flag" in only(mixed([core_set("CUBE", "FIX", 9)], [core_wait("VECTOR", "FIX", 0)]), "deadlock").fix


def test_priming_is_not_advised_for_a_loop_that_lacks_a_set():
    body = [wait_flag("V", "MTE2"), wait_flag("MTE2", "V"), pair("MTE2", "V"), set_flag("V", "MTE2")]
    assert "add the missing set" in only(function(set_flag("V", "MTE2"), loop("%c4", *body)), "deadlock").fix


def test_a_wait_missing_from_a_loop_is_one_finding():
    finding = only(function(loop("%c4", set_flag("V", "MTE2"), pair("V", "MTE2"))), "flag")
    assert "8 sets" in told(finding)
    assert "4 waits" in told(finding)


@pytest.mark.parametrize("sync", [pair("MTE2", "MTE1"), barrier("M"), pair("FIX", "V")])
def test_sync_on_a_pipe_that_the_core_lacks(sync):
    found = faults(function(buffer("a", 0), fill("a"), sync))
    assert {finding.kind for finding in found} == {"flag"}
    assert "which a vector core does not have" in found[0].message


def test_a_cube_core_cannot_signal_from_the_vector_pipe():
    def kernel(pipe):
        return mixed([core_set("CUBE", pipe, 0)], [core_wait("VECTOR", pipe, 0)])

    assert "PIPE_V, which a cube core does not have" in only(kernel("V"), "flag").message
    assert not faults(kernel("FIX"))
