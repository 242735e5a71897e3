"""The environment variables that say how much of the machine a run may use. docs/cache.md describes them."""

import os
import re

from tiletick.sim.io.source import InputError

_DEFAULT_CACHE_MB = 256


def cache_bytes() -> int:
    """With 0 the cache is off."""
    given = _number("TILETICK_CACHE_MB", 0, 1 << 30)
    return (_DEFAULT_CACHE_MB if given is None else given) << 20


def jobs() -> int | None:
    return _number("TILETICK_JOBS", 1, 1024)


def require_valid() -> None:
    """Call it before a run. Later a mistake would be blamed on whichever launch came first."""
    cache_bytes()
    jobs()


def _number(name: str, low: int, high: int) -> int | None:
    if not (text := os.environ.get(name)):
        return None
    if not (re.fullmatch("[0-9]{1,10}", text) and low <= int(text) <= high):
        raise InputError(f"{name} must be a whole number from {low} to {high:,}, and not {text!r:.30}")
    return int(text)
