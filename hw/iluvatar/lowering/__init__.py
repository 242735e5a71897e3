"""Lowers a tile program as the Triton backend for this chip does. The passes run in the order of `_compile`."""

from math import prod

from tiletick.hw.iluvatar.chip import Chip
from tiletick.hw.iluvatar.isa.blocks import Begin
from tiletick.hw.iluvatar.kernel import BlockKernel
from tiletick.hw.iluvatar.lowering.copies import lower_async_loads
from tiletick.hw.iluvatar.lowering.meetings import mark_meetings
from tiletick.hw.iluvatar.lowering.motion import await_loads, hoist_invariants, stage_dot_operands
from tiletick.hw.iluvatar.lowering.partitions import check_partitions, split_partitions, worker_warps
from tiletick.hw.iluvatar.lowering.planning import buffer_bytes, check_operands, plan_shared, tile_registers
from tiletick.hw.iluvatar.lowering.prefetch import prefetch_loops, written_memories
from tiletick.hw.iluvatar.lowering.selection import Selection
from tiletick.hw.iluvatar.occupancy import occupancy
from tiletick.hw.iluvatar.tile_ops import LOADS, is_signal
from tiletick.sim.dtypes import I1, DType
from tiletick.sim.engine.launch import Launch, Stream
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.control import RegionOp, WhileOp
from tiletick.sim.ir.def_use import DefUse, reachable
from tiletick.sim.ir.layout import GLOBAL, View
from tiletick.sim.ir.program import Op, Region
from tiletick.sim.ir.ssa import clone_block, inside
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.tile.memory_ops import Atomic
from tiletick.sim.tile.program import SHARED, TileLaunch, count_option
from tiletick.sim.tile.program_ops import CoreBarrier, Partitions, Pipe, ProgramId
from tiletick.sim.tile.tidy import tidy

DEFAULT_WARPS, DEFAULT_STAGES = 4, 2
_BYTE_BOOL = DType("i1", 8, "uint", "bool")


def lower(launch: TileLaunch, chip: Chip) -> Launch:
    warps = count_option(launch.options, "num_warps", DEFAULT_WARPS)
    if warps < 1 or warps & (warps - 1) or warps > chip.sm_warps:
        raise InputError(f"num_warps must be a power of two, at most {chip.sm_warps}, not {warps}")
    kernel = _compile(launch, chip, warps, count_option(launch.options, "num_stages", DEFAULT_STAGES))
    if kernel.shared_bytes > chip.shared_bytes and "num_stages" not in launch.options:
        kernel = _compile(launch, chip, warps, 1)
    fits = kernel.shared_bytes <= chip.shared_bytes and all(note.kind != "capacity" for note in kernel.notes)
    return Launch(kernel, prod(launch.grid), launch.arguments, launch.buffers, fits=fits)


def _compile(launch: TileLaunch, chip: Chip, warps: int, stages: int) -> BlockKernel:
    program = launch.program
    site = next((op.site for op in program.body.walk()), Site(next(iter(program.sources), "")))
    body = _in_shared_memory(program.body)
    pointers = zip(body.entry.arguments, launch.arguments)
    memories = {value: at.allocation.memory for value, at in pointers if isinstance(at, View)}
    prefetch_loops(body, stages, memories)
    lower_async_loads(body)
    stage_dot_operands(body)
    tidy(body)
    hoist_invariants(body)

    forks = [op for op in body.walk() if isinstance(op, Partitions)]
    notes = [note for op in forks for note in check_partitions(op, warps, chip)]
    notes += check_operands(body, chip)
    counts = [warps, *worker_warps(forks)]
    addresses = plan_shared(body)
    shared_bytes = max((address + buffer_bytes(buffer) for buffer, address in addresses.items()), default=0)
    registers = chip.sm_base_registers + tile_registers(body, warps * chip.sm_lanes)
    registers = min(registers, count_option(launch.options, "maxnreg", registers))
    mark_meetings(body, warps, chip)
    await_loads(body)

    def_use = DefUse(body)
    selection = Selection(body, def_use, chip, launch.grid, addresses)
    machine = selection.run(warps)
    machine.entry.ops.insert(0, Begin(site))
    workers = [Stream(f"worker {number}", stream) for number, stream in enumerate(split_partitions(machine))]
    borrowed = max(min(shared_bytes + selection.scratch_bytes, chip.shared_bytes), shared_bytes)
    return BlockKernel(
        program.name,
        [Stream("block", machine), *workers],
        program.sources,
        notes,
        tiles=body,
        read_only={*memories.values()} - written_memories(body.walk(), def_use, memories),
        warps=counts,
        grid=launch.grid,
        occupancy=occupancy(chip, sum(counts), registers, borrowed),
        shared_bytes=shared_bytes,
        needs_values=selection.needs_values,
        listens=any(is_signal(op) and def_use.users[op.results[0]] for op in body.walk()),
        coupled=any(_waits_for_blocks(op) or (isinstance(op, Pipe) and not workers) for op in body.walk()),
        contending=any(isinstance(op, Atomic) and op.pointer.space == GLOBAL for op in body.walk()),
        uneven=_is_uneven(body, def_use),
    )


def _in_shared_memory(body: Region) -> Region:
    """A copy in which every on-chip space is shared memory."""
    renaming: dict[Value, Value] = {}
    block = clone_block(body.entry, renaming)
    for value in renaming.values():
        if isinstance(kind := value.type, BufferType) and kind.space != GLOBAL:
            value.type = kind._replace(space=SHARED, dtype=_BYTE_BOOL if kind.dtype is I1 else kind.dtype)
    return Region([block])


def _is_uneven(body: Region, def_use: DefUse) -> bool:
    controls = (value for op in body.walk() if isinstance(op, RegionOp) for value in op.control_operands)
    deciding = reachable(controls, def_use.sources)
    return any(op.results[0] in deciding for op in body.walk() if isinstance(op, (ProgramId, *LOADS)))


def _waits_for_blocks(op: Op) -> bool:
    return isinstance(op, CoreBarrier) or (isinstance(op, WhileOp) and any(map(is_signal, inside(op))))
