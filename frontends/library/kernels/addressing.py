"""Finding a tile in an `Operand`. `start` has an index for each axis, and `block` a size for each of the last few."""

from tiletick.frontends.library.kernels import jit, tl


@jit
def corner(number, shape, block):
    """Where a tile starts, if tiles are numbered in row-major order."""
    start = ()
    for size, step in reversed(tuple(zip(shape, block))):
        if size > step:
            start = (number % tl.cdiv(size, step) * step, *start)
            number //= tl.cdiv(size, step)
        else:
            start = (0, *start)
    return start


@jit
def offset(x, start):
    total = tl.zeros((), tl.int64)
    for index, stride in zip(start, x.strides):
        total += tl.cast(index, tl.int64) * stride
    if x.lookup is None:
        return total
    if x.lookup.pointer is None:
        return total + offset(x.lookup, start) % x.entries * x.pitch
    return total + tl.load(x.lookup.pointer + offset(x.lookup, start)).to(tl.int64) * x.pitch


@jit
def along(axis, block):
    return tl.reshape(tl.arange(0, block[axis]), [size if each == axis else 1 for each, size in enumerate(block)])


@jit
def lanes(x, start, block):
    """Each lane's offset from the start, and a mask if a tile can overhang. A broadcast axis has one lane."""
    offsets, mask = tl.zeros([1 for _ in block], tl.int32), None
    for axis, (first, size, stride) in enumerate(tuple(zip(start, x.shape, x.strides))[-len(block) :]):
        if block[axis] > 1 and stride != 0:
            index = along(axis, block)
            offsets += index * stride
            if size % block[axis]:
                mask = index < size - first if mask is None else mask & (index < size - first)
    return offsets, mask


@jit
def window(x, start, block):
    """Pointers and a mask."""
    offsets, mask = lanes(x, start, block)
    return x.pointer + offset(x, start) + offsets, mask


@jit
def swapped(items):
    return (*items[:-2], items[-1], items[-2])


@jit
def read(x, start, block, other=0):
    if x.pointer is None:
        return (offset(x, start).to(tl.int32) + lanes(x, start, block)[0]).to(tl.float32)
    if x.turned:
        plain = x._replace(shape=swapped(x.shape), strides=swapped(x.strides), turned=False)
        return tl.permute(read(plain, swapped(start), swapped(block), other), swapped(_axes(block)))
    pointers, mask = window(x, start, block)
    return tl.load(pointers, mask, None if mask is None else other)


@jit
def write(x, start, block, value):
    if x.turned:
        plain = x._replace(shape=swapped(x.shape), strides=swapped(x.strides), turned=False)
        value = tl.broadcast_to(tl.cast(value, x.pointer.dtype.element_ty), block)
        write(plain, swapped(start), swapped(block), tl.permute(value, swapped(_axes(block))))
    else:
        pointers, mask = window(x, start, block)
        tl.store(pointers, value, mask)


@jit
def _axes(block):
    return [axis for axis, _ in enumerate(block)]
