"""A tile program in the form that the lowering wants, and where each of its values comes from and goes."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.def_use import reachable
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import EXITS, legacy_op, sources_of, users_of
from tiletick.sim.tile.addresses import BLOCK_OPS, BlockAccess, Index, OpBuilder, block_accesses
from tiletick.sim.tile.dots import fuse_additions
from tiletick.sim.tile.program import TileProgram
from tiletick.sim.tile.tidy import tidy

# One core runs a whole program, in order, so these have nothing to do.
_IDLE = ("barrier", "hint", "core_set", "core_wait")
_REFUSED = {
    **dict.fromkeys(("partitions", "pipe"), "a core has one compute stream, and no warps to specialise"),
    "core_barrier": "programs of different waves never run at the same time",
    **dict.fromkeys(("branch", "cond_branch"), "it needs `for`, `while` and `if`, not branches between blocks"),
}


class Outline:
    """Scopes are inlined, every block ends in an exit, and every access is a block op, even a scalar's."""

    def __init__(self, program: TileProgram) -> None:
        self.name, self.sources = program.name, program.sources
        region = block_accesses(program).body
        fuse_additions(region)
        tidy(region)
        first = next(region.walk(), None)
        self.site = Site(first.site.file, first.site.line) if first else Site(next(iter(program.sources), program.name))
        self.body = _normal(region.entry, {}, self.site)
        self.makers: dict[Value, Op] = {}
        """A region's arguments are made by its op."""
        self.users = users_of(Region([self.body]))
        self._sources = sources_of(Region([self.body]), steered=True)
        self.around: dict[Op, tuple[Op, ...]] = {}
        """The ops that enclose each, outermost first."""
        self.places: dict[Op, tuple[Block, int]] = {}
        self.passes: dict[Op, list[tuple[Value, Value]]] = {}
        """What a control op or an exit passes on, and the variable that takes it."""
        self.variables: dict[Value, Value] = {}
        """For each argument or result of a control op, the one that stands for all that hold the same."""
        self.assigned: dict[Value, list[Value]] = defaultdict(list)
        """All that is passed to each variable."""
        self._visit(self.body, ())
        self.accesses = {op: BlockAccess.of(op) for op in self.around if op.name in BLOCK_OPS}
        self.transfers = [op for op, access in self.accesses.items() if access.pointer.space == GLOBAL]
        self.loads = [op for op in self.transfers if op.name == "block_load" and op.results[0].shape]
        """Those of tiles in global memory, which a mapping has a choice for."""
        self.names = self._names()

    def _visit(self, block: Block, around: tuple[Op, ...]) -> None:
        for position, op in enumerate(block.ops):
            self.around[op], self.places[op] = around, (block, position)
            self.makers.update(dict.fromkeys(op.results, op))
            for region in op.regions:
                self.makers.update(dict.fromkeys(region.entry.arguments, op))
                self._visit(region.entry, (*around, op))
            if op.regions:
                self._connect(op)

    def _connect(self, op: Op) -> None:
        first, last = op.regions[0].entry, op.regions[-1].entry
        flows: list[tuple[Op, int, Sequence[Value]]]
        if op.name == "for":
            flows = [(op, 3, op.results), (first.ops[-1], 0, op.results)]
            self.variables.update(zip(first.arguments[1:], op.results))
        elif op.name == "while":
            flows = [(op, 0, first.arguments), (last.ops[-1], 0, first.arguments), (first.ops[-1], 1, op.results)]
            self.variables.update(zip(last.arguments, op.results))
        else:
            flows = [(op, 1, ()), *((region.entry.ops[-1], 0, op.results) for region in op.regions)]
        for giver, skipped, variables in flows:
            self.passes[giver] = list(zip(giver.operands[skipped:], variables))
            for value, variable in self.passes[giver]:
                self.variables[variable] = variable
                self.assigned[variable].append(value)

    def arguments_behind(self, op: Op) -> list[int] | None:
        """The positions of the arguments that an access may go through. None if it makes a pointer of a number."""
        origins = reachable([self.accesses[op].pointer], self._sources, lambda value: value.space)
        if any(value in self.makers and self.makers[value].name == "resolve" for value in origins):
            return None
        return [position for position, argument in enumerate(self.body.arguments) if argument in origins]

    def varies_with(self, op: Op, loop: Op) -> bool:
        return not reachable(op.operands, self._sources).isdisjoint(loop.regions[0].entry.arguments)

    def _names(self) -> dict[Op, str]:
        """Each transfer goes by its pointer. Where loads or stores share one, the later ones are numbered."""
        names, seen = {}, Counter[tuple[str, bool]]()
        for op in sorted(self.transfers, key=lambda op: op not in self.loads):
            positions = self.arguments_behind(op)
            name = (self.body.arguments[positions[0]].name or f"argument {positions[0]}") if positions else "pointer"
            seen[key := (name, op.name == "block_load")] += 1
            names[op] = name if seen[key] == 1 else f"{name}.{seen[key]}"
        return names


def _normal(block: Block, same: dict[Value, Value], site: Site) -> Block:
    code = OpBuilder()
    last = _inline(block, same, code)
    return Block(block.arguments, [*code.ops, last or legacy_op("yield", site)])


def _inline(block: Block, same: dict[Value, Value], code: OpBuilder) -> Op | None:
    """Returns the block's exit, which it leaves out."""
    for op in block.ops:
        op.operands, code.site = [same.get(value, value) for value in op.operands], op.site
        if op.name in _REFUSED:
            raise InputError(f"`{op.name}` cannot be lowered to an array of cores: {_REFUSED[op.name]}", op.site)
        if op.name in EXITS:
            return op
        if op.name == "scope":
            same.update(zip(op.regions[0].entry.arguments, op.operands))
            last = _inline(op.regions[0].entry, same, code)
            same.update(zip(op.results, last.operands if last else ()))
        elif op.name in ("load", "store", "atomic"):
            code.ops.append(_of_one_lane(op, code))
        elif op.name not in _IDLE:
            op.regions = [Region([_normal(region.entry, same, op.site)]) for region in op.regions if region.blocks]
            code.ops.append(op)
    return None


def _of_one_lane(op: Op, code: OpBuilder) -> Op:
    given = dict(zip(op.roles, op.operands))
    upper: Index = code.choose(given.pop("mask", 1), 1, 0)
    access = BlockAccess(given.pop("pointer"), (1,), given.pop("offsets", 0), (1,), (0,), (upper,), data=given)
    return access.op(f"block_{op.name}", op.site, op.results, **op.attributes)
