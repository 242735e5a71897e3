"""What index tiles and masks hold, as formulas in the indices of their lanes.

The formulas are in 64 bits, and so assume that 32-bit index arithmetic on tiles does not overflow.
"""

from collections.abc import Mapping
from math import gcd
from typing import NamedTuple

from tiletick.sim.dtypes import I1, I32, I64
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import Binary, CmpI
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.control import ForOp
from tiletick.sim.ir.layout import row_major
from tiletick.sim.ir.positions import SubIndex
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import TileType, Value
from tiletick.sim.tile.program_ops import NumPrograms, ProgramId
from tiletick.sim.tile.value_ops import Arange, Broadcast, ExtractSlice, Flip, Reshape, Transpose

_DEEPEST = 12
"""How far back the facts about a scalar are traced."""
_FOLLOWED = (arith.AddI, arith.SubI, arith.MulI, arith.ShLI, arith.DivSI, arith.RemSI, arith.ShRSI, arith.AndI)
_KEEP_COMMON_FACTORS = (arith.AddI, arith.SubI, arith.MinSI, arith.MaxSI, arith.RemSI, arith.ExtSI)
_KEEP_SIGN = (arith.AddI, arith.MulI, arith.DivSI, arith.MinSI, arith.MaxSI, arith.ExtSI)


class Lane(NamedTuple):
    """`(start + i[axis]) / divisor`, truncated. By default just the index."""

    axis: int
    start: Index = 0
    divisor: Index = 1


class Form(NamedTuple):
    """`base` plus each term times its factor. A term that is a tile is one that nothing is known about."""

    base: Index
    terms: Mapping[Lane | Value, Index]


class Bound(NamedTuple):
    """`i[axis] < limit` if it is an upper bound, else `i[axis] >= limit`."""

    axis: int
    limit: Index
    is_upper: bool


Clauses = tuple[Bound | Value, ...]
"""A mask, as a conjunction of bounds, scalar conditions and unknown tiles."""


