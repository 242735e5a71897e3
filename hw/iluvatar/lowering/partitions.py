"""`partitions` as streams. The default partition stays in the block's own stream, and each worker gets another."""

from collections.abc import Iterator, Sequence

from tiletick.hw.iluvatar.chip import Chip
from tiletick.hw.iluvatar.isa.blocks import Begin, Captured, Fork, Idle, JobDone, Join, NextJob
from tiletick.hw.iluvatar.lowering.motion import defined_in
from tiletick.sim.dtypes import I32
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import BranchOp, CondBranchOp, ScopeOp
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.ir.ssa import Renaming, all_blocks, clone, fresh, inside
from tiletick.sim.ir.values import Value
from tiletick.sim.tile.program_ops import Partitions
from tiletick.sim.timeline.findings import Finding, Label

_WARP_GROUP = 4


def split_partitions(body: Region) -> list[Region]:
    """Changes a machine program in place, and returns the workers' streams."""
    forks = [op for op in body.walk() if isinstance(op, Partitions)]
    for op in forks:
        if any(isinstance(inner, Partitions) for inner in inside(op)):
            raise InputError("`warp_specialize` cannot be used inside a partition", op.site)
    captures = [_captured(op) for op in forks]
    for block in all_blocks(body.entry):
        for op in [op for op in block.ops if isinstance(op, Partitions)]:
            job, place, (default, *others) = forks.index(op), block.ops.index(op), op.regions
            block.ops[place : place + 1] = [
                Fork.build(op.site, captures[job], job=job, workers=len(others)),
                _scope(op, default, op.results),
                Join.build(op.site, workers=len(others)),
            ]
    if count := len(worker_warps(forks)):
        ops = body.entry.ops
        ops.insert(-1 if body.entry.terminator else len(ops), Fork.build(forks[-1].site, job=-1, workers=count))
    workers = [_worker(number, forks, captures) for number in range(count)]
    after_pass("split_partitions", body, *workers)
    return workers


def _worker_regions(op: Partitions) -> list[Region]:
    _default, *others = op.regions
    return others


def _scope(op: Partitions, region: Region, results: Sequence[Value] = ()) -> ScopeOp:
    return ScopeOp.build(op.site, op.arguments_of(region), results, [region])


def _captured(op: Partitions) -> list[Value]:
    values = op.arguments
    for region in _worker_regions(op):
        own = defined_in(region)
        values += [value for inner in region.walk() for value in inner.operands if value not in own]
    return list(dict.fromkeys(values))


def _worker(number: int, forks: list[Partitions], captures: list[list[Value]]) -> Region:
    """It repeats by branches, because a loop's iterations would show in the user's findings."""
    site, job = forks[0].site, Value(I32)
    head = test = Block((), [Idle(site), NextJob(site, (), [job])])
    blocks = [Block((), [Begin(site), BranchOp(site, successors=[head])]), head]
    for index, (op, captured) in enumerate(zip(forks, captures)):
        if number >= len(op.warps):
            continue
        copies: Renaming = {}
        receive = Captured(op.site, (), fresh(captured, copies))
        work = clone(_scope(op, _worker_regions(op)[number]), copies)
        work.body.ops = [inner for inner in work.body.ops if not inner.is_terminator]
        chosen, other = Block((), [receive, work, JobDone(op.site), BranchOp(site, successors=[head])]), Block()
        code = OpBuilder(site, test.ops)
        code.create(CondBranchOp, [code.compare("eq", job, code.constant(index, I32))]).successors = [chosen, other]
        blocks += [chosen, test := other]
    return Region(blocks)


def worker_warps(forks: Sequence[Partitions]) -> list[int]:
    """A worker's warps are set aside for the whole block, so the most that any job wants."""
    workers = max((len(op.warps) for op in forks), default=0)
    return [max(count for op in forks for count in op.warps[n : n + 1]) for n in range(workers)]


def check_partitions(op: Partitions, warps: int, chip: Chip) -> Iterator[Finding]:
    workers = op.warps
    if warps % _WARP_GROUP:
        raise InputError(f"`warp_specialize` needs num_warps to be a multiple of {_WARP_GROUP}, not {warps}", op.site)
    if len(workers) > chip.sm_workers:
        raise InputError(f"at most {chip.sm_workers} workers fit in a block, not {len(workers)}", op.site)
    if min(workers, default=1) < 1 or warps + sum(workers) > chip.sm_warps:
        raise InputError(f"each worker needs a warp, and an SM holds {chip.sm_warps} in all", op.site)
    for number, (count, region) in enumerate(zip(workers, _worker_regions(op))):
        if count != warps and any(value.shape for inner in region.walk() for value in inner.results):
            yield Finding(
                "portability",
                "warning",
                f"worker {number} uses block values on {count} of its own warps; the chip's compiler needs such a "
                f"worker to have as many as the default partition, {warps}",
                [Label(op.site)],
                fix=f"give the worker {warps} warps",
            )
