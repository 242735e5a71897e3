import pytest
from checks.kernels import (
    GM,
    TILE,
    UB,
    add,
    barrier,
    buffer,
    faults,
    fill,
    function,
    line_of,
    load,
    loop,
    pair,
    set_flag,
    slot,
    store,
    tile_of,
    told,
    wait_flag,
    when,
)

import tiletick

BUFFERS = [buffer("ping", 0), buffer("pong", 256), buffer("sum", 512), buffer("third", 768), fill("sum")]
USE = [barrier("V"), add("sum", "sum", "use")]


def streaming(*, ids=2, freed="%use_id", guard="%fill_id", use_shift=0):
    """Load a slot, add it up, free it."""
    body = [slot("fill", "%i"), slot("use", "%i", use_shift), slot("other", "%i", 1), tile_of("in", "x", "%i")]
    body += ["%r = arith.remsi %i, %c3 : index", "%of3 = arith.index_cast %r : index to i64"]
    body += [wait_flag("V", "MTE2", guard), load("fill", "in"), pair("MTE2", "V"), *USE, set_flag("V", "MTE2", freed)]
    prime, drain = ([op("V", "MTE2", id) for id in range(ids)] for op in (set_flag, wait_flag))
    return function(BUFFERS, prime, loop("%c20", *body), drain)


def prefetching(*, fill_shift=1, use_shift=0):
    """Tile i + 1 is loaded while tile i is used."""
    sync = barrier("ALL")
    ahead = [
        "%next = arith.addi %i, %c1 : index",
        "%more = arith.cmpi slt, %next, %c20 : index",
        tile_of("in", "x", "%next"),
    ]
    body = [
        slot("fill", "%i", fill_shift),
        slot("use", "%i", use_shift),
        *ahead,
        sync,
        when("%more", load("fill", "in")),
        sync,
        *USE,
    ]
    return function(BUFFERS, tile_of("first", "x"), load("ping", "first"), loop("%c20", *body))


def test_a_correct_group_reports_its_overlap():
    result = tiletick.check(text=streaming())
    assert result.ok
    (group,) = result.ping_pong
    assert (group["slots"], group["bytes"], group["pipes"]) == ([0, 256], 256, ["MTE2", "V"])
    assert group["overlap"] > 0.5


def test_lost_overlap_names_the_wait():
    text = prefetching().replace("\n".join(USE), "\n".join(USE * 8))
    assert not faults(text)
    (note,) = [finding for finding in tiletick.check(text=text).findings if finding.kind == "ping-pong"]
    assert note.severity == "note"
    assert note.details["overlap"] < 0.1
    assert "PIPE_ALL" in text.split("\n")[note.details["limited_by_line"] - 1]


def test_three_ids_for_two_slots_refill_early():
    story = " ".join(map(told, faults(streaming(ids=3, freed="%of3", guard="%of3"))))
    assert "slot 0 of %ping/%pong (2 x 256 bytes in UB) is refilled early" in story
    assert "wrong priming: 3 sets" in story
    assert "ids rotate differently" in story


def test_a_wait_that_takes_the_priming_set_instead_of_the_load():
    body = [slot("fill", "%i"), slot("use", "%i"), tile_of("in", "x", "%i"), wait_flag("V", "MTE2"), load("fill", "in")]
    body += [wait_flag("MTE2", "V", "%use_id"), set_flag("MTE2", "V", "%fill_id"), *USE, set_flag("V", "MTE2")]
    flags = [("MTE2", "V", 0), ("MTE2", "V", 1), ("V", "MTE2", 0)]
    text = function(
        BUFFERS,
        [set_flag(*f) for f in flags],
        loop("%n", *body),
        [wait_flag(*f) for f in flags],
        arguments=", %n: index",
    )
    race = next(race for race in faults(text) if race.details["hazard"] == "RAW")
    assert "took the priming set" in told(race)
    assert "n = 1..4" in race.message


def test_two_slots_in_one_iteration_with_one_guarded():
    def kernel(guarded):
        body = [tile_of("in", "x", "%i")]
        for id, name in enumerate(("ping", "pong")):
            steps = [load(name, "in"), pair("MTE2", "V"), barrier("V"), add("sum", "sum", name)]
            body += [wait_flag("V", "MTE2", id), *steps, set_flag("V", "MTE2", id)] if id in guarded else steps
        if guarded == [0]:  # the set for slot 0 must not cover slot 1's use by accident
            body = [body[0], load("pong", "in"), *body[1:7], *body[8:]]
        prime, drain = ([op("V", "MTE2", id) for id in guarded] for op in (set_flag, wait_flag))
        return function(BUFFERS, prime, loop("%c4", *body), drain)

    assert not faults(kernel([0, 1]))
    assert len(tiletick.check(text=kernel([0, 1])).ping_pong) == 1
    assert any("slot 1 of %ping/%pong" in told(race) and "iteration 1" in told(race) for race in faults(kernel([0])))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (prefetching(fill_shift=0), {"unread load", "stale slot"}),
        (prefetching(use_shift=1), {"unread load", "stale slot"}),
        (
            prefetching().replace("select %use_even, %ping, %pong", "select %use_even, %ping, %ping"),
            {"unread load", "stale slot"},
        ),
        (
            streaming(use_shift=1)
            .replace(pair("MTE2", "V"), barrier("ALL"))
            .replace(USE[1], USE[1] + "\n" + barrier("ALL"))
            .replace("%use_id]", "%fill_id]"),
            {"stale slot"},
        ),
    ],
    ids=[
        "prefetch into the slot in use",
        "use the slot just prefetched",
        "consumer never rotates",
        "consumer one behind",
    ],
)
def test_slots_that_are_synchronised_but_wrong(text, expected):
    found = faults(text)
    assert {(finding.kind, finding.severity) for finding in found} == {("ping-pong", "warning")}
    assert {finding.details["fault"] for finding in found} == expected


