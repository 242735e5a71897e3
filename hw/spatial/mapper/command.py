"""`tiletick map`: `run`, with the best mapping that a search finds."""

import argparse
import textwrap
from collections.abc import Iterator
from functools import partial

from tiletick.hw.spatial.mapper.run import map_kernel
from tiletick.sim.io.text import printable
from tiletick.sim.protocols import Attachment, CommandHost
from tiletick.sim.protocols.options import count

EXAMPLES = """examples:
  tiletick map kernel.py --launch launch.json --target wormhole -o out
  tiletick run kernel.py --launch launch.json --target wormhole --mapping out/mapping.json
"""
_WIDTH = 110


def add_arguments(parser: argparse.ArgumentParser, host: CommandHost) -> None:
    host.add_run_arguments(parser, without=["mapping"])
    parser.epilog = EXAMPLES
    add = parser.add_argument_group("the search").add_mutually_exclusive_group().add_argument
    add("--trials", metavar="N", type=count, help="simulate so many mappings; by default 3 to 48, by their size")
    add("--exhaustive", action="store_true", help="simulate every mapping, and prune none by estimate")


def run(arguments: argparse.Namespace, host: CommandHost) -> int:
    result = host.run(arguments, partial(map_kernel, host, trials=arguments.trials, exhaustive=arguments.exhaustive))
    if not arguments.json:
        print("\n".join(map(printable, _lines(result.attachments[-1]))), end="\n\n")
    return host.print_result(result, as_json=arguments.json, timing=True)


def _lines(explanation: Attachment) -> Iterator[str]:
    (table,) = explanation.tables
    rows = [list(map(str, row)) for row in (table.headings, *table.rows[: table.printed_rows])]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for *figures, description in rows:
        start = "  ".join(map(str.rjust, figures, widths)) + "  "
        for number, part in enumerate(description.split("; ")):
            yield (" " * len(start) if number else start) + part
    yield ""
    for sentence in explanation.sentences:
        yield from textwrap.wrap(sentence, _WIDTH, subsequent_indent="  ")
