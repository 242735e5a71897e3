"""Our advisors, by machine. Each takes a `Study` and yields advice."""

from collections.abc import Callable, Iterable, Sequence

from tiletick.sim.timeline.advice import Advice
from tiletick.tools.advise.points import (
    accumulators,
    constants,
    fallbacks,
    functions,
    gpu,
    invariants,
    links,
    merging,
    order,
    partitioning,
    passes,
    scalars,
    sizes,
    transfers,
)
from tiletick.tools.advise.study import Study

ADVISORS: dict[str, Sequence[Callable[[Study], Iterable[Advice]]]] = {
    "ascend": (
        constants.constexpr_arguments,
        transfers.strided_axis,
        partitioning.too_many_programs,
        partitioning.too_few_programs,
        partitioning.single_buffers,
        transfers.discrete_access,
        scalars.scalar_loops,
        accumulators.scalar_accumulators,
        fallbacks.scalar_fallbacks,
        passes.repeated_passes,
        merging.short_adjacent_transfers,
        merging.unrolled_transfers,
        functions.spelt_out_functions,
        invariants.invariant_loads,
        order.load_order,
        sizes.tile_sizes,
    ),
    "iluvatar": (gpu.replayed_accesses, gpu.occupancy, gpu.tile_sizes),
    "spatial": (links.hot_links,),
}
