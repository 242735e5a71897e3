"""Sync between cores: cross-core flags and `sync_block`."""

from collections.abc import Callable
from functools import lru_cache

from tiletick.hw.ascend.a2.costs import ISSUE_ONLY
from tiletick.hw.ascend.a2.isa.base import A2Op, Context
from tiletick.hw.ascend.a2.isa.legal_pipes import judge_cross_core_set
from tiletick.hw.ascend.a2.isa.sync import issuing, own_pipe, pipe_named
from tiletick.hw.ascend.chip import ALL, COUNTER, CUBE, VECTOR
from tiletick.hw.ascend.sync_ops import CrossCoreFlagOp, Scope, SyncOp
from tiletick.sim.engine.sync import Rendezvous, Semaphore
from tiletick.sim.engine.thread import Handler, Thread
from tiletick.sim.io.source import Site
from tiletick.sim.ir.fields import Attribute, Operand, OptionalOperand
from tiletick.sim.machine.instruction import Flag, Instruction, Kind, Late

# The ids that the compiler's expansion of `sync_block` uses (HIVMDecomposeOp.cpp).
_OWN_KIND_ID = {CUBE: 15, VECTOR: 14}
_ALL_ID = {CUBE: 13, VECTOR: 12}
_ALL_RELEASE_ID, _ALL_GATHER_ID = 11, 10


class _Counters:
    def __init__(self) -> None:
        self.by_thread_and_id: dict[tuple[int, int], Semaphore] = {}
        self.meetings: dict[tuple[Scope, str, int | None, int], Rendezvous] = {}
        """Where the sets of one id gather, by scope, kind of core, block and id."""


class CrossCore:
    """Each core has a counter for each id. A set adds to the counters of the cores in its scope."""

    def __init__(self, context: Context, site: Site) -> None:
        self._context, self._site, self._run = context, site, context.run
        self._kinds = context.thread_kinds
        self._counters: _Counters = context.run.shared[_Counters]
        self._set_cost = context.costs.delay("flags.cross_core_latency")
        self._instruction = lru_cache(maxsize=64)(self._make_instruction)
        self._meeting = lru_cache(maxsize=256)(self._find_meeting)
        self.mixed = len(set(self._kinds)) > 1

    def set(self, thread: Thread, number: int, pipe: str, scope: Scope, *, hidden: bool = False) -> None:
        if pipe == ALL:
            thread.batch.append(self._context.barrier(self._site, pipe, hidden=True))
            pipe = "S"
        thread.late.append(self._meeting(thread.index, number, scope).arrive(thread.index))
        thread.batch.append(self._instruction(number, pipe, hidden))

    def wait(self, thread: Thread, number: int, *, hidden: bool = False) -> None:
        """On A2/A3 this stalls the whole core, whichever pipe the op names."""
        counter = self._counters.by_thread_and_id.get((thread.index, number))
        thread.late.append(counter or self._counter(thread.index, number))
        thread.batch.append(self._instruction(number, None, hidden))

    def _make_instruction(self, number: int, pipe: str | None, hidden: bool) -> Instruction:
        """A set on a pipe, or else a wait."""
        site, flag = self._site, Flag(COUNTER, number)
        if pipe:
            return Instruction("sync_block_set", site, pipe, self._set_cost, (), Kind.SET, flag, hidden, late=Late.PORT)
        return Instruction("sync_block_wait", site, "S", ISSUE_ONLY, (), Kind.WAIT, flag, hidden, late=Late.PORT)

    def _find_meeting(self, thread: int, number: int, scope: Scope) -> Rendezvous:
        core = self._context.core
        block = None if scope is Scope.GRID else thread // len(self._kinds)
        meetings, key = self._counters.meetings, (scope, core, block, number)
        if key not in meetings:
            members = self._threads(block, lambda kind: kind == core)
            listeners = self._threads(block, lambda kind: kind != core) if scope is Scope.BLOCK else members
            # With no other half to tell, the set goes to a counter that nothing reads, and is reported as left set.
            meetings[key] = Rendezvous(members, [self._counter(other, number) for other in listeners or [-1]])
            self._run.primitives.append(meetings[key])
        return meetings[key]

    def _threads(self, block: int | None, chosen: Callable[[str], bool]) -> list[int]:
        blocks = range(self._run.launch.blocks) if block is None else [block]
        return [b * len(self._kinds) + i for b in blocks for i, kind in enumerate(self._kinds) if chosen(kind)]

    def _counter(self, thread: int, number: int) -> Semaphore:
        counters = self._counters.by_thread_and_id
        if (thread, number) not in counters:
            block, place = divmod(thread, len(self._kinds))
            peers = self._threads(block, lambda kind: kind != self._kinds[place])
            counters[thread, number] = Semaphore(thread, peers)
            self._run.primitives.append(counters[thread, number])
        return counters[thread, number]


