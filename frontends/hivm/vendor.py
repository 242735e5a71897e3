"""Finding the vendor's compiler, and running it in a child process."""

import importlib.util
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tiletick.sim.source import InputError, Site

OPT = "bishengir-opt"
COMPILE = "bishengir-compile"

_DIAGNOSTIC = re.compile(r"(?:error:|LLVM ERROR:|Assertion|UNREACHABLE|terminate called|Unknown command line).*")


class Completed(NamedTuple):
    status: int | None
    """Negative for a signal, and None if it ran out of time."""
    output: str
    log: str

    @property
    def crashed(self) -> bool:
        """As opposed to refusing its input. A wrapper script reports a signal as a status above 128."""
        return self.status is not None and not 0 <= self.status <= 128

    @property
    def cause(self) -> str:
        """Why it failed, in one line."""
        if self.status is None:
            return "did not finish in time"
        if diagnostic := _DIAGNOSTIC.search(self.log):
            return diagnostic[0].strip()
        if self.crashed:
            with suppress(ValueError):
                return f"killed by {signal.Signals(abs(self.status) % 128).name}"
        return f"exit status {self.status}"


def find_tool(name: str = OPT, given: str | Path | None = None) -> Path:
    """The user's own build if `given` (the program, or its folder), else the `ascendnpu-ir` wheel's, else on PATH."""
    if given is not None:
        found = shutil.which(name, path=given) if Path(given).is_dir() else shutil.which(given)
        if found is None:
            raise InputError(f"is not a program that can be run, nor a folder that holds {name}", Site(str(given)))
        return Path(found).absolute()
    package = importlib.util.find_spec("ascendnpuir")
    folders = [str(Path(folder, "bin")) for folder in (package and package.submodule_search_locations) or ()]
    found = shutil.which(name, path=os.pathsep.join([*folders, *os.get_exec_path()]))
    if found is None:
        raise InputError(
            f"the vendor's {name} is not installed. Run `pip install 'tiletick[vendor]'` (Linux, Python 3.11), "
            "or put your own build of AscendNPU-IR on PATH"
        )
    return Path(found).absolute()


def run_tool(
    tool: Path, arguments: Sequence[str], text: str = "", *, timeout: float = 60, folder: str | Path | None = None
) -> Completed:
    """Runs it in `folder` with `text` as standard input."""
    pipe = subprocess.PIPE
    # Symbolising a crash's stack takes seconds.
    environment = {**os.environ, "LLVM_DISABLE_SYMBOLIZATION": "1"}
    try:
        child = subprocess.Popen(
            [tool, *arguments], stdin=pipe, stdout=pipe, stderr=pipe, cwd=folder, env=environment, process_group=0
        )
    except OSError as error:
        raise InputError(f"cannot be run: {error.strerror}", Site(str(tool))) from None
    with child:
        try:
            output, log = child.communicate(text.encode(), timeout)
        except subprocess.TimeoutExpired:
            return Completed(None, "", "")
        finally:
            if child.returncode is None:  # the whole group, since a user's tool may be a script around the real one
                with suppress(ProcessLookupError):
                    os.killpg(child.pid, signal.SIGKILL)
    return Completed(child.returncode, output.decode(errors="replace"), log.decode(errors="replace"))
