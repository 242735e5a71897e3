"""The thirteen points of advice for Ascend, which docs/advice.md lists. Each advisor takes a `Study`."""

from tiletick.hw.ascend.advice import (
    accumulators,
    constants,
    fallbacks,
    functions,
    invariants,
    lookups,
    merging,
    order,
    partitioning,
    passes,
    scalars,
    transfers,
)
from tiletick.sim.advice.study import Study, consult
from tiletick.sim.advice.tile_sizes import tile_sizes
from tiletick.sim.timeline.advice import Advice

_ADVISORS = (
    constants.constexpr_arguments,
    transfers.strided_axis,
    partitioning.too_many_programs,
    partitioning.too_few_programs,
    partitioning.single_buffers,
    lookups.discrete_access,
    scalars.scalar_loops,
    accumulators.scalar_accumulators,
    fallbacks.scalar_fallbacks,
    passes.repeated_passes,
    merging.short_adjacent_transfers,
    merging.unrolled_transfers,
    functions.spelt_out_functions,
    invariants.invariant_loads,
    order.load_order,
    tile_sizes,
)


def advise(study: Study) -> list[Advice]:
    return consult(study, *_ADVISORS)
