"""What the summary says of this machine: occupancy, and by source line bank conflicts, coalescing and contention."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from tiletick.hw.iluvatar.chip import Chip
from tiletick.hw.iluvatar.costs.addresses import Footprint
from tiletick.hw.iluvatar.occupancy import Occupancy
from tiletick.sim.io.source import Site
from tiletick.sim.sizes import ceil_div
from tiletick.sim.timeline.record import Remark

COALESCING, BANKS, ATOMICS, COPIES = "coalescing", "bank conflicts", "atomic contention", "async copies"
_HARMLESS = 1.25


@dataclass
class _Tally:
    requests: int = 0
    turns: int = 0
    least: int = 0
    queue: int = 0


class Tallies:
    def __init__(self) -> None:
        self._topics: dict[str, dict[tuple[str, int], _Tally]] = {
            topic: defaultdict(_Tally) for topic in (BANKS, COALESCING, ATOMICS)
        }
        self.synchronous: dict[Site, str] = {}
        """Copies that could not use SME, and why."""

    def add(self, topic: str, site: Site, footprint: Footprint) -> None:
        tally = self._topics[topic][site.file, site.line]
        tally.requests += footprint.requests
        tally.turns += footprint.turns
        tally.least += footprint.least
        if footprint.queue > tally.queue:
            tally.queue = footprint.queue

    def remarks(self) -> Iterator[Remark]:
        for topic, lines in self._topics.items():
            faulty = [(Site(*line), tally) for line, tally in lines.items() if tally.turns > _HARMLESS * tally.least]
            for site, tally in sorted(faulty, key=lambda pair: pair[1].least - pair[1].turns):
                yield _remark(topic, site, tally)
            if lines and not faulty:
                yield Remark(topic, "every access is coalesced" if topic == COALESCING else "none", None, {})
        for site, why in self.synchronous.items():
            yield Remark(COPIES, f"does not overlap: {why}", site, {})


def _remark(topic: str, site: Site, tally: _Tally) -> Remark:
    factor, requests = tally.turns / tally.least, f"{tally.requests:,} warp instructions"
    text = {
        COALESCING: f"{1 / factor:.0%} of the bytes in the lines that it touches are used, over {requests}",
        BANKS: f"{factor:.1f}-way on average and {tally.queue}-way at worst, over {requests}",
        ATOMICS: f"{factor:.1f} lanes take turns on average and {tally.queue} at worst, over {requests}",
    }[topic]
    return Remark(topic, text, site, {"factor": round(factor, 3), "worst": tally.queue, "requests": tally.requests})


def occupancy_remarks(chip: Chip, fit: Occupancy, blocks: int) -> Iterator[Remark]:
    resident = min(fit.blocks, ceil_div(blocks, chip.sm_count))
    limit, waves = fit.limit if resident == fit.blocks else "the grid", blocks / (fit.blocks * chip.sm_count)
    share = resident * fit.warps / chip.sm_warps
    text = (
        f"{share:.0%}, limited by {limit}: an SM holds {resident} x {fit.warps} warps, each block with about "
        f"{fit.registers} registers a thread and {fit.shared_bytes:,} shared bytes; {waves:.3g} waves"
    )
    figures = {"share": share, "blocks": resident, "waves": waves, "warps": fit.warps, "registers": fit.registers}
    yield Remark("occupancy", text, None, {**figures, "shared_bytes": fit.shared_bytes})
