"""The command line. A command is a module with `add_arguments` and `run`, imported only when it is chosen.

Plugins add further commands, which reach the rest of tiletick through `host`.
"""

import argparse
import gc
import json
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from tiletick.cli.own_commands import OWN_COMMANDS
from tiletick.cli.stopping import is_outside_fault, orderly
from tiletick.sim.io import limits
from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.inputs import note_input, recording
from tiletick.sim.io.source import InputError
from tiletick.sim.io.text import printable

_INPUT_ARGUMENTS = ("input", "launch", "target", "profile", "timeline", "a", "b")
_OVERVIEW = """commands:
{}

examples:
  tiletick demo
  tiletick check kernel.mlir
  tiletick run script.py --target Ascend910B3 -o out
  tiletick run --help

exit status: 0 with no error finding, 1 with one, 2 for unusable input or usage
"""


def main(argv: Sequence[str] | None = None) -> int:
    # Tiles are small. On a busy machine, BLAS threads spend milliseconds on each one waiting for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(10_000)  # at Python's 700, a tenth of a short run goes on walking the objects of its imports
    return orderly(lambda: _run(sys.argv[1:] if argv is None else argv))


def _run(words: Sequence[str]) -> int:
    split = words.index("--") if "--" in words else len(words)
    warnings.formatwarning = lambda message, *rest, **more: f"tiletick: warning: {message}\n"
    arguments = _parse(words[:split])
    arguments.script_arguments = list(words[split + 1 :])
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    try:
        with limits.in_force(vars(arguments)), recording():
            _note_inputs(arguments)
            status: int = arguments.run_command(arguments)
    except InputError as error:
        if os.environ.get("TILETICK_DEBUG") and not isinstance(error.__cause__, InputError | None):
            import traceback

            traceback.print_exception(error.__cause__)
        return _refuse(error, arguments)
    except MemoryError:
        return _refuse(InputError(f"out of memory; try a smaller grid{_less_memory(arguments)}"), arguments)
    except Exception as error:
        if is_outside_fault(error) or os.environ.get("TILETICK_DEBUG"):
            raise
        fault = f"internal error: {error!r}. Please report it, with the traceback that TILETICK_DEBUG=1 shows"
        return _refuse(InputError(fault), arguments)
    return status


def _less_memory(arguments: argparse.Namespace) -> str:
    if "no_values" not in arguments:
        return ", or `tiletick run --no-values`" if arguments.command == "check" else ""
    return "" if arguments.no_values else ", or --no-values"


def _note_inputs(arguments: argparse.Namespace) -> None:
    """The files that the command line names are inputs from the start, so that an output is refused before any work."""
    from tiletick.cli.options import plugin_values

    named = [getattr(arguments, key, None) for key in _INPUT_ARGUMENTS]
    named += [value for option, value in plugin_values(arguments).items() if option.is_file]
    if not getattr(arguments, "write_baseline", None):
        named.append(getattr(arguments, "baseline", None))
    if "inputs" in arguments:
        named += arguments.inputs or ["-"]
    for path in (path for path in named if path and isinstance(path, str)):
        note_input("/dev/stdin" if path == "-" else path)


class Parser(argparse.ArgumentParser):
    """Refuses in two lines, where argparse would first list every option."""

    def __init__(self, prog: str, description: str, *, as_json: bool = False) -> None:
        # An abbreviation that works today would break when an option is added.
        formatter = argparse.RawDescriptionHelpFormatter
        super().__init__(prog, description=description, formatter_class=formatter, allow_abbrev=False)
        self._as_json = as_json

    @property
    def options(self) -> list[str]:
        return [option for action in self._actions for option in action.option_strings]

    @property
    def required(self) -> list[str]:
        """The places, and the options that must be given, as a line of usage shows them."""
        forms = {"?": "[{}]", "*": "[{} ...]", "+": "{} ..."}
        return [
            forms.get(str(each.nargs), "{}").format(
                " ".join([*each.option_strings[:1], str(each.metavar or each.dest)])
            )
            for each in self._actions
            if each.required or not each.option_strings
        ]

    def format_help(self) -> str:
        return super().format_help().replace("--dump-ir [PASS]", "--dump-ir[=PASS]")

    def error(self, message: str) -> NoReturn:
        if self._as_json:
            print(json.dumps({"error": message}))
        self.exit(2, f"{self.prog}: error: {message}\n`{self.prog} --help` says what it takes, with examples.\n")


