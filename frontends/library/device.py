"""Where the library's ops run: makes buffers, and compiles and launches kernels through a `Runner`."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tiletick.frontends.library.tensor import Quantised, Tensor, stored_bytes
from tiletick.sim.dtypes import Array, DType, dtype_named
from tiletick.sim.launch import Buffer
from tiletick.sim.protocols import Runner
from tiletick.sim.source import InputError, Site
from tiletick.sim.timeline import Timeline


class Device:
    def __init__(self, runner: Runner, *, values: bool = True, site: Site = Site("")) -> None:
        """Without `values` nothing is computed or stored, and a launch like an earlier one reuses its timeline.

        Row and expert numbers are then not read either: they are taken to be evenly spread.
        """
        self.runner, self.values, self.site = runner, values, site
        self.launched: list[Timeline] = []
        self._buffers = 0
        self._known: dict[Hashable, Timeline] = {}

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
