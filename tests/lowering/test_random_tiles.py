"""Seeded random programs for a vector core must match the interpreter and pass the checker."""

import os
from math import prod
from random import Random

import numpy as np
import pytest
from lowering.tile_programs import Kernel

from tiletick.sim.dtypes import BF16, F16, F32, I8, I16, I32, I64, U8, U32
from tiletick.sim.tile.value_ops import Flip, Gather, Sort

SEEDS = range(int(os.environ.get("TILETICK_SEEDS", 60)))
TYPES = (F32, F32, F32, F16, BF16, I8, I16, I32, I32, I64, U8, U32)
SIZES = (1, 2, 3, 4, 8, 12, 16, 32)
ROOM = 1 << 16


class Generator:
    """Values stay small whole numbers, which every type holds and every order of summing gets right."""

    def __init__(self, seed):
        self.k, self.random, self.data = Kernel(), Random(seed), np.random.default_rng(seed)
        self.inputs, self.depth = {}, 0

    def chance(self, share=0.5):
        return self.random.random() < share

    def shape(self):
        while prod(shape := [self.random.choice(SIZES) for _ in range(self.random.choice((1, 2, 2, 2, 3)))]) > 512:
            pass
        return tuple(shape)

    def scalar(self, low, high):
        number = self.random.randint(low, high)
        return self.k.number(number) if self.chance() else self.k.constant(number, I32)

    def lanes(self, shape, axis):
        return self.k.reshape(self.k.arange(shape[axis]), [n if i == axis else 1 for i, n in enumerate(shape)])

    def any_offsets(self, shape):
        k, random = self.k, self.random
        if self.chance(0.15):
            flat = k.arange(prod(shape)) + (k.program_id() * prod(shape) if self.chance() else self.scalar(0, 9))
            by = random.choice((2, 4, 16, 20))
            flat = flat // by * self.scalar(0, 30) + (flat & 3 if self.chance() else flat % by) * random.choice((0, 1))
            return k.reshape(flat + 4096, shape)
        offsets = k.broadcast(self.scalar(4096, 5000), shape)
        for axis in range(len(shape)):
            index = self.lanes(shape, axis)
            if self.chance(0.2):
                index = (index + self.scalar(-9, 40)) % self.scalar(1, 40)
            elif self.chance(0.15):
                index = k.load(self.input(I32), index + self.scalar(0, 9))
            last = axis == len(shape) - 1 and self.chance(0.8)
            offsets = offsets + index * (1 if last else self.scalar(-3, 40))
        return offsets.to(I64) if self.chance(0.2) else offsets

    def distinct_offsets(self, shape):
        offsets, stride = self.k.broadcast(self.k.program_id() * (ROOM // 2), shape), self.random.choice((1, 1, 1, 2))
        for axis in reversed(range(len(shape))) if self.chance(0.8) else range(len(shape)):
            index = self.lanes(shape, axis)
            if self.chance(0.1):
                index = index ^ 1
            elif self.chance(0.1):
                index = (index + self.scalar(0, 9)) % self.k.number(shape[axis])
            offsets = offsets + index * (self.k.number(stride) if self.chance(0.3) else stride)
            stride *= shape[axis] + 1 if self.chance() or shape[axis] % 2 else shape[axis]
        return offsets

    def mask(self, shape):
        mask = None
        while self.chance(0.45):
            axis = self.random.randrange(len(shape))
            index = self.lanes(shape, axis) * self.random.choice((1, 1, 2, -1)) + self.scalar(-3, 3)
            clause = self.random.choice(
                [
                    lambda index=index: self.k.compare(
                        self.random.choice(("lt", "le", "gt", "ge", "eq")), index, self.scalar(0, 9)
                    ),
                    lambda index=index: index < self.scalar(0, 30),
                    lambda: self.scalar(0, 9) > 1,
                    lambda: self.load(I32, shape, masked=False) > 2,
                ]
            )()
            mask = clause if mask is None else mask & clause
        return mask

    def input(self, dtype):
        if dtype not in self.inputs:
            self.inputs[dtype] = self.k.array(self.data.integers(0, 8, ROOM // 4).astype(dtype.numpy))
        return self.inputs[dtype]

    def load(self, dtype, shape, masked=True):
        other = self.load(dtype, shape, masked=False) if masked and self.chance(0.1) else self.random.choice((None, 3))
        return self.k.load(self.input(dtype), self.any_offsets(shape), self.mask(shape) if masked else None, other)

    def store(self, tile):
        out = self.k.array(self.data.integers(0, 8, ROOM).astype(tile.dtype.numpy))
        at, mask = self.distinct_offsets(tile.shape), self.mask(tile.shape)
        if self.chance(0.8):
            return self.k.store(out, at, tile, mask)
        kind = self.random.choice(("add", "max", "xchg", *(() if tile.dtype.kind == "float" else ("xor",))))
        old = self.k.atomic(kind, out, at, tile, mask)
        return self.k.where(mask, old, 0) if mask is not None else old

    def small(self, x):
        return self.k.binary("min", self.k.binary("max", x, 0), 7)

    def like(self, x, pool):
        """Something that broadcasts against x."""
        alike = [y for y in pool if y.shape == x.shape]
        if alike and self.chance(0.6):
            return self.random.choice(alike).to(x.dtype)
        if self.chance(0.3):
            return self.scalar(0, 7).to(x.dtype)
        return self.load(x.dtype, tuple(n if self.chance() else 1 for n in x.shape))

    def step(self, pool):
        k, random, x = self.k, self.random, self.random.choice(pool)
        shape, axis = x.shape, random.randrange(len(x.shape))
        match random.randrange(19):
            case 0:
                return self.load(random.choice(TYPES), self.shape())
            case 1 | 2 | 3:
                names = ("add", "sub", "mul", "max", *(() if x.dtype.kind == "float" else ("xor", "and", "shr")))
                operands = random.sample([x, self.like(x, pool)], 2)
                return self.small(k.binary(random.choice(names), *operands))
            case 4:
                condition = k.compare(random.choice(("lt", "ge", "eq", "ne")), x, self.like(x, pool))
                return k.where(condition ^ 1 if self.chance() else condition, x, self.like(x, pool))
            case 5:
                return x.to(random.choice(TYPES))
            case 6:
                return k.transpose(x, random.sample(range(len(shape)), len(shape)))
            case 7:
                first = random.choice([n for n in range(1, prod(shape) + 1) if prod(shape) % n == 0])
                return k.reshape(
                    x, random.choice([(prod(shape),), (first, prod(shape) // first), (first, 1, prod(shape) // first)])
                )
            case 8:
                reduced = self.small(k.reduce(x.to(F32), random.choice(("sum", "max")), axis))
                if self.chance():
                    reduced = self.small(k.locate(x, random.choice(("argmax", "argmin")), axis)[1])
                return k.broadcast(k.reshape(reduced, (*shape[:axis], 1, *shape[axis + 1 :])), shape)
            case 9:
                return self.small(k.scan(x.to(I32), "sum", axis, self.chance()))
            case 10 | 11:
                steps = tuple(random.choice((1, 1, 2)) for _ in shape)
                sizes = [random.randint(1, (n + 1) // step if step > 1 else n) for n, step in zip(shape, steps)]
                at = [self.scalar(0, n - 1 - (size - 1) * step) for n, size, step in zip(shape, sizes, steps)]
                part = k.extract(x, at, sizes, steps)
                return part if self.chance() else k.insert(x, k.broadcast(self.like(part, pool), sizes), at, steps)
            case 12:
                return k.concat([x, k.broadcast(self.like(x, pool), shape)], axis) if prod(shape) < 256 else x
            case 13:
                indices = self.load(I32, shape) % shape[axis]
                return random.choice(
                    [
                        k.op(Flip, [x], x.value.type, axis=axis),
                        k.op(Sort, [x], x.value.type, descending=self.chance()),
                        k.op(Gather, [x, indices], x.value.type, axis=axis),
                        k.broadcast(k.element(x, [self.scalar(0, n - 1) for n in shape]), shape),
                    ]
                )
            case 14:
                buffer = k.alloc(shape, x.dtype)
                k.write(buffer, x if self.chance() else self.load(x.dtype, shape))
                first = k.read(buffer)
                k.write(buffer, k.binary("max", k.read(buffer), self.like(x, pool)))
                at = k.reshape(k.arange(prod(shape)), shape)
                second = k.load(buffer, at if self.chance() else (at * 7 + 3) % prod(shape), self.mask(shape), 1)
                return k.binary("min", first, second) if self.chance() else second
            case 15:
                return self.store(x)
        return self.nested(pool) if self.depth < 2 else None

    def steps(self, pool, count):
        pool = list(pool)
        for _ in range(count):
            if (tile := self.step(pool)) is not None:
                pool.append(tile)
        return pool

    def nested(self, pool):
        k, carried = self.k, [self.random.choice(pool) for _ in range(self.random.randint(1, 3))]
        offsets, source = self.any_offsets(carried[0].shape), self.input(carried[0].dtype)

        def body(offsets, *tiles):
            inner = self.steps([*pool[-2:], *tiles, k.load(source, offsets)], self.random.randint(0, 3))
            passed = [self.random.choice([y for y in (*inner, x) if y.value.type == x.value.type]) for x in carried]
            return [offsets + self.scalar(0, 9).to(offsets.dtype), *passed]

        self.depth += 1
        if self.chance(0.3):
            results = k.choose(self.scalar(0, 1) > 0, *[lambda: body(offsets, *carried)] * 2)
        elif self.chance(0.3):
            start = [self.scalar(0, 3), offsets, *carried]
            results = k.repeat(start, lambda left, *_: left > 0, lambda left, *rest: [left - 1, *body(*rest)])[1:]
        else:
            with k.loop(0, self.scalar(0, 3), 1, [offsets, *carried]) as loop:
                loop.carried = body(*loop.carried)
            results = loop.carried
        self.depth -= 1
        pool += results[1:]
        return k.load(source, results[0])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_program(seed):
    generator = Generator(seed)
    first = generator.load(generator.random.choice(TYPES), generator.shape())
    for tile in generator.steps([first], generator.random.randint(1, 8))[-3:]:
        generator.store(tile)
    generator.k.verify(blocks=2)
