"""Scores the Ascend model against published measurements, by simulating each one as an HIVM kernel.

python benchmarks/ascend_accuracy.py MEASUREMENTS [vector] [banks] [mmad] [dma] [kernels] [--rows]
"""

import argparse
import csv
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import ascend_kernels as kernels
import numpy as np

import tiletick

Row = Mapping[str, str]
B1, B3 = "Ascend910B1", "Ascend910B3"
CLOCK_HZ = {"910B1": 1850e6, "910B3": 1800e6}


class Score(NamedTuple):
    family: str
    case: str
    measured: float
    simulated: float
    fitted: bool
    """Whether a figure of the target was taken from this row."""

    @property
    def error(self) -> float:
        return self.simulated / self.measured - 1


def read(folder: Path, name: str) -> list[Row]:
    with (folder / f"{name}.csv").open(newline="") as file:
        return [row for row in csv.DictReader(file) if row["kind"] == "silicon" and "950" not in row["chip"]]


def numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def run(kernel: kernels.Kernel | str, target: str, blocks: int = 1, figures: Mapping[str, float] | None = None) -> Any:
    launch = {"grid": [blocks]}
    result = tiletick.simulate(
        text=str(kernel), target=target, launch=launch, figures=figures or {}, exact=True, values=False
    )
    assert not any(finding.kind == "deadlock" for finding in result.findings), result.findings
    return result


def cycles_each(kernel: Callable[[int], kernels.Kernel], target: str) -> float:
    """The cycles that one more call adds."""
    return float(run(kernel(12), target).cycles - run(kernel(4), target).cycles) / 8


def extrapolated(kernel: Callable[[int], kernels.Kernel], count: float, sample: int, *where: Any) -> float:
    """Microseconds for `count` steps, on the line through `sample` and twice as many."""
    short, long = (run(kernel(steps), *where).time_us for steps in (sample, 2 * sample))
    return float(short + (long - short) * (count - sample) / sample)


# The HIVM op that runs each instruction of the sweep. Those left out have no op that runs them alone.
BINARY = {f"V{name.upper()}": f"v{name}" for name in ("add", "sub", "mul", "div", "max", "min", "and", "or")}
WITH_SCALAR = {"VADDS": "vadd", "VMULS": "vmul", "VMAXS": "vmax", "VMINS": "vmin", "VSHL": "vshl", "VSHR": "vshr"}
UNARY = {f"V{name.upper()}": f"v{name}" for name in ("abs", "exp", "ln", "not", "relu", "rec", "sqrt", "rsqrt")}
UNARY |= {"VCOPY": "copy", "VCONV": "vcast"}
REDUCE = {"VCADD": "vreduce <sum>", "VCMAX": "vreduce <max>", "VCMIN": "vreduce <min>"}
OWN_FIGURE = ("VEXP", "VLN", "VSQRT", "VREC", "VCADD", "VCMAX", "VCOPY", "VECTORDUP", "VCMPV", "VCMPVS", "VNOT")


