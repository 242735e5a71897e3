"""`tiletick fuzz`: a campaign against the vendor's AutoSync, and the files of its failures."""

import argparse
import json
import math
import re
import shlex
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tiletick.frontends.hivm.fuzz.campaign import Campaign, Failure
from tiletick.frontends.hivm.fuzz.compiler import PASSES, Compiler
from tiletick.frontends.hivm.releases import OPT, OWN, find_compiler
from tiletick.frontends.hivm.vendor import find_tool
from tiletick.sim.io.output import whole_folder
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.text import counted, printable
from tiletick.sim.protocols import CommandHost

EXAMPLES = """examples:
  tiletick fuzz
  tiletick fuzz --pass inject-sync --seed 7 --count 5000 --time 600 -o findings
  tiletick fuzz --compiler build/bin --stop-after 1

exit status: 1 if the compiler's output had a fault, or it crashed or hung; else 2 if any output could not be checked,
or the compiler refused over a tenth of the kernels; else 0
"""


def add_arguments(parser: argparse.ArgumentParser, host: CommandHost) -> None:
    parser.epilog = EXAMPLES
    add = parser.add_argument
    add("--seed", metavar="N", type=int, default=0, help="the same seed gives the same kernels; default 0")
    add("-n", "--count", metavar="N", type=_positive(int), default=500, help="kernels to try; default 500")
    add("--time", metavar="SECONDS", type=_positive(float), default=60, help="start none after this; default 60")
    add("--first", metavar="N", type=int, default=0, help="the number of the first kernel; default 0")
    add("--stop-after", metavar="N", type=_positive(int), help="stop at this many distinct failures")
    add("--pass", dest="sync_pass", choices=[*PASSES, "both"], default="graph-solver", help="default graph-solver")
    choose = parser.add_mutually_exclusive_group().add_argument
    help = "a release that `tiletick compilers` lists, or the folder of your own build; by default the first listed"
    choose("--compiler", metavar="NAME|DIR", help=help)
    choose("--bishengir-opt", metavar="PATH", help="the program itself, in place of --compiler")
    add("--compiler-flag", metavar="FLAG", action="append", default=[], help="as in --compiler-flag=--canonicalize")
    add("--timeout", metavar="SECONDS", type=_positive(float), default=20, help="for each of its runs; default 20")
    add("--target", metavar="NAME|FILE", help="the target to check for")
    add("-o", "--output", metavar="DIR", default="fuzz-findings", help="save failures here; default fuzz-findings")
    host.add_json_option(parser)


def _positive(type: Callable[[str], float]) -> Callable[[str], float]:
    def positive_number(text: str) -> float:
        if not 0 < type(text) <= 1e9:
            raise ValueError
        return type(text)

    return positive_number


def _chosen_tool(arguments: argparse.Namespace) -> tuple[Path, str]:
    """The program to test, and what to call it."""
    if arguments.bishengir_opt:
        tool = find_tool(OPT, arguments.bishengir_opt)
        return tool, str(tool)
    if arguments.compiler == OWN:
        raise InputError("fuzz tests the sync passes of the vendor's compiler, so --compiler cannot be `own`")
    compiler = find_compiler(arguments.compiler)
    return compiler.tool(OPT), compiler.title


def run(arguments: argparse.Namespace, host: CommandHost) -> int:
    (tool, title), folder = _chosen_tool(arguments), Path(arguments.output)
    if folder.exists() and not folder.is_dir():
        raise InputError("is not a folder", Site(arguments.output))
    if arguments.target:
        host.target(arguments.target)  # a wrong name is not the compiler's fault
    passes = list(PASSES) if arguments.sync_pass == "both" else [arguments.sync_pass]
    timeout = min(arguments.timeout, 86_400)
    campaign = Campaign(
        [Compiler(host, tool, name, arguments.compiler_flag, timeout, arguments.target) for name in passes],
        arguments.seed,
    )
    began, interrupted = time.monotonic(), False
    records: list[tuple[Failure, dict[str, Any]]] = []
    try:
        with _display(campaign, arguments.count) as show:
            for failure in campaign.run(
                range(arguments.first, arguments.first + arguments.count), arguments.time, show
            ):
                records.append((failure, _save(failure, campaign.seed, folder, time.monotonic() - began)))
                if not arguments.json:
                    print(_announcement(records[-1][1]), flush=True)
                if len(records) >= (arguments.stop_after or math.inf):
                    break
    except KeyboardInterrupt:
        interrupted = True
    seconds = time.monotonic() - began
    shortfall = None if records or interrupted else campaign.shortfall
    if arguments.json:
        failures = [{**record, "count": failure.count} for failure, record in records]
        totals = {"kernels": campaign.kernels, **_counts(campaign.verdicts)}
        totals |= {"untested": campaign.untested, "unproved": campaign.unproved}
        report = {"compiler": str(tool), "compiler_title": title, "passes": passes, "seed": campaign.seed}
        error = {"error": shortfall} if shortfall else {}
        print(json.dumps({**report, "seconds": round(seconds, 1), **totals, "failures": failures, **error}, indent=1))
    else:
        print("\n".join(map(printable, _summary(campaign, title, seconds, folder))))
    return 1 if records else 130 if interrupted else 2 if shortfall else 0


