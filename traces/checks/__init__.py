"""The checks. They read only a timeline, and serve every target.

Start at `check_timeline`, below. Races rest on `order`, which is happens-before, and on `dependences`; `evidence` holds
both for every check.
"""

from tiletick.sim.timeline.findings import Verdict
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.checks.deadlocks import find_deadlocks
from tiletick.traces.checks.evidence import Evidence
from tiletick.traces.checks.flags import find_flag_misuse
from tiletick.traces.checks.library_flags import find_library_clashes
from tiletick.traces.checks.memory import find_memory_faults
from tiletick.traces.checks.multibuffer.circular import CircularBuffers
from tiletick.traces.checks.multibuffer.groups import find_buffer_groups
from tiletick.traces.checks.multibuffer.overlap import note_lost_overlap
from tiletick.traces.checks.multibuffer.pipes import measure_overlaps
from tiletick.traces.checks.multibuffer.rings import Rings
from tiletick.traces.checks.multibuffer.slots import find_slot_faults
from tiletick.traces.checks.mutexes import find_latent_deadlocks
from tiletick.traces.checks.races import EXPLAINED_RACES, find_races
from tiletick.traces.checks.redundancy import find_redundant_sync
from tiletick.traces.checks.repeats import repeating_rows, without_on_chip_accesses
from tiletick.traces.checks.same_stores import demoted, is_between_same_stores
from tiletick.traces.checks.scalar_cache import ScalarCache

_WORTH_LEAVING_OUT = 0.3
"""If blocks that repeat others have this share of the rows, the checks first try without them."""


def check_timeline(timeline: Timeline, *, notes: bool = True) -> Verdict:
    """Without `notes`, only errors and warnings are looked for."""
    if not len(timeline):
        return Verdict(list(timeline.observed), [])
    repeats = repeating_rows(timeline)
    if repeats.mean() > _WORTH_LEAVING_OUT:
        verdict = _judge(Evidence(without_on_chip_accesses(timeline, repeats), repeats), notes=notes)
        if all(finding.severity == "note" or finding in timeline.observed for finding in verdict.findings):
            return verdict
    # A fault is counted, and explained, on the whole run.
    return _judge(Evidence(timeline), notes=notes)


def _judge(evidence: Evidence, *, notes: bool) -> Verdict:
    timeline = evidence.timeline
    buffer_groups = find_buffer_groups(evidence)
    deadlocks, memory_faults = list(find_deadlocks(evidence)), list(find_memory_faults(evidence, buffer_groups))
    rings, circular = Rings(evidence), CircularBuffers(evidence)
    races = list(find_races(evidence, buffer_groups, [fault for fault in memory_faults if fault.kind == "overlap"]))
    for race in races[:EXPLAINED_RACES]:
        rings.explain(race)
    for finding in (*races[:EXPLAINED_RACES], *deadlocks):
        circular.explain(finding)
    buffer_groups = circular.others(buffer_groups)
    observed = [finding for finding in timeline.observed if finding.kind != "deadlock"]
    cache = ScalarCache(evidence)
    findings = [
        *(deadlocks or find_latent_deadlocks(evidence)),
        *find_flag_misuse(evidence, explained={finding.details.get("stray") for finding in deadlocks}),
        *rings.lapped_phases(),
        *circular.overtaken_signals(),
        *find_library_clashes(evidence),
        *races,
        *cache.faults([race for race in races if race.severity == "error"]),
        *memory_faults,
        *find_slot_faults(evidence, buffer_groups),
        *(demoted(finding) if is_between_same_stores(finding, timeline) else finding for finding in observed),
    ]
    if not notes or any(finding.severity == "error" for finding in findings):
        return Verdict(findings, [])
    overlaps = [*measure_overlaps(evidence, buffer_groups), *rings.overlaps(), *circular.overlaps()]
    findings += [*note_lost_overlap(evidence, overlaps), *find_redundant_sync(evidence, cache.orders())]
    return Verdict(findings, [overlap.to_json(evidence) for overlap in overlaps])
