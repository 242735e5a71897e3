"""`--dump-ir`: prints each program as a frontend or a pass leaves it."""

import sys

from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.printer import print_region
from tiletick.sim.ir.program import Region


class IrDump:
    """An observer of passes."""

    def __init__(self, only: str | None) -> None:
        self._only = only
        self._stream = sys.stderr  # a script may replace it later
        self._passes: dict[str, None] = {}
        self._printed: set[tuple[str, str]] = set()

    def __call__(self, name: str, body: Region) -> None:
        self._passes[name] = None
        if self._only not in (None, name):
            return
        text = print_region(body)
        if (name, text) not in self._printed:  # a kernel may be lowered again for each of its launches
            self._printed.add((name, text))
            print(f"// ----- after {name} -----\n{text}\n", file=self._stream, flush=True)

    def require_pass(self) -> None:
        """Which passes there are depends on the input and on the target, so only the run can tell."""
        if self._only is not None and self._only not in self._passes:
            ran = f"these did: {', '.join(self._passes)}" if self._passes else "none did"
            raise InputError(f"--dump-ir: no pass `{self._only}` ran{nearest(self._only, self._passes)}; {ran}")
