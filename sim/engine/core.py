"""A core: a scalar dispatcher that issues in program order to in-order pipes with bounded queues.

Each is a SimPy process with a clock of its own, which may run ahead of the environment's. A process yields only
when it is blocked, or must book a shared link in time order. That is exact, because everything else it takes from
another process (an instruction, a free slot, a token) arrives in order and says when it is there.

The processes of one core resume each other by a call, with no event. The order in which they run decides which of two
transfers of the same cycle is booked first, so changing it moves cycle counts.
"""

from collections import defaultdict, deque
from collections.abc import Generator, Iterator, Sequence
from typing import Any, NamedTuple, cast

from simpy import Event
from simpy.events import NORMAL

from tiletick.sim.engine.processes import EndlessProcess, ReusableEvent, Steps
from tiletick.sim.engine.recorder import ROW_BITS, ThreadLog, pack3, pack5
from tiletick.sim.engine.sync import OwnFlag, Semaphore
from tiletick.sim.engine.thread import Run, Thread
from tiletick.sim.machine.hardware import PipeSpec
from tiletick.sim.machine.instruction import Kind, Late, Task
from tiletick.sim.timeline.record import State

Process = Generator[Event, None, None]
Entry = tuple[Task, int, int, Any]
"""An issued instruction: its task, row and issue time, and its port or the shift of its addresses."""

WORK, SET, WAIT, BARRIER = Kind.WORK, Kind.SET, Kind.WAIT, Kind.BARRIER
SHIFT = Late.SHIFT
_THROUGH = object()
"""What an inline pipe yields to the dispatcher when it is ready for the next entry."""


