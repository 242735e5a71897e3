"""`tiletick compilers`: lists, installs and removes releases of the vendor's compiler."""

import argparse
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from tiletick.frontends.hivm import installing
from tiletick.frontends.hivm.releases import (
    ADD_COMMAND,
    RELEASES,
    Release,
    data_folder,
    find_compiler,
    found_compilers,
    release_named,
)
from tiletick.sim.io.source import InputError
from tiletick.sim.io.text import printable
from tiletick.sim.protocols import CommandHost

EXAMPLES = """examples:
  tiletick compilers
  tiletick compilers add 2.1.0       # triton-ascend 3.6; also 1.2.0 and 1.1.0, with triton-ascend 3.2.0
  tiletick check script.py --compiler 2.1.0
  tiletick compilers remove 2.1.0
"""


def add_arguments(parser: argparse.ArgumentParser, host: CommandHost) -> None:
    parser.epilog = EXAMPLES
    actions = "list", "add", "remove"
    parser.add_argument("action", metavar="add|remove", nargs="?", choices=actions, help="by default, list them")
    parser.add_argument("release", metavar="RELEASE", nargs="?", help=", ".join(release.name for release in RELEASES))
    parser.add_argument("--python", metavar="PROGRAM", help="the Python of the new environment; by default this one")
    host.add_json_option(parser)


def run(arguments: argparse.Namespace, host: CommandHost) -> int:
    said = ""
    if arguments.action == "add":
        said = _add(_release(arguments.release), arguments.python)
    elif arguments.action == "remove":
        said = f"removed {installing.remove(_release(arguments.release))}"
    listing = _listing()
    if arguments.json:
        print(json.dumps(listing, indent=1))
    else:
        print("\n".join(map(printable, [*filter(None, [said]), *_lines(listing)])))
    return 0


def _release(name: str | None) -> Release:
    if release := release_named(name or ""):
        return release
    known = "; ".join(f"{release.name} ({' and '.join(release.compiler)})" for release in RELEASES)
    cause = f"there is no supported release `{name}`" if name else "name a release"
    raise InputError(f"{cause}. There are: {known}. Any other works as --compiler DIR")


def _add(release: Release, python: str | None) -> str:
    if (data_folder() / release.name).is_dir():
        return f"{find_compiler(release.name).title} is already added"
    with _progress() as progress:
        folder = installing.install(release, python, progress)
    return f"added {find_compiler(release.name).title}, in {folder}"


@contextmanager
def _progress() -> Iterator[installing.Progress]:
    """A bar on a terminal, and a line for each step in a log."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    on_terminal = sys.stderr.isatty()
    with Progress(*columns, console=Console(stderr=True), transient=True, disable=not on_terminal) as bar:
        bar.add_task("", total=None)
        task = bar.tasks[0]

        def update(doing: str, done: int, total: int | None) -> None:
            if doing != task.description and not on_terminal:
                print(doing, file=sys.stderr)
            task.description, task.completed, task.total = doing, done, total

        yield update


def _listing() -> dict[str, Any]:
    found = [
        {"name": compiler.name, "release": compiler.title, "folder": str(compiler.tools), "default": number == 0}
        for number, compiler in enumerate(found_compilers())
    ]
    added = {compiler["name"] for compiler in found}
    return {"compilers": found, "available": [release.name for release in RELEASES if release.name not in added]}


def _lines(listing: dict[str, Any]) -> Iterator[str]:
    width = max((len(compiler["name"]) for compiler in listing["compilers"]), default=0)
    for compiler in listing["compilers"]:
        default = " (the default)" if compiler["default"] else ""
        yield f"{compiler['name']:{width}}  {compiler['release']}{default}"
        yield f"{'':{width}}  in {compiler['folder']}"
    if not listing["compilers"]:
        yield f"No compiler was found, so Triton kernels go through tiletick's own lowering. Run `{ADD_COMMAND}`."
    if listing["available"]:
        yield f"`tiletick compilers add RELEASE` installs: {', '.join(listing['available'])}"
