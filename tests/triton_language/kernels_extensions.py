"""Kernels that use TLE and Triton-Ascend's extensions. Those named `gpu_...` need a machine with shared memory."""

import numpy as np
import triton
import triton.experimental.tle.language as tle
import triton.extension.buffer.language as bl
import triton.language as tl
import triton.language.extra.cann.extension as al
from kernels_common import floats, integers, recorder
from triton.experimental.tle import dsa

CASES = {}
case = recorder(CASES)
X, Y, M = floats(64), floats(64, seed=1), floats(8, 16)
N = integers(64, low=0, high=8)


@triton.jit
def grid_of(ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS)[None, :]


@case(N, expected=N.cumsum(dtype="i4") - N + N.sum(dtype="i4") * 1000)
@triton.jit
def exclusive_sums(out, x):
    before, total = tle.cumsum(tle.load(x + tl.arange(0, 64), is_async=True))
    tl.store(out + tl.arange(0, 64), before + total * 1000)


@case(M, 3, expected=np.vstack([np.hstack([M[:4, :8], M[4:, 8:] + M[4:, :8]]), M[4:]]))
@triton.jit
def tiles_of_a_tile(out, x, cell):
    v = tl.load(x + grid_of(8, 16))
    both = tle.extract_tile(v, cell, (4, 8)) + tle.extract_tile(v, index=[1, 0], tile_shape=[4, 8])
    tl.store(out + grid_of(8, 16), tle.insert_tile(v, both, 1))


@case(M, 2, expected=np.vstack([M[2:6:2] * M[2, 5], M[2:]]))
@triton.jit
def slices(out, x, row):
    v = tl.load(x + grid_of(8, 16))
    al.compile_hint(v, "mayDiscretememaccess")
    part = tl.extract_slice(v, (row, 0), (2, 16), (2, 1)) * al.get_element(v, (row, 5))
    tl.store(out + grid_of(8, 16), al.insert_slice(v, part, (0, 0), (2, 16), (1, 1)))


@case(X, expected=X * 2)
@triton.jit
def parallel_loop(out, x):
    for half in al.parallel(0, 2):
        at = half * 32 + tl.arange(0, 32)
        v = tl.load(x + at)
        al.multibuffer(v, 2)
        with al.scope(core_mode="vector"):
            doubled = v * 2
        tl.store(out + at, doubled)


@case(M, N, expected=M[N[:4], 8:] + np.take_along_axis(M[:4], N[:32].reshape(4, 8), 1))
@triton.jit
def indexed_loads(out, x, indices):
    rows = al.index_select_simd(x, 0, tl.load(indices + tl.arange(0, 4)), [8, 16], [-1, 8], [-1, 8])
    picked = al.gather_out_to_ub(x, tl.load(indices + grid_of(4, 8)), 16, 1, (16, 1), (4, 8), (0, 0))
    tl.store(out + grid_of(4, 8), rows + picked)


@case(M, expected=np.vstack([M[::-1], M[:, ::-1]]))
@triton.jit
def indexed_stores(out, x):
    v = tl.load(x + grid_of(8, 16))
    al.index_put(out, 7 - tl.arange(0, 8), v, 0, 8, (8, 16), (0, 0), (16, 1))
    al.scatter_ub_to_out(out + 128, v, 15 - grid_of(8, 16) % 16, 16, 1, (16, 1), (8, 16), (0, 0))


@case(M, N, expected=np.take_along_axis(M[:, :8], N.reshape(8, 8), 0)[::-1])
@triton.jit
def indexing_as_release_3_2_spells_it(out, x, indices):
    library = tl.extra.ascend.libdevice
    picked = library.gather_out_to_ub(x, tl.load(indices + grid_of(8, 8)), 8, 0, (16, 1), (8, 8), (0, 0))
    library.index_put(out, 7 - tl.arange(0, 8), picked, 0, (8, 8), (0, 0))


@case(X, Y, 50, expected=np.where(np.arange(64) < 50, X + Y, 0), grid=(2,))
@triton.jit
def dsa_add_with_a_tail(out, x, y, n):
    first = tl.program_id(0) * 32
    at, count = first + tl.arange(0, 32), tl.minimum(n - first, 32)
    a = dsa.alloc([32], tl.float32, dsa.ascend.UB)
    b = dsa.alloc([32], tl.float32, dsa.ascend.UB)
    dsa.copy(x + at, a, [count])
    with dsa.hint(inter_no_alias=True):
        dsa.copy(y + at, b, [count])
    dsa.add(a, b, a)
    dsa.copy(a, out + at, [count])


