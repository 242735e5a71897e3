"""Writes ops, for every frontend and every pass. Its arithmetic on indices folds away whatever is known already."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from tiletick.sim.dtypes import I1, I64, DType
from tiletick.sim.io.source import Site
from tiletick.sim.ir import arith
from tiletick.sim.ir.arith import quotient
from tiletick.sim.ir.arithmetic import Binary, CmpI, Constant, Select
from tiletick.sim.ir.control import IfOp
from tiletick.sim.ir.program import Block, Op, Operands, OpT, Region
from tiletick.sim.ir.values import Type, Value

Index: TypeAlias = int | Value
"""An integer that is known now, or only at run time."""

_NOWHERE = Site("")
_COMPARISONS = {"eq": operator.eq, "ne": operator.ne, "slt": operator.lt, "sle": operator.le}


class OpBuilder:
    """Appends ops to `ops`, each at `site`. Indices are i64, and conditions i1."""

    def __init__(self, site: Site = _NOWHERE, ops: list[Op] | None = None) -> None:
        self.site = site
        self.ops = [] if ops is None else ops
        self.numbers: dict[Value, Any] = {}
        """The constants that it has written."""

    def create(
        self,
        kind: type[OpT],
        operands: Sequence[Index] | Mapping[str, Index | Sequence[Index] | None] = (),
        results: Sequence[Value] = (),
        /,
        *regions: Region,
        **attributes: Any,
    ) -> OpT:
        """Operands are in declared order, or by role. A role has one operand, a list of them, or None."""
        values: Operands
        if isinstance(operands, (list, tuple, Sequence)):  # the first two are quicker to tell
            values = [self.value(x) for x in operands]
        else:
            groups = {role: [x] if isinstance(x, (int, Value)) else x for role, x in operands.items() if x is not None}
            values = {role: [self.value(x) for x in group] for role, group in groups.items() if group}
        op = kind.build(self.site, values, list(results), regions, **attributes)
        self.ops.append(op)
        return op

    def emit(
        self,
        kind: type[Op],
        operands: Sequence[Index] | Mapping[str, Index | Sequence[Index] | None],
        result_type: Type,
        /,
        **attributes: Any,
    ) -> Value:
        """Creates an op that has one result, and gives that."""
        result = Value(result_type)
        self.create(kind, operands, [result], **attributes)
        return result

    def constant(self, number: float, dtype: DType = I64) -> Value:
        value = Value(dtype)
        self.ops.append(Constant(self.site, (), [value], {"value": number}))
        self.numbers[value] = number
        return value

    def binary(self, kind: type[Binary], lhs: Value, rhs: Index) -> Value:
        """In the type of `lhs`, with nothing folded."""
        return self.emit(kind, [lhs, self.value(rhs, lhs.dtype)], lhs.type)

    def value(self, index: Index, dtype: DType = I64) -> Value:
        return index if isinstance(index, Value) else self.constant(index, dtype)

    def known(self, value: Value) -> Index:
        return int(self.numbers[value]) if value in self.numbers else value

    @contextmanager
    def region(self, arguments: Sequence[Value] = ()) -> Iterator[Region]:
        """Ops go into a new region for a while."""
        outer, site, self.ops = self.ops, self.site, []
        yield Region([Block(list(arguments), self.ops)])
        self.ops, self.site = outer, site

    def when(self, condition: Index, body: Callable[[], object]) -> None:
        if isinstance(condition, Value):
            with self.region() as region:
                body()
            self.create(IfOp, [condition], (), region)
        elif condition:
            body()

    def add(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return b if a == 0 else a if b == 0 else self.emit(arith.AddI, (a, b), I64)

    def subtract(self, a: Index, b: Index) -> Index:
        if isinstance(b, int):
            return self.add(a, -b)
        return 0 if a is b else self.emit(arith.SubI, (a, b), I64)

    def multiply(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        if 0 in (a, b):
            return 0
        return b if a == 1 else a if b == 1 else self.emit(arith.MulI, (a, b), I64)

    def divide(self, a: Index, b: Index) -> Index:
        """Rounds toward zero."""
        if isinstance(a, int) and isinstance(b, int) and b:
            return quotient(a, b)
        return a if b == 1 else self.emit(arith.DivSI, (a, b), I64)

    def floor_divide(self, a: Index, b: int) -> Index:
        if isinstance(a, int):
            return a // b
        if b > 0 and b.bit_count() == 1:
            return a if b == 1 else self.emit(arith.ShRSI, (a, b.bit_length() - 1), I64)
        return self.emit(arith.FloorDivSI, (a, b), I64)

    def least(self, a: Index, b: Index) -> Index:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.emit(arith.MinSI, (a, b), I64)

    def greatest(self, a: Index, b: Index) -> Index:
        return max(a, b) if isinstance(a, int) and isinstance(b, int) else self.emit(arith.MaxSI, (a, b), I64)

    def weighted(self, base: Index, indices: Sequence[Index], strides: Sequence[Index]) -> Index:
        for index, stride in zip(indices, strides):
            base = self.add(base, self.multiply(index, stride))
        return base

    def compare(self, predicate: str, a: Index, b: Index) -> Index:
        """eq, ne, slt or sle."""
        if isinstance(a, int) and isinstance(b, int):
            return int(_COMPARISONS[predicate](a, b))
        return self.emit(CmpI, (a, b), I1, predicate=predicate)

    def any_of(self, conditions: Sequence[Index]) -> Index:
        if 1 in conditions:
            return 1
        result: Index = 0
        for condition in conditions:
            if condition != 0:
                result = condition if result == 0 else self.emit(arith.OrI, (result, condition), I1)
        return result

    def choose(self, condition: Index, a: Index, b: Index) -> Index:
        if isinstance(condition, int):
            return a if condition else b
        return self.emit(Select, (condition, a, b), I64)
