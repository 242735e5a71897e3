"""`kernel[grid](*args)`: binds the arguments, compiles, and runs the kernel on the caller's arrays."""

import operator
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from tiletick.frontends.python.addresses import pointed_to
from tiletick.frontends.python.arrays import dtype_of
from tiletick.frontends.python.device import has_warps, properties, shared_memory_bytes
from tiletick.frontends.triton.arguments import Arguments, Storage, Unbacked, classify
from tiletick.frontends.triton.jit import KernelFunction, MockTensor, site_of
from tiletick.frontends.triton.routes import Compiled, Grid, TileKernel
from tiletick.frontends.triton.session import current
from tiletick.frontends.triton.trials import UNDER_WAY
from tiletick.sim.garbage import rare_collections
from tiletick.sim.io.source import InputError
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.tile.program import TileLaunch

DEFAULT_OPTIONS = {"num_warps": 4, "num_stages": 2, "num_ctas": 1}
_NOMINAL_REGISTERS = 32


@dataclass
class Call:
    function: KernelFunction
    named: dict[str, Any]
    """A value for every parameter."""
    options: dict[str, Any]

    @classmethod
    def bound(cls, function: KernelFunction, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "Call":
        options = {key: value for key, value in kwargs.items() if key not in function.arg_names}
        # Every backend adds options of its own, all in lower case.
        if unknown := [key for key in options if not key.islower()]:
            raise KeyError(f"{function.fn.__name__}() has no parameter `{unknown[0]}`, and it is not a launch option")
        try:
            bound = function.signature.bind(*args, **{k: v for k, v in kwargs.items() if k not in options})
        except TypeError as error:
            raise TypeError(f"{function.fn.__name__}(): {error}") from None
        bound.apply_defaults()
        if os.environ.get("TRITON_ALL_BLOCKS_PARALLEL", "").lower() in ("1", "true"):
            options.setdefault("all_blocks_parallel", True)
        return cls(function, dict(bound.arguments), {key: value for key, value in options.items() if value is not None})

    def arguments(self) -> Arguments:
        return classify(self.function, self.named, current().general)

    def grid(self, grid: Any) -> Grid:
        sizes = grid({**self.options, **self.named}) if callable(grid) else grid
        try:
            x, y, z = [operator.index(getattr(size, "value", size)) for size in sizes] + [1] * (3 - len(sizes))
        except (TypeError, ValueError):
            raise TypeError(f"a grid is a tuple of one to three integers, not {sizes!r}") from None
        if min(x, y, z) < 0:
            raise ValueError(f"the grid {tuple(sizes)} has a negative size")
        return x, y, z


class JITFunction(KernelFunction):
    """What `triton.jit` gives a script."""

    def run(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        return self[grid](*args, **kwargs)

    def warmup(self, *args: Any, grid: Any, **kwargs: Any) -> Any:
        return self[grid](*args, warmup=True, **kwargs)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        return lambda *args, **kwargs: launch(self, grid, args, kwargs)


jit = JITFunction.jit


@rare_collections()
def launch(function: KernelFunction, grid: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> "CompiledKernel":
    kwargs = dict(kwargs)
    warmup = kwargs.pop("warmup", False)
    for hook in function.pre_run_hooks:
        hook(*args, **kwargs)
    call = Call.bound(function, args, kwargs)
    if warmup:
        call.named = {p.name: _mocked(p, call.named[p.name]) for p in function.params}
    session, arguments, trials = current(), call.arguments(), UNDER_WAY.get()
    try:
        compiled = session.compile(function, arguments, call.options)
        if not warmup and 0 not in (sizes := call.grid(grid)):
            also = pointed_to(arguments.leaves) if compiled.follows_addresses else ()
            storage = Storage(arguments.leaves, site_of(function), also=also, private=trials is not None)
            if trials:
                settings = {**arguments.constexprs, **call.options}
                trials.launch(compiled, sizes, storage, ", ".join(f"{key}: {value}" for key, value in settings.items()))
            else:
                session.launch(compiled, sizes, storage)
    except InputError as error:
        error.site = error.site or site_of(function)
        if not trials:
            session.refusals.append(error)
        raise
    return CompiledKernel(call, arguments, compiled)


def _mocked(parameter: Any, value: Any) -> Any:
    """`warmup` takes a dtype in place of an array."""
    if parameter.is_constexpr:
        return value
    if isinstance(value, MockTensor):
        value = value.dtype
    is_numpy_type = isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic))
    if is_numpy_type or (type(value).__module__, type(value).__name__) == ("torch", "dtype"):
        dtype = dtype_of(value)
        return Unbacked(parameter.name, dtype) if dtype else value
    return value


class CompiledKernel:
    """What a launch or `warmup` returns. Scripts size their grids from its registers and its shared memory."""

    def __init__(self, call: Call, arguments: Arguments, compiled: Compiled) -> None:
        self._function, self._options, self._constexprs = call.function, call.options, arguments.constexprs
        self._compiled = compiled
        self.name = call.function.fn.__name__

    @cached_property
    def _usage(self) -> tuple[int, int, int]:
        """Registers, spills and shared bytes. On a machine without warps they come to one program a core."""
        target = current().runner.target
        if not (has_warps(target) and isinstance(self._compiled, TileKernel)):
            return _NOMINAL_REGISTERS, 0, shared_memory_bytes(target)
        program, buffer = self._compiled.program, Buffer(0, self.name, 0, site_of(self._function))
        values = [buffer.view(value.dtype, ()) if value.space else 0 for value in program.body.entry.arguments]
        kernel: Any = target.lower(TileLaunch(program, (1, 1, 1), values, [buffer], self._options)).kernel
        return kernel.occupancy.registers, kernel.occupancy.spilled, max(kernel.occupancy.shared_bytes, 1)

    n_regs = property(lambda self: self._usage[0])
    n_spills = property(lambda self: self._usage[1])
    n_max_threads = property(lambda self: properties(current().runner.target)["max_threads_per_sm"])

    @property
    def metadata(self) -> SimpleNamespace:
        return SimpleNamespace(**{**DEFAULT_OPTIONS, **self._options, "name": self.name, "shared": self._usage[2]})

    @property
    def asm(self) -> Mapping[str, str]:
        raise InputError(
            "`.asm` is not supported: no TTIR, PTX or binary is made. `--compiler vendor -o DIR` saves HIVM"
        )

    @property
    def hash(self) -> str:
        return self._function.cache_key

    def _init_handles(self) -> None:
        pass

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        def run(*args: Any, stream: Any = None) -> None:
            # Triton 3.3 and later want the constexprs again; earlier releases do not.
            names = self._function.arg_names
            if len(args) != len(names):
                names = [p.name for p in self._function.params if not p.is_constexpr]
            launch(self._function, grid, (), {**self._constexprs, **dict(zip(names, args)), **self._options})

        return run
