"""Selection for a cube core. Matrices are loaded into L1, multiplied into L0C, and leave through the fixpipe."""

from collections.abc import Sequence
from math import prod
from typing import Any, NamedTuple

from tiletick.hw.ascend.a2.isa.chip import CUBE
from tiletick.hw.ascend.a2.isa.fractal import SIDE
from tiletick.hw.ascend.lowering.selection.pieces import Piece, load_pieces
from tiletick.hw.ascend.lowering.selection.selector import Selector, has_atomic_store
from tiletick.hw.ascend.lowering.selection.tiles import Shape, per_block
from tiletick.sim.dtypes import F16, F32, I1, I8, I32, DType
from tiletick.sim.ir.layout import GLOBAL, row_major
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.sizes import ceil_div
from tiletick.sim.tile.addresses import BlockAccess, Index


class Matrix(NamedTuple):
    """A tile on the cube core. What is to be done to it on its way out waits here."""

    buffer: Value | None
    """In L1 or L0C. None for a matrix of zeros."""
    transposed: bool = False
    unwritten: Index = 0
    """Whether it still stands for zeros that no product has put in L0C."""
    relu: bool = False


def fits_cube(op: Op, access: BlockAccess) -> bool:
    """`nd2nz` takes boxes, and `fixpipe` the top left corner of a matrix."""
    if not access.is_regular or access.pointer.space != GLOBAL or len(access.shape) != len(_shape_of(op)):
        return False
    if len(access.shape) not in (2, 3):
        return False
    if op.name.endswith("atomic") and not has_atomic_store(op.attributes["kind"], access.pointer):
        return False
    return op.name.endswith("load") or not (access.steps or any(lower != 0 for lower in access.lower))


