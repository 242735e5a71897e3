"""Tells what an exception from host code means: the script's own failure, or input that we cannot use."""

import sys
import traceback
from pathlib import Path
from types import ModuleType

from tiletick.frontends.python.host import current_host
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.timeline.findings import Finding, Label

_TORCH_ADVICE = "the script imports torch. Run `pip install 'tiletick[torch]'`; the CPU build is enough"
_LIBRARIES = (str(Path(__file__).parents[1]), str(Path(traceback.__file__).parent), "<frozen")
_MAX_MESSAGE = 2000


def frames(error: BaseException, script: str) -> list[Site]:
    """Where it was raised, innermost first, in the user's files only."""
    places = [Site(frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)]
    own = (s for s in places if s.file == script or not (s.file.startswith(_LIBRARIES) or _is_library(s.file)))
    return list(dict.fromkeys(own))[::-1]


def _is_library(file: str) -> bool:
    return "-packages" in file or file.startswith(str(Path(sys.modules["tiletick"].__file__ or "").parent))


def refusal(error: BaseException, script: str) -> InputError | None:
    """The error as unusable input, if it is."""
    site = next(iter(frames(error, script)), Site(script))
    if isinstance(error, InputError):
        return error if error.site else InputError(error.message, site)
    if isinstance(error, SyntaxError) and error.filename and not error.filename.startswith("<string"):
        return InputError(f"syntax error: {error.msg}", Site(error.filename, error.lineno or 0, error.offset or 0))
    if isinstance(error, ModuleNotFoundError) and error.name == "torch":
        return InputError(_TORCH_ADVICE, site)
    if isinstance(error, ImportError) and _is_stood_in(error.name or ""):
        return InputError(f"not supported: {str(error).removesuffix(' (unknown location)')}", site)
    if isinstance(error, AttributeError) and isinstance(error.obj, ModuleType) and _is_stood_in(error.obj.__name__):
        return InputError(f"`{error.obj.__name__}.{error.name}` is not supported", site)
    return None


def _is_stood_in(module: str) -> bool:
    return current_host().serves(module) or module.startswith(("torch_npu", "torch.npu"))


def failure(error: BaseException, script: str) -> Finding:
    if isinstance(error, SystemExit):
        status = error.code
        message = f"the script exited with status {int(status)}" if isinstance(status, int) else f"SystemExit: {status}"
    else:
        message = "".join(traceback.format_exception_only(error)).strip()
    message, *rest = [line for line in message[:_MAX_MESSAGE].split("\n") if line.strip()]
    sites = frames(error, script) or [Site(script)]
    # A finding's `lines` are the input's, so frames in other files go in the notes.
    inside = [site for site in sites if site.file == script] or sites
    return Finding(
        "script",
        "error",
        " ".join([message.strip(), *map(str.strip, rest[:3])]),
        [Label(site, "called from here" if site != sites[0] else "raised here") for site in inside[:4]],
        notes=[*rest[3:], *([f"raised at {sites[0]}"] if sites[0] != inside[0] else [])],
        details={"exception": type(error).__name__},
    )
