"""The two ways from a kernel to something that a target can run: our own compiler, or the vendor's."""

import inspect
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from tiletick.frontends.hivm.releases import ADD_COMMAND, OWN
from tiletick.frontends.triton.arguments import Arguments, Storage
from tiletick.frontends.triton.ascend_rules import ASCEND_TYPES, require_known_options
from tiletick.frontends.triton.compiler import compile_kernel
from tiletick.frontends.triton.jit import KernelFunction
from tiletick.frontends.triton.language.context import TypeRules
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import Site
from tiletick.sim.ir.arithmetic import Constant, converter
from tiletick.sim.ir.layout import View, layout
from tiletick.sim.ir.ssa import with_own_ops
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Resolve
from tiletick.sim.protocols import Runner
from tiletick.sim.tile.program import Recipe, TileLaunch, TileProgram
from tiletick.sim.tile.tidy import tidy
from tiletick.sim.timeline.compilation import Compilation

Grid = tuple[int, int, int]

LOWERING_OPTIONS = ("autosync", "fold_grid", "inter_no_alias")
"""Launch options that steer our own lowering, and that no real compiler has."""
_OURS = "tiletick's own lowering"


class Compiled(Protocol):
    @property
    def identity(self) -> Hashable:
        """Equal for kernels that do the same."""

    @property
    def follows_addresses(self) -> bool:
        """Whether it makes pointers from integers."""

    @property
    def files(self) -> Mapping[str, str]:
        """What is worth saving of the compilation, by file name."""

    def reference(self) -> "TileKernel | None":
        """The kernel as it was written, if what runs is another compiler's work. It may raise InputError."""

    def bind(self, grid: Grid, storage: Storage, runner: Runner) -> Launch | TileLaunch: ...


class Route(Protocol):
    release: str | None
    """That of the installed Triton-Ascend that it goes through. Scripts are told it."""

    def __call__(
        self, function: KernelFunction, arguments: Arguments, options: Mapping[str, Any], runner: Runner
    ) -> Compiled: ...


class TileKernel(NamedTuple):
    program: TileProgram
    options: Mapping[str, Any]
    recipe: Recipe | None = None
    compiler: Compilation | None = None

    @property
    def identity(self) -> Hashable:
        return self.program, repr(self.options)

    @property
    def follows_addresses(self) -> bool:
        return any(isinstance(op, Resolve) for op in self.program.body.walk())

    @property
    def files(self) -> Mapping[str, str]:
        return {}

    def reference(self) -> None:
        """It is its own."""

    def bind(self, grid: Grid, storage: Storage, runner: Runner) -> TileLaunch:
        values = list(map(fitted, storage.values, self.program.body.entry.arguments))
        return TileLaunch(self.program, grid, values, storage.buffers, self.options, self.recipe, self.compiler)


Reference = Callable[[], TileKernel]


class OwnRoute:
    release: str | None = None

    def __init__(self) -> None:
        self._programs: dict[tuple[TileProgram, frozenset[int]], TileProgram] = {}

    def __call__(
        self,
        function: KernelFunction,
        arguments: Arguments,
        options: Mapping[str, Any],
        runner: Runner,
        because: str = "",
    ) -> TileKernel:
        """`because` says why a real compiler that is installed cannot be used."""
        if runner.target.figures.machine != "ascend":
            return self.kernel(function, arguments, options)._replace(compiler=Compilation(OWN, _OURS))
        source = function.source
        require_known_options(options, _caller(source.file) or source.site(source.tree))
        remedy = f": {because}" if because else f"; `{ADD_COMMAND}` installs that, and `--compiler auto` uses it"
        compiler = Compilation(OWN, _OURS, f"UB fit and sync are this lowering's, not the real compiler's{remedy}")
        return self.kernel(function, arguments, options, ASCEND_TYPES)._replace(compiler=compiler)

    def kernel(
        self, function: KernelFunction, arguments: Arguments, options: Mapping[str, Any], rules: TypeRules | None = None
    ) -> TileKernel:
        source, parameters = function.source, function.source.tree.args
        recipe = Recipe(
            {name: value for name, value in arguments.constexprs.items() if type(value) is int},
            partial(self._program, function, replace(arguments, leaves=[]), rules),
            {node.arg: source.site(node) for node in (*parameters.posonlyargs, *parameters.args)},
            function.tuned,
            _caller(source.file),
        )
        function.tuned = frozenset()
        return TileKernel(recipe.compile({}), options, recipe)

    def _program(
        self, function: KernelFunction, arguments: Arguments, rules: TypeRules | None, changes: Mapping[str, int]
    ) -> TileProgram:
        program = compile_kernel(function, arguments.signature, {**arguments.constexprs, **changes}, rules)
        if arguments.ones:
            key = program, frozenset(arguments.ones)
            program = self._programs[key] = self._programs.get(key) or _with_ones(*key)
        return program


def _caller(file: str) -> Site | None:
    """The line of the kernel's own file that is launching it."""
    frame = inspect.currentframe()
    while frame and frame.f_code.co_filename != file:
        frame = frame.f_back
    return Site(file, frame.f_lineno) if frame else None


def _with_ones(program: TileProgram, ones: frozenset[int]) -> TileProgram:
    """A copy in which the arguments at these positions are the constant 1, of their own type. They are still passed."""
    body = with_own_ops(program.body)
    entry = body.entry
    site = entry.ops[0].site if entry.ops else Site("")
    entry.ops[:0] = [Constant(site, (), [entry.arguments[position]], {"value": 1}) for position in sorted(ones)]
    entry.arguments = [Value(v.type, v.name) if n in ones else v for n, v in enumerate(entry.arguments)]
    return replace(program, body=tidy(body))


def fitted(value: View | float, parameter: Value) -> View | int | float:
    """In the parameter's own type. A kernel takes booleans in memory as bytes."""
    if isinstance(value, View):
        return value._replace(layout=layout(parameter.dtype, ()))
    with np.errstate(over="ignore"):
        number: int | float = converter(parameter.dtype)(value)
    return number
