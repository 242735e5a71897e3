"""Loops, branches and scopes. Only this module knows how their operands, arguments and results are laid out."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, Self

from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Attribute, Operand, VariadicOperand
from tiletick.sim.ir.program import Block, Op, Region, StandardOp
from tiletick.sim.ir.values import Value

Flow = tuple[Sequence[Value], Sequence[Value]]
"""Values that are passed on, and the arguments or results that take them."""


class ControlOp(StandardOp):
    open_attributes = True  # hints, for the lowerings that know them

    @property
    def control_operands(self) -> Sequence[Value]:
        """The values that decide which way it goes, or how often its regions run."""
        return ()

    def flows(self) -> Sequence[Flow]:
        return ()

    def problems(self) -> Iterator[str]:
        for sources, targets in self.flows():
            if len(sources) != len(targets):
                yield f"{len(sources)} values are passed where {len(targets)} are expected"


# The ops that end a block


class ExitOp(ControlOp):
    """Leaves a region, and passes values to the op that holds it."""

    is_terminator = True


class YieldOp(ExitOp, name="yield"):
    passed = VariadicOperand()


class ConditionOp(ExitOp, name="condition"):
    """Ends the first region of a `while`. It passes its values to the body if the condition holds, or else out."""

    condition = Operand()
    passed = VariadicOperand()

    @property
    def control_operands(self) -> Sequence[Value]:
        return [self.condition]


class BranchOp(ControlOp, name="branch"):
    """Goes to another block of the same region."""

    is_terminator = True
    passed = VariadicOperand()

    def flows(self) -> Sequence[Flow]:
        return [(self.passed, self.successors[0].arguments)]


class CondBranchOp(ControlOp, name="cond_branch"):
    """Goes to its first successor if the condition holds, or else to its second."""

    is_terminator = True
    condition = Operand()
    passed_if_true = VariadicOperand(role="true")
    passed_if_false = VariadicOperand(role="false")

    @property
    def control_operands(self) -> Sequence[Value]:
        return [self.condition]

    def flows(self) -> Sequence[Flow]:
        if_true, if_false = self.successors
        return [(self.passed_if_true, if_true.arguments), (self.passed_if_false, if_false.arguments)]


def yielded(block: Block) -> Sequence[Value]:
    """What a block passes on to the op that holds it."""
    last = block.terminator
    return last.passed if isinstance(last, (YieldOp, ConditionOp)) else ()


def set_yielded(block: Block, values: Sequence[Value], site: Site) -> None:
    """If the block has left its `yield` out, one is added at `site`."""
    last = block.terminator
    if isinstance(last, (YieldOp, ConditionOp)):
        last.passed = values
    else:
        block.ops.append(YieldOp(site, list(values)))


def _exits(region: Region) -> list[Sequence[Value]]:
    """What each way out of a region passes on."""
    return [yielded(block) for block in region.blocks if not (block.ops and block.ops[-1].successors)]


# The ops that hold regions


class RegionOp(ControlOp):
    """Unless a subclass says otherwise, each region takes the operands and yields the results."""

    is_isolated = False
    """Whether the inside may run elsewhere, so that it cannot reuse what is computed outside."""

    @property
    def blocks(self) -> list[Block]:
        """The entry of each region."""
        return [region.entry for region in self.regions if region.blocks]

    def flows(self) -> Sequence[Flow]:
        inward = [(self.operands, block.arguments) for block in self.blocks]
        return [*inward, *((passed, self.results) for region in self.regions for passed in _exits(region))]


class ScopeOp(RegionOp, name="scope"):
    """Runs its one region once. An inlined call becomes one."""

    is_isolated = True
    arguments = VariadicOperand()

    @property
    def region(self) -> Region:
        return self.regions[0]

    @property
    def body(self) -> Block:
        return self.region.entry


class IfOp(RegionOp, name="if"):
    condition = Operand()

    @classmethod
    def of(
        cls, site: Site, condition: Value, then: Block, otherwise: Block | None = None, results: Sequence[Value] = ()
    ) -> Self:
        return cls.build(site, [condition], results, [Region([block]) for block in (then, otherwise) if block])

    @property
    def then_region(self) -> Region:
        return self.regions[0]

    @property
    def else_region(self) -> Region | None:
        return self.regions[1] if len(self.regions) > 1 and self.regions[1].blocks else None

    @property
    def then_block(self) -> Block:
        return self.then_region.entry

    @property
    def else_block(self) -> Block | None:
        return region.entry if (region := self.else_region) else None

    def require_else(self) -> Block:
        """The else block. An empty one is added if there is none."""
        if (block := self.else_block) is None:
            block = Block(ops=[YieldOp(self.site)])
            self.regions = [self.then_region, Region([block])]
        return block

    @property
    def control_operands(self) -> Sequence[Value]:
        return [self.condition]

    def flows(self) -> Sequence[Flow]:
        return [(passed, self.results) for region in self.regions for passed in _exits(region)]

    def keep_results(self, positions: Collection[int]) -> None:
        self.results = [self.results[position] for position in positions]
        for block in self.blocks:
            passed = yielded(block)
            set_yielded(block, [passed[position] for position in positions], self.site)


class LoopOp(RegionOp):
    initial: VariadicOperand
    """The first values of those that it carries from iteration to iteration."""

    @property
    def carried_arguments(self) -> list[Sequence[Value]]:
        """The carried values, as each of its `blocks` sees them."""
        return [block.arguments for block in self.blocks]

    @property
    def region(self) -> Region:
        """That of the body."""
        return self.regions[-1]

    @property
    def body(self) -> Block:
        return self.region.entry


class Carried(NamedTuple):
    """One value that a `for` passes from iteration to iteration."""

    initial: Value
    argument: Value
    """Its name inside the body."""
    next: Value
    """What the body yields for it."""
    result: Value


class ForOp(LoopOp, name="for"):
    """Counts upwards, from `lower` to just below `upper`."""

    lower = Operand()
    upper = Operand()
    step = Operand()
    initial = VariadicOperand()
    over_programs = Attribute(False, key="programs")
    """It is the loop in which a block runs its share of a folded grid's programs."""
    num_stages = Attribute[int | None](None)
    unroll = Attribute[int | None](None)
    bind_sub_block = Attribute(False)
    """Its iterations are dealt out to a block's vector cores."""

    @classmethod
    def of(
        cls,
        site: Site,
        bounds: Sequence[Value],
        body: Block,
        initial: Sequence[Value] = (),
        results: Sequence[Value] = (),
        /,
        **attributes: Any,
    ) -> Self:
        """`bounds` are the lower one, the upper one and the step. The body is made by `new_body`."""
        return cls.build(site, [*bounds, *initial], results, [Region([body])], **attributes)

    @staticmethod
    def new_body(index: Value, arguments: Sequence[Value] = ()) -> Block:
        return Block([index, *arguments])

    @property
    def bounds(self) -> Sequence[Value]:
        """The lower one, the upper one and the step."""
        return self.operands[:3]

    @property
    def index(self) -> Value:
        return self.body.arguments[0]

    @property
    def arguments(self) -> Sequence[Value]:
        """The carried values, as the body sees them."""
        return self.body.arguments[1:]

    @property
    def carried_arguments(self) -> list[Sequence[Value]]:
        return [self.arguments]

    @property
    def carried(self) -> list[Carried]:
        return list(map(Carried, self.initial, self.arguments, yielded(self.body), self.results))

    @carried.setter
    def carried(self, carried: Sequence[Carried]) -> None:
        self.initial = [each.initial for each in carried]
        self.body.arguments = [self.index, *(each.argument for each in carried)]
        set_yielded(self.body, [each.next for each in carried], self.site)
        self.results = [each.result for each in carried]

    @property
    def control_operands(self) -> Sequence[Value]:
        return self.bounds

    def flows(self) -> Sequence[Flow]:
        arguments = self.arguments
        again = [(passed, arguments) for passed in _exits(self.region)]
        return [(self.initial, arguments), *again, (arguments, self.results)]


