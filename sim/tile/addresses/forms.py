"""What index tiles and masks hold, as formulas in the indices of their lanes.

The formulas are in 64 bits, and so assume that 32-bit index arithmetic on tiles does not overflow.
"""

from collections.abc import Callable, Mapping
from math import gcd, prod
from typing import NamedTuple

from tiletick.sim.dtypes import I1, I32, I64
from tiletick.sim.ir.builder import Index, OpBuilder
from tiletick.sim.ir.layout import row_major
from tiletick.sim.ir.program import Op
from tiletick.sim.ir.values import TileType, Value

_DEEPEST = 12
"""How far back the facts about a scalar are traced."""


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
        return self._code.emit("extsi" if scalar.dtype.kind == "int" else "index_castui", [scalar], I64)

    def clauses(self, mask: Value) -> Clauses:
        return self._clauses.get(mask, (mask,))

    def note_loop(self, op: Op) -> None:
        self._makers[op.regions[0].entry.arguments[0]] = op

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
        name, shape = op.name, op.results[0].shape
        if name == "arange":
            return Form(op.attributes.get("start", 0), {Lane(0): 1} if shape[0] > 1 else {})
        if name in ("broadcast", "extsi", "trunci", "index_cast"):
            return self.form(op.operands[0])
        if name in ("reshape", "transpose"):
            return self._rearranged(op)
        if name == "flip" or name == "extract_slice":
            return self._sliced(op)
        if name not in ("addi", "subi", "muli", "shli", "divsi", "remsi", "shrsi", "andi"):
            return None
        a, b = map(self.form, op.operands)
        if name in ("addi", "subi"):
            return self._sum(a, b, 1 if name == "addi" else -1)
        if name in ("muli", "andi") and b.terms:
            a, b = b, a
        if b.terms:
            return None
        if name == "muli":
            return self._sum(Form(0, {}), a, b.base)
        if name in ("divsi", "remsi"):
            divisor, floor = b.base, False
        elif not isinstance(b.base, int) or b.base < 0:
            return None
        elif name == "andi":
            divisor, floor = b.base + 1, True
        elif b.base > 30:
            return None
        elif name == "shli":
            return self._sum(Form(0, {}), a, 1 << b.base)
        else:
            divisor, floor = 1 << b.base, True
        quotient = self._quotient(a, divisor, shape, floor=floor)
        if quotient is None or name in ("divsi", "shrsi"):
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

    def _rearranged(self, op: Op) -> Form | None:
        form, source, target = self.form(op.operands[0]), op.operands[0].shape, op.results[0].shape
        if op.operands[0] not in self._forms:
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

    def _moved(self, tile: Value, op: Op, axes: Mapping[int, int]) -> Value:
        """An unknown tile inside the op's operand, rearranged as that is."""
        shape = [1] * len(op.results[0].shape)
        for old, new in axes.items():
            shape[new] = tile.shape[old]
        moved = self._code.emit(op.name, [tile], TileType(tile.dtype, tuple(shape)), **op.attributes)
        moved.name = tile.name
        return moved

    def _sliced(self, op: Op) -> Form | None:
        form, shape, code = self.form(op.operands[0]), op.results[0].shape, self._code
        starts: list[Index]
        if op.name == "flip":
            flipped = [axis == op.attributes["axis"] % len(shape) for axis in range(len(shape))]
            starts, steps = [(n - 1) * flip for n, flip in zip(shape, flipped)], [1 - 2 * flip for flip in flipped]
        else:
            starts, steps = list(map(self.index, op.operands[1:])), op.attributes["steps"]
        base, terms = form.base, {}
        for term, weight in form.terms.items():
            if not isinstance(term, Lane) or term != Lane(term.axis):
                return None
            base = code.add(base, code.multiply(starts[term.axis], weight))
            if shape[term.axis] > 1:
                terms[term] = code.multiply(weight, steps[term.axis])
        return Form(base, dict(terms.items()))

    def _mask(self, op: Op) -> Clauses | None:
        if op.name == "broadcast":
            return self.clauses(op.operands[0])
        if op.name == "andi":
            return self.clauses(op.operands[0]) + self.clauses(op.operands[1])
        if op.name == "cmpi" and op.operands[0].dtype in (I32, I64):
            return self._comparison(op)
        if op.name in ("reshape", "transpose") and op.operands[0] in self._clauses and (axes := _axis_map(op)):
            return tuple(
                clause._replace(axis=axes[clause.axis])
                if isinstance(clause, Bound)
                else self._moved(clause, op, axes)
                if clause.shape
                else clause
                for clause in self._clauses[op.operands[0]]
            )
        return None

    def _comparison(self, op: Op) -> Clauses | None:
        predicate, code = op.attributes["predicate"], self._code
        a, b = map(self.form, op.operands[::-1] if predicate in ("sgt", "sge") else op.operands)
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
        op = self._maker(index)
        combine: Callable[[list[int]], int] | None = None
        if op and depth:
            if op.name in ("addi", "subi", "minsi", "maxsi", "remsi", "extsi", "for"):
                combine = lambda factors: gcd(*factors)  # noqa: E731
            elif op.name == "muli":
                combine = prod
        if not op or not combine:
            return 1
        return combine([self._multiple(x, depth - 1) for x in (op.operands[:3:2] if op.regions else op.operands)])

    def _never_negative(self, index: Index, depth: int = _DEEPEST) -> bool:
        index = self._code.known(index) if isinstance(index, Value) else index
        if isinstance(index, int):
            return index >= 0
        op = self._maker(index)
        if not op or not depth:
            return False
        if op.name in ("for", "remsi", "shrsi"):
            return self._never_negative(op.operands[0], depth - 1)
        if op.name in ("program_id", "num_programs", "sub_index", "addi", "muli", "divsi", "minsi", "maxsi", "extsi"):
            return all(self._never_negative(x, depth - 1) for x in op.operands)
        return False


def _overflows(form: Form, value: Value) -> bool:
    """Factors this large are hashing, which relies on the wrap-around."""
    limit = (1 << value.dtype.bits - 1) // max(value.shape)
    return any(isinstance(weight, int) and abs(weight) >= limit for weight in form.terms.values())


def _digit(axis: int, divisor: int, shape: tuple[int, ...]) -> dict[Lane | Value, Index]:
    return {Lane(axis, 0, divisor): 1} if divisor < shape[axis] else {}


def _axis_map(op: Op) -> dict[int, int] | None:
    """Where each axis of more than one lane goes, if it stays whole."""
    source, target = op.operands[0].shape, op.results[0].shape
    if op.name == "transpose":
        return {old: new for new, old in enumerate(op.attributes["permutation"])}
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
