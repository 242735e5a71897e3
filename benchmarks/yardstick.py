"""What the benchmarks share: bare SimPy as the unit of speed, and a streaming kernel of any size."""

import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import simpy

EXAMPLES = Path(__file__).parents[1] / "examples"


def processor_seconds() -> float:
    """With those of the child processes that have ended, since a run may share its launches out."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def best_seconds(work: Callable[[], object], repeats: int = 3) -> float:
    """Processor time, so that other programs on the machine matter less."""
    times = []
    for _ in range(repeats):
        began = processor_seconds()
        work()
        times.append(processor_seconds() - began)
    return min(times)


def timeouts_a_second(count: int = 300_000) -> float:
    def run() -> None:
        env = simpy.Environment()

        def ticker() -> Iterator[simpy.Event]:
            for _ in range(count):
                yield env.timeout(1)

        env.process(ticker())
        env.run()

    return count / best_seconds(run)


def axpy(blocks: int, steps: int) -> dict[str, Any]:
    """The compiler's ping-pong axpy with `steps` tiles of 1024 floats for each block, as arguments for `simulate`."""
    text = (EXAMPLES / "hivm/axpy.mlir").read_text()
    text = text.replace("constant 8 : i32", f"constant {steps} : i32")
    text = text.replace("constant 8192 : i32", f"constant {steps * 1024} : i32")
    buffer = {"dtype": "float32", "shape": [blocks * steps * 1024]}
    arguments = {"3": {**buffer, "role": "in"}, "4": {**buffer, "role": "in"}, "5": {**buffer, "role": "out"}, "6": 1.5}
    return {"text": text, "launch": {"grid": [blocks], "args": arguments}}