class Pipe:
    def __init__(self, core: "Core", spec: PipeSpec, *, inline: bool) -> None:
        self.core = core
        self.name = spec.name
        self.inline = inline
        """It has no queue and no process of its own: the dispatcher sends each entry into `steps`, and sees it out."""
        self.free = 0
        """When it can start the next instruction."""
        self.drained = 0
        """When all its work so far is done."""
        self.crowded = False
        """The dispatcher is waiting for a place in the queue."""
        self.idle: Any = True
        """While it has nothing to do, the event that wakes it. Always true for an inline pipe."""
        self.stalled: tuple[int, int, int, Semaphore | None] | None = None
        """The row, issue time, start and port of the wait or drain that it is blocked in."""
        self.flights: list[_Flight] = []
        """Transfers that do not know yet when they land, and the sets behind them."""
        self._landed: Event | None = None
        self.steps = self._work()
        if inline:
            next(self.steps)
            return
        self.queue: deque[Entry] = deque()
        self.slots = deque([0] * spec.queue)
        """When each free place in the queue became free."""
        self._process = EndlessProcess(core.run.env, self.steps)
        self._process.resume()

    def _work(self) -> Generator[Any, Any, None]:
        """The innermost loop. A dispatcher that waits for a place is let go on only just before this pipe blocks."""
        core, inline, flights = self.core, self.inline, self.flights
        env, flags, recorder = core.run.env, core.flags, core.run.recorder
        record, alarm = recorder.times.frombytes, ReusableEvent(env)
        if not inline:
            queue, slots = self.queue, self.slots
        while True:
            if inline:
                (kind, busy, latency, transfer, flag), row, start, late = yield _THROUGH
                issue = start
            else:
                while not queue:
                    self.idle = Event(env)
                    if core.held_by is self:
                        core.resume()
                    if self.idle:
                        yield self.idle
                (kind, busy, latency, transfer, flag), row, issue, late = queue.popleft()
                start = self.free
                if issue > start:
                    start = issue
                slots.append(start)
            if transfer:
                if (ahead := start - env.now) > 0:
                    if self.crowded:
                        core.resume()
                    alarm.callbacks = []
                    env.schedule(alarm, NORMAL, ahead)  # a timeout, without a new object
                    yield alarm
                end, done = transfer(core.thread, start, late) if type(late) is int else transfer(core.thread, start)
                if kind is SET or isinstance(done, Event):
                    self._fly(_Flight(kind, late or flag, latency, row, issue, start, end, done))
                    continue
                if done > self.drained:
                    self.drained = done
            elif kind is WAIT:
                semaphore: Any = late or flags[flag]
                if not (tokens := semaphore.tokens):
                    if self.crowded:
                        core.resume()
                    while not tokens:
                        self.stalled = row, issue, start, late
                        event = Event(env) if late else None
                        semaphore.waiters.append(event or (core.dispatcher if inline else self._process).resume)
                        yield event
                    self.stalled = None
                time, setter = tokens.popleft()
                if late:
                    recorder.released(row, setter)
                    setter = -1
                self.free = end = (time if time > start else start) + busy
                record(pack5(row, issue, start, end, setter))
                continue
            elif kind is SET:
                end = start + busy
                if flights:
                    self._fly(_Flight(kind, late or flag, latency, row, issue, start, end, None))
                    continue
                done = (end if end > self.drained else self.drained) + latency
                if late:
                    late.post(done, (row,))
                else:
                    flags[flag].post(done, row)
            elif kind is WORK:
                end = start + busy
                done = end + latency
                if done > self.drained:
                    self.drained = done
            elif kind is BARRIER:
                if flights:
                    if self.crowded:
                        core.resume()
                    yield from self.landing()
                end = done = (self.drained if self.drained > start else start) + busy
            else:
                self.stalled = row, issue, start, None
                yield from core.drain()
                self.stalled = None
                end = done = max(start, core.quiet_at()) + busy
            self.free = end
            record(pack5(row, issue, start, end, done))

    def landing(self) -> Steps:
        while self.flights:
            self._landed = self._landed or Event(self.core.run.env)
            yield self._landed

    def _fly(self, flight: "_Flight") -> None:
        self.free = flight.end
        self.flights.append(flight)
        if flight.arrival:
            flight.arrival.callbacks.append(self._land)

    def _land(self, _: Event) -> None:
        """Flights are retired in order, so that a set follows all that went before it."""
        flights, run = self.flights, self.core.run
        while flights and (flights[0].arrival is None or flights[0].arrival.triggered):
            kind, target, latency, row, issue, start, end, arrival = flights.pop(0)
            done = max(end, cast(int, arrival.value)) if arrival else end
            if kind is SET:
                done = max(done, self.drained) + latency
                if isinstance(target, int):
                    self.core.flags[target].post(done, row)
                else:
                    target.post(done, (row,))
            else:
                self.drained = max(self.drained, done)
            run.recorder.times.frombytes(pack5(row, issue, start, end, done))
        if self._landed and not flights:
            self._landed.succeed()
            self._landed = None


class _Flight(NamedTuple):
    kind: Kind
    target: Any
    """What a set posts to: a port, or the number of a flag of the core's own."""
    latency: int
    row: int
    issue: int
    start: int
    end: int
    arrival: Event | None


