"""Which part of its operands each op of a stream moves, for the review of a sampled run (`sim.sampling.coverage`).

An op that touches global memory and is not described here makes the review give up, so all blocks are simulated.
"""

from collections.abc import Iterator, Sequence

from tiletick.hw.ascend.a2.isa.atomics import atomic_kind
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.program import Op, Region, Touch
from tiletick.sim.ir.ssa import inside

SCALAR_CACHE_LINE = 64  # Ascend C's manual, DataCacheCleanAndInvalid

_COPIES = ("load", "store", "copy")
_RELAYOUTS = ("nd2nz", "nz2nd", "fixpipe")


def transfers(body: Region) -> dict[Op, Sequence[Touch]]:
    return dict(_in_region(body))


def _in_region(region: Region) -> Iterator[tuple[Op, Sequence[Touch]]]:
    for block in region.blocks:
        # A mode that was set elsewhere is not followed. Such a store counts as plain, which can only add suspects.
        atomic_mode = None
        for op in block.ops:
            if op.name == "set_atomic":
                atomic_mode = atomic_kind(op.attributes.get("kind"))
            elif any(inner.name == "set_atomic" for inner in inside(op)):
                atomic_mode = None
            if (touches := _touches(op, atomic_mode)) is not None:
                yield op, touches
            for inner_region in op.regions:
                yield from _in_region(inner_region)


def _touches(op: Op, atomic_mode: str | None) -> Sequence[Touch] | None:
    if op.name in (*_COPIES, *_RELAYOUTS):
        source, target = op.operands[:2]
        is_atomic = op.name != "nz2nd" and (atomic_mode or atomic_kind(op.attributes.get("atomic_kind")))
        written = Touch(target, Mode.ATOMIC if is_atomic else Mode.WRITE, "dst", source if op.name in _COPIES else None)
        return Touch(source, Mode.READ), written
    if op.name == "scalar_load":
        return [Touch(op.operands[0], Mode.READ, indices=op.operands[1:])]
    if op.name == "scalar_store":
        # The scalar cache writes back whole lines, so two cores clash even on different bytes of one.
        line = SCALAR_CACHE_LINE if op.attributes.get("cache") else 1
        return [Touch(op.operands[1], Mode.WRITE, indices=op.operands[2:], line=line)]
    if op.name == "debug":
        return [Touch(value, Mode.READ) for value in op.operands if value.space]
    if op.name == "dcci":
        return ()
    return None
