"""An ivcore11 with round figures, on which nothing is a bottleneck until a test makes it one, and programs for it."""

from textwrap import dedent, indent

from timing.probe import QUICK, Probe
from timing.tile_programs import run_tiles

import tiletick

PLENTY = 65_536
L1_LATENCY, L2_LATENCY, HBM_LATENCY, SHARED_LATENCY = 100, 300, 600, 90
BENCH = {
    "clock_mhz": 1000,  # so that a GB/s is a byte a cycle
    "launch.block_cycles": 0,
    "issue.interval": 1,
    "issue.rate": 64,
    "issue.scalar": 0,
    "vector.rate": 64,
    "special.rate": 64,
    "barrier.cycles": 0,
    "barrier.poll_share": 0,
    "l1.cycles": 0,
    "l1.line_cycles": 0,
    "l1.latency": L1_LATENCY,
    "l1.misses": PLENTY,
    "l2.bandwidth": PLENTY,
    "l2.latency": L2_LATENCY,
    "hbm.bandwidth": PLENTY,
    "hbm.latency": HBM_LATENCY,
    "shared.cycles": 0,
    "shared.pointer_cycles": 0,
    "shared.bank_cycles": 0,
    "shared.shuffle_cycles": 0,
    "shared.latency": SHARED_LATENCY,
}
ONE_SM = {"sm.count": 1}

WARPS, SIZE = 4, 1024
"""The usual block, and the float32 elements of the usual tile."""
EACH, REQUESTS, LINES, BYTES = 4, 16, 64, 4096
"""Of that tile: the elements of each thread; the instructions of all warps that cover it; its lines; its bytes."""

_SCRIPT = """
import numpy as np, triton, triton.language as tl, triton.experimental.tle.language as tle
alloc, ptr = tle.gpu.alloc, tle.gpu.local_ptr
{helpers}
@triton.jit
def probe(x, out, n):
    at = tl.arange(0, 1024)
{body}

probe[({grid},)](np.zeros(1 << 17, np.float32), np.zeros(1 << 17, np.float32), 5, num_warps={warps})
"""


def run(program, figures=None, grid=1, **options):
    return run_tiles(program, "ivcore11", BENCH | (figures or {}), grid, **({"num_warps": WARPS} | options))


def triton(body, figures=None, grid=1, warps=WARPS, helpers=""):
    """For what TileBuilder cannot say. The kernel has the pointers `x` and `out`, 1,024 lanes `at`, and `n` = 5."""
    text = _SCRIPT.format(helpers=helpers, body=indent(dedent(body), "    "), grid=grid, warps=warps)
    result = tiletick.simulate("probe.py", text=text, target="ivcore11", figures=BENCH | (figures or {}), **QUICK)
    assert [finding.message for finding in result.findings if finding.kind == "script"] == []
    return Probe(result)


def shared_access(statement):
    return f"tile = alloc([65536 // 4], tl.float32, nv_mma_shared_layout=False)\n{statement}"


SME_COPY = """
tile = alloc([32, 32], tl.float32)
tle.gpu.copy(x + tl.arange(0, 32)[:, None] * 64 + tl.arange(0, 32)[None, :], tile, [32, 32])
"""

PIPELINED = """
rows = tl.arange(0, 32)[:, None] * 64 + tl.arange(0, 32)[None, :]
for step in tle.gpu.pipeline(0, 6, 1, num_stages=6):
    tl.store(out + rows + step * 2048, tl.load(x + rows + step * 2048))
"""

PARTITIONS = """
@triton.jit
def produce(writer, x):
    slot = writer.acquire(0)
    tl.store(ptr(slot.tile), tl.load(x + tl.arange(0, 1024)))
    writer.commit(0)

@triton.jit
def consume(reader, out):
    tl.store(out + tl.arange(0, 1024), tl.load(ptr(reader.wait(0).slot.tile)))
    reader.release(0)
"""
THROUGH_A_PIPE = """
pipe = tle.pipe(capacity=1, name="tiles", tile=alloc([1, 1024], tl.float32, nv_mma_shared_layout=False))
tle.gpu.warp_specialize(
    [(consume, (pipe.reader(), out)), (produce, (pipe.writer(), x))], worker_num_warps=[4], worker_num_regs=[64]
)
"""
