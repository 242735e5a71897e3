"""`tiletick validate`: the simulator's errors on a folder of measurements."""

import argparse
import json

from tiletick.cli.options import add_jobs_option, add_json_option, add_limit_options, figure
from tiletick.cli.progress import counting_bar
from tiletick.plugins import Plugins
from tiletick.sim.io.output import require_room, whole_folder
from tiletick.sim.io.source import InputError
from tiletick.sim.io.text import printable
from tiletick.sim.protocols.options import count
from tiletick.tools.accuracy import report
from tiletick.tools.accuracy.bench import TimingBench
from tiletick.tools.accuracy.validation import validate

EXAMPLES = """examples:
  tiletick validate measurements
  tiletick validate measurements --only kernels_ascendc --rows
  tiletick validate measurements --only kernels_library --set hbm.bandwidth=900 --json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    add = parser.add_argument
    add("folder", metavar="DIR", help="holds the tables, or folders that do; or one table")
    add("-o", "--output", metavar="DIR", default="validate-out", help="for the plot and the JSON; default validate-out")
    add("--only", metavar="TEXT", action="append", default=[], help="only the tables with this in their path")
    rows = parser.add_mutually_exclusive_group().add_argument
    rows("--sample", metavar="N", type=count, help="at most so many rows of each table, the same in every run")
    rows("--all", action="store_true", help="every row of the longest tables too, and each at its full size")
    add("--set", metavar="FIGURE=VALUE", type=figure, action="append", default=[], help="in each target that has it")
    add("--compiler", metavar="NAME|DIR", default="own", help="of the Triton kernels for Ascend; default own")
    add("--rows", action="store_true", help="print every row too")
    add_jobs_option(parser)
    add_json_option(parser)
    add_limit_options(parser)


def run(arguments: argparse.Namespace) -> int:
    require_room(arguments.output, ("accuracy.json", "accuracy.png"))
    bench, plugins = TimingBench(dict(arguments.set), arguments.compiler, arguments.all), Plugins()
    for key in bench.figures:
        if not any(key in plugins.target(name).figures for name in plugins.target_files):
            raise InputError(f"no target has a figure `{key}`; `tiletick targets NAME` lists them")
    with counting_bar("predicting") as progress:
        found = validate(
            arguments.folder,
            only=arguments.only,
            sample=arguments.sample,
            bench=bench,
            jobs=arguments.jobs,
            progress=progress,
        )
    text = json.dumps(found.to_json(), indent=1)
    if arguments.rows and not arguments.json:
        print(f"{'measured':>12} {'predicted':>12}", *map(report.row_line, found.scores), "", sep="\n")
    if not arguments.json:
        print("\n".join(report.lines(found)))
    with whole_folder(arguments.output) as draft:
        (draft / "accuracy.json").write_text(text + "\n")
        (draft / "accuracy.png").write_bytes(report.plot(found))
    print(text if arguments.json else printable(f"wrote accuracy.png and accuracy.json in {arguments.output}"))
    return 0
