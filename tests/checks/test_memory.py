import pytest
from checks.kernels import (
    GM,
    SLICE,
    TILE,
    UB,
    WHOLE,
    add,
    barrier,
    buffer,
    faults,
    fill,
    function,
    line_of,
    load,
    loop,
    only,
    pair,
    slot,
    store,
    tile_of,
    told,
    when,
)

import tiletick
from tiletick.sim.io.source import InputError

TILES = [tile_of("in", "x"), tile_of("out", "y")]


def launch(size):
    return {
        "args": {key: {"dtype": "float32", "shape": [size], "role": role} for key, role in (("x", "in"), ("y", "out"))}
    }


@pytest.mark.parametrize(("size", "kinds"), [(63, ["bounds"]), (64, [])])
def test_a_read_past_a_global_buffer_counts_even_if_unused(size, kinds):
    result = tiletick.check(text=function(buffer("a", 0), TILES, load("a", "in")), launch=launch(size))
    assert [finding.kind for finding in result.findings] == kinds


def test_a_negative_offset():
    text = function(buffer("a", 0), "%back = arith.subi %c0, %c1 : index", tile_of("in", "x", "%back"), load("a", "in"))
    assert "256 before its start" in only(text, "bounds").message


@pytest.mark.parametrize(("start", "kinds"), [(32, []), (40, ["bounds"]), (1, ["alignment"])])
def test_a_view_of_an_on_chip_buffer(start, kinds):
    part, source = f"memref<32xf32, strided<[1], offset: ?>, {UB}>", f"memref<32xf32, strided<[1]>, {GM}>"
    views = [
        f"%k = arith.constant {start} : index",
        f"%part = memref.subview %a[%k] [32] [1] : {TILE} to {part}",
        f"%in = memref.reinterpret_cast %x to offset: [0], sizes: [32], strides: [1] : {WHOLE} to {source}",
    ]
    found = faults(function(buffer("a", 0), views, load("part", "in", part, source)))
    assert [finding.kind for finding in found] == kinds
    if kinds == ["alignment"]:
        assert all(words in found[0].message for words in ("load", "%a", "byte offset 4", "32 bytes"))


def test_a_misplaced_buffer():
    only(function(buffer("a", 16), fill("a")), "alignment")


@pytest.mark.parametrize(("elements", "fits"), [(24576, True), (24584, False)])
def test_doubling_a_buffer_overflows_ub(elements, fits):
    big = f"memref<{elements}xf32, {UB}>"
    body = loop("%c4", slot("s", "%i").replace(TILE, big), barrier("V"), fill("s", big))
    found = faults(function(buffer("ping", 0, big), buffer("pong", elements * 4, big), body))
    assert [finding.kind for finding in found] == ([] if fits else ["capacity"])
    if not fits:
        assert f"{elements * 4} bytes x 2 slots = {elements * 8}" in told(found[0])


@pytest.mark.parametrize(("address", "kinds"), [(128, ["overlap"]), (0, ["overlap"]), (256, [])])
def test_one_live_buffer_overwritten_through_another(address, kinds):
    body = [load("a", "in"), pair("MTE2", "V"), fill("b"), barrier("V"), add("c", "a", "b")]
    found = faults(function(buffer("a", 0), buffer("b", address), buffer("c", 1024), TILES, body))
    assert [finding.kind for finding in found] == kinds
    assert all(finding.details["bytes"] == [address, 256] for finding in found)


def test_reusing_a_dead_buffer_or_reading_through_an_alias_is_no_overlap():
    buffers = [buffer("a", 0), buffer("b", 0), buffer("alias", 0)]
    assert not faults(
        function(buffers, TILES, fill("a"), barrier("V"), add("b", "a", "a"), pair("V", "MTE3"), store("alias", "out"))
    )


def masked(elements):
    local, source = f"memref<{elements}xf32, strided<[1]>, {UB}>", f"memref<{elements}xf32, strided<[1]>, {GM}>"
    return (
        local,
        source,
        [
            f"%head = memref.subview %a[0] [{elements}] [1] : {TILE} to {local}",
            f"%result = memref.subview %b[0] [{elements}] [1] : {TILE} to {local}",
            *(
                f"%{to} = memref.reinterpret_cast %{of} to offset: [0], sizes: [{elements}], strides: [1] "
                f": {WHOLE} to {source}"
                for to, of in (("few", "x"), ("kept", "y"))
            ),
        ],
    )


def test_an_unfilled_tail_is_an_error_only_when_it_reaches_an_output():
    local, source, views = masked(40)
    start = [buffer("a", 0), buffer("b", 256), *TILES, *views]
    work = [load("head", "few", local, source), pair("MTE2", "V"), add("b", "a", "a"), pair("V", "MTE3")]
    text = function(start, work, store("b", "out"))
    error = only(text, "uninitialised")
    assert error.severity == "error"
    assert error.details["bytes"] == [160, 256]
    assert error.lines == [line_of(text, "vadd"), line_of(text, "hir.store")]
    assert not faults(function(start, work, store("result", "kept", local, source)))
    assert not faults(function(start, fill("a"), pair("V", "MTE2"), work, store("b", "out")))


@pytest.mark.parametrize(
    ("use", "reached"), [(when("%zero", barrier("V")), "a branch"), (tile_of("t", "x", "%n"), "an address")]
)
def test_an_undefined_scalar_that_steers(use, reached):
    words = f"memref<8xi32, {UB}>"
    read = [
        f"%v = memref.load %w[%c1] : {words}",
        "%n = arith.index_cast %v : i32 to index",
        "%zero = arith.cmpi eq, %n, %c0 : index",
    ]
    assert reached in only(function(buffer("w", 0, words), read, use), "uninitialised").message
    assert not faults(function(buffer("w", 0, words), read))
    assert not faults(
        function(buffer("w", 0, words), "%z = arith.constant 0 : i32", f"memref.store %z, %w[%c1] : {words}", read, use)
    )


def test_a_misplaced_buffer_is_one_finding_however_many_ops_use_it():
    text = function(buffer("a", 16), fill("a"), barrier("V"), add("a", "a", "a"))
    assert only(text, "alignment").lines == [line_of(text, op) for op in ("pointer_cast", "vbrc", "vadd")]


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        (store("t", "a", SLICE, TILE), "must be in global memory"),
        (load("half", "t", f"memref<64xf16, {UB}>"), "needs one element type, not f32 and f16"),
        (fill("a").replace("vbrc", "vbcr"), "did you mean `hivm.hir.vbrc`"),
    ],
)
def test_slips_of_the_pen_are_refused(op, cause):
    text = function(buffer("a", 0), buffer("half", 256, f"memref<64xf16, {UB}>"), tile_of("t", "x"), op)
    with pytest.raises(InputError, match=cause):
        faults(text)