def _counts(verdicts: Counter[str]) -> dict[str, Any]:
    """In `verdicts`, an output with no error is `clean`, whether or not it is proved."""
    proved, passed = verdicts["proved"], verdicts["passed"]
    others = Counter({verdict: count for verdict, count in verdicts.items() if verdict not in ("proved", "passed")})
    merged = Counter(clean=proved + passed) + others
    return {"proved": proved, "passed": passed, "failed": verdicts["fault"], "verdicts": merged}


def _save(failure: Failure, seed: int, folder: Path, seconds: float) -> dict[str, Any]:
    compiler, is_fault = failure.compiler, failure.symptom.verdict == "fault"
    symptom = re.sub(r"\W+", "-", str(failure.symptom) if is_fault else failure.symptom.kind)
    stem = f"{compiler.sync_pass}-seed{seed}-kernel{failure.kernel}-{symptom}"
    source, result = folder / f"{stem}.input.mlir", folder / (f"{stem}.mlir" if is_fault else f"{stem}.log")
    launch = folder / f"{stem}.launch.json"
    command = shlex.join([str(compiler.tool), *compiler.flags, str(source)])
    if is_fault:
        command += " | " + shlex.join(
            ["tiletick", "check", *(["--target", str(compiler.target)] if compiler.target else [])]
        )
    header = [f"{failure.symptom}, shrunk from kernel {failure.kernel} of seed {seed}. To see it again:", command]
    with whole_folder(folder) as draft:
        (draft / source.name).write_text("".join(f"// {printable(line)}\n" for line in header) + failure.input)
        (draft / f"{stem}.unshrunk.input.mlir").write_text(failure.original)
        (draft / result.name).write_text(failure.run.output if is_fault else failure.run.log)
        if failure.witness:
            (draft / launch.name).write_text(json.dumps(failure.witness, indent=1) + "\n")
    return {
        "verdict": failure.symptom.verdict,
        "kind": failure.symptom.kind,
        "message": failure.message,
        "pass": compiler.sync_pass,
        "kernel": failure.kernel,
        "input": str(source),
        "output" if is_fault else "log": str(result),
        **({"launch": str(launch)} if failure.witness else {}),
        "input_lines": failure.input.count("\n"),
        "command": command,
        "seconds": round(seconds, 1),
    }


def _announcement(record: dict[str, Any]) -> str:
    what = "miscompiled" if record["verdict"] == "fault" else f"compiler {record['verdict']}"
    lines = [
        f"{record.get('output') or record['log']}: error: {what} ({record['pass']}): {record['message']}",
        f"  kernel {record['kernel']}, shrunk to {record['input_lines']} lines at {record['seconds']} s; again:",
        f"  {record['command']}",
    ]
    return "\n".join(map(printable, lines)) + "\n"


def _summary(campaign: Campaign, title: str, seconds: float, folder: Path) -> Iterator[str]:
    for failure in campaign.failures:
        yield f"{failure.compiler.sync_pass}: {failure.symptom} in {counted(failure.count, 'kernel')}"
    for cause, count in campaign.untested.most_common(5):
        yield f"{counted(count, 'kernel')} {cause}"
    for cause, count in campaign.unproved.most_common(5):
        yield f"{counted(count, 'kernel')} passed, but not proved: {cause}"
    counts = {"proved": 0, "passed": 0, "fault": 0, **campaign.verdicts}
    verdicts = ", ".join(f"{count} {verdict.replace('fault', 'failed')}" for verdict, count in counts.items())
    kernels = counted(campaign.kernels, "kernel")
    yield f"{kernels} of seed {campaign.seed} through {title} in {seconds:.0f} s: {verdicts}"
    if campaign.failures:
        yield f"{counted(len(campaign.failures), 'distinct failure')} saved in {folder}"
    else:
        yield f"error: {campaign.shortfall}" if campaign.shortfall else "no failure found"


@contextmanager
def _display(campaign: Campaign, total: int) -> Iterator[Callable[[str], None]]:
    if not sys.stderr.isatty():
        yield lambda doing: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("", total=total)

        def show(doing: str) -> None:
            state = f"{counted(campaign.kernels, 'kernel')}, {counted(len(campaign.failures), 'failure')}"
            bar.update(task, completed=campaign.kernels, description=escape(f"{state}  {doing[:40]}"))

        yield show
