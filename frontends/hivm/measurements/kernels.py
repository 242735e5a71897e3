"""Ascend's microbenchmarks and tuning examples. Each helper gives microseconds, and whether the row was fitted to."""

from functools import partial
from math import prod

from tiletick.frontends.hivm.measurements import programs
from tiletick.frontends.hivm.measurements.chips import Chip, chip_of, tiling
from tiletick.sim.protocols import Bench, Measurement, NotModelled, Prediction

_NOT_REWRITTEN = "its kernel has not been rewritten here"


def micro(row: Measurement, bench: Bench) -> Prediction:
    if row["op"].startswith("copy"):
        return _timed(row, "tiled copies", *_tiled_copy(row, chip_of(row, bench)))
    return _timed(row, "microbenchmarks", *_microbenchmark(row, chip_of(row, bench)))


def ladder(row: Measurement, bench: Bench) -> Prediction:
    chip = chip_of(row, bench)
    if row["op"] not in ("add", "matmul"):
        raise NotModelled(_NOT_REWRITTEN if row["tiling"] else "the row gives no tiling")
    return _timed(row, f"{row['op']} ladder", *(_add_ladder if row["op"] == "add" else _matmul_ladder)(row, chip))


def _timed(row: Measurement, family: str, predicted: float, fitted: bool) -> Prediction:
    case = row.described("op", "shapes", "tiling")
    return Prediction(row["chip"], family, case, row.microseconds(), predicted, "us", fitted)


def _microbenchmark(row: Measurement, chip: Chip) -> tuple[float, bool]:
    name, (size, *sizes) = row["op"], row.integers("shapes")
    if name == "mandatory_handoff" and size == sizes[1] == 128:  # the median of many launches on the same few tiles
        steps = sizes[0] // 128
        return chip.run(programs.handoff(steps), 1, {"l2.warm": 1}).time_us, steps == 1
    count = tiling(row, "calls" if "calls=" in row["tiling"] else "iterations")
    if name.startswith("vector_peak") and row["dtype"] == "fp16":
        # The calls overwrite one another, which in HIVM needs a barrier between them.
        ops = [f"v{name[-3:]}"] if "elemwise" in name else ["vexp", "vln", "vsqrt", "vrsqrt"]
        operands = [(place * 2 * size, "f16") for place in range(3 if "elemwise" in name else 2)]
        loop = partial(programs.vector_loop, ops=ops, shape=[size], operands=operands, barrier=True)
        return chip.extrapolated(loop, count, 50), name[-3:] in ("add", "mul", "max")
    if name == "scalar_peak":
        return chip.extrapolated(programs.scalar_loop, count, 100), True
    if name == "cube_peak_fp16" and [size, *sizes] == [128] * 3:
        return chip.extrapolated(programs.cube_loop, count, 64), False
    if name == "mte_gm_to_ub":
        return chip.extrapolated(partial(programs.round_trip, size=size), count * tiling(row, "chunks"), 32), True
    if name in ("mte_gm_to_l1", "mte_hbm_allcore"):
        blocks = int(row.number("block_dim"))
        loop = partial(programs.transfer_loop, path="GM->L1", size=size, barrier=False, addresses=1280 // blocks)
        return chip.extrapolated(loop, count, 32 if blocks == 1 else 64, blocks), blocks == 1
    if name == "mte_l0c_to_gm":
        loop = partial(programs.transfer_loop, path="L0C->GM", size=4 * size * sizes[0], barrier=True, addresses=1)
        return chip.extrapolated(loop, count, 32), True
    raise NotModelled(_NOT_REWRITTEN)


def _tiled_copy(row: Measurement, chip: Chip) -> tuple[float, bool]:
    (rows, pitch), (height, width) = row.integers("shapes"), row.integers("tiling")
    blocks = int(row.number("block_dim"))
    space, note = "ub" if row["op"].endswith("ub") else "cbuf", row.cells.get("note", "")
    kernel = partial(programs.tiled_read, space, pitch=pitch, tile=(height, width))
    if "every core" in note:
        same = "same order" in note
        result = chip.run(kernel(rows, sharing="same" if same else "staggered"), blocks)
        return result.time_us, same and space == "ub"
    if "4x" in note:
        return chip.run(kernel(rows // blocks, slices=4 if "slices" in note else 1, passes=4), blocks).time_us, False
    time = chip.extrapolated(lambda bands: kernel(bands * height), rows / blocks / height, 1, blocks)
    return time, pitch % 2 == 0 and (space == "ub" or width == 64)


def _add_ladder(row: Measurement, chip: Chip) -> tuple[float, bool]:
    """In cases 2 and 3 the published pipe times add up to the whole, so no load overlaps a store there."""
    text, dtype = row["tiling"], row["dtype"].replace("fp", "f")
    if "scalar" in text or dtype not in ("f16", "f32"):
        raise NotModelled(_NOT_REWRITTEN)
    case, tile, buffers = text.split(" ")[0], tiling(row, "tile"), tiling(row, "buffers")
    shape, blocks = row.integers("shapes"), int(row.number("block_dim"))
    skew, serial = 256 * ("bank_conflict_free" in text), case in ("case=2", "case=3")
    kernel = partial(programs.add, tile=tile, buffers=buffers, dtype=dtype, skew=skew, serial=serial)
    exact = prod(shape[: len(shape) // (1 + row["shapes"].count(";"))]) / tile / blocks
    if blocks == 1:
        return chip.extrapolated(kernel, exact, 32), case == "case=1"
    # The whole of it, because what L2 has to write back depends on the size.
    tiles = max(round(exact / buffers), 1) * buffers
    result = chip.run(kernel(tiles), blocks, {"l2.reads_bypass": "l2_bypass" in text})
    return result.time_us * exact / tiles, case == "case=4"


# Rows and columns of C for each core, the m, n and k in L1, and the buffers there. HIVM takes the same k of A and B.
MATMULS = {
    "case=0 ": ((8192, 8192), (64, 64, 64), 1),
    "case=1 ": ((8192, 8192), (128, 256, 64), 1),
    "case=2 ": ((4096, 768), (128, 256, 64), 1),
    "case=3 ": ((2048, 1536), (128, 256, 64), 1),
    "case=4 ": ((2048, 1536), (128, 256, 128), 2),
    "case=5 ": ((2048, 1536), (128, 256, 256), 2),
    "single_core=2048x1536": ((2048, 1536), (128, 256, 256), 2),
}


def _matmul_ladder(row: Measurement, chip: Chip) -> tuple[float, bool]:
    size, blocks = row.integers("shapes")[0], int(row.number("block_dim"))
    dtype = "f32" if "32" in row["dtype"] else "f16"
    tilings = {"stepK=4": ((size // 4, size // 6), (128, 256, 256), 2), **MATMULS}
    for text, (share, base, buffers) in tilings.items():
        if text in row["tiling"] and row.integers("shapes") == [size] * 3 and (size == 8192 or text == "stepK=4"):
            kernel = partial(programs.matmul, size=size, share=share, base=base, buffers=buffers, dtype=dtype)
            across = share[1] // base[1]
            time = chip.extrapolated(kernel, share[0] // base[0] * across, across, blocks)
            return time, base[2] == 256 and size == 8192
    raise NotModelled("its tiling is not given, or differs from a scored row's only in what HIVM cannot say")
