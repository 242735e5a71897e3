"""`tiletick targets`: the targets, or one's figures."""

import argparse
import json
import textwrap

from tiletick.cli.options import add_json_option
from tiletick.plugins import Plugins
from tiletick.sim.io.text import printable

EXAMPLES = """examples:
  tiletick targets
  tiletick targets Ascend910B3
"""
_WIDEST = 34


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("target", metavar="NAME|FILE", nargs="?", help="show this target's figures")
    add_json_option(parser)


def run(arguments: argparse.Namespace) -> int:
    plugins = Plugins()
    data: dict[str, object]
    if arguments.target:
        figures = plugins.target(arguments.target).figures
        data = {"target": figures.name, "figures": {key: figure._asdict() for key, figure in figures.table.items()}}
        rows = [(key, f"{_shown(f.value)} {f.unit}", f.basis, f.source) for key, f in figures.table.items()]
    else:
        chips = [target.hardware for target in plugins.usable_targets().values()]
        data = {"targets": [{"name": c.target, "clock_mhz": c.clock_mhz, "cores": c.core_counts} for c in chips]}
        rows = [
            (c.target, f"{c.clock_mhz:g} MHz", ", ".join(f"{n} {kind}" for kind, n in c.core_counts.items()), "")
            for c in chips
        ]
    if arguments.json:
        print(json.dumps(data, indent=1))
        return 0
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*rows)]
    for row in rows:
        print(printable("  ".join(cell.ljust(width) for cell, width in zip(row, widths)).rstrip()))
    if not arguments.target:
        print("\n`tiletick targets NAME` shows each figure with its source, and `--set FIGURE=VALUE` overrides one.")
    return 0


def _shown(value: object) -> str:
    """A list is cut short here, and whole in the JSON."""
    return f"{value:.10g}" if isinstance(value, int | float) else textwrap.shorten(str(value), 24, placeholder=" ...")
