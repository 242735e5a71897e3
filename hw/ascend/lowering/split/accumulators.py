"""Finds the sums that can stay in L0C from one dot to the next. Any other is added up by the vector cores."""

from collections import defaultdict
from itertools import combinations

from tiletick.hw.ascend.lowering.split.uses import Uses
from tiletick.sim.ir.def_use import flows
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import Nesting, all_blocks, blocks_of
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import declared, legacy_op
from tiletick.sim.tile.dots import ACCUMULATOR, fuse_additions


def keep_in_l0c(body: Block) -> set[Value]:
    """Rewrites the dots so that each accumulates only onto zero or onto one of the values returned."""
    fuse_additions(Region([body]), lambda maker: maker.name in ("dot", "for", "if"))  # other sums cannot be in L0C
    uses = Uses(body)
    resident = _resident(uses)
    for block in all_blocks(body):
        ops = []
        for op in block.ops:
            if op.name == "dot" and op.results[0] not in resident:
                total, product = op.results[0], Value(op.results[0].type, op.results[0].name)
                ops.append(legacy_op("dot", op.site, op.operands[:ACCUMULATOR], [product], op.attributes))
                op.become(declared("addf" if total.dtype.kind == "float" else "addi"))
                op.operands, op.attributes = [op.operands[ACCUMULATOR], product], {}
                resident.add(product)
            ops.append(op)
        block.ops = ops
    return resident


def _resident(uses: Uses) -> set[Value]:
    """Starts from all that a dot's result could flow into, and drops values until the rest agree."""
    sources: dict[Value, list[Value]] = defaultdict(list)
    takers: dict[Value, list[Value]] = defaultdict(list)
    products = []
    for op in uses.nesting.block:
        pairs = list(flows(op)) if op.name in ("for", "if") else []
        if op.name == "dot":
            products.append(op.results[0])
            pairs = [(accumulator, op.results[0]) for accumulator in op.operands[ACCUMULATOR:]]
        for source, target in pairs:
            sources[target].append(source)
            takers[source].append(target)
    resident, work = set(products), list(products)
    while work:
        reached = [taker for taker in takers[work.pop()] if taker not in resident]
        resident.update(reached)
        work += reached

    def handed_on(value: Value) -> bool:
        return value in resident and resident.issuperset(takers[value]) and _dies_there(value, uses)

    def stays(value: Value) -> bool:
        fed = all(uses.is_zero(source) or handed_on(source) for source in sources[value])
        return fed and (value in uses.maker or handed_on(value)) and _has_one_home(value, uses)

    while dropped := {value for value in resident if not stays(value)}:
        resident -= dropped
    return resident


def _has_one_home(value: Value, uses: Uses) -> bool:
    """L0C cannot be copied, so all paths through a loop or a branch must add to the same sum, or start afresh."""
    if not (op := uses.made_by(value, "for", "if")):
        return True
    position = op.results.index(value)
    starts = {start for block in blocks_of(op) for start in _starts(block.ops[-1].operands[position], block, uses)}
    if op.name == "for":
        return starts <= {blocks_of(op)[0].arguments[1 + position]}
    return len(starts) <= 1 and not any(uses.home[start] in blocks_of(op) for start in starts)


def _starts(value: Value, block: Block, uses: Uses) -> list[Value]:
    """What the block takes in and adds to, to make the value. A sum that an inner loop or branch starts is its own."""
    op = uses.maker.get(value)
    if uses.is_zero(value):
        return []
    if op is None or uses.home[value] is not block or op.name not in ("dot", "for", "if"):
        return [value]
    if op.name == "dot":
        return [start for operand in op.operands[ACCUMULATOR:] for start in _starts(operand, block, uses)]
    position = op.results.index(value)
    if op.name == "for":
        taken = [op.operands[3 + position]]
    else:
        taken = [start for arm in blocks_of(op) for start in _starts(arm.ops[-1].operands[position], arm, uses)]
    outer = [inner for inner in taken if uses.home[inner] not in blocks_of(op)]
    return [start for inner in outer for start in _starts(inner, block, uses)] or [value]


def _dies_there(value: Value, uses: Uses) -> bool:
    """Whether the value is only ever passed on or accumulated onto, and on any one path only once."""
    nesting, depth = uses.nesting, len(uses.nesting.loops(uses.home[value]))
    for op, position in uses.of[value]:
        block = nesting.block[op]
        passes = op.name == "for" or (op.name == "yield" and nesting.around[block][-1].name != "while")
        if not (passes or (op.name == "dot" and position == ACCUMULATOR)) or len(nesting.loops(block)) > depth:
            return False
    return all(_exclusive(one, other, nesting) for (one, _), (other, _) in combinations(uses.of[value], 2))


def _exclusive(one: Op, other: Op, nesting: Nesting) -> bool:
    def branch(op: Op, fork: Op) -> int:
        return sum(nesting.start[block.ops[0]] <= nesting.start[op] for block in blocks_of(fork))

    shared = set(nesting.around[nesting.block[one]]) & set(nesting.around[nesting.block[other]])
    return any(fork.name == "if" and branch(one, fork) != branch(other, fork) for fork in shared)
