"""Hand-written programs for the array, each with faults that can be switched on."""

import numpy as np

from tiletick.hw.spatial.isa.buffers import BackSlot, FrontSlot
from tiletick.hw.spatial.streams import StreamBuilder, kernel_of
from tiletick.plugins import Plugins
from tiletick.sim.dtypes import F32
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import Site
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.tile.value_ops import Dot
from tiletick.traces.checks import check_timeline

READY, SENT = 0, 1
HERE = Site("test", 1)


def target(name="wormhole", **figures):
    return Plugins().target(name, {key.replace("__", "."): value for key, value in figures.items()})


def tile_op(kind, shapes, result, dtype=F32, **attributes):
    operands = [Value(TileType(dtype, shape) if shape else dtype) for shape in shapes]
    return kind(HERE, operands, [Value(TileType(dtype, result) if result else dtype)], attributes)


def launch_of(kernel, blocks, arrays, dtype=F32):
    buffers = [
        Buffer(n, f"arg{n}", array.nbytes, HERE, output=True, fill=lambda array=array: array)
        for n, array in enumerate(arrays)
    ]
    return Launch(kernel, blocks, [buffer.view(dtype, ()) for buffer in buffers], buffers)


def simulate(chip, launch, *, values=True):
    timeline = chip.simulate(launch, Settings(values=values))
    return timeline, check_timeline(timeline)


def _share(s, pointer, offset, pitch, buffer, tile, sends, sender, cores, peers, first, fault):
    """One core fetches a tile and multicasts it, once the others have made room."""
    slot = s.reserve(buffer) if fault != "no reserve" else s.slot(BackSlot, buffer)
    with s.when(sends):
        s.read(s.window(pointer, offset, (tile, tile), (pitch, 1)), slot)
        if fault != "no read barrier":
            s.read_barrier()
        if fault != "no handshake":
            s.take(first + READY, peers)
        s.write(slot, slot, cores)
        if fault == "signal on the other network":
            s.signal(first + SENT, cores, noc=1 if s.name == "reader" else 0)
        elif fault != "no signal":
            s.signal(first + SENT, cores)
        s.write_barrier()
    with s.when(sends.eq(0)):
        if fault != "no handshake":
            s.signal(first + READY, sender)
        s.take(first + SENT)
    s.push(buffer)


def matmul(chip, side, steps, *, tile=32, slots=2, fault=None, dtype=F32, base=0):
    """C = A @ B on side x side cores. A goes along the rows, and B down the columns."""
    size, depth, columns = side * tile, steps * tile, chip.chip.columns
    reader, compute, writer = streams = [StreamBuilder(name, columns) for name in ("reader", "compute", "writer")]
    nbytes = tile * tile * dtype.bits // 8

    def declare(s):
        pointers = [s.pointer(name, dtype) for name in "ABC"]
        rings = [
            s.buffer(name, dtype, (count, tile, tile), base + n * slots * nbytes)
            for n, (name, count) in enumerate((("a", slots), ("b", slots), ("c", 1)))
        ]
        return *pointers, *rings

    s, (a_in, _, _, a, _, _) = reader, declare(reader)
    with s.when(s.x < side), s.loop(0, steps) as k:
        offset = s.y * tile * depth + k.index * tile
        _share(s, a_in, offset, depth, a, tile, s.x.eq(0), (0, s.y), (0, s.y, side - 1, s.y), side - 1, 0, fault)

    s, (_, _, _, a, b, c) = compute, declare(compute)
    with s.when(s.x < side):
        total = s.reserve(c)
        s.compute(None, [s.constant(0, dtype)], [total])
        with s.loop(0, steps):
            left = s.wait(a) if fault != "no wait" else s.slot(FrontSlot, a)
            right = s.wait(b)
            if fault == "early pop":
                s.pop(a)
            s.compute(tile_op(Dot, [(tile, tile)] * 3, (tile, tile), dtype), [left, right, total], [total])
            if fault not in ("early pop", "no pop"):
                s.pop(a)
            s.pop(b)
        s.push(c)

    s, (_, b_in, c_out, _, b, c) = writer, declare(writer)
    with s.when(s.x < side):
        with s.loop(0, steps) as k:
            offset = k.index * tile * size + s.x * tile
            _share(s, b_in, offset, size, b, tile, s.y.eq(0), (s.x, 0), (s.x, 0, s.x, side - 1), side - 1, 2, None)
        s.write(s.wait(c), s.window(c_out, s.y * tile * size + s.x * tile, (tile, tile), (size, 1)))
        s.write_barrier()
        s.pop(c)

    random = np.random.default_rng(0)
    shapes = (size, depth), (depth, size), (size, size)
    arrays = [random.integers(-4, 5, shape).astype(dtype.numpy) for shape in shapes]
    return launch_of(kernel_of("matmul", *streams), (side - 1) * columns + side, arrays, dtype), arrays
