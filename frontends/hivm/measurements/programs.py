"""The published Ascend microbenchmarks and tuning examples, written again as HIVM from their descriptions."""

from collections.abc import Sequence

from tiletick.frontends.hivm.measurements.writer import BYTES, Kernel
from tiletick.sim.machine.instruction import Kind
from tiletick.sim.sizes import ceil_div, round_up


def vector_loop(
    calls: int,
    ops: Sequence[str],
    shape: Sequence[int],
    operands: Sequence[tuple[int | None, str]],
    *,
    barrier: bool = False,
) -> Kernel:
    """`operands` are UB addresses and types, the result last. One without an address is a scalar."""
    kernel = Kernel("AIV")
    *sources, target = (
        kernel.constant("1.0" if "f" in dtype else 1, dtype)
        if address is None
        else kernel.local("ub", address, shape, dtype)
        for address, dtype in operands
    )
    suffix = ""
    if ops[0].startswith("vreduce"):
        address, dtype = operands[-1]
        target, suffix = kernel.local("ub", address or 0, (shape[0], 1), dtype), "reduce_dims = [1]"
    with kernel.repeat(calls):
        for op in ops:
            kernel.op(op, sources, target, suffix)
            if barrier:
                kernel.barrier("V")
    return kernel


def transfer_loop(calls: int, path: str, size: int, *, barrier: bool, addresses: int) -> Kernel:
    """Moves `size` bytes at a time. Each block goes round `addresses` places of its own in global memory."""
    dtype = "f32" if path == "L0C->GM" else "f16"
    kernel, count = Kernel("AIV" if "UB" in path else "AIC", dtype), size // BYTES[dtype]
    with kernel.repeat(calls) as step:
        offset = kernel.affine(f"(s0 * {addresses} + s1 mod {addresses}) * {count}", kernel.block, step)
        if path == "L0C->GM":
            columns = min(128, count // 16 & -(count // 16))
            rows = count // columns
            source = kernel.fractal("cc", 0, rows, columns, dtype)
            kernel.op("fixpipe {enable_nz2nd}", [source], kernel.tile(0, offset, (rows, columns), columns))
        elif path == "UB->GM":
            kernel.op("store", [kernel.local("ub", 0, (count,), dtype)], kernel.tile(0, offset, (count,)))
        else:
            near = kernel.local("ub" if path == "GM->UB" else "cbuf", 0, (count,), dtype)
            kernel.op("load", [kernel.tile(0, offset, (count,))], near)
        if barrier:
            kernel.barrier({"L0C->GM": "FIX", "UB->GM": "MTE3"}.get(path, "MTE2"))
    return kernel


def one_product(m: int, k: int, n: int) -> Kernel:
    kernel = Kernel("AIC")
    a, b = kernel.fractal("cbuf", 0, m, k, "f16"), kernel.fractal("cbuf", 1 << 18, n, k, "f16")
    kernel.mmad(a, b, kernel.fractal("cc", 0, m, n, "f32"), m, k, n)
    return kernel


def scalar_loop(steps: int) -> Kernel:
    kernel = Kernel("AIV")
    one, bounds = kernel.constant("1.0", "f32"), [kernel.constant(bound) for bound in (0, steps, 1)]
    total = kernel.fold(bounds, one, lambda x: kernel.binary("addf", kernel.binary("mulf", x, one), one))
    kernel.store_element(total, kernel.local("ub", 0, (8,), "f32"), bounds[0])
    return kernel


def round_trip(calls: int, size: int) -> Kernel:
    kernel = Kernel("AIV", "f16", "f16")
    buffer = kernel.local("ub", 0, (size // 2,), "f16")
    with kernel.repeat(calls) as step:
        offset = kernel.affine(f"s0 * {size // 2}", step)
        kernel.op("load", [kernel.tile(0, offset, (size // 2,))], buffer)
        kernel.barrier("MTE2")
        kernel.op("store", [buffer], kernel.tile(1, offset, (size // 2,)))
        kernel.barrier("MTE3")
    return kernel


def cube_loop(steps: int) -> Kernel:
    """Loads, multiplies and stores 128x128 tiles with one buffer for each."""
    kernel = Kernel("AIC", "f16", "f16", "f32")
    a, b = (kernel.fractal("cbuf", address, 128, 128, "f16") for address in (0, 1 << 15))
    c = kernel.fractal("cc", 0, 128, 128, "f32")
    free = ("MTE1", "MTE2", 0), ("FIX", "M", 0), ("M", "MTE1", 0), ("M", "MTE1", 1)
    with kernel.free_slots(*free), kernel.repeat(steps) as step:
        kernel.wait("MTE1", "MTE2")
        kernel.op("nd2nz", [kernel.tile(0, kernel.affine("s0 mod 32 * 128", step), (128, 128), 4096)], a)
        kernel.op("nd2nz", [kernel.tile(1, kernel.affine("s0 mod 32 * 16384", step), (128, 128), 128)], b)
        kernel.set("MTE2", "MTE1")
        kernel.wait("FIX", "M")
        kernel.mmad(a, b, c, 128, 128, 128, (0, -1, -1, 0, 0, 0, 1))
        kernel.hand_over("M", "FIX")
        kernel.op("fixpipe {enable_nz2nd}", [c], kernel.tile(2, kernel.constant(0), (128, 128), 128))
        kernel.set("FIX", "M")
    return kernel


def handoff(steps: int) -> str:
    """The cube loop, and after it a small add on the vector cores."""
    cube, vector = cube_loop(steps), Kernel("AIV", "f16", "f16", "f32")
    cube.cross_core(Kind.SET, "cube", "FIX", 0)
    vector.cross_core(Kind.WAIT, "vector", "FIX", 0)
    far, near = vector.tile(2, vector.constant(0), (256,)), vector.local("ub", 0, (256,), "f32")
    vector.op("load", [far], near)
    vector.hand_over("MTE2", "V")
    vector.op("vadd", [near, near], near)
    vector.hand_over("V", "MTE3")
    vector.op("store", [near], far)
    return cube.text(mixed=True) + vector.text(mixed=True)


def column_product(columns: int) -> Kernel:
    kernel = Kernel("AIV", "f32", "f32")
    offset = kernel.affine(f"s0 * {columns}", kernel.block)
    tile, product = kernel.local("ub", 0, (16, columns), "f32"), kernel.local("ub", 1 << 17, (1, columns), "f32")
    kernel.op("load", [kernel.tile(0, offset, (16, columns), 2048)], tile)
    kernel.hand_over("MTE2", "V")
    kernel.op("vreduce <prod>", [tile], product, "reduce_dims = [0]")
    kernel.hand_over("V", "MTE3")
    kernel.op("store", [product], kernel.tile(1, offset, (1, columns), 2048))
    return kernel


def tiled_read(
    space: str, rows: int, pitch: int, tile: tuple[int, int], *, slices: int = 1, passes: int = 1, sharing: str = ""
) -> Kernel:
    """Each block reads `rows` rows of its own. With `sharing` "same" or "staggered", all read the same ones."""
    kernel = Kernel("AIV" if space == "ub" else "AIC", "f16")
    near = kernel.local("ub", 0, tile, "f16") if space == "ub" else kernel.fractal("cbuf", 0, *tile, "f16")
    down, across = rows // tile[0], ceil_div(pitch, tile[1]) // slices
    band = {"": f"s0 * {down} + s1", "same": "s1", "staggered": f"(s0 + s1) mod {down}"}[sharing]
    with (
        kernel.repeat(slices) as part,
        kernel.repeat(passes),
        kernel.repeat(down) as row,
        kernel.repeat(across) as column,
    ):
        place = f"({band}) * {tile[0] * pitch} + (s2 * {across} + s3) * {tile[1]}"
        far = kernel.tile(0, kernel.affine(place, kernel.block, row, part, column), tile, pitch)
        kernel.op("load" if space == "ub" else "nd2nz", [far], near)
    return kernel


def add(tiles: int, tile: int, *, buffers: int = 1, dtype: str = "f16", skew: int = 0, serial: bool = False) -> Kernel:
    """Each block adds `tiles` tiles. A `skew` of 256 bytes takes the inputs out of each other's bank groups."""
    kernel, size = Kernel("AIV", dtype, dtype, dtype), round_up(tile * BYTES[dtype], 512)
    free = [flag for slot in range(buffers) for flag in (("V", "MTE2", slot), ("MTE3", "V", slot))]
    with kernel.free_slots(*free), kernel.repeat(tiles // buffers) as step:
        for slot in range(buffers):
            x, y, z = (
                kernel.local("ub", part * 65536 + slot * size + skew * (part == 1), (tile,), dtype) for part in range(3)
            )
            offset = kernel.affine(f"(s0 * {tiles} + s1 * {buffers} + {slot}) * {tile}", kernel.block, step)
            kernel.wait("V", "MTE2", slot)
            kernel.op("load", [kernel.tile(0, offset, (tile,))], x)
            kernel.op("load", [kernel.tile(1, offset, (tile,))], y)
            kernel.hand_over("MTE2", "V", slot)
            kernel.wait("MTE3", "V", slot)
            kernel.op("vadd", [x, y], z)
            kernel.set("V", "MTE2", slot)
            kernel.hand_over("V", "MTE3", slot)
            kernel.op("store", [z], kernel.tile(2, offset, (tile,)))
            kernel.set("MTE3", "V", slot)
            if serial:
                kernel.hand_over("MTE3", "MTE2")
    return kernel


def matmul(
    tiles: int, size: int, share: tuple[int, int], base: tuple[int, int, int], *, buffers: int, dtype: str = "f16"
) -> Kernel:
    """Each block computes the first `tiles` tiles, row by row, of its `share` of C. `base` is the m, n, k in L1."""
    kernel, (m, n, k) = Kernel("AIC", "f16", "f16", dtype), base
    down, across = ceil_div(size, share[0]), share[1] // n
    c = kernel.fractal("cc", 0, m, n, "f32")
    free = [("MTE1", "MTE2", event) for event in range(2 * buffers)]
    with kernel.free_slots(*free, ("FIX", "M", 0), ("M", "MTE1", 0), ("M", "MTE1", 1)), kernel.repeat(tiles) as tile:
        row = kernel.affine(f"s0 mod {down} * {share[0]} + s1 floordiv {across} * {m}", kernel.block, tile)
        column = kernel.affine(
            f"(s0 floordiv {down} * {share[1]} + s1 mod {across} * {n}) mod {size}", kernel.block, tile
        )
        kernel.wait("FIX", "M")
        with kernel.repeat(size // k // buffers) as step:
            for slot in range(buffers):
                inputs = []
                for side, (first, height) in enumerate(((row, m), (column, n))):
                    inputs.append(kernel.fractal("cbuf", (2 * side + slot) << 17, height, k, "f16"))
                    offset = kernel.affine(f"s0 * {size} + (s1 * {buffers} + {slot}) * {k}", first, step)
                    kernel.wait("MTE1", "MTE2", 2 * slot + side)
                    kernel.op("nd2nz", [kernel.tile(side, offset, (height, k), size)], inputs[side])
                    kernel.set("MTE2", "MTE1", 2 * slot + side)
                kernel.mmad(inputs[0], inputs[1], c, m, k, n, (2 * slot, 2 * slot + 1) * 2 + (slot, 0, 1))
        kernel.hand_over("M", "FIX")
        kernel.op(
            "fixpipe {enable_nz2nd}", [c], kernel.tile(2, kernel.affine(f"s0 * {size} + s1", row, column), (m, n), size)
        )
        kernel.set("FIX", "M")
    return kernel
