"""Iluvatar's ivcore11: the published rates, for `tiletick validate`."""

from tiletick.sim.dtypes import BF16, F16, F32, DType
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import Site
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.protocols import Bench, Measurement, NotModelled, Prediction, Target
from tiletick.sim.tile.builder import Builder
from tiletick.sim.tile.program import TileLaunch

TARGET = "ivcore11"


def rate(row: Measurement, bench: Bench) -> Prediction:
    kernel, how, unit = row["kernel"], row["implementation"], row["unit"]
    target = bench.target(TARGET)
    if unit == "GB/s":
        family, predicted, fitted = "streaming rates", _streaming_gb_s(target, kernel), kernel != "mul_ by scalar"
    elif "matrix instruction" in kernel:
        family, predicted, fitted = "matrix issue rates", _matrix_tflops(target, row.integers("shape")[0]), True
    elif unit == "TiB/s":
        buffers = row.integers("implementation")[-1] if "buffers" in how else 1
        family, predicted, fitted = (
            "streaming rates",
            _add_tib_s(target, sme="SME" in how, buffers=buffers),
            "SME" in how,
        )
    elif kernel == "gemm" and "kernel only" in row["note"]:
        if len(tiling := row.integers("implementation")) != 5:
            raise NotModelled("its tiling is not three sizes, the warps and the stages")
        family, predicted, fitted = "GEMM", _gemm_ms(target, row.integers("shape")[0], *tiling), False
    elif unit == "ms" and "host" not in kernel + row["note"] and kernel != "gemm":
        raise NotModelled("the same run is scored as a rate")
    else:
        raise NotModelled("it includes the host, or gives no tiling")
    case = row.described("kernel", "implementation", "shape")
    return Prediction(TARGET, family, case, row.number("value"), predicted, unit, fitted)


def _seconds(target: Target, b: Builder, grid: tuple[int, int], dtype: DType, elements: int, **options: int) -> float:
    """Every argument is a buffer of `elements`."""
    program = b.finish()
    size = elements * dtype.bits // 8
    buffers = [Buffer(n, x.name, size, Site(b.name)) for n, x in enumerate(program.body.entry.arguments)]
    launch = TileLaunch(program, (*grid, 1), [buffer.view(dtype, ()) for buffer in buffers], buffers, options)
    settings = Settings(values=False, exact=False, sample_instructions=20_000)
    return target.simulate(target.lower(launch), settings).time_us / 1e6


def _streaming_gb_s(target: Target, kernel: str) -> float:
    b, elements, tile = Builder(kernel), 128 << 20, 4096
    x, y = b.pointer("x", BF16), b.pointer("y", BF16)
    at = b.program_id() * tile + b.arange(tile)
    if kernel == "read-only reduce":
        b.store(y, b.program_id(), b.reduce(b.load(x, at).to(F32), "sum").to(BF16))
    else:
        b.store(y if kernel == "copy_" else x, at, b.load(x, at) * (1.0 if kernel == "copy_" else 1.5))
    moved = elements * 2 * (1 if kernel == "read-only reduce" else 2)
    return moved / _seconds(target, b, (elements // tile, 1), BF16, elements) / 1e9


def _matrix_tflops(target: Target, warps: int) -> float:
    """One block on each SM, whose warps each own a 16 x 16 accumulator."""
    b, trips, depth = Builder("issue"), 2000, 256
    x = b.pointer("x", F16)
    left, right = (
        b.reshape(b.load(x, b.arange(rows * columns)), (rows, columns))
        for rows, columns in ((16 * warps, depth), (depth, 16))
    )
    with b.loop(0, trips, carried=[b.full((16 * warps, 16), 0, F32)]) as loop:
        loop.carried = [b.dot(left, right, loop.carried[0])]
    b.store(x, b.arange(256 * warps) + (1 << 20), b.reshape(loop.carried[0], [256 * warps]).to(F16))
    return 16 * trips * 2 * 16 * warps * 16 * depth / _seconds(target, b, (16, 1), F16, 1 << 21, num_warps=warps) / 1e12


def _gemm_ms(target: Target, size: int, rows: int, columns: int, depth: int, warps: int, stages: int) -> float:
    """The usual Triton kernel, which masks the end of the inner axis."""
    b = Builder("gemm")
    x, y, out = (b.pointer(name, F16) for name in ("x", "y", "out"))
    m, n = (b.program_id(0) * rows + b.arange(rows))[:, None], (b.program_id(1) * columns + b.arange(columns))[None, :]
    with b.loop(0, size, depth, carried=[b.full((rows, columns), 0, F32)]) as loop:
        k = loop.index + b.arange(depth)
        left = b.load(x, m * size + k[None, :], mask=k[None, :] < size)
        right = b.load(y, k[:, None] * size + n, mask=k[:, None] < size)
        loop.carried = [b.dot(left, right, loop.carried[0])]
    b.store(out, m * size + n, loop.carried[0].to(F16))
    return 1000 * _seconds(
        target, b, (size // rows, size // columns), F16, size * size, num_warps=warps, num_stages=stages
    )


def _add_tib_s(target: Target, *, sme: bool, buffers: int) -> float:
    """Each block adds a band of 32 rows in tiles of 32 x 64. The bands are a 32nd as long as the measured ones."""
    b, rows, columns = Builder("add"), 32768, 1024
    x, y, out = (b.pointer(name, F32) for name in ("x", "y", "out"))
    with b.loop(0, columns, 64, num_stages=buffers) as loop:
        at = (b.program_id() * 32 + b.arange(32))[:, None] * columns + (loop.index + b.arange(64))[None, :]
        b.store(out, at, b.load(x, at, is_async=sme) + b.load(y, at, is_async=sme))
    return 3 * 4 * rows * columns / _seconds(target, b, (rows // 32, 1), F32, rows * columns) / 1024**4
