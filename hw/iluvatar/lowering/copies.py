"""Asynchronous loads, `memory_space` and `gpu.copy`, as a copy into shared memory, a wait and a read."""

from collections.abc import Mapping

from tiletick.hw.iluvatar.isa.copies import AsyncCopy, CopyWait
from tiletick.hw.iluvatar.tile_ops import before_views, is_movable_load
from tiletick.sim.ir.def_use import DefUse
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks, walk
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.tile.memory_ops import Alloc, Load, Read, Write
from tiletick.sim.tile.program import SHARED
from tiletick.sim.tile.program_ops import Hint
from tiletick.sim.tile.value_ops import Reshape


def staging(load: Load, *slots: int) -> Alloc:
    """Of a shared buffer for what a load brings."""
    (result,) = load.results
    name = result.name or f"the tile of line {load.site.line}"
    buffer = Value(BufferType(result.dtype, (*slots, *result.shape), SHARED), name)
    return Alloc.build(load.site, (), [buffer], layout="mma")


def copy_of(load: Load, buffer: Value, group: int = 0) -> AsyncCopy:
    """Group 0 has the copies that the user asks for. Each load of a pipelined loop has a group of its own."""
    return AsyncCopy.build(load.site, {"buffer": buffer, **load.groups()}, group_id=group, prefetches=group > 0)


def lower_async_loads(body: Region) -> None:
    def_use = DefUse(body)
    users, makers = def_use.users, def_use.makers  # as they are before any load is replaced
    hints = (op for op in body.walk() if isinstance(op, Hint) and op.topic == "memory_space")
    placed = {hint.subject for hint in hints if hint.value == "shared_memory"}
    for block in all_blocks(body.entry):
        block.ops = [op for op in block.ops if not isinstance(op, Hint)]
        for load in filter(is_movable_load, list(block.ops)):
            if load.is_async or load.results[0] in placed:
                _lower(load, block, users, makers, at_once=load.results[0] in placed)
    after_pass("lower_async_loads", body)


def _lower(
    load: Load, block: Block, users: Mapping[Value, list[Op]], makers: Mapping[Value, Op], *, at_once: bool
) -> None:
    ops, (result,) = block.ops, load.results
    place = ops.index(load)
    wait = CopyWait.build(load.site, group_id=0, takes_all=True)
    *_, last = chain = _through_reshapes(load, users)
    if isinstance(last, Write) and ops[place : place + len(chain)] == chain:
        ops[place : place + len(chain)] = [copy_of(load, last.buffer), wait]
        return
    direct = [op for op in users[result] if not isinstance(op, Hint)]
    has_uniform_mask = load.mask and not before_views(load.mask, makers).shape
    if not direct or any(op not in ops for op in direct) or has_uniform_mask:
        return  # as the real backend does, the hint is dropped
    first = place + 1 if at_once else next(n for n, op in enumerate(ops) if any(result in x.operands for x in walk(op)))
    alloc = staging(load)
    ops[first:first] = [wait, Read(load.site, alloc.results, [result])]
    ops[place : place + 1] = [alloc, copy_of(load, alloc.results[0])]


def _through_reshapes(load: Load, users: Mapping[Value, list[Op]]) -> list[Op]:
    """The load, the reshapes of its tile and the op that takes it then, as long as each is the only user."""
    chain: list[Op] = [load]
    while chain[-1] is load or isinstance(chain[-1], Reshape):
        if len(following := users[chain[-1].results[0]]) != 1:
            break
        chain += following
    return chain
