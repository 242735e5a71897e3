"""Runs a stream. The program is flattened once into basic blocks of statements over a list of registers."""

from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

from tiletick.sim.engine import steps
from tiletick.sim.engine.basic_block import FAULTS, BasicBlock, Registers, Statement, placed
from tiletick.sim.engine.thread import Handler, Run, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.arithmetic import UNCHANGED, ArithOp, Constant, converter
from tiletick.sim.ir.control import (
    BranchOp,
    CondBranchOp,
    ConditionOp,
    ExitOp,
    ForOp,
    IfOp,
    ScopeOp,
    WhileOp,
)
from tiletick.sim.ir.dataflow import Dataflow
from tiletick.sim.ir.positions import PositionOp
from tiletick.sim.ir.program import Block, MachineOp, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Resolve, ViewOp


class InstructionSet(Protocol):
    def behaviour(self, op: Op) -> Handler:
        """Raises InputError for an op that the target does not model."""

    def scalar_cycles(self, op: Op) -> int:
        """What a scalar, address or control op costs the dispatcher."""


Exit = Callable[[ExitOp | None], None]
"""Ends the current basic block, given the `yield` or `condition` that leaves a region."""


class Executable:
    def __init__(self, body: Region, instructions: InstructionSet, run: Run) -> None:
        self._instructions = instructions
        self._run = run
        flow = Dataflow(body)
        self.needs_values = flow.needs_values
        floats = [value for value in body.entry.arguments if value.space is None and value.dtype.kind == "float"]
        data = [*flow.loaded, *floats] if run.numbering else flow.loaded
        self._loaded = flow.downstream(data)  # only these can be undefined, or numbered
        self._initial: Registers = []
        self._registers: dict[Value, int] = {}
        self._constants: dict[int, Any] = {}
        self.constants: Mapping[int, Any] = self._constants
        self._known: ChainMap[Any, int] = ChainMap()
        self._steering: set[int] = set()
        """The registers that decide where a block goes next."""
        self._blocks: list[BasicBlock] = []
        self._parameters = self._all(body.entry.arguments)
        self._current = self._new_block()
        self._region(body, lambda op: None)

    def stream(self, thread: Thread, arguments: Sequence[Any]) -> Iterator[None]:
        """Yields whenever `thread.batch` holds instructions. Their effects have been applied by then."""
        registers = self._initial.copy()
        for register, argument in zip(self._parameters, arguments):
            registers[register] = argument
        run, batch, uncounted = self._run, thread.batch, 0
        counted_together = min(run.settings.max_instructions // 16, 256)
        block: BasicBlock | None = self._blocks[0]
        while block is not None:
            if block.statements:
                block.run(registers, thread)
            thread.scalar_cycles += block.cycles
            uncounted += 1 + len(batch)
            if uncounted > counted_together:
                run.count(thread, uncounted)
                uncounted = 0
            if batch:
                yield
            block = block.choose_next(registers, thread) if block.choose_next else block.next
        run.count(thread, uncounted)

    def sites(self, ran: bool) -> set[Site]:
        return {site for block in self._blocks if bool(block.runs) == ran for site in block.sites}

    def is_shared(self, register: int) -> bool:
        return register in self._shared

    @cached_property
    def _shared(self) -> set[int]:
        amounts = (amount for growing in self._run.sampled_loops.values() for amount in growing.values())
        shared = self._steering.union(self._registers[amount] for amount in amounts if amount in self._registers)
        return shared.union(*(block.inputs() for block in self._blocks))

    def _register(self, value: Value) -> int:
        if value not in self._registers:
            self._registers[value] = self._scratch()
        return self._registers[value]

    def _all(self, values: Sequence[Value]) -> list[int]:
        return [self._register(value) for value in values]

    def _scratch(self) -> int:
        self._initial.append(None)
        return len(self._initial) - 1

    def _new_block(self) -> BasicBlock:
        self._blocks.append(BasicBlock(self))
        return self._blocks[-1]

    def _add(self, op: Op, statement: Statement) -> None:
        self._current.add(op, statement)

    def _region(self, region: Region, leave: Exit) -> None:
        starts = {block: self._new_block() for block in region.blocks[1:]}
        passed: set[Block] = set()
        if starts:
            self._add(region.entry.ops[-1], steps.assign(turns := self._scratch(), 0))
        self._known = self._known.new_child()
        for block in region.blocks:
            self._current = starts.get(block, self._current)
            passed.add(block)
            if block in starts:
                self._known.maps[0].clear()
            last = block.terminator
            for op in block.ops[:-1] if last else block.ops:
                try:
                    self._op(op)
                except FAULTS as error:
                    raise placed(error, op) from error
            if isinstance(last, BranchOp | CondBranchOp):
                if starts and not passed.isdisjoint(last.successors):
                    self._add(last, steps.count_turn(turns))
                self._branch(last, starts)
            else:
                leave(last if isinstance(last, ExitOp) else None)
        self._known = self._known.parents

    def _op(self, op: Op) -> None:
        if isinstance(op, Constant):
            self._constant(op.result, converter(op.result.dtype)(op.value))
        elif isinstance(op, ArithOp | ViewOp):
            self._pure(op)
        elif isinstance(op, ForOp):
            self._for(op)
        elif isinstance(op, IfOp):
            self._if(op)
        elif isinstance(op, WhileOp):
            self._while(op)
        elif isinstance(op, ScopeOp):
            self._scope(op)
        elif op.is_terminator:
            raise InputError(f"`{op.name}` must be the last op of its block")
        elif isinstance(op, PositionOp | Resolve):
            self._current.cycles += self._instructions.scalar_cycles(op)
            self._call(op, Handler(steps.position(op)))
        elif op.site not in self._run.settings.without:
            self._current.sites.append(op.site)
            behaviour, price = self._instructions.behaviour(op), self._run.settings.repriced.get(op.site)
            if probe := self._run.settings.probe:
                behaviour = behaviour.probed(probe)
            if numbering := self._run.numbering:
                behaviour = numbering.followed(op, behaviour)
            self._call(op, behaviour.repriced(price) if price else behaviour)

    def _constant(self, value: Value, constant: Any) -> None:
        key = (value.type, repr(constant) if isinstance(constant, float) else constant)
        if value not in self._registers and key in self._known:
            self._registers[value] = self._known[key]
        register = self._known.maps[-1][key] = self._register(value)
        self._initial[register] = self._constants[register] = constant

    def _pure(self, op: ArithOp | ViewOp) -> None:
        """Constants are folded and repeats are shared, as the compiler's back end would."""
        result, expression = op.result, op.scalar_expression()
        sources = self._all(op.operands)
        if all(source in self._constants for source in sources):
            function = expression.function(len(sources))
            try:
                return self._constant(result, function(*(self._constants[source] for source in sources)))
            except (InputError, ZeroDivisionError):
                pass  # a fault only if the op is reached
        key = (type(op), result.type, repr(op.attributes), *sources) if op.pure else op
        if key in self._known and result not in self._registers:
            self._registers[result] = self._known[key]
            return None
        if result.space is not None:
            sources = [self._defined(op, value, "an address") for value in op.operands]
        self._current.cycles += self._instructions.scalar_cycles(op)
        if expression is UNCHANGED and result not in self._registers:  # a widening, which changes no value
            self._registers[result] = self._known[key] = sources[0]
            return None
        target = self._known[key] = self._register(result)
        doubtful = [place for place, value in enumerate(op.operands) if value in self._loaded and result.space is None]
        return self._add(op, steps.pure(op, expression, sources, target, doubtful))

    def _call(self, op: Op, behaviour: Handler) -> None:
        data: list[Value] = []
        if behaviour.takes_undefined and isinstance(op, MachineOp):
            data = [*op.data_operands(), *op.shown_operands()]
        sources = [
            self._register(value) if value in data else self._defined(op, value, "an address") for value in op.operands
        ]
        block = self._current
        if behaviour.chosen:
            self._add(op, steps.issue_chosen(behaviour.chosen, sources[0]))
        elif behaviour.always is None:
            self._add(op, steps.call(behaviour.run, sources, self._all(op.results)))
        elif block.fixed:
            block.fixed.append(behaviour.always)
        else:
            self._add(op, steps.issue(fixed := [behaviour.always]))
            block.fixed = fixed
        if behaviour.suspends:
            self._current = self._jump(self._new_block())

    def _defined(self, op: Op, value: Value, use: str) -> int:
        """A register that holds the value, after it has been reported if it is undefined."""
        if value not in self._loaded:
            return self._register(value)
        plain = self._scratch()
        self._add(op, steps.require_defined(self._register(value), plain, use, op.site))
        return plain

    def _move(self, op: Op | None, values: Sequence[Value], targets: Sequence[Value]) -> None:
        if len(values) != len(targets):
            raise InputError(
                f"{len(values)} values are passed where {len(targets)} are expected", op.site if op else None
            )
        if op and values:
            self._add(op, steps.move(self._all(values), self._all(targets)))

    def _jump(self, target: BasicBlock) -> BasicBlock:
        self._current.next = target
        return target

    def _fork(self, op: IfOp | ConditionOp | CondBranchOp) -> tuple[BasicBlock, BasicBlock]:
        condition = self._defined(op, op.condition, "a branch")
        self._steering.add(condition)
        taken, not_taken = self._new_block(), self._new_block()
        self._current.cycles += self._instructions.scalar_cycles(op)
        self._current.choose_next = lambda registers, thread: taken if registers[condition] else not_taken
        return taken, not_taken

    def _yield_to(self, targets: Sequence[Value], block: BasicBlock) -> Exit:
        def leave(op: ExitOp | None) -> None:
            self._move(op, op.operands if op else (), targets)
            self._jump(block)

        return leave

    def _branch(self, op: BranchOp | CondBranchOp, starts: dict[Block, BasicBlock]) -> None:
        if not all(successor in starts for successor in op.successors):
            raise InputError("a branch must go to a later block of its own region, not the entry", op.site)
        edges = self._fork(op) if isinstance(op, CondBranchOp) else [self._current]
        for edge, (passed, arguments), successor in zip(edges, op.flows(), op.successors):
            self._current = edge
            self._move(op, passed, arguments)
            self._jump(starts[successor])

    def _scope(self, op: ScopeOp) -> None:
        after = self._new_block()
        self._move(op, op.arguments, op.body.arguments)
        self._region(op.region, self._yield_to(op.results, after))
        self._current = after

    def _if(self, op: IfOp) -> None:
        after = self._new_block()
        for edge, region in zip(self._fork(op), (op.then_region, op.else_region or Region([Block()]))):
            self._current = edge
            self._region(region, self._yield_to(op.results, after))
        self._current = after

    def _for(self, op: ForOp) -> None:
        carried = op.arguments
        bounds = [self._defined(op, value, "a branch") for value in op.bounds]
        index, state = self._register(op.index), self._scratch()
        sample = steps.programs if op.over_programs and self._run.launch.folding else self._iterations(op)
        self._move(op, op.initial, carried)
        self._add(op, steps.enter_for(op.site, bounds, state, sample))
        self._steering.add(state)
        head, body, after = self._new_block(), self._new_block(), self._new_block()
        self._jump(head)
        head.cycles = self._instructions.scalar_cycles(op)
        head.choose_next = steps.next_iteration(self._run.recorder, op.site, state, index, body, after)
        self._current = body
        self._region(op.region, self._yield_to(carried, head))
        self._current = after
        self._move(op, carried, op.results)

    def _iterations(self, op: ForOp) -> Callable[[range, Registers, Thread], Iterator[tuple[int, int]]]:
        """Gives the number and the index of each iteration that a thread runs."""
        run, places = self._run, self._registers

        def sampled(indices: range, registers: Registers, thread: Thread) -> Iterator[tuple[int, int]]:
            assert run.waves
            following = 0
            for number in run.waves(thread, len(indices)):
                if gap := number - following:
                    thread.loops.clear()  # this loop's length no longer foretells the run's
                    for value, amount in run.sampled_loops[op].items():
                        skipped = registers[places[value]] + gap * registers[places[amount]]
                        registers[places[value]] = converter(value.dtype)(skipped)
                following = number + 1
                yield number, indices[number]

        def iterations(indices: range, registers: Registers, thread: Thread) -> Iterator[tuple[int, int]]:
            return sampled(indices, registers, thread) if op in run.sampled_loops else enumerate(indices)

        return iterations

    def _while(self, op: WhileOp) -> None:
        state, last_carried = self._scratch(), self._scratch()
        self._move(op, op.initial, op.test.arguments)
        self._add(op, steps.enter_while(state, op.site))
        self._add(op, steps.assign(last_carried, None))
        self._steering.add(state)
        head, test, again, after = (self._new_block() for _ in range(4))
        self._jump(head)
        head.choose_next = steps.next_iteration(self._run.recorder, op.site, state, self._scratch(), test, after)

        def decide(condition: ExitOp | None) -> None:
            if not isinstance(condition, ConditionOp):
                raise InputError("the first region of a `while` must end in `condition`", op.site)
            exits = ((op.body.arguments, again), (op.results, after))
            for edge, (targets, block) in zip(self._fork(condition), exits):
                self._current = edge
                self._move(condition, condition.passed, targets)
                self._jump(block)

        self._current = test
        # Without loaded values, the carried ones alone decide how the loop goes on.
        if not self.needs_values and not any(value.shape for value in op.initial):
            self._add(op, steps.require_progress(self._all(op.test.arguments), last_carried))
        self._region(op.test_region, decide)
        self._current = again
        self._region(op.region, self._yield_to(op.test.arguments, head))
        self._current = after
        self._add(op, steps.leave_loop(state))
