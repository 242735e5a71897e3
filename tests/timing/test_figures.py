"""Every number in a target file moves the time of some small program. The tables say which."""

import io
import json
from contextlib import redirect_stdout
from functools import cache, partial

import pytest
from timing import array_bench, ascend_bench, gpu_bench, tile_programs
from timing.array_bench import BANK, CORE, multicast, read, write
from timing.ascend_bench import loads, stores

from tiletick import kit
from tiletick.cli import main


@cache
def figures_of(target):
    with redirect_stdout(io.StringIO()) as printed:
        main(["targets", target, "--json"])
    table = json.loads(printed.getvalue())["figures"]
    return {key: figure["value"] for key, figure in table.items() if isinstance(figure["value"], int | float)}


def probed(run, *arguments, given=None, **options):
    """A function from figures to a result, and the figures without which it would not reach the mechanism."""
    return lambda figures: run(*arguments, figures=figures, **options).result, given or {}


op, library = partial(probed, ascend_bench.single_op), partial(probed, ascend_bench.library_call)
stream, hivm = partial(probed, ascend_bench.run), partial(probed, ascend_bench.hivm)
gpu, triton = partial(probed, gpu_bench.run), partial(probed, gpu_bench.triton)
array, trace = partial(probed, array_bench.run), partial(probed, array_bench.replay)


def more(*keys):
    return dict.fromkeys(keys, lambda value: 4 * value + 100)


def less(*keys):
    return dict.fromkeys(keys, lambda value: value / 64)


def vector(instruction, *further):
    return more(*(f"vector.{instruction}.{key}" for key in ("slope", "latency", *further)))


def narrow(instruction):
    return more(f"vector.{instruction}.narrow_slope")


def engine(name, costs="", rates=""):
    rates = f"rate requests_in_flight {rates}".split()
    costs = f"issue_interval {costs}".split()
    return more(*(f"dma.{name}.{key}" for key in costs)) | less(*(f"dma.{name}.{key}" for key in rates))


def queued(pipe):
    """A queue that is too short for the work of `pipe` holds back that of another."""

    def program(b):
        b.stream("cube" if pipe in ("M", "MTE1", "FIX") else "vector")
        for each in (pipe, "MTE3" if pipe == "MTE2" else "MTE2"):
            for _ in range(3):
                b.pipe_barrier(each)

    return stream(program), {f"queue.{pipe}": 1}


def between_cores(b):
    b.stream("cube")
    b.sync_block_set("FIX")
    b.stream("vector")
    b.sync_block_wait()


def lone_maximum(b):
    row, result = ascend_bench.ub(b, [1024]), ascend_bench.ub(b, [1], address=8192)
    b.vector("vreduce", row, out=result, arith="max", reduce_dims=[0])


def evicting(b):
    stores(4096, range(0, 32 * 4096, 4096))(b)
    b.pipe_barrier("ALL")
    b.load(b.view(b.pointer("y", kit.I8), 0, [4096]), ascend_bench.ub(b, [4096], kit.I8))


SCALARS = """
%a = arith.addi %i, %i : i32
%b = arith.muli %i, %i : i32
%c = arith.divsi %i, %i : i32
%d = arith.addf %f, %f : f32
%e = math.exp %f : f32
%g = arith.cmpi eq, %i, %i : i32
scf.if %g {
}
%h = memref.load %ub[%c0] : $UB
memref.store %f, %ub[%c0] : $UB
%c16 = arith.constant 16 : index
scf.for %n = %c0 to %c5 step %c1 {
  %j = memref.load %gm[%c0] : $GM
  %k = memref.load %gm[%c1] : $GM
  %l = memref.load %gm[%c16] : $GM
}
"""
SCALAR_COSTS = "alu multiply divide float function loop branch ub_load ub_store cache_hit"
CUBE = "memref<1x1x16x16xf16, #hivm.address_space<cbuf>>"
BIAS, L0C = "memref<1x16xf32, #hivm.address_space<cbuf>>", "memref<1x1x16x16xf32, #hivm.address_space<cc>>"
BIASED = f"""
%c16 = arith.constant 16 : index
%true = arith.constant true
%a = hivm.hir.pointer_cast(%address) : {CUBE}
%bias = hivm.hir.pointer_cast(%address) : {BIAS}
%c = hivm.hir.pointer_cast(%address) : {L0C}
hivm.hir.mmadL1 ins(%a, %a, %true, %c16, %c16, %c16, %bias : {CUBE}, {CUBE}, i1, index, index, index, {BIAS})
  outs(%c : {L0C})
"""
CROWDED = {"l2.warm": 1, "l2.bandwidth": 64}
CRAMPED = {"l2.capacity": 65536, "hbm.bandwidth": 16}

