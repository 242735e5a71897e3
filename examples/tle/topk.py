"""The K largest values of each row of an fp16 matrix, with their indices, in three ways.

    tiletick run topk.py --target ivcore11 -- --variant radix --m 64 --n 1024 --k 32

radix   Finds the K-th value four bits at a time, by counting digits with atomics in shared memory. Unsorted.
corex   The same with four copies of the counters, so that fewer lanes meet at one.
triton  Keeps a running top K, and merges each tile into it with sorting networks. Sorted.
"""

import argparse

import numpy as np
import triton
import triton.experimental.tle.language as tle
import triton.language as tl

BINS = tl.constexpr(16)


@triton.jit
def to_key(x):
    """Unsigned integers that are in the same order as the values."""
    bits = x.to(tl.uint16, bitcast=True).to(tl.uint32)
    return bits ^ tl.where(bits >= 0x8000, 0xFFFF, 0x8000).to(tl.uint32)


@triton.jit
def from_key(key):
    bits = key ^ tl.where(key >= 0x8000, 0x8000, 0xFFFF).to(tl.uint32)
    return bits.to(tl.uint16).to(tl.float16, bitcast=True)


@triton.jit
def load_tile(row, start, n, TILE: tl.constexpr):
    at = start + tl.arange(0, TILE)
    return at, tl.load(row + at, mask=at < n, other=float("-inf"))


@triton.jit
def collect(chosen, at, x, stored, values, indices, K: tl.constexpr):
    place = tl.atomic_add(tle.gpu.local_ptr(stored, (at * 0,)), 1, mask=chosen, sem="relaxed", scope="cta")
    tl.store(values + place, x, mask=chosen & (place < K))
    tl.store(indices + place, at, mask=chosen & (place < K))


@triton.jit
def radix_select(x, values, indices, n, K: tl.constexpr, TILE: tl.constexpr, COPIES: tl.constexpr):
    row, values, indices = x + tl.program_id(0) * n, values + tl.program_id(0) * K, indices + tl.program_id(0) * K
    counters = tle.gpu.alloc([COPIES * BINS], tl.int32, nv_mma_shared_layout=False)
    bins = tl.arange(0, BINS)
    prefix, known, wanted = tl.full((), 0, tl.uint32), tl.full((), 0, tl.uint32), tl.full((), K, tl.int32)
    for shift in tl.static_range(12, -1, -4):
        tl.store(tle.gpu.local_ptr(counters), 0)
        tl.debug_barrier()
        for start in range(0, n, TILE):
            at, tile = load_tile(row, start, n, TILE)
            key = to_key(tile)
            counter = at % COPIES * BINS + ((key >> shift) & (BINS - 1)).to(tl.int32)
            matches = (at < n) & ((key & known) == prefix)
            tl.atomic_add(tle.gpu.local_ptr(counters, (counter,)), 1, mask=matches, sem="relaxed", scope="cta")
        tl.debug_barrier()
        counts = tl.load(tle.gpu.local_ptr(counters, (bins,)))
        for copy in tl.static_range(1, COPIES):
            counts += tl.load(tle.gpu.local_ptr(counters, (copy * BINS + bins,)))
        from_here_up = tl.cumsum(counts, 0, reverse=True)
        digit = tl.max(tl.where(from_here_up >= wanted, bins, 0))
        wanted -= tl.sum(tl.where(bins > digit, counts, 0))
        prefix |= digit.to(tl.uint32) << shift
        known |= (BINS - 1) << shift
        tl.debug_barrier()

    stored = tle.gpu.alloc([1], tl.int32, nv_mma_shared_layout=False)
    tl.store(tle.gpu.local_ptr(stored, (0,)), 0)
    tl.debug_barrier()
    for start in range(0, n, TILE):
        at, tile = load_tile(row, start, n, TILE)
        collect((at < n) & (to_key(tile) > prefix), at, tile, stored, values, indices, K)
    for start in range(0, n, TILE):
        tl.debug_barrier()
        if tl.load(tle.gpu.local_ptr(stored, (0,))) < K:
            tl.debug_barrier()
            at, tile = load_tile(row, start, n, TILE)
            collect((at < n) & (to_key(tile) == prefix), at, tile, stored, values, indices, K)


@triton.jit
def best_of_tile(row, start, n, KEPT: tl.constexpr, TILE: tl.constexpr):
    at, tile = load_tile(row, start, n, TILE)
    return tl.topk((to_key(tile) << 16) | (0xFFFF - at).to(tl.uint32), KEPT)


@triton.jit
def streaming_topk(x, values, indices, n, K: tl.constexpr, KEPT: tl.constexpr, TILE: tl.constexpr):
    row, last = x + tl.program_id(0) * n, (n - 1) // TILE
    best = best_of_tile(row, last * TILE, n, KEPT, TILE)
    for number in range(last):
        best = tl.maximum(tl.bitonic_merge(best), best_of_tile(row, (last - 1 - number) * TILE, n, KEPT, TILE))
    best = tl.sort(best, descending=True)
    place = tl.arange(0, KEPT)
    tl.store(values + tl.program_id(0) * K + place, from_key(best >> 16), mask=place < K)
    tl.store(indices + tl.program_id(0) * K + place, (0xFFFF - (best & 0xFFFF)).to(tl.int32), mask=place < K)


def topk(x, k, variant):
    m, n = x.shape
    values, indices = np.empty((m, k), x.dtype), np.empty((m, k), np.int32)
    tile = min(max(triton.next_power_of_2(n), 32), 1024)
    warps = 2 if tile <= 64 else 4 if tile == 128 else 8
    if variant == "triton":
        kept = triton.next_power_of_2(k)
        streaming_topk[(m,)](x, values, indices, n, k, kept, max(tile, kept), num_warps=warps, num_stages=1)
    elif variant == "radix":
        radix_select[(m,)](x, values, indices, n, k, tile, COPIES=1, num_warps=warps, num_stages=1)
    else:
        radix_select[(m,)](x, values, indices, n, k, tile, COPIES=4, num_warps=2 if tile <= 128 else 16, num_stages=1)
    return values, indices


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--variant", choices=["radix", "corex", "triton"], default="corex")
    parser.add_argument("--m", type=int, default=64, help="rows")
    parser.add_argument("--n", type=int, default=1024, help="values in a row")
    parser.add_argument("--k", type=int, default=32, help="values to keep")
    arguments = parser.parse_args()
    m, n, k = arguments.m, arguments.n, arguments.k
    if m < 1 or not 0 < k <= n:
        parser.error("--m must be positive, and --k between 1 and --n")
    if arguments.variant == "triton" and n > 0xFFFF:
        parser.error("the triton variant packs an index into 16 bits, so --n is at most 65535")
    x = np.random.default_rng(0).random((m, n), np.float32).astype(np.float16)
    values, indices = topk(x, k, arguments.variant)
    np.testing.assert_array_equal(np.sort(values.astype(np.float32)), np.sort(x.astype(np.float32))[:, -k:])
    np.testing.assert_array_equal(np.take_along_axis(x, indices, 1), values)
    assert (np.diff(np.sort(indices)) > 0).all(), "an index is repeated"
    print(f"{arguments.variant}: the top {k} of {m} rows of {n} match numpy")


if __name__ == "__main__":
    main()
