"""`tiletick map`: `run`, with the best mapping that a search finds."""

import argparse
import textwrap
from collections.abc import Iterator
from typing import Any

from tiletick.cli import run as run_command
from tiletick.cli.options import count
from tiletick.cli.report import print_result
from tiletick.driver.result import Result
from tiletick.sim.account import Account
from tiletick.sim.io.text import printable
from tiletick.tools.mapping.mapper import map_kernel

EXAMPLES = """examples:
  tiletick map kernel.py --launch launch.json --target wormhole -o out
  tiletick run kernel.py --launch launch.json --target wormhole --mapping out/mapping.json
"""
_WIDTH = 110


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run_command.add_arguments(parser, without=["mapping"])
    parser.epilog = EXAMPLES
    add = parser.add_argument_group("the search").add_mutually_exclusive_group().add_argument
    add("--trials", metavar="N", type=count, help="simulate so many mappings; by default 3 to 48, by their size")
    add("--exhaustive", action="store_true", help="simulate every mapping, and prune none by estimate")


def run(arguments: argparse.Namespace) -> int:
    accounts: list[Account] = []

    def searched(path: str, **options: Any) -> Result:
        result, account = map_kernel(path, trials=arguments.trials, exhaustive=arguments.exhaustive, **options)
        accounts.append(account)
        return result

    result = run_command.simulated(arguments, searched)
    if not arguments.json:
        print("\n".join(map(printable, _lines(accounts[0]))), end="\n\n")
    return print_result(result, as_json=arguments.json, timing=True)


def _lines(account: Account) -> Iterator[str]:
    (table,) = account.tables
    rows = [list(map(str, row)) for row in (table.headings, *table.rows[: table.printed_rows])]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for *figures, description in rows:
        start = "  ".join(map(str.rjust, figures, widths)) + "  "
        for number, part in enumerate(description.split("; ")):
            yield (" " * len(start) if number else start) + part
    yield ""
    for sentence in account.headline:
        yield from textwrap.wrap(sentence, _WIDTH, subsequent_indent="  ")
