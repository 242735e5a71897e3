"""Random chains of ops: every rounding of them that a compiler may choose lies within the ranges, which stay narrow."""

import ml_dtypes
import numpy as np
import pytest

from tiletick.frontends.triton.miscompiles.intervals import Bounded, range_of, value_of
from tiletick.frontends.triton.miscompiles.rules import bound
from tiletick.sim.dtypes import BF16, F16, F32, I1, I32
from tiletick.sim.io.source import Site
from tiletick.sim.ir import arith
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.tile.value_ops import Broadcast, Dot, Reduce, Scan, Sort

KINDS = arith.OPS | {kind.name: kind for kind in (Broadcast, Dot, Reduce, Scan, Sort)}
SIZE = 16
# Each with numpy's meaning of it.
UNARY = {"exp": np.exp, "log": np.log, "sqrt": np.sqrt, "tanh": np.tanh, "sin": np.sin, "tan": np.tan, "cosh": np.cosh}
UNARY |= {"absf": np.abs, "negf": np.negative, "floor": np.floor, "asinh": np.arcsinh}
BINARY = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide, "maximumf": np.maximum}
BINARY |= {"remf": np.fmod, "powf": np.power, "atan2": np.arctan2}


def apply(name, operands, dtype, shape=(SIZE, SIZE), results=(), **attributes):
    """Operands and results are pairs of a type and a tile."""
    types = [TileType(each, shape) for each in (dtype, *results)]
    op = KINDS[name](Site(""), [Value(TileType(kind, value_of(tile).shape)) for kind, tile in operands])
    op.results, op.attributes = [*map(Value, types)], attributes
    function, tiles = op.array_function(), [tile for _, tile in operands]
    computed = function(*map(value_of, tiles))
    return list(zip((dtype, *results), bound(op, function, tiles, computed if results else [computed])))[-1]


def step(random, dtype, a, b):
    """A random op on two values, each a tile with its range and another compiler's version of it in f64."""
    (a, x), (b, y), order = a, b, random.permutation(SIZE)
    match random.integers(8):
        case 0 | 1:
            name = random.choice(list(UNARY))
            return apply(name, [a], dtype), UNARY[name](x)
        case 2 | 3:
            name = random.choice(list(BINARY))
            return apply(name, [a, b], dtype), BINARY[name](x, y)
        case 4:
            product = apply("dot", [a, b], dtype)
            return product, sum(np.float32(x[:, k, None] * y[k]) for k in order)
        case 5:
            sums = apply("scan", [a], dtype, axis=1, kind="sum")
            return sums, np.stack([sum(np.float32(x[:, k]) for k in order if k <= end) for end in range(SIZE)], 1)
        case 6:
            return apply("select", [apply("cmpf", [a, b], I1, predicate="olt"), a, b], dtype), np.where(x < y, x, y)
    if random.random() < 0.5:
        return apply("sitofp", [apply("fptosi", [a], I32)], dtype), np.trunc(np.nan_to_num(x).clip(-(2**31), 2**31))
    index = apply("reduce", [a], dtype, (SIZE,), [I32], axis=0, kind="argmax")
    return apply("sitofp", [apply("broadcast", [index], I32)], dtype), np.tile(x.argmax(0), (SIZE, 1))


@pytest.mark.parametrize("dtype", [F32, F16, BF16])
def test_every_allowed_rounding_lies_within_the_range(dtype):
    random, widths = np.random.default_rng(0), []
    with np.errstate(all="ignore"):
        for _ in range(60):
            inputs = (random.standard_normal((2, SIZE, SIZE)) * 10.0 ** random.integers(-2, 2)).astype(dtype.numpy)
            values = [((dtype, tile), tile.astype("f8")) for tile in inputs]
            for _ in range(5):
                (_, tile), other = step(random, dtype, values[-1], values[random.integers(len(values))])
                other = other.astype([np.float32, dtype.numpy][random.integers(2)]).astype("f8")
                values.append(((dtype, tile), other))
                low, high = range_of(tile)
                unknown = (low == -np.inf) & (high == np.inf)
                assert (unknown | (low <= other) & (other <= high) | np.isnan(low) & np.isnan(other)).all()
                if isinstance(tile, Bounded):
                    widths.append(np.median(np.nan_to_num((high - low) / np.abs(other), nan=0)))
    assert np.median(widths) < 200 * ml_dtypes.finfo(dtype.numpy).eps
