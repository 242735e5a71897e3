"""Ends a command in good order when its surroundings fail it: a signal, a closed pipe, or a full disk."""

import errno
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class _Terminated(KeyboardInterrupt):
    """Unwinds as Ctrl-C does, so that drafts are removed and workers are ended."""


def is_outside_fault(error: Exception) -> bool:
    """Whether `orderly` will report it, so that it must not be called an internal error."""
    return isinstance(error, BrokenPipeError) or (isinstance(error, OSError) and error.errno in _NO_ROOM)


def orderly(command: Callable[[], int]) -> int:
    """The command's exit status, or the one that a shell gives for the signal."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:  # closed, as by 2>&-; opening it fills the same descriptor
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    stops = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    is_main = threading.current_thread() is threading.main_thread()
    caught = [each for each in stops if is_main and signal.getsignal(each) == signal.SIG_DFL]
    try:
        for each in caught:
            signal.signal(each, _terminate)
        status = command()
        sys.stdout.flush()
    except KeyboardInterrupt as stop:
        _say("interrupted")
        return 128 + int(stop.args[0] if isinstance(stop, _Terminated) else signal.SIGINT)
    except OSError as error:
        if not is_outside_fault(error):
            raise
        with suppress(OSError):  # or Python would try to flush it again as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 141
        _say(f"error: {error.filename or 'the output'} cannot be written: {error.strerror}")
        return 2
    finally:
        for each in caught:
            signal.signal(each, signal.SIG_DFL)
    return status


def _terminate(number: int, frame: object) -> None:
    raise _Terminated(number)


def _say(text: str) -> None:
    with suppress(OSError):
        print(f"tiletick: {text}", file=sys.stderr)
