"""`tiletick fix`: a kernel with the sync that it lacked."""

import argparse
import json
import os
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
EXAMPLES = """examples:
  tiletick fix kernel.mlir -o fixed.mlir
  tiletick fix kernel.mlir -o fixed.mlir --launch launch.json --vary n=0..9
  tiletick fix kernel.mlir                 (only says what it would insert)

exit status: 0 if the result has no error, 1 if errors remain, 2 for unusable input
"""


def add_arguments(parser: argparse.ArgumentParser, host: CommandHost) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("input", metavar="INPUT", help="HIVM IR, or - for standard input; it is never changed")
    parser.add_argument("-o", "--output", metavar="FILE", help="write the repaired text here; - is standard output")
    parser.add_argument("--partial", action="store_true", help="write it even if errors remain")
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
    written = output if repair.ok or arguments.partial else None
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
            _report(host, repair, written)
    return 2 if repair.result.unusable else 0 if repair.ok else 1


def _report(host: CommandHost, repair: Repair, written: str | None) -> None:
    for change in repair.changes:
        place = f" (now {lines(change.lines)})" if written else ""
        verb = "inserted" if written else "would insert"
        print(printable(f"{change.site}: {verb} {change.what}{place}, which {change.why}"))
    if repair.changes:
        print()
    host.print_result(repair.result, as_json=False, timing=False)
    count = counted(sum(len(change.ops) for change in repair.changes), "op")
    if repair.ok:
        verdict = f"repaired with {count}" if repair.changes else "nothing to repair"
        outcome = f"wrote {written}" if written else "give -o FILE to write the result"
    else:
        faulty = any(finding.severity == "error" for finding in repair.result.findings)
        cause = "found no sync that cures the errors above" if faulty else "some kernels cannot be checked"
        verdict = f"NOT repaired: {cause}"
        outcome = f"wrote {written} all the same" if written else "nothing was written (--partial would)"
    print(printable(f"{verdict}; {outcome}"))
