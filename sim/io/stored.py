"""What the readers of JSON and TOML files share: parsing, the format's version, and where a key is written."""

import json
import re
from pathlib import Path
from typing import Any, NamedTuple

from tiletick.sim.io.limits import NESTING
from tiletick.sim.io.source import InputError, Site, decode, read_bytes

_DECODER = json.JSONDecoder()


class Stored(NamedTuple):
    """A file's data, and its text to point into. Data that the API was given has no text."""

    name: str
    data: Any
    text: str = ""

    def site(self, *keys: str) -> Site:
        """Where the last of these keys is written, each inside the one before."""
        at = -1
        for key in keys:
            # A key of JSON, or a part of a key or of a heading of TOML.
            written = re.compile(rf'(?<![\w-]){re.escape(key)}(?=\s*[=.\]]|"\s*[:=.])')
            at = found.start() if (found := written.search(self.text, at + 1)) else at
        return Site(self.name, self.text.count("\n", 0, at) + 1 if at >= 0 else 0)

    def require_format(self, version: int) -> None:
        """A file that states no format has the first."""
        require_format(self.data.get("format", 1), version, self.site("format"))


def require_format(found: Any, version: int, site: Site | None = None) -> None:
    if (whole(found) or 0) < 1:
        raise InputError(f"the format must be a whole number, such as {version}, and not {found!r:.20}", site)
    if found > version:
        raise InputError(f"has format {found!r:.20}, and this release reads up to {version}; upgrade tiletick", site)


def whole(value: Any) -> int | None:
    """Many tools write 8 as 8.0."""
    return int(value) if type(value) is int or (type(value) is float and value.is_integer()) else None


def read_json(path: str | Path) -> Stored:
    name, text = str(path), decode(read_bytes(path))
    data, end = json_at(text, len(text) - len(text.lstrip()), Site(name))
    if rest := text[end:].lstrip():
        line = text.count("\n", 0, len(text) - len(rest)) + 1
        raise InputError("not valid JSON: more text follows its end", Site(name, line))
    return Stored(name, data, text)


def json_at(text: str, start: int, site: Site) -> tuple[Any, int]:
    """The value that begins at `start`, and where it ends. `site` is the place of `start`, if that is known."""
    try:
        data, end = _DECODER.raw_decode(text, start)
    except json.JSONDecodeError as error:
        line = site.line + text.count("\n", start, error.pos) if site.line else error.lineno
        raise InputError(f"not valid JSON: {_cause(error)}", Site(site.file, line, error.colno)) from None
    except ValueError:
        raise InputError("not valid JSON: a number has thousands of digits", site) from None
    except RecursionError:
        raise InputError(NESTING.refusal("the nesting"), site) from None
    if text.count("[", start, end) + text.count("{", start, end) > NESTING.value:
        require_shallow(data, site)
    return data, end


def require_shallow(data: Any, site: Site) -> None:
    level = [data]
    for _ in range(NESTING.value + 1):
        inner = [each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list)]
        if not inner:
            return
        level = [item for items in inner for item in items]
    raise InputError(NESTING.refusal("the nesting"), site)


def _cause(error: json.JSONDecodeError) -> str:
    """Names the slips of someone who is used to Python or JavaScript."""
    before, rest = error.doc[: error.pos].rstrip(), error.doc[error.pos : error.pos + 80].lstrip()
    if not rest:
        return "the text ends too early; is the file whole?"
    if rest.startswith("```"):
        return "a code fence was copied with it"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments"
    if rest.startswith(("'", "\u201c", "\u201d")):
        return 'text goes in plain double quotes (")'
    if rest.startswith(("True", "False", "None")):
        return "JSON spells these true, false and null"
    if rest.startswith(("]", "}")) and before.endswith(","):
        return "JSON allows no comma after the last item"
    return error.msg.removesuffix(" at").removesuffix(" starting")
