"""`tiletick sweep`: one input at many points, as a table and a plot."""

import argparse
import json
import sys
from contextlib import closing
from pathlib import Path

from tiletick.cli.options import add_input_options, add_jobs_option, options_of
from tiletick.cli.progress import counting_bar
from tiletick.sim.io.output import require_room
from tiletick.sim.io.source import InputError
from tiletick.sim.io.text import counted, printable
from tiletick.tools.sweep.axes import read_axis
from tiletick.tools.sweep.expressions import Expression
from tiletick.tools.sweep.journal import NAME as JOURNAL
from tiletick.tools.sweep.journal import Journal
from tiletick.tools.sweep.saving import SAVED_FILES, require_best_replaceable, save
from tiletick.tools.sweep.search import Search
from tiletick.tools.sweep.space import Plan, Space
from tiletick.tools.sweep.table import Table
from tiletick.tools.sweep.workers import LocalWorkers, Workers

EXAMPLES = """examples:
  tiletick sweep add.py --launch add.json --scale-block
  tiletick sweep add.py --launch add.json --vary BLOCK=256..8192:x2 --grid 'cdiv(n, BLOCK)' --vary num_stages=1..3
  tiletick sweep kernel.mlir --launch launch.json --vary hbm.bandwidth=x0.5,x1,x2 --vary target=Ascend910B1,Ascend910B4
  tiletick sweep script.py --vary B=128,256 --scheduler tcp://HOST:8786 -- --block {B}

NAME is a constexpr, a scalar argument, grid, target, a figure that `tiletick targets NAME` lists, option.NAME for a
launch option, or flag.NAME for the vendor's compiler. VALUES are like 1,2,4 or 1..8 or 0..96:32 or 256..4096:x2, and
for a figure also factors like x0.5,x2.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("input", metavar="INPUT", help="what `run` takes")
    help = "for the table, the plot, and the finished points that a rerun resumes from; default sweep-out"
    parser.add_argument("-o", "--output", metavar="DIR", default="sweep-out", help=help)
    add = parser.add_argument_group("what to vary").add_argument
    add("--vary", metavar="NAME=VALUES", action="append", default=[], help="every combination is run")
    help = "the same for what changes the problem, such as its size: each value has its own base point and best"
    add("--each", metavar="NAME=VALUES", action="append", default=[], help=help)
    add("--grid", metavar="EXPR", help="the grid of each point, as in 'cdiv(M, BM), cdiv(N, BN)'")
    add("--let", metavar="NAME=EXPR", action="append", default=[], help="a name that follows the others")
    help = "double these constexprs until they overflow, the grid following; by default those like BLOCK or BM"
    add("--scale-block", metavar="NAME[,NAME]", nargs="?", const="", help=help)
    add("--no-compare", action="store_true", help="let points win that write or compute less than the base point")
    running = parser.add_argument_group("how to run")
    add = running.add_argument
    add_jobs_option(running)
    add("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add("--fresh", action="store_true", help="reuse no finished point")
    add("--exact", action="store_true", help="take no shortcuts, and compute every value")
    add("--no-values", action="store_true", help="compute only what addresses and branches need")
    add_input_options(parser)


def run(arguments: argparse.Namespace) -> int:
    folder = Path(arguments.output)
    space = Space(arguments.input, options_of(arguments), _plan(arguments))
    require_room(folder, (*SAVED_FILES, JOURNAL))
    if space.has_launch:
        require_best_replaceable(folder)
    with (
        closing(_workers(arguments)) as workers,
        closing(Journal(folder, fresh=arguments.fresh)) as journal,
        counting_bar("sweeping") as progress,
    ):
        search = Search(space, workers, journal, progress)
        try:
            table = Table(space, search.run())
        except KeyboardInterrupt:
            kept = counted(search.simulated + search.reused, "finished point")
            print(printable(f"{kept} kept in {folder}; the same command resumes"), file=sys.stderr)
            raise
    save(table, folder)
    if arguments.json:
        print(json.dumps(table.to_json() | {"simulated": search.simulated, "reused": search.reused}, indent=1))
    else:
        print("\n".join(table.lines()))
        runs = f"{counted(search.simulated, 'run')}{f', {search.reused:,} reused' * bool(search.reused)}"
        print(printable(f"{runs}; wrote sweep.csv, sweep.json and sweep.png in {folder}"))
    return 0 if len(table.best) == len(table.problems) else 1


def _plan(arguments: argparse.Namespace) -> Plan:
    axes = [*(read_axis(text, separate=True) for text in arguments.each), *map(read_axis, arguments.vary)]
    derived = {}
    for text in [*arguments.let, *([] if arguments.grid is None else [f"grid={arguments.grid}"])]:
        name, equals, expression = text.partition("=")
        if not equals:
            raise InputError(f"`{text}` is not like STEPS=8192//TILE")
        derived[name.strip()] = Expression(expression)
    scaled = None if arguments.scale_block is None else arguments.scale_block.replace(",", " ").split()
    values = False if arguments.no_values else None
    return Plan(axes, derived, scaled, arguments.exact, values, not arguments.no_compare)


def _workers(arguments: argparse.Namespace) -> Workers:
    if not arguments.scheduler:
        return LocalWorkers(arguments.jobs)
    from tiletick.tools.sweep.cluster import ClusterWorkers

    return ClusterWorkers(arguments.scheduler)