class SyncBlockSet(CrossCoreFlagOp, A2Op, name="sync_block_set"):
    ffts_base_addr = OptionalOperand()

    def handler(self, context: Context) -> Handler:
        cores, pipe = CrossCore(context, self.site), own_pipe(self, context, self.tpipe, allow_all=True)
        scope, number = self.scope, self.static_id
        judge_cross_core_set(self, context, pipe)
        if number is None:
            return Handler(lambda thread, given, *address: cores.set(thread, given, pipe, scope))
        return Handler(lambda thread, *address: cores.set(thread, number, pipe, scope))


class SyncBlockWait(CrossCoreFlagOp, A2Op, name="sync_block_wait"):
    def handler(self, context: Context) -> Handler:
        cores, number = CrossCore(context, self.site), self.static_id
        return Handler(cores.wait if number is None else lambda thread: cores.wait(thread, number), suspends=True)


class SyncBlock(SyncOp, A2Op, name="sync_block"):
    """A barrier among cores. The compiler expands it into cross-core flags."""

    ffts_base_addr = OptionalOperand()
    sync_block_mode = Attribute[str]()
    flag_id = Attribute[int | None](None)
    tcube_pipe = Attribute("PIPE_ALL")
    tvector_pipe = Attribute("PIPE_ALL")

    @property
    def scope(self) -> Scope:
        if self.sync_block_mode.startswith("BARRIER"):
            return Scope.CORE
        return Scope.SUB_BLOCKS if self.sync_block_mode == "ALL_SUB_VECTOR" else Scope.GRID

    @property
    def static_id(self) -> int | None:
        """None if it uses the compiler's own ids."""
        return None if self.flag_id is None or self.sync_block_mode == ALL else int(self.flag_id)

    def applies_to(self, core: str) -> bool:
        return self.sync_block_mode == ALL or self.sync_block_mode.rpartition("_")[2].lower() == core

    def handler(self, context: Context) -> Handler:
        core, site, scope, cores = context.core, self.site, self.scope, CrossCore(context, self.site)
        if not self.applies_to(core):
            return Handler(lambda thread, *operands: None)
        if scope is Scope.CORE:
            return issuing(context.barrier(site, ALL))
        drained = pipe_named(self.tcube_pipe if core == CUBE else self.tvector_pipe, context.hardware, allow_all=True)
        pipe = context.hardware.store_pipes[core] if drained == ALL else drained
        both_kinds = self.sync_block_mode == ALL
        own_id = _ALL_ID[core] if both_kinds else _OWN_KIND_ID[core]
        number = own_id if self.static_id is None else self.static_id
        through_cubes = both_kinds and cores.mixed

        def run(thread: Thread, *operands: int) -> None:
            thread.batch.append(context.barrier(site, drained, hidden=True))
            if through_cubes and core == VECTOR:
                cores.set(thread, _ALL_GATHER_ID, pipe, Scope.BLOCK, hidden=True)
                cores.wait(thread, _ALL_RELEASE_ID, hidden=True)
                return
            if through_cubes:
                cores.wait(thread, _ALL_GATHER_ID, hidden=True)
            cores.set(thread, number, pipe, scope, hidden=True)
            cores.wait(thread, number, hidden=True)
            if through_cubes:
                cores.set(thread, _ALL_RELEASE_ID, pipe, Scope.BLOCK, hidden=True)

        return Handler(run, suspends=True)


class SetFftsBaseAddr(A2Op, name="set_ffts_base_addr"):
    """Tells the core where the cross-core counters are."""

    ffts_base_addr = Operand()
