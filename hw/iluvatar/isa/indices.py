"""Tiles of indices and masks, kept as a template that many blocks share plus a number.

From one block or iteration to the next, most addresses only move by a constant, and most masks stay as they are. An op
on such tiles runs its numpy function once for each combination of templates. After that it only works out the number.
"""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from tiletick.hw.iluvatar.isa.memo import Memo
from tiletick.sim.dtypes import Array, DType
from tiletick.sim.engine.thread import Thread
from tiletick.sim.ir import arith
from tiletick.sim.ir.arithmetic import ArithOp, CmpI, Reading, ValueOp
from tiletick.sim.tile.value_ops import Broadcast, Reshape, Transpose

_PATIENCE = 256
"""An op gives up on templates once it has made this many more new ones than it has reused."""


class Template:
    """A mask, or the lanes of a tile of integers less its first lane. Make one with `index_tile`."""

    __slots__ = ("dtype", "high", "lanes", "latest", "low")

    def __init__(self, lanes: Array, dtype: np.dtype[Any]) -> None:
        self.lanes, self.dtype = lanes, dtype
        self.low, self.high = int(lanes.min()), int(lanes.max())
        self.latest: tuple[int | None, Array] = 0 if dtype.kind == "b" else None, lanes
        """The last first lane that it was expanded with, and the result."""


class IndexTile:
    """Each lane is the template's plus `first`. For a mask, `first` is 0."""

    __slots__ = ("first", "template")

    def __init__(self, template: Template, first: int) -> None:
        self.template, self.first = template, first

    def expanded(self) -> Array:
        template = self.template
        if template.latest[0] != self.first:
            template.latest = self.first, (template.lanes + self.first).astype(template.dtype, copy=False)
        return template.latest[1]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.expanded(), dtype, copy=copy)


_SCALAR = Template(np.zeros(1, np.int64), np.dtype(np.int64))


def is_index_type(dtype: DType) -> bool:
    """Templates are computed in int64, which holds every other integer type but u64."""
    return dtype.numpy.kind in "biu" and dtype.numpy != np.uint64 and (dtype.bits == 1 or dtype.bits >= 8)


def index_tile(array: Array, memo: Memo) -> IndexTile:
    """Equal templates are one object, for as long as the memo lasts."""
    lanes, first = array, 0
    if array.dtype.kind != "b":
        lanes = array.astype(np.int64, copy=False)
        first = lanes.item(0)
        lanes = lanes - first
    key = content, *_ = lanes.tobytes(), array.shape, array.dtype
    if (template := memo.get(key)) is None:
        lanes = np.ndarray(array.shape, lanes.dtype, content)
        template = memo.keep(key, Template(lanes, array.dtype), len(content) + array.nbytes)
    return IndexTile(template, first)


# A rule takes each operand's template and first lane. It gives what decides the result's template, and the result's
# first lane, or None if the key decides that too. The first lane need only be right modulo the size of the type.
Rule = Callable[..., tuple[Hashable, int | None]]


def _any(*parts: Template | int) -> tuple[Hashable, None]:
    return parts, None


def _same(a: Template, x: int) -> tuple[Hashable, int]:
    return a, x


def _sum(a: Template, x: int, b: Template, y: int) -> tuple[Hashable, int]:
    return (a, b), x + y


def _difference(a: Template, x: int, b: Template, y: int) -> tuple[Hashable, int]:
    return (a, b), x - y


def _product(a: Template, x: int, b: Template, y: int) -> tuple[Hashable, int]:
    """(a + x)(b + y) - xy = ab + ay + bx, in which a first lane counts only if the other template is not all 0."""
    return (a, b, y if a.low or a.high else 0, x if b.low or b.high else 0), x * y


def _comparison(a: Template, x: int, b: Template, y: int) -> tuple[Hashable, int]:
    """Only the distance between the tiles counts, and once their ranges are apart, not even that."""
    distance = x - y
    if distance + a.high < b.low:
        return (a, b, "below"), 0
    return (a, b, "above" if distance + a.low > b.high else distance), 0


_LINEAR: dict[type[ValueOp], Rule] = {
    arith.AddI: _sum,
    arith.SubI: _difference,
    arith.MulI: _product,
    **dict.fromkeys((Broadcast, Reshape, Transpose, arith.TruncI), _same),
}
_KIND_READ = {Reading.SIGNED: "int", Reading.UNSIGNED: "uint"}


def _rule(op: ValueOp) -> Rule:
    """Extensions and comparisons are linear only if they read their operands with the sign of their type."""
    if not op.operands or any(value.dtype.bits == 1 for value in op.operands):
        return _any
    kinds = {value.dtype.kind for value in op.operands}
    if isinstance(op, CmpI):
        reading = op.reading_of_predicate
        return _comparison if kinds == {_KIND_READ.get(reading, op.source_dtype.kind)} else _any
    if op.result.dtype.bits == 1:
        return _any
    if isinstance(op, ArithOp) and type(op) in (arith.ExtSI, arith.ExtUI):
        return _same if kinds == {_KIND_READ[op.reading]} else _any
    return _LINEAR.get(type(op), _any)


def suits_templates(op: ValueOp) -> bool:
    """Whether it makes one tile of integers from integers, and cannot fail."""
    is_simple = isinstance(op, ArithOp | Broadcast | Reshape | Transpose) and bool(op.result.shape)
    return is_simple and all(is_index_type(value.dtype) for value in (*op.operands, op.result))


def on_templates(op: ValueOp, plain: Callable[..., Any], memo: Memo) -> Callable[..., Any]:
    """`plain` is the op's handler on arrays. It still runs whenever an operand is an array, or undefined."""
    rule, dtype, credit = _rule(op), op.result.dtype.numpy, _PATIENCE
    least, most = (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))

    def run(thread: Thread, *operands: Any) -> Any:
        nonlocal credit
        parts: list[Template | int] = []
        for operand in operands:
            if type(operand) is IndexTile:
                parts += operand.template, operand.first
            elif isinstance(operand, int):
                parts += _SCALAR, operand
            else:
                return plain(thread, *operands)
        key, first = rule(*parts)
        if (known := memo.get((plain, key))) is not None:
            credit += 1
            if first is None:
                return known
            template = known.template
            if least <= first + template.low and first + template.high <= most:  # no lane wraps round
                return IndexTile(template, first)
        made = plain(thread, *operands)
        if credit <= 0:
            return made
        entries, tile = len(memo), index_tile(made, memo)
        credit -= len(memo) != entries
        return memo.keep((plain, key), tile) if is_exact(tile) else made

    return run


def is_exact(tile: IndexTile) -> bool:
    """False for 64-bit lanes so far apart that their differences wrap round."""
    return tile.first + tile.template.low >= -(1 << 63) and tile.first + tile.template.high < 1 << 63
