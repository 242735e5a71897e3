"""Unsynchronised vector streams, written by hand or at random."""

from contextlib import contextmanager
from itertools import count

import numpy as np

from tiletick.hw.ascend.a2.isa.dma import Load, Store
from tiletick.hw.ascend.a2.isa.elementwise import VAbs, VAdd, VExp, VMax, VMin, VSub
from tiletick.hw.ascend.a2.isa.rearrange import VBrc
from tiletick.hw.ascend.a2.isa.scalar_access import ScalarLoad, ScalarStore
from tiletick.hw.ascend.ops import Alloc
from tiletick.plugins import Plugins
from tiletick.sim.dtypes import F32, I1, I32
from tiletick.sim.engine.launch import Kernel, Launch, Stream
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import Site
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import CmpI, Constant, Select
from tiletick.sim.ir.control import ConditionOp, ForOp, IfOp, WhileOp, YieldOp
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import Subview
from tiletick.sim.memory.buffer import Buffer
from tiletick.traces.checks import check_timeline

LANES, ROWS = 1024, 16
TILE = BufferType(F32, (LANES,), "UB")


def ascend(**capacities):
    return Plugins().target("Ascend910B1", {f"capacity.{space}": size for space, size in capacities.items()})


def faults(timeline):
    return [f for f in check_timeline(timeline, notes=False).findings if f.severity != "note"]


class Raw:
    """A kernel of three matrices and a count."""

    def __init__(self):
        self.x, self.y, self.z = (Value(BufferType(F32, (ROWS, LANES), "GM"), name) for name in "xyz")
        self.n = Value(I32, "n")
        self.block = self.body = Block([self.x, self.y, self.z, self.n])
        self.lines = count(1)

    def op(self, kind, operands=(), types=(), roles=(), regions=(), **attributes):
        line = next(self.lines)
        values = [self.op(Constant, (), [I32], value=x)[0] if isinstance(x, int) else x for x in operands]
        results = [Value(each, f"v{line}") for each in types]
        self.block.ops.append(kind(Site("raw", line, 1), values, results, attributes, roles, regions))
        return results

    def scalar(self, kind, *operands, dtype=I32, **attributes):
        return self.op(kind, operands, [dtype], **attributes)[0]

    def alloc(self, **attributes):
        return self.op(Alloc, (), [TILE], **attributes)[0]

    def row(self, matrix, index):
        operands = [matrix, self.scalar(arith.RemUI, index, ROWS), 0, 1, LANES, 1, 1]
        return self.op(Subview, operands, [BufferType(F32, (LANES,), "GM")], dropped=(0,))[0]

    def load(self, matrix, index, into=None):
        tile = into or self.alloc()
        self.op(Load, [self.row(matrix, index), tile], roles=["src", "dst"])
        return tile

    def masked_load(self, matrix, index, is_partial):
        tile, zero = self.alloc(), self.op(Constant, (), [F32], value=0.0)[0]
        self.branch(is_partial, lambda: self.vector(VBrc, zero, into=tile) and None)
        return self.load(matrix, index, tile)

    def store(self, tile, matrix, index):
        self.op(Store, [tile, self.row(matrix, index)], roles=["src", "dst"])

    def vector(self, kind, *sources, into=None):
        tile = into or self.alloc()
        self.op(kind, [*sources, tile], roles=["src"] * len(sources) + ["dst"])
        return tile

    @contextmanager
    def inside(self, *types):
        outer, self.block = self.block, Block([Value(kind, "carried") for kind in types])
        yield self.block
        self.block = outer

    def loop(self, trips, body, *carried, **attributes):
        types = [value.type for value in carried]
        with self.inside(I32, *types) as block:
            self.op(YieldOp, body(*block.arguments) or ())
        return self.op(ForOp, [0, trips, 1, *carried], types, regions=[Region([block])], **attributes)

    def repeat(self, trips, body, test=lambda index: None):
        with self.inside(I32) as head:
            test(*head.arguments)
            self.op(
                ConditionOp, [self.scalar(CmpI, *head.arguments, trips, dtype=I1, predicate="slt"), *head.arguments]
            )
        with self.inside(I32) as block:
            body(*block.arguments)
            self.op(YieldOp, [self.scalar(arith.AddI, *block.arguments, 1)])
        self.op(WhileOp, [0], [I32], regions=[Region([head]), Region([block])])

    def branch(self, number, *arms):
        condition, regions = self.scalar(CmpI, number, 0, dtype=I1, predicate="ne"), []
        for arm in arms:
            with self.inside() as block:
                self.op(YieldOp, results := arm() or ())
            regions.append(Region([block]))
        return self.op(IfOp, [condition], [value.type for value in results], regions=regions)

    def synchronised(self, target, n, aliased=False, **options):
        """The launch, and the three matrices."""
        data = np.random.default_rng(0).uniform(-1, 1, (3, ROWS, LANES)).astype(np.float32)
        buffers = [Buffer(i, "xyz"[i], data[i].nbytes, Site("raw"), fill=lambda i=i: data[i]) for i in range(3)]
        views = [buffers[0 if aliased else i].view(F32, (ROWS, LANES)) for i in range(3)]
        kernel = Kernel("raw", [Stream("vector", Region([self.body]))], {})
        return target.synchronise(Launch(kernel, 1, [*views, n], buffers), **options), data

    def run(self, target, n, aliased=False, **options):
        """The timeline, and the three matrices afterwards."""
        launch, data = self.synchronised(target, n, aliased, **options)
        return target.simulate(launch, Settings()), data


