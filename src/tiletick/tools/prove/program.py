"""A launch as the proof sees it: the threads of one block, each with its code and the target's model of its ops."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import partial

from tiletick.sim.engine.launch import Launch, Stream
from tiletick.sim.io.source import Site
from tiletick.sim.ir import views
from tiletick.sim.ir.control import WhileOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.program import MachineOp, Op, StandardOp
from tiletick.sim.ir.ssa import inside
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.protocols.sync_model import SyncModel
from tiletick.tools.prove.code import Code, flatten
from tiletick.tools.prove.doubts import Doubt
from tiletick.tools.prove.global_buffers import GlobalBuffers
from tiletick.tools.prove.terms import Algebra
from tiletick.tools.prove.values import Evaluator, Symbolic, argument


@dataclass(eq=False)
class Thread:
    number: int
    code: Code
    evaluator: Evaluator
    arguments: dict[Value, Symbolic]
    last_uses: dict[Value, int]
    """For each leaf, the last step that needs it."""


class Program:
    def __init__(self, launch: Launch, model: SyncModel, without: Collection[Site]) -> None:
        """The ops at the sites `without` are left out."""
        self.launch, self.model, self.without = launch, model, without
        # Sync that is left out to see whether it is needed may be there for the sake of global memory.
        self.buffers = GlobalBuffers(launch, with_reloads=bool(without))
        self.algebra = Algebra()

    def refusals(self) -> list[Doubt]:
        """The reasons for which no attempt need be made."""
        found: dict[tuple[str, Site], None] = {}
        thread = 0
        for stream in self.launch.kernel.streams:
            def_use = DefUse(stream.body)
            for op in stream.body.walk():
                if op.site not in self.without and (reason := self._refusal(op, thread, def_use)):
                    found[reason, op.site] = None
            thread += stream.copies
        return [Doubt(reason, [site], is_final=True) for reason, site in found]

    def _refusal(self, op: Op, thread: int, def_use: DefUse) -> str | None:
        if op.successors:
            return "branches between blocks are not followed, only `for`, `while` and `if`"
        if isinstance(op, WhileOp) and self._polls(op, def_use):
            return "this loop may read global memory until another core has written it"
        if isinstance(op, views.Resolve) and self.buffers.may_alias:
            return "this buffer is given by its address, so it may be one that the cores share"
        return None if isinstance(op, StandardOp) else self.model.refusal(op, thread)

    def _polls(self, loop: WhileOp, def_use: DefUse) -> bool:
        """Whether it ends on something that it loads, and reads global memory that another block may write."""
        deciding = reachable(loop.control_operands, def_use.sources)
        ops = [op for op in inside(loop) if op.touches()]
        if all(deciding.isdisjoint(op.results) for op in ops):
            return False
        reads = (touch for op in ops for touch in op.touches() if touch.mode is not Mode.WRITE)
        return any(self.buffers.may_change(touch.buffer) for touch in reads)

    def threads(self) -> list[Thread]:
        threads: list[Thread] = []
        for stream in self.launch.kernel.streams:
            def_use = DefUse(stream.body)
            code = flatten(stream.body, def_use, partial(self._wanted, def_use), self.model.joins_threads)
            arguments = self._arguments(stream)
            for copy in range(stream.copies):
                evaluator = Evaluator(self.algebra, def_use, code.inductions, copy, stream.copies)
                threads.append(Thread(len(threads), code, evaluator, arguments, code.last_uses(evaluator.leaves)))
        return threads

    def _arguments(self, stream: Stream) -> dict[Value, Symbolic]:
        given = enumerate(zip(stream.body.entry.arguments, self.launch.arguments))
        return {value: argument(self.algebra, position, value, each) for position, (value, each) in given}

    def _wanted(self, def_use: DefUse, op: Op) -> list[Value]:
        """The values that can bear on what an instruction touches, or on its flags."""
        wanted = [*self.model.decisive_operands(op)]
        spare = [*op.data_operands(), *self.model.ignored_operands(op)]
        on_chip = any(value.space and self.buffers.follows(value) for value in op.operands)
        for value in op.operands:
            if not value.space:
                if value in spare and def_use.constant(value) is None:
                    spare.remove(value)  # it may have another role as well
                elif on_chip and value.dtype.kind != "float":
                    wanted.append(value)
            elif self.buffers.follows(value):
                wanted.append(value)
            elif on_chip and not (isinstance(op, MachineOp) and op.indirect):
                sizes = sizes_of(value, def_use)
                wanted += [value] if sizes is None else [size for size in sizes if isinstance(size, Value)]
        return wanted


def sizes_of(buffer: Value, def_use: DefUse) -> Sequence[int | Value] | None:
    """If they can be had without the rest of the view, whose address may depend on much else."""
    assert isinstance(buffer.type, BufferType)
    maker = def_use.makers.get(buffer)
    if isinstance(maker, views.Reinterpret | views.ByteView):
        return maker.sizes
    if isinstance(maker, views.Subview):
        return [maker.sizes[axis] for axis in maker.kept]
    return None if None in buffer.type.shape else buffer.type.sizes
