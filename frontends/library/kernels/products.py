"""Matrix products and attention."""

from tiletick.frontends.library.kernels import jit, tl
from tiletick.frontends.library.kernels.addressing import along, corner, offset, read, write
from tiletick.frontends.library.kernels.formulas import nibbles

BAND = 4
"""Tiles that run together lie in a band this many tiles across, so that they share operands in the cache."""
FEW_ROWS = 16
"""Up to here, parting the activations' even and odd columns costs less than interleaving 4-bit weights."""
LOWEST = -1e30


@jit
def _place(number, shape, rows, columns):
    down, across = tl.cdiv(shape[-2], rows), tl.cdiv(shape[-1], columns)
    *batch, i, j = corner(number, (*shape[:-2], down, across), [1 for _ in shape])
    if min(tl.cdiv(shape[-2], rows), tl.cdiv(shape[-1], columns)) > 1:
        i, j = tl.swizzle2d(i, j, down, across, BAND)
    return batch, i * rows, j * columns


@jit
def _read_nz(w, start, rows, depth, width):
    row, column = along(0, (rows, depth)), along(1, (rows, depth))
    panel = tl.cdiv(w.shape[-2], 16) * 16 * width
    first = offset(w, (*start[:-2], 0, 0)) + start[-2] * width + tl.cast(start[-1] // width, tl.int64) * panel
    offsets = row * width + column // width * panel + column % width
    if w.shape[-2] % rows or w.shape[-1] % depth:
        inside = (row < w.shape[-2] - start[-2]) & (column < w.shape[-1] - start[-1])
        return tl.load(w.pointer + first + offsets, inside, 0)
    return tl.load(w.pointer + first + offsets)


@jit
def _scaled(integers, factors):
    groups = tl.reshape(integers.to(tl.float16), (*factors.shape, integers.shape[1] // factors.shape[1]))
    return tl.reshape(groups * factors[:, :, None], integers.shape)


@jit
def _add_quantised(total, a, w, scales, storage, start, columns):
    *outer, k = start
    rows, depth = a.shape
    factors = read(scales, (*outer, k // storage.group), (columns, depth // storage.group))
    if not storage.packed:
        return tl.dot(a, _scaled(read(w, start, (columns, depth)), factors).T, total)
    low, high = nibbles(read(w, (*outer, k // 2), (columns, depth // 2)))
    if rows > FEW_ROWS:
        return tl.dot(a, _scaled(tl.interleave(low, high), factors).T, total)
    even, odd = tl.split(tl.reshape(a, (rows, depth // 2, 2)))
    return tl.dot(odd, _scaled(high, factors).T, tl.dot(even, _scaled(low, factors).T, total))


@jit
def _read_weights(w, storage, start, block):
    if storage.panel:
        return _read_nz(w, start, block.columns, block.depth, storage.panel)
    return read(w, start, (block.columns, block.depth))


@jit
def _zeros(x, block):
    return tl.zeros(block[:2], tl.int32 if x.pointer.dtype.element_ty.is_int() else tl.float32)


@jit
def _finish(out, epilogue, start, block, result):
    """`epilogue` is the scales of the columns and of the rows, and the bias."""
    for factor in epilogue[:2]:
        if factor is not None:
            result = result.to(tl.float32) * read(factor, start, block[:2]).to(tl.float32)
    if epilogue[2] is not None:
        result += read(epilogue[2], start, block[:2]).to(result.dtype)
    write(out, start, block[:2], result)


@jit
def matmul(out, x, w, scales, storage, epilogue, block, precision, tiles, steps):
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        batch, m, n = _place(number, out.shape, block.rows, block.columns)
        total = _zeros(x, block)
        for step in range(steps):
            k = step * block.depth
            a = read(x, (*batch, m, k), (block.rows, block.depth))
            if scales is not None:
                total = _add_quantised(total, a, w, scales, storage, (*batch, n, k), block.columns)
            else:
                total = tl.dot(a, _read_weights(w, storage, (*batch, n, k), block).T, total, input_precision=precision)
        _finish(out, epilogue, (*batch, m, n), block, total)


@jit
def shallow_matmul(out, x, w, storage, epilogue, block, run, precision, tiles, steps):
    """The block has the whole depth, and its weights stay on chip for a `run` of blocks down the rows."""
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        batch, first, n = _place(number, out.shape, run * block.rows, block.columns)
        b = _read_weights(w, storage, (*batch, n, 0), block)
        for m in range(first, tl.minimum(first + steps * block.rows, out.shape[-2]), block.rows):
            a = read(x, (*batch, m, 0), (block.rows, block.depth))
            _finish(out, epilogue, (*batch, m, n), block, tl.dot(a, b.T, _zeros(x, block), input_precision=precision))


@jit
def flash_attention(out, q, k, v, mask, slopes, scale, softcap, rows, keys, tiles, steps):
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        *batch, row = corner(number, out.shape[:-1], (*[1 for _ in out.shape[2:]], rows))
        query = read(q, (*batch, row, 0), (rows, q.shape[-1]))
        peak = tl.full((rows, 1), LOWEST, tl.float32)
        weight = tl.zeros((rows, 1), tl.float32)
        total = tl.zeros((rows, v.shape[-1]), tl.float32)
        for step in range(steps):
            key = step * keys
            scores = tl.dot(query, read(k, (*batch, key, 0), (keys, k.shape[-1])).T) * scale
            if softcap:
                scores = softcap - 2 * softcap / (1 + tl.exp(scores * (2 / softcap)))
            if mask is not None:
                bias = read(mask, (*batch, row, key), (rows, keys), float("-inf")).to(tl.float32)
                scores += bias if slopes is None else bias * read(slopes, (*batch, row, 0), (rows, 1), 1)
            elif k.shape[-2] % keys:
                scores += tl.where(along(1, (rows, keys)).to(tl.float32) < k.shape[-2] - key, 0.0, float("-inf"))
            higher = tl.maximum(peak, tl.max(scores, 1, keep_dims=True))
            powers, fade = tl.exp(scores - higher), tl.exp(peak - higher)
            values = read(v, (*batch, key, 0), (keys, v.shape[-1]))
            total = total * fade + tl.dot(powers.to(values.dtype), values)
            weight = weight * fade + tl.sum(powers, 1, keep_dims=True)
            peak = higher
        write(out, (*batch, row, 0), (rows, v.shape[-1]), total / tl.maximum(weight, 1e-30))
