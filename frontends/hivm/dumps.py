"""Which of a file's cases or dumps to run."""

import re
from functools import partial

from tiletick.frontends.mlir.syntax import Document, Section, split
from tiletick.sim.io.source import InputError, Site

_SYNC_PASSES = ("hivm-graph-sync-solver", "hivm-inject-sync")
_SYNC = re.compile(r"hivm\.hir\.(?:set_flag|wait_flag|pipe_barrier)")
# What `convert-hivm-to-std` leaves in place of each operation.
_LIBRARY_CALL = re.compile(r"hacc\.always_inline[^\n]*llvm\.emit_c_interface")


def sections_of(document: Document) -> list[Section]:
    """The cases of a test file, or the dumps of a log that hold device code."""
    return split(document, partial(_has_device_code, document.plain))


def _has_device_code(text: str, dump: Section) -> bool:
    return any(text.count("function_kind<HOST>", *span) < text.count("func.func", *span) for span in dump.spans)


def choose(document: Document, choice: object, all_dumps: bool) -> list[Section]:
    """Every case of a test file. Of a log, the dump asked for, all the synchronised ones, or the last that is HIVM."""
    sections = sections_of(document)
    if choice is not None:
        return [_dump_named(document, sections, str(choice))]
    if not sections[0].is_dump:
        return sections
    usable = [section for section in sections if not section.contains(document, _LIBRARY_CALL)] or sections
    if all_dumps:
        # Hand-written flags and decomposed barriers show long before AutoSync has run.
        after_sync = [n for n, each in enumerate(usable) if each.when == "After" and each.pass_flag in _SYNC_PASSES]
        if after_sync:
            return usable[after_sync[0] :]
        if synchronised := [section for section in usable if section.contains(document, _SYNC)]:
            return synchronised
        # Every race of such a dump would be blamed on a pass that has nothing to do with sync.
        cause = f"no dump is synchronised: the log ends {usable[-1].title}, before any sync pass"
        raise InputError(f"{cause}. To check that dump all the same, leave out --all-dumps", Site(document.path))
    return usable[-1:]


def _dump_named(document: Document, sections: list[Section], choice: str) -> Section:
    """By number from 1 (or from -1, the last), or the last by a pass: `hivm-plan-memory`, `before:lower-memref-ext`."""
    if choice.removeprefix("-").isdecimal() and len(choice) < 10 and 1 <= abs(int(choice)) <= len(sections):
        number = int(choice)
        return sections[number - 1 if number > 0 else number]
    when, _, name = choice.lower().replace(" ", ":").rpartition(":")
    for section in reversed(sections):
        if name.lstrip("-") in (section.pass_flag, section.pass_name.lower()) and when in ("", section.when.lower()):
            return section
    listed = "".join(
        f"\n  {number}: {section.title or 'case'} (line {document.position(section.spans[0][0])[0]})"
        for number, section in enumerate(sections, 1)
    )
    raise InputError(f"there is no dump {choice!r}; choose a number or a pass from:{listed}", Site(document.path))
