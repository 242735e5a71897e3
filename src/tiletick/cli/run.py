"""`tiletick run`: one simulation, with its time and its findings."""

import argparse
import os
from collections.abc import Callable, Collection

from tiletick.api import simulate
from tiletick.cli.options import add_dump_option, add_finding_options, add_input_options, options_of
from tiletick.cli.progress import progress_bar
from tiletick.cli.redirection import output_to_stderr
from tiletick.cli.report import print_result
from tiletick.driver.result import SAVED_FILES, Result
from tiletick.sim.io.launch_file import BufferSpec, read_launch_file
from tiletick.sim.io.output import require_room
from tiletick.sim.io.source import InputError

EXAMPLES = """examples:
  tiletick run kernel.mlir --launch launch.json
  tiletick run kernel.mlir --launch launch.json --target Ascend910B3 -o out --save-outputs out
  tiletick run script.py --target Ascend910B3 -- --its --own arguments
  tiletick run model.gguf --prompt 512 --generate 128
  tiletick run ggml:qwen3.5-0.8b --backend pr21204=before
"""


def add_arguments(parser: argparse.ArgumentParser, *, without: Collection[str] = ()) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("input", metavar="INPUT", help="a file, or - for standard input")
    parser.add_argument("-o", "--output", metavar="DIR", help="write the result, the timeline and its pictures here")
    parser.add_argument("--exact", action="store_true", help="take no shortcuts, and compute every value")
    values = parser.add_mutually_exclusive_group()
    values.add_argument("--save-outputs", metavar="DIR", help="write each output buffer here as <key>.npy")
    values.add_argument("--no-values", action="store_true", help="compute only what addresses and branches need")
    add_input_options(parser, without=without)
    add_finding_options(parser)
    add_dump_option(parser)


def run(arguments: argparse.Namespace) -> int:
    return print_result(simulated(arguments, simulate), as_json=arguments.json, timing=True)


def simulated(arguments: argparse.Namespace, simulate: Callable[..., Result]) -> Result:
    """Runs the input, and saves what the arguments ask for."""
    values = True if arguments.save_outputs else False if arguments.no_values else None
    options = options_of(arguments)
    if arguments.output:
        require_room(arguments.output, SAVED_FILES)
    if arguments.save_outputs:
        require_room(arguments.save_outputs, _output_arrays(arguments.launch))
    with progress_bar() as options["progress"], output_to_stderr(arguments.json):
        result = simulate(arguments.input, exact=arguments.exact, values=values, **options)
    if arguments.save_outputs:
        if result.account and not result.outputs:
            raise InputError("nothing was computed to save: that needs a graph dump with its inputs, and --weights")
        result.save_outputs(arguments.save_outputs)
    if arguments.output:
        result.save(arguments.output)
    return result


def _output_arrays(launch: str | None) -> list[str]:
    """Reading the launch file also makes inputs of the arrays that it names. A pipe can be read only once."""
    specs = read_launch_file(launch).arguments.values() if launch and os.path.isfile(launch) else ()
    return [f"{spec.key}.npy" for spec in specs if isinstance(spec, BufferSpec) and spec.role != "in"]
