"""Advice for an Iluvatar GPU: coalescing, bank conflicts, atomics and occupancy."""

from collections.abc import Iterator

from tiletick.sim.advice import tile_sizes as sizes
from tiletick.sim.advice.study import Study, Trial, consult
from tiletick.sim.io.text import counted
from tiletick.sim.timeline.advice import Advice

_WARPS = (1, 2, 4, 8, 16, 32)
_DEFAULT_WARPS = 4
_REMEDIES = {
    "coalescing": "Have neighbouring lanes touch neighbouring addresses, by tiling along the contiguous axis.",
    "atomic contention": "Reduce the lanes' values before the atomic, or give them several copies of each counter.",
    "bank conflicts": "Swizzle the buffer's layout, or pad its rows by a word.",
}


def advise(study: Study) -> list[Advice]:
    return consult(study, replayed_accesses, occupancy, tile_sizes)


def replayed_accesses(study: Study) -> Iterator[Advice]:
    """Accesses that a warp has to issue several times. The timeline's remarks name them."""
    for topic, remedy in _REMEDIES.items():
        faults = [(each.site, each.text) for each in study.timeline.remarks if each.topic == topic and each.site]
        if not faults:
            continue
        if topic == "bank conflicts":
            speedup, basis = study.bound_on({"shared.bank_cycles": 0}), "no conflict at all"
        else:
            places = {site[:2] for site, _ in faults}
            accesses = {form.site for form in study.timeline.forms if form.site[:2] in places and form.note}
            speedup, basis = study.bound(accesses), "these accesses taking no time"
        evidence = " ".join(f"Line {site.line}: {text}." for site, text in faults[:3])
        change = f"{remedy} The bound is that of {basis}."
        yield Advice(None, [site for site, _ in faults], evidence, change, speedup, bound=True, topic=topic)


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
    """Point 12, without its number, which belongs to Ascend's list."""
    return (advice._replace(point=None, topic="tile sizes") for advice in sizes.tile_sizes(study) if advice.point == 12)
