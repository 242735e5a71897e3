"""Tenstorrent's interconnect: NoC traces, the NoC estimator's sweeps, multicast schemes and DRAM's bandwidth.

A row of the sweeps counts as fitted if a figure of the target was read from its series. None is read from a trace,
but the traces helped to choose the model.
"""

import random
import statistics
from itertools import cycle
from typing import Any

from tiletick.hw.spatial.chip import Chip, Router
from tiletick.hw.spatial.isa.traffic import NocRead, NocWrite, Place
from tiletick.hw.spatial.isa.transfers import ReadBarrier, WriteBarrier
from tiletick.hw.spatial.streams import StreamBuilder, kernel_of
from tiletick.hw.spatial.target import Spatial
from tiletick.sim.engine.launch import Launch
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io.source import Site, read_bytes
from tiletick.sim.protocols import Bench, Measurement, NotModelled, Prediction
from tiletick.sim.sizes import ceil_div

MAX_PACKETS = 20_000
_PAIRINGS = 5
_STREAMED = 1 << 20
Traffic = dict[Router, list[dict[str, Any]]]
"""For each active core, the attributes of its transfers."""


def chip_named(text: str, bench: Bench) -> tuple[str, Spatial]:
    for name in ("wormhole", "blackhole"):
        if name in text.lower() and isinstance(target := bench.target(name), Spatial):
            return name, target
    raise NotModelled("there is no target for the chip")


def trace(row: Measurement, bench: Bench) -> Prediction:
    name, target = chip_named(row["arch"], bench)
    file = row.file.parent / row["file"]
    if file.parent != row.file.parent or file.suffix != ".json" or not file.is_file():
        raise NotModelled("its trace is not a .json file beside the index")
    cycles = bench.simulate(str(file), read_bytes(file), target).cycles
    return Prediction(name, "NoC traces", row["file"], row.number("measured_cycles"), cycles, "cycles", False)


def sweep(row: Measurement, bench: Bench) -> Prediction:
    name, target = chip_named(row.file.name, bench)
    traffic = _traffic_of(row, target.chip)
    packets = ceil_div(int(row.number("transaction_bytes")), target.chip.networks[0].packet)
    packets *= sum(transfer["count"] for transfers in traffic.values() for transfer in transfers)
    if packets > MAX_PACKETS and not bench.whole:
        raise NotModelled(f"it sends over {MAX_PACKETS:,} packets; --all takes it too")
    family = "DRAM" if _in_dram(row) else "multicast" if row["mechanism"].startswith("multi") else "unicast"
    case = row.described("test", "mechanism", "transactions", "transaction_bytes")
    cycles = _cycles(row["test"], traffic, target, int(row["transaction_bytes"]), row)
    return Prediction(name, f"{family} sweeps", case, row.number("cycles"), cycles, "cycles", _is_fitted(row))


def multicast_scheme(row: Measurement, bench: Bench) -> Prediction:
    """Linked multicasts to a square, from ten places in it and around it (tt-metal, test_multicast_schemes.cpp)."""
    name, target = chip_named(row["arch"], bench)
    side, scheme = int(row["grid_x"]), int(row["scheme"])
    last, first = side - 1, int(5 <= scheme <= 7)
    senders = [(last, last), (last, 0), (0, 0), (0, last), (0, 1), (1, 0), (0, 0)]
    senders += [(side, last), (last, side), (side, side)]
    places = senders[scheme - 1], (first, first), (first + last, first + last)
    sender, corner, end = (target.chip.cores[y * target.chip.columns + x] for x, y in places)
    transfer = {"router": corner, "end": end, "count": int(row["transactions"])}
    cycles = _cycles("One to All", {sender: [transfer]}, target, int(row["transaction_bytes"]), row)
    case = f"scheme {scheme}, {side} x {side}"
    return Prediction(name, "multicast schemes", case, row.number("cycles"), cycles, "cycles", False)


def dram_bandwidth(row: Measurement, bench: Bench) -> Prediction:
    """Each core moves 1 MiB to or from one bank. The pairing was one random draw, and ours is the median of a few."""
    name, target = chip_named(row.file.name, bench)
    if row["pairing"] != "random":
        raise NotModelled("the positions of its cores are not given")
    if (row["direction"], row["vc_allocation"]) == ("write", "dynamic"):
        raise NotModelled("writes on dynamic virtual channels are not modelled")
    chip, count, draw = target.chip, int(row.number("cores")), random.Random(0)
    banks = chip.networks[0].banks[: int(row.number("dram_channels"))]
    test = "DRAM All from All" if row["direction"] == "read" else "DRAM All to All"
    times = []
    for _ in range(_PAIRINGS):
        pairs = zip(draw.sample(chip.cores, min(count, len(chip.cores))), cycle(banks))
        times.append(_cycles(test, {core: [{"router": bank}] for core, bank in pairs}, target, _STREAMED, row))
    rate = count * _STREAMED / statistics.median(times) * target.hardware.clock_mhz / 1000
    family = f"DRAM bandwidth, {'one bank' if len(banks) == 1 else 'all banks'}"
    case = row.described("direction", "cores", "vc_allocation", "noc")
    return Prediction(name, family, case, row.number("gb_per_s"), rate, "GB/s", False)


def _cycles(test: str, traffic: Traffic, target: Spatial, size: int, row: Measurement) -> float:
    """The sweeps give the last core's time for DRAM, and the median core's for L1."""
    reads = " from " in test
    stream = StreamBuilder("reader" if reads else "writer", target.chip.columns)
    stream.site = Site(test, 1)
    stream.emit(Place, routers=list(traffic))
    for block, transfers in enumerate(traffic.values()):
        with stream.when(stream.core.eq(block)):
            for transfer in transfers:
                stream.emit(NocRead if reads else NocWrite, bytes=size, noc=int(row["noc"]), **transfer)
    stream.emit(ReadBarrier if reads else WriteBarrier)
    launch = Launch(kernel_of("sweep", stream), len(traffic), (), ())
    ends = target.simulate(launch, Settings(values=False)).threads.end.tolist()
    return float(max(ends) if "DRAM" in test else statistics.median(ends))


def _traffic_of(row: Measurement, chip: Chip) -> Traffic:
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


def _in_dram(row: Measurement) -> bool:
    return "DRAM" in row["test"]


def _is_fitted(row: Measurement) -> bool:
    test = row["test"]
    if _in_dram(row):
        set_the_buffer = "blackhole" in row.file.name and "All to All" in test and row["noc"] == "0"
        return " One " in test or int(row["transaction_bytes"]) <= 256 or set_the_buffer
    if row["mechanism"] == "unicast":
        return test.endswith(" One") and row["stateful"] == "False"
    return "One to" in test and row["loopback"] == "True"
