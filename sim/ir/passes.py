"""Lets tests and `--dump-ir` see a program after each pass that changes it."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tiletick.sim.ir.program import Block, Region

Observer = Callable[[str, Region], None]
"""Takes the name of the pass, and what it has made."""

_observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())


def after_pass(name: str, *bodies: Region | Block) -> None:
    """Every pass, and every frontend, calls this when it is done."""
    for observer in _observers.get():
        for body in bodies:
            observer(name, body if isinstance(body, Region) else Region([body]))


@contextmanager
def observing(observer: Observer) -> Iterator[None]:
    token = _observers.set((*_observers.get(), observer))
    try:
        yield
    finally:
        _observers.reset(token)