def _shape_of(op: Op) -> Shape:
    return (op.results or op.group("value"))[0].shape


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
        if not (rule := getattr(self, f"_on_{op.name}", None)):
            raise self.refuse(f"`{op.name}` on a tile")
        rule(op)

    def _is_zero(self, value: Value) -> bool:
        return self._matrices[value].buffer is None if value.shape else self.numbers.get(value) == 0

    def _in_l1(self, name: str, dtype: DType, shape: Shape, **attributes: Any) -> Value:
        return self.allocate(name, dtype, _fractal_shape(shape, per_block(dtype)), "L1", **attributes)

    def _in_l0c(self, value: Value) -> Value:
        name = value.name or f"the product of line {self.site.line}"
        return self.allocate(name, _sum_type(value.dtype), _fractal_shape(value.shape, SIDE), "L0C")

    def _fill(self, buffer: Value) -> None:
        self.create("vbrc", {"src": self.constant(0, buffer.dtype), "dst": buffer})

    def _is_spent(self, buffer: Value, needed: frozenset[Value] = frozenset()) -> bool:
        live = self.lifetimes.after[self.op] | needed
        return all(value not in self._matrices or self._matrices[value].buffer is not buffer for value in live)

    # Ops

    def _on_broadcast(self, op: Op) -> None:
        if not self._is_zero(op.operands[0]):
            raise self.refuse("a constant matrix other than zeros")
        self._matrices[op.results[0]] = Matrix(None)

    def _on_transpose(self, op: Op) -> None:
        order, matrix = tuple(op.attributes["permutation"]), self._matrices[op.operands[0]]
        if order != _swapped(range(len(order))):
            raise self.refuse("a transpose of the batch axis")
        self._matrices[op.results[0]] = matrix._replace(transposed=not matrix.transposed)

    def _on_truncf(self, op: Op) -> None:
        """The fixpipe narrows to the type of its target."""
        matrix = self._matrices[op.operands[0]]
        if matrix.buffer and matrix.buffer.space != "L0C":
            raise self.refuse("a cast of a loaded tile")
        self._matrices[op.results[0]] = matrix

    def _on_maxnumf(self, op: Op) -> None:
        product, floor = sorted(op.operands, key=self._is_zero)
        matrix = self._matrices.get(product)
        if not (self._is_zero(floor) and matrix and matrix.buffer and matrix.buffer.space == "L0C"):
            raise self.refuse("a maximum other than the ReLU of a product")
        self._matrices[op.results[0]] = matrix._replace(relu=True)

    _on_maximumf = _on_maxsi = _on_maxnumf

    def _on_block_load(self, op: Op) -> None:
        [result], access = op.results, BlockAccess.of(op)
        if not fits_cube(op, access) or not all(map(self._is_zero, op.group("other"))):
            raise self.refuse("a load that is not of strided boxes padded with zeros")
        turned = _is_column_major(access)
        order = _swapped if turned else tuple
        buffer = self._in_l1(self.name_of(result), result.dtype, order(access.shape), **self.hints(result))

        def transfer(piece: Piece) -> None:
            source = self.pointed(access.pointer, piece.offset, order(piece.sizes), order(access.strides))
            corner = list(order(piece.origin)[-2:]) if any(x != 0 for x in piece.origin[-2:]) else None
            target = self._batches(buffer, piece.origin[:-2], piece.sizes[:-2])
            self.create("nd2nz", {"src": source, "dst": target, "corner": corner})

        if access.is_panelled:
            self._load_panels(access, buffer)
        else:
            load_pieces(self, access, lambda: self._fill(buffer), transfer)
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
            self.create("load", {"src": source, "dst": target})

        self.when(access.is_partial(self), lambda: self._fill(buffer))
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
            self._fill(buffer)
        return buffer, matrix.transposed

    def _on_dot(self, op: Op) -> None:
        [result], (a, b, *start) = op.results, op.operands
        if a.dtype.bits > 32:
            raise self.refuse(f"a product of {a.dtype} matrices")
        (left, a_turned), (right, b_turned) = self._factor(a), self._factor(b)
        before = self._matrices[start[0]] if start else Matrix(None)
        if before.buffer is None:
            home = self.wanted.get(result)
            before = Matrix(home if home and self._is_spent(home) else self._in_l0c(result), unwritten=1)
        elif before.buffer.space != "L0C" or before.transposed or before.relu or not self._is_spent(before.buffer):
            raise self.refuse("a product that starts from a tile which is loaded, changed or still needed")
        assert before.buffer is not None
        hf32 = a.dtype is F32 and op.attributes.get("precision") == "hf32"
        attributes = {"a_transpose": a_turned, "b_transpose": b_turned, "enable_HF32": hf32}
        self._mmad(left, right, before.buffer, before.unwritten, (*a.shape[-2:], b.shape[-1]), **attributes)
        self._matrices[result] = Matrix(before.buffer)

    def _mmad(self, a: Value, b: Value, c: Value, overwrites: Index, sizes: Shape, **attributes: Any) -> None:
        assert isinstance(c.type, BufferType)
        operands: dict[str, Index] = {"a": a, "b": b, "init_condition": self.value(overwrites, I1)}
        operands |= {f"real_{axis}": size for axis, size in zip("mkn", sizes)}
        self.create("mmadL1" if len(c.type.shape) == 4 else "batchMmadL1", {**operands, "c": c}, **attributes)

    def _fixpipe(self, matrix: Matrix, shape: Shape, target: Value) -> None:
        product = matrix.buffer
        assert product is not None

        def zero() -> None:
            """L0C has no fill, so after a loop of no iterations a product of zeros does it."""
            dtype = F16 if product.dtype is F32 else I8
            *batch, rows, columns = shape
            depth = per_block(dtype)
            factors = [self._in_l1("zeros", dtype, (*batch, *sizes)) for sizes in ((rows, depth), (depth, columns))]
            for factor in factors:
                self._fill(factor)
            self._mmad(factors[0], factors[1], product, 1, (rows, depth, columns))

        self.when(matrix.unwritten, zero)
        self.create("fixpipe", {"src": product, "dst": target}, **({"pre_relu": "NORMAL_RELU"} if matrix.relu else {}))

    def _on_block_store(self, op: Op) -> None:
        access = BlockAccess.of(op)
        value = access.data["value"]
        matrix = self._matrices[value]
        if matrix.buffer is None:
            matrix = Matrix(self._in_l0c(value), unwritten=1)
        if not fits_cube(op, access) or not matrix.buffer or matrix.buffer.space != "L0C" or self.is_used(op):
            raise self.refuse("a store that is not of the top left of a product")
        order = _swapped if matrix.transposed else tuple
        target = self.pointed(access.pointer, access.base, order(access.upper), order(access.strides))
        source = self._batches(matrix.buffer, [0], access.upper[:-2])
        self._fixpipe(matrix._replace(buffer=source), order(access.shape), target)
        if op.name == "block_atomic":
            self.ops[-1].attributes = {**self.ops[-1].attributes, "atomic_kind": op.attributes["kind"]}

    _on_block_atomic = _on_block_store

    # Sums that control flow passes on

    def _beginning(self, value: Value) -> Value:
        """The sum that was there before the current op, and that the op's regions go on adding to."""
        maker = self.lifetimes.makers.get(value)
        if value in self._matrices or maker is None:
            return value
        if maker.name == "dot" and maker.operands[2:]:
            return self._beginning(maker.operands[2])
        if maker.name == "for":
            return self._beginning(maker.operands[3 + maker.results.index(value)])
        if maker.name == "if":
            return self._beginning(maker.regions[0].entry.ops[-1].operands[maker.results.index(value)])
        return value

    def home(self, tile: Value, candidates: Sequence[Value], taken: Sequence[Value]) -> Value:
        for value in map(self._beginning, candidates):
            buffer = self._matrices.get(value, Matrix(None)).buffer
            needed = frozenset() if self.op.name == "if" else self.lifetimes.captured[self.op]
            if buffer and buffer.space == "L0C" and buffer not in taken and self._is_spent(buffer, needed):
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
        loop = self.lifetimes.makers.get(tile)
        if not loop or loop.name != "for":
            return False
        lower, upper = map(self.known, loop.operands[:2])
        last = self._matrices[loop.regions[0].entry.ops[-1].operands[loop.results.index(tile)]]
        return (
            isinstance(lower, int) and isinstance(upper, int) and lower < upper and last == Matrix(last.buffer or tile)
        )
