"""Runs one input through the public interface, and reduces what it gave to a small record: its pin."""

import hashlib
import io
import json
import re
import runpy
from contextlib import chdir, redirect_stdout
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from pins import columns

import tiletick
from tiletick.cli import main

_MOST_LAUNCHES_LISTED = 100
_MOST_FINDINGS_LISTED = 8
_PLACE_IN_MODULE = re.compile(r"(?<![\w.])/[^:\n]*/(\w+\.py)(?::\d+)*")
# Keys of the JSON result that are pinned by a digest, where a result has them.
_REPORTS = "unchecked unreached unusable explored ping_pong summary advice mapping dram_bytes".split()  # noqa: SIM905


@dataclass
class Observation:
    pin: dict
    details: list = field(default_factory=list)
    """Functions that give, as lines of text, what the pin's digests were made from."""


def digest(value):
    text = json.dumps(value, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:6]


def observe(case, folder):
    """The case runs in `folder` and names its files from there, so no result holds a path of this machine."""
    with chdir(folder), redirect_stdout(io.StringIO()):
        try:
            return _COMMANDS[case.command](case)
        except tiletick.InputError as error:
            refusal = _without_paths(error.message)
            return Observation({"status": 2, "refusal": refusal})


def _call(case):
    options = dict(case.options)
    if case.edits:
        lines = Path(case.input).read_text().split("\n")
        for number, replacement in case.edits.items():
            lines[int(number) - 1] = replacement
        options["text"] = "\n".join(lines)
    function = {"run": tiletick.simulate, "check": tiletick.check, "advise": tiletick.advise}[case.command]
    return _of_result(function(case.input, **{"compiler": "own", **options}), case)


def _builder_script(case):
    return _of_result(runpy.run_path(case.input)["result"], case)


def _of_result(result, case):
    report = _portable(result.to_json(), case)
    pin = _of_report(report, status=0 if result.ok else 1)
    if result.outputs:
        pin["outputs"] = {key: _of_values(array, case.exact_values) for key, array in sorted(result.outputs.items())}
    timelines = list(dict.fromkeys(result.timelines))
    pin["columns"] = columns.digests(timelines, case.input)
    return Observation(pin, [lambda: _json_lines(report), lambda: columns.as_text(timelines, case.input)])


def _of_report(report, status):
    pin = {"status": status, **{key: report[key] for key in ("cycles", "time_us", "instructions", "exact")}}
    launches = [launch["cycles"] for launch in report["launches"]]
    if len(launches) > 1:
        pin["launches"] = launches if len(launches) <= _MOST_LAUNCHES_LISTED else digest(launches)
    findings = [f"{each['severity']} {each['kind']} {each['lines']} x{each['count']}" for each in report["findings"]]
    if len(findings) > _MOST_FINDINGS_LISTED:
        rest = findings[_MOST_FINDINGS_LISTED:]
        findings[_MOST_FINDINGS_LISTED:] = [f"{len(rest)} more: {digest(rest)}"]
    pin["findings"] = findings
    if findings:
        pin["wording"] = digest([_wording(finding) for finding in report["findings"]])
    return pin | {key: digest(report[key]) for key in _REPORTS if report.get(key)}


def _wording(finding):
    return [finding["message"], finding["notes"], finding["fix"], [label["text"] for label in finding["labels"]]]


def _of_values(array, exact):
    """A digest, unless BLAS or the CPU could change the last bits. Then it is the norm and a random projection."""
    if exact or array.dtype.kind in "iub":
        values = np.where(array == array, array.astype(np.float64), np.nan) if array.dtype.kind not in "iub" else array
        return hashlib.sha256(values.tobytes()).hexdigest()[:6]
    values = np.nan_to_num(array.astype(np.float64).ravel(), nan=1, posinf=2, neginf=3)
    weights = np.random.default_rng(0).uniform(-1, 1, values.size)
    return [float(f"{number:.6g}") for number in (np.linalg.norm(values), values @ weights)]


def _command_line(case, *more):
    words = [case.command, case.input, "--json", *more]
    for option, value in case.options.items():
        words += [f"--{option}", str(value)]
    with redirect_stdout(io.StringIO()) as printed:
        status = main(words)
    return status, _portable(json.loads(printed.getvalue()), case)


def _fix(case):
    with TemporaryDirectory() as folder:
        output = Path(folder, "fixed.mlir")
        status, report = _command_line(case, "-o", str(output))
        text = output.read_text() if output.exists() else ""
        report = json.loads(json.dumps(report).replace(folder, ""))
    pin = _of_report(report, status) | {"changes": len(report["changes"]), "fixed_text": digest(text)}
    return Observation(pin, [lambda: _json_lines(report), text.splitlines])


def _map(case):
    status, report = _command_line(case, "--compiler", "own")
    pin = _of_report(report, status)
    pin["tried"] = [mapping["cycles"] for mapping in report["mappings"]]
    pin |= {key: digest(report[key]) for key in ("mappings", "baseline", "bottleneck", "explanation")}
    return Observation(pin, [lambda: _json_lines(report)])


_COMMANDS = {"run": _call, "check": _call, "advise": _call, "build": _builder_script, "fix": _fix, "map": _map}


def _portable(value, case):
    """Part of a JSON result, with floats to six digits and with no place in a file other than the input."""
    if isinstance(value, dict):
        if isinstance(value.get("file"), str) and Path(value["file"]).name != Path(case.input).name:
            value = {key: item for key, item in value.items() if key not in ("file", "line", "column")}
        return {key: _portable(item, case) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_portable(item, case) for item in value]
    if isinstance(value, float):
        return float(f"{value:.6g}")
    return _without_paths(value) if isinstance(value, str) else value


def _without_paths(text):
    """Of a place in another Python file than the input, only the file's name is kept."""
    return _PLACE_IN_MODULE.sub(r"\1", text.replace(f"{Path.cwd()}/", ""))


def _json_lines(report):
    return json.dumps(report, indent=1, sort_keys=True).splitlines()
