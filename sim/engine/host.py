"""A host and the streams of its device, as SimPy processes: it launches kernels, and each stream runs its own in order.

Launching does not wait for the device. A synchronous call, such as a copy, first waits for every stream to drain.
Times are whole ticks, so sums are exact and runs repeat.
"""

from collections import deque
from collections.abc import Generator
from dataclasses import dataclass

from simpy import Environment, Event, Process

TICKS_PER_US = 10**9
"""A tick is a femtosecond: host and device have different clocks, and rounding to either would show in a long run."""

HostProgram = Generator[Event, None, None]


def ticks(time_us: float) -> int:
    return round(time_us * TICKS_PER_US)


def microseconds(time: int) -> float:
    return time / TICKS_PER_US


@dataclass(slots=True)
class StreamKernel:
    """A kernel that has been launched. Its stream fills in `start` and `starved` when it reaches it."""

    duration: int
    start: int = 0
    starved: int = 0
    """How long the stream was ready for it before the host launched it."""

    @property
    def end(self) -> int:
        return self.start + self.duration


class DeviceStream:
    def __init__(self, env: Environment, gap: int) -> None:
        self._env, self._gap = env, gap
        self._queue: deque[StreamKernel] = deque()
        self.running: Process | None = None
        """Ends when the stream has drained."""
        self.free = 0
        """When its last kernel, or the host's last synchronous call, ended."""

    def launch(self, duration: int) -> StreamKernel:
        kernel = StreamKernel(duration)
        self._queue.append(kernel)
        self.running = self.running or self._env.process(self._serve())
        return kernel

    def _serve(self) -> Generator[Event, None, None]:
        while self._queue:
            kernel, now = self._queue.popleft(), int(self._env.now)
            ready = self.free + self._gap
            kernel.start = max(ready, now)
            kernel.starved = kernel.start - ready
            yield self._env.timeout(kernel.end - now)
            self.free = kernel.end
        self.running = None


class Host:
    """Runs a program: a generator that launches on streams, and yields what `work` and `synchronous` give."""

    def __init__(self) -> None:
        self._env = Environment()
        self._streams: list[DeviceStream] = []

    @property
    def now(self) -> int:
        return int(self._env.now)

    def add_stream(self, gap: int = 0) -> DeviceStream:
        """`gap` is the device's least pause before each kernel. Streams do not slow each other."""
        self._streams.append(DeviceStream(self._env, gap))
        return self._streams[-1]

    def work(self, duration: int) -> Event:
        """The host is busy, as it is with a launch, while the streams go on."""
        return self._env.timeout(duration)

    def synchronous(self, duration: int) -> HostProgram:
        """Waits for every stream to drain, and then keeps the host and the streams for `duration`."""
        for stream in self._streams:
            if stream.running:
                yield stream.running
        yield self.work(duration)
        for stream in self._streams:
            stream.free = self.now

    def run(self, program: HostProgram) -> None:
        """Until the program has ended and the streams have drained."""
        self._env.process(program)
        self._env.run()
