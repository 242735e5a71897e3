"""Asynchronous loads, `memory_space` and `gpu.copy`, as a copy into shared memory with its commit, a wait and a read.

copy(buffer:, pointer:, offsets:, mask:?, other:?) {group, prefetch, drains}     starts a copy, and commits it
copy_wait {group, all}                          for the oldest pending copy of the group, or for all of them
"""

from tiletick.hw.iluvatar.lowering.queries import before_views, is_global_load, used_by
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.legacy import legacy_op, makers_of, users_of
from tiletick.sim.tile.program import SHARED


def staging(load: Op, *slots: int) -> Op:
    """The `alloc` of a shared buffer for what a load brings."""
    (result,) = load.results
    name = result.name or f"the tile of line {load.site.line}"
    buffer = Value(BufferType(result.dtype, (*slots, *result.shape), SHARED), name)
    return legacy_op("alloc", load.site, (), [buffer], {"layout": "mma"})


def copy_of(load: Op, buffer: Value, group: int = 0) -> Op:
    attributes = {"group": group, "prefetch": group > 0}
    return legacy_op("copy", load.site, [buffer, *load.operands], (), attributes, ["buffer", *load.roles])


def lower_async_loads(body: Region) -> None:
    users = users_of(body)
    hints = (op for op in body.walk() if op.name == "hint" and op.attributes["name"] == "memory_space")
    placed = {op.operands[0] for op in hints if op.attributes["value"] == "shared_memory"}
    makers = makers_of(body)
    for block in all_blocks(body.entry):
        block.ops = [op for op in block.ops if op.name != "hint"]
        for load in filter(is_global_load, list(block.ops)):
            if load.attributes.get("is_async") or load.results[0] in placed:
                _lower(load, block, users, makers, at_once=load.results[0] in placed)


def _lower(load: Op, block: Block, users: dict[Value, list[Op]], makers: dict[Value, Op], *, at_once: bool) -> None:
    ops, (result,) = block.ops, load.results
    place = ops.index(load)
    wait = legacy_op("copy_wait", load.site, attributes={"group": 0, "all": True})
    if (chain := _written_whole(result, users)) and ops[place + 1 : place + 1 + len(chain)] == chain:
        ops[place : place + 1 + len(chain)] = [copy_of(load, chain[-1].operands[0]), wait]
        return
    direct = [op for op in users[result] if op.name != "hint"]
    if not direct or any(op not in ops for op in direct) or _has_uniform_mask(load, makers):
        return  # as the real backend does, the hint is dropped
    first = place + 1 if at_once else next(n for n, op in enumerate(ops) if result in used_by(op))
    alloc = staging(load)
    ops[first:first] = [wait, legacy_op("read", load.site, alloc.results, [result])]
    ops[place : place + 1] = [alloc, copy_of(load, alloc.results[0])]


def _written_whole(value: Value, users: dict[Value, list[Op]]) -> list[Op]:
    """The reshapes and the `write` that are a value's only use, or nothing."""
    chain = []
    while len(users[value]) == 1 and users[value][0].name in ("reshape", "write"):
        chain.append(users[value][0])
        if chain[-1].name == "write":
            return chain
        (value,) = chain[-1].results
    return []


def _has_uniform_mask(load: Op, makers: dict[Value, Op]) -> bool:
    return any(not before_views(mask, makers).shape for mask in load.group("mask"))
