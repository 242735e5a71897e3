"""The passes that follow instruction selection: from an unsynchronised stream with no addresses to one that can run."""

from collections.abc import Sequence

from tiletick.hw.ascend.lowering.autosync import synchronise
from tiletick.hw.ascend.lowering.carried import house_carried_buffers
from tiletick.hw.ascend.lowering.counters import insert_counters
from tiletick.hw.ascend.lowering.grid import derive_program_ids
from tiletick.hw.ascend.lowering.normal_form import normalised
from tiletick.hw.ascend.lowering.options import Options
from tiletick.hw.ascend.lowering.planning import MemoryPlan, plan_memory
from tiletick.hw.ascend.lowering.points_to import Place, PointsTo
from tiletick.sim.engine.launch import Stream
from tiletick.sim.io.source import Site
from tiletick.sim.ir.layout import GLOBAL, MemoryId, View
from tiletick.sim.ir.program import Region
from tiletick.sim.machine.figures import Figures
from tiletick.sim.machine.hardware import Hardware


def places_of(arguments: Sequence[View | int | float]) -> tuple[Place | None, ...]:
    """Which arguments share a buffer. Launches that agree in this can share a lowered kernel."""
    numbers: dict[MemoryId, int] = {}

    def place(view: View) -> Place:
        if view.space == GLOBAL:
            return Place(numbers.setdefault(view.allocation.memory, len(numbers)))
        start, pattern = view.footprint()
        return Place(view.space, start, pattern.extent)

    return tuple(place(argument) if isinstance(argument, View) else None for argument in arguments)


def complete_stream(
    stream: Stream, places: Sequence[Place | None], figures: Figures, hardware: Hardware, options: Options
) -> tuple[Stream, MemoryPlan]:
    ops = stream.body.entry.ops
    body = normalised(stream.body, ops[-1].site if ops else Site("<kernel>"))
    derive_program_ids(body, options)
    house_carried_buffers(body, places)
    points_to = PointsTo(body, places)
    plan = plan_memory(body, points_to, figures, hardware, options)
    synchronise(body, points_to, hardware, options)
    insert_counters(body)
    return stream._replace(body=Region([body])), plan
