"""Turns a trace into a program of transfers, barriers and delays for a spatial target.

The gaps between a processor's events are its own work, and are replayed. How long a barrier lasts is not taken from
the trace: the simulation says when its transfers land.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import PurePath
from typing import Any

from tiletick.frontends.noc_trace.events import Event, Router, read_trace
from tiletick.sim.dtypes import I64, Array
from tiletick.sim.engine.launch import Kernel, Launch, Stream
from tiletick.sim.io.limits import BUFFER_SIZE
from tiletick.sim.io.source import InputError, Site, decode
from tiletick.sim.ir.builder import OpBuilder
from tiletick.sim.ir.control import IfOp
from tiletick.sim.ir.passes import after_pass
from tiletick.sim.ir.positions import BlockIndex
from tiletick.sim.ir.program import Block, Op, Region
from tiletick.sim.ir.unbound import instruction
from tiletick.sim.protocols import Request, Runner, Workload

_STREAMS = {"NCRISC": "reader", "TRISC": "compute", "BRISC": "writer"}
_READS = {"READ", "READ_WITH_STATE", "READ_WITH_STATE_AND_TRID", "READ_DRAM_SHARDED_WITH_STATE"}
_WRITES = {"WRITE", "WRITE_", "WRITE_WITH_TRID", "WRITE_WITH_STATE", "WRITE_WITH_TRID_WITH_STATE", "WRITE_MULTICAST"}
_WORDS = {"WRITE_INLINE", *(f"SEMAPHORE_{name}" for name in ("INC", "SET_REMOTE", "SET_MULTICAST", "INC_MULTICAST"))}
"""They write four bytes."""
_STATES = {"READ_SET_STATE", "READ_DRAM_SHARDED_SET_STATE", "WRITE_SET_STATE", "WRITE_WITH_TRID_SET_STATE"}
_BARRIERS = {"READ_BARRIER": "read_barrier", "WRITE_BARRIER": "write_barrier"}
_LOCAL = {"READ_SET_TRID", "WRITE_SET_TRID", "SEMAPHORE_SET"}
_UNPAIRED = {
    *("SEMAPHORE_WAIT", "ATOMIC_BARRIER", "FULL_BARRIER", "WRITE_FLUSH"),
    *("READ_BARRIER_WITH_TRID", "WRITE_BARRIER_WITH_TRID", "WRITE_FLUSH_WITH_TRID"),
}
"""Waits of which the trace does not say what they wait for, or when they end."""
_WORD_BYTES = 4
_TRANSFER_SIZE = BUFFER_SIZE.part(4096)
_SATURATED = 255 * 32
"""The profiler counts a payload in one byte, as so many chunks of 32."""
_WORMHOLE_COLUMNS = 10


class Replay(Workload):
    repeatable = False

    def __init__(self, request: Request) -> None:
        text = decode(request.data)
        self.label = PurePath(request.name).stem
        self._site, self._unmodelled = Site(request.name), dict[str, Site]()
        recorded = read_trace(text, request.name)
        origin = min(events[0].time for events in recorded.values())
        programs: dict[str, dict[Router, list[Event]]] = {stream: {} for stream in _STREAMS.values()}
        for (router, processor), events in recorded.items():
            programs[self._stream(processor, events)].setdefault(router, []).extend(events)
        for events in programs["compute"].values():
            events.sort(key=lambda event: event.time)
        self._routers = sorted({router for router, _ in recorded}, key=lambda router: router[::-1])
        self.target: str | None = "blackhole" if max(self._routers)[0] >= _WORMHOLE_COLUMNS else "wormhole"
        streams = [
            Stream(name, self._body({router: list(self._ops(events, origin)) for router, events in cores.items()}))
            for name, cores in programs.items()
            if cores
        ]
        self._kernel = Kernel(self.label, streams, {request.name: text})

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        if not runner.target.hardware.floor:
            name = runner.target.figures.name
            raise InputError(f"a NoC trace needs an array of cores, such as wormhole, and {name} is none", self._site)
        runner.launch(Launch(self._kernel, len(self._routers), (), ()))
        runner.leave_unchecked("a NoC trace holds no addresses, so races and bounds are not checked")
        for what, site in self._unmodelled.items():
            runner.leave_unchecked(f"{site}: {what}")
        return {}

    def _stream(self, processor: str, events: Sequence[Event]) -> str:
        if (kind := re.sub(r"^TRISC_?\d$", "TRISC", processor)) not in _STREAMS:
            raise InputError(f"the processor {processor!r:.40} is not one of {', '.join(_STREAMS)}", events[0].site)
        if kind == "TRISC":
            self._unmodelled.setdefault("the markers of TRISC keep their recorded times", events[0].site)
        return _STREAMS[kind]

    def _body(self, by_router: Mapping[Router, list[Op]]) -> Region:
        code = OpBuilder(self._site)
        code.create(instruction("place"), routers=self._routers)
        block = code.emit(BlockIndex, (), I64)
        for number, router in enumerate(self._routers):
            if router in by_router:
                code.create(IfOp, [code.compare("eq", block, number)], (), Region([Block((), by_router[router])]))
        body = Region([Block((), code.ops)])
        after_pass("noc_trace", body)
        return body

    def _ops(self, events: Sequence[Event], origin: int) -> Iterator[Op]:
        states: dict[str, Event] = {}
        previous, name = origin, "start"
        for event in events:
            kind, site = event.type, event.site
            barrier, _, phase = kind.rpartition("_")
            if barrier in _BARRIERS and phase == "END":
                yield instruction(_BARRIERS[barrier]).build(site)
            elif event.time > previous:
                yield instruction("delay").build(site, cycles=event.time - previous, name=name)
            previous, name = event.time, "kernel code"
            if kind in _READS | _WRITES | _WORDS:
                yield _transfer(event, states.get(kind[0]) if "WITH_STATE" in kind else None)
                if doubt := _doubt(event):
                    self._unmodelled.setdefault(doubt, site)
            elif kind in _STATES:
                states[kind[0]] = event
            elif kind in _UNPAIRED:
                self._unmodelled.setdefault(f"{kind} is not predicted: it lasts as long as it did when traced", site)
            elif kind and kind not in _LOCAL and not (barrier in _BARRIERS and phase in ("START", "END")):
                raise InputError(f"an event of the type {kind!r:.60} is not modelled", site)


def _doubt(event: Event) -> str | None:
    """What the profiler has lost of a transfer."""
    if event.fields.get("num_bytes") == _SATURATED:
        return f"{_SATURATED:,} bytes is the most that the profiler records, so such a transfer may have been longer"
    if event.type.endswith("_MULTICAST") and "mcast_start_x" not in event.fields:
        return f"{event.type} names one corner of its rectangle, and is sent only there"
    return None


def _transfer(event: Event, state: Event | None) -> Op:
    """An event WITH_STATE takes what it leaves out from the last one that set the state."""
    if state:
        unset = {key for key in ("dx", "dy") if event.fields.get(key, -1) == -1}
        unset |= set() if event.fields.get("num_bytes") else {"num_bytes"}
        event = event._replace(fields={**event.fields, **{key: state.fields.get(key) for key in unset}})
    if not (network := re.fullmatch(r"NOC_?([0-9]{1,3})", event.text("noc"))):
        raise InputError(f"`noc` must be like NOC_0, not {event.text('noc')!r:.40}", event.site)
    size = _WORD_BYTES if event.type in _WORDS else event.number("num_bytes")
    if size > _TRANSFER_SIZE.value:
        raise InputError(_TRANSFER_SIZE.refusal(f"a transfer of {size:,} bytes"), event.site)
    # Issuing it is part of the gap to the next event.
    attributes: dict[str, Any] = {"noc": int(network[1]), "bytes": size, "gap": 0}
    if event.type == "WRITE_MULTICAST" or "mcast_start_x" in event.fields:
        attributes["router"] = event.router("mcast_start_x", "mcast_start_y")
        attributes["end"] = event.router("mcast_end_x", "mcast_end_y")
    else:
        attributes["router"] = event.router("dx", "dy")
    return instruction("noc_read" if event.type in _READS else "noc_write").build(event.site, **attributes)
