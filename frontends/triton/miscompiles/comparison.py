"""Holds one launch of a compiled kernel to the reference interpreter."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tiletick.frontends.python.arrays import HostArray
from tiletick.frontends.triton.arguments import Storage, Unbacked
from tiletick.frontends.triton.miscompiles import blame
from tiletick.frontends.triton.miscompiles.bounding import BoundingInterpreter, find_contention
from tiletick.frontends.triton.miscompiles.differences import agree_closely, find_differences
from tiletick.frontends.triton.miscompiles.intervals import Undecided
from tiletick.frontends.triton.miscompiles.shadow import Shadow
from tiletick.frontends.triton.miscompiles.wording import Element, Wrong, describe, index_in
from tiletick.frontends.triton.routes import Compiled, Grid, TileKernel
from tiletick.sim.dtypes import I1, U8, Array, DType
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import View
from tiletick.sim.ir.written_arguments import unwritten_memories
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.protocols import Runner
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.tile.program import TileLaunch
from tiletick.sim.timeline.record import State, Timeline

# The interpreter runs a block on one core, in the order of the source. With these ops that is not the whole story.
_SEVERAL_CORES = {
    **dict.fromkeys(("sub_index", "sub_count"), "it tells the vector cores of a block apart"),
    **dict.fromkeys(("core_set", "core_wait"), "its cube and vector parts signal to each other"),
}


class Comparison:
    """Make it before the launch, since it copies the buffers, and call `finish` afterwards."""

    def __init__(self, compiled: Compiled, grid: Grid, storage: Storage, runner: Runner) -> None:
        self._compiled, self._grid, self._storage, self._runner = compiled, grid, storage, runner
        self._before = {buffer.number: buffer.snapshot() for buffer in storage.written_buffers()}
        self._shared = storage.unwritten
        """The memories that neither the kernel nor the reference writes."""

    def finish(self, timeline: Timeline) -> None:
        """Adds what it finds to the timeline, so that it is saved with it."""
        if (timeline.rows.state != State.DONE).any():
            return  # the deadlock is the finding
        try:
            if reference := self._compiled.reference():
                self._reference: TileKernel = reference
                source = reference.bind(self._grid, self._storage, self._runner)
                self._shared = self._shared & unwritten_memories([source.program.body], source.arguments)
                with np.errstate(all="ignore"):
                    self._compare(timeline)
        except InputError as error:
            timeline.unchecked.append(
                f"{timeline.name} was not checked for miscompiles, since the reference stops at {error}"
            )

    def _fresh_storage(self) -> Storage:
        storage = copy(self._storage)
        before = [self._before.get(buffer.number, buffer) for buffer in storage.buffers]
        storage.buffers = [each if each.allocation.memory in self._shared else each.snapshot() for each in before]
        return storage

    def _fresh_reference(self) -> TileLaunch:
        return self._reference.bind(self._grid, self._fresh_storage(), self._runner)

    def _compare(self, timeline: Timeline) -> None:
        launch = self._fresh_reference()
        ops = {op.name for op in launch.program.body.walk()}
        interpret(launch)
        pairs = [
            _Pair(self._by_truth(got), expected, self._types(launch, got))
            for got, expected in zip(self._storage.buffers, launch.buffers)
            if got is not expected
        ]
        one_type = ops.isdisjoint(("retype", "resolve"))
        if not (pairs := [pair for pair in pairs if not pair.agrees_closely(one_type)]):
            return
        contended = find_contention(self._fresh_reference()) if "atomic" in ops else {}
        interpreter = BoundingInterpreter(self._fresh_reference(), contended)
        doubt = next((why for name, why in _SEVERAL_CORES.items() if name in ops), "")
        try:
            if not doubt:
                interpreter.run()
        except Undecided:
            doubt = interpreter.doubt or "a branch or a loop depends on rounding"
        for pair in pairs:
            shadow = interpreter.shadow(interpreter.launch.buffers[pair.got.number].memory.data)
            if doubt:
                shadow = _without_ranges(pair)
            self._judge(timeline, pair, shadow, contended, doubt or interpreter.doubt)

    def _by_truth(self, buffer: Buffer) -> Buffer:
        """Triton-Ascend computes on loaded bools as on bytes, so it may store any byte but 0 for true."""
        pairs = zip(self._storage.leaves, self._storage.values)
        pointers = [(leaf, view) for leaf, view in pairs if isinstance(leaf, HostArray | Unbacked)]
        types = {leaf.dtype for leaf, view in pointers if view.allocation.memory == buffer.allocation.memory}
        if types != {I1}:
            return buffer
        truths = buffer.snapshot()
        truths.memory.data[:] = buffer.memory.data != 0
        return truths

    def _types(self, launch: TileLaunch, buffer: Buffer) -> list[DType]:
        """Those of the arguments that point into a buffer."""
        views = [value for value in launch.arguments if isinstance(value, View)]
        return list(dict.fromkeys(view.dtype for view in views if view.allocation.memory == buffer.allocation.memory))

    def _judge(
        self, timeline: Timeline, pair: "_Pair", shadow: Shadow, contended: dict[int, Array], doubt: str
    ) -> None:
        got = pair.got.memory.data
        differences = list(find_differences(got, shadow, (*pair.types, U8)[0]))
        if wrong := [each for each in differences if len(each.wrong)]:
            first = min(wrong, key=lambda each: each.wrong[0])
            address, dtype = int(first.wrong[0]), first.dtype
            place = np.array([address // dtype.numpy.itemsize])
            low, high = shadow.ranges(dtype, 0, place)
            values = (shadow.view(data, dtype, 0)[place][0] for data in (got, shadow.data))
            element = Element(*self._name(pair.got, address, dtype), next(values), next(values), low[0], high[0])
            count = sum(len(each.wrong) for each in wrong)
            timeline.observed.append(describe(self._explain(timeline, pair.got, address, element, count, contended)))
        elif doubtful := [each for each in differences if len(each.doubtful)]:
            count = sum(len(each.doubtful) for each in doubtful)
            name, _ = self._name(pair.got, int(doubtful[0].doubtful[0]), doubtful[0].dtype)
            timeline.unchecked.append(
                f"{timeline.name}: `{name}` differs from the reference interpreter's in {count:,} of its elements, and "
                f"a miscompile can be neither shown nor ruled out: {doubt or _WIDE}"
            )

    def _name(self, buffer: Buffer, address: int, dtype: DType) -> tuple[str, tuple[int, ...]]:
        """The argument that holds a byte, and the element's index in it."""
        for leaf, view in zip(self._storage.leaves, self._storage.values):
            if isinstance(leaf, HostArray | Unbacked) and view.allocation.memory == buffer.allocation.memory:
                index = index_in(leaf, address - view.address) if leaf.dtype.bits == dtype.bits else None
                if index is not None:
                    return leaf.name, index
        return buffer.allocation.name, (address // dtype.numpy.itemsize,)

    def _explain(
        self,
        timeline: Timeline,
        buffer: Buffer,
        address: int,
        element: Element,
        count: int,
        contended: dict[int, Array],
    ) -> Wrong:
        views = [value for value in self._storage.values if isinstance(value, View)]
        names = {view.allocation.name for view in views if view.allocation.memory == buffer.allocation.memory}
        row = blame.compiled_store(timeline, {buffer.allocation.name, *names}, address)
        store = blame.reference_store(self._fresh_reference(), contended, buffer.number, address)
        parting = None
        if store and row is not None:
            sightings = blame.Sightings(int(timeline.threads.block[timeline.rows.thread[row]]))
            self._run_compiled(sightings.add)
            parting = blame.first_parting(store.step, sightings)
        return Wrong(timeline, element, count, row, store, parting, buffer.allocation.site)

    def _run_compiled(self, probe: Callable[[int, Array], None]) -> None:
        target = self._runner.target
        launch = self._compiled.bind(self._grid, self._fresh_storage(), self._runner)
        settings = replace(self._runner.settings, values=True, probe=probe, progress=None)
        target.simulate(launch if isinstance(launch, Launch) else target.lower(launch), settings)


_WIDE = "they rest on NaNs, undefined lanes, near ties or rounding errors that grow too large to bound"


class _Pair(NamedTuple):
    """One buffer after each of the two runs."""

    got: Buffer
    expected: Buffer
    types: Sequence[DType]

    def agrees_closely(self, one_type: bool) -> bool:
        dtype = self.types[0] if one_type and len(self.types) == 1 else None
        return agree_closely(self.got.memory.data, self.expected.memory.data, dtype)


def _without_ranges(pair: _Pair) -> Shadow:
    shadow = Shadow(pair.expected.memory.data)
    shadow.lost = True
    return shadow
