"""A row's shapes and types, as tensors for the library."""

import re
from collections.abc import Sequence
from itertools import zip_longest
from math import inf
from typing import NamedTuple

from tiletick.frontends.library import Device, Tensor
from tiletick.frontends.msprof.table import Task
from tiletick.sim.dtypes import I8, DType, dtype_named
from tiletick.sim.io.source import InputError

Shape = tuple[int, ...]

MAX_RANK = 8
_ABSENT = ("", "undefined", "null")


class Argument(NamedTuple):
    shape: Shape
    type: str
    format: str = ""

    @property
    def dtype(self) -> DType:
        """A boolean takes a byte."""
        dtype = I8 if self.type == "bool" else dtype_named(self.type)
        if dtype is None or dtype.bits < 8 or dtype.name in ("f64", "f8e4m3", "f8e5m2"):
            raise InputError(f"the element type {self.type.upper()} is not modelled")
        return dtype


class Call:
    def __init__(self, device: Device, task: Task) -> None:
        self.device = device
        self.inputs = _arguments(task.input_shapes, task.input_types, task.input_formats)
        self.outputs = _arguments(task.output_shapes, task.output_types, "") if task.output_shapes else []
        self.assumptions: list[str] = []
        self._output_types = [_type_name(text) for text in task.output_types.split(";")]

    def has(self, position: int) -> bool:
        return position < len(self.inputs) and self.inputs[position] is not None

    def argument(self, position: int) -> Argument:
        argument = self.inputs[position] if position < len(self.inputs) else None
        if argument is None:
            raise InputError(f"the row gives no shape and type for input {position + 1}")
        return argument

    def tensor(self, position: int, shape: Sequence[int] | None = None, *, weights: bool = False) -> Tensor:
        """Weights were last used a whole step ago, so the cache has lost them. Other inputs were just computed."""
        argument = self.argument(position)
        return self.empty(argument.dtype, shape or argument.shape, f"input {position + 1}", cached=not weights)

    def optional(self, position: int) -> Tensor | None:
        return self.tensor(position, weights=True) if self.has(position) else None

    def given_shape(self, position: int = 0) -> Shape | None:
        output = self.outputs[position] if position < len(self.outputs) else None
        return output.shape if output else None

    def needed_shape(self) -> Shape:
        if (shape := self.given_shape()) is None:
            raise InputError("the work follows from the output's shape, which the row does not give")
        return shape

    def output(self, shape: Sequence[int], usual: DType, position: int = 0) -> Tensor:
        """Of the type that the row gives, if it gives one."""
        dtype = Argument((), self._output_types[position]).dtype if self.gives_output_type(position) else usual
        return self.empty(dtype, shape, f"output {position + 1}")

    def gives_output_type(self, position: int = 0) -> bool:
        return position < len(self._output_types) and self._output_types[position] not in _ABSENT

    def empty(self, dtype: DType, shape: Sequence[int], name: str, *, cached: bool = True, nz: bool = False) -> Tensor:
        return self.device.empty(dtype, shape or (1,), name, cached=cached, nz=nz)


def _arguments(shapes: str, types: str, formats: str) -> list[Argument | None]:
    """An empty shape is a scalar if it has a type, and an optional input that was left out if not."""
    extents, names = [_shape(text) for text in shapes.split(";")], [_type_name(text) for text in types.split(";")]
    if len(names) < len(extents) and len(names) == sum(map(bool, extents)):  # those left out have no entry at all
        listed = iter(names)
        names = [next(listed) if shape else "" for shape in extents]
    return [
        None if not shape and (name or "") in _ABSENT else Argument(shape or (), name or names[0], (form or "").upper())
        for shape, name, form in zip_longest(extents, names, formats.split(";"))
    ]


def _type_name(text: str) -> str:
    return text.strip(' "').lower().removeprefix("dt_").removeprefix("acl_")


def _shape(text: str) -> Shape:
    text = text.strip(' "[]()')
    try:
        # A spreadsheet takes a lone size for a number, and may write it as 2048.0 or 5.44E+08.
        sizes = [float(part) for part in re.split(r"[,x\s]+", text) if part]
    except ValueError:
        sizes = [-1]
    if len(sizes) > MAX_RANK or not all(0 <= size < inf and size == int(size) for size in sizes):
        raise InputError(f"`{text[:40]}` is not a fixed shape of up to {MAX_RANK} axes")
    return tuple(map(int, sizes))
