"""Tile programs with dots, random ones among them, and a way to hold their lowering against the interpreter."""

from itertools import count

import numpy as np
from lowering.raw_streams import ascend, faults

from tiletick.sim.dtypes import F16, F32, I32
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import Site
from tiletick.sim.ir.control import ConditionOp, IfOp, WhileOp, YieldOp
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.tile.builder import Builder
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.tile.program import TileLaunch

SIDE, TILES, BLOCKS = 32, 8, 2
TARGET = ascend()


class Mixed(Builder):
    """A kernel of two f16 inputs, two f32 outputs and a count. Each block has its own tiles of each."""

    def __init__(self):
        self._lines = count(1)
        super().__init__("mixed")
        self.x, self.y = self.pointer("x", F16), self.pointer("y", F16)
        self.out, self.more = self.pointer("out", F32), self.pointer("more", F32)
        self.n = self.scalar("n", I32)

    def _here(self):
        return Site("mixed", next(self._lines), 1)

    def at(self, tile):
        lanes = self.arange(SIDE)
        return (self.program_id() * TILES + tile % TILES) * SIDE * SIDE + lanes[:, None] * SIDE + lanes[None, :]

    def zeros(self):
        return self.full((SIDE, SIDE), 0, F32)

    def choose(self, condition, *arms):
        blocks = []
        for arm in arms:
            blocks.append(self.block()[0])
            with self.inside(blocks[-1]):
                self.emit(YieldOp, [result := arm()])
        return self.emit(IfOp, [condition], [result.value.type], blocks)[0]

    def repeat(self, trips, tile, body):
        types = [I32, tile.value.type]
        (head, passed), (work, (index, carried)) = self.block(types), self.block(types)
        with self.inside(head):
            self.emit(ConditionOp, [passed[0] < trips, *passed])
        with self.inside(work):
            self.emit(YieldOp, [index + 1, body(index, carried)])
        return self.emit(WhileOp, [self.constant(0, I32), tile], types, [head, work])[1]


def launch_of(program, n, **options):
    """Small whole numbers, so that the order of a sum does not matter."""
    rng, shape = np.random.default_rng(1), (BLOCKS * TILES, SIDE, SIDE)
    types = {"x": F16, "y": F16, "out": F32, "more": F32}
    arrays = [rng.integers(-1, 2, shape).astype(dtype.numpy) for dtype in types.values()]
    buffers = [
        Buffer(i, name, a.nbytes, Site("mixed"), fill=lambda a=a: a) for i, (name, a) in enumerate(zip(types, arrays))
    ]
    pointers = [buffer.view(dtype, ()) for buffer, dtype in zip(buffers, types.values())]
    return TileLaunch(program, (BLOCKS, 1, 1), [*pointers, n], buffers, options), arrays


def verified(program, n, target=TARGET, **options):
    """The lowered launch and its timeline, which has no fault and gave the interpreter's values."""
    (reference, expected), (launch, values) = launch_of(program, n), launch_of(program, n, **options)
    interpret(reference)
    lowered = target.lower(launch)
    timeline = target.simulate(lowered, Settings())
    # Random programs load tiles that they never use, and tiles that are all padding, which look like stale slots.
    messages = [finding.message for finding in faults(timeline) if finding.details.get("fault") != "unread load"]
    assert not messages, messages
    for got, wanted in zip(values, expected):
        np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-3)
    return lowered, timeline


def random_program(rng):
    """Half of them store once, at the end, which lets them be pipelined and shared between the vector cores."""
    b, stores_anywhere = Mixed(), rng.random() < 0.5

    def statements(tiles, indices, depth):
        tiles = list(tiles)

        def number(limit):
            return (rng.choice(indices) + rng.randrange(5)) % limit

        def loaded():
            mask = b.arange(SIDE)[:, None] < number(5) * 9 if rng.random() < 0.3 else None
            return b.load(rng.choice([b.x, b.y]), b.at(number(TILES)), mask, 0.0)

        def factor():
            tile = (
                loaded()
                if rng.random() < 0.6
                else b.binary("min", b.binary("max", rng.choice(tiles[-3:]), -1.0), 1.0).to(F16)
            )
            return b.transpose(tile) if rng.random() < 0.25 else tile

        def inner(index=None, carried=None):
            more = [*indices] if index is None else [*indices, index]
            return statements(tiles if carried is None else [*tiles, carried], more, depth + 1)

        for _ in range(rng.randint(2, 4)):
            last, other = tiles[-1], rng.choice(tiles)
            match rng.randrange(14 if depth < 2 else 9):
                case 0 | 1:
                    new = b.dot(factor(), factor(), rng.choice([None, last]))
                case 2:
                    new = other + b.dot(factor(), factor())
                case 3:
                    new = b.binary("max", last, other) - loaded().to(F32)
                case 4:
                    new = last - b.reduce(other, "max", 1)[:, None]
                case 5:
                    new = b.transpose(last) - b.reduce(other, "max", 0)[None, :]
                case 6:
                    new = b.dot(b.load(b.x, b.at(number(TILES)) ^ 5), factor(), last * 2.0)
                case 7 | 8:
                    new = last
                    if stores_anywhere:
                        b.store(rng.choice([b.out, b.more]), b.at(number(TILES)), last)
                        new = b.load(b.more, b.at(number(TILES))) if rng.random() < 0.3 else other
                case 9:
                    with b.loop(0, number(4), carried=[b.zeros()]) as loop:
                        loop.carried = [loop.carried[0] + b.dot(factor(), b.load(b.y, b.at(loop.index)))]
                    (new,) = loop.carried
                case 10:
                    with b.loop(number(2), number(7), rng.choice([1, 2]), [last]) as loop:
                        loop.carried = [loop.carried[0] + inner(loop.index)]
                    (new,) = loop.carried
                case 11:
                    with b.loop(0, number(4), carried=[last, other]) as loop:
                        loop.carried = [loop.carried[1], inner(loop.index, loop.carried[0])]
                    new = loop.carried[0] + loop.carried[1]
                case 12:
                    odd = b.reduce(b.reduce(last, "max"), "max") > 9.0 if rng.random() < 0.3 else number(2).eq(1)
                    new = b.choose(odd, inner, rng.choice([inner, lambda: tiles[-1]]))
                case 13:
                    new = b.repeat(number(3), last, inner)
            tiles.append(new)
        return tiles[-1]

    first = b.load(b.x, b.at(b.n)).to(F32)
    with b.loop(0, b.n, carried=[first]) as loop:
        loop.carried = [loop.carried[0] + statements([first], [b.n, loop.index], 1)]
    b.store(b.out, b.at(b.n), statements([first, *loop.carried], [b.n], 0))
    return b.finish()
