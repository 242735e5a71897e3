"""Small tile programs, for the machines that take no hand-written streams."""

from timing.probe import QUICK, Probe

from tiletick import kit


def run_tiles(program, target, figures, grid=1, **options):
    """`program` is a function that writes to a TileBuilder. `options` are those of the launch."""
    b = kit.TileBuilder("probe")
    program(b)
    return Probe(kit.simulate(b.finish(), grid=grid, target=target, figures=figures, options=options, **QUICK))


def mapped(function, size, dtype=kit.F32):
    """Each block loads a row of its own, and stores `function(b, row)`."""

    def program(b):
        x, lanes = b.pointer("x", dtype), b.program_id() * size + b.arange(size)
        result = function(b, b.load(x, lanes))
        b.store(b.pointer("out", result.dtype), lanes if result.shape else b.program_id(), result)

    return program


def copied(size):
    return mapped(lambda b, row: row, size)


def added(size, dtype=kit.F32):
    return mapped(lambda b, row: row + row, size, dtype)


def square_root(size):
    return mapped(lambda b, row: b.math("sqrt", row), size)


def summed(size):
    return mapped(lambda b, row: b.reduce(row, "sum"), size)


def grid_of(b, rows, columns):
    return b.arange(rows)[:, None] * columns + b.arange(columns)[None, :]


def product(m, k, n, dtype=kit.F16):
    def program(b):
        x, y = b.pointer("x", dtype), b.pointer("y", dtype)
        result = b.dot(b.load(x, grid_of(b, m, k)), b.load(y, grid_of(b, k, n)))
        b.store(b.pointer("out", result.dtype), grid_of(b, m, n), result)

    return program


def shared_operand(size=4096):
    """Every block adds the same tile to one of its own."""

    def program(b):
        lanes = b.program_id() * size + b.arange(size)
        total = b.load(b.pointer("x", kit.F32), lanes) + b.load(b.pointer("table", kit.F32), b.arange(size))
        b.store(b.pointer("out", kit.F32), lanes, total)

    return program


def window(b):
    """Copies 64 x 128 elements out of a wider matrix."""
    at = b.arange(64)[:, None] * 1024 + b.arange(128)[None, :]
    b.store(b.pointer("out", kit.F16), at, b.load(b.pointer("x", kit.F16), at))