# Each row is a program, and the changes of one figure that each make it slower.
ASCEND = [
    (stream(loads(8192)), less("clock_mhz", "hbm.bandwidth", "l2.bandwidth") | more("hbm.latency", "dma.dispatch")),
    (stream(loads(2048)), engine("load", rates="miss_rate") | more("launch.overhead", "launch.block_cycles")),
    (stream(loads(8192), given={"l2.warm": 1}), more("l2.latency") | {"l2.warm": 0}),
    (stream(loads(8192, [0, 0])), {"l2.reads_bypass": 1}),
    (stream(loads(8192, [0, 8192, 0])), {"l2.capacity": 4096}),
    (stream(loads(8192, per_block=8192), grid=4), more("hbm.load_latency", "launch.vector_interval")),
    (stream(loads(8192, per_block=8192), grid=4), {"cores.vector": 2}),
    (stream(loads(8192), grid=10, given=CROWDED), more("l2.same_address_cost") | {"l2.same_address_readers": 1}),
    (stream(stores(8192)), engine("store", "latency", "buffer_rate") | more("l2.allocate_latency")),
    (stream(evicting, given=CRAMPED), more("hbm.turnaround")),
    (stream(stores(4096, range(0, 32 * 4096, 4096)), given=CRAMPED), less("hbm.write_back_slack")),
    (hivm("hivm.hir.store ins(%ub : $UB) outs(%gm : $GM) atomic = <add>", given=CROWDED), more("l2.atomic_cost")),
    (hivm("hivm.hir.copy ins(%ub : $UB) outs(%l1 : $L1)"), more("dma.on_chip.overhead", "dma.on_chip.latency")),
    (hivm("hivm.hir.copy ins(%ub : $UB) outs(%l1 : $L1)"), less("dma.on_chip.rate")),
    (hivm("hivm.hir.copy ins(%gm : $GM) outs(%l1 : $L1)", core="AIC"), engine("to_l1", rates="miss_rate")),
    (hivm("hivm.hir.copy ins(%l1 : $L1) outs(%gm : $GM)", core="AIC"), engine("from_l1", "latency", "buffer_rate")),
    (hivm(SCALARS), more(*(f"scalar.{key}" for key in SCALAR_COSTS.split()))),
    (hivm(SCALARS), {"scalar.cache_line": 4, "scalar.cache_size": 64}),
    (hivm(BIASED, core="AIC"), more("cube.fractal_cycles", "cube.overhead", "cube.latency", "cube.dispatch")),
    (hivm(BIASED, core="AIC"), more("mte1.latency", "mte1.dispatch", "flags.latency", "flags.barrier")),
    (hivm(BIASED, core="AIC"), more("mte1.L0A.overhead", "mte1.L0B.overhead", "mte1.BT.overhead")),
    (hivm(BIASED, core="AIC"), less("mte1.L0A.rate", "mte1.L0B.rate", "mte1.BT.rate")),
    (stream(ascend_bench.product(64, 32, 64), given={"l2.warm": 1}), engine("fixpipe", "latency", "buffer_rate")),
    (stream(ascend_bench.product(dtype=kit.F32)), more("cube.f32_cycles", "mte1.port_share")),
    (stream(ascend_bench.product(), grid=2), more("launch.cube_interval") | {"cores.cube": 1}),
    (stream(between_cores), more("flags.cross_core_latency")),
    *(queued(pipe) for pipe in ("V", "M", "MTE1", "MTE2", "MTE3", "FIX")),
    (op("vadd ins(640xf32, 640xf32) outs(640xf32)"), vector("vadd") | more("vector.issue_interval", "vector.dispatch")),
    (op("vadd ins(640xf32, 640xf32) outs(640xf32)"), {"vector.always_count_mode": 1, "ub.bank_groups": 4}),
    (op("vadd ins(640xf32@0, 640xf32@8448) outs(640xf32@65536)"), {"ub.bank_stretch": 131072}),
    (op("vadd ins(640xf32@0, 640xf32@8448) outs(640xf32@32768)"), more("ub.read_write_stall")),
    (op("vadd ins(8x8xf32[16 1], f32) outs(8x8xf32[16 1])"), more("vector.set_mask")),
    (op("vmul ins(640xf32, 640xf32) outs(640xf32)"), vector("vmul")),
    (op("vmax ins(640xf32, 640xf32) outs(640xf32)"), vector("vmax")),
    (op("vdiv ins(640xf32, 640xf32) outs(640xf32)"), vector("vdiv")),
    (op("vnot ins(640xi32) outs(640xi32)"), vector("vlogic")),
    (op("vrec ins(640xf32) outs(640xf32)"), vector("vrec")),
    *((op(f"{name} ins(640xf32) outs(640xf32)"), vector(name)) for name in ("vexp", "vln", "vsqrt")),
    *((op(f"{name} ins(640xf16) outs(640xf16)"), narrow(name)) for name in ("vexp", "vln", "vsqrt")),
    (op("vcast ins(640xf16) outs(640xf32)"), vector("vconv")),
    (op("vcast ins(640xf32) outs(640xf16)"), vector("vconv_f32_f16")),
    (op("vcmp ins(640xf32, 640xf32) outs(640xi1)"), vector("vcmp", "partial_block")),
    (op("vsel ins(512xi1, 512xf32, 512xf32) outs(512xf32)"), vector("vsel")),
    (op("vbrc ins(f32) outs(640xf32)"), vector("vdup")),
    (op("copy ins(640xf32) outs(640xf32)"), vector("vcopy")),
    (op("vbrc ins(64x1xf32) outs(64x8xf32) broadcast_dims = [1]"), vector("vbrcb")),
    (op("vreduce <sum> ins(16x64xf32) outs(16x1xf32) reduce_dims = [1]"), vector("vcadd")),
    (op("vreduce <sum> ins(16x64xf16) outs(16x1xf16) reduce_dims = [1]"), narrow("vcadd")),
    (op("vreduce <max> ins(16x64xf32) outs(16x1xf32) reduce_dims = [1]"), vector("vcmax")),
    (op("vreduce <sum> ins(64x8xf32) outs(64x1xf32) reduce_dims = [1]"), vector("vcgadd")),
    (op("vreduce <sum> ins(64x16xf16) outs(64x1xf16) reduce_dims = [1]"), narrow("vcgadd")),
    (stream(lone_maximum, given={"vector.serial_steps": 0}), {"vector.serial_steps": 1}),
    (op("vgather ins(64xf32) indices(64xi32) outs(64xf32)"), vector("vgather")),
    (op("vgather ins(64xf16) indices(64xi32) outs(64xf16)"), narrow("vgather")),
    (op("vtranspose ins(32x32xf16) outs(32x32xf16) permutation = [1, 0]"), vector("vtranspose")),
    (
        op("vsort ins(256xf32) outs(256xf32) descending = true sort_axis = 0"),
        vector("vbitsort") | vector("vmrgsort") | vector("vreducev2"),
    ),
    (library("Add", "4,8192;4,8192", "4,8192"), more("library.lean_cycles", "library.lean_interval")),
    (library("Add", "4,8192;4,8192", "4,8192"), {"library.cached_share": 0}),
    (library("SwiGlu", "2,8192", "2,4096"), more("library.general_cycles", "library.general_interval")),
    (library("MatMulV2", "16,64;64,512", "16,512"), more("library.cube_cycles", "library.cube_interval")),
]

