"""A view for each of many programs at once, and the ops of `views` on them. Programs have few distinct layouts."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tiletick.sim.dtypes import Array
from tiletick.sim.ir.layout import Allocation, Layout, View
from tiletick.sim.ir.program import Op
from tiletick.sim.legacy import VIEW_OPS


class Views(NamedTuple):
    """An array with no axis holds for all programs."""

    allocation: Allocation
    base: Array
    offset: Array
    layouts: Sequence[Layout]
    which: Array
    """The place in `layouts` of each."""

    @classmethod
    def of(cls, view: View) -> "Views":
        return cls(view.allocation, np.array(view.base), np.array(view.offset), [view.layout], np.array(0))

    def by_layout(self, number: Callable[[Layout], Any]) -> Array:
        return np.asarray(np.array([number(form) for form in self.layouts], np.int64)[self.which])

    def address(self, shift: Any = 0) -> Array:
        return np.asarray(self.base + (self.offset + shift) * self.layouts[0].dtype.bits // 8)

    def lowest(self) -> Array:
        return self.address(self.by_layout(lambda form: form.low))

    def where(self, condition: Array, others: "Views") -> "Views | None":
        """These where the condition holds, and the others elsewhere. None if they are of two buffers."""
        if self.allocation is not others.allocation:
            return None
        base, offset = np.where(condition, self.base, others.base), np.where(condition, self.offset, others.offset)
        if self.layouts == others.layouts:
            return Views(self.allocation, base, offset, self.layouts, np.where(condition, self.which, others.which))
        which = np.where(condition, self.which, others.which + len(self.layouts))
        return Views(self.allocation, base, offset, [*self.layouts, *others.layouts], which)


def view_function(op: Op) -> Callable[..., Any]:
    """One of VIEW_OPS, but for `allocate`, on `Views` and arrays."""
    name, single = op.name, VIEW_OPS[op.name](op)
    placing = {"reinterpret": 1, "byte_view": 1, "subview": (len(op.operands) - 1) // 3}.get(name, 0)

    def number(source: Views, *axis: Array) -> Any:
        if name in ("offset", "pointer"):
            return source.offset if name == "offset" else None
        return source.by_layout(lambda form: single(View(source.allocation, 0, 0, form), int(axis[0])))

    def views(source: Views, *numbers: Array) -> Views:
        places = [each.astype(np.int64) for each in numbers[:placing]]
        shapes, which = distinct_rows([source.which, *numbers[placing:]])
        # A program that does not reach the op may have negative sizes here.
        layouts = [
            single(View(source.allocation, 0, 0, source.layouts[form]), *[0] * placing, *sizes).layout
            for form, *sizes in np.maximum(shapes, 0).tolist()
        ]
        base, offset = source.base, source.offset
        if name == "reinterpret":
            offset = places[0]
        elif name == "byte_view":
            base, offset = source.address() + places[0], np.array(0)
        elif name == "subview":
            strides = source.by_layout(lambda form: form.strides)
            offset = offset + sum(place * strides[..., axis] for axis, place in enumerate(places))
        return Views(source.allocation, base, offset, layouts, which)

    return views if op.results[0].space else number


def distinct_rows(columns: Sequence[Array]) -> tuple[Array, Array]:
    """The distinct rows that columns of integers make, and the place of each row among them."""
    which, firsts = np.array(0), np.array([0])
    for column in columns:
        if column.ndim and (span := int(column.max()) - int(column.min())):
            codes = which * (span + 1) + (column.astype(np.int64) - int(column.min()))
            _, firsts, which = np.unique(codes, return_index=True, return_inverse=True)
    rows = [column[firsts] if column.ndim else np.full(len(firsts), column) for column in columns]
    return np.array(rows, np.int64).T, which
