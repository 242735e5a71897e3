"""What every run prints: its time, how busy each pipe was, and the bound."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from tiletick.sim.io.text import counted, printable
from tiletick.sim.machine.hardware import Hardware
from tiletick.sim.timeline.record import Remark, Timeline
from tiletick.traces.analysis import Analysis
from tiletick.traces.analysis.bound import Bound
from tiletick.traces.naming import cores_in_use

BAR_WIDTH = 30
TEXT_WIDTH = 100
LISTED_KERNELS = 8
LISTED_LINKS = 3
LISTED_REMARKS = 3
"""Of each topic."""


@dataclass
class KernelTime:
    """All the launches of one name."""

    name: str
    bound: Bound
    remarks: Sequence[Remark]
    """Both of the longest launch."""
    launches: int = 0
    cycles: int = 0
    time_us: float = 0


@dataclass
class CoreUse:
    """All the cores of one kind. Cycles are summed over launches, and `busy` and `available` over cores too."""

    hardware: Hardware
    used: int = 0
    available: int = 0
    busy: Counter[str] = field(default_factory=Counter)
    critical: Counter[str] = field(default_factory=Counter)

    def share(self, pipe: str) -> float:
        return self.busy[pipe] / max(self.available, 1)


@dataclass
class Summary:
    target: str = ""
    cycles: int = 0
    time_us: float = 0
    simulated_cycles: int = 0
    """Fewer than `cycles` if a shortcut left blocks out. Shares and the critical path are of these."""
    launch_us: float = 0
    instructions: int = 0
    kernels: list[KernelTime] = field(default_factory=list)
    """The one with the most time first."""
    cores: dict[str, CoreUse] = field(default_factory=dict)
    links: dict[str, float] = field(default_factory=dict)
    """The share of each link's bandwidth that was used, the most loaded first."""
    critical: Counter[str] = field(default_factory=Counter)
    """The cycles of the critical path, by reason."""

    @property
    def bound(self) -> Bound:
        return self.kernels[0].bound if self.kernels else Bound("empty", "", "Nothing was launched.")

    def to_json(self) -> dict[str, Any]:
        cores = {
            kind: {
                "used": use.used,
                "present": use.hardware.core_counts[kind],
                "pipes": {
                    pipe: {"busy": round(use.share(pipe), 4), "critical": use.critical[pipe]} for pipe in use.busy
                },
            }
            for kind, use in self.cores.items()
        }
        return {
            "bound": _bound_json(self.bound),
            "launch_us": round(self.launch_us, 6),
            "simulated_cycles": self.simulated_cycles,
            "cores": cores,
            "links": {name: round(share, 4) for name, share in self.links.items()},
            "critical_path": dict(self.critical),
            "kernels": [
                {
                    **vars(kernel),
                    "time_us": round(kernel.time_us, 6),
                    "bound": _bound_json(kernel.bound),
                    "remarks": [_remark_json(remark) for remark in kernel.remarks],
                }
                for kernel in self.kernels
            ],
        }

    def text(self, color: bool = False) -> str:
        def styled(text: str, code: int) -> str:
            return f"\x1b[{code}m{text}\x1b[0m" if color else text

        def bar(share: float) -> str:
            filled = min(max(round(share * BAR_WIDTH), share >= 0.005), BAR_WIDTH)
            full, empty = "━─" if color else "#."
            return f"{styled(full * filled, 36)}{styled(empty * (BAR_WIDTH - filled), 2)} {share:4.0%}"

        if not self.kernels:
            return self.bound.sentence
        lines = [styled(self._headline(), 1), *self._kernel_lines()]
        if self.simulated_cycles < self.cycles:
            lines.append(f"extrapolated from {self.simulated_cycles:,} simulated cycles, to which the rest refers")
        links = [(name, share) for name, share in self.links.items() if share >= 0.005][:LISTED_LINKS]
        names = [*(pipe for use in self.cores.values() for pipe in use.busy), *(name for name, _ in links)]
        width = max((len(printable(name, 24)) for name in names), default=0)
        for kind, use in self.cores.items():
            heading = printable(cores_in_use(use.hardware, kind, use.used), 60)
            lines += ["", styled(f"  {heading:<{width + BAR_WIDTH + 4}} busy  critical path", 2)]
            for pipe in use.busy:
                critical = use.critical[pipe] / max(self.simulated_cycles, 1)
                lines.append(f"    {printable(pipe, 24):<{width}}  {bar(use.share(pipe))}  {critical:4.0%}")
        if links:
            lines += ["", styled(f"  {'shared links':<{width + BAR_WIDTH + 4}} load", 2)]
            lines += [f"    {printable(name, 24):<{width}}  {bar(share)}" for name, share in links]
        shares = ((reason, cycles / max(self.simulated_cycles, 1)) for reason, cycles in self.critical.most_common())
        if reasons := ", ".join(f"{reason} {share:.0%}" for reason, share in shares if share >= 0.005):
            lines += ["", f"  {styled('critical path:', 2)} {reasons}"]
        subject = f"{self.kernels[0].name}: " if len(self.kernels) > 1 else ""
        verdict = textwrap.fill(printable(subject + self.bound.sentence), TEXT_WIDTH, break_on_hyphens=False)
        return "\n".join([*lines, *self._remark_lines(), "", verdict])

    def _remark_lines(self) -> list[str]:
        lines = []
        for kernel in (kernel for kernel in self.kernels[:LISTED_KERNELS] if kernel.remarks):
            lines += ["", *[f"  {printable(kernel.name, 60)}"] * (len(self.kernels) > 1)]
            for topic, group in groupby(kernel.remarks, key=lambda remark: remark.topic):
                texts = [f"line {r.site.line}: {r.text}" if r.site else r.text for r in group]
                if len(texts) > LISTED_REMARKS + 1:
                    texts[LISTED_REMARKS:] = [f"and {len(texts) - LISTED_REMARKS} more lines, which --json lists"]
                for number, text in enumerate(texts):
                    lead = f"    {'' if number else printable(topic, 18):<19}"
                    lines += textwrap.wrap(printable(text), TEXT_WIDTH, initial_indent=lead, subsequent_indent=" " * 23)
        return lines

    def _headline(self) -> str:
        launches = sum(kernel.launches for kernel in self.kernels)
        subject = printable(self.kernels[0].name, 60) if len(self.kernels) == 1 else f"{len(self.kernels)} kernels"
        if launches > 1:
            subject = f"{launches:,} launches of {subject}"
        launch = f" ({self.launch_us:,.2f} to launch)" if self.launch_us >= 0.005 else ""
        return (
            f"{subject} on {printable(self.target, 40)}: {counted(self.cycles, 'cycle')}, "
            f"{self.time_us:,.2f} us{launch}, {counted(self.instructions, 'instruction')}"
        )

    def _kernel_lines(self) -> list[str]:
        if len(self.kernels) < 2:
            return []
        listed, rest = self.kernels[:LISTED_KERNELS], self.kernels[LISTED_KERNELS:]
        width = max(len(printable(kernel.name, 40)) for kernel in listed)
        lines = [
            f"  {printable(kernel.name, 40):<{width}} {kernel.launches:>6,} x {kernel.time_us:>11,.2f} us in all "
            f"{kernel.time_us / (self.time_us or 1):4.0%}  {printable(kernel.bound.sentence.partition(':')[0], 30)}"
            for kernel in listed
        ]
        others = [f"  and {len(rest)} more, {sum(kernel.time_us for kernel in rest):,.2f} us in all"] if rest else []
        return ["", *lines, *others]