def commands() -> dict[str, str]:
    """The name and the summary of each: our own, and then those of plugins."""
    from tiletick.plugins import Plugins

    return OWN_COMMANDS | {name: offer.item.summary for name, offer in Plugins().commands(OWN_COMMANDS).items()}


def parser_of(command: str, *, as_json: bool = False) -> Parser:
    """The arguments that it parses have `run_command`, which takes them and returns the exit status."""
    from tiletick.cli.options import add_plugin_options

    if command in OWN_COMMANDS:
        parser = Parser(f"tiletick {command}", OWN_COMMANDS[command], as_json=as_json)
        module = import_module(f"tiletick.cli.{command}")
        module.add_arguments(parser)
        parser.set_defaults(run_command=module.run)
    else:
        parser = _plugin_parser(command, as_json)
    add_plugin_options(parser)
    parser.usage = " ".join(["%(prog)s [options]", *parser.required])
    return parser


def _plugin_parser(name: str, as_json: bool) -> Parser:
    from tiletick.cli.host import Host
    from tiletick.plugins import Plugins
    from tiletick.plugins.registry import ContractError

    plugin, command = Plugins().commands(OWN_COMMANDS)[name]
    blamed = plugin.blamed(f"the command {name}")

    @blamed
    def run(arguments: argparse.Namespace) -> int:
        status = command.run(arguments, Host())
        if not isinstance(status, int):
            raise ContractError(f"it gave {type(status).__name__}, not an exit status")
        return status

    parser = Parser(f"tiletick {name}", command.summary, as_json=as_json)
    try:
        blamed(command.add_arguments)(parser, Host())
    except InputError as error:
        parser.error(error.message)
    parser.set_defaults(run_command=run)
    return parser


def _parse(words: Sequence[str]) -> argparse.Namespace:
    if not words or (words[0] not in OWN_COMMANDS and words[0] not in commands()):
        _without_command(words)
    parser = parser_of(words[0], as_json="--json" in words)
    # Its value comes only after `=`, so that the bare flag does not take the input's name for one.
    words = [f"{word}=" if word == "--dump-ir" else word for word in words]
    arguments, rest = parser.parse_known_intermixed_args(words[1:], argparse.Namespace(command=words[0]))
    if unknown := [word.partition("=")[0] for word in rest if word.startswith("-")]:
        near = nearest(unknown[0], [option for option in parser.options if len(unknown[0]) > 4])
        script = "; a script's own arguments go after `--`" * any(word.endswith(".py") for word in words)
        parser.error(f"there is no option {unknown[0]}{near or script}")
    if rest:
        launch = rest[0].endswith(".json") and "--launch" in parser.options
        parser.error(f"`{rest[0]}` is one argument too many{'; a launch file goes after --launch' * launch}")
    return arguments


def _without_command(words: Sequence[str]) -> NoReturn:
    parser = Parser("tiletick", "A cycle-level simulator of AI accelerators.", as_json="--json" in words)
    parser.usage = "%(prog)s COMMAND [options]"
    parser.add_argument("--version", action="store_true", help="show the version and exit")
    known = commands()
    listing = "\n".join(printable(f"  {name:10} {summary}") for name, summary in known.items())
    parser.epilog = _OVERVIEW.format(listing).replace("%(prog)", "%%(prog)")
    if not words or words[0] in ("-h", "--help", "help"):
        named = [word for word in words if word in known]
        (parser_of(named[0]) if named else parser).print_help(sys.stdout if words else sys.stderr)
        parser.exit(0 if words else 2)
    if words[0] == "--version":
        from importlib.metadata import version

        print(f"tiletick {version('tiletick')}")
        parser.exit()
    if words[0].startswith("-") or os.path.isfile(words[0]):
        parser.error(f"a command comes first, as in `tiletick run {'INPUT ' * words[0].startswith('-')}{words[0]}`")
    parser.error(f"there is no command `{words[0]}`{nearest(words[0], known)}; there are: {', '.join(known)}")


def _refuse(error: InputError, arguments: argparse.Namespace) -> int:
    from tiletick.cli.report import print_error

    print_error(error)
    if getattr(arguments, "json", False):
        print(json.dumps({"error": str(error)}))
    return 2
