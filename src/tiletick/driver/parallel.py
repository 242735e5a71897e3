"""Calls functions in child processes, on every core.

A `Pool` has fresh interpreters, which suit a long series of whole runs. Run as a module, this is such a child. Work
within one run is too short for them, and needs its compiled kernels and arrays, so it goes to a `Fork`.
"""

import gc
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, suppress
from queue import LifoQueue, SimpleQueue
from typing import IO, Any, Generic, NoReturn, TypeVar

from tiletick.sim.io import environment, limits
from tiletick.sim.io.source import InputError

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_FEW = 8
"""So few items are not worth starting processes for."""
WORTH_SECONDS = 0.1
"""Less work than this is not worth a fork."""
_MOST_FORKS = 8
"""By default. Each takes memory, and a run has few long launches."""
_TICKETS = 256
_ORPHAN_SECONDS = 0.2
# One thread and one hash seed each: the workers fill the cores, and must agree to the bit.
_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1", "PYTHONHASHSEED": "0"}


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class WorkerDied(Exception):
    """The process ended before it had answered."""


class Worker:
    """One child process, started by the first call and again by the first after its death."""

    def __init__(self, folder: str | None = None) -> None:
        self._folder = folder
        self._process: subprocess.Popen[bytes] | None = None
        self._closed = False
        self._starting = threading.Lock()

    def call(self, function: Callable[[Item], Answer], item: Item, given: dict[str, int] | None = None) -> Answer:
        """`given` are the limits to put in force. What the function raises is raised here."""
        with self._starting:
            if self._closed:
                raise WorkerDied("it was stopped")
            process = self._process = self._process or self._start()
        assert process.stdin
        assert process.stdout
        try:
            _send((function, item, given or {}), process.stdin)
            answer: Answer
            answer, error = pickle.loads(pickle.load(process.stdout))
        except (OSError, ValueError, EOFError, pickle.UnpicklingError):
            raise WorkerDied(f"status {self._stop()}") from None
        if error:
            raise error
        return answer

    def close(self) -> None:
        """Ends it, even in the middle of a call."""
        with self._starting:
            self._closed = True
        self._stop()

    def _start(self) -> "subprocess.Popen[bytes]":
        return subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get("TILETICK_DEBUG") else subprocess.DEVNULL,
            cwd=self._folder,
            env=os.environ | _ENVIRONMENT,
        )

    def _stop(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        with suppress(OSError, ValueError), process:
            process.kill()
        return process.wait()


class Pool:
    def __init__(self, jobs: int | None = None) -> None:
        self._workers = [Worker() for _ in range(jobs or usable_cores())]
        self._idle: LifoQueue[Worker] = LifoQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(len(self._workers))

    def map(self, function: Callable[[Item], Answer], items: Sequence[Item]) -> Iterator[Answer]:
        """In the items' order. With one job or a few items, it works in this process."""
        if len(self._workers) == 1 or len(items) <= _FEW:
            yield from map(function, items)
            return
        given = limits.given()
        try:
            for future in self._submit(lambda worker, item: worker.call(function, item, given), items):
                yield future.result()
        except WorkerDied:
            raise InputError("a worker was killed, perhaps for want of memory; try --jobs 1") from None

    def as_finished(self, use: Callable[[Worker, Item], Answer], items: Sequence[Item]) -> Iterator[tuple[int, Answer]]:
        """Lends `use` an idle worker for each item. Gives each item's position and answer."""
        positions = {future: position for position, future in enumerate(self._submit(use, items))}
        return ((positions[future], future.result()) for future in as_completed(positions))

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.close()

    def _submit(self, use: Callable[[Worker, Item], Answer], items: Sequence[Item]) -> list[Future[Answer]]:
        def lend(item: Item) -> Answer:
            worker = self._idle.get()
            try:
                return use(worker, item)
            finally:
                self._idle.put(worker)

        return [self._threads.submit(lend, item) for item in items]


def fork_count() -> int:
    """How many processes may work on one run.

    A fork is unsafe on macOS, and wherever another thread may hold a lock. That covers notebooks, and also the workers
    of a `Pool` or of pytest-xdist and our own forks, whose cores are full already.
    """
    if sys.platform != "linux" or len(sys._current_frames()) > 1:
        return 1
    return environment.jobs() or min(usable_cores(), _MOST_FORKS)


class Fork(Generic[Answer]):
    """Calls a function in a copy of this process. Ask `fork_count` first."""

    def __init__(self, function: Callable[[], Answer]) -> None:
        self._answer: list[Answer] = []
        self._pid = 0
        reading, writing = os.pipe()
        self._pipe, parent = os.fdopen(reading, "rb"), os.getpid()
        with os.fdopen(writing, "wb") as pipe, suppress(OSError), warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about native threads, such as torch's, which the child does not use
            # The child must never see Ctrl-C, which would unwind it into its copy of the caller.
            mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGTSTP})
            try:
                self._pid = os.fork()
                if not self._pid:
                    self._pipe.close()
                    _answer_parent(function, pipe, parent)
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def fileno(self) -> int:
        """It can be read once the function has ended."""
        return self._pipe.fileno()

    def wait(self) -> None:
        if not self._pipe.closed:
            with suppress(EOFError, pickle.UnpicklingError):
                self._answer.append(pickle.loads(pickle.load(self._pipe)))
            self.close()

    def answer(self, otherwise: Callable[[], Answer]) -> Answer:
        """Calls `otherwise` if the function raised an error, or the child was killed or could not be started."""
        self.wait()
        return self._answer[0] if self._answer else otherwise()

    def close(self) -> None:
        self._pipe.close()
        pid, self._pid = self._pid, 0
        if pid:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
                os.waitpid(pid, 0)


