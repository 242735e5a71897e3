"""Compares the spatial machine with Tenstorrent's measurements: NoC traces, and the NoC estimator's sweeps.

    python benchmarks/spatial_accuracy.py MEASUREMENTS [--every N] [--packets N] [--by-test]

A row of the sweeps counts as fitted if a figure of the target was read from its series. None is read from a trace,
but the traces helped to choose the model.
"""

import argparse
import csv
import random
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import tiletick
from tiletick.hw.spatial.chip import Chip, Router
from tiletick.hw.spatial.streams import StreamBuilder, kernel_of
from tiletick.hw.spatial.target import Spatial
from tiletick.plugins import Plugins
from tiletick.sim.launch import Launch
from tiletick.sim.protocols import Settings
from tiletick.sim.source import Site

Row = Mapping[str, str]
Traffic = dict[Router, list[dict[str, Any]]]
"""For each active core, the attributes of its transfers."""


class Score(NamedTuple):
    name: str
    group: str
    fitted: bool
    error: float


def trace_scores(folder: Path) -> Iterator[Score]:
    for row in _rows(folder / "noc-traces" / "index.csv"):
        cycles = tiletick.simulate(folder / "noc-traces" / row["file"]).cycles
        yield Score(row["file"], row["kind"], False, cycles / float(row["measured_cycles"]) - 1)


