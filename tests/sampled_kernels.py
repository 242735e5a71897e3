"""Seeded launches for the samplers: kernels whose programs differ in their masks, their paths and what L2 holds."""

import random
from math import prod
from typing import NamedTuple
from unittest.mock import patch

import tiletick
from tiletick.driver import job
from tiletick.sim.engine.settings import Settings

KERNELS = """
import triton
import triton.language as tl

@triton.jit
def one_row(x, out, table, p, period, used, total, KIND: tl.constexpr, W: tl.constexpr):
    cols = tl.arange(0, W)
    at = p.to(tl.int64) * W + cols
    if KIND == "ragged":
        tl.store(out + at, tl.load(x + at, mask=at < total) * 0.5, mask=at < total)
    elif KIND == "causal":
        keep = cols < (p % period + 1) * W // period
        v = tl.load(x + at, mask=keep, other=0.0)
        tl.store(out + at, tl.exp(v - tl.max(v, 0)), mask=keep)
    elif KIND == "padded":
        keep = cols < tl.where(p % period < used, W, 0)
        tl.store(out + at, tl.load(x + at, mask=keep) * 0.5, mask=keep)
    elif KIND == "lengths":
        keep = cols < (p // used * 7919 + 13) % 1009 * W // 1009
        tl.store(out + at, tl.load(x + at, mask=keep) * 0.5, mask=keep)
    elif KIND == "exits":
        if p % period < used:
            tl.store(out + at, tl.exp(tl.load(x + at)))
    elif KIND == "trips":
        for step in range(p % period * 4 // period + 1):
            part = p.to(tl.int64) * W + step * (W // 4) + tl.arange(0, W // 4)
            tl.store(out + part, tl.exp(tl.load(x + part)))
    elif KIND == "sums":
        tl.store(out + p, tl.sum(tl.load(x + at), 0))
    elif KIND == "table":
        tl.store(out + at, tl.load(x + at) + tl.load(table + p % period * W + cols))
    else:
        tl.store(out + p, tl.sum(tl.load(table + p % period * W + cols), 0))

@triton.jit
def gridded(x, out, table, rows, period, used, total, KIND: tl.constexpr, W: tl.constexpr):
    p = (tl.program_id(2) * tl.num_programs(1) + tl.program_id(1)) * tl.num_programs(0) + tl.program_id(0)
    one_row(x, out, table, p, period, used, total, KIND, W)

@triton.jit
def strided(x, out, table, rows, period, used, total, KIND: tl.constexpr, W: tl.constexpr):
    for p in range(tl.program_id(0), rows, tl.num_programs(0)):
        one_row(x, out, table, p, period, used, total, KIND, W)

@triton.jit
def chunked(x, out, table, rows, period, used, total, KIND: tl.constexpr, W: tl.constexpr):
    each = tl.cdiv(rows, tl.num_programs(0))
    for p in range(tl.program_id(0) * each, tl.minimum(rows, tl.program_id(0) * each + each)):
        one_row(x, out, table, p, period, used, total, KIND, W)
"""
KINDS = ("ragged", "causal", "padded", "lengths", "exits", "trips", "sums", "table", "lookup")
SAMPLERS = ("folded", "blocks", "loop", "gpu", "array")


class Case(NamedTuple):
    name: str
    target: str
    figures: dict
    launch: dict
    budget: int


def machine(sampler, scale, rng):
    """A target with `1 / scale` of its cores, bandwidth and L2, and how many programs run at once on it."""
    if sampler == "gpu":
        return "ivcore11", {}, 256
    if sampler == "array":
        return "wormhole", {}, 64
    figures = {"cores.vector": 48 // scale, "hbm.bandwidth": 1500 / scale, "l2.bandwidth": 5200 / scale}
    figures |= {"l2.capacity": (rng.choice([24, 96, 192]) << 20) // scale, "l2.warm": rng.choice([0, 1])}
    return "Ascend910B1", figures, 48 // scale


def draw(sampler, seed, scale=12):
    """The kinds of kernel take turns, and the seed decides the rest."""
    rng = random.Random(f"{sampler} {seed}")
    kind = KINDS[seed % len(KINDS)]
    target, figures, wave = machine(sampler, scale, rng)
    width = rng.choice([256, 1024, 2048] if sampler == "gpu" else [512, 2048, 4096])
    rows = wave * rng.randint(*{"gpu": (30, 60), "array": (100, 250)}.get(sampler, (600, 1500))) + rng.randrange(wave)
    # A period may be a multiple of the wave or of a stratum, or have nothing to do with either.
    period = rng.choice([wave, 2 * wave, 16 * wave, rows // 16, rows // 3, rows, rng.randint(3, 40 * wave)])
    used = rng.randint(1 + period // 20, period) if kind != "lengths" else rng.choice([1, 7, wave, 5 * wave])
    kernel, grid = "gridded", [rows]
    if sampler == "loop":
        kernel, grid = rng.choice(["strided", "chunked"]), [wave]
    elif period < rows // 4 and rng.random() < 0.5:
        grid = rng.choice([[period, rows // period], [period, 2, rows // period // 2]])
        rows = prod(grid)
    shapes = {"x": [rows, width], "out": [rows, width], "table": [period, width]}
    arguments = {name: {"dtype": "float32", "shape": shape} for name, shape in shapes.items()}
    arguments |= {"rows": rows, "period": period, "used": used, "total": rows * width - rng.randrange(2 * width)}
    launch = {"kernel": kernel, "grid": grid, "constexpr": {"KIND": kind, "W": width}, "args": arguments}
    if sampler == "blocks":
        launch["options"] = {"fold_grid": False}
    name = f"{kernel} {kind} grid={grid} rows={rows} W={width} period={period} used={used}"
    return Case(name, target, figures, launch, Settings.sample_instructions // scale)


def simulate(case, *, exact):
    def settings(**given):
        return Settings(**given, sample_instructions=case.budget)

    options = {"launch": case.launch, "target": case.target, "figures": case.figures}
    with patch.object(job, "Settings", settings):
        return tiletick.simulate("kernels.py", text=KERNELS, values=False, notes=False, exact=exact, **options)