def _answer_parent(function: Callable[[], object], pipe: IO[bytes], parent: int) -> NoReturn:
    def end_with_parent() -> NoReturn:
        while os.getppid() == parent:
            time.sleep(_ORPHAN_SECONDS)
        os._exit(1)

    try:
        gc.freeze()  # the parent's garbage is not ours to finalise, and looking at its objects would copy them
        threading.Thread(target=end_with_parent, daemon=True).start()
        _send(function(), pipe)
    finally:
        os._exit(0)


def share_out(function: Callable[[Item], Answer], items: Sequence[Item]) -> dict[int, Answer]:
    """The answers by position, from this process and its forks. Those of a fork that fails are missing."""
    tickets, writing = os.pipe()  # whoever is free takes the next
    with os.fdopen(writing, "wb") as pipe:
        pipe.write(bytes(range(min(len(items), _TICKETS))))

    def work() -> dict[int, Answer]:
        answers = {}
        while ticket := os.read(tickets, 1):
            for position in range(ticket[0], len(items), _TICKETS):
                answers[position] = function(items[position])
        return answers

    with ExitStack() as stack:
        stack.callback(os.close, tickets)
        forks = [stack.enter_context(closing(Fork(work))) for _ in range(min(fork_count(), len(items)) - 1)]
        answers = work()
        for fork in forks:
            answers |= fork.answer(dict)
    return answers


class ForkQueue(Generic[Item]):
    """For calls that come one at a time. Once one has turned out to be long, each gets a fork."""

    def __init__(self, new_argument: Callable[[], Item], *, may_fork: bool) -> None:
        self._new_argument, self._may_fork = new_argument, may_fork
        self._running: list[Fork[Any]] = []
        self._calls, self._spent = 0, 0.0

    def start(self, run: Callable[[Item], Answer], *, here: bool = False) -> Callable[[], Answer]:
        def call() -> Answer:
            return run(self._new_argument())

        count = fork_count() if self._may_fork else 1
        if here or count == 1 or self._spent < WORTH_SECONDS * (self._calls + 1):  # one more, for the imports
            began = time.process_time()
            answer = call()
            self._calls, self._spent = self._calls + 1, self._spent + time.process_time() - began
            return lambda: answer
        while len(self._running) >= count:
            self._await_one()
        self._running.append(fork := Fork(call))

        def finish() -> Answer:
            while fork in self._running:
                self._await_one()
            return fork.answer(call)

        return finish

    def _await_one(self) -> None:
        poll = select.poll()
        for fork in self._running:
            poll.register(fork, select.POLLIN)
        ended = dict(poll.poll())
        fork = next(fork for fork in self._running if fork.fileno() in ended)
        fork.wait()
        self._running.remove(fork)

    def close(self) -> None:
        while self._running:
            self._running.pop().close()


def _send(message: object, stream: IO[bytes]) -> None:
    """Wrapped as bytes, so that receiving it imports nothing, and a message that cannot be made sends no part."""
    pickle.dump(pickle.dumps(message), stream)
    stream.flush()


def _receive(stream: IO[bytes], calls: SimpleQueue[bytes]) -> NoReturn:
    """Ends the child, even in the middle of a call, once the parent is gone."""
    try:
        while True:
            calls.put(pickle.load(stream))
    finally:
        os._exit(0)


def _serve() -> NoReturn:
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    for descriptor in (0, 1):  # a script may print, or read
        os.dup2(os.open(os.devnull, os.O_RDWR), descriptor)
    calls: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_receive, args=(requests, calls), daemon=True).start()
    while True:
        reply: tuple[Any, Exception | None]
        try:
            function, item, given = pickle.loads(calls.get())
            with limits.in_force(given):
                reply = function(item), None
        except Exception as error:
            reply = None, error
        _send(reply, answers)


if __name__ == "__main__":
    try:
        _serve()
    finally:
        os._exit(1)  # Python's own way out would wait for the thread that is reading
