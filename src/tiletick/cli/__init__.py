"""The command line. A command is a module with `add_arguments` and `run`, imported only when it is chosen."""

import argparse
import json
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from tiletick.sim.source import InputError

COMMANDS = {
    "demo": "see a ping-pong kernel timed, and a missing flag found",
    "run": "simulate a kernel: values, time and findings",
    "check": "check the synchronisation and memory use of kernels or of a saved timeline",
    "advise": "say what would make a kernel faster, and by how much",
    "sweep": "try many block sizes, grids, options, targets or hardware figures, and pick the best",
    "map": "place a Triton kernel on an array of cores, and choose what to broadcast",
    "diff": "say what changed between two saved timelines",
    "export": "turn a saved timeline into traces, msprof tables and figures",
    "fix": "insert the synchronisation that a kernel lacks",
    "fuzz": "test the vendor compiler's AutoSync on random kernels",
    "view": "write a saved timeline's report.html, and open it",
    "validate": "score the simulator against a folder of measurements",
    "calibrate": "refit a target's figures to your own profile",
    "targets": "list the targets, or show one's figures and their sources",
    "plugins": "list the plugins, or start a new one",
}


def main(argv: Sequence[str] | None = None) -> int:
    # Tiles are small. On a busy machine, BLAS threads spend milliseconds on each one waiting for each other.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    words = list(sys.argv[1:] if argv is None else argv)
    split = words.index("--") if "--" in words else len(words)
    arguments = _parse(words[:split])
    arguments.script_arguments = words[split + 1 :]
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="replace")
    warnings.formatwarning = lambda message, *rest, **more: f"tiletick: warning: {message}\n"
    try:
        status: int = import_module(f"tiletick.cli.{arguments.command}").run(arguments)
        sys.stdout.flush()
    except InputError as error:
        return _refuse(error, arguments)
    except MemoryError:
        return _refuse(InputError("out of memory; try a smaller grid, or --no-values"), arguments)
    except KeyboardInterrupt:
        print("tiletick: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except Exception as error:
        if os.environ.get("TILETICK_DEBUG"):
            raise
        fault = f"internal error: {error!r}. Please report it, with the traceback that TILETICK_DEBUG=1 shows"
        return _refuse(InputError(fault), arguments)
    return status


def _parse(words: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tiletick",
        description="A cycle-level simulator of AI accelerators.",
        epilog="Start with `tiletick demo`. Exit status: 0 with no error finding, 1 with one, 2 for unusable input.",
    )
    if "--version" in words:
        from importlib.metadata import version

        parser.add_argument("--version", action="version", version=f"tiletick {version('tiletick')}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(
            name, help=purpose, description=purpose, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if words[:1] == [name]:
            import_module(f"tiletick.cli.{name}").add_arguments(command)
            return command.parse_intermixed_args(words[1:], argparse.Namespace(command=name))
    return parser.parse_args(words)


def _refuse(error: InputError, arguments: argparse.Namespace) -> int:
    from tiletick.cli.report import print_error

    print_error(error)
    if getattr(arguments, "json", False):
        print(json.dumps({"error": str(error)}))
    return 2
