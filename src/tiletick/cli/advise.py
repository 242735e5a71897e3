"""`tiletick advise`: `run`, and then what would make each kernel faster."""

import argparse
import textwrap
from collections.abc import Iterator

from tiletick.api import advise
from tiletick.cli import run as run_command
from tiletick.cli.report import print_result
from tiletick.driver.result import Result
from tiletick.sim.io.text import printable
from tiletick.sim.timeline.advice import LEAST_GAIN

EXAMPLES = """examples:
  tiletick advise script.py --target Ascend910B3
  tiletick advise kernels.py --launch launch.json --json
  tiletick advise kernel.mlir --launch launch.json -o out
"""
_WIDTH = 100
_MOST_LINES = 4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run_command.add_arguments(parser)
    parser.epilog = EXAMPLES


def run(arguments: argparse.Namespace) -> int:
    result = run_command.simulated(arguments, advise)
    if arguments.json:
        result.details.update({} if result.advice else {"advice": []})
    status = print_result(result, as_json=arguments.json, timing=True)
    if not arguments.json:
        print("\n".join(map(printable, _lines(result))))
    return status


def _lines(result: Result) -> Iterator[str]:
    several = len({timeline.name for timeline in result.timelines}) > 1
    for timeline, advice in result.advice_by_launch:
        place = f"{advice.sites[0]}: " if advice.sites else ""
        yield ""
        yield f"{place}advice: {advice.gain}{f' on {timeline.name}' * several}: {advice.title}"
        text = result.sources.get(advice.sites[0].file, "").split("\n") if advice.sites else []
        first = dict.fromkeys(site.line for site in advice.sites if site.line in advice.lines)
        for line in sorted(list(first)[:_MOST_LINES]):
            yield f"{line:5} | {''.join(text[line - 1 : line]).strip()[:_WIDTH]}"
        for paragraph in (advice.evidence, f"change: {advice.change}"):
            yield from textwrap.wrap(paragraph, _WIDTH, initial_indent="      = ", subsequent_indent=" " * 8)
    yield ""
    if len(result.advice) > 1:
        yield "Each gain is for that change alone, so they do not multiply."
    elif not result.advice:
        studied = result.timelines and not any(text.startswith("no advice") for text in result.unchecked)
        yield f"no point is left: nothing that was tried gains {LEAST_GAIN - 1:.0%}" if studied else "no advice"
