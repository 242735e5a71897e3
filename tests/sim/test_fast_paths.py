"""Generated blocks and prepared effects give, to the bit, what closures and `apply` give."""

import os
from functools import partial
from math import inf
from pathlib import Path
from random import Random

import numpy as np
import pytest
from lowering.test_random_tiles import TYPES, Generator
from lowering.tile_programs import TARGET, Kernel
from pins.columns import digests

import tiletick
from tiletick.driver import job
from tiletick.sim.engine.settings import Settings
from tiletick.sim.ir.program import MachineOp

ROOT = Path(__file__).parents[2]
SEEDS = range(int(os.environ.get("TILETICK_SEEDS", 25)))
PLAIN, AT_ONCE, AFTER_A_FEW = inf, 0, 0.02


def outcome(kernel, blocks, patience, choose_left_out=lambda launch: frozenset()):
    source, arrays = kernel.launch(blocks)
    launch = TARGET.lower(source)
    timeline = TARGET.simulate(launch, Settings(patience=patience, without=choose_left_out(launch)))
    findings = [(finding.message, finding.count) for finding in timeline.observed]
    return digests([timeline], "kernel"), findings, [array.tobytes() for array in arrays]


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(seed):
    """Every other one loses an op, so that it computes with undefined bytes."""
    generator = Generator(1000 + seed)
    with generator.k.loop(0, 3, 1, []):
        first = generator.load(generator.random.choice(TYPES), generator.shape())
        for tile in generator.steps([first], generator.random.randint(1, 8))[-3:]:
            generator.store(tile)

    def left_out(launch):
        ops = [op for op in launch.kernel.streams[0].body.walk() if isinstance(op, MachineOp)]
        sites = [op.site for op in ops if op.touches() and not op.results]
        return frozenset(Random(seed).sample(sites, seed % 2))

    plain = outcome(generator.k, 3, PLAIN, left_out)
    assert outcome(generator.k, 3, AT_ONCE, left_out) == plain
    assert outcome(generator.k, 3, AFTER_A_FEW, left_out) == plain


def test_a_scalar_keeps_the_sign_of_its_zero():
    k = Kernel()
    signs, out = k.array(np.array([0.0, -0.0] * 4, np.float32)), k.array(np.ones(64, np.float32))
    with k.loop(0, 8, 1, []) as loop:
        places = loop.index * 8 + k.arange(8)
        k.store(out, places, k.load(out, places) * k.load(signs, loop.index))
    assert outcome(k, 1, AT_ONCE)[2][1] == np.repeat(np.array([0.0, -0.0] * 4, np.float32), 8).tobytes()


@pytest.mark.parametrize("patience", [PLAIN, AT_ONCE, 1])
def test_rows_that_start_anywhere_are_moved_right(patience):
    k, rows, width = Kernel(), 300, 13
    given = np.arange(rows * width, dtype=np.float32)
    source, out = k.array(given), k.array(np.zeros_like(given))
    with k.loop(0, rows, 1, []) as loop:
        row = k.load(source, loop.index * width + k.arange(width))
        k.store(out, (rows - 1 - loop.index) * width + k.arange(width), row)
    assert outcome(k, 1, patience)[2][1] == given.reshape(rows, width)[::-1].tobytes()


@pytest.mark.parametrize("width", [13, 16])
def test_a_mask_that_is_looked_up_follows_both_its_tile_and_its_scalar(width):
    k, turns = Kernel(), 24
    given = np.random.default_rng(width).integers(0, 8, (2, width)).astype(np.int32)[np.arange(turns) % 2]
    source, out = k.array(given), k.array(np.zeros_like(given))
    with k.loop(0, turns, 1, []) as loop:
        places = loop.index * width + k.arange(width)
        tile = k.load(source, places)
        k.store(out, places, k.where(tile < loop.index % 3 * 3, tile, -1))
    expected = np.where(given < np.arange(turns)[:, None] % 3 * 3, given, np.int32(-1))
    assert outcome(k, 1, AT_ONCE)[2][1] == expected.tobytes()


def run_file(path, launch, patience, monkeypatch, text=None):
    monkeypatch.setattr(job, "Settings", partial(Settings, patience=patience))
    try:
        result = tiletick.simulate(path, launch=launch, **({"text": text} if text else {}))
    except tiletick.InputError as error:
        return str(error)
    findings = [(finding.message, finding.count) for finding in result.findings]
    return digests(result.timelines, path.name), findings, {name: x.tobytes() for name, x in result.outputs.items()}


def compare_with_ops_left_out(path, launch, monkeypatch, mutants):
    lines = path.read_text().split("\n")
    moving = [number for number, line in enumerate(lines) if " outs(" in line and " = hivm" not in line]
    for left_out in (None, *Random(0).sample(moving, min(mutants, len(moving)))):
        text = "\n".join("" if number == left_out else line for number, line in enumerate(lines))
        plain = run_file(path, launch, PLAIN, monkeypatch, text)
        assert left_out is not None or not isinstance(plain, str)
        assert run_file(path, launch, AT_ONCE, monkeypatch, text) == plain, left_out


@pytest.mark.parametrize("name", ["examples/hivm/axpy", "tests/hivm/data/release_2_1/matmul_bias_relu"])
def test_a_compiled_kernel(name, monkeypatch):
    compare_with_ops_left_out(ROOT / f"{name}.mlir", ROOT / f"{name}.json", monkeypatch, 2)


@pytest.mark.shared
def test_the_corpus(shared, monkeypatch):
    for path in sorted(shared.glob("hivm/corpus-2.1/*/a2.mlir")):
        compare_with_ops_left_out(path, path.with_suffix(".json"), monkeypatch, 2)


@pytest.mark.parametrize("patience", [PLAIN, AT_ONCE])
def test_an_error_in_a_block_has_the_line_of_its_op(patience, monkeypatch):
    path = ROOT / "examples/hivm/axpy.mlir"
    lines = path.read_text().split("\n")
    number = next(number for number, line in enumerate(lines) if "%34 = " in line) + 1
    lines[number:number] = [
        "%left = arith.subi %c1_i32, %arg10 : i32",
        "%size = arith.index_cast %left : i32 to index",
        "%part = memref.subview %26[0] [%size] [1] : memref<1024xf32, #hivm.address_space<ub>> "
        "to memref<?xf32, strided<[1]>, #hivm.address_space<ub>>",
        "hivm.hir.vabs ins(%part : memref<?xf32, strided<[1]>, #hivm.address_space<ub>>) "
        "outs(%part : memref<?xf32, strided<[1]>, #hivm.address_space<ub>>)",
    ]
    error = run_file(path, path.with_suffix(".json"), patience, monkeypatch, "\n".join(lines))
    assert f"axpy.mlir:{number + 3}:" in error
    assert "negative size [-1]" in error
