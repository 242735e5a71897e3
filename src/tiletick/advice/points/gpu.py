"""Advice for an Iluvatar GPU: coalescing, bank conflicts, atomics and occupancy."""

from collections.abc import Iterator
from math import ceil

from tiletick.advice.points import sizes
from tiletick.advice.study import Study, Trial
from tiletick.advice.wording import counted
from tiletick.sim.advice import Advice
from tiletick.sim.instruction import Cost, Instruction
from tiletick.sim.source import Site
from tiletick.sim.timeline import Remark

_WARPS = (1, 2, 4, 8, 16, 32)
_DEFAULT_WARPS = 4


def _faults(study: Study, topic: str) -> list[tuple[Site, Remark]]:
    return [(remark.site, remark) for remark in study.timeline.remarks if remark.topic == topic and remark.site]


def _evidence(faults: list[tuple[Site, Remark]]) -> str:
    return " ".join(f"Line {site.line}: {remark.text}." for site, remark in faults[:3])


def _without_turns(study: Study, faults: list[tuple[Site, Remark]]) -> float:
    """The accesses take as few turns as they could, and wait for no unit that others share."""
    factors = {site[:2]: remark.figures["factor"] for site, remark in faults}
    sites = {form.site for form in study.timeline.forms if form.site[:2] in factors and form.note}

    def price(instruction: Instruction) -> Cost:
        cost = instruction.cost
        if not instruction.accesses:
            return cost
        return cost._replace(busy=ceil(cost.busy / factors[instruction.site[:2]]), transfer=None, note="")

    return study.bound(sites, price) if sites else 1


def coalescing(study: Study) -> Iterator[Advice]:
    if faults := _faults(study, "coalescing"):
        change = (
            "Have neighbouring lanes touch neighbouring addresses, by tiling along the contiguous axis. "
            "The bound is that of whole lines that arrive at once."
        )
        sites = [site for site, _ in faults]
        yield Advice(None, sites, _evidence(faults), change, _without_turns(study, faults), True, "coalescing")


def bank_conflicts(study: Study) -> Iterator[Advice]:
    if faults := _faults(study, "bank conflicts"):
        change = "Swizzle the buffer's layout, or pad its rows by a word. The bound is that of no conflict at all."
        speedup = study.bound_on({"shared.bank_cycles": 0})
        yield Advice(None, [site for site, _ in faults], _evidence(faults), change, speedup, True, "bank conflicts")


def atomics(study: Study) -> Iterator[Advice]:
    if faults := _faults(study, "atomic contention"):
        change = (
            "Reduce the lanes' values before the atomic, or give them several copies of each counter. "
            "The bound is that of no two lanes meeting."
        )
        sites = [site for site, _ in faults]
        yield Advice(None, sites, _evidence(faults), change, _without_turns(study, faults), True, "atomic contention")


def occupancy(study: Study) -> Iterator[Advice]:
    remark = next((remark for remark in study.timeline.remarks if remark.topic == "occupancy"), None)
    recipe = study.tiled.recipe if study.is_tiled else None
    if remark is None or not study.is_tiled:
        return
    now = study.tiled.options.get("num_warps", _DEFAULT_WARPS)
    trials: list[Trial] = []
    for way in ([warps for warps in _WARPS if warps > now], [warps for warps in _WARPS[::-1] if warps < now]):
        for warps in way:
            trial = study.attempt(study.changed(num_warps=warps))
            if trial is None or trial.speedup <= max((each.speedup for each in trials), default=1):
                break
            trials.append(trial)
    if best := study.best(*trials):
        sites = [*filter(None, [recipe.launched_at]), *list(recipe.parameters.values())[:1]] if recipe else []
        evidence = f"With {counted(now, 'warp')} a block, occupancy is {remark.text}."
        change = f"Launch with `num_warps={best.launch.options['num_warps']}`."
        yield Advice(None, sites or [study.timeline.form(0).site], evidence, change, best.speedup, topic="occupancy")


def tile_sizes(study: Study) -> Iterator[Advice]:
    """The numbered points are Ascend's."""
    return (advice._replace(point=None, topic="tile sizes") for advice in sizes.tile_sizes(study) if advice.point == 12)