SHARED_LOAD = gpu_bench.shared_access("tl.store(out + at, tl.load(ptr(tile, (at,))))")
SHARED_ATOMIC = gpu_bench.shared_access("tl.atomic_add(ptr(tile, (at % 2,)), 1.0)")
READ_AGAIN = """
total = tl.load(x + at) + tl.load(x + 1024 + at)
tl.debug_barrier()
tl.store(out + at, total + tl.load(x + 1023 - at))
"""
ONE_SM = gpu_bench.ONE_SM | {"l1.misses": 4096, "sm.schedulers": 4}
CAPPED = ONE_SM | {"sm.base_registers": 250, "sm.thread_registers": 128}
ILUVATAR = [
    (gpu(tile_programs.added(1024)), more("launch.us", "launch.block_cycles", "issue.interval", "issue.scalar")),
    (gpu(tile_programs.added(1024)), less("clock_mhz", "issue.rate", "vector.rate", "l2.bandwidth", "hbm.bandwidth")),
    (gpu(tile_programs.added(1024)), more("l1.cycles", "l1.line_cycles", "l1.latency", "l2.latency", "hbm.latency")),
    (gpu(tile_programs.added(1024)), {"l1.misses": 4, "l1.line": 4, "sm.lanes": 16}),
    (gpu(tile_programs.square_root(1024)), less("special.rate")),
    (gpu(tile_programs.summed(1024)), more("shared.shuffle_cycles", "shared.latency", "barrier.cycles")),
    (gpu(tile_programs.product(32, 32, 32, kit.F32)), more("matrix.cycles", "matrix.interval", "matrix.fp32_passes")),
    (gpu(tile_programs.copied(1024), grid=4), {"sm.count": 1}),
    (gpu(tile_programs.copied(1024), grid=4, given=ONE_SM), {"sm.warps": 4, "sm.blocks": 1, "sm.registers": 8192}),
    (gpu(tile_programs.copied(1024), grid=8, given=ONE_SM), {"sm.base_registers": 200}),
    (gpu(tile_programs.copied(1024), grid=8, given=CAPPED), {"sm.thread_registers": 256, "sm.schedulers": 31}),
    (triton("tl.store(out + at, tl.sort(tl.load(x + at)))"), more("vector.exchange")),
    (triton(READ_AGAIN), {"l1.bytes": 4096}),
    (triton(READ_AGAIN, given={"l1.bytes": 4096}), {"l2.bytes": 4096}),
    (triton("tl.atomic_add(out + at % 2, 1.0)"), more("l2.atomic_cycles")),
    (triton(SHARED_LOAD), more("shared.cycles", "shared.pointer_cycles", "shared.bank_cycles") | {"shared.banks": 2}),
    (triton(SHARED_LOAD, grid=2, given=ONE_SM), {"shared.bytes": 65536}),
    (triton(SHARED_ATOMIC), more("shared.atomic_cycles") | {"shared.atomic_lanes": 64}),
    (triton(gpu_bench.SME_COPY, given={"sme.cycles": 200}), more("sme.cycles") | {"sme.rows": 2, "sme.row_bytes": 8}),
    (triton(gpu_bench.PIPELINED, given={"sme.cycles": 200}), {"sme.queue": 1}),
    (triton(gpu_bench.THROUGH_A_PIPE, helpers=gpu_bench.PARTITIONS), {"barrier.poll_share": 0.9}),
]

