"""Ascend's sweeps of one instruction. A row is the cycles that one more call adds to a loop."""

import re
from functools import partial

from tiletick.frontends.hivm.measurements import programs
from tiletick.frontends.hivm.measurements.chips import Chip, chip_of
from tiletick.sim.protocols import Bench, Measurement, NotModelled, Prediction

CLOCK_HZ = {"Ascend910B1": 1850e6, "Ascend910B3": 1800e6}
"""With which the sweeps' rates were worked out."""

# The HIVM op that runs each instruction of the sweep. Those left out have no op that runs them alone.
BINARY = {f"V{name.upper()}": f"v{name}" for name in ("add", "sub", "mul", "div", "max", "min", "and", "or")}
WITH_SCALAR = {"VADDS": "vadd", "VMULS": "vmul", "VMAXS": "vmax", "VMINS": "vmin", "VSHL": "vshl", "VSHR": "vshr"}
UNARY = {f"V{name.upper()}": f"v{name}" for name in ("abs", "exp", "ln", "not", "relu", "rec", "sqrt", "rsqrt")}
UNARY |= {"VCOPY": "copy", "VCONV": "vcast"}
REDUCE = {"VCADD": "vreduce <sum>", "VCMAX": "vreduce <max>", "VCMIN": "vreduce <min>"}
OWN_FIGURE = ("VEXP", "VLN", "VSQRT", "VREC", "VCADD", "VCMAX", "VCOPY", "VECTORDUP", "VCMPV", "VCMPVS", "VNOT")

# The sweeps do not say how they ran. These are the ways that explain them: (path, one at a time, from HBM).
GLOBAL_SWEEPS = {
    ("910B3", "GM_TO_UB"): ("GM->UB", True, False),
    ("910B1", "GM_TO_UB"): ("GM->UB", False, True),
    ("910B1", "GM_TO_L1"): ("GM->L1", True, False),
    ("910B1", "UB_TO_GM"): ("UB->GM", True, False),
    ("910B1", "L0C_TO_GM"): ("L0C->GM", False, False),
    ("910B1", "L0C_TO_GM_TRANS"): ("L0C->GM", False, False),
}


def vector(row: Measurement, bench: Bench) -> Prediction:
    """Two-input rows were measured with a bank conflict, so their inputs are put in the same bank groups."""
    chip, name, types = chip_of(row, bench), row["op"], row["dtype"].replace("fp", "f").replace("int", "i").split(";")
    first, last = types[0], types[-1]
    source, other, scalar, result = (0, first), (1 << 16, first), (None, first), (2 << 16, last)
    operands: list[tuple[int | None, str]]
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
        raise NotModelled("no HIVM op runs the instruction alone")
    if "i4" in (first, last) or (first.startswith("u") and scalar in operands):
        raise NotModelled("a 4-bit cast, or an unsigned op with a scalar")
    [repeats], shape = row.integers("tiling"), [int(row.number("shapes"))]
    if name in REDUCE:
        shape = [repeats, shape[0] // repeats]
    elif name == "VCONV":  # `shapes` counts 256 B of the source to a repeat, but the wider side sets that
        shape = [repeats * 2048 // max(row.integers("dtype"))]
    measured = row.number("total_cycles") if row.cells.get("total_cycles") else 256 * repeats / row.number("value")
    predicted = chip.cycles_each(partial(programs.vector_loop, ops=[op], shape=shape, operands=operands))
    fitted = name in OWN_FIGURE or (name == "VCONV" and {first, last} == {"f16", "f32"})
    return _cycles(row, "vector instructions", measured, predicted, fitted)


def bank_conflict(row: Measurement, bench: Bench) -> Prediction:
    chip = chip_of(row, bench)
    if row["op"] != "vadd_bank_conflict":
        raise NotModelled("a tile op of PyPTO, whose instructions are not published")
    if "stride" in row["tiling"]:
        raise NotModelled("no HIVM op has that block stride")
    addresses = [int(address, 16) for address in re.findall(r"(?:src.|dst)=(\w+)", row["tiling"])]
    operands = [(address, "f32") for address in addresses]
    loop = partial(programs.vector_loop, ops=["vadd"], shape=[4096], operands=operands, barrier=True)
    measured = row.number("value") / 1000 * CLOCK_HZ["Ascend910B1"] / 50e6
    return _cycles(row, "bank conflicts", measured, chip.cycles_each(loop), addresses[2] in (0x20000, 0x4020))


def mmad(row: Measurement, bench: Bench) -> Prediction:
    """The 910B1 sweep is taken as back to back, the 910B3 one as one at a time. The fixed costs come from n <= 256."""
    chip, (m, k, n) = chip_of(row, bench), row.integers("shapes")
    predicted = _step_of_product(m, k, n, chip, "mmadL1", until_done=row["chip"] != "910B1")
    return _cycles(row, "Mmad", 2 * m * k * n / row.number("value"), predicted, n <= 256)


def transfer(row: Measurement, bench: Bench) -> Prediction:
    """Figures are fitted to every second row of a sweep."""
    chip, name = chip_of(row, bench), row["op"]
    if row["metric"] != "bandwidth" or chip.name not in CLOCK_HZ:
        raise NotModelled("the row gives no size, or no clock is known for it")
    size, family = int(row.number("size_bytes")), "on-chip transfers"
    if "UB" in name and size > (96 << 10 if name == "UB_TO_UB" else 192 << 10):
        raise NotModelled("the size does not fit in UB")
    if (row["chip"], name) in GLOBAL_SWEEPS:
        family, barrier, cold = GLOBAL_SWEEPS[row["chip"], name]
        loop = partial(programs.transfer_loop, path=family, size=size, barrier=barrier, addresses=16 if cold else 1)
        predicted = chip.cycles_each(loop)
    elif name in ("L1_TO_L0A", "L1_TO_L0B"):
        m, n = (size // 32, 16) if name == "L1_TO_L0A" else (16, size // 32)
        predicted = _step_of_product(m, 16, n, chip, f"load_{name[-3:]}")
    elif name == "UB_TO_UB":
        operands = [(0, "f16"), (96 << 10, "f16")]
        predicted = chip.cycles_each(partial(programs.vector_loop, ops=["copy"], shape=[size // 2], operands=operands))
    else:
        raise NotModelled("no HIVM op takes that path alone, or the row gives no tile shape")
    measured = size / (row.number("value") * 2**30) * CLOCK_HZ[chip.name]
    return _cycles(row, family, measured, predicted, row.turn % 2 == 1)


def _step_of_product(m: int, k: int, n: int, chip: Chip, name: str, *, until_done: bool = False) -> float:
    """No op runs an Mmad or an L0 load alone, so these are read from the timeline of one `mmadL1`."""
    [timeline] = chip.run(programs.one_product(m, k, n)).timelines
    rows = [row for row in range(len(timeline)) if timeline.form(row).name == name]
    ends = timeline.rows.done if until_done else timeline.rows.end
    return float((ends[rows] - timeline.rows.start[rows]).sum())


def _cycles(row: Measurement, family: str, measured: float, predicted: float, fitted: bool) -> Prediction:
    case = row.described("op", "dtype", "shapes", "tiling")
    return Prediction(row["chip"], family, case, measured, predicted, "cycles", fitted)
