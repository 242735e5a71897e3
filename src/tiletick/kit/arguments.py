"""The arguments of a built program: from the launch file, else from its frontend, else by default."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tiletick.sim.dtypes import Array, dtype_named
from tiletick.sim.io.launch_file import BufferSpec, LaunchFile, parse_launch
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


@dataclass(frozen=True)
class Given:
    key: str
    value: BufferSpec | int | float
    site: Site


def from_launch_file(launch: LaunchFile) -> list[Given]:
    return [Given(key, value, launch.site(key)) for key, value in launch.arguments.items()]


def from_python(arguments: Mapping[str, Argument], site: Site) -> list[Given]:
    given = []
    for key, value in arguments.items():
        if isinstance(value, np.ndarray):
            if (dtype := dtype_named(value.dtype.name)) is None:
                raise InputError(f"argument {key}: an array of {value.dtype} cannot be a buffer", site)
            given.append(Given(key, _ArraySpec(key, dtype, value.shape, "inout", site, array=value), site))
        else:
            plain = value.item() if isinstance(value, np.generic) else value
            given += [
                replace(each, site=site) for each in from_launch_file(parse_launch({"args": {key: plain}}, site.file))
            ]
    return given


class Signature:
    """The parameters of one or several programs. Those of one name are one."""

    def __init__(self, label: str, parameters: Sequence[Value], site: Site) -> None:
        self._label, self._site = label, site
        self.parameters: dict[str, Value] = {}
        for value in parameters:
            if self.parameters.setdefault(value.name, value).type != value.type:
                raise InputError(f"the argument `{value.name}` is declared twice, with different types", site)
            if value.space and value.dtype.bits < 8:
                raise InputError(f"`{value.name}` points to {value.dtype}; use a type of whole bytes", site)

    def match(self, given: Sequence[Given]) -> dict[str, Given]:
        """By name. A key is a name or a position, and a later one wins."""
        names = {str(position): name for position, name in enumerate(self.parameters)}
        matched = {}
        for each in given:
            name = each.key if each.key in self.parameters else names.get(each.key)
            if name is None:
                known = ", ".join(self.parameters) or "none"
                raise InputError(f"{self._label} has no argument {each.key!r}; it has {known}", each.site)
            self._require_fit(self.parameters[name], each)
            matched[name] = each
        return matched

    def _require_fit(self, parameter: Value, given: Given) -> None:
        def refuse(cause: str) -> NoReturn:
            raise InputError(f"`{parameter.name}` of {self._label} {cause}", given.site)

        value, dtype = given.value, parameter.dtype
        if isinstance(value, BufferSpec):
            if not parameter.space:
                refuse("is a scalar, but is given a buffer")
            if value.dtype is not dtype:
                refuse(f"holds {dtype.numpy_name}, but is given {value.dtype.numpy_name}")
        elif parameter.space:
            refuse(f"is a buffer, but is given the number {value}")
        elif dtype.kind == "float":
            if isinstance(value, int) and value.bit_length() > 1000:
                refuse("cannot hold so large a number")
        elif isinstance(value, float) and not value.is_integer():
            refuse(f"is an integer, but is given {value}")
        elif converter(dtype)(value) != value:
            refuse(f"cannot hold {value}")


class Binding:
    """Fresh buffers for one run. A pointer that is given nothing gets zeros, as many as it uses."""

    def __init__(
        self, signature: Signature, given: Mapping[str, Given], defaults: Mapping[str, int], site: Site
    ) -> None:
        self.buffers: list[Buffer] = []
        self.outputs: dict[str, Callable[[], Array]] = {}
        self.values: dict[str, View | int | float] = {}
        for name, parameter in signature.parameters.items():
            value = given[name].value if name in given else defaults.get(name)
            if isinstance(value, int | float):
                with np.errstate(over="ignore"):
                    self.values[name] = converter(parameter.dtype)(value)
                continue
            number = len(self.buffers)
            if value is None:
                buffer = Buffer(number, name, None, site, output=True)
            else:
                buffer = Buffer(number, name, value.nbytes, site, output=value.role != "in", fill=value.contents)
                if buffer.output:
                    self.outputs[value.key] = partial(buffer.array, value.dtype, value.shape)
            self.buffers.append(buffer)
            self.values[name] = buffer.view(parameter.dtype, ())