BLOCKED_WRITES = [write((3, 0), BANK, 4096), write((4, 0), (2, 0), 4096, time=1)]
SPATIAL = [
    (trace([read(CORE, BANK)]), less("clock_mhz", "dram.read_rate") | {"noc.flit": 4}),
    (
        trace([read(CORE, BANK)]),
        more("launch_us", "noc.hop", "noc.read_latency", "dram.read_latency", "dram.read_least"),
    ),
    (trace([write(CORE, BANK)]), more("noc.write_latency", "dram.write_latency") | less("dram.write_rate")),
    (trace([write(CORE, BANK, 64)], given={"dram.write_atom": 128}), more("dram.partial_write")),
    (trace([write(CORE, BANK, 64)], given={"dram.partial_write": 64}), {"dram.write_atom": 128}),
    (trace([write(CORE, BANK, 4096), write(CORE, (2, 0), 4096)]), {"dram.write_buffer": 0}),
    (trace(BLOCKED_WRITES, given={"dram.write_buffer": 0}), {"noc.buffer": 0}),
    (trace([read(CORE, (2, 0))]), less("l1.read_rate") | {"noc.packet": 32}),
    (trace([multicast(CORE, (2, 0), (4, 2))]), less("l1.write_rate") | more("noc.reserve")),
    (array(tile_programs.added(1024)), more("issue.page", "vector.startup", "scalar.op", "scalar.sync")),
    (array(tile_programs.added(1024)), less("vector.lanes", "l1.unpack_rate", "l1.pack_rate") | {"dram.page": 64}),
    (array(tile_programs.added(1024), given={"matrix.elements": 128}), less("matrix.elements")),
    (array(tile_programs.added(1024), given={"vector.lanes": 0}), more("scalar.element")),
    (array(tile_programs.square_root(1024)), more("vector.special")),
    (array(tile_programs.square_root(1024), grid=4, given={"cores.rows": 1}), {"cores.columns": 1}),
    (array(tile_programs.square_root(1024), grid=4, given={"cores.columns": 1}), {"cores.rows": 1}),
    (array(tile_programs.product(64, 64, 64)), more("matrix.tile_cycles", "matrix.startup", "matrix.passes.half")),
    (array(tile_programs.product(64, 64, 64)), less("matrix.flops") | {"matrix.tile": 128}),
    (array(tile_programs.window), {"dram.tile": 2}),
    (array(tile_programs.product(64, 64, 64), given={"l1.unpack_rate": 8}), {"matrix.reuse": 1}),
    (array(tile_programs.product(32, 32, 32, kit.I8)), more("matrix.passes.byte")),
    (array(tile_programs.product(32, 32, 32, kit.F32)), more("matrix.passes.word")),
    (array(tile_programs.shared_operand(), grid=4), more("issue.write")),
    (trace([read(CORE, (4, 0))], given={"array.topology": "torus", "noc.routing": ["+x+y"]}), {"array.width": 9}),
    (trace([read(CORE, (1, 1))], given={"array.topology": "torus", "noc.routing": ["+x+y"]}), {"array.height": 9}),
]

