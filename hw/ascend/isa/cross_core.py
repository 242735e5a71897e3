"""Sync between cores: cross-core flags, `sync_block`, and the block lock."""

from collections.abc import Callable, Sequence

from tiletick.hw.ascend.isa.chip import COUNTER, CUBE, LOCK, STORE_PIPE, VECTOR, Context, Implementation
from tiletick.hw.ascend.isa.scalar_access import control
from tiletick.hw.ascend.isa.sync import issuing, own_pipe, pipe_named
from tiletick.sim.instruction import Flag, Instruction, Kind
from tiletick.sim.layout import View
from tiletick.sim.program import Op
from tiletick.sim.source import InputError, Site
from tiletick.sim.sync import Rendezvous, Semaphore
from tiletick.sim.thread import Behaviour, Run, Thread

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
        self._kinds = _thread_kinds(context.run)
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


def _thread_kinds(run: Run) -> Sequence[str]:
    return [stream.core for stream in run.launch.kernel.streams for _ in range(stream.copies)]


def _cross_core_op(op: Op, context: Context) -> Behaviour:
    cores, dynamic = CrossCore(context, op.site), op.positions("dynamic_flag_id")
    pipe = own_pipe(op, context, "tpipe", allow_all=True) if op.name == "sync_block_set" else None
    mode = op.attributes.get("tsync_instr_mode", WITHIN_BLOCK)
    if mode not in (WITHIN_BLOCK, BETWEEN_SUB_BLOCKS, BETWEEN_BLOCKS):
        raise InputError(f"{mode} is not a cross-core mode")

    def run(thread: Thread, *operands: int) -> None:
        number = operands[dynamic[0]] if dynamic else int(op.attributes["static_flag_id"])
        if pipe:
            cores.set(thread, number, pipe, mode)
        else:
            cores.wait(thread, number)

    return Behaviour(run, suspends=pipe is None)


def _sync_block(op: Op, context: Context) -> Behaviour:
    mode, core, cores = op.attributes["sync_block_mode"], context.core, CrossCore(context, op.site)
    if mode != "ALL" and mode.rpartition("_")[2].lower() != core:
        return Behaviour(lambda thread, *operands: None)  # meant for the other kind of core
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

    return Behaviour(run, suspends=True)


def _lock_op(op: Op, context: Context) -> Behaviour:
    """Blocks pass the lock in index order, once each. The sub-block forms give each vector core its own turn."""
    run, kinds = context.run, _thread_kinds(context.run)
    by_sub_block = any(key.endswith("sync_block_lock_with_subblock") for key in op.attributes)

    def takers(thread: Thread, turn: int) -> list[int]:
        block, copy = divmod(turn, thread.copies) if by_sub_block else (turn, 0)
        first = block * len(kinds) + kinds.index(context.core) + copy
        return (
            list(range(first, first + (1 if by_sub_block else thread.copies))) if 0 <= block < run.launch.blocks else []
        )

    def gate(thread: Thread, word: tuple[str, int], taker: int, turn: int) -> Semaphore:
        if (LOCK, word, taker) not in run.shared:
            run.shared[LOCK, word, taker] = fresh = Semaphore(taker, takers(thread, turn - 1))
            if turn == 0:
                fresh.post(0, ())
        semaphore: Semaphore = run.shared[LOCK, word, taker]
        return semaphore

    def execute(thread: Thread, variable: View) -> None:
        word = (variable.allocation.memory, variable.address)
        turn = thread.block * thread.copies + thread.copy if by_sub_block else thread.block
        flag, state = Flag(LOCK, variable.address // 8), thread.state.get((LOCK, word))
        if op.name != "sync_block_lock":
            thread.batch.append(context.barrier(op.site, "ALL", hidden=True))
        if op.name == "free_lock_var" and state == "passed":
            return
        if op.name != "sync_block_unlock" and state != "held":
            port, cost = gate(thread, word, thread.index, turn), context.costs.sync("lock")
            thread.batch.append(Instruction(op.name, op.site, "S", cost, (), Kind.WAIT, flag, port=port))
            thread.state[LOCK, word] = "held"
        if op.name != "sync_block_lock":
            gates = [gate(thread, word, taker, turn + 1) for taker in takers(thread, turn + 1)]
            handover, cost = Rendezvous([thread.index], gates).arrive(thread.index), context.costs.sync("unlock")
            thread.batch.append(Instruction(op.name, op.site, "S", cost, (), Kind.SET, flag, port=handover))
            thread.state[LOCK, word] = "passed"

    return Behaviour(execute, suspends=True)


def joins_blocks(op: Op) -> bool:
    """Whether the op can make one block wait for another."""
    if op.name == "sync_block":
        return op.attributes["sync_block_mode"] in ("ALL", "ALL_CUBE", "ALL_VECTOR")
    return OPS.get(op.name) is _lock_op or op.attributes.get("tsync_instr_mode") == BETWEEN_BLOCKS


OPS: dict[str, Implementation] = {
    "sync_block_set": _cross_core_op,
    "sync_block_wait": _cross_core_op,
    "sync_block": _sync_block,
    "sync_block_lock": _lock_op,
    "sync_block_unlock": _lock_op,
    "free_lock_var": _lock_op,
    "set_ffts_base_addr": control,
}
