"""An option that a plugin adds."""

from __future__ import annotations

from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Option(NamedTuple):
    """A keyword of `simulate`, `check` and `advise`, and a flag of the commands that read an input.

    Its value is in `Request.options`, and is None there if the user gave none.
    """

    keyword: str
    help: str
    metavar: str | None = None
    """What `--help` calls its value. Without one the flag is a switch, which gives True."""
    parse: Callable[[str], object] = str
    """Makes the value from the flag's text. It refuses with ValueError or argparse.ArgumentTypeError."""
    gather: Callable[[list[Any]], object] | None = None
    """If the flag may be repeated: makes the value from the list of what `parse` gave."""
    accept: Callable[[Any, Mapping[str, Any]], object] | None = None
    """Called once for each input, with a given value and all the keywords. It returns the value for
    `Request.options`, or raises InputError."""
    flag: str = ""
    """By default the keyword, with hyphens for its underscores."""
    group: str = ""
    """The heading that `--help` lists it under."""
    is_file: bool = False
    """Whether it names a file that is read, which no output may then replace."""
    stamp: Callable[[Any], object] | None = None
    """Given its value or None: plain JSON that changes when a tool that it selects does. `sweep` then starts afresh."""

    @property
    def spelling(self) -> str:
        return self.flag or f"--{self.keyword.replace('_', '-')}"


def count(text: str) -> int:
    """Parses a flag's positive whole number, such as 8 or 1e6."""
    try:
        if (number := int(float(text))) >= 1:
            return number
    except (ValueError, OverflowError):
        pass
    raise ArgumentTypeError(f"{text!r} is not a positive number")
