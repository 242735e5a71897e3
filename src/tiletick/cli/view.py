"""`tiletick view`: the report of a saved timeline."""

import argparse
import webbrowser
from pathlib import Path

from tiletick.api import check
from tiletick.cli.options import add_limit_options
from tiletick.sim.io.limits import FILE_SIZE
from tiletick.sim.io.output import require_replaceable
from tiletick.sim.io.output_kinds import REPORT
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.text import printable
from tiletick.traces.file import load_recording
from tiletick.traces.viewer import write_report
from tiletick.traces.viewer.page import has_added_sections

EXAMPLES = """examples:
  tiletick view out/timeline.npz
  tiletick view out -o kernel.html --no-open
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument(
        "timeline", metavar="TIMELINE", type=Path, help="a timeline.npz, or the folder that `run -o` wrote it to"
    )
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="default: report.html beside the timeline")
    parser.add_argument("--no-open", action="store_true", help="only write the report")
    add_limit_options(parser, FILE_SIZE)


def run(arguments: argparse.Namespace) -> int:
    timeline = arguments.timeline / "timeline.npz" if arguments.timeline.is_dir() else arguments.timeline
    if not _is_archive(timeline):  # `check` would take it for a kernel, and run it
        load_recording(timeline)  # says what is wrong with it
        raise InputError("is a timeline with other data before it", Site(str(timeline)))
    report = arguments.output or timeline.with_name("report.html")
    require_replaceable(report, REPORT)
    of_this_run = not arguments.output and report.is_file() and report.stat().st_mtime >= timeline.stat().st_mtime
    if of_this_run and has_added_sections(report):
        print(printable(f"kept {report}, which has sections that only the run could write"), flush=True)
    else:
        result = check(timeline)
        write_report(result.timelines, result.findings, report)
        print(printable(f"wrote {report}"), flush=True)
    if not arguments.no_open and not webbrowser.open(report.resolve().as_uri()):
        print("found no browser to open it with; the file needs nothing else, so it can be copied anywhere")
    return 0


def _is_archive(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(2) == b"PK"
    except OSError:
        return False
