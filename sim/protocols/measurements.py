"""How a plugin gives `validate` a kind of table to score, and `calibrate` a profile to fit to."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tiletick.sim.io.source import InputError, Site

if TYPE_CHECKING:
    from tiletick.sim.io.table import Notation
    from tiletick.sim.protocols.commands import RunResult
    from tiletick.sim.protocols.frontends import Runner
    from tiletick.sim.protocols.targets import Target

_MICROSECONDS = {"ns": 1e-3, "": 1, "us": 1, "\xb5s": 1, "\u03bcs": 1, "ms": 1e3, "s": 1e6}


class NotModelled(Exception):
    """Why a row has no prediction. Rows are counted by this text, so it should not quote one."""


class BadTable(InputError):
    """The table is at fault, and not the model."""


@dataclass(frozen=True)
class Measurement:
    """One row of a table."""

    file: Path
    line: int
    cells: Mapping[str, str]
    """By heading, in lower case unless it is one letter."""
    turn: int
    """Its place, from 1, among the table's rows of the same chip, op and metric."""
    notations: Mapping[str, Notation]

    def __getitem__(self, column: str) -> str:
        if column not in self.cells:
            raise BadTable(f"the table has no column `{column}`", Site(str(self.file), self.line))
        return self.cells[column]

    def number(self, column: str) -> float:
        if self[column] in ("", "-"):
            raise NotModelled(f"the row gives no `{column}`")
        if (number := self.notations[column].positive_number(self[column])) is None:
            cause = f"`{column}` must be a positive number, not {self[column][:40]!r}"
            raise BadTable(cause, Site(str(self.file), self.line))
        return number

    def microseconds(self) -> float:
        """Its `value`, which is a time."""
        if (scale := _MICROSECONDS.get(self.cells.get("unit", "").lower())) is None:
            raise NotModelled("its unit is not ns, us, ms or s")
        return self.number("value") * scale

    def integers(self, column: str) -> list[int]:
        text = self[column]
        # A spreadsheet takes a lone size for a number, and may write it as 2048.0 or 5.44E+08.
        if re.fullmatch(r"\d+(\.\d*)?([eE]\+?\d+)?", text) and float(text).is_integer():
            return [int(float(text))]
        return [int(number) for number in re.findall(r"\d+", text)]

    def described(self, *columns: str) -> str:
        return " ".join(filter(None, map(self.cells.get, columns)))


class Prediction(NamedTuple):
    chip: str
    family: str
    case: str
    measured: float
    predicted: float
    unit: str
    fitted: bool
    """Whether a figure of the target was taken from this row."""

    @property
    def error(self) -> float:
        return self.predicted / self.measured - 1


class Bench(Protocol):
    """Times thousands of small inputs, under the user's choices. It checks nothing."""

    @property
    def compiler(self) -> str | None: ...

    @property
    def whole(self) -> bool:
        """Whether to simulate even the largest rows, and at their full size."""

    @property
    def target_names(self) -> Collection[str]: ...

    def target(self, name: str, figures: Mapping[str, float] | None = None) -> Target:
        """With the user's figures, where it has them, and then these."""

    def simulate(
        self,
        name: str,
        text: str | bytes,
        target: Target,
        *,
        exact: bool = False,
        values: bool = False,
        launch: Mapping[str, Any] | None = None,
        arguments: Sequence[str] = (),
        **options: Any,
    ) -> RunResult:
        """`options` are for the frontend. Without `values`, only those that a path or an address needs are computed."""


class MeasurementTable(NamedTuple):
    """A kind of CSV file that `tiletick validate` scores."""

    pattern: str
    """A glob in lower case, for the end of the file's path."""
    predict: Callable[[Measurement, Bench], Prediction]
    """Raises NotModelled for a row that it leaves out."""
    sample: int | None = None
    """How many of a long table's rows are predicted, unless all are asked for."""

    @classmethod
    def in_module(cls, pattern: str, module: str, function: str, sample: int | None = None) -> MeasurementTable:
        """`module` is imported only when a row is predicted."""
        return cls(pattern, lambda row, bench: vars(import_module(module))[function](row, bench), sample)


class ProfiledOp(Protocol):
    """What a row of a profile ran. Rows of one op are equal, and it can be hashed and pickled."""

    def time_us(self, runner: Runner) -> float:
        """Raises NotModelled if it cannot be predicted."""
