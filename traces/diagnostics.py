"""Findings as a compiler prints them: `file:line:column: error: ...`, then the lines in context."""

from collections.abc import Iterator, Mapping, Sequence

from tiletick.sim.io.text import printable, without_types
from tiletick.sim.timeline.findings import Finding, Label

_COLORS = {"error": "1;31", "warning": "1;33", "note": "1;36"}
_WIDTH = 160


class Diagnostics:
    def __init__(self, sources: Mapping[str, str], *, color: bool = False) -> None:
        self._sources, self._color = sources, color
        self._lines: dict[str, Sequence[str]] = {}

    def format(self, finding: Finding) -> str:
        """Notes take one line. Errors and warnings show their source."""
        place = f"{finding.labels[0].site}: " if finding.labels else ""
        repeats = f" ({finding.count} times)" if finding.count > 1 and finding.severity != "note" else ""
        severity = self._styled(f"{finding.severity}:", _COLORS[finding.severity])
        lines = [f"{self._styled(place, '1')}{severity} {printable(finding.message)}{repeats} [{finding.kind}]"]
        if finding.severity != "note":
            for number, label in enumerate(finding.labels):
                if number and label.site.file != finding.labels[number - 1].site.file:
                    lines.append(f"  --> {printable(str(label.site))}")
                repeated = number > 0 and label.site == finding.labels[number - 1].site
                lines += self._context(label, _COLORS[finding.severity if not number else "note"], repeated)
            lines += [f"      = {printable(note)}" for note in finding.notes]
            lines += [f"      = {self._styled('fix:', '1;32')} {printable(finding.fix)}"] if finding.fix else []
        return "\n".join(lines)

    def _context(self, label: Label, color: str, repeated: bool) -> Iterator[str]:
        site = label.site
        if site.file not in self._lines:
            self._lines[site.file] = self._sources.get(site.file, "").split("\n")
        line = "".join(self._lines[site.file][site.line - 1 : site.line]) if site.line else ""
        text = without_types(line[max(site.column - 1, 0) if len(line) > 4096 else 0 :][:4096].strip())
        if text and not repeated:
            yield f"{site.line:5} | {printable(text[:_WIDTH])}{' ...' if len(text) > _WIDTH else ''}"
        origin = f" (from {site.origin})" if site.origin else ""
        if label.text or origin:
            yield "      | " + self._styled(f"^ {printable(label.text + origin)}", color)

    def _styled(self, text: str, code: str) -> str:
        return f"\x1b[{code}m{text}\x1b[0m" if self._color and text else text