def vector_sweep(folder: Path, every: int = 1) -> Iterator[Score]:
    """Two-input rows were measured with a bank conflict, so their inputs are put in the same bank groups."""
    for row in read(folder, "instr_vector")[::every]:
        name, shape = row["op"], [int(row["shapes"])]
        first, *_, last = (t.replace("fp", "f").replace("int", "i") for t in row["dtype"].split(";"))
        source, other, scalar, result = (0, first), (1 << 16, first), (None, first), (2 << 16, last)
        if name in BINARY or name == "VCMPV":
            op, operands = BINARY.get(name, "vcmp"), [source, other, result if name in BINARY else (2 << 16, "i1")]
        elif name in WITH_SCALAR:
            op, operands = WITH_SCALAR[name], [source, scalar, result]
        elif name == "VCMPVS":
            op, operands = "vcmp", [source, scalar, (2 << 16, "i1")]
        elif name == "VECTORDUP":
            op, operands = "vbrc", [scalar, result]
        elif name in UNARY or name in REDUCE:
            op, operands = (UNARY | REDUCE)[name], [source, result]
        else:
            continue
        [repeats] = numbers(row["tiling"])
        if name in REDUCE:
            shape = [repeats, shape[0] // repeats]
        elif name == "VCONV":  # `shapes` counts 256 B of the source to a repeat, but the wider side sets that
            shape = [repeats * 2048 // max(numbers(row["dtype"]))]
        if "skip" in row["note"] or "i4" in (first, last) or (first.startswith("u") and scalar in operands):
            continue
        simulated = cycles_each(partial(kernels.vector_loop, ops=[op], shape=shape, operands=operands), B1)
        family = "vector, two inputs in conflict" if other in operands else "vector, one input"
        fitted = name in OWN_FIGURE or (name == "VCONV" and {first, last} == {"f16", "f32"})
        measured = float(row["total_cycles"] or 256 * repeats / float(row["value"]))
        yield Score(family, f"{name} {row['dtype']} {row['shapes']}", measured, simulated, fitted)


def bank_conflicts(folder: Path) -> Iterator[Score]:
    for row in read(folder, "instr_misc"):
        if row["op"] == "vadd_bank_conflict" and "stride" not in row["tiling"]:
            addresses = [int(address, 16) for address in re.findall(r"(?:src.|dst)=(\w+)", row["tiling"])]
            operands = [(address, "f32") for address in addresses]
            loop = partial(kernels.vector_loop, ops=["vadd"], shape=[4096], operands=operands, barrier=True)
            measured = float(row["value"]) / 1000 * CLOCK_HZ["910B1"] / 50e6
            yield Score(
                "bank conflicts", row["tiling"], measured, cycles_each(loop, B1), addresses[2] in (0x20000, 0x4020)
            )


def step_of_product(m: int, k: int, n: int, target: str, name: str, until: str = "end") -> float:
    """No op runs an Mmad or an L0 load alone, so these are read from the timeline of one `mmadL1`."""
    [timeline] = run(kernels.one_product(m, k, n), target).timelines
    rows = [row for row in range(len(timeline)) if timeline.form(row).name == name]
    return float((getattr(timeline.rows, until)[rows] - timeline.rows.start[rows]).sum())


def mmad_sweep(folder: Path, every: int = 1) -> Iterator[Score]:
    """The 910B1 sweep is taken as back to back, the 910B3 one as one at a time. The fixed costs come from n <= 256."""
    for row in read(folder, "instr_mmad")[::every]:
        m, k, n = numbers(row["shapes"])
        simulated = step_of_product(
            m, k, n, f"Ascend{row['chip']}", "mmadL1", "end" if row["chip"] == "910B1" else "done"
        )
        yield Score("Mmad", f"{row['chip']} {row['shapes']}", 2 * m * k * n / float(row["value"]), simulated, n <= 256)


# The sweeps do not say how they ran. These are the ways that explain them: (path, one at a time, from HBM).
GLOBAL_SWEEPS = {
    ("910B3", "GM_TO_UB"): ("GM->UB", True, False),
    ("910B1", "GM_TO_UB"): ("GM->UB", False, True),
    ("910B1", "GM_TO_L1"): ("GM->L1", True, False),
    ("910B1", "UB_TO_GM"): ("UB->GM", True, False),
    ("910B1", "L0C_TO_GM"): ("L0C->GM", False, False),
    ("910B1", "L0C_TO_GM_TRANS"): ("L0C->GM", False, False),
}


def dma_sweep(folder: Path, every: int = 1) -> Iterator[Score]:
    """Figures are fitted to every second row of a sweep."""
    seen: Counter[tuple[str, str]] = Counter()
    for number, row in enumerate(row for row in read(folder, "instr_dma") if row["metric"] == "bandwidth"):
        chip, name, size = row["chip"], row["op"], int(row["size_bytes"])
        seen[chip, name] += 1
        if number % every:
            continue
        if (chip, name) in GLOBAL_SWEEPS and (size <= 192 << 10 or "UB" not in name):
            path, barrier, cold = GLOBAL_SWEEPS[chip, name]
            loop = partial(kernels.transfer_loop, path=path, size=size, barrier=barrier, addresses=16 if cold else 1)
            family, simulated = f"{path}, {chip}", cycles_each(loop, f"Ascend{chip}")
        elif name in ("L1_TO_L0A", "L1_TO_L0B"):
            m, n = (size // 32, 16) if name == "L1_TO_L0A" else (16, size // 32)
            family, simulated = "L1->L0A, L1->L0B", step_of_product(m, 16, n, B1, f"load_{name[-3:]}")
        elif name == "UB_TO_UB" and size <= 96 << 10:
            operands = [(0, "f16"), (96 << 10, "f16")]
            loop = partial(kernels.vector_loop, ops=["copy"], shape=[size // 2], operands=operands)
            family, simulated = "UB->UB", cycles_each(loop, B1)
        else:
            continue
        measured = size / (float(row["value"]) * 2**30) * CLOCK_HZ[chip]
        yield Score(family, f"{name} {size} B", measured, simulated, seen[chip, name] % 2 == 1)


def microbenchmark(row: Row) -> tuple[float, bool] | None:
    """Microseconds, and whether the row was fitted to."""
    name, streaming = row["op"], partial(kernels.transfer_loop, path="GM->L1", size=1 << 18, barrier=False)
    if name.startswith("vector_peak"):
        # The calls overwrite one another, which in HIVM needs a barrier between them.
        ops = [f"v{name[-3:]}"] if "elemwise" in name else ["vexp", "vln", "vsqrt", "vrsqrt"]
        operands = [(address, "f16") for address in ((0, 512, 1024) if "elemwise" in name else (0, 512))]
        loop = partial(kernels.vector_loop, ops=ops, shape=[256], operands=operands, barrier=True)
        return extrapolated(loop, 10000, 50, B3), name[-3:] in ("add", "mul", "max")
    if name == "mandatory_handoff":  # the median of many launches on the same few tiles
        steps = numbers(row["shapes"])[1] // 128
        return run(kernels.handoff(steps), B3, 1, {"l2.warm": 1}).time_us, steps == 1
    if name == "scalar_peak":
        return extrapolated(kernels.scalar_loop, 1e6, 100, B3), True
    if name == "cube_peak_fp16":
        return extrapolated(kernels.cube_loop, 960, 64, B3), False
    if name == "mte_gm_to_ub":
        return extrapolated(partial(kernels.round_trip, size=1 << 16), 5120, 32, B3), True
    if name == "mte_gm_to_l1":
        return extrapolated(partial(streaming, addresses=1280), 1280, 32, B3), True
    if name == "mte_hbm_allcore":
        return extrapolated(partial(streaming, addresses=64), 1280, 64, B3, 20), False
    if name == "mte_l0c_to_gm":
        loop = partial(kernels.transfer_loop, path="L0C->GM", size=1 << 16, barrier=True, addresses=1)
        return extrapolated(loop, 1280, 32, B3), True
    return None


def tiled_copy(row: Row) -> tuple[float, bool]:
    (rows, pitch), (height, width), blocks = numbers(row["shapes"]), numbers(row["tiling"]), int(row["block_dim"])
    space, note = "ub" if row["op"].endswith("ub") else "cbuf", row["note"]
    kernel = partial(kernels.tiled_read, space, pitch=pitch, tile=(height, width))
    if "every core" in note:
        same = "same order" in note
        return run(kernel(rows, sharing="same" if same else "staggered"), B1, blocks).time_us, same and space == "ub"
    if "4x" in note:
        return run(kernel(rows // blocks, slices=4 if "slices" in note else 1, passes=4), B1, blocks).time_us, False
    time = extrapolated(lambda bands: kernel(bands * height), rows / blocks / height, 1, B1, blocks)
    return time, pitch % 2 == 0 and (space == "ub" or width == 64)


def add_ladder(row: Row) -> tuple[float, bool] | None:
    """In cases 2 and 3 the published pipe times add up to the whole, so no load overlaps a store there."""
    case, tile, *buffers = numbers(row["tiling"].replace("l2", ""))
    if case == 0:
        return None
    kernel = partial(kernels.add, tile=tile, buffers=buffers[0], skew=256 * (case == 6), serial=case in (2, 3))
    if case == 1:
        return extrapolated(kernel, 8192 * 8192 / tile, 32, B1), True
    # The whole of it, because what L2 has to write back depends on the size.
    exact = 8192 * 8192 / tile / 48
    tiles = round(exact / buffers[0]) * buffers[0]
    return run(kernel(tiles), B1, 48, {"l2.reads_bypass": case >= 5}).time_us * exact / tiles, case == 4


# Rows and columns of C for each core, the m, n and k in L1, and the buffers there. HIVM takes the same k of A and B.
MATMULS = {
    "case=1 ": ((8192, 8192), (128, 256, 64), 1),
    "case=2 ": ((4096, 768), (128, 256, 64), 1),
    "case=3 ": ((2048, 1536), (128, 256, 64), 1),
    "case=4 ": ((2048, 1536), (128, 256, 128), 2),
    "case=5 ": ((2048, 1536), (128, 256, 256), 2),
    "single_core=2048x1536": ((2048, 1536), (128, 256, 256), 2),
}


def matmul_ladder(row: Row) -> tuple[float, bool] | None:
    size, blocks, dtype = numbers(row["shapes"])[0], int(row["block_dim"]), "f32" if "32" in row["dtype"] else "f16"
    tilings = {"stepK=4": ((size // 4, size // 6), (128, 256, 256), 2), **MATMULS}
    for text, (share, base, buffers) in tilings.items():
        if text in row["tiling"]:
            kernel = partial(kernels.matmul, size=size, share=share, base=base, buffers=buffers, dtype=dtype)
            across = share[1] // base[1]
            return extrapolated(kernel, share[0] // base[0] * across, across, B1, blocks), text in (
                "case=5 ",
                "single_core=2048x1536",
            )
    return None


def triton_add(row: Row) -> tuple[float, bool]:
    """A block a tile. Both sizes are run at an eighth, with an eighth of L2."""
    blocks = int(row["block_dim"])
    result = run(kernels.add(1, 2048, dtype="f32"), B3, blocks // 8, {"l2.capacity": 24 << 20})
    return result.time_us * 8, blocks == 8192


def tiny_launch(row: Row) -> tuple[float, bool] | None:
    """Column products of 16 x 2048, where the launch is most of the time. We take the unnamed chip for a 910B4."""
    rows, columns = numbers(row["tiling"])
    if rows != 16 or columns % 8:
        return None
    blocks = 2048 // columns
    return run(kernels.column_product(columns), "Ascend910B4", blocks, {"l2.warm": 1}).time_us, blocks >= 16


KERNELS: dict[str, tuple[str, Callable[[Row], bool], Callable[[Row], tuple[float, bool] | None]]] = {
    "microbenchmarks": ("kernels_micro", lambda row: row["chip"] == "910B3", microbenchmark),
    "tiled copies": ("kernels_micro", lambda row: row["op"].startswith("copy"), tiled_copy),
    "add ladder": ("kernels_ascendc", lambda row: row["op"] == "add", add_ladder),
    "matmul ladder": ("kernels_ascendc", lambda row: row["op"] == "matmul", matmul_ladder),
    "Triton add": ("kernels_triton", lambda row: row["op"] == "add", triton_add),
    "tiny launches": ("kernels_triton", lambda row: row["op"] == "reduction_prod_003", tiny_launch),
}


def whole_kernels(folder: Path, families: Iterable[str] = KERNELS) -> Iterator[Score]:
    for family in families:
        table, wanted, simulate = KERNELS[family]
        for row in filter(wanted, read(folder, table)):
            if outcome := simulate(row):
                case = " ".join(row[column] for column in ("op", "shapes", "tiling", "note"))
                yield Score(family, case[:100], float(row["value"]), *outcome)


def table(scores: Iterable[Score]) -> str:
    errors: dict[str, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for score in scores:
        errors[score.family][not score.fitted].append(abs(score.error))
    lines = ["| Family | Fitted rows | Median | 90% | Held-out rows | Median | 90% |", "|---" * 7 + "|"]
    for family, halves in errors.items():
        cells = [f"{len(e)} | {np.median(e):.1%} | {np.percentile(e, 90):.1%}" if e else "0 | | " for e in halves]
        lines.append(f"| {family} | {' | '.join(cells)} |")
    return "\n".join(lines)


def main() -> None:
    suites: dict[str, Callable[[Path], Iterator[Score]]] = {
        "vector": vector_sweep,
        "banks": bank_conflicts,
        "mmad": mmad_sweep,
        "dma": dma_sweep,
        "kernels": whole_kernels,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", type=Path, help="a folder with instr_vector.csv and the other tables")
    parser.add_argument("suites", nargs="*", help=f"any of {', '.join(suites)}; all by default")
    parser.add_argument("--rows", action="store_true", help="print every row too")
    options = parser.parse_args()
    if unknown := set(options.suites) - set(suites):
        parser.error(f"there is no suite {min(unknown)!r}")
    scores = []
    for score in (score for name in options.suites or suites for score in suites[name](options.measurements)):
        scores.append(score)
        if options.rows:
            print(f"{score.measured:10.1f} {score.simulated:10.1f} {score.error:+7.1%}  {score.case}", flush=True)
    print(table(scores))


if __name__ == "__main__":
    main()
