"""Running a program of the vendor's compiler in a child process."""

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from tiletick.frontends.hivm.releases import OPT as OPT
from tiletick.frontends.hivm.releases import find_compiler
from tiletick.sim.io.source import InputError, Site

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
    """A program of the compiler that `given` chooses, as `--compiler` does. `given` may also be the program itself."""
    if given is not None and (program := shutil.which(given)):
        return Path(program).absolute()
    return find_compiler(given).tool(name)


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
