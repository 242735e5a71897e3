"""How each of our outputs begins, so that an earlier one can be told from a user's own file of the same name."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase
from typing import NamedTuple

HEAD_BYTES = 1 << 20


class OutputKind(NamedTuple):
    what: str
    matches: Callable[[bytes], object]
    """Holds for the first bytes of every such file, from every release."""
    whole: bool = False
    """It needs all of the file."""


def _starting(what: str, pattern: bytes) -> OutputKind:
    return OutputKind(what, lambda head: re.match(pattern, head, re.DOTALL))


def _json(*keys: str) -> bytes:
    """An object with these keys, of which the first comes first."""
    return rb"\s*\{\s*" + b'"%s":' % keys[0].encode() + b"".join(b'(?=.*"%s":)' % key.encode() for key in keys[1:])


_RESULT = _json("target", "cycles", "time_us", "instructions")
BASELINE = _starting("a baseline", _json("format", "findings") + b"|" + _RESULT)
WITNESS = _starting("a witness", rb'\{\n "_witness":')
REPORT = _starting("a report", rb'<!doctype html>.{0,300}"tiletick report')
TARGET = _starting("a calibrated target", rb"# From `tiletick calibrate`")
_FOR_PERFETTO = rb'"otherData": \{"time": "1 ns here'
_FOR_INSIGHT = rb'"profilingType": "op", "schemaVersion": 1, "traceEvents": \[\n(\{"ph":"|\])'
_PLOT = _starting("a plot", rb"(\x89PNG|<\?xml|%PDF).*Matplotlib")

_BY_NAME = {
    "result.json": _starting("a result", _RESULT),
    "report.html": REPORT,
    "timeline.npz": _starting("a timeline", rb"PK.{28}tiletick\.npy"),
    "trace.json": _starting("a trace", rb'\{"displayTimeUnit": "ns", (%s|%s)' % (_FOR_PERFETTO, _FOR_INSIGHT)),
    "mapping.json": _starting("a mapping", _json("format", "kernel", "target", "axes")),
    "accuracy.json": _starting("a table of accuracy", _json("format", "groups")),
    "sweep.json": _starting("a sweep", _json("format", "input", "axes")),
    "sweep.csv": _starting("a sweep", rb"[^\n]*,status,time_us,cycles,speedup,bound,exact,"),
    "best.json": _starting("a launch file", rb"\{\n .*\"args\":"),
    "witness.json": WITNESS,
    "points.jsonl": _starting("a sweep's journal", rb'\s*$|(.*\n)?\{"format": 1, "key": "|\n\{[^\n]*$'),
    "*.hivm.mlir": _starting("compiled HIVM", rb'\s*(// -----\s*)?"?(builtin\.)?module.* loc\('),
    "*.npy": _starting("an array", rb"\x93NUMPY"),
    **dict.fromkeys(("*.png", "*.svg", "*.pdf"), _PLOT),
}


def kind_named(name: str, new_head: bytes | None) -> OutputKind | None:
    """None for a name that says nothing, such as a plugin's. Any other table must have the new one's headings."""
    for pattern, kind in _BY_NAME.items():
        if fnmatchcase(name.lower(), pattern):
            return kind
    if name.endswith(".csv") and new_head is not None:
        return _starting("a table", re.escape(new_head.partition(b"\n")[0]) + rb"(\n|$)")
    return None
