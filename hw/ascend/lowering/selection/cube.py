"""Selection for a cube core. Matrices are loaded into L1, multiplied into L0C, and leave through the fixpipe."""

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, NamedTuple

from tiletick.hw.ascend.a2.isa.dma import Load
from tiletick.hw.ascend.a2.isa.fixpipe import Fixpipe
from tiletick.hw.ascend.a2.isa.fractal import SIDE, Nd2Nz
from tiletick.hw.ascend.a2.isa.mmad import BatchMmad, Mmad
from tiletick.hw.ascend.a2.isa.rearrange import VBrc
from tiletick.hw.ascend.chip import CUBE
from tiletick.hw.ascend.lowering.selection.pieces import Piece, load_pieces
from tiletick.hw.ascend.lowering.selection.selector import Selector, has_atomic_store
from tiletick.hw.ascend.lowering.selection.tiles import Shape, per_block
from tiletick.sim.dtypes import F16, F32, I1, I8, I32, DType
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import Binary, Cast
from tiletick.sim.ir.builder import Index
from tiletick.sim.ir.control import ForOp, IfOp, yielded
from tiletick.sim.ir.layout import GLOBAL, row_major
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.sizes import ceil_div
from tiletick.sim.tile.addresses import BlockAccess, BlockAtomic, BlockLoad, BlockStore
from tiletick.sim.tile.value_ops import Broadcast, Dot, Transpose

RELUS = (arith.MaxNumF, arith.MaximumF, arith.MaxSI)
"""With a zero, each of these is a ReLU, which `fixpipe` can do."""


class Matrix(NamedTuple):
    """A tile on the cube core. A transpose or a ReLU is only noted, and done by the instruction that reads it."""

    buffer: Value | None
    """In L1 or L0C. None for a matrix of zeros."""
    transposed: bool = False
    unwritten: Index = 0
    """Whether it is all zeros, and no product has written its buffer in L0C yet."""
    relu: bool = False


def fits_cube(op: BlockLoad | BlockStore | BlockAtomic) -> bool:
    """`nd2nz` takes boxes, and `fixpipe` the top left corner of a matrix."""
    access, tile = op.access, op.results[0] if isinstance(op, BlockLoad) else op.value
    if not access.is_regular or op.pointer.space != GLOBAL or len(op.shape) != len(tile.shape):
        return False
    if len(op.shape) not in (2, 3):
        return False
    if isinstance(op, BlockAtomic) and not has_atomic_store(op.kind, op.pointer):
        return False
    return isinstance(op, BlockLoad) or not (access.steps or any(lower != 0 for lower in access.lower))


def _is_column_major(access: BlockAccess) -> bool:
    return access.strides[-1] != 1 and access.strides[-2] == 1


def _swapped(items: Sequence[Any]) -> tuple[Any, ...]:
    return (*items[:-2], items[-1], items[-2])


def _fractal_shape(shape: Shape, c0: int) -> Shape:
    return (*shape[:-2], ceil_div(shape[-1], c0), ceil_div(shape[-2], SIDE), SIDE, c0)


def _sum_type(dtype: DType) -> DType:
    return F32 if dtype.kind == "float" else I32


