"""An Ascend with round figures, on which nothing is a bottleneck until a test makes it one, and programs for it."""

from string import Template

from ascend.single_ops import function
from timing.probe import QUICK, Probe
from timing.tile_programs import run_tiles

import tiletick
from tiletick import kit

PLENTY = 65_536
L2_LATENCY, HBM_LATENCY, STORE_LATENCY, RATE = 200, 500, 100, 128
BENCH = {
    "clock_mhz": 1000,  # so that a GB/s is a byte a cycle
    "launch.block_cycles": 0,
    "launch.vector_interval": 0,
    "launch.cube_interval": 0,
    "l2.bandwidth": PLENTY,
    "l2.latency": L2_LATENCY,
    "l2.allocate_latency": 0,
    "hbm.bandwidth": PLENTY,
    "hbm.latency": HBM_LATENCY,
    "hbm.load_latency": 0,
    "hbm.turnaround": 0,
    "mte1.port_share": 0,
    "flags.barrier": 0,
    "flags.latency": 0,
}
for engine in ("load", "store", "to_l1", "from_l1", "fixpipe"):
    BENCH |= {f"dma.{engine}.rate": RATE, f"dma.{engine}.requests_in_flight": PLENTY, f"dma.{engine}.issue_interval": 1}
for engine in ("load", "to_l1"):
    BENCH |= {f"dma.{engine}.miss_rate": RATE}
for engine in ("store", "from_l1", "fixpipe"):
    BENCH |= {f"dma.{engine}.buffer_rate": RATE, f"dma.{engine}.latency": STORE_LATENCY}
WARM = {"l2.warm": 1}

LANES = 64
"""The float32 elements of one repeat."""
BANK = 65536
"""Operands this far apart lie in different banks of UB."""


def run(program, figures=None, grid=1, **options):
    """`program` is a function that writes to a StreamBuilder."""
    b = kit.StreamBuilder("probe")
    program(b)
    return Probe(kit.simulate(b.finish(), grid=grid, figures=BENCH | (figures or {}), **(QUICK | options)))


def ub(b, shape, dtype=kit.F32, address=0):
    return b.buffer("tile", shape, dtype, address=address)


def vector_work(b, repeats=10, name="vadd"):
    """One instruction with no bank conflict."""
    b.vector(name, ub(b, [repeats * LANES]), 1.0, out=ub(b, [repeats * LANES], address=BANK))


def loads(size, offsets=(0,), per_block=0):
    """A program that loads `size` bytes from each offset. Blocks read `per_block` bytes apart."""

    def program(b):
        x, tile = b.pointer("x", kit.I8), ub(b, [size], kit.I8)
        for offset in offsets:
            b.load(b.view(x, b.block_index() * per_block + offset, [size]), tile)

    return program


def stores(size, offsets=(0,), per_block=0):
    def program(b):
        x, tile = b.pointer("x", kit.I8), ub(b, [size], kit.I8)
        for offset in offsets:
            b.store(tile, b.view(x, b.block_index() * per_block + offset, [size]))

    return program


def product(m=32, k=64, n=48, dtype=kit.F16):
    """GM to L1, through the cube, and back to GM. Nothing is synchronised but what `mmad` does inside."""

    def program(b):
        b.stream("cube")
        wide = kit.I32 if dtype is kit.I8 else kit.F32
        x, y, z = b.pointer("x", dtype), b.pointer("y", dtype), b.pointer("z", wide)
        left, right = b.buffer("left", [m, k], dtype, "L1"), b.buffer("right", [k, n], dtype, "L1")
        total = b.buffer("total", [m, n], wide, "L0C")
        b.load(b.view(x, 0, [m, k]), left)
        b.load(b.view(y, 0, [k, n]), right)
        b.mmad(left, right, total)
        b.store(total, b.view(z, 0, [m, n]))

    return program


_KERNEL = Template("""
func.func @probe(%gm: $GM, %i: i32, %f: f32) attributes {hivm.func_core_type = #hivm.func_core_type<$core>} {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c5 = arith.constant 5 : index
  %address = arith.constant 0 : i64
  %ub = hivm.hir.pointer_cast(%address) : $UB
  %l1 = hivm.hir.pointer_cast(%address) : $L1
  $body
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  return
}
""")
_SPACES = {"GM": "gm", "UB": "ub", "L1": "cbuf"}
_TYPES = {name: f"memref<1024xf32, #hivm.address_space<{space}>>" for name, space in _SPACES.items()}


def hivm(body, figures=None, core="AIV"):
    """For what StreamBuilder cannot say. `%gm`, `%ub` and `%l1` are 4 KiB, of the types `$GM`, `$UB` and `$L1`."""
    text = _KERNEL.substitute(_TYPES, core=core, body=Template(body).substitute(_TYPES))
    return Probe(tiletick.simulate("probe.mlir", text=text, figures=BENCH | (figures or {}), **QUICK))


def single_op(text, figures=None):
    """One op, written as `ascend.single_ops` describes."""
    return Probe(tiletick.simulate("probe.mlir", text=function(text), figures=BENCH | (figures or {}), **QUICK))


def tiles(program, figures=None):
    """A tile program, through our own lowering."""
    return run_tiles(program, "Ascend910B1", BENCH | (figures or {}))


def library_call(kind, inputs, output, figures=None):
    """One row of a profile, in float16."""
    types = ";".join(["FLOAT16"] * len(inputs.split(";")))
    head = "OP Type,Input Shapes,Input Data Types,Output Shapes,Output Data Types"
    text = f'{head}\n{kind},"{inputs}",{types},"{output}",FLOAT16\n'
    return Probe(tiletick.simulate("op_summary.csv", text=text, figures=BENCH | (figures or {}), **QUICK))
