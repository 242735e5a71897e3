"""Writing the ops that a pass adds, in tile programs and machine programs alike."""

from collections.abc import Sequence
from typing import Any

from tiletick.sim.dtypes import I1, I32, DType
from tiletick.sim.io.source import Site
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Type, Value
from tiletick.sim.legacy import legacy_op


class Writer:
    """Appends ops, all at one site, to a list."""

    def __init__(self, site: Site, ops: list[Op] | None = None) -> None:
        self.site = site
        self.ops = [] if ops is None else ops

    def value(self, name: str, operands: Sequence[Value], kind: Type, /, **attributes: Any) -> Value:
        self.ops.append(legacy_op(name, self.site, list(operands), [Value(kind)], attributes))
        return self.ops[-1].results[0]

    def do(self, name: str, operands: Sequence[Value] = (), roles: Sequence[str] = (), /, **attributes: Any) -> None:
        self.ops.append(legacy_op(name, self.site, list(operands), (), attributes, roles))

    def constant(self, number: int, dtype: DType = I32) -> Value:
        return self.value("constant", (), dtype, value=number)

    def binary(self, name: str, left: Value, right: Value | int) -> Value:
        return self.value(
            name, [left, self.constant(right, left.dtype) if isinstance(right, int) else right], left.type
        )

    def when_zero(self, value: Value) -> "Writer":
        """A writer for the inside of a new `if`."""
        condition = self.value("cmpi", [value, self.constant(0, value.dtype)], I1, predicate="eq")
        self.ops.append(legacy_op("if", self.site, [condition], regions=[Region([body := Block()])]))
        return Writer(self.site, body.ops)
