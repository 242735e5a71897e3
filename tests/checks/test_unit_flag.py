"""The unit flag is a bit for each 512 bytes of L0C. A product needs 0 and a `fixpipe` needs 1."""

import itertools

import pytest
from checks.kernels import GM, barrier, buffer, faults, function, line_of, loop, only, pair, set_flag, told, wait_flag

import tiletick
from tiletick.sim.ir.fields import Mode

L1 = "memref<4x4x16x16xf16, #hivm.address_space<cbuf>>"
KEEP, FLIP = "ENABLED_WITHOUT_UPDATE", "ENABLED_WITH_UPDATE"


def l0c(strips=4):
    return f"memref<{strips}x4x16x16xf32, #hivm.address_space<cc>>"


def clause(modes, conditions=""):
    listed = ", ".join(f"#hivm.unit_flag<{mode}>" for mode in modes.split())
    return f"unit_flag_mode([{listed}])" + (f" unit_flag_cond({conditions})" if conditions else "")


def product(modes, conditions="", into="c", n="%c64", attributes=""):
    inputs = f"%a, %a, %yes, %c64, %c64, {n} : {L1}, {L1}, i1, index, index, index"
    return f"hivm.hir.mmadL1 {attributes} ins({inputs}) outs(%{into} : {l0c()}) {clause(modes, conditions)}"


def fixpipe(mode, source="c", strips=4, rows=64, attributes=""):
    """Followed by a barrier, since all of them write the same bytes."""
    shape = f"memref<{rows}x{16 * strips}xf32, strided<[64, 1]>, {GM}>"
    name = f"%out{next(_names)}"
    return (
        f"{name} = memref.reinterpret_cast %y to offset: [0], sizes: [{rows}, {16 * strips}], strides: [64, 1] "
        f": memref<?xf32, {GM}> to {shape}\n"
        f"hivm.hir.fixpipe {{enable_nz2nd{attributes}}} ins(%{source} : {l0c(strips)}) outs({name} : {shape}) "
        f"{clause(mode)}\n{barrier('FIX')}"
    )


_names = itertools.count()


def kernel(*body):
    matrix = f"memref<64x64xf16, {GM}>"
    start = [
        "%yes = arith.constant true\n%c32 = arith.constant 32 : index",
        buffer("a", 0, L1),
        *(buffer("c", 0, l0c()), buffer("d", 16384, l0c())),
        *(buffer("left", 0, l0c(2)), buffer("right", 8192, l0c(2))),
        f"hivm.hir.nd2nz {{dst_continuous}} ins(%m : {matrix}) outs(%a : {L1})",
        pair("MTE2", "MTE1"),
    ]
    return function(start, *body, barrier("ALL"), arguments=f", %m: {matrix}")


def expected(steps):
    """The manual's rule, for one bit."""
    bit = 0
    for needs, mode in steps:
        if bit != needs:
            return ["deadlock"]
        bit ^= mode == FLIP
    return ["flag"] if bit else []


@pytest.mark.parametrize("length", [1, 2, 3])
def test_every_short_sequence(length):
    for steps in itertools.product(itertools.product((0, 1), (KEEP, FLIP)), repeat=length):
        text = kernel(*((fixpipe if needs else product)(mode) for needs, mode in steps))
        assert [found.kind for found in faults(text, notes=False) if found.kind in ("deadlock", "flag")] == expected(
            steps
        ), steps


def test_a_result_may_leave_in_parts():
    halves = [fixpipe(FLIP, name, strips=2) for name in ("left", "right")]
    assert faults(kernel(loop("%c3", product(FLIP), *halves))) == []
    assert "8192..16383" in only(kernel(product(FLIP), halves[0]), "flag").message
    assert "8192..16383" in only(kernel(loop("%c2", product(FLIP), halves[0])), "deadlock").message


@pytest.mark.parametrize(("rows", "kinds"), [(64, []), (49, []), (48, ["flag"])])
def test_rows_that_are_not_read_stay_set_by_whole_fractals(rows, kinds):
    assert [found.kind for found in faults(kernel(product(FLIP), fixpipe(FLIP, rows=rows)))] == kinds


def test_two_buffers_have_their_own_bits():
    assert faults(kernel(loop("%c3", product(FLIP), product(FLIP, into="d"), fixpipe(FLIP), fixpipe(FLIP, "d")))) == []
    found = faults(kernel(product(FLIP), fixpipe(FLIP, "d")))
    assert "deadlock" in [each.kind for each in found]


@pytest.mark.parametrize(("last", "kinds"), [("%c2", []), ("%c1", ["deadlock"]), ("%c3", ["deadlock"])])
def test_a_condition_picks_the_iteration_that_updates(last, kinds):
    step = f"%last = arith.cmpi eq, %i, {last} : index", product(f"{FLIP} {KEEP}", "%last, %yes")
    assert [found.kind for found in faults(kernel(loop("%c3", *step), fixpipe(FLIP)))] == kinds


@pytest.mark.parametrize(("trips", "kinds"), [(1, ["deadlock"]), (2, []), (3, [])])
def test_the_compilers_modes_for_a_loop_hang_it_at_one_trip(trips, kinds):
    ends = f"%first = arith.cmpi eq, %i, %c0 : index\n%last = arith.cmpi eq, %i, %c{trips - 1} : index"
    text = kernel(loop(f"%c{trips}", ends, product(f"DISABLED {FLIP}", "%first, %last")), fixpipe(FLIP))
    assert [found.kind for found in faults(text)] == kinds


def test_a_ping_pong_signal_alternates_the_halves_of_l0_over_all_products():
    signal = "%signal = memref.alloca() : memref<i32>"
    step = product("DISABLED").replace(" unit_flag_mode", " ping_pong_signal(%signal : memref<i32>) unit_flag_mode")
    (timeline,) = tiletick.simulate(text=kernel(signal, step, loop("%c3", step))).timelines
    writes = timeline.accesses.allocation[timeline.accesses.mode == Mode.WRITE]
    names = [timeline.allocations[index].name for index in writes]
    assert [name for name in names if "L0A" in name] == ["L0A pong", "L0A ping"] * 2


def test_a_bit_that_is_left_set_hangs_the_next_block_on_the_core():
    found = faults(kernel(product(FLIP)), 25)
    assert [each.kind for each in found] == ["deadlock", "flag"]
    assert "earlier block" in found[0].message


def test_a_hang_is_found_and_stops_the_run_without_values():
    text = kernel(product(FLIP), fixpipe(FLIP), fixpipe(FLIP))
    result = tiletick.simulate(text=text, values=False)
    (found,) = result.findings
    assert found.lines == [line_of(text, "fixpipe", n) for n in (0, 1)]
    assert KEEP in told(found)
    assert not result.timelines[0].is_viable


def test_the_library_of_2_1_uses_flags_for_a_narrow_product():
    group = "unit_flag_group_id = 0 : i64"
    step = product(FLIP, n="%c32", attributes=f"{{{group}}}"), fixpipe(FLIP, attributes=f", {group}")
    # All 64 columns are stored, and only 32 were computed.
    assert [found.kind for found in faults(kernel(loop("%c3", *step))) if found.severity == "error"] == [
        "uninitialised"
    ]
    assert "still set" in faults(kernel(set_flag("M", "FIX", 7), *step, wait_flag("M", "FIX", 7)))[0].message
    assert "deadlock" in [found.kind for found in faults(kernel(product(FLIP, n="%c32"), fixpipe(FLIP)))]
