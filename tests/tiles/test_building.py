"""The builder, tidying, and the numpy semantics of tile ops."""

import random

import numpy as np
import pytest

from tiletick.sim.dtypes import BF16, F16, F32, I1, I8, I32, I64, U8, U32, U64
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arith import OPS
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.tile import builder
from tiletick.sim.tile.builder import Builder
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.tile.program import TileLaunch


def run(program, array, *scalars):
    buffer = Buffer(0, "x", array.nbytes, Site("test"), fill=lambda: array)
    interpret(
        TileLaunch(program, (1, 1, 1), [buffer.view(program.body.entry.arguments[0].dtype, ()), *scalars], [buffer])
    )
    return array


def test_loop_with_a_carried_value_and_a_branch():
    b = Builder("sum")
    x, n = b.pointer("x", F32), b.scalar("n", I32)
    with b.loop(0, n, 4, carried=[b.full([4], 0, F32)]) as loop:
        at = loop.index + b.arange(4)
        loop.carried[0] += b.load(x, at, mask=at < n, other=0.0)
    with b.when(n > 0):
        b.store(x, None, b.reduce(loop.carried[0], "sum"))
    program = b.finish()
    assert run(program, np.arange(10, dtype="f4"), 10)[0] == 45
    load = next(op for op in program.body.walk() if op.name == "load")
    assert "b.load(x, at" in program.sources[load.site.file].splitlines()[load.site.line - 1]


def test_types_never_change_by_themselves():
    b = Builder("mixed")
    with pytest.raises(InputError, match="expected f32, not i32"):
        b.full([4], 1, F32) + b.arange(4)


def random_program(seed):
    rng, b = random.Random(seed), Builder("random")
    x, n = b.pointer("x", I32), b.scalar("n", I32)
    at = b.arange(4)[:, None] * 4 + b.arange(4)[None, :]

    def grown(pool, depth):
        for _ in range(8):
            first, second, third = (rng.choice(pool) for _ in range(3))
            if depth and rng.random() < 0.2:
                with b.loop(
                    0, rng.choice([n, 0, 2]), carried=[b.broadcast(v, (4, 4)) for v in (first, second)]
                ) as loop:
                    inner = grown([*pool, loop.index, *loop.carried], depth - 1)
                    loop.carried = [b.broadcast(rng.choice([old, *inner[-3:]]), (4, 4)) for old in loop.carried]
                pool = [*pool, *loop.carried]
            elif rng.random() < 0.1:
                b.store(x, at, first, mask=second < third)
            else:
                name = rng.choice(["add", "sub", "mul", "div", "and", "or", "xor", "max", None])
                pool = [*pool, b.binary(name, first, second) if name else b.where(first < second, second, third)]
        return pool

    leaves = [n, b.load(x, at), b.arange(4), b.constant(0, I32), b.full([4, 4], 1, I32), b.broadcast(n, (4, 1))]
    b.store(x, at, b.load(x, at) + grown(leaves, 2)[-1])
    return b.finish()


def test_tidying_keeps_the_values_of_random_programs(monkeypatch):
    tidied = [random_program(seed) for seed in range(150)]
    monkeypatch.setattr(builder, "tidy", lambda body: body)
    for seed, program in enumerate(tidied):
        plain = random_program(seed)
        assert len(list(program.body.walk())) < len(list(plain.body.walk()))
        assert np.array_equal(*(run(each, np.arange(-8, 8, dtype="i4"), 3) for each in (program, plain))), seed


INTEGER_OPS = "addi subi muli andi xori shli divsi remsi shrsi maxsi divui remui shrui minui mulhui mod"
FLOAT_OPS = "addf mulf divf remf maxnumf minimumf copysign"


@pytest.mark.parametrize("dtype", [I1, I8, U8, I32, U32, I64, U64, F16, BF16, F32], ids=str)
def test_tile_arithmetic_is_scalar_arithmetic_in_every_lane(dtype):
    rng = np.random.default_rng(0)
    a, b = (rng.integers(0, 2 if dtype is I1 else 256, 64 * dtype.numpy.itemsize, "u1").view(dtype.numpy) for _ in "ab")
    b = np.where((b == 0) | (np.arange(64) % 2 == 0), rng.integers(1, 70, 64).astype(dtype.numpy), b)
    for name in (FLOAT_OPS if dtype.kind == "float" else INTEGER_OPS).split():
        op = OPS[name](Site("test"), [Value(TileType(dtype, (64,)))] * 2, [Value(TileType(dtype, (64,)))])
        with np.errstate(all="ignore"):
            expected = np.array(list(map(op.scalar_function(), a.tolist(), b.tolist())), dtype.numpy)
            found = op.array_function()(a, b)
            assert ((found == expected) | ((found != found) & (expected != expected))).all(), name
