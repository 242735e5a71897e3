"""Ascend's vector unit, cube and scalar unit."""

import pytest
from timing.ascend_bench import (
    BANK,
    HBM_LATENCY,
    L2_LATENCY,
    LANES,
    RATE,
    WARM,
    hivm,
    product,
    run,
    single_op,
    ub,
    vector_work,
)

from tiletick import kit

# An op that is one instruction, and the instruction whose figures it has.
INSTRUCTIONS = {
    "vadd": "vadd",
    "vsub": "vadd",
    "vmul": "vmul",
    "vdiv": "vdiv",
    "vmax": "vmax",
    "vmin": "vmax",
    "vand": "vlogic",
    "vor": "vlogic",
    "vnot": "vlogic",
    "vabs": "vmax",
    "vrelu": "vmax",
    "vexp": "vexp",
    "vln": "vln",
    "vsqrt": "vsqrt",
    "vrsqrt": "vrec",
    "vrec": "vrec",
}
BINARY = ("vadd", "vsub", "vmul", "vdiv", "vmax", "vmin", "vand", "vor")
ADDITION = {"vector.vadd.slope": 1, "vector.vadd.latency": 30, "vector.issue_interval": 1}


def elementwise(name, shape, dtype=kit.F32, addresses=None):
    """The last address is the result's. By default the operands do not conflict."""

    def program(b):
        places = addresses or ([0, 16384 + 256, BANK] if name in BINARY else [0, BANK])
        *sources, out = (ub(b, shape, dtype, address) for address in places)
        b.vector(name, *sources, out=out)

    return program


def padded_rows(rows, width, pitch):
    def program(b):
        source, out = (b.view(ub(b, [rows * pitch], address=at), 0, [rows, width], [pitch, 1]) for at in (0, BANK))
        b.vector("vadd", source, 1.0, out=out)

    return program


@pytest.mark.parametrize(("name", "instruction"), INSTRUCTIONS.items())
def test_an_instruction_takes_its_slope_for_each_repeat_and_then_its_latency(name, instruction):
    figures = {f"vector.{instruction}.slope": 5, f"vector.{instruction}.latency": 77}
    step = run(elementwise(name, [10 * LANES], kit.I32 if instruction == "vlogic" else kit.F32), figures).one()
    assert (step.busy, step.latency) == (50, 77)


@pytest.mark.parametrize(("name", "slope"), [("vexp", 9), ("vadd", 5)])
def test_a_repeat_holds_twice_as_many_halves_and_may_have_a_slope_of_its_own(name, slope):
    figures = {"vector.vexp.narrow_slope": 9, "vector.vadd.slope": 5}
    assert run(elementwise(name, [20 * LANES], kit.F16), figures).one().busy == 10 * slope


@pytest.mark.parametrize(("interval", "busy"), [(9, 10), (10, 10), (11, 11)])
def test_an_instruction_takes_at_least_the_issue_interval(interval, busy):
    assert run(vector_work, ADDITION | {"vector.issue_interval": interval}).one().busy == busy


@pytest.mark.parametrize(
    ("elements", "count_mode", "busy", "latency"),
    [
        (10 * LANES, 0, 10, 30),
        (10 * LANES, 1, 10 + 30 + 7, 0),
        (10 * LANES - 8, 0, 10 + 30 + 7, 0),
        (255 * LANES, 0, 255, 30),
        (256 * LANES, 0, 256 + 30 + 7, 0),
    ],
)
def test_an_instruction_in_count_mode_waits_out_its_latency(elements, count_mode, busy, latency):
    figures = ADDITION | {"flags.barrier": 7, "vector.always_count_mode": count_mode}
    step = run(lambda b: b.vector("vadd", ub(b, [elements]), 1.0, out=ub(b, [elements], address=BANK)), figures).one()
    assert (step.busy, step.latency) == (busy, latency)


@pytest.mark.parametrize("cycles", [0, 16])
def test_short_rows_take_a_repeat_each_and_a_change_of_mask(cycles):
    assert run(padded_rows(10, 8, 16), ADDITION | {"vector.set_mask": cycles}).one().busy == 10 + cycles


