import argparse
from collections.abc import Sequence
from pathlib import Path

from tiletick.sim.output import whole_folder
from tiletick.sim.source import InputError, Site
from tiletick.sim.timeline import Timeline
from tiletick.traces.exports.chrome import write_trace
from tiletick.traces.exports.insight import write_insight
from tiletick.traces.exports.msprof import is_ascend, write_op_summary, write_pipe_utilization
from tiletick.traces.figures import FORMATS as FIGURES
from tiletick.traces.figures import write_figure
from tiletick.traces.file import load_recording
from tiletick.traces.text import counted, printable

ASCEND_FORMATS = ("insight", "msprof")
FORMATS = ("trace", *ASCEND_FORMATS, *FIGURES)
EXAMPLES = """formats:
  trace          trace.json, for Perfetto
  insight        simulator/, for MindStudio Insight
  msprof         op_summary.csv and PipeUtilization.csv
  png, svg, pdf  timeline.png, and so on

examples:
  tiletick export out/timeline.npz
  tiletick export out/timeline.npz --format svg --format msprof -o paper
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = EXAMPLES
    parser.add_argument("timeline", metavar="TIMELINE", help="a timeline.npz, or the folder that holds it")
    parser.add_argument("-o", "--output", metavar="DIR", help="where to write (default: beside the timeline)")
    parser.add_argument("-f", "--format", action="append", choices=FORMATS, help="repeatable (default: all that apply)")
    parser.add_argument("--launch", type=int, metavar="N", help="export only this launch, counting from 1")


def run(arguments: argparse.Namespace) -> int:
    source = Path(arguments.timeline)
    timelines = load_launches(arguments.timeline, arguments.launch)
    ascend = all(map(is_ascend, timelines))
    formats = arguments.format or [name for name in FORMATS if ascend or name not in ASCEND_FORMATS]
    folder = Path(arguments.output or (source if source.is_dir() else source.parent))
    longest = max(timelines, key=lambda timeline: timeline.total_cycles)
    with whole_folder(folder) as draft:
        for name in dict.fromkeys(formats):
            if name == "trace":
                write_trace(timelines, draft / "trace.json")
            elif name == "insight":
                write_insight(longest, draft / "simulator")
            elif name == "msprof":
                write_op_summary(timelines, draft / "op_summary.csv")
                write_pipe_utilization(longest, draft / "PipeUtilization.csv")
            else:
                write_figure(timelines, draft / f"timeline.{name}")
        written = sorted(path.name for path in draft.iterdir())
        if "insight" in formats:
            _remove_earlier_insight(folder / "simulator")
    for name in written:
        print(printable(str(folder / name)))
    if len(timelines) > 1 and set(formats) != {"trace"}:
        number = timelines.index(longest) + 1
        print(f"what shows one launch shows the longest, {number} ({printable(longest.name)}); --launch picks another")
    return 0


def load_launches(path: str, number: int | None) -> Sequence[Timeline]:
    timelines = load_recording(path).timelines
    if not timelines:
        raise InputError("holds no launch", Site(path))
    if number is not None and not 1 <= number <= len(timelines):
        raise InputError(
            f"has no launch {number}: it holds {counted(len(timelines), 'launch', 'launches')}", Site(path)
        )
    return timelines if number is None else [timelines[number - 1]]


def _remove_earlier_insight(folder: Path) -> None:
    """An earlier export may have had more cores. A folder that holds anything else is left as it is."""
    if not folder.is_dir():
        return
    cores = [core for core in folder.glob("core*.*core*") if core.is_dir() and not core.is_symlink()]
    names = ("trace.json", "{}_instr_exe.csv", "{}_code_exe.csv")
    files = {folder / "trace.json", *(core / name.format(core.name) for core in cores for name in names)}
    if folder.is_symlink() or not files.union(cores).issuperset(folder.rglob("*")):
        raise InputError("holds files that an export does not write; choose another folder with -o", Site(str(folder)))
    for file in files:
        file.unlink(missing_ok=True)
    for core in cores:
        core.rmdir()
