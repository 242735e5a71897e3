"""How many slots each buffer gets, so that a loop's transfers overlap its compute."""

from collections.abc import Iterator, Sequence

from tiletick.hw.ascend.lowering.liveness import LiveRange
from tiletick.hw.ascend.lowering.options import MAX_SLOTS, Options
from tiletick.hw.ascend.lowering.pipes import PipeRoles
from tiletick.sim.ir.control import ForOp, is_program_loop
from tiletick.sim.ir.ssa import walk
from tiletick.sim.sizes import ceil_div
from tiletick.sim.timeline.findings import Finding, Label

Slots = dict[LiveRange, int]

_MAX_STEPS = 8
_MAX_LISTED = 6


def wanted_slots(life: LiveRange, pipes: PipeRoles, options: Options) -> int:
    """A hint on the buffer wins over one on its loop, and that over the launch's options."""
    if life.loop is None:
        return 1
    if hint := life.alloc.slots:
        return min(int(hint), MAX_SLOTS)
    if not options.multibuffer or not life.pipes & pipes.transfers or len(life.pipes) == 1:
        return 1
    if life.memory.space in options.one_slot_in:
        return 1
    if is_program_loop(life.loop):
        return 2
    # The vendor's compiler heeds num_stages=1 only at the launch, and not on a loop.
    own = life.loop.num_stages if isinstance(life.loop, ForOp) else None
    stages = min(max(int(own or options.num_stages), 2), MAX_SLOTS)
    return stages if pipes.load in life.writers else 2


def fallbacks(wanted: Slots, pipes: PipeRoles) -> Iterator[Slots]:
    """Ever fewer slots: two at most, then one. Outer loops' buffers go first, then stores, then the largest."""
    yield wanted
    slots = {life: min(count, 2) for life, count in wanted.items()}
    if slots != wanted:
        yield slots
    rotating = [life for life, count in slots.items() if count > 1]
    loops = {life.loop for life in rotating if life.loop}
    outer = {loop for loop in loops if len(loops.intersection(walk(loop))) > 1}
    rotating.sort(key=lambda life: (life.loop not in outer, pipes.load in life.writers, -life.memory.size))
    stride = ceil_div(len(rotating), _MAX_STEPS)
    for start in range(0, len(rotating), stride or 1):
        slots = slots | dict.fromkeys(rotating[start : start + stride], 1)
        yield slots


def note_lost_slots(space: str, capacity: int, wanted: Slots, given: Slots) -> Sequence[Finding]:
    """A buffer that keeps two slots still overlaps, so only those left with one are worth a note."""
    lost = [life for life in wanted if given[life] == 1 < wanted[life]]
    if not lost:
        return []
    labels = [
        Label(
            life.alloc.site, f"{life.alloc.results[0].name or 'this buffer'} has one slot of {life.memory.size} bytes"
        )
        for life in lost[:_MAX_LISTED]
    ]
    message = (
        f"multi-buffering does not fit in the {capacity} bytes of {space}: {len(lost)} of "
        f"{sum(count > 1 for count in wanted.values())} buffers keep one slot, so their transfers wait for compute"
    )
    details = {"space": space, "capacity": capacity, "single_buffered": len(lost)}
    return [Finding("ping-pong", "note", message, labels, fix="use smaller tiles", details=details)]