def summarise(timelines: Sequence[Timeline]) -> Summary:
    summary = Summary(timelines[0].hardware.target if timelines else "")
    kernels: dict[str, KernelTime] = {}
    link_cycles: dict[str, float] = {}
    # A frontend may list one timeline for many equal launches. The longest go first, to give their kernels' bounds.
    for timeline, repeats in sorted(Counter(timelines).items(), key=lambda pair: -pair[0].total_cycles):
        analysis = Analysis(timeline)
        if timeline.name not in kernels:
            kernels[timeline.name] = KernelTime(timeline.name, analysis.bound, timeline.remarks)
        kernels[timeline.name].launches += repeats
        for total in (summary, kernels[timeline.name]):
            total.cycles += repeats * timeline.total_cycles
            total.time_us += repeats * timeline.time_us
        summary.launch_us += repeats * max(timeline.time_us - timeline.total_cycles / timeline.hardware.clock_mhz, 0)
        summary.simulated_cycles += repeats * timeline.cycles
        summary.instructions += repeats * len(timeline)
        summary.critical.update({reason.label: repeats * cycles for reason, cycles in analysis.path_by_reason.items()})
        for link in timeline.links:
            link_cycles[link.name] = link_cycles.get(link.name, 0) + repeats * link.carried / link.rate
        _add_cores(summary.cores, analysis, repeats)
    summary.kernels = sorted(kernels.values(), key=lambda kernel: -kernel.time_us)
    ranked = sorted(link_cycles.items(), key=lambda pair: -pair[1])
    summary.links = {name: cycles / max(summary.simulated_cycles, 1) for name, cycles in ranked}
    return summary


def _add_cores(cores: dict[str, CoreUse], analysis: Analysis, repeats: int) -> None:
    timeline = analysis.timeline
    for kind, count in {use.unit.core: use.cores for use in analysis.pipes}.items():
        total = cores.setdefault(kind, CoreUse(timeline.hardware))
        total.used = max(total.used, count)
        total.available += repeats * count * timeline.cycles
    for unit, _, busy, _ in analysis.pipes:
        cores[unit.core].busy[unit.pipe] += repeats * busy
        cores[unit.core].critical[unit.pipe] += repeats * analysis.path_by_pipe[unit]


def _bound_json(bound: Bound) -> dict[str, str]:
    return {"kind": bound.kind, "resource": bound.resource, "sentence": bound.sentence}


def _remark_json(remark: Remark) -> dict[str, Any]:
    place = {"file": remark.site.file, "line": remark.site.line} if remark.site else {}
    return {"topic": remark.topic, "text": remark.text, **place, **remark.figures}