class CubeSelector(Selector[Value]):
    core = CUBE

    def __init__(self, body: Region) -> None:
        super().__init__(body)
        self._matrices: dict[Value, Matrix] = {}

    def tile_op(self, op: Op) -> None:
        if not (rule := _RULES.get(type(op))):
            raise self.refuse(f"`{op.name}` on a tile")
        rule(self, op)

    def _is_zero(self, value: Value) -> bool:
        return self._matrices[value].buffer is None if value.shape else self.numbers.get(value) == 0

    def _in_l1(self, name: str, dtype: DType, shape: Shape, **attributes: Any) -> Value:
        return self.allocate(name, dtype, _fractal_shape(shape, per_block(dtype)), "L1", **attributes)

    def _in_l0c(self, value: Value) -> Value:
        name = value.name or f"the product of line {self.site.line}"
        return self.allocate(name, _sum_type(value.dtype), _fractal_shape(value.shape, SIDE), "L0C")

    def _zero(self, buffer: Value) -> None:
        self.create(VBrc, {"src": self.constant(0, buffer.dtype), "dst": buffer})

    def _is_spent(self, buffer: Value, needed: frozenset[Value] = frozenset()) -> bool:
        live = self.lifetimes.after[self.op] | needed
        return all(value not in self._matrices or self._matrices[value].buffer is not buffer for value in live)

    # Ops

    def _broadcast(self, op: Broadcast) -> None:
        if not self._is_zero(op.source):
            raise self.refuse("a constant matrix other than zeros")
        self._matrices[op.result] = Matrix(None)

    def _transpose(self, op: Transpose) -> None:
        order, matrix = tuple(op.permutation), self._matrices[op.source]
        if order != _swapped(range(len(order))):
            raise self.refuse("a transpose of the batch axis")
        self._matrices[op.result] = matrix._replace(transposed=not matrix.transposed)

    def _narrow(self, op: Cast) -> None:
        """The fixpipe narrows to the type of its target."""
        matrix = self._matrices[op.source]
        if matrix.buffer and matrix.buffer.space != "L0C":
            raise self.refuse("a cast of a loaded tile")
        self._matrices[op.result] = matrix

    def _relu(self, op: Binary) -> None:
        product, floor = sorted(op.operands, key=self._is_zero)
        matrix = self._matrices.get(product)
        if not (self._is_zero(floor) and matrix and matrix.buffer and matrix.buffer.space == "L0C"):
            raise self.refuse("a maximum other than the ReLU of a product")
        self._matrices[op.result] = matrix._replace(relu=True)

    def _load_matrix(self, op: BlockLoad) -> None:
        [result], access = op.results, op.access
        if not fits_cube(op) or (op.other and not self._is_zero(op.other)):
            raise self.refuse("a load that is not of strided boxes padded with zeros")
        turned = _is_column_major(access)
        order = _swapped if turned else tuple
        buffer = self._in_l1(self.name_of(result), result.dtype, order(access.shape), **self.hints(result))

        def transfer(piece: Piece) -> None:
            source = self.pointed(access.pointer, piece.offset, order(piece.sizes), order(access.strides))
            corner = list(order(piece.origin)[-2:]) if any(x != 0 for x in piece.origin[-2:]) else None
            target = self._batches(buffer, piece.origin[:-2], piece.sizes[:-2])
            self.create(Nd2Nz, {"src": source, "dst": target, "corner": corner})

        if access.is_panelled:
            self._load_panels(access, buffer)
        else:
            load_pieces(self, access, lambda: self._zero(buffer), transfer)
        self._matrices[result] = Matrix(buffer, turned)

    def _load_panels(self, access: BlockAccess, buffer: Value) -> None:
        """The matrix is fractal already, so a plain transfer takes its panels, each in one burst."""
        (rows, columns), width = access.upper, per_block(buffer.dtype)
        pitch, strip = self.add(access.steps[0].jump, width), ceil_div(access.shape[0], SIDE) * SIDE * width
        whole = self.divide(columns, width)

        def transfer(first: Index, *sizes: Index) -> None:
            start = self.weighted(access.base, [first], [pitch])
            source = self.pointed(access.pointer, start, sizes, [pitch, width, 1])
            target = self.window(buffer, self.multiply(first, strip), sizes, [strip, width, 1])
            self.create(Load, {"src": source, "dst": target})

        self.when(access.is_partial(self), lambda: self._zero(buffer))
        transfer(0, whole, rows, width)
        rest = self.subtract(columns, self.multiply(whole, width))
        self.when(self.compare("ne", rest, 0), lambda: transfer(whole, 1, rows, rest))

    def _batches(self, buffer: Value, first: Sequence[Index], count: Sequence[Index]) -> Value:
        shape = buffer.sizes
        if tuple(count) == shape[:-4]:
            return buffer
        return self.window(buffer, self.multiply(first[0], prod(shape[1:])), [*count, *shape[1:]], row_major(shape))

    def _factor(self, value: Value) -> tuple[Value, bool]:
        """A matrix in L1, and whether it lies transposed there."""
        matrix = self._matrices[value]
        if matrix.buffer and matrix.buffer.space == "L1":
            return matrix.buffer, matrix.transposed
        shape = _swapped(value.shape) if matrix.transposed else value.shape
        buffer = self._in_l1(self.name_of(value), value.dtype, shape)
        if matrix.buffer:
            self._fixpipe(matrix, shape, buffer)
        else:
            self._zero(buffer)
        return buffer, matrix.transposed

    def _dot(self, op: Dot) -> None:
        result, a, b = op.result, op.a, op.b
        if a.dtype.bits > 32:
            raise self.refuse(f"a product of {a.dtype} matrices")
        (left, a_turned), (right, b_turned) = self._factor(a), self._factor(b)
        before = self._matrices[op.accumulator] if op.accumulator else Matrix(None)
        if before.buffer is None:
            home = self.wanted.get(result)
            before = Matrix(home if home and self._is_spent(home) else self._in_l0c(result), unwritten=1)
        elif before.buffer.space != "L0C" or before.transposed or before.relu or not self._is_spent(before.buffer):
            raise self.refuse("a product that starts from a tile which is loaded, changed or still needed")
        assert before.buffer is not None
        hf32 = a.dtype is F32 and op.precision == "hf32"
        attributes = {"a_transpose": a_turned, "b_transpose": b_turned, "enable_HF32": hf32}
        self._mmad(left, right, before.buffer, before.unwritten, (*a.shape[-2:], b.shape[-1]), **attributes)
        self._matrices[result] = Matrix(before.buffer)

    def _mmad(self, a: Value, b: Value, c: Value, overwrites: Index, sizes: Shape, **attributes: Any) -> None:
        operands: dict[str, Index] = {"a": a, "b": b, "init_condition": self.value(overwrites, I1)}
        operands |= {f"real_{axis}": size for axis, size in zip("mkn", sizes)}
        self.create(Mmad if len(c.sizes) == 4 else BatchMmad, {**operands, "c": c}, **attributes)

    def _fixpipe(self, matrix: Matrix, shape: Shape, target: Value) -> Fixpipe:
        product = matrix.buffer
        assert product is not None

        def zero() -> None:
            """L0C has no fill, so after a loop of no iterations a product of zeros does it."""
            dtype = F16 if product.dtype is F32 else I8
            *batch, rows, columns = shape
            depth = per_block(dtype)
            factors = [self._in_l1("zeros", dtype, (*batch, *sizes)) for sizes in ((rows, depth), (depth, columns))]
            for factor in factors:
                self._zero(factor)
            self._mmad(factors[0], factors[1], product, 1, (rows, depth, columns))

        self.when(matrix.unwritten, zero)
        relu = {"pre_relu": "NORMAL_RELU"} if matrix.relu else {}
        return self.create(Fixpipe, {"src": product, "dst": target}, **relu)

    def _store_matrix(self, op: BlockStore | BlockAtomic) -> None:
        access, value = op.access, op.value
        matrix = self._matrices[value]
        if matrix.buffer is None:
            matrix = Matrix(self._in_l0c(value), unwritten=1)
        if not fits_cube(op) or not matrix.buffer or matrix.buffer.space != "L0C" or self.is_used(op):
            raise self.refuse("a store that is not of the top left of a product")
        order = _swapped if matrix.transposed else tuple
        target = self.pointed(access.pointer, access.base, order(access.upper), order(access.strides))
        source = self._batches(matrix.buffer, [0], access.upper[:-2])
        fixpipe = self._fixpipe(matrix._replace(buffer=source), order(access.shape), target)
        if isinstance(op, BlockAtomic):
            fixpipe.atomic_kind = op.kind

    # Sums that control flow passes on

    def _beginning(self, value: Value) -> Value:
        """The sum that was there before the current op, and that the op's regions go on adding to."""
        maker = None if value in self._matrices else self.def_use.makers.get(value)
        if isinstance(maker, Dot) and maker.accumulator:
            return self._beginning(maker.accumulator)
        if isinstance(maker, ForOp):
            return self._beginning(maker.initial[maker.results.index(value)])
        if isinstance(maker, IfOp):
            return self._beginning(yielded(maker.then_block)[maker.results.index(value)])
        return value

    def home(self, tile: Value, candidates: Sequence[Value], taken: Sequence[Value]) -> Value:
        for value in map(self._beginning, candidates):
            buffer = self._matrices.get(value, Matrix(None)).buffer
            if (
                buffer
                and buffer.space == "L0C"
                and buffer not in taken
                and self._is_spent(buffer, self.needed_inside())
            ):
                return buffer
        return self._in_l0c(tile if tile.name or not candidates else candidates[0])

    def deliver(self, tiles: Sequence[Value], homes: Sequence[Value]) -> list[list[Value]]:
        flags = []
        for value, home in zip(tiles, homes):
            matrix = self._matrices[value]
            if matrix.buffer and (matrix.buffer is not home or matrix.transposed or matrix.relu):
                raise self.refuse("a tile, other than a running sum of products, that a loop or branch passes on")
            flags.append([self.value(matrix.unwritten if matrix.buffer else 1, I1)])
        return flags

    def receive(self, tile: Value, home: Value) -> list[Value]:
        unwritten = Value(I1)
        self._matrices[tile] = Matrix(home, unwritten=0 if self._surely_written(tile) else unwritten)
        return [unwritten]

    def _surely_written(self, tile: Value) -> bool:
        """Whether it is the result of a loop that is known to run, and whose every iteration writes it."""
        if not (loop := self.def_use.maker(tile, ForOp)):
            return False
        lower, upper = self.known(loop.lower), self.known(loop.upper)
        runs = isinstance(lower, int) and isinstance(upper, int) and lower < upper
        last = self._matrices[loop.carried[loop.results.index(tile)].next]
        return runs and last == Matrix(last.buffer or tile)


_RULES: dict[type[Op], Callable[[CubeSelector, Any], None]] = {
    Broadcast: CubeSelector._broadcast,
    Transpose: CubeSelector._transpose,
    arith.TruncF: CubeSelector._narrow,
    **dict.fromkeys(RELUS, CubeSelector._relu),
    Dot: CubeSelector._dot,
    BlockLoad: CubeSelector._load_matrix,
    BlockStore: CubeSelector._store_matrix,
    BlockAtomic: CubeSelector._store_matrix,
}
