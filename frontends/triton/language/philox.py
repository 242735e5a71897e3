"""Random numbers by Philox-4 (Salmon and others, "Parallel random numbers: as easy as 1, 2, 3"), as Triton keys it."""

import math
from typing import Any

from tiletick.frontends.triton.language import types
from tiletick.frontends.triton.language.arithmetic import cast, maximum, where
from tiletick.frontends.triton.language.context import builder, part_of
from tiletick.frontends.triton.language.elementary import cos, log, sin, sqrt
from tiletick.frontends.triton.language.values import static, tensor, to_tensor
from tiletick.sim.ir import arith

__all__ = [
    *("pair_uniform_to_normal", "philox", "philox_impl", "rand", "rand4x", "randint", "randint4x", "randn"),
    *("randn4x", "uint_to_uniform_float"),
]

ROUNDS = 10

# For each width of word: the two multipliers, and the steps of the two keys.
_CONSTANTS = {
    32: (0xD2511F53, 0xCD9E8D57, 0x9E3779B9, 0xBB67AE85),
    64: (0xD2E7470EE14C6C93, 0xCA5A826395121157, 0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B),
}
# The largest factors that keep the largest integer below 1 in f32.
_SCALES = {32: 4.6566127342e-10, 64: 1.0842020432385337e-19}


def philox_impl(c0: Any, c1: Any, c2: Any, c3: Any, k0: Any, k1: Any, n_rounds: Any = ROUNDS) -> tuple[tensor, ...]:
    b, kind = builder(), to_tensor(c0).dtype
    if kind not in (types.uint32, types.uint64):
        raise ValueError(f"philox works on uint32 or uint64, not {kind}")
    first, second, *steps = (b.constant(number, kind.element) for number in _CONSTANTS[kind.int_bitwidth])
    words, keys = ([cast(x, kind).handle for x in group] for group in ((c0, c1, c2, c3), (k0, k1)))
    with part_of("rand"):
        for _ in range(static(n_rounds, "the number of rounds")):
            words = [
                b.lanewise(arith.MulHiUI, words[2], second) ^ words[1] ^ keys[0],
                words[2] * second,
                b.lanewise(arith.MulHiUI, words[0], first) ^ words[3] ^ keys[1],
                words[0] * first,
            ]
            keys = [key + step for key, step in zip(keys, steps)]
        shape = b.common_shape(*(word.shape for word in words))
        return tuple(tensor(b.broadcast(word, shape)) for word in words)


def philox(seed: Any, c0: Any, c1: Any, c2: Any, c3: Any, n_rounds: Any = ROUNDS) -> tuple[tensor, ...]:
    if not to_tensor(seed).dtype.is_int():
        raise ValueError("the seed must be an integer")
    key: Any = cast(seed, types.uint64)
    kind = types.get_int_dtype(to_tensor(c0).dtype.primitive_bitwidth, signed=False)
    w0, w1, w2, w3 = (cast(word, kind, bitcast=True) for word in (c0, c1, c2, c3))
    return philox_impl(w0, w1, w2, w3, key, key >> 32 if kind == types.uint32 else 0, n_rounds)


def randint4x(seed: Any, offset: Any, n_rounds: Any = ROUNDS) -> tuple[tensor, ...]:
    counter: Any = to_tensor(offset)
    high = cast(counter >> 32, types.uint32) if counter.dtype.primitive_bitwidth > 32 else 0
    return philox(seed, cast(counter, types.uint32), high, 0, 0, n_rounds)


def randint(seed: Any, offset: Any, n_rounds: Any = ROUNDS) -> tensor:
    return randint4x(seed, offset, n_rounds)[0]


def uint_to_uniform_float(x: tensor) -> Any:
    bits = x.dtype.primitive_bitwidth
    if not x.dtype.is_int() or bits not in _SCALES:
        raise ValueError(f"expected integers of 32 or 64 bits, not {x.dtype}")
    with part_of("rand"):
        signed: Any = cast(x, types.get_int_dtype(bits, signed=True))
        folded: Any = where(signed < 0, ~signed, signed)
        return folded * _SCALES[bits]


def rand4x(seed: Any, offsets: Any, n_rounds: Any = ROUNDS) -> tuple[tensor, ...]:
    return tuple(map(uint_to_uniform_float, randint4x(seed, offsets, n_rounds)))


def rand(seed: Any, offset: Any, n_rounds: Any = ROUNDS) -> tensor:
    return rand4x(seed, offset, n_rounds)[0]


def pair_uniform_to_normal(u1: Any, u2: Any) -> tuple[tensor, tensor]:
    """By the Box-Muller transform."""
    with part_of("rand"):
        logarithm: Any = log(maximum(u1, 1e-7))
        radius: Any = sqrt(logarithm * -2.0)
        return radius * cos(u2 * math.tau), radius * sin(u2 * math.tau)


def randn4x(seed: Any, offset: Any, n_rounds: Any = ROUNDS) -> tuple[tensor, ...]:
    uniform = rand4x(seed, offset, n_rounds)
    return *pair_uniform_to_normal(*uniform[:2]), *pair_uniform_to_normal(*uniform[2:])


def randn(seed: Any, offset: Any, n_rounds: Any = ROUNDS) -> tensor:
    return randn4x(seed, offset, n_rounds)[0]