def squeezed(shape: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


class Forms:
    """Is shown each op in order. The scalars that formulas need go into `code`, right after their op."""

    def __init__(self, code: OpBuilder) -> None:
        self._code = code
        self._forms: dict[Value, Form] = {}
        self._clauses: dict[Value, Clauses] = {}
        self._makers: dict[Value, Op] = {}
        """A loop counts as the maker of its index."""

    def form(self, value: Value) -> Form:
        if value.shape:
            return self._forms.get(value) or Form(0, {value: 1})
        return Form(self.index(value), {})

    def index(self, scalar: Value) -> Index:
        known = self._code.known(scalar)
        if isinstance(known, int) or scalar.dtype is I64:
            return known
        return self._code.emit(arith.ExtSI if scalar.dtype.kind == "int" else arith.IndexCastUI, [scalar], I64)

    def clauses(self, mask: Value) -> Clauses:
        return self._clauses.get(mask, (mask,))

    def note_loop(self, op: ForOp) -> None:
        self._makers[op.index] = op

    def note(self, op: Op) -> None:
        if len(op.results) != 1 or op.regions or not op.results[0].shape:
            return
        result = op.results[0]
        if result.dtype is I1:
            if (clauses := self._mask(op)) is not None:
                self._clauses[result] = clauses
        elif result.dtype in (I32, I64) and all(x.dtype in (I32, I64) for x in op.operands):
            form = self._integer(op)
            if form and not _overflows(form, result):
                self._forms[result] = form

    def _integer(self, op: Op) -> Form | None:
        if isinstance(op, Arange):
            return Form(op.start, {Lane(0): 1} if op.result.shape[0] > 1 else {})
        if isinstance(op, (Broadcast, arith.ExtSI, arith.TruncI, arith.IndexCast)):
            return self.form(op.source)
        if isinstance(op, (Reshape, Transpose)):
            return self._rearranged(op)
        if isinstance(op, (Flip, ExtractSlice)):
            return self._sliced(op)
        return self._arithmetic(op) if isinstance(op, _FOLLOWED) else None

    def _arithmetic(self, op: Binary) -> Form | None:
        kind, a, b = type(op), self.form(op.lhs), self.form(op.rhs)
        if kind in (arith.AddI, arith.SubI):
            return self._sum(a, b, 1 if kind is arith.AddI else -1)
        if op.commutative and b.terms:
            a, b = b, a
        if b.terms:
            return None
        if kind is arith.MulI:
            return self._sum(Form(0, {}), a, b.base)
        if op.divides:
            divisor, floor = b.base, False
        elif not isinstance(b.base, int) or b.base < 0:
            return None
        elif kind is arith.AndI:
            divisor, floor = b.base + 1, True
        elif b.base > 30:
            return None
        elif kind is arith.ShLI:
            return self._sum(Form(0, {}), a, 1 << b.base)
        else:
            divisor, floor = 1 << b.base, True
        quotient = self._quotient(a, divisor, op.result.shape, floor=floor)
        if quotient is None or kind in (arith.DivSI, arith.ShRSI):
            return quotient
        return self._sum(a, quotient, self._code.subtract(0, divisor))

    def _sum(self, a: Form, b: Form, factor: Index) -> Form:
        """a + factor * b"""
        code = self._code

        def plus(x: Index, y: Index) -> Index:
            return code.subtract(x, y) if factor == -1 else code.add(x, code.multiply(y, factor))

        terms = {**a.terms, **{term: plus(a.terms.get(term, 0), weight) for term, weight in b.terms.items()}}
        return Form(plus(a.base, b.base), {term: weight for term, weight in terms.items() if weight != 0})

    def _quotient(self, form: Form, divisor: Index, shape: tuple[int, ...], *, floor: bool) -> Form | None:
        code = self._code
        if len(form.terms) != 1 or divisor == 0:
            return None
        [(lane, weight)] = form.terms.items()
        if not isinstance(lane, Lane) or weight != 1:
            return None
        whole = isinstance(divisor, int) and divisor > 0 and self._multiple(form.base) % divisor == 0
        if floor and not (whole and isinstance(divisor, int) and divisor.bit_count() == 1):
            return None
        from_zero = lane.start == 0 and isinstance(lane.divisor, int) and lane.divisor > 0
        if isinstance(divisor, int) and whole and from_zero and (floor or self._never_negative(form.base)):
            assert isinstance(lane.divisor, int)
            return Form(code.floor_divide(form.base, divisor), _digit(lane.axis, lane.divisor * divisor, shape))
        if floor:
            return None
        if lane == Lane(lane.axis):
            return Form(0, {Lane(lane.axis, form.base, divisor): 1})
        if form.base == 0:  # a quotient of a quotient
            return Form(0, {lane._replace(divisor=code.multiply(lane.divisor, divisor)): 1})
        return None

    def _rearranged(self, op: Reshape | Transpose) -> Form | None:
        form, source, target = self.form(op.source), op.source.shape, op.results[0].shape
        if op.source not in self._forms:
            return None
        if (axes := _axis_map(op)) is not None:
            moved = {
                term._replace(axis=axes[term.axis]) if isinstance(term, Lane) else self._moved(term, op, axes): weight
                for term, weight in form.terms.items()
            }
            return Form(form.base, moved)
        result = Form(form.base, {})
        for term, weight in form.terms.items():
            if not isinstance(term, Lane) or (digits := _regrouped(term, source, target)) is None:
                return None
            for digit, place in digits:
                result = self._sum(result, Form(0, digit), self._code.multiply(weight, place))
        return result

    def _moved(self, tile: Value, op: Reshape | Transpose, axes: Mapping[int, int]) -> Value:
        """An unknown tile inside the op's operand, rearranged as that is."""
        shape = [1] * len(op.results[0].shape)
        for old, new in axes.items():
            shape[new] = tile.shape[old]
        moved = self._code.emit(type(op), [tile], TileType(tile.dtype, tuple(shape)), **op.attributes)
        moved.name = tile.name
        return moved

    def _sliced(self, op: Flip | ExtractSlice) -> Form | None:
        form, shape, code = self.form(op.source), op.results[0].shape, self._code
        starts: list[Index]
        if isinstance(op, Flip):
            starts, steps = [0] * len(shape), [1] * len(shape)
            starts[op.axis], steps[op.axis] = shape[op.axis] - 1, -1
        else:
            starts, steps = list(map(self.index, op.offsets)), list(op.steps)
        base, terms = form.base, {}
        for term, weight in form.terms.items():
            if not isinstance(term, Lane) or term != Lane(term.axis):
                return None
            base = code.add(base, code.multiply(starts[term.axis], weight))
            if shape[term.axis] > 1:
                terms[term] = code.multiply(weight, steps[term.axis])
        return Form(base, dict(terms.items()))

    def _mask(self, op: Op) -> Clauses | None:
        if isinstance(op, Broadcast):
            return self.clauses(op.source)
        if isinstance(op, arith.AndI):
            return self.clauses(op.lhs) + self.clauses(op.rhs)
        if isinstance(op, CmpI) and op.lhs.dtype in (I32, I64):
            return self._comparison(op)
        if isinstance(op, (Reshape, Transpose)) and op.source in self._clauses and (axes := _axis_map(op)):
            return tuple(
                clause._replace(axis=axes[clause.axis])
                if isinstance(clause, Bound)
                else self._moved(clause, op, axes)
                if clause.shape
                else clause
                for clause in self._clauses[op.source]
            )
        return None

    def _comparison(self, op: CmpI) -> Clauses | None:
        predicate, code = op.predicate, self._code
        a, b = map(self.form, (op.rhs, op.lhs) if predicate in ("sgt", "sge") else (op.lhs, op.rhs))
        if predicate not in ("slt", "sle", "sgt", "sge", "eq"):
            return None
        if not a.terms and not b.terms:
            strict = predicate in ("slt", "sgt")
            holds = code.compare("eq" if predicate == "eq" else "slt" if strict else "sle", a.base, b.base)
            return (code.value(holds, I1),)
        terms = self._sum(a._replace(base=0), b._replace(base=0), -1).terms
        if len(terms) != 1:
            return None
        [(lane, weight)] = terms.items()
        if not isinstance(lane, Lane) or lane != Lane(lane.axis) or not isinstance(weight, int):
            return None
        room = code.subtract(b.base, a.base)

        def below(factor: int, limit: Index) -> Bound:
            """factor * i < limit"""
            if factor > 0:
                return Bound(lane.axis, code.floor_divide(code.add(limit, factor - 1), factor), True)
            return Bound(lane.axis, code.floor_divide(code.subtract(-factor, limit), -factor), False)

        if predicate == "eq":
            return below(weight, code.add(room, 1)), below(-weight, code.subtract(1, room))
        return (below(weight, room if predicate in ("slt", "sgt") else code.add(room, 1)),)

    def learn(self, ops: list[Op]) -> None:
        """Scalar ops, for what they say about divisibility and signs."""
        self._makers.update((op.results[0], op) for op in ops if len(op.results) == 1 and not op.regions)

    def _maker(self, value: Value) -> Op | None:
        if value not in self._makers:
            self.learn(self._code.ops)
        return self._makers.get(value)

    def _multiple(self, index: Index, depth: int = _DEEPEST) -> int:
        """A number that divides it."""
        index = self._code.known(index) if isinstance(index, Value) else index
        if isinstance(index, int):
            return abs(index)
        op = self._maker(index) if depth else None
        if isinstance(op, ForOp):
            return gcd(self._multiple(op.lower, depth - 1), self._multiple(op.step, depth - 1))
        if isinstance(op, _KEEP_COMMON_FACTORS):
            return gcd(*(self._multiple(operand, depth - 1) for operand in op.operands))
        if isinstance(op, arith.MulI):
            return self._multiple(op.lhs, depth - 1) * self._multiple(op.rhs, depth - 1)
        return 1

    def _never_negative(self, index: Index, depth: int = _DEEPEST) -> bool:
        index = self._code.known(index) if isinstance(index, Value) else index
        if isinstance(index, int):
            return index >= 0
        op = self._maker(index) if depth else None
        if isinstance(op, ForOp):
            return self._never_negative(op.lower, depth - 1)
        if isinstance(op, (arith.RemSI, arith.ShRSI)):
            return self._never_negative(op.lhs, depth - 1)
        if isinstance(op, _KEEP_SIGN):
            return all(self._never_negative(operand, depth - 1) for operand in op.operands)
        return isinstance(op, (ProgramId, NumPrograms, SubIndex))


def _overflows(form: Form, value: Value) -> bool:
    """Factors this large are hashing, which relies on the wrap-around."""
    limit = (1 << value.dtype.bits - 1) // max(value.shape)
    return any(isinstance(weight, int) and abs(weight) >= limit for weight in form.terms.values())


def _digit(axis: int, divisor: int, shape: tuple[int, ...]) -> dict[Lane | Value, Index]:
    return {Lane(axis, 0, divisor): 1} if divisor < shape[axis] else {}


def _axis_map(op: Reshape | Transpose) -> dict[int, int] | None:
    """Where each axis of more than one lane goes, if it stays whole."""
    source, target = op.source.shape, op.results[0].shape
    if isinstance(op, Transpose):
        return {old: new for new, old in enumerate(op.permutation)}
    if squeezed(source) != squeezed(target):
        return None
    return dict(zip(*([axis for axis, size in enumerate(shape) if size != 1] for shape in (source, target))))


def _regrouped(
    lane: Lane, source: tuple[int, ...], target: tuple[int, ...]
) -> list[tuple[dict[Lane | Value, Index], int]] | None:
    """A lane's index after a reshape. Both are digits of the flat index, so it is a sum of those that overlap it."""
    if lane.start != 0 or not isinstance(lane.divisor, int) or lane.divisor < 1 or source[lane.axis] % lane.divisor:
        return None
    unit = row_major(source)[lane.axis]
    first, last = unit * lane.divisor, unit * source[lane.axis]
    parts = []
    for axis, place in enumerate(row_major(target)):
        low, high = max(first, place), min(last, place * target[axis])
        if low < high:
            if low % first or low % place or high % low or last % high or place * target[axis] % high:
                return None
            parts.append((_digit(axis, low // place, target), low // first))
            parts.append((_digit(axis, high // place, target), -(high // first)))
    return parts
