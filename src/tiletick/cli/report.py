"""Prints a result, or an error."""

import json
import sys

from tiletick.driver.result import Result
from tiletick.driver.result_text import result_lines
from tiletick.sim.io.source import InputError
from tiletick.sim.io.text import printable


def print_error(error: InputError) -> None:
    text = f"{error.site or 'tiletick'}: error: {error.message}"
    print("\n".join(map(printable, text.split("\n"))), file=sys.stderr)


def print_result(result: Result, *, as_json: bool, timing: bool) -> int:
    """Returns the exit status."""
    for error in result.unusable:
        print_error(error)
    for text in (text for timeline in result.timelines for text in timeline.printed):
        print("\n".join(map(printable, text.split("\n"))), file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps(result.to_json(), indent=1))
    else:
        print("\n".join(result_lines(result, timing)))
    return 2 if result.unusable else 0 if result.ok else 1
