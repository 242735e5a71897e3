"""`tiletick check`: the findings of kernels or of a saved timeline, with no shortcut."""

import argparse
import sys

from tiletick.api import check
from tiletick.cli.options import add_dump_option, add_finding_options, add_input_options, add_vary_option, options_of
from tiletick.cli.progress import progress_bar
from tiletick.cli.redirection import output_to_stderr
from tiletick.cli.report import print_error, print_result
from tiletick.driver.baseline import Baseline, write_baseline
from tiletick.driver.result import SAVED_FILES, Result
from tiletick.sim.io.output import require_replaceable, require_room, whole_file
from tiletick.sim.io.output_kinds import BASELINE, WITNESS
from tiletick.sim.io.source import InputError

EXAMPLES = """examples:
  tiletick check kernel.mlir
  tiletick check kernel.mlir --require-proof --witness witness.json
  tiletick check kernel.mlir --launch launch.json --vary n=0..9
  bishengir-opt -hivm-graph-sync-solver kernel.mlir | tiletick check
  tiletick check compile.log --all-dumps
  tiletick check tests/*.mlir --baseline known.json
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("inputs", metavar="INPUT", nargs="*", help="files; standard input if there is none, or for -")
    add_vary_option(parser)
    parser.add_argument("--require-proof", action="store_true", help="exit with 1 unless the verdict is `proved`")
    parser.add_argument("--witness", metavar="FILE", help="save the launch file with which `run` shows the first error")
    parser.add_argument("--all-dumps", action="store_true", help="name the first pass of a log whose dump is faulty")
    parser.add_argument("--write-baseline", metavar="FILE", help="save the findings as known ones, and exit with 0")
    parser.add_argument("-o", "--output", metavar="DIR", help="write the result, the timeline and its pictures here")
    add_input_options(parser)
    add_finding_options(parser)
    add_dump_option(parser)


def run(arguments: argparse.Namespace) -> int:
    if arguments.write_baseline:
        require_replaceable(arguments.write_baseline, BASELINE)
    if arguments.witness:
        require_replaceable(arguments.witness, WITNESS)
    if arguments.output:
        require_room(arguments.output, SAVED_FILES)
    if not arguments.inputs and sys.stdin.isatty():
        raise InputError("give a file to check, or pipe one in")
    options = options_of(arguments)
    if arguments.write_baseline:
        options["baseline"] = None
    elif arguments.baseline and not arguments.all_dumps:
        options["baseline"] = Baseline(arguments.baseline)  # so that an entry hides a fault in one file only
    results, unusable = [], []
    with progress_bar() as options["progress"], output_to_stderr(arguments.json):
        for path in arguments.inputs or ["-"]:
            try:
                results.append(check(path, vary=dict(arguments.vary), all_dumps=arguments.all_dumps, **options))
            except InputError as error:
                unusable.append(error)
    if not results:
        for refusal in unusable[:-1]:
            print_error(refusal)
        raise unusable[-1]
    result = Result.joined(results)
    result.add_unusable(unusable)
    if arguments.output:
        result.save(arguments.output)
    if arguments.write_baseline:
        write_baseline(result.findings, arguments.write_baseline)
    if arguments.witness and (witness := result.witness_text):
        with whole_file(arguments.witness, WITNESS) as file:
            file.write(witness.encode())
    status = print_result(result, as_json=arguments.json, timing=False)
    if arguments.require_proof and result.verdict != "proved":
        status = status or 1
    return 0 if arguments.write_baseline and status == 1 else status