@pytest.mark.parametrize(
    ("rows", "width", "pitch", "instructions"),
    [
        (10, 2 * LANES, 3 * LANES, 2),  # down the columns
        (2, 10 * LANES, 11 * LANES, 2),  # along the rows
        (3, LANES + 8, 2 * LANES, 2),  # a column of whole repeats, and one of the rest
        (3, LANES, 255 * 8, 1),
        (3, LANES, 256 * 8, 3),  # the stride is too long for one instruction
        (3, 8, 256 * 8, 3),
        (255, 8, 16, 1),
        (256, 8, 16, 2),
        (510, 8, 16, 2),
    ],
)
def test_a_padded_tile_takes_as_few_instructions_as_its_strides_allow(rows, width, pitch, instructions):
    figures = ADDITION | {"vector.issue_interval": 1000, "vector.set_mask": 0}
    assert run(padded_rows(rows, width, pitch), figures).one().busy == 1000 * instructions


@pytest.mark.parametrize(("second", "groups", "turns"), [(256, 16, 1), (0, 16, 2), (256, 8, 2), (256, 4, 4)])
def test_reads_from_one_bank_group_take_turns(second, groups, turns):
    program = elementwise("vadd", [10 * LANES], addresses=[0, 16384 + second, BANK])
    assert run(program, ADDITION | {"vector.vadd.slope": 3, "ub.bank_groups": groups}).one().busy == 10 * 3 * turns


@pytest.mark.parametrize(("stretch", "stall", "busy"), [(BANK, 0.5, 10), (2 * BANK, 0.5, 15), (2 * BANK, 0.25, 13)])
def test_a_write_into_a_bank_that_is_being_read_stalls(stretch, stall, busy):
    program = elementwise("vadd", [10 * LANES], addresses=[0, 16384 + 256, BANK])
    assert run(program, ADDITION | {"ub.bank_stretch": stretch, "ub.read_write_stall": stall}).one().busy == busy


def test_a_slow_instruction_hides_that_stall():
    program = elementwise("vadd", [10 * LANES], addresses=[0, 16384 + 256, 32768])
    assert run(program, ADDITION | {"vector.vadd.slope": 2, "ub.read_write_stall": 0.5}).one().busy == 20


def test_an_op_with_no_instruction_is_a_loop_on_the_scalar_unit():
    figures = {"scalar.ub_load": 11, "scalar.ub_store": 7, "scalar.multiply": 3, "scalar.loop": 2, "flags.latency": 5}
    step = run(elementwise("vmul", [LANES], kit.I64), figures).one()
    assert (step.busy, step.latency) == (LANES * (2 * 11 + 7 + 3 + 2) + 2 * 5, 0)


@pytest.mark.parametrize(("result_offset", "by_scalar", "repeats"), [(5, 3, 2), (4, 3 + 2 * LANES, 0)])
def test_the_scalar_unit_does_what_lies_before_a_block_boundary(result_offset, by_scalar, repeats):
    def program(b):
        source = b.view(ub(b, [3 * LANES]), 5, [3 + 2 * LANES])
        b.vector("vadd", source, 1.0, out=b.view(ub(b, [3 * LANES], address=BANK), result_offset, [3 + 2 * LANES]))

    figures = ADDITION | {"scalar.ub_load": 11, "scalar.ub_store": 7, "scalar.alu": 1, "scalar.loop": 2}
    assert run(program, figures).one().busy == by_scalar * (11 + 7 + 1 + 2) + repeats


def test_the_steps_of_a_template_each_wait_for_the_one_before():
    figures = {"vector.vlogic.slope": 1, "vector.vlogic.latency": 30, "flags.barrier": 7}
    step = run(elementwise("vxor", [10 * LANES], kit.I32, [0, 16384 + 256, BANK]), figures).one()
    assert (step.busy, step.latency) == (4 * 10 + 3 * (30 + 7), 30)


def test_a_scan_down_columns_adds_one_row_after_another():
    def program(b):
        b.vector("vcumsum", ub(b, [5, 4 * LANES]), out=ub(b, [5, 4 * LANES], address=BANK), cum_dims=[0])

    figures = ADDITION | {"vector.vcopy.slope": 2, "vector.vcopy.latency": 11, "flags.barrier": 7}
    assert run(program, figures).one().duration == (4 * 2 + 11 + 7) + 4 * (4 + 30 + 7)


@pytest.mark.parametrize(
    ("m", "k", "n", "dtype", "cycles"),
    [
        (32, 64, 48, kit.F16, 2 * 4 * 3 * 3),
        (33, 65, 49, kit.F16, 3 * 5 * 4 * 3),
        (32, 64, 48, kit.F32, 2 * 8 * 3 * 5),
    ],
)
def test_the_cube_takes_its_cycles_for_each_fractal(m, k, n, dtype, cycles):
    figures = {"cube.fractal_cycles": 3, "cube.f32_cycles": 5, "cube.overhead": 7, "cube.latency": 21}
    step = run(product(m, k, n, dtype), figures).one("mmadL1")
    assert (step.busy, step.latency) == (cycles + 7, 21)


