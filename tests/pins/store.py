"""The recorded pins: a JSON line for each case, in a file for each area."""

import json
from functools import cache
from pathlib import Path

from pins import columns

FOLDER = Path(__file__).with_name("recorded")
_TOLERANCE = 2e-3
"""Of an output's norm. It is two roundings of float16."""


@cache
def read():
    lines = [line for path in FOLDER.glob("*.jsonl") for line in path.read_text().splitlines()]
    return {pin.pop("case"): pin for pin in map(json.loads, lines)}


def write(pins):
    areas = {}
    for name, pin in sorted(pins.items()):
        line = json.dumps({"case": name, **pin}, separators=(",", ":"))
        areas.setdefault(name.partition("-")[0], []).append(line + "\n")
    FOLDER.mkdir(exist_ok=True)
    for area, lines in areas.items():
        (FOLDER / f"{area}.jsonl").write_text("".join(lines))


def differences(pinned, found):
    """A line for each thing that has changed."""
    lines = []
    for key in {**pinned, **found}:
        before, after = pinned.get(key), found.get(key)
        if before == after or (key == "outputs" and _same_outputs(before or {}, after or {})):
            continue
        if key == "columns":
            lines.append(f"columns: {', '.join(columns.moved(before or {}, after or {}))}")
        else:
            lines.append(f"{key}: was {before}, is {after}")
    return lines


def _same_outputs(before, after):
    return before.keys() == after.keys() and all(_same_values(before[key], after[key]) for key in before)


def _same_values(before, after):
    if isinstance(before, str) or isinstance(after, str):
        return before == after
    norm = before[0]
    return all(abs(old - new) <= _TOLERANCE * norm for old, new in zip(before, after))
