"""Finds llama.cpp, plans the batches of llama-bench's tests, and has a child process dump their graphs."""

import json
import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tiletick.sim.io.limits import OPERATIONS
from tiletick.sim.io.source import InputError, Site

MICRO_BATCH = 512
CACHE_STEP = 256
"""llama.cpp reads the KV cache in multiples of this many tokens."""
_TOKENS = OPERATIONS.part(30, "tokens")
TIME_LIMIT_S = 600
REFUSED, WRONG_RELEASE = 3, 4
"""The child's exit statuses."""

_ADVICE = (
    'install it with `micromamba create -p ./llama -c conda-forge "llama.cpp=9222=cpu*"` (Linux) and pass '
    "`--llama-cpp ./llama`. Graph dumps, and bundled models such as ggml:llama3-8b, need no llama.cpp"
)


class Batch(NamedTuple):
    test: str
    tokens: int
    past: int
    steps: int = 1

    @property
    def cache_length(self) -> int:
        return -(-(self.past + self.tokens) // CACHE_STEP) * CACHE_STEP


class Order(NamedTuple):
    prefix: str
    model: str
    device: str
    batches: Sequence[Batch]
    flash_attention: bool = True


def plan_batches(prompt: int, generate: int) -> list[Batch]:
    """As in llama-bench, both tests start from an empty cache, and a length of 0 leaves one out."""
    if not all(type(count) is int and count >= 0 for count in (prompt, generate)):
        raise InputError("--prompt and --generate must be whole numbers, from 0")
    if max(prompt, generate) > _TOKENS.value:
        raise InputError(_TOKENS.refusal(f"a test of {max(prompt, generate):,}"))
    if not prompt and not generate:
        raise InputError("--prompt and --generate are both 0, so there is nothing to run")
    prefill = [Batch(f"pp{prompt}", min(MICRO_BATCH, prompt - past), past) for past in range(0, prompt, MICRO_BATCH)]
    decode = [Batch(f"tg{generate}", 1, at, min(CACHE_STEP, generate - at)) for at in range(0, generate, CACHE_STEP)]
    return prefill + decode


def find_prefix(given: str | Path | None) -> Path:
    """The folder that holds lib/libllama.so."""
    if given := given or os.environ.get("TILETICK_LLAMA"):
        path = Path(given).expanduser().absolute()
        candidates = [path, path.parent, path.parent.parent]  # the prefix, its bin/ or lib/, or a file there
    else:
        programs = filter(None, map(shutil.which, ("llama-bench", "llama-cli", "llama-server")))
        candidates = [Path(program).resolve().parents[1] for program in programs]
    for prefix in candidates:
        if (prefix / "lib" / "libllama.so").is_file():
            return prefix
    place = f"there is no lib/libllama.so in {candidates[0]}" if candidates else "there is none on the PATH"
    raise InputError(f"a model's graph comes from llama.cpp 9222, and {place}; {_ADVICE}")


def dump_graphs(order: Order) -> bytes:
    command = [sys.executable, "-P", "-m", "tiletick.frontends.ggml.llama.child"]
    # Without a debugger's backtrace, a failed assertion ends with its own message.
    environment = os.environ | {"GGML_NO_BACKTRACE": "1"}
    try:
        child = subprocess.run(
            command,
            input=json.dumps(order._asdict()).encode(),
            capture_output=True,
            env=environment,
            timeout=TIME_LIMIT_S,
        )
    except subprocess.TimeoutExpired:
        raise InputError(f"llama.cpp did not build its graphs in {TIME_LIMIT_S} s", Site(order.model)) from None
    said = [line[:300] for line in child.stderr.decode(errors="replace").splitlines() if line.strip()] or [""]
    if child.returncode == WRONG_RELEASE:
        raise InputError(f"the llama.cpp in {order.prefix} {said[-1]}. Release 9222 is needed: {_ADVICE}")
    if child.returncode == REFUSED:
        raise InputError(": ".join([said[-1], *said[:-1][:1]]), Site(order.model))
    if child.returncode:
        raise InputError(f"llama.cpp stopped with status {child.returncode}: {said[-1]}", Site(order.model))
    return child.stdout
