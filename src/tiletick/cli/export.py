"""`tiletick export`: a saved timeline in the formats of other tools."""

import argparse
import shutil
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from tiletick.cli.options import add_limit_options
from tiletick.plugins import Offer, Plugins
from tiletick.plugins.registry import ContractError
from tiletick.sim.io.limits import FILE_SIZE
from tiletick.sim.io.output import require_replaceable, whole_folder
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.io.text import counted, printable
from tiletick.sim.protocols import Exporter
from tiletick.sim.timeline.record import Timeline
from tiletick.traces.exports.plugin import longest
from tiletick.traces.file import load_recording

EXAMPLES = """examples:
  tiletick export out/timeline.npz
  tiletick export out/timeline.npz --format svg --format msprof -o paper
"""
_ONE_LAUNCH = {"insight", "msprof", "png", "svg", "pdf"}
_RUN_FILES = ("timeline.npz", "result.json", "report.html")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    exporters = Plugins().exporters
    formats = "".join(printable(f"  {name:9} {offer.item.description}") + "\n" for name, offer in exporters.items())
    parser.epilog = f"formats:\n{formats}\n{EXAMPLES}".replace("%(prog)", "%%(prog)")
    parser.set_defaults(exporters=exporters)
    add = parser.add_argument
    add("timeline", metavar="TIMELINE", help="a timeline.npz, or the folder that holds it")
    add("-o", "--output", metavar="DIR", help="where to write (default: beside the timeline)")
    add("-f", "--format", action="append", choices=list(exporters), help="repeatable (default: all that apply)")
    add("--launch-number", type=int, metavar="N", help="export only this launch, counting from 1")
    add_limit_options(parser, FILE_SIZE)


def run(arguments: argparse.Namespace) -> int:
    source = Path(arguments.timeline)
    timelines = load_launches(arguments.timeline, arguments.launch_number)
    folder = Path(arguments.output or (source if source.is_dir() else source.parent))
    formats = []
    with whole_folder(folder) as draft:
        for name in dict.fromkeys(arguments.format or arguments.exporters):
            offer: Offer[Exporter] = arguments.exporters[name]
            guard = offer.plugin.blamed if arguments.format else offer.plugin.excused
            with guard(f"the format {name}"):
                if arguments.format or all(map(offer.item.applies, timelines)):
                    _write(offer.item, timelines, draft)
                    formats.append(name)
        written = sorted(path.name for path in draft.iterdir())
        stale = _stale_insight(folder / "simulator", draft / "simulator") if "insight" in formats else []
    for core in stale:
        shutil.rmtree(core)
    for name in written:
        print(printable(str(folder / name)))
    if len(timelines) > 1 and _ONE_LAUNCH.intersection(formats):
        shown = longest(timelines)
        number = timelines.index(shown) + 1
        print(f"formats for one launch show the longest, {number} ({printable(shown.name)}); see --launch-number")
    return 0


def _write(exporter: Exporter, timelines: Sequence[Timeline], draft: Path) -> None:
    """Through a folder of its own, so that a format that fails leaves nothing behind."""
    with TemporaryDirectory(prefix=".part-", dir=draft.parent) as scratch:
        exporter.write(timelines, Path(scratch))
        files = sorted(Path(scratch).iterdir())
        if not files:
            raise ContractError("it wrote no file")
        if taken := [file.name for file in files if (draft / file.name).exists() or file.name in _RUN_FILES]:
            raise ContractError(f"the name {taken[0]} is taken")
        for file in files:
            file.replace(draft / file.name)


def load_launches(path: str, number: int | None) -> Sequence[Timeline]:
    timelines = load_recording(path).timelines
    if not timelines:
        raise InputError("holds no launch", Site(path))
    if number is not None and not 1 <= number <= len(timelines):
        raise InputError(
            f"has no launch {number}: it holds {counted(len(timelines), 'launch', 'launches')}", Site(path)
        )
    return timelines if number is None else [timelines[number - 1]]


def _stale_insight(folder: Path, new: Path) -> list[Path]:
    """The cores that only an earlier export had. A folder that holds anything else is refused."""
    if not folder.is_dir():
        return []
    cores = [core for core in folder.glob("core*.*core*") if core.is_dir() and not core.is_symlink()]
    names = ("trace.json", "{}_instr_exe.csv", "{}_code_exe.csv")
    files = {folder / "trace.json", *(core / name.format(core.name) for core in cores for name in names)}
    if folder.is_symlink() or not files.union(cores).issuperset(folder.rglob("*")):
        raise InputError("holds files that an export does not write; choose another folder with -o", Site(str(folder)))
    stale = [core for core in cores if not (new / core.name).exists()]
    for core in stale:  # a real profile has the same names
        if any(core.iterdir()) and not (core / "trace.json").is_file():
            raise InputError("is not from an earlier export; choose another folder with -o", Site(str(core)))
        require_replaceable(core / "trace.json")
    return stale
