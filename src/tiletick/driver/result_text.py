"""A result as the lines that the terminal shows."""

import json
import os
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from tiletick.driver.result import Result
from tiletick.driver.verdicts import NO_PROOF, VERDICTS
from tiletick.sim.account import Account
from tiletick.sim.io.text import counted, lines, printable
from tiletick.sim.timeline.compilation import compiler_lines, compilers_of
from tiletick.traces.diagnostics import Diagnostics

_MAX_FAULTS, _MAX_NOTES = 200, 10
_MAX_WITNESS = 200
"""Characters."""


def use_color() -> bool:
    return sys.stdout.isatty() and not os.environ.get("NO_COLOR")


def result_lines(result: Result, timing: bool) -> Iterator[str]:
    diagnostics = Diagnostics(result.sources, color=use_color())
    notes = [finding for finding in result.findings if finding.severity == "note"]
    faults = [finding for finding in result.findings if finding.severity != "note"]
    faults.sort(key=lambda finding: finding.severity != "error")
    yield from (diagnostics.format(finding) + "\n" for finding in faults[:_MAX_FAULTS])
    if len(faults) > _MAX_FAULTS:
        yield f"... and {len(faults) - _MAX_FAULTS:,} more errors and warnings, which --json lists\n"
    yield from map(diagnostics.format, notes[:_MAX_NOTES])
    if len(notes) > _MAX_NOTES:
        yield f"... and {len(notes) - _MAX_NOTES} more notes, which --json lists"
    if notes:
        yield ""
    if timing and result.account:
        yield from _account_lines(result.account)
    elif timing and result.time_us:
        from tiletick.traces.summary import summarise

        yield summarise(result.timelines).text(use_color())
    for text in _remarks(result):
        yield printable(text)
    yield from _witness_lines(result)
    if result.verdict == "proved":
        yield f"for every input: {VERDICTS['proved']}"
    yield _tally(result) + (f": {result.verdict}" if result.verdict else "")


def _witness_lines(result: Result) -> Iterator[str]:
    """Only of inputs that the user did not give."""
    first = next((finding for finding in result.findings if "witness" in finding.details), None)
    if first and "values" in first.details:
        text = json.dumps(first.details["witness"])
        shown = f"{text}; " if len(text) <= _MAX_WITNESS else ""
        yield printable(f"witness: {shown}--witness FILE saves it, and `run --launch FILE` replays it")


def _account_lines(account: Account) -> Iterator[str]:
    for title, headings, rows, limit in (table for table in account.tables if table.printed_rows):
        cells = [[printable(str(cell)) for cell in row] for row in (headings, *rows[:limit])]
        first, *others = (max(map(len, column)) for column in zip(*cells))
        yield printable(title)
        for label, *figures in cells:
            yield "  ".join(["", label.ljust(first), *map(str.rjust, figures, others)]).rstrip()
        if len(rows) > limit:
            yield f"  ... and {len(rows) - limit} more, which the report of -o lists"
        yield ""
    yield from map(printable, account.headline)


def _remarks(result: Result) -> Iterator[str]:
    for group in () if result.account else result.ping_pong:
        limit = f"; {group['limited_by']} prevents more" if group["limited_by"] else ""
        limit += f" ({group['paced_by']} sets the loop's pace)" if group["paced_by"] else ""
        slots = f"{'/'.join(group['buffers'])}, {len(group['slots'])} x {group['bytes']} bytes in {group['space']}"
        yield f"ping-pong: {slots}: {' and '.join(group['pipes'])} overlap {group['overlap']:.0%}{limit}"
    yield from compiler_lines(compilers_of(result.timelines))
    for kernel in result.explored:
        yield f"tried: {kernel['kernel']} with {kernel['values']}"
    yield from _unreached_lines(result)
    for text in result.unchecked:
        yield text if text.startswith(NO_PROOF) else f"not checked: {text}"
    if dumps := result.details.get("dumps"):
        first = result.details["first_faulty_dump"]
        yield f"checked {len(dumps)} dumps; " + (f"the first faulty one is {first}" if first else "none is faulty")


def _unreached_lines(result: Result) -> Iterator[str]:
    """A compiler makes several paths of one line, such as one for a full mask and one that pads."""
    ran = {form.site[:2] for timeline in dict.fromkeys(result.timelines) for form in timeline.forms}
    for in_part in (False, True):
        chosen = (site for site in result.unreached if (site[:2] in ran) == in_part)
        for file, sites in groupby(chosen, key=lambda site: site.file):
            place = lines(site.line for site in sites)
            what = f"some of the instructions for {place} of {file}" if in_part else f"{file} {place}"
            yield f"never ran, so not checked: {what}"


def _tally(result: Result) -> str:
    counts = Counter(finding.severity for finding in result.findings)
    parts = [counted(counts[s], s) for s in ("error", "warning", "note") if counts[s]]
    if not counts["error"]:
        partial = not all(text.startswith(NO_PROOF) for text in result.unchecked) or result.unreached or result.unusable
        clean = "no errors in what was checked" if partial else "no errors"
        parts.insert(0, clean if result.timelines else "nothing was checked")
    parts += [f"{result.suppressed} suppressed"] if result.suppressed else []
    parts += [f"{len(result.unusable)} not checked at all"] if result.unusable else []
    return f"{', '.join(parts)} ({result.instructions:,} instructions on {result.target})"
