"""Our advisors, by machine. Each takes a `Study` and yields advice."""

from collections.abc import Callable, Iterable, Sequence

from tiletick.advice.points import (
    constants,
    fallbacks,
    functions,
    gpu,
    links,
    merging,
    partitioning,
    reuse,
    scalars,
    sizes,
    transfers,
)
from tiletick.advice.study import Study
from tiletick.sim.advice import Advice

ADVISORS: dict[str, Sequence[Callable[[Study], Iterable[Advice]]]] = {
    "ascend": (
        constants.constexpr_arguments,
        transfers.strided_axis,
        partitioning.too_many_programs,
        partitioning.too_few_programs,
        partitioning.single_buffers,
        transfers.discrete_access,
        scalars.scalar_loops,
        scalars.scalar_accumulators,
        fallbacks.scalar_fallbacks,
        reuse.repeated_passes,
        merging.short_adjacent_transfers,
        functions.spelt_out_functions,
        reuse.invariant_loads,
        reuse.load_order,
        sizes.tile_sizes,
    ),
    "iluvatar": (gpu.coalescing, gpu.bank_conflicts, gpu.atomics, gpu.occupancy, gpu.tile_sizes),
    "spatial": (links.hot_links,),
}