def axpy(**hints):
    k = Raw()
    k.loop(k.n, lambda i: k.store(k.vector(VAdd, k.vector(VExp, k.load(k.x, i)), k.load(k.y, i)), k.z, i), **hints)
    return k


def random_stream(rng):
    k = Raw()

    def statements(tiles, indices, depth):
        """Returns the tiles that are defined at the end."""
        tiles = list(tiles)

        def number(limit):
            return k.scalar(arith.RemUI, k.scalar(arith.AddI, rng.choice(indices), rng.randrange(5)), limit)

        def inner(*more, carried=()):
            return statements([*tiles, *carried], [*indices, *more], depth + 1)

        for _ in range(rng.randint(2, 5)):
            matrix, a, b = rng.choice([k.x, k.x, k.y, k.z]), rng.choice(tiles[-4:]), rng.choice(tiles)
            match rng.randrange(13 if depth < 3 else 8):
                case 0:
                    tiles.append(k.vector(VMax, k.masked_load(matrix, number(ROWS), number(2)), a))
                case 1:
                    tiles.append(k.vector(VMax, k.load(matrix, number(ROWS)), a))
                case 2:
                    tiles.append(k.vector(VSub, a, b))
                case 3:
                    k.vector(VMin, a, b, into=total)
                case 4 | 5:
                    k.store(a, rng.choice([k.y, k.z, k.z]), number(ROWS))
                case 6:
                    element = k.op(ScalarLoad, [a, 3], [F32], ["memref", "indices"])[0]
                    k.op(ScalarStore, [element, total, 5], roles=["value", "memref", "indices"])
                case 7:
                    tiles.append(k.op(Select, [k.scalar(arith.TruncI, number(2), dtype=I1), a, b], [TILE])[0])
                case 8:
                    k.loop(number(4), lambda i: inner(i) and None)
                case 9:
                    first = [k.vector(VAbs, a), k.vector(VAbs, b)]
                    tiles += k.loop(
                        number(4),
                        lambda i, p, q: [k.vector(VSub, inner(i, carried=[p])[-1], q), k.vector(VAbs, p)],
                        *first,
                    )
                case 10:
                    k.repeat(number(4), inner, rng.choice([inner, lambda i: None]))
                case 11:
                    k.branch(number(2), lambda: inner() and None)
                case 12:
                    tiles += k.branch(number(2), lambda: inner()[-1:], lambda: inner()[-1:])
        return tiles

    total = k.vector(VAbs, k.load(k.x, 0))
    start = k.vector(VAbs, total)
    k.loop(k.n, lambda i: k.store(statements([start], [k.n, i], 1)[-1], k.z, i))
    k.store(statements([start], [k.n], 1)[-1], k.z, 0)
    k.store(total, k.z, 1)
    return k
