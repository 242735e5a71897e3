"""Where the library's ops run: makes buffers, and compiles and launches kernels through a `Runner`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress

import numpy as np

from tiletick.frontends.library.calls import NOWHERE, KernelPlan, LibraryCall
from tiletick.frontends.library.tensor import Quantised, Tensor, stored_bytes
from tiletick.frontends.library.tiling import Resources
from tiletick.sim.dtypes import Array, DType, dtype_named
from tiletick.sim.io.source import InputError
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.protocols import Runner, Timing
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.timeline.record import Timeline

_MOST_ATTEMPTS = 12


class Device:
    def __init__(
        self,
        runner: Runner,
        *,
        values: bool = True,
        counted: bool = True,
        work: Callable[["Device"], object] | None = None,
    ) -> None:
        """Without `values` nothing is computed or stored, and a launch like an earlier one reuses its timeline.

        Row and expert numbers are then not read either: they are taken to be evenly spread.
        Unless `counted`, every launch is a trial, and adds nothing to the result.
        `work` makes, on the device that it is given, the calls that this one will get. That lists the launches ahead
        of time, so that several cores can simulate them.
        """
        self.runner, self.values, self.site = runner, values, NOWHERE
        self.resources = Resources.of(runner.target.hardware)
        self.launched: list[Timeline] = []
        self._counted, self._work = counted, work
        self._listed: dict[Hashable, LibraryCall] | None = None
        """Given if launches are only to be listed."""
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

    @contextmanager
    def uncounted(self) -> Iterator[None]:
        """In the block, launches add nothing to the result. `repeat` counts them afterwards."""
        counted, self._counted = self._counted, False
        try:
            yield
        finally:
            self._counted = counted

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
        call = LibraryCall.of(name, plan)
        if call.likeness in self._known:
            if (timeline := self._known[call.likeness]) is not None:
                self.repeat(timeline)
        elif self._interpreting:
            interpret(call.tiled(call.trips))
            return True
        elif self._listed is not None:
            self._listed.setdefault(call.likeness, call)
            return True
        elif not self.values:
            timeline = self._known[call.likeness] = self._timed(call)
        elif (whole := call.lowered(self.runner.target, call.trips)).fits:
            timeline = self.runner.launch(whole, trial=not self._counted, consumed=True)
        else:
            timeline = self._known[call.likeness] = None
        if timeline is not None:
            self.launched.append(timeline)
        return timeline is not None

    def _timed(self, call: LibraryCall) -> Timeline | None:
        timeline = self.runner.recall(call.timing(), trial=not self._counted, upcoming=self._work and self._upcoming)
        if timeline is not None and self.site != NOWHERE:
            timeline.allocations = [
                each._replace(site=self.site) if each.site == NOWHERE else each for each in timeline.allocations
            ]
        return timeline

    def _upcoming(self) -> list[Timing]:
        """The launches that the caller's work makes, if every first plan fits."""
        lister = Device(self.runner, values=False, counted=False)
        lister._listed = {}
        if self._work:
            with suppress(InputError):  # the real run will come to it
                self._work(lister)
        return [call.timing() for call in lister._listed.values()]
