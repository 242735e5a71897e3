"""Where the library's ops run: makes buffers, and compiles and launches kernels through a `Runner`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from tiletick.frontends.library.tensor import Quantised, Tensor, stored_bytes
from tiletick.frontends.library.tiling import Resources
from tiletick.frontends.triton.jit import KernelFunction, compile_kernel
from tiletick.frontends.triton.language.types import constexpr
from tiletick.sim.dtypes import Array, DType, dtype_named
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.layout import View, layout
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.protocols import Runner
from tiletick.sim.sampling.trip_counts import KernelLoop, Trips, is_short, time_shortened
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import Timeline

# No iteration of a kernel's loops touches what another writes, even when the op works in place.
_OPTIONS = {"inter_no_alias": True, "unit_flag": True}
# The kernels stand for CANN's, whose authors divide the work and place the slots by hand.
_BY_HAND = {"fold_grid": False, "multibuffer_mixed_ub": True, "limit_auto_multi_buffer_of_local_buffer": "no-limit"}
_NOWHERE = Site("")
_OPS_IN_A_SAMPLE = 4
"""A model has many ops, so each gets this fraction of the instructions that one large launch may take."""
_MOST_ATTEMPTS = 12


class KernelPlan(NamedTuple):
    kernel: KernelFunction
    arguments: Sequence[Any]
    """Each tensor in them becomes a pointer. After them the kernel takes the trip count of each loop."""
    loops: Sequence[KernelLoop]
    """The first is shared out among the programs."""
    lean: bool = False
    """It stands for a vendor's kernel with little code and no tiling to read, which starts sooner."""


class Device:
    def __init__(self, runner: Runner, *, values: bool = True, site: Site = _NOWHERE, counted: bool = True) -> None:
        """Without `values` nothing is computed or stored, and a launch like an earlier one reuses its timeline.

        Row and expert numbers are then not read either: they are taken to be evenly spread.
        Unless `counted`, every launch is a trial, and adds nothing to the result.
        """
        self.runner, self.values, self.site = runner, values, site
        self.resources = Resources.of(runner.target.hardware)
        self.launched: list[Timeline] = []
        self._counted = counted
        self._interpreting = False
        self._buffers = 0
        self._known: dict[Hashable, Timeline | None] = {}
        """None for a plan that does not fit."""

    def buffer(self, name: str, size: int, *, fill: Callable[[], Array] | None = None, cached: bool = False) -> Buffer:
        """`size` bytes: what `fill` returns, or zeros. They are made only when values need them.

        `cached` says that an op finds them in the shared cache, as it does activations that were just written.
        """
        self._buffers += 1
        return Buffer(self._buffers, name, size, self.site, cached=cached, fill=fill)

    def empty(
        self,
        dtype: DType | Quantised,
        shape: Sequence[int],
        name: str = "scratch",
        *,
        cached: bool = True,
        nz: bool = False,
    ) -> Tensor:
        """A dense tensor of zeros, in a buffer of its own."""
        return Tensor.dense(self.buffer(name, stored_bytes(dtype, shape, nz=nz), cached=cached), dtype, shape, nz=nz)

    def upload(self, array: Array, name: str = "input") -> Tensor:
        """A dense copy of an array."""
        if (dtype := dtype_named(array.dtype.name)) is None or dtype.bits < 8:
            raise InputError(f"there are no tensors of {array.dtype}")
        copy = np.array(array, order="C")
        return Tensor.dense(self.buffer(name, copy.nbytes, fill=lambda: copy, cached=True), dtype, copy.shape)

    @contextmanager
    def recording(self) -> Iterator[list[Timeline]]:
        """Gives a list that, after the block, holds the timeline of each launch made in it."""
        start, timelines = len(self.launched), list[Timeline]()
        yield timelines
        timelines += self.launched[start:]

    @contextmanager
    def interpreting(self) -> Iterator[None]:
        """In the block, ops only compute their values, in the reference interpreter. Nothing is launched or timed."""
        self._interpreting = True
        try:
            yield
        finally:
            self._interpreting = False

    def repeat(self, timeline: Timeline) -> None:
        """Count an earlier launch once more."""
        if self._counted:
            self.runner.repeat(timeline)

    def launch(self, name: str, plan: Callable[[Resources], KernelPlan]) -> None:
        """`plan` tiles the op for the room that it is given. If the result does not fit, it is given less."""
        resources = self.resources
        for _ in range(_MOST_ATTEMPTS):
            if self._attempt(name, plan(resources)):
                return
            resources = resources.reduced()
        raise InputError(f"no tiling of {name} fits on {self.runner.target.figures.name}")

    def _attempt(self, name: str, plan: KernelPlan) -> bool:
        """Whether the plan fits, and so has run."""
        kernel, arguments, loops = plan.kernel, plan.arguments, [plan.loops[0].evenly(), *plan.loops[1:]]
        tensors: list[Tensor] = []
        types = [*_typed(tuple(arguments), tensors), *["i32"] * len(loops)]
        buffers = list(dict.fromkeys(tensor.buffer for tensor in tensors))
        key = name, kernel, plan.lean, *types, *loops, *(_placement(tensor, buffers) for tensor in tensors)
        if key in self._known:
            if (known := self._known[key]) is not None:
                self.repeat(known)
                self.launched.append(known)
            return known is not None
        program = compile_kernel(kernel, dict(zip(kernel.arg_names, types, strict=True)), {})
        pointers = [View(x.buffer.allocation, x.offset, 0, layout(x.element, ())) for x in tensors]
        grid = loops[0].wave, 1, 1

        def tiled(trips: Trips) -> TileLaunch:
            return TileLaunch(program, grid, [*pointers, *trips], buffers, _OPTIONS | _BY_HAND)

        def lowered(trips: Trips) -> Launch:
            launch = self.runner.target.lower(tiled(trips))
            return replace(launch, kernel=replace(launch.kernel, name=name), library="lean" if plan.lean else "general")

        all_trips = tuple(loop.trips for loop in loops)
        if self._interpreting:
            interpret(tiled(all_trips))
            return True
        if not (whole := lowered(all_trips)).fits:
            self._known[key] = None
            return False
        if self.values:
            timeline = self.runner.launch(whole, trial=not self._counted, consumed=True)
        elif self.runner.settings.exact or is_short(loops):
            timeline = self._known[key] = self._timed(whole)
        else:
            timeline = self._known[key] = time_shortened(
                loops,
                self.runner.settings.sample_instructions / _OPS_IN_A_SAMPLE,
                trial=lambda trips: self.runner.launch(lowered(trips), trial=True),
                run=lambda trips: self._timed(lowered(trips)),
            )
        self.launched.append(timeline)
        return True

    def _timed(self, launch: Launch) -> Timeline:
        timeline = self.runner.launch(launch, trial=not self._counted, timing_only=True)
        # The usual advice, to ask for values, would not help here.
        timeline.unchecked = [
            text.partition(";")[0] if text.startswith("values") else text for text in timeline.unchecked
        ]
        return timeline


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


def _placement(tensor: Tensor, buffers: Sequence[Buffer]) -> Hashable:
    """What a tensor's address means for time: where it lies in a line, what it aliases, and whether it is cached."""
    return tensor.offset % 512, buffers.index(tensor.buffer), tensor.buffer.cached and tensor.buffer.memory.size