class WhileOp(LoopOp, name="while"):
    """Runs its test, which ends in `condition`, and then its body, which yields the test's next arguments."""

    initial = VariadicOperand()

    @classmethod
    def of(
        cls,
        site: Site,
        test: Block,
        body: Block,
        initial: Sequence[Value] = (),
        results: Sequence[Value] = (),
        /,
        **attributes: Any,
    ) -> Self:
        return cls.build(site, initial, results, [Region([test]), Region([body])], **attributes)

    @property
    def test_region(self) -> Region:
        return self.regions[0]

    @property
    def test(self) -> Block:
        return self.test_region.entry

    @property
    def control_operands(self) -> Sequence[Value]:
        exits = (block.terminator for block in self.test_region.blocks)
        return [op.condition for op in exits if isinstance(op, ConditionOp)]

    def flows(self) -> Sequence[Flow]:
        flows: list[Flow] = [(self.initial, self.test.arguments)]
        flows += [(passed, self.test.arguments) for passed in _exits(self.region)]
        for passed in _exits(self.test_region):
            flows += [(passed, self.body.arguments), (passed, self.results)]
        return flows

    def problems(self) -> Iterator[str]:
        if not self.control_operands:
            yield "the first region of a `while` must end in `condition`"
        yield from super().problems()


def is_program_loop(op: Op | None) -> bool:
    return isinstance(op, ForOp) and op.over_programs


def program_loop(body: Block) -> ForOp | None:
    return next((op for op in body.ops if isinstance(op, ForOp) and op.over_programs), None)
