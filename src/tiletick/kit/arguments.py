"""The arguments of a built program: from the launch file, else from its frontend, else by default."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from tiletick.sim.dtypes import Array, DType, dtype_named
from tiletick.sim.io.launch_file import BufferSpec, parse_launch
from tiletick.sim.io.signature import Given, Parameter, Signature
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arithmetic import converter
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.values import Value
from tiletick.sim.memory.buffer import Buffer

Argument: TypeAlias = int | float | Array | Mapping[str, Any]
"""A number, an array, or a buffer as a launch file describes it."""


@dataclass(frozen=True)
class _ArraySpec(BufferSpec):
    array: Any = field(default=None, compare=False)

    def contents(self) -> Array:
        return np.array(self.array, self.dtype.numpy, order="C")


def from_python(arguments: Mapping[str, Argument], site: Site) -> list[Given]:
    given = []
    for key, value in arguments.items():
        if isinstance(value, np.ndarray):
            if (dtype := dtype_named(value.dtype.name)) is None:
                raise InputError(f"argument {key}: an array of {value.dtype} cannot be a buffer", site)
            given.append(Given(str(key), _ArraySpec(key, dtype, value.shape, "inout", site, array=value), site))
        else:
            plain = value.item() if isinstance(value, np.generic) else value
            given.append(Given(str(key), parse_launch({"args": {key: plain}}, site.file).arguments[str(key)], site))
    return given


@dataclass(frozen=True, eq=False, kw_only=True)
class BuiltParameter(Parameter):
    dtype: DType


class BuiltSignature(Signature[BuiltParameter]):
    """The parameters of one or several programs. Those of one name are one."""

    def __init__(self, label: str, arguments: Sequence[Value], site: Site) -> None:
        values: dict[str, Value] = {}
        for value in arguments:
            if values.setdefault(value.name, value).type != value.type:
                raise InputError(f"the argument `{value.name}` is declared twice, with different types", site)
            if value.space and value.dtype.bits < 8:
                raise InputError(f"`{value.name}` points to {value.dtype}; use a type of whole bytes", site)
        parameters = [
            BuiltParameter(position=n, name=name, spellings=(name, str(n)), is_buffer=bool(v.space), dtype=v.dtype)
            for n, (name, v) in enumerate(values.items())
        ]
        super().__init__(label, parameters)

    def checked(self, arguments: Iterable[Given]) -> dict[int, Given]:
        """As `match`, and each must fit its parameter's type."""
        matched = self.match(arguments)
        for position, given in matched.items():
            parameter = self.parameters[position]
            require = self.buffer if parameter.is_buffer else self.number
            require(parameter, given, parameter.dtype)
        return matched


class Binding:
    """Fresh buffers for one run. A pointer that is given nothing gets zeros, as many as it uses."""

    def __init__(
        self, signature: BuiltSignature, given: Mapping[int, Given], defaults: Mapping[str, int], site: Site
    ) -> None:
        self.buffers: list[Buffer] = []
        self.outputs: dict[str, Callable[[], Array]] = {}
        self.values: dict[str, View | int | float] = {}
        made: dict[int, Buffer] = {}
        for parameter in signature.parameters:
            name = parameter.name
            value = given[parameter.position].value if parameter.position in given else defaults.get(name)
            if isinstance(value, int | float):
                with np.errstate(over="ignore"):
                    self.values[name] = converter(parameter.dtype)(value)
                continue
            if value and id(value) in made:  # one array, passed twice
                self.values[name] = made[id(value)].view(parameter.dtype, ())
                continue
            number = len(self.buffers)
            if value is None:
                buffer = Buffer(number, name, None, site, output=True)
            else:
                buffer = Buffer(number, name, value.nbytes, site, output=value.role != "in", fill=value.contents)
                made[id(value)] = buffer
                if buffer.output:
                    self.outputs[value.key] = partial(buffer.array, value.dtype, value.shape)
            self.buffers.append(buffer)
            self.values[name] = buffer.view(parameter.dtype, ())
