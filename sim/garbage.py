"""Keeping Python's cycle collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def rare_collections() -> Iterator[None]:
    """Compiling, running and checking make millions of objects and few cycles, so looking for cycles is wasted time.

    It is worst in a script that has imported torch, where each full collection walks all of torch's objects too.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(200_000)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
