"""The two ways from a kernel to something that a target can run: our own compiler, or the vendor's."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from tiletick.frontends.triton.arguments import Arguments, Storage
from tiletick.frontends.triton.compiler import compile_kernel
from tiletick.frontends.triton.jit import JITFunction
from tiletick.sim.launch import Launch
from tiletick.sim.layout import View, layout
from tiletick.sim.program import Value
from tiletick.sim.protocols import Runner
from tiletick.sim.scalars import converter
from tiletick.sim.tiles.program import TileLaunch, TileProgram

Grid = tuple[int, int, int]


class Compiled(Protocol):
    def bind(self, grid: Grid, storage: Storage) -> Launch | TileLaunch: ...


class Route(Protocol):
    def __call__(
        self, function: JITFunction, arguments: Arguments, options: Mapping[str, Any], runner: Runner
    ) -> Compiled: ...


def route_for(choices: Mapping[str, Any]) -> Route:
    """By the command line's `compiler` and `compiler_flags`."""
    if choices.get("compiler") != "vendor":
        return compile_here
    from tiletick.frontends.triton.vendor import VendorRoute

    return VendorRoute(choices.get("compiler_flags") or ())


class TileKernel(NamedTuple):
    program: TileProgram
    options: Mapping[str, Any]

    def bind(self, grid: Grid, storage: Storage) -> TileLaunch:
        values = list(map(fitted, storage.values, self.program.body.entry.arguments))
        return TileLaunch(self.program, grid, values, storage.buffers, self.options)


def compile_here(function: JITFunction, arguments: Arguments, options: Mapping[str, Any], runner: Runner) -> Compiled:
    program = compile_kernel(function, arguments.signature, arguments.constexprs)
    return TileKernel(program, options)


def fitted(value: View | float, parameter: Value) -> View | int | float:
    """In the parameter's own type. A kernel takes booleans in memory as bytes."""
    if isinstance(value, View):
        return value._replace(layout=layout(parameter.dtype, ()))
    with np.errstate(over="ignore"):
        number: int | float = converter(parameter.dtype)(value)
    return number
