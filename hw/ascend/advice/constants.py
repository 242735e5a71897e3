"""Point 1: sizes and strides that are passed at run time, though they never change."""

from collections.abc import Iterator

from tiletick.hw.ascend.a2.costs.vector_unit import SCALAR_LOOP
from tiletick.sim.advice.study import Study, Trial
from tiletick.sim.advice.wording import lines, named
from tiletick.sim.tile.rewriting.draft import with_constant_arguments
from tiletick.sim.timeline.advice import Advice
from tiletick.sim.timeline.record import Timeline


def integer_arguments(study: Study) -> list[int]:
    """The positions of the integer arguments that the kernel uses."""
    pairs = enumerate(study.structure.arguments.items())
    return [n for n, (value, given) in pairs if isinstance(given, int) and study.structure.users[value]]


def constexpr_arguments(study: Study) -> Iterator[Advice]:
    fixed = [n for n in integer_arguments(study) if n not in study.varying] if study.is_tiled else []
    if not fixed or not (trial := study.best(with_constant_arguments(study.tiled, fixed))):
        return
    structure, recipe = study.structure, study.tiled.recipe
    arguments = [value for position, value in enumerate(structure.arguments) if position in fixed]
    uses = sorted({op.site for value in arguments for op in structure.users[value]})
    declared = (
        [site for name, site in recipe.parameters.items() if name in {x.name for x in arguments}] if recipe else []
    )
    values = ", ".join(f"{value.name} = {structure.arguments[value]}" for value in arguments)
    yield Advice(
        1,
        [*declared, *uses],
        f"The kernel learns {values} only at run time, and uses that on {lines(uses)}. {_effect(study, trial)}",
        f"Declare {named(value.name for value in arguments)} as `tl.constexpr`; a new value then compiles anew.",
        trial.speedup,
    )


def _scalar_cycles(timeline: Timeline) -> int:
    """Of one program on one core, without the block's start-up."""
    threads = len(timeline.threads.block)
    programs = int((timeline.iterations.parent < 0).sum()) if timeline.folding else threads
    return (int(timeline.rows.scalar.sum()) - threads * timeline.block_cycles) // programs


def _effect(study: Study, trial: Trial) -> str:
    before, after = study.timeline, trial.timeline
    slow, still_slow = ({form.site for form in each.forms if form.note == SCALAR_LOOP} for each in (before, after))
    if cured := slow - still_slow:
        return f"So the work on {lines(cured)} is done one element at a time."
    old, new = map(_scalar_cycles, (before, after))
    return f"A program spends {old:,} cycles on scalar work and issue, against {new:,} with the values known."
