"""Holds what a plugin offers at start-up to its contract: names, options and commands."""

import re
from collections.abc import Collection

from tiletick.plugins.registry import ContractError
from tiletick.sim.io.limits import LIMITS
from tiletick.sim.protocols import Command, MeasurementTable, Option

KEYWORDS = (
    *("text", "target", "figures", "launch", "frontend", "entry", "dump", "script_arguments"),
    *("ignore", "baseline", "notes", "measure_sync", "dump_ir", "plugins", "progress"),
    *(limit.keyword for limit in LIMITS),
)
"""Those that `simulate`, `check` and `advise` share, besides the plugins' options."""
_RESERVED = (*KEYWORDS, "path", "exact", "values", "vary", "all_dumps", "chip")


def require_name(name: object, what: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[a-z0-9][a-z0-9_.-]*", name):
        raise ContractError(f"the name of {what} is lower-case letters, digits, `_`, `.` and `-`, not {name!r}")
    return name


def require_methods(thing: object, what: str, *names: str) -> None:
    for name in names:
        if not callable(getattr(thing, name, None)):
            raise ContractError(f"it gave {type(thing).__name__}, which is not {what}: it has no method `{name}`")


def checked_option(option: Option) -> str:
    """Returns its keyword."""
    if not isinstance(option.keyword, str) or not re.fullmatch(r"[a-z][a-z0-9_]*", option.keyword):
        raise ContractError(f"a keyword is lower-case letters, digits and `_`, not {option.keyword!r}")
    if option.keyword in _RESERVED:
        raise ContractError(f"the keyword {option.keyword} is taken by tiletick")
    if not re.fullmatch(r"--[a-z][a-z0-9-]*", option.spelling):
        raise ContractError(f"a flag is like --my-option, not {option.spelling!r}")
    if not all(isinstance(text, str) for text in (option.help, option.metavar or "", option.group)):
        raise ContractError("the help, the metavar and the group of an option are strings")
    require_methods(option, "an option", "parse")
    return option.keyword


def checked_command(command: Command, reserved: Collection[str]) -> str:
    """Returns its name."""
    require_methods(command, "a command", "add_arguments", "run")
    if require_name(command.name, "a command") in reserved:
        raise ContractError(f"the name {command.name} is taken by tiletick")
    if not isinstance(command.summary, str):
        raise ContractError("the summary of a command is a string")
    return command.name


def checked_table(table: MeasurementTable) -> str:
    """Returns its pattern."""
    require_methods(table, "a table", "predict")
    if not isinstance(table.pattern, str) or not table.pattern.lower().endswith(".csv"):
        raise ContractError(f"the pattern of a table is like mine*.csv, not {table.pattern!r}")
    if not (table.sample is None or (isinstance(table.sample, int) and table.sample > 0)):
        raise ContractError(f"the sample of a table is a count of rows or None, not {table.sample!r}")
    return table.pattern.lower()