class Core:
    def __init__(self, run: Run, name: str, pipes: Sequence[PipeSpec]) -> None:
        """The first pipe is the scalar one."""
        self.run = run
        self.index = run.recorder.cores[name]
        self.thread: Thread
        self.dispatcher: EndlessProcess
        self.held_by: Pipe | None = None
        """The pipe that the dispatcher is waiting on."""
        self.flags: dict[int, OwnFlag] = defaultdict(OwnFlag)
        """By the recorder's numbers. All are clear when a thread starts."""
        self._specs = {spec.name: spec for spec in pipes}
        self.scalar = Pipe(self, pipes[0], inline=True)
        self.pipes = {self.scalar.name: self.scalar}
        """Those that have had an instruction. A core uses few of the machine's."""
        self._others: list[Pipe] = []
        self._finished = ReusableEvent(run.env)

    def _open(self, name: str) -> Pipe:
        pipe = self.pipes[name] = Pipe(self, self._specs[name], inline=self._specs[name].inline)
        self._others = [self.pipes[each] for each in self._specs if each in self.pipes][1:]
        return pipe

    def dispatch(self, thread: Thread, stream: Iterator[None], now: int) -> Generator[Event, None, int]:
        """Run a thread from cycle `now` until all its pipes are done, and return that cycle."""
        self.thread = thread
        log = self.run.recorder.begin(thread.index, self.index, now)
        self.dispatcher = EndlessProcess(self.run.env, self._issue(thread, stream, log))
        self.dispatcher.resume()
        if log.end < 0:
            yield self._finished
        return log.end

    def _issue(self, thread: Thread, stream: Iterator[None], log: ThreadLog) -> Steps:
        recorder, pipes, scalar, batch, now = self.run.recorder, self.pipes, self.scalar, thread.batch, log.start
        issued, note_batch = log.issued.append, log.batches.frombytes
        row = first_row = thread.index << ROW_BITS
        for _ in stream:
            note_batch(pack3(row - first_row, thread.iteration, thread.scalar_cycles))
            now += thread.scalar_cycles
            thread.scalar_cycles = 0
            for instruction in batch:
                number, name, cycles, blocking, task = instruction.decoded or recorder.decode(instruction)
                try:
                    pipe = pipes[name]
                except KeyError:
                    pipe = self._open(name)
                now += cycles
                if queued := not pipe.inline:
                    while not pipe.slots:
                        pipe.crowded, self.held_by = True, pipe
                        yield None
                    if (slot := pipe.slots.popleft()) > now:
                        now = slot
                if instruction.late:
                    late = thread.late.pop(0)
                    if instruction.late is SHIFT:
                        log.shifts.append(late)
                else:
                    late = instruction.port
                issued(number)
                if queued:
                    pipe.queue.append((task, row, now, late))
                    if pipe.idle:
                        pipe.idle.succeed()
                        pipe.idle = None
                    if blocking:
                        yield from self._await_idle(pipe)
                        now = max(now, pipe.free)
                else:
                    event = pipe.steps.send((task, row, now, late))
                    while event is not _THROUGH:
                        yield event
                        event = next(pipe.steps)
                    now = pipe.drained if pipe is scalar and pipe.drained > pipe.free else pipe.free
                row += 1
            batch.clear()
        log.all_issued = True
        yield from self.drain()
        log.end = max(now, self.quiet_at())
        for flag in self.flags.values():
            while flag.tokens:
                recorder.left_set(flag.tokens.popleft()[1], thread.index)
        while log.at_end:
            log.at_end.pop()()
        self._finished.hand_over()
        yield None

    def _await_idle(self, pipe: Pipe) -> Steps:
        while not pipe.idle:
            self.held_by = pipe
            yield None

    def drain(self) -> Steps:
        for pipe in self._others:
            if not pipe.idle:
                yield from self._await_idle(pipe)
            if pipe.flights:
                yield from pipe.landing()

    def quiet_at(self) -> int:
        return max(max(pipe.free, pipe.drained) for pipe in self.pipes.values())

    def resume(self) -> None:
        if self.held_by:
            self.held_by.crowded, self.held_by = False, None
            self.dispatcher.resume()

    def record_deadlock(self) -> None:
        """SimPy stops quietly when everything is blocked. This writes down what was left."""
        recorder = self.run.recorder
        for pipe in self.pipes.values():
            if pipe.stalled:
                row, issue, start, port = pipe.stalled
                recorder.unfinished(row, State.STUCK, issue, start, port.missing() if port else ())
            for _, row, issue, _ in () if pipe.inline else pipe.queue:
                recorder.unfinished(row, State.QUEUED, issue, issue, ())
        if self.held_by and not self.scalar.stalled:
            recorder.held(self.thread.index, self.held_by.name)
