"""What the vendor's compiler says in its log, as findings and as errors."""

import re
from collections.abc import Collection, Iterable

from tiletick.sim.io.source import InputError, Site
from tiletick.sim.timeline.findings import Finding, Label

_PLACE = re.compile(r'(?:"([^"\n]+)"|^([^\s:]+)):(\d+):\d+')
_OVERFLOW = re.compile(r"(\w+) overflow, requires (?:at least )?(\d+) bits while (\d+) bits")
_SPACES = {"ub": "UB", "cbuf": "L1", "ca": "L0A", "cb": "L0B", "cc": "L0C"}
_HELD = {"L1": "operands for a product", "L0C": "tiles for the result of a product"}
_NOTE = "[NOTE]"


def complaints_in(log: str) -> list[str]:
    """The lines of a log that are worth keeping, in order."""
    marks = ("error:", "Unknown command", _NOTE)
    return [line[:4000] for line in log.split("\n") if not line.startswith(" ") and any(mark in line for mark in marks)]


def refusal(tool: str, complaints: Iterable[str], cause: str, origin: Site) -> InputError:
    """`cause` serves if the tool printed no error."""
    errors = (line for line in complaints if not line.startswith(_NOTE))
    error = min(errors, key=lambda line: "Failed to run" in line, default="")
    cause = error.split("error:", 1)[-1].strip()[:500] or cause
    return InputError(f"{tool} failed: {cause}", _place(error, [origin.file]) or origin)


def overflow(complaints: Collection[str], compiler: str, origin: Site) -> Finding | None:
    """The overflow that made the compiler give up. It may have tried several times, and the last try counts."""
    found = [(line, match) for line in complaints if (match := _OVERFLOW.search(line))]
    if not found:
        return None
    line, match = found[-1]
    space = _SPACES.get(match[1].lower(), match[1])
    needed_bits, capacity = int(match[2]), int(match[3]) // 8
    needed = -(-needed_bits // 8)
    return Finding(
        "capacity",
        "error",
        f"{space} overflows: the kernel needs {needed} bytes ({needed_bits} bits), and it holds {capacity}",
        [Label(_place(line, [origin.file]) or origin, f"{compiler} cannot fit this kernel")],
        _notes(complaints),
        f"use smaller {_HELD.get(space, 'tiles')}, or keep fewer of them alive at once",
        details={"fault": space, "space": space, "needed": needed, "capacity": capacity},
    )


def remarks(complaints: Iterable[str], origin: Site) -> list[Finding]:
    """What the compiler gave up to make a kernel fit."""
    findings = []
    for note in _notes(complaints):
        if re.search(r"multi.?buffer", note):
            message = f"the kernel fits only without multi-buffering, so its loads and its work do not overlap: {note}"
            fix = "use smaller tiles, or accept it with multibuffer=False"
            findings.append(Finding("compiler", "warning", message, [Label(origin)], fix=fix))
        else:
            findings.append(Finding("compiler", "note", note, [Label(origin)], details={"fault": note}))
    return findings


def _notes(complaints: Iterable[str]) -> list[str]:
    """Each retry has a note of its own, and a last one that begins "Due to" repeats them all."""
    notes = (line.removeprefix(_NOTE).strip() for line in complaints if line.startswith(_NOTE))
    return list(dict.fromkeys(note for note in notes if not note.startswith("Due to")))


def _place(line: str, files: Collection[str]) -> Site | None:
    places = (Site(quoted or bare, int(number)) for quoted, bare, number in _PLACE.findall(line))
    return next((place for place in places if place.file in files), None)
