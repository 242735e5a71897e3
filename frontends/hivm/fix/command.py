"""`tiletick fix`: a kernel with the sync that it lacked."""

import argparse
import json
import os
import re
import sys
from contextlib import redirect_stdout

from tiletick.frontends.hivm.fix.outputs import remember, repaired_kernel
from tiletick.frontends.hivm.fix.repair import Repair, fix
from tiletick.sim.io.output import require_replaceable, whole_file
from tiletick.sim.io.output_kinds import OutputKind
from tiletick.sim.io.source import InputError, read_bytes
from tiletick.sim.io.text import counted, lines, printable
from tiletick.sim.protocols import CommandHost

_ANY = OutputKind("a file", lambda head: True)
_BETWEEN_BLOCKS = re.compile("race between (blocks|programs)")
EXAMPLES = """examples:
  tiletick fix kernel.mlir -o fixed.mlir
  tiletick fix kernel.mlir -o fixed.mlir --launch launch.json --vary n=0..9
  tiletick fix kernel.mlir -o fixed.mlir --require-proof
  tiletick fix kernel.mlir                 (only says what it would insert)

exit status: 0 if the result has no error, 1 if errors remain, 2 for unusable input;
with --require-proof, 1 also if the result is not proved for every input
"""


def add_arguments(parser: argparse.ArgumentParser, host: CommandHost) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("input", metavar="INPUT", help="HIVM IR, or - for standard input; it is never changed")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the repaired text here; - is standard output")
    parser.add_argument("--partial", action="store_true", help="write it even if errors remain")
    help = "treat a result that is not proved for every input as one with errors"
    parser.add_argument("--require-proof", action="store_true", help=help)
    host.add_vary_option(parser)
    host.add_input_options(parser, plugin_options=False)


def run(arguments: argparse.Namespace, host: CommandHost) -> int:
    output = arguments.output
    if output == "-" and arguments.json:
        raise InputError("--json and `-o -` cannot both have standard output")
    if output == "-":
        require_replaceable("/dev/stdout")
    elif output:
        # A pipe can be read only once, so then the output is judged after the work.
        is_file = arguments.input != "-" and os.path.isfile(arguments.input)
        require_replaceable(output, repaired_kernel(read_bytes(arguments.input)) if is_file else _ANY)
    options = host.options_of(arguments)
    with host.progress_bar() as options["progress"]:
        repair = fix(host, arguments.input, vary=dict(arguments.vary), **options)
    accepted = repair.is_proved if arguments.require_proof else repair.ok
    written = output if accepted or arguments.partial else None
    if written == "-":
        sys.stdout.buffer.write(repair.data)
    elif written:
        with whole_file(written, repaired_kernel(repair.data)) as file:
            file.write(repair.data)
        remember(repair.data)
    if arguments.json:
        for error in repair.result.unusable:
            host.print_error(error)
        print(json.dumps({**repair.to_json(), "output": written}, indent=1))
    else:
        with redirect_stdout(sys.stderr if output == "-" else sys.stdout):
            _report(host, repair, written, accepted=accepted)
    return 2 if repair.result.unusable else 0 if accepted else 1


def _report(host: CommandHost, repair: Repair, written: str | None, *, accepted: bool) -> None:
    for change in repair.changes:
        place = f" (now {lines(change.lines)})" if written else ""
        verb = "inserted" if written else "would insert"
        print(printable(f"{change.site}: {verb} {change.what}{place}, which {change.why}"))
    if repair.changes:
        print()
    host.print_result(repair.result, as_json=False, timing=False)
    if accepted:
        outcome = f"wrote {written}" if written else "give -o FILE to write the result"
    else:
        outcome = f"wrote {written} all the same" if written else "nothing was written (--partial would)"
    print(printable(f"{_conclusion(repair)}; {outcome}"))


def _conclusion(repair: Repair) -> str:
    count = counted(sum(len(change.ops) for change in repair.changes), "op")
    if repair.is_proved:
        return f"repaired with {count}" if repair.changes else "nothing to repair"
    if repair.ok:
        done = f"no error is left with {count} more" if repair.changes else "no error was found"
        return f"NOT proved: {done}, but other inputs may break the sync, for the reasons above"
    errors = [finding for finding in repair.result.findings if finding.severity == "error"]
    if not errors:
        return "NOT repaired: some kernels cannot be checked"
    if any(error.kind == "race" and _BETWEEN_BLOCKS.search(error.message) for error in errors):
        return "NOT repaired: no flag can order two blocks, which need addresses of their own, an atomic or a lock"
    return "NOT repaired: found no sync that cures the errors above"
