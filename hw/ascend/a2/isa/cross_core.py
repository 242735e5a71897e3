"""Sync between cores: cross-core flags and `sync_block`."""

from collections.abc import Callable

from tiletick.hw.ascend.a2.isa import locks
from tiletick.hw.ascend.a2.isa.chip import COUNTER, CUBE, STORE_PIPE, VECTOR, Context, Implementation
from tiletick.hw.ascend.a2.isa.legal_pipes import judge_cross_core_set
from tiletick.hw.ascend.a2.isa.scalar_access import control
from tiletick.hw.ascend.a2.isa.sync import issuing, own_pipe, pipe_named
from tiletick.sim.engine.sync import Rendezvous, Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.program import Op
from tiletick.sim.machine.instruction import Flag, Instruction, Kind

WITHIN_BLOCK = "INTRA_BLOCK_SYNCHRONIZATION"
BETWEEN_SUB_BLOCKS = "INTER_SUBBLOCK_SYNCHRONIZATION"
BETWEEN_BLOCKS = "INTER_BLOCK_SYNCHRONIZATION"
# The ids that the compiler's expansion of `sync_block` uses (HIVMDecomposeOp.cpp).
_OWN_KIND_ID = {CUBE: 15, VECTOR: 14}
_ALL_ID = {CUBE: 13, VECTOR: 12}
_ALL_RELEASE_ID, _ALL_GATHER_ID = 11, 10


class CrossCore:
    """Each core has a counter for each id. A set adds to the counters of the cores that its mode names."""

    def __init__(self, context: Context, site: Site) -> None:
        self._context, self._site, self._run = context, site, context.run
        self._kinds = context.thread_kinds
        self.mixed = len(set(self._kinds)) > 1

    def set(self, thread: Thread, number: int, pipe: str, mode: str, *, hidden: bool = False) -> None:
        if pipe == "ALL":
            thread.batch.append(self._context.barrier(self._site, pipe, hidden=True))
            pipe = "S"
        core = self._context.core
        block = None if mode == BETWEEN_BLOCKS else thread.index // len(self._kinds)
        key = (mode, core, block, number)
        if key not in self._run.shared:
            members = self._threads(block, lambda kind: kind == core)
            listeners = self._threads(block, lambda kind: kind != core) if mode == WITHIN_BLOCK else members
            # With no other half to tell, the set goes to a counter that nothing reads, and is reported as left set.
            self._run.shared[key] = Rendezvous(members, [self._counter(other, number) for other in listeners or [-1]])
        port = self._run.shared[key].arrive(thread.index)
        cost, flag = self._context.costs.sync("cross_set"), Flag(COUNTER, number)
        thread.batch.append(Instruction("sync_block_set", self._site, pipe, cost, (), Kind.SET, flag, hidden, port))

    def wait(self, thread: Thread, number: int, *, hidden: bool = False) -> None:
        """On A2/A3 this stalls the whole core, whichever pipe the op names."""
        cost, flag = self._context.costs.sync("cross_wait"), Flag(COUNTER, number)
        port = self._counter(thread.index, number)
        thread.batch.append(Instruction("sync_block_wait", self._site, "S", cost, (), Kind.WAIT, flag, hidden, port))

    def _threads(self, block: int | None, chosen: Callable[[str], bool]) -> list[int]:
        blocks = range(self._run.launch.blocks) if block is None else [block]
        return [b * len(self._kinds) + i for b in blocks for i, kind in enumerate(self._kinds) if chosen(kind)]

    def _counter(self, thread: int, number: int) -> Semaphore:
        if (COUNTER, thread, number) not in self._run.shared:
            block, place = divmod(thread, len(self._kinds))
            peers = self._threads(block, lambda kind: kind != self._kinds[place])
            self._run.shared[COUNTER, thread, number] = Semaphore(thread, peers)
        counter: Semaphore = self._run.shared[COUNTER, thread, number]
        return counter


def _cross_core_op(op: Op, context: Context) -> Handler:
    cores, dynamic = CrossCore(context, op.site), op.positions("dynamic_flag_id")
    pipe = own_pipe(op, context, "tpipe", allow_all=True) if op.name == "sync_block_set" else None
    mode = op.attributes.get("tsync_instr_mode", WITHIN_BLOCK)
    if mode not in (WITHIN_BLOCK, BETWEEN_SUB_BLOCKS, BETWEEN_BLOCKS):
        raise InputError(f"{mode} is not a cross-core mode")
    if pipe:
        judge_cross_core_set(op, context, pipe)

    def run(thread: Thread, *operands: int) -> None:
        number = operands[dynamic[0]] if dynamic else int(op.attributes["static_flag_id"])
        if pipe:
            cores.set(thread, number, pipe, mode)
        else:
            cores.wait(thread, number)

    return Handler(run, suspends=pipe is None)


def _sync_block(op: Op, context: Context) -> Handler:
    mode, core, cores = op.attributes["sync_block_mode"], context.core, CrossCore(context, op.site)
    if mode != "ALL" and mode.rpartition("_")[2].lower() != core:
        return Handler(lambda thread, *operands: None)  # meant for the other kind of core
    if mode.startswith("BARRIER"):
        return issuing(context.barrier(op.site, "ALL"))
    drained = pipe_named(op.attributes.get(f"t{core}_pipe", "PIPE_ALL"), allow_all=True)
    pipe = STORE_PIPE[core] if drained == "ALL" else drained
    number = _ALL_ID[core] if mode == "ALL" else int(op.attributes.get("flag_id", _OWN_KIND_ID[core]))
    scope = BETWEEN_SUB_BLOCKS if mode == "ALL_SUB_VECTOR" else BETWEEN_BLOCKS
    through_cubes = mode == "ALL" and cores.mixed

    def run(thread: Thread, *operands: int) -> None:
        thread.batch.append(context.barrier(op.site, drained, hidden=True))
        if through_cubes and core == VECTOR:
            cores.set(thread, _ALL_GATHER_ID, pipe, WITHIN_BLOCK, hidden=True)
            cores.wait(thread, _ALL_RELEASE_ID, hidden=True)
            return
        if through_cubes:
            cores.wait(thread, _ALL_GATHER_ID, hidden=True)
        cores.set(thread, number, pipe, scope, hidden=True)
        cores.wait(thread, number, hidden=True)
        if through_cubes:
            cores.set(thread, _ALL_RELEASE_ID, pipe, WITHIN_BLOCK, hidden=True)

    return Handler(run, suspends=True)


def joins_blocks(op: Op) -> bool:
    """Whether the op can make one block wait for another."""
    if op.name == "sync_block":
        return op.attributes["sync_block_mode"] in ("ALL", "ALL_CUBE", "ALL_VECTOR")
    return op.name in locks.OPS or op.attributes.get("tsync_instr_mode") == BETWEEN_BLOCKS


OPS: dict[str, Implementation] = {
    "sync_block_set": _cross_core_op,
    "sync_block_wait": _cross_core_op,
    "sync_block": _sync_block,
    **locks.OPS,
    "set_ffts_base_addr": control,
}
