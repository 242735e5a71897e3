"""Installs a release of the vendor's compiler in a Python environment of its own, and removes one."""

import platform
import re
import shutil
import subprocess
import sys
import tempfile
from collections import deque
from collections.abc import Callable, Sequence
from pathlib import Path

from tiletick.frontends.hivm.releases import Release, data_folder
from tiletick.sim.io.source import InputError, Site

Progress = Callable[[str, int, int | None], None]
"""Is told the step under way, and the bytes of it that are done, out of how many if that is known."""

_PIP = ("-I", "-m", "pip", "install", "--disable-pip-version-check", "--no-input")
_DOWNLOADED = re.compile(r"Progress (\d+) of (\d+)")


def install(release: Release, python: str | None, progress: Progress) -> Path:
    """The environment is built beside its place and then renamed, so a failure leaves no half of it behind."""
    python = python or _suitable_python(release)
    folder = data_folder() / release.name
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".part-", dir=folder.parent) as scratch:
            draft = Path(scratch, release.name)
            inner = draft / "bin" / "python"
            _step("making an environment", [python, "-m", "venv", draft], progress)
            # pip reports the bytes of a download from 24.1 on.
            _step("installing what the compiler imports", [inner, *_PIP, "pip>=24.1", *release.needs], progress)
            for package in release.compiler:
                _step(f"installing {package}", [inner, *_PIP, "--no-deps", "--progress-bar=raw", package], progress)
            _step("loading the compiler", [inner, "-I", "-c", "import triton.backends.ascend.compiler"], progress)
            if not folder.exists():  # another process may have been quicker
                draft.rename(folder)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}", Site(str(folder))) from None
    return folder


def remove(release: Release) -> Path:
    folder = data_folder() / release.name
    if not folder.is_dir():
        raise InputError(f"the compiler {release.name} was not added; `tiletick compilers` lists those that are")
    try:
        with tempfile.TemporaryDirectory(prefix=".part-", dir=folder.parent) as scratch:
            folder.rename(Path(scratch, release.name))
    except OSError as error:
        raise InputError(f"cannot be removed: {error.strerror}", Site(str(folder))) from None
    return folder


def _suitable_python(release: Release) -> str:
    if platform.system() != "Linux":
        raise InputError("the vendor publishes its compiler for Linux only")
    if "{}.{}".format(*sys.version_info) in release.pythons:
        return sys.executable
    if found := next(filter(None, (shutil.which(f"python{version}") for version in release.pythons)), None):
        return found
    raise InputError(f"the compiler {release.name} needs Python {' or '.join(release.pythons)}; name one with --python")


def _step(doing: str, command: Sequence[str | Path], progress: Progress) -> None:
    progress(doing, 0, None)
    last_lines: deque[str] = deque(maxlen=8)
    try:
        child = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        )
    except OSError as error:
        raise InputError(f"cannot be run: {error.strerror}", Site(str(command[0]))) from None
    with child:
        try:
            for line in child.stdout or ():
                if downloaded := _DOWNLOADED.match(line):
                    done, total = map(int, downloaded.groups())
                    progress(doing, done, total if done < total else None)  # unpacking follows, and reports nothing
                else:
                    last_lines.append(f"  {line.rstrip()}")
        except BaseException:
            child.kill()
            raise
    if child.returncode:
        raise InputError("\n".join([f"{doing} failed, and nothing was added:", *last_lines]))
