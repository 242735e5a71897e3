"""Runs a tile program on an Ascend and in the interpreter, and holds the one against the other."""

from itertools import count

import numpy as np
from lowering.raw_streams import ascend, faults

from tiletick.hw.ascend.lowering.selection import select
from tiletick.sim.dtypes import dtype_named
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import Site
from tiletick.sim.ir.control import ConditionOp, IfOp, WhileOp, YieldOp
from tiletick.sim.memory.buffer import Buffer
from tiletick.sim.tile.builder import Builder
from tiletick.sim.tile.interpreter import interpret
from tiletick.sim.tile.program import TileLaunch

TARGET = ascend()


class Kernel(Builder):
    """Takes its arguments as it is written. Every op has a line of its own."""

    def __init__(self):
        super().__init__("kernel")
        self._lines, self._given, self._program = count(1), [], None

    def _here(self):
        return Site("kernel", next(self._lines), 1)

    def array(self, array):
        self._given.append(np.ascontiguousarray(array))
        return self.pointer(f"a{len(self._given)}", dtype_named(array.dtype.name))

    def number(self, number, dtype="i32"):
        self._given.append(number)
        return self.scalar(f"n{len(self._given)}", dtype_named(dtype))

    def choose(self, condition, *arms):
        blocks = []
        for arm in arms:
            blocks.append(self.block()[0])
            with self.inside(blocks[-1]):
                self.emit(YieldOp, results := arm())
        return self.emit(IfOp, [condition], [x.value.type for x in results], blocks)

    def repeat(self, carried, test, body):
        types = [x.value.type for x in carried]
        (head, asked), (work, given) = self.block(types), self.block(types)
        with self.inside(head):
            self.emit(ConditionOp, [test(*asked), *asked])
        with self.inside(work):
            self.emit(YieldOp, body(*given))
        return self.emit(WhileOp, carried, types, [head, work])

    @property
    def program(self):
        self._program = self._program or self.finish()
        return self._program

    def launch(self, blocks=1):
        arguments, buffers, arrays = [], [], []
        for given in self._given:
            if isinstance(given, np.ndarray):
                arrays.append(array := given.copy())
                name = f"a{len(arguments) + 1}"
                buffers.append(Buffer(len(buffers), name, array.nbytes, Site(""), output=True, fill=lambda a=array: a))
                given = buffers[-1].view(dtype_named(array.dtype.name), ())
            arguments.append(given)
        return TileLaunch(self.program, (blocks, 1, 1), arguments, buffers), arrays

    def run(self, blocks=1):
        """The arrays afterwards, the errors and warnings, and the timeline."""
        launch, arrays = self.launch(blocks)
        timeline = TARGET.simulate(TARGET.lower(launch), Settings(values=True))
        return arrays, faults(timeline), timeline

    def verify(self, blocks=1, tolerance=1e-5):
        reference, expected = self.launch(blocks)
        interpret(reference)
        arrays, findings, timeline = self.run(blocks)
        assert [finding.message for finding in findings] == []
        for got, want in zip(arrays, expected):
            if want.dtype.kind in "iu":
                np.testing.assert_array_equal(got, want)
            else:
                np.testing.assert_allclose(got.astype("f8"), want.astype("f8"), tolerance, tolerance)
        return timeline

    def instructions(self, core="vector"):
        """The kinds of the ops that selection gives."""
        return [type(op) for op in select(self.program, core).walk()]
