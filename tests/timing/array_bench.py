"""The `mesh` array with round figures, on which nothing is a bottleneck until a test makes it one, and traces for it.

Its routers are 6 x 4. Cores are at x = 1 to 4, and DRAM banks at (0, 0), (0, 2), (5, 1) and (5, 3).
"""

import json

from timing.probe import QUICK, Probe
from timing.tile_programs import run_tiles

import tiletick

PLENTY = 65_536
BENCH = {
    **dict.fromkeys(["noc.hop", "noc.read_latency", "noc.write_latency", "noc.reserve", "noc.buffer"], 0),
    **dict.fromkeys(["dram.read_latency", "dram.write_latency", "dram.read_least"], 0),
    **dict.fromkeys(["dram.read_rate", "dram.write_rate", "l1.read_rate", "l1.write_rate"], PLENTY),
    **dict.fromkeys(["l1.unpack_rate", "l1.pack_rate"], PLENTY),
    **dict.fromkeys(["matrix.startup", "vector.startup", "dram.write_buffer"], 0),
    "noc.flit": 32,
    "noc.packet": 4096,
}
SIZE, WIRE = 1024, 33
"""The bytes of the usual packet, and the cycles for which it holds a link: its flits, and a header."""
CORE, BANK = (1, 0), (0, 0)


def run(program, figures=None, grid=1):
    return run_tiles(program, "mesh", BENCH | (figures or {}), grid)


def _event(kind, core, time, **fields):
    return {"proc": "NCRISC", "sx": core[0], "sy": core[1], "type": kind, "noc": "NOC_0", "timestamp": time, **fields}


def read(core, source, size=SIZE, time=0):
    return _event("READ", core, time, dx=source[0], dy=source[1], num_bytes=size)


def write(core, target, size=SIZE, time=0):
    return _event("WRITE", core, time, dx=target[0], dy=target[1], num_bytes=size)


def multicast(core, first, last, size=SIZE, time=0):
    corners = dict(zip(("mcast_start_x", "mcast_start_y", "mcast_end_x", "mcast_end_y"), (*first, *last)))
    return _event("WRITE_MULTICAST", core, time, num_bytes=size, **corners)


def barrier(core, kind, time=0):
    return [_event(f"{kind}_BARRIER_{phase}", core, time) for phase in ("START", "END")]


def replay(events, figures=None):
    options = {"text": json.dumps(events), "target": "mesh", "figures": BENCH | (figures or {})}
    return Probe(tiletick.simulate("probe.json", **options, **QUICK))


def landings(events, figures=None):
    """The cycle in which each transfer lands. Cores come row by row, and their transfers in order."""
    return [step.done for step in replay(events, figures).steps if step.name in ("read", "write")]
