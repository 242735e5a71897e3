"""`tiletick demo`: three small kernels, timed and checked."""

import argparse
from pathlib import Path

from tiletick.api import simulate
from tiletick.cli.report import print_result
from tiletick.plugins import Plugins

FOLDER = Path(__file__).parents[1] / "demo"
STEPS = {
    "single_buffer": "One buffer: each tile is loaded, scaled and stored before the next can start.",
    "ping_pong": "Two buffers: one tile loads while the other is scaled and stored.",
    "missing_flag": "The same, without the flag that says when a slot is free again.",
}

EXAMPLES = """examples:
  tiletick demo
  tiletick demo -o out     then open out/ping_pong/report.html
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("-o", "--output", metavar="DIR", help="write each kernel and its results to a folder here")
    parser.add_argument("--target", metavar="NAME|FILE", help=f"an Ascend; by default {Plugins().default_target}")


def run(arguments: argparse.Namespace) -> int:
    """The third kernel's race is the point, so the status is 0."""
    cycles = {}
    for number, (name, story) in enumerate(STEPS.items(), 1):
        print(f"== {number}. {name}.mlir. {story}\n")
        text = (FOLDER / f"{name}.mlir").read_text()
        result = simulate(f"{name}.mlir", text=text, launch=FOLDER / "launch.json", target=arguments.target)
        print_result(result, as_json=False, timing=result.ok)
        print()
        cycles[name] = result.cycles
        if arguments.output:
            result.save(Path(arguments.output, name))
    print(f"Ping-pong is {cycles['single_buffer'] / cycles['ping_pong']:.2f} times as fast as one buffer.")
    print(f"The kernels are in {FOLDER}")
    if arguments.output:
        print(f"Open {Path(arguments.output, 'ping_pong', 'report.html')} to see the timeline.")
    else:
        print("Add `-o out` for timelines that you can look at, or run your own: tiletick check kernel.mlir")
    return 0
