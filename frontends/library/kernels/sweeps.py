"""The two loops that most ops share: one over tiles of elements, and one over tiles of whole rows."""

from tiletick.frontends.library.kernels import jit, tl
from tiletick.frontends.library.kernels.addressing import along, corner, read, write


@jit
def _fetch(x, start, block, widen=True):
    if x is None:
        return None
    return _widened(read(x, start, block)) if widen else read(x, start, block)


@jit
def _widened(tile):
    return tile.to(tl.float32) if tile.dtype.is_floating() else tile


@jit
def _deliver(outputs, start, block, results):
    for out, result in zip(outputs, results if isinstance(results, tuple) else (results,)):
        if out is not None:
            write(out, start, block, result)


@jit
def map_tiles(sweeps, all_tiles, tiles):
    """Each sweep's outputs are its formula of its inputs. Of `all_tiles`, the share `tiles` is done."""
    first = tl.program_id(0)
    for sweep in sweeps:
        own = tiles if len(sweeps) == 1 else tl.cdiv(tiles.to(tl.int64) * sweep.tiles, all_tiles).to(tl.int32)
        for number in range(first, own, tl.num_programs(0)):
            start = corner(number, sweep.shape, sweep.block)
            inputs = [_fetch(x, start, sweep.block, sweep.widen) for x in sweep.inputs]
            _deliver(sweep.outputs, start, sweep.block, sweep.formula(*inputs, *sweep.parameters))
        # The next sweep begins with the programs that this one left idle.
        first = (first + tl.num_programs(0) - sweep.tiles % tl.num_programs(0)) % tl.num_programs(0)


@jit
def _reduce(kind, x):
    """A lone row's total is a scalar."""
    reduction = tl.sum if kind == "sum" else tl.max
    if x.numel == x.shape[-1]:
        return reduction(tl.ravel(x), 0)
    return reduction(x, len(x.shape) - 1, keep_dims=True)


@jit
def map_rows(sweep, reductions, tiles):
    """The formula takes the totals so far. It gives what to reduce next and, once it has them all, the outputs."""
    block = sweep.block
    # What every row shares, such as a norm's weights, is loaded once.
    kept = [None if x is None or any(x.strides[:-1]) else read(x, [0 for _ in block], block) for x in sweep.inputs]
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        start = corner(number, sweep.shape, block)
        inputs = [_fetch(x, start, block) if tile is None else _widened(tile) for x, tile in zip(sweep.inputs, kept)]
        totals = ()
        for kind in reductions:
            totals = (*totals, _reduce(kind, sweep.formula(totals, *inputs, *sweep.parameters)))
        _deliver(sweep.outputs, start, block, sweep.formula(totals, *inputs, *sweep.parameters))


@jit
def _piece(sweep, totals, start):
    return sweep.formula(totals, *[_fetch(x, start, sweep.block) for x in sweep.inputs], *sweep.parameters)


@jit
def _reduce_piece(kind, sweep, totals, start):
    terms, length = _piece(sweep, totals, start), sweep.shape[-1]
    if length % sweep.block[-1]:
        inside = along(len(sweep.block) - 1, sweep.block).to(tl.float32) < length - start[-1]
        terms = tl.where(inside, terms, 0 if kind == "sum" else float("-inf"))
    return _reduce(kind, terms)


@jit
def map_long_rows(sweep, reductions, tiles):
    """As `map_rows`, for rows that do not fit on chip: each reduction reads the row again."""
    length, step = sweep.shape[-1], sweep.block[-1]
    for number in range(tl.program_id(0), tiles, tl.num_programs(0)):
        row = corner(number, sweep.shape[:-1], sweep.block[:-1])
        totals = ()
        for kind in reductions:
            total = _reduce_piece(kind, sweep, totals, (*row, 0))
            for column in range(step, length, step):
                part = _reduce_piece(kind, sweep, totals, (*row, column))
                total = total + part if kind == "sum" else tl.maximum(total, part)
            totals = (*totals, total)
        whole = [out if out is not None and out.strides[-1] else None for out in sweep.outputs]
        single = [out if out is not None and not out.strides[-1] else None for out in sweep.outputs]
        _deliver(single, (*row, 0), sweep.block, _piece(sweep, totals, (*row, 0)))
        for column in range(0, length, step):
            _deliver(whole, (*row, column), sweep.block, _piece(sweep, totals, (*row, column)))
