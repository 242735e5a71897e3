"""A library kernel with its arguments: how it is compiled, and how it is timed without values."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from tiletick.frontends.library.tensor import Tensor
from tiletick.frontends.triton.jit import KernelFunction, compile_kernel
from tiletick.frontends.triton.language.types import constexpr
from tiletick.sim.dtypes import DType
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import View, layout
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.protocols import Runner, Target, Timing
from tiletick.sim.sampling.trip_counts import KernelLoop, Trips, is_short, time_shortened
from tiletick.sim.tile.program import TileLaunch, TileProgram
from tiletick.sim.timeline.record import Timeline

NOWHERE = Site("")
# No iteration of a kernel's loops touches what another writes, even when the op works in place.
_OPTIONS = {"inter_no_alias": True, "unit_flag": True}
# The kernels stand for CANN's, whose authors divide the work and place the slots by hand.
_BY_HAND = {"fold_grid": False, "multibuffer_mixed_ub": True, "limit_auto_multi_buffer_of_local_buffer": "no-limit"}
_OPS_IN_A_SAMPLE = 4
"""A model has many ops, so each gets this fraction of the instructions that one large launch may take."""


class KernelPlan(NamedTuple):
    kernel: KernelFunction
    arguments: Sequence[Any]
    """Each tensor in them becomes a pointer. After them the kernel takes the trip count of each loop."""
    loops: Sequence[KernelLoop]
    """The first is shared out among the programs."""
    lean: bool = False
    """It stands for a vendor's kernel with little code and no tiling to read, which starts sooner."""


class _Pointer(NamedTuple):
    buffer: int
    """Its position among the call's buffers."""
    offset: int
    dtype: DType


@dataclass(frozen=True)
class LibraryCall:
    name: str
    kernel: KernelFunction
    lean: bool
    signature: tuple[Any, ...]
    loops: tuple[KernelLoop, ...]
    pointers: tuple[_Pointer, ...]
    buffers: tuple[Buffer, ...]

    @classmethod
    def of(cls, name: str, plan: KernelPlan) -> "LibraryCall":
        loops = plan.loops[0].evenly(), *plan.loops[1:]
        tensors: list[Tensor] = []
        signature = *_typed(tuple(plan.arguments), tensors), *["i32"] * len(loops)
        buffers = tuple(dict.fromkeys(tensor.buffer for tensor in tensors))
        pointers = tuple(_Pointer(buffers.index(x.buffer), x.offset, x.element) for x in tensors)
        return cls(name, plan.kernel, plan.lean, signature, loops, pointers, buffers)

    @cached_property
    def likeness(self) -> Hashable:
        """Calls of one run that agree in this take the same time, and share the first one's timeline.

        Of an address it holds what matters for time: where it lies in a line, what it aliases, and if it is cached.
        """
        places = ((pointer.offset % 512, pointer.buffer) for pointer in self.pointers)
        cached = (buffer.cached and buffer.memory.size for buffer in self.buffers)
        return self.name, self.kernel, self.lean, self.signature, self.loops, *places, *cached

    @property
    def trips(self) -> Trips:
        return tuple(loop.trips for loop in self.loops)

    @cached_property
    def _program(self) -> TileProgram:
        return compile_kernel(self.kernel, dict(zip(self.kernel.arg_names, self.signature, strict=True)), {})

    def tiled(self, trips: Trips) -> TileLaunch:
        views = [View(self.buffers[n].allocation, offset, 0, layout(dtype, ())) for n, offset, dtype in self.pointers]
        grid = self.loops[0].wave, 1, 1
        return TileLaunch(self._program, grid, [*views, *trips], list(self.buffers), _OPTIONS | _BY_HAND)

    def lowered(self, target: Target, trips: Trips) -> Launch:
        launch = target.lower(self.tiled(trips))
        kernel = replace(launch.kernel, name=self.name)
        return replace(launch, kernel=kernel, library="lean" if self.lean else "general")

    def timing(self) -> Timing:
        """It runs on buffers that are made from the key alone, so it cannot depend on anything else about them."""
        buffers = tuple((buffer.allocation.name, buffer.memory.size, buffer.cached) for buffer in self.buffers)

        def run(runner: Runner) -> Timeline | None:
            made = [Buffer(n, name, size, NOWHERE, cached=cached) for n, (name, size, cached) in enumerate(buffers, 1)]
            return replace(self, buffers=tuple(made))._timeline(runner)

        return Timing(
            _spelled((self.name, self.kernel, self.lean, self.signature, self.loops, self.pointers, buffers)), run
        )

    def _timeline(self, runner: Runner) -> Timeline | None:
        """None if the kernel does not fit on chip."""

        def timed(launch: Launch) -> Timeline:
            timeline = runner.launch(launch, timing_only=True)
            # The usual advice, to ask for values, would not help here.
            timeline.unchecked = [
                text.partition(";")[0] if text.startswith("values") else text for text in timeline.unchecked
            ]
            return timeline

        if not (whole := self.lowered(runner.target, self.trips)).fits:
            return None
        if runner.settings.exact or is_short(self.loops):
            return timed(whole)
        return time_shortened(
            self.loops,
            runner.settings.sample_instructions / _OPS_IN_A_SAMPLE,
            trial=lambda trips: runner.launch(self.lowered(runner.target, trips), trial=True),
            run=lambda trips: timed(self.lowered(runner.target, trips)),
        )


def _typed(value: Any, tensors: list[Tensor]) -> Any:
    """The value as part of a Triton signature. Its tensors are added to the list."""
    if isinstance(value, Tensor):
        tensors.append(value)
        dtype = value.element
        return "*" + ("fp" + dtype.name[1:] if dtype.name.startswith("f") else dtype.name)
    if isinstance(value, tuple):
        items = [_typed(item, tensors) for item in value]
        return tuple(items) if type(value) is tuple else type(value)(*items)  # a named tuple keeps its fields
    return constexpr(value) if isinstance(value, str) else value


def _spelled(value: Any) -> str:
    """Text that only an equal value has, in any process. What is not known to have such a text is refused."""
    if value is None or isinstance(value, int | float | str):
        return repr(value)
    if isinstance(value, tuple):
        return f"{type(value).__qualname__}({','.join(map(_spelled, value))})"
    if isinstance(value, constexpr):
        return f"constexpr({_spelled(value.value)})"
    if isinstance(value, DType):
        return value.name
    if isinstance(value, KernelFunction) and value.module.startswith("tiletick.") and not value.fn.__closure__:
        return f"{value.module}:{value.starting_line_number}"
    raise TypeError(f"a library kernel cannot take {value!r}")
