"""`tiletick calibrate`: a new target file, fitted to a profile."""

import argparse
import json
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from tiletick.cli.options import add_jobs_option, add_json_option, add_limit_options
from tiletick.cli.progress import counting_bar
from tiletick.driver.parallel import Pool
from tiletick.plugins import Plugins
from tiletick.sim.io.output import require_replaceable, whole_file
from tiletick.sim.io.output_kinds import TARGET
from tiletick.sim.io.source import InputError
from tiletick.sim.io.text import counted, printable
from tiletick.sim.protocols.options import count
from tiletick.tools.accuracy.calibration import DEFAULT_FIGURES, DEFAULT_OPS, MIN_OPS, Calibration, calibrate

EXAMPLES = """examples:
  tiletick calibrate op_summary.csv --target Ascend910B3 -o mine.toml
  tiletick calibrate op_summary.csv --target Ascend910B4 --fit hbm.bandwidth,clock_mhz -o mine.toml
  tiletick run kernel.mlir --target mine.toml
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    add = parser.add_argument
    add("profile", metavar="PROFILE", help="msprof's op_summary.csv or kernel_details.csv")
    add("--target", metavar="NAME|FILE", required=True, help="the chip that was profiled, or the nearest to it")
    add("-o", "--output", metavar="FILE", required=True, help="the new target file")
    add("--fit", metavar="FIGURE[,FIGURE]", action="append", default=[], help=f"default {', '.join(DEFAULT_FIGURES)}")
    add("--ops", metavar="N", type=count, default=DEFAULT_OPS, help=f"distinct ops to use; default {DEFAULT_OPS}")
    add_jobs_option(parser)
    add_json_option(parser)
    add_limit_options(parser)


def run(arguments: argparse.Namespace) -> int:
    output = Path(arguments.output)
    Plugins().target(arguments.target)  # makes inputs of the files that it extends
    require_replaceable(output, TARGET)
    if arguments.ops < MIN_OPS:
        raise InputError(f"a fit needs at least {MIN_OPS} ops")
    keys = " ".join(arguments.fit).replace(",", " ").split()
    with closing(Pool(arguments.jobs)) as pool, counting_bar("fitting") as progress:
        found = calibrate(arguments.profile, arguments.target, pool, keys, arguments.ops, progress)
    with whole_file(output, TARGET) as file:
        file.write(found.target_file(output).encode())
    if arguments.json:
        print(json.dumps(found.to_json() | {"output": str(output)}, indent=1))
    else:
        print("\n".join(map(printable, [*_lines(found), f"wrote {output}; use it with --target {output}"])))
    return 0


def _lines(found: Calibration) -> Iterator[str]:
    width = max(map(len, found.after))
    for key, value in found.after.items():
        yield f"{key:{width}}  {found.before[key]:g} -> {value:g}"
    for name, errors in found.errors.items():
        before, after = errors["before"], errors["after"]
        ops = counted(after.rows, f"{name.replace('_', '-')} op")
        yield f"{ops}: median error {before.median:.1%} -> {after.median:.1%}, 90% {before.p90:.1%} -> {after.p90:.1%}"
    for reason, left in sorted(found.left_out.items(), key=lambda item: -item[1])[:8]:
        yield f"left out: {counted(left, 'op')}: {reason}"
    if len(found.left_out) > 8:
        yield "... and more, which --json lists"
    yield from (f"note: {note}" for note in found.notes)