def sweep_scores(folder: Path, name: str, *, every: int = 1, packets: int = 20_000) -> Iterator[Score]:
    """Of a seeded sample of one row in `every`, those that send at most so many packets."""
    target = Plugins().target(name)
    assert isinstance(target, Spatial)
    rows = _rows(folder / f"data_movement_{name}.csv")
    for row in random.Random(0).sample(rows, len(rows) // every):
        traffic = traffic_of(row, target.chip)
        size = -(-int(row["transaction_bytes"]) // target.chip.networks[0].packet)
        if size * sum(transfer["count"] for transfers in traffic.values() for transfer in transfers) <= packets:
            group = "DRAM" if _in_dram(row) else "multicast" if row["mechanism"].startswith("multi") else "unicast"
            label = f"{row['test'].partition(' - ')[2]}, {row['mechanism']}, NoC {row['noc']}"
            yield Score(label, group, _is_fitted(row), predict(row, traffic, target) / float(row["cycles"]) - 1)


def scheme_scores(folder: Path, name: str) -> Iterator[Score]:
    """Linked multicasts to a square, from ten places in it and around it (tt-metal, test_multicast_schemes.cpp)."""
    target = Plugins().target(name)
    assert isinstance(target, Spatial)
    for row in _rows(folder / "multicast_schemes.csv"):
        if row["arch"].startswith(name):
            side, scheme = int(row["grid_x"]), int(row["scheme"])
            last, first = side - 1, int(5 <= scheme <= 7)
            senders = [(last, last), (last, 0), (0, 0), (0, last), (0, 1), (1, 0), (0, 0)]
            senders += [(side, last), (last, side), (side, side)]
            places = senders[scheme - 1], (first, first), (first + last, first + last)
            sender, corner, end = (target.chip.cores[y * target.chip.columns + x] for x, y in places)
            transfer = {"router": corner, "end": end, "count": int(row["transactions"])}
            cycles = predict({**row, "test": "One to All"}, {sender: [transfer]}, target)
            yield Score(f"Scheme {scheme:2}", "multicast schemes", False, cycles / float(row["cycles"]) - 1)


def predict(row: Row, traffic: Traffic, target: Spatial) -> float:
    """The sweeps give the last core's time for DRAM, and the median core's for L1."""
    reads = " from " in row["test"]
    stream = StreamBuilder("reader" if reads else "writer", target.chip.columns)
    stream.site = Site(row["test"], 1)
    stream.emit("place", routers=list(traffic))
    for block, transfers in enumerate(traffic.values()):
        with stream.when(stream.core.eq(block)):
            for transfer in transfers:
                size, network = int(row["transaction_bytes"]), int(row["noc"])
                stream.emit("noc_read" if reads else "noc_write", bytes=size, noc=network, **transfer)
    stream.emit("read_barrier" if reads else "write_barrier")
    launch = Launch(kernel_of("sweep", stream), len(traffic), (), ())
    ends = target.simulate(launch, Settings(values=False)).threads.end.tolist()
    return float(max(ends) if _in_dram(row) else statistics.median(ends))


def traffic_of(row: Row, chip: Chip) -> Traffic:
    """The rows give no positions. They are those of the test that made them (tt-metal, noc_estimator_tests)."""
    senders, _, receivers = row["test"].split()[-3:]
    count = int(row["transactions"])

    def cores(columns: int, rows: int, x: int = 0, y: int = 0) -> list[Router]:
        return [chip.cores[(y + j) * chip.columns + x + i] for j in range(rows) for i in range(columns)]

    if _in_dram(row):
        banks = list(chip.networks[0].banks)
        turns = [banks[n:] + banks[:n] if "Interleaved" in row["test"] else [banks[n]] for n in range(len(banks))]
        gap = {"gap": chip.figures["issue.page"]} if "Interleaved" in row["test"] else {}
        active = chip.cores if senders == "All" else chip.cores[:1]
        return {core: [{"router": turns[n % len(banks)], "count": count, **gap}] for n, core in enumerate(active)}
    if receivers == "One":
        return {chip.cores[0]: [{"router": cores(1, 1, int(row["same_axis"] != "True"), 1)[0], "count": count}]}

    side = round(int(row["subordinates"]) ** 0.5)
    whole = int(row["subordinates"]) >= len(chip.cores) - 1
    square = (chip.columns, chip.rows) if whole else (side, side)
    shape = {"Row": (chip.columns, 1), "Column": (1, chip.rows), "All": square}[receivers]
    peers, multicast, loopback = cores(*shape), row["mechanism"] != "unicast", row["loopback"] == "True"
    outside = not loopback if multicast else senders == "One" and receivers == "All" and not whole
    corner = {"Row": (0, 1), "Column": (1, 0), "All": (side, 0)}[receivers] if outside else (0, 0)
    active = cores(*((1, 1) if senders == "One" else shape), *corner)
    if multicast:
        rectangle = {"router": peers[0], "end": peers[-1], "loopback": loopback}
        return {core: [{**rectangle, "count": count, "linked": row["mechanism"].endswith("linked")}] for core in active}
    peers = [peer for peer in peers if senders != "One" or peer not in active]
    return {core: [{"router": peer, "count": count // len(peers)} for peer in peers] for core in active}


def _in_dram(row: Row) -> bool:
    return "DRAM" in row["test"]


def _is_fitted(row: Row) -> bool:
    test = row["test"]
    if _in_dram(row):
        return " One " in test or int(row["transaction_bytes"]) <= 256
    if row["mechanism"] == "unicast":
        return test.endswith(" One") and row["stateful"] == "False"
    return "One to" in test and row["loopback"] == "True"


def _rows(file: Path) -> list[dict[str, str]]:
    with file.open(newline="") as lines:
        return list(csv.DictReader(lines))


def _table(title: str, scores: Sequence[Score], by_name: bool) -> None:
    groups: dict[str, list[float]] = defaultdict(list)
    mixed = {score.group for score in scores if score.fitted}
    for score in scores:
        groups[f"{score.name if by_name else score.group}, {'fitted' if score.fitted else 'held out'}"].append(
            score.error
        )
        if score.group in mixed:
            groups[f"~ {score.group}"].append(score.error)
    groups["~~ all"] = [score.error for score in scores]
    print(f"\n{title:64} rows  median    mean    bias   worst")
    for label, errors in sorted(groups.items()):
        sizes = list(map(abs, errors))
        figures = statistics.median(sizes), statistics.mean(sizes), statistics.mean(errors), max(errors, key=abs)
        print(f"  {label.lstrip('~ '):62} {len(errors):4}" + "".join(f"{figure:8.1%}" for figure in figures))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measurements", type=Path)
    parser.add_argument("--every", type=int, default=1, help="take one row of the sweeps in so many")
    parser.add_argument("--packets", type=int, default=20_000, help="leave out rows that send more")
    parser.add_argument("--by-test", action="store_true")
    arguments = parser.parse_args()
    _table("Traces", list(trace_scores(arguments.measurements)), arguments.by_test)
    for name in ("wormhole", "blackhole"):
        scores = sweep_scores(arguments.measurements, name, every=arguments.every, packets=arguments.packets)
        _table(f"Sweeps on {name}", [*scores, *scheme_scores(arguments.measurements, name)], arguments.by_test)


if __name__ == "__main__":
    main()
