"""`tiletick diff`: what changed between two saved timelines."""

import argparse
import json

from tiletick.cli.export import load_launches
from tiletick.cli.options import add_json_option, add_limit_options
from tiletick.sim.io.limits import FILE_SIZE
from tiletick.sim.io.output import require_replaceable
from tiletick.traces.diff import compare
from tiletick.traces.plots import figure_format, write_comparison

EXAMPLES = """examples:
  tiletick run single.mlir --launch launch.json -o before
  tiletick run ping_pong.mlir --launch launch.json -o after
  tiletick diff before after -o diff.png
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("a", metavar="A", help="a timeline.npz, or the folder that holds it")
    parser.add_argument("b", metavar="B", help="another")
    parser.add_argument("-o", "--output", metavar="FILE", help="draw both on one axis, as .png, .svg or .pdf")
    parser.add_argument(
        "--launch-number", type=int, metavar="N", help="compare only this launch of each, counting from 1"
    )
    add_json_option(parser)
    add_limit_options(parser, FILE_SIZE)


def run(arguments: argparse.Namespace) -> int:
    if arguments.output:
        figure_format(arguments.output)
        require_replaceable(arguments.output)
    first, second = (load_launches(path, arguments.launch_number) for path in (arguments.a, arguments.b))
    diff = compare(first, second)
    if arguments.output:
        # Of many launches, A's longest is drawn against B's longest of that name.
        old = max(first, key=lambda timeline: timeline.total_cycles)
        new = max(second, key=lambda timeline: (timeline.name == old.name, timeline.total_cycles))
        write_comparison([(arguments.a, old), (arguments.b, new)], arguments.output)
    print(json.dumps(diff.to_json(), indent=1) if arguments.json else diff.text((arguments.a, arguments.b)))
    return 0