TABLES = {"Ascend910B1": ASCEND, "ivcore11": ILUVATAR, "mesh": SPATIAL}

# The numbers that no row changes, and why.
LEFT_OUT = {
    "Ascend910B1": {
        "limits that the checks hold a program to": "capacity.UB capacity.L1 capacity.L0A capacity.L0B capacity.L0C "
        "alignment.UB alignment.L1 alignment.L0A alignment.L0B alignment.L0C "
        "flags.ids flags.cross_core_ids flags.cross_core_limit",
        "what a model's weights are shown against": "hbm.capacity",
        "nothing reads them, since no template issues this instruction": "vector.vreduce.slope vector.vreduce.latency",
    },
    "ivcore11": {
        "a limit past which a kernel is refused": "sm.workers",
        "what a model's weights are shown against": "hbm.capacity",
    },
    "mesh": {
        "limits that a mapping must keep to": "l1.capacity l1.alignment l1.circular_buffers l1.semaphores",
        "what a model's weights are shown against": "dram.capacity",
        "only hand-written streams read another core's L1, and they have no public interface": "issue.read",
    },
}


def changes():
    for target, table in TABLES.items():
        for row, (_, figures) in enumerate(table):
            for key in figures:
                yield pytest.param(target, row, key, id=f"{target}-{key}")


@cache
def time_of(target, row, key=None):
    (program, given), changed = TABLES[target][row]
    figures = figures_of(target) | given
    if key:
        figures[key] = changed[key](figures[key]) if callable(changed[key]) else changed[key]
    return program(figures).time_us


@pytest.mark.parametrize(("target", "row", "key"), list(changes()))
def test_a_worse_figure_makes_its_program_slower(target, row, key):
    assert time_of(target, row, key) > time_of(target, row)


@pytest.mark.parametrize("target", TABLES)
def test_every_number_of_the_target_is_in_a_table(target):
    timed = {key for _, figures in TABLES[target] for key in figures}
    left_out = {key for keys in LEFT_OUT[target].values() for key in keys.split()}
    assert timed.isdisjoint(left_out)
    assert figures_of(target).keys() - timed - left_out == set()
