"""A producer and a consumer, joined by `tle.pipe`: one partition loads tiles while another computes on them.

    tiletick run pipe.py --target ivcore11 -- --slots 2

With one slot the two take turns, and the ping-pong report says so.
"""

import argparse

import numpy as np
import triton
import triton.experimental.tle.language as tle
import triton.language as tl


@triton.jit
def produce(writer, x, tiles, TILE: tl.constexpr):
    for number in range(tiles):
        slot = writer.acquire(number)
        tl.store(tle.gpu.local_ptr(slot.tile), tl.load(x + number * TILE + tl.arange(0, TILE)))
        writer.commit(number)


@triton.jit
def consume(reader, out, tiles, TILE: tl.constexpr):
    for number in range(tiles):
        tile = tl.load(tle.gpu.local_ptr(reader.wait(number).slot.tile))
        weights = tl.exp(tile - tl.max(tile))
        tl.store(out + number * TILE + tl.arange(0, TILE), weights / tl.sum(weights))
        reader.release(number)


@triton.jit
def softmax_of_tiles(x, out, tiles, TILE: tl.constexpr, SLOTS: tl.constexpr):
    ring = tle.gpu.alloc([SLOTS, TILE], tl.float32, nv_mma_shared_layout=False)
    pipe = tle.pipe(capacity=SLOTS, name="tiles", tile=ring)
    first = tl.program_id(0) * tiles * TILE
    tle.gpu.warp_specialize(
        [(consume, (pipe.reader(), out + first, tiles, TILE)), (produce, (pipe.writer(), x + first, tiles, TILE))],
        worker_num_warps=[4],
        worker_num_regs=[64],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--slots", type=int, default=2)
    parser.add_argument("--blocks", type=int, default=16)
    parser.add_argument("--tiles", type=int, default=16, help="for each block")
    arguments = parser.parse_args()
    x = np.random.default_rng(0).standard_normal((arguments.blocks * arguments.tiles, 1024), np.float32)
    out = np.empty_like(x)
    softmax_of_tiles[(arguments.blocks,)](x, out, arguments.tiles, TILE=1024, SLOTS=arguments.slots, num_warps=4)
    np.testing.assert_allclose(out, np.exp(x) / np.exp(x).sum(axis=1, keepdims=True), rtol=1e-4)
    print(f"the softmax of {len(x)} tiles matches numpy")


if __name__ == "__main__":
    main()