@case(M, expected=np.maximum(M[:4], -M[4:]) + 1)
@triton.jit
def dsa_subviews(out, x):
    whole = dsa.alloc([8, 16], tl.float32, dsa.ascend.UB)
    dsa.copy(x + grid_of(8, 16), whole, [8, 16])
    top = dsa.subview(whole, [0, 0], [4, 16], [1, 1])
    bottom = dsa.to_buffer(-dsa.to_tensor(dsa.subview(whole, [4, 0], [4, 16], [1, 1])), dsa.ascend.UB)
    dsa.max(top, bottom, bottom)
    tl.store(out + grid_of(4, 16), dsa.to_tensor(bottom) + 1)


@case(N, expected=np.bincount(N).astype("i4")[::-1])
@triton.jit
def gpu_shared_counters(out, x):
    counts = tle.gpu.alloc([8], tl.int32, init_value=0, nv_mma_shared_layout=False)
    tl.atomic_add(tle.gpu.local_ptr(counts, (tl.load(x + tl.arange(0, 64)),)), 1)
    tl.store(out + tl.arange(0, 8), tl.load(tle.gpu.local_ptr(counts, (7 - tl.arange(0, 8),))))


@case(X, expected=X + 1)
@triton.jit
def gpu_staged_copies(out, x):
    stages = tle.gpu.alloc([2, 16], tl.float32, layout=tle.gpu.swizzled_shared_layout.make_default(2))
    for step in tle.gpu.pipeline(0, 4, num_stages=2):
        at, slot = step * 16 + tl.arange(0, 16), stages.slot(step % 2)
        tle.gpu.copy(x + at, slot, [16])
        lanes = tle.gpu.local_ptr(slot)
        tl.store(lanes, tle.gpu.memory_space(tl.load(lanes), "shared_memory") + 1)
        tle.gpu.copy(slot, out + at, [16])


@triton.jit
def produce(writer, x):
    for step in range(4):
        tle.gpu.copy(x + step * 16 + tl.arange(0, 16), writer.acquire(step).rows, [16])
        writer.commit(step)
    writer.close(4)


@triton.jit
def consume(reader, out, POWER: tl.constexpr):
    total, step = tl.zeros((16,), tl.float32), 0
    while not reader.wait(step).is_closed:
        v = tl.load(tle.gpu.local_ptr(reader.wait(step).slot.rows))
        total += v if POWER == 1 else v * v
        reader.release(step)
        step += 1
    tl.store(out + tl.arange(0, 16), total)
    return step


@case(X, expected=np.concatenate([X.reshape(4, 16).sum(0), (X * X).reshape(4, 16).sum(0), np.float32([4])]))
@triton.jit
def gpu_pipe_with_two_readers(out, x):
    ring = tle.pipe(capacity=2, readers=("sums", "squares"), rows=tle.gpu.alloc([2, 16], tl.float32))
    partitions = [
        (consume, (ring.reader("sums"), out, 1)),
        (consume, (ring.reader("squares", fields=("rows",)), out + 16, 2)),
        (produce, (ring.writer(), x)),
    ]
    tl.store(out + 32, tle.gpu.warp_specialize(partitions, [4, 4], [64, 64]))


@case(N, X, expected=(~N + np.ceil(X / np.float32(0.3)) + ((N > 2) | (X > 0))).astype("f4"))
@triton.jit
def ascend_dialect(out, n, x):
    at = tl.arange(0, 64)
    whole, real = tl.load(n + at), tl.load(x + at)
    tl.store(out + at, tl.ceil(not whole) + tl.cdiv(real, 0.3) + ((whole > 2) + (real > 0)))


@case(M, expected=np.where(np.arange(128).reshape(8, 16) == 35, 7, M + 1)[:4])
@triton.jit
def buffer_language(out, x):
    buffer = bl.alloc(tl.float32, [8, 16], al.ascend_address_space.UB)
    bl.to_buffer(tl.load(x + grid_of(8, 16)) + 1, bind_buffer=buffer)
    top = buffer.subview([0, 0], [4, 16], [1, 1]).to_tensor()
    tl.store(out + grid_of(4, 16), tl.extra.ascend.libdevice.set_element(top, tl.arange(2, 4), 7.0))
