"""Writing the scalar arithmetic of addresses, with whatever is known already folded away."""

import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias

from tiletick.sim.dtypes import I1, I64, DType
from tiletick.sim.io.source import Site
from tiletick.sim.ir.arith import quotient
from tiletick.sim.ir.program import Block, Op, Region, Type, Value

Index: TypeAlias = int | Value
"""An integer that is known now, or only at run time."""

_COMPARISONS = {"eq": operator.eq, "ne": operator.ne, "slt": operator.lt, "sle": operator.le}


class Code:
    """Appends ops to `ops`, each at `site`. Indices are i64, and conditions i1."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.site = Site("")
        self.numbers: dict[Value, Any] = {}
        """The values that are constants."""

    def emit(self, name: str, operands: Sequence[Index], kind: Type, /, **attributes: Any) -> Value:
        result = Value(kind)
        self.ops.append(Op(name, self.site, [self.value(x) for x in operands], [result], attributes))
        return result

    def instruct(
        self, name: str, operands: Mapping[str, Any], results: Sequence[Value] = (), /, **attributes: Any
    ) -> None:
        """An op whose operands have roles. A role has one operand, a list of them, or None."""
        groups = {role: x if isinstance(x, list | tuple) else [x] for role, x in operands.items() if x is not None}
        values = [self.value(x) for group in groups.values() for x in group]
        roles = [role for role, group in groups.items() for _ in group]
        self.ops.append(Op(name, self.site, values, results, attributes, roles))

    def constant(self, number: float, dtype: DType) -> Value:
        value = self.emit("constant", (), dtype, value=number)
        self.numbers[value] = number
        return value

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

    def control(
        self, name: str, operands: Sequence[Value], results: Sequence[Value] = (), *regions: Region, **attributes: Any
    ) -> None:
        self.ops.append(Op(name, self.site, list(operands), list(results), attributes, (), regions))

    def when(self, condition: Index, body: Callable[[], object]) -> None:
        if isinstance(condition, Value):
            with self.region() as region:
                body()
            self.control("if", [condition], (), region)
        elif condition:
            body()

    def add(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a + b
        return b if a == 0 else a if b == 0 else self.emit("addi", (a, b), I64)

    def subtract(self, a: Index, b: Index) -> Index:
        if isinstance(b, int):
            return self.add(a, -b)
        return 0 if a is b else self.emit("subi", (a, b), I64)

    def multiply(self, a: Index, b: Index) -> Index:
        if isinstance(a, int) and isinstance(b, int):
            return a * b
        if 0 in (a, b):
            return 0
        return b if a == 1 else a if b == 1 else self.emit("muli", (a, b), I64)

    def divide(self, a: Index, b: Index) -> Index:
        """Rounds toward zero."""
        if isinstance(a, int) and isinstance(b, int) and b:
            return quotient(a, b)
        return a if b == 1 else self.emit("divsi", (a, b), I64)

    def floor_divide(self, a: Index, b: int) -> Index:
        if isinstance(a, int):
            return a // b
        if b > 0 and b.bit_count() == 1:
            return a if b == 1 else self.emit("shrsi", (a, b.bit_length() - 1), I64)
        return self.emit("floordivsi", (a, b), I64)

    def least(self, a: Index, b: Index) -> Index:
        return min(a, b) if isinstance(a, int) and isinstance(b, int) else self.emit("minsi", (a, b), I64)

    def greatest(self, a: Index, b: Index) -> Index:
        return max(a, b) if isinstance(a, int) and isinstance(b, int) else self.emit("maxsi", (a, b), I64)

    def weighted(self, base: Index, indices: Sequence[Index], strides: Sequence[Index]) -> Index:
        for index, stride in zip(indices, strides):
            base = self.add(base, self.multiply(index, stride))
        return base

    def compare(self, predicate: str, a: Index, b: Index) -> Index:
        """eq, ne, slt or sle."""
        if isinstance(a, int) and isinstance(b, int):
            return int(_COMPARISONS[predicate](a, b))
        return self.emit("cmpi", (a, b), I1, predicate=predicate)

    def any_of(self, conditions: Sequence[Index]) -> Index:
        if 1 in conditions:
            return 1
        result: Index = 0
        for condition in conditions:
            if condition != 0:
                result = condition if result == 0 else self.emit("ori", (result, condition), I1)
        return result

    def choose(self, condition: Index, a: Index, b: Index) -> Index:
        if isinstance(condition, int):
            return a if condition else b
        return self.emit("select", (condition, a, b), I64)
