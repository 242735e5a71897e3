"""`partitions` as streams. The default partition stays in the block's own stream, and each worker gets another.

fork(*values) {job, workers}    hands the first `workers` their next job, with the values that it captures
join {workers}                  waits until they have done it
idle, then job -> i32           a worker waits for a job, and learns its number; -1 ends the worker
captured {job} -> values        job_done
"""

from collections.abc import Iterator, Sequence

from tiletick.hw.iluvatar.chip import Chip
from tiletick.hw.iluvatar.lowering.queries import defined_in
from tiletick.sim.dtypes import I1, I32
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.ssa import all_blocks, clone, inside
from tiletick.sim.ir.values import Value
from tiletick.sim.legacy import legacy_op
from tiletick.sim.timeline.findings import Finding, Label

_WARP_GROUP = 4


def split_partitions(body: Region) -> list[Region]:
    """Changes a machine program in place, and returns the workers' streams."""
    forks = [op for op in body.walk() if op.name == "partitions"]
    for op in forks:
        if any(inner.name == "partitions" for inner in inside(op)):
            raise InputError("`warp_specialize` cannot be used inside a partition", op.site)
    captures = [_captured(op) for op in forks]
    for block in all_blocks(body.entry):
        for op in [op for op in block.ops if op in forks]:
            job, place = forks.index(op), block.ops.index(op)
            attributes = {"job": job, "workers": len(op.regions) - 1}
            block.ops[place : place + 1] = [
                legacy_op("fork", op.site, captures[job], (), attributes, ["src"] * len(captures[job])),
                legacy_op("scope", op.site, _passed(op, op.regions[0]), op.results, regions=op.regions[:1]),
                legacy_op("join", op.site, attributes=attributes),
            ]
    workers = max((len(op.regions) - 1 for op in forks), default=0)
    if workers:
        place = len(body.entry.ops) - (body.entry.ops[-1].name == "yield")
        body.entry.ops.insert(place, legacy_op("fork", forks[-1].site, attributes={"job": -1, "workers": workers}))
    return [_worker(number, forks, captures) for number in range(1, workers + 1)]


def _passed(op: Op, region: Region) -> list[Value]:
    return list(op.operands[: len(region.entry.arguments)])


def _captured(op: Op) -> list[Value]:
    values = list(op.operands)
    for region in op.regions[1:]:
        own = defined_in(region)
        values += [value for inner in region.walk() for value in inner.operands if value not in own]
    return list(dict.fromkeys(values))


def _worker(number: int, forks: list[Op], captures: list[list[Value]]) -> Region:
    """It goes round by branches, which unlike a loop leave no iterations in the user's findings."""
    site, job = forks[0].site, Value(I32)
    head = test = Block((), [legacy_op("idle", site), legacy_op("job", site, (), [job])])
    blocks = [Block((), [legacy_op("begin", site), legacy_op("branch", site, successors=[head])]), head]
    for index, (op, captured) in enumerate(zip(forks, captures)):
        if number >= len(op.regions):
            continue
        copies = {value: Value(value.type, value.name) for value in captured}
        receive = legacy_op("captured", op.site, (), list(copies.values()))
        region = op.regions[number]
        work = clone(legacy_op("scope", op.site, _passed(op, region), regions=[region]), copies)
        work.regions[0].entry.ops = [inner for inner in work.regions[0].entry.ops if inner.name != "yield"]
        chosen = Block(
            (), [receive, work, legacy_op("job_done", op.site), legacy_op("branch", site, successors=[head])]
        )
        wanted, equal, other = Value(I32), Value(I1), Block()
        test.ops += [
            legacy_op("constant", site, (), [wanted], {"value": index}),
            legacy_op("cmpi", site, [job, wanted], [equal], {"predicate": "eq"}),
            legacy_op("cond_branch", site, [equal], roles=["condition"], successors=[chosen, other]),
        ]
        blocks += [chosen, test := other]
    return Region(blocks)


def worker_warps(forks: Sequence[Op]) -> list[int]:
    """A worker's warps are set aside for the whole block, so the most that any job wants."""
    workers = max((len(op.attributes["warps"]) for op in forks), default=0)
    return [max(count for op in forks for count in op.attributes["warps"][n : n + 1]) for n in range(workers)]


def check_partitions(op: Op, warps: int, chip: Chip) -> Iterator[Finding]:
    workers = op.attributes["warps"]
    if warps % _WARP_GROUP:
        raise InputError(f"`warp_specialize` needs num_warps to be a multiple of {_WARP_GROUP}, not {warps}", op.site)
    if len(workers) > chip.sm_workers:
        raise InputError(f"at most {chip.sm_workers} workers fit in a block, not {len(workers)}", op.site)
    if min(workers, default=1) < 1 or warps + sum(workers) > chip.sm_warps:
        raise InputError(f"each worker needs a warp, and an SM holds {chip.sm_warps} in all", op.site)
    for number, (count, region) in enumerate(zip(workers, op.regions[1:])):
        if count != warps and any(value.shape for inner in region.walk() for value in inner.results):
            yield Finding(
                "portability",
                "warning",
                f"worker {number} uses block values on {count} of its own warps; the chip's compiler needs such a "
                f"worker to have as many as the default partition, {warps}",
                [Label(op.site)],
                fix=f"give the worker {warps} warps",
            )