def test_a_consumer_that_is_skipped_on_purpose_is_no_fault():
    text = prefetching().replace(
        USE[1], "%r = arith.remsi %i, %c3 : index\n%some = arith.cmpi eq, %r, %c0 : index\n" + when("%some", USE[1])
    )
    assert not faults(text)


def test_an_inner_loop_may_read_one_slot_many_times():
    assert not faults(prefetching().replace("\n".join(USE), loop("%c3", *USE, index="j")))


def test_a_ring_inside_one_allocation():
    ring, row = f"memref<128xf32, {UB}>", f"memref<64xf32, strided<[1], offset: ?>, {UB}>"
    text = streaming().replace(buffer("ping", 0), buffer("ring", 0, ring)).replace(buffer("pong", 256), "")
    for name in ("fill", "use", "other"):
        view = f"%{name}_o = arith.muli %{name}_p, %c64 : index\n"
        view += f"%{name} = memref.subview %ring[%{name}_o] [64] [1] : {ring} to {row}"
        text = text.replace(f"%{name} = arith.select %{name}_even, %ping, %pong : {TILE}", view)
    text = text.replace(f"%fill : {TILE}", f"%fill : {row}").replace(f"%use : {TILE}, {TILE}", f"%use : {TILE}, {row}")
    assert [group["slots"] for group in tiletick.check(text=text).ping_pong] == [[0, 256]]


def test_two_operands_loaded_from_one_buffer_are_not_slots():
    l1, l0c = (f"memref<2x2x16x16x{t}, #hivm.address_space<{s}>>" for t, s in (("f16", "cbuf"), ("f32", "cc")))
    matrix = f"memref<32x32xf16, {GM}>"
    fills = [f"hivm.hir.nd2nz {{dst_continuous}} ins(%m : {matrix}) outs(%{name} : {l1})" for name in "ab"]
    sizes = f"%yes, %k, %k, %k : {l1}, {l1}, i1, index, index, index"
    body = [*fills, barrier("ALL"), f"hivm.hir.mmadL1 ins(%b, %a, {sizes}) outs(%c : {l0c})", barrier("ALL")]
    start = ["%yes = arith.constant true", "%k = arith.constant 32 : index"]
    start += [buffer("a", 0, l1), buffer("b", 2048, l1), buffer("c", 0, l0c)]
    assert not faults(function(start, loop("%n", *body), arguments=f", %m: {matrix}, %n: index"))


def test_a_consumer_that_waits_for_its_data_is_not_what_is_blamed():
    text = streaming(ids=1, freed=0, guard=0).replace("\n".join(USE), "\n".join(USE * 30))
    (group,) = tiletick.check(text=text).ping_pong
    assert group["limited_by_line"] == line_of(text, wait_flag("V", "MTE2"))


def test_a_tile_that_is_all_padding_is_not_stale():
    empty = "%r = arith.remsi %i, %c3 : index\n%real = arith.cmpi ne, %r, %c2 : index"
    refill = "\n".join([empty, fill("fill"), barrier("ALL"), when("%real", load("fill", "in"))])
    assert not faults(
        streaming()
        .replace(load("fill", "in"), barrier("ALL") + "\n" + refill)
        .replace("%r = arith.remsi %i, %c3 : index\n%of3 = arith.index_cast %r : index to i64", "")
    )


def test_two_tiles_loaded_once_may_be_read_in_turn():
    loads = [tile_of("first", "x"), tile_of("second", "x", "%c1"), load("ping", "first"), load("pong", "second")]
    assert not faults(function(BUFFERS, loads, pair("MTE2", "V"), loop("%c2", slot("use", "%i", 1), *USE)))


def test_a_function_with_a_loop_is_no_multi_buffer_for_being_called_twice():
    helper = function(loop("%c3", barrier("V"), fill("t")), name="helper", arguments=f", %t: {TILE}")
    types = f"(memref<?xf32, {GM}>, memref<?xf32, {GM}>, {TILE}) -> ()"
    calls = [f"func.call @helper(%x, %y, %{name}) : {types}" for name in ("ping", "pong")]
    stores = [pair("V", "MTE3"), tile_of("out", "y"), store("ping", "out")]
    result = tiletick.check(text=helper + function(BUFFERS, calls, stores))
    assert result.ok
    assert not result.ping_pong
