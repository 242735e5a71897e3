"""A tile program in the form that the lowering wants, and where each of its values comes from and goes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import ForOp, RegionOp, ScopeOp, WhileOp, yielded
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.inlining import inline_scopes
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks
from tiletick.sim.ir.values import Value
from tiletick.sim.ir.views import Resolve
from tiletick.sim.tile.addresses import block_accesses
from tiletick.sim.tile.addresses.blocks import BlockAccess, BlockAtomic, BlockLoad, BlockOp, BlockStore, data_of
from tiletick.sim.tile.dots import fuse_additions
from tiletick.sim.tile.memory_ops import Access, Atomic, Load, Store
from tiletick.sim.tile.program import TileProgram
from tiletick.sim.tile.program_ops import Barrier, CoreBarrier, CoreFlag, Hint, Partitions, Pipe
from tiletick.sim.tile.tidy import tidy

# One core runs a whole program, in order, so these have nothing to do.
_IDLE = (Barrier, Hint, CoreFlag)
_REFUSED: dict[type[Op], str] = {
    **dict.fromkeys((Partitions, Pipe), "a core has one compute stream, and no warps to specialise"),
    CoreBarrier: "programs of different waves never run at the same time",
}
_BLOCK_OPS: dict[type[Op], type[BlockOp]] = {Load: BlockLoad, Store: BlockStore, Atomic: BlockAtomic}


class Outline:
    """Scopes are inlined, every block ends in an exit, and every access is a block op, even a scalar's."""

    def __init__(self, program: TileProgram) -> None:
        self.name, self.sources = program.name, program.sources
        region = block_accesses(program).body
        fuse_additions(region)
        tidy(region)
        first = next(region.walk(), None)
        self.site = Site(first.site.file, first.site.line) if first else Site(next(iter(program.sources), program.name))
        self.body = _normalised(region, self.site)
        def_use = DefUse(self.body)
        self.makers = def_use.makers | def_use.owners
        """A region's arguments are made by its op."""
        self.users, self._sources = def_use.users, def_use.sources_and_controls
        self.around: dict[Op, tuple[RegionOp, ...]] = {}
        """The ops that enclose each, outermost first."""
        self.places: dict[Op, tuple[Block, int]] = {}
        self.passes: dict[Op, list[tuple[Value, Value]]] = {}
        """What a control op or an exit passes on, and the variable that takes it."""
        self.variables: dict[Value, Value] = {}
        """For each argument or result of a control op, the one that stands for all that hold the same."""
        self.assigned: dict[Value, list[Value]] = defaultdict(list)
        """All that is passed to each variable."""
        self._visit(self.body, ())
        self.accesses: dict[Op, BlockAccess] = {op: op.access for op in self.around if isinstance(op, BlockOp)}
        self.transfers = [op for op, access in self.accesses.items() if access.pointer.space == GLOBAL]
        self.loads: list[Op] = [op for op in self.transfers if isinstance(op, BlockLoad) and op.results[0].shape]
        """Those of tiles in global memory, which a mapping has a choice for."""
        self.names = self._names()

    def _visit(self, block: Block, around: tuple[RegionOp, ...]) -> None:
        for position, op in enumerate(block.ops):
            self.around[op], self.places[op] = around, (block, position)
            if isinstance(op, RegionOp):
                for inner in op.blocks:
                    self._visit(inner, (*around, op))
                self._connect(op)

    def _connect(self, op: RegionOp) -> None:
        if isinstance(op, ForOp):
            self.variables.update(zip(op.arguments, op.results))
            self._pass(op, op.initial, op.results)
            self._pass_from(op.body, op.results)
        elif isinstance(op, WhileOp):
            self.variables.update(zip(op.body.arguments, op.results))
            self._pass(op, op.initial, op.test.arguments)
            self._pass_from(op.body, op.test.arguments)
            self._pass_from(op.test, op.results)
        else:
            self._pass(op, (), ())
            for block in op.blocks:
                self._pass_from(block, op.results)

    def _pass_from(self, block: Block, variables: Sequence[Value]) -> None:
        self._pass(block.ops[-1], yielded(block), variables)

    def _pass(self, giver: Op, values: Sequence[Value], variables: Sequence[Value]) -> None:
        self.passes[giver] = list(zip(values, variables))
        for value, variable in self.passes[giver]:
            self.variables[variable] = variable
            self.assigned[variable].append(value)

    def arguments_behind(self, op: Op) -> list[int] | None:
        """The positions of the arguments that an access may go through. None if it makes a pointer of a number."""
        origins = reachable([self.accesses[op].pointer], self._sources, lambda value: value.space)
        if any(isinstance(self.makers.get(value), Resolve) for value in origins):
            return None
        return [position for position, argument in enumerate(self.body.arguments) if argument in origins]

    def varies_with(self, op: Op, loop: ForOp) -> bool:
        return not reachable(op.operands, self._sources).isdisjoint(loop.body.arguments)

    def _names(self) -> dict[Op, str]:
        """Each transfer goes by its pointer. Where loads or stores share one, the later ones are numbered."""
        names, seen = {}, Counter[tuple[str, bool]]()
        for op in sorted(self.transfers, key=lambda op: op not in self.loads):
            positions = self.arguments_behind(op)
            name = (self.body.arguments[positions[0]].name or f"argument {positions[0]}") if positions else "pointer"
            seen[key := (name, isinstance(op, BlockLoad))] += 1
            names[op] = name if seen[key] == 1 else f"{name}.{seen[key]}"
        return names


def _normalised(region: Region, site: Site) -> Block:
    for op in region.walk():
        if reason := _REFUSED.get(type(op)):
            raise InputError(f"`{op.name}` cannot be lowered to an array of cores: {reason}", op.site)
        if isinstance(op, ScopeOp):
            op.core = None  # there is only one kind here
    body = inline_scopes(region.entry, site)
    for block in all_blocks(body):
        code = OpBuilder()
        for op in block.ops:
            if not isinstance(op, _IDLE):
                code.site = op.site
                code.ops.append(_of_one_lane(op, code) if isinstance(op, Access) else op)
        block.ops = code.ops
    after_pass("outline", body)
    return body


def _of_one_lane(op: Access, code: OpBuilder) -> BlockOp:
    upper = code.choose(op.mask or 1, 1, 0)
    access = BlockAccess(op.pointer, (1,), op.offsets or 0, (1,), (0,), (upper,), data=data_of(op))
    return access.op(_BLOCK_OPS[type(op)], op.site, op.results, **op.attributes)