@pytest.mark.parametrize(("space", "size"), [("L0A", 32 * 64 * 2), ("L0B", 64 * 48 * 2)])
@pytest.mark.parametrize("share", [0, 1])
def test_a_load_into_l0_takes_its_bytes_at_its_rate_and_an_overhead(space, size, share):
    figures = {f"mte1.{space}.rate": 32, f"mte1.{space}.overhead": 7, "mte1.latency": 43, "mte1.port_share": share}
    step = run(product(), figures).one(f"load_{space}")
    assert (step.busy, step.latency) == (size // 32 + 7, 43)


def test_a_product_starts_when_its_operands_are_in_l0():
    probe = run(product(), {"flags.latency": 4, "mte1.dispatch": 3, "cube.dispatch": 9})
    left, right, multiplication = probe.one("load_L0A"), probe.one("load_L0B"), probe.one("mmadL1")
    assert multiplication.start == right.done + 4
    assert right.issue == left.issue + 3
    assert multiplication.issue == right.issue + 2 + 9  # a set and a wait lie between


@pytest.mark.parametrize(
    ("figure", "op", "times"),
    [
        ("alu", "%y = arith.addi %i, %i : i32", 1),
        ("alu", "%y = arith.extsi %i : i32 to i64", 0),
        ("multiply", "%y = arith.muli %i, %i : i32", 1),
        ("divide", "%y = arith.divsi %i, %i : i32", 1),
        ("float", "%y = arith.addf %f, %f : f32", 1),
        ("function", "%y = math.exp %f : f32", 1),
        ("loop", "scf.for %n = %c0 to %c5 step %c1 {\n}", 6),  # the bound is tested once more than the body runs
        ("branch", "%t = arith.cmpi eq, %i, %i : i32\nscf.if %t {\n}", 1),
        ("ub_load", "%y = memref.load %ub[%c0] : $UB", 1),
        ("ub_store", "memref.store %f, %ub[%c0] : $UB", 1),
    ],
)
def test_a_scalar_op_takes_the_dispatcher_its_cycles(figure, op, times):
    def added(cycles):
        figures = {f"scalar.{figure}": cycles}
        return hivm(op, figures).cycles - hivm("", figures).cycles

    assert added(30) - added(20) == 10 * times


def scalar_loads(*elements):
    lines = []
    for number, element in enumerate(elements):
        lines.append(f"%at{number} = arith.constant {element} : index")
        lines.append(f"%y{number} = memref.load %gm[%at{number}] : $GM")
    return "\n".join(lines)


def test_a_scalar_load_waits_for_its_line_and_then_hits_in_it():
    figures = {"scalar.cache_hit": 5, "scalar.cache_line": 64}
    steps = hivm(scalar_loads(0, 15, 16), figures).all("memref.load")
    assert [step.busy for step in steps] == [5 + HBM_LATENCY, 5, 5 + L2_LATENCY]


@pytest.mark.parametrize(("size", "again"), [(128, 5 + L2_LATENCY), (192, 5)])
def test_the_scalar_cache_drops_its_oldest_line(size, again):
    figures = WARM | {"scalar.cache_hit": 5, "scalar.cache_line": 64, "scalar.cache_size": size}
    assert hivm(scalar_loads(0, 16, 32, 0), figures).all("memref.load")[-1].busy == again


def test_a_scalar_store_does_not_wait_for_its_line():
    assert hivm("memref.store %f, %gm[%c0] : $GM", {"scalar.cache_hit": 5}).one("memref.store").busy == 5


@pytest.mark.parametrize("cost", [1, 3])
def test_an_atomic_store_takes_l2_several_times_and_holds_its_pipe_to_the_end(cost):
    store = "hivm.hir.store ins(%ub : $UB) outs(%gm : $GM) atomic = <add>"
    figures = WARM | {"l2.bandwidth": 16, "l2.atomic_cost": cost, "dma.store.latency": 100}
    step = hivm(store, figures).one("store")
    assert (step.busy, step.latency) == (cost * 4096 // 16 + 100, 0)


def test_an_atomic_store_that_misses_waits_for_the_old_bytes():
    store = "hivm.hir.store ins(%ub : $UB) outs(%gm : $GM) atomic = <add>"
    assert hivm(store, {"hbm.bandwidth": 16}).one("store").busy == 4096 // 16 + HBM_LATENCY


def test_a_copy_between_on_chip_memories_has_figures_of_its_own():
    figures = {"dma.on_chip.rate": 32, "dma.on_chip.overhead": 7, "dma.on_chip.latency": 43}
    step = hivm("hivm.hir.copy ins(%ub : $UB) outs(%l1 : $L1)", figures).one("copy")
    assert (step.busy, step.latency) == (4096 // 32 + 7, 43)


def test_a_scalar_access_to_global_memory_takes_one_cycle_to_issue():
    first, second = hivm(scalar_loads(0, 1)).all("memref.load")
    assert second.issue == first.end + 1


def test_a_write_that_meets_the_reads_only_in_some_repeats_does_not_stall():
    # One source is read from eight groups in each repeat, and from the other eight in the next.
    for result in (32768, 32768 + 256):
        program = elementwise("vabs", [10 * LANES], addresses=[0, result])
        assert run(program, {"vector.vmax.slope": 1, "ub.read_write_stall": 1}).one().busy == 10


def test_each_plane_of_a_padded_tile_takes_an_instruction():
    figures = {"vector.issue_interval": 1000, "vector.set_mask": 0}
    assert single_op("vabs ins(3x4x8xf32[128 16 1]) outs(3x4x8xf32[128 16 1])", figures).one().busy == 3000


@pytest.mark.parametrize(
    ("program", "note"),
    [
        (vector_work, ""),
        (elementwise("vadd", [10 * LANES], addresses=[0, 16384, BANK]), "bank conflict"),
        (padded_rows(10, 8, 16), "short rows"),
        (elementwise("vmul", [LANES], kit.I64), "scalar loop"),
    ],
)
def test_a_slow_op_says_why(program, note):
    probe = run(program, ADDITION)
    assert probe.note(probe.one()) == note


def test_l0b_takes_bytes_two_fractals_an_instruction_since_it_holds_them_transposed():
    figures = {
        f"mte1.{space}.{key}": value for space in ("L0A", "L0B") for key, value in (("rate", 32), ("overhead", 7))
    }
    probe = run(product(64, 64, 64, kit.I8), figures)
    assert probe.one("load_L0A").busy == 4096 // 32 + 7
    assert probe.one("load_L0B").busy == 4096 // 32 + 4096 // 1024 * 7


def test_peaks_are_what_an_instruction_reaches_without_its_overheads():
    addition = run(elementwise("vadd", [20 * LANES], kit.F16), {"vector.vadd.slope": 2})
    assert addition.peak("V") == addition.work(addition.one()) / addition.one().busy == 64
    cube = run(product(), {"cube.fractal_cycles": 2, "cube.overhead": 0})
    assert cube.peak("M") == cube.work(cube.one("mmadL1")) / cube.one("mmadL1").busy == 4096


@pytest.mark.parametrize("cycles", [1, 3])
def test_a_unit_flag_hides_the_time_of_a_product_in_the_fixpipe_after_it(cycles):
    left, total = "memref<1x4x16x16xf16, #hivm.address_space<cbuf>>", "memref<1x4x16x16xf32, #hivm.address_space<cc>>"
    out = "memref<64x16xf32, strided<[16, 1]>, #hivm.address_space<gm>>"
    flag = "unit_flag_mode([#hivm.unit_flag<ENABLED_WITH_UPDATE>])"
    body = f"""
        %true = arith.constant true
        %c16 = arith.constant 16 : index
        %c64 = arith.constant 64 : index
        %a = hivm.hir.pointer_cast(%address) : {left}
        %c = hivm.hir.pointer_cast(%address) : {total}
        %y = memref.reinterpret_cast %gm to offset: [0], sizes: [64, 16], strides: [16, 1] : $GM to {out}
        hivm.hir.mmadL1 ins(%a, %a, %true, %c64, %c16, %c16 : {left}, {left}, i1, index, index, index)
          outs(%c : {total}) {flag}
        hivm.hir.fixpipe {{dma_mode = #hivm.dma_mode<nz2nd>}} ins(%c : {total}) outs(%y : {out}) {flag}
    """
    probe = hivm(body, {"cube.fractal_cycles": cycles, "cube.overhead": 0}, core="AIC")
    assert probe.one("fixpipe", pipe="FIX").busy == 4096 // RATE - 4 * cycles
