"""The parts that a section of the summary is made of. Every plain string is escaped; only `Markup` is not."""

from base64 import b64encode
from collections.abc import Iterable, Sequence
from html import escape
from typing import NamedTuple


class Markup(str):
    """HTML or SVG that `element` made."""


class Section(NamedTuple):
    title: str
    body: str
    launch: int | None = None
    """Show it only with this launch. By default it is shown with all."""
    wide: bool = False
    leading: bool = False
    """It describes the whole run, and goes above the launch."""


def element(tag: str, *children: object, **attributes: object) -> Markup:
    """An HTML or SVG element. In an attribute's name `_` stands for `-`, and a trailing one is dropped: `class_`."""
    named = "".join(
        f' {name.rstrip("_").replace("_", "-")}="{escape(str(value))}"'
        for name, value in attributes.items()
        if value is not None
    )
    inner = "".join(child if isinstance(child, Markup) else escape(str(child)) for child in children)
    return Markup(f"<{tag}{named}>{inner}</{tag}>")


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Markup:
    """The first column is set left and the others right."""
    head = element("thead", element("tr", *(element("th", heading) for heading in headings)))
    body = (element("tr", *(element("td", cell) for cell in row)) for row in rows)
    return element("table", head, element("tbody", *body))


def bullets(items: Iterable[object]) -> Markup:
    return element("ul", *(element("li", item) for item in items))


def picture(svg: str, description: str) -> Markup:
    """A whole SVG document, such as matplotlib's. As an image it can run no script and restyle nothing."""
    return element("img", src=f"data:image/svg+xml;base64,{b64encode(svg.encode()).decode()}", alt=description)


def meter(share: float, colour: str = "var(--accent)", *, stalled: float = 0, title: str | None = None) -> Markup:
    """A bar with its percentage. `stalled` adds a hatched part."""
    filled = element("i", style=f"width:{min(share, 1):.2%};background:{colour}")
    hatched = element("i", class_="hatched", style=f"width:{max(min(stalled, 1 - share), 0):.2%}")
    return element("span", element("span", filled, hatched), element("b", percent(share)), class_="meter", title=title)


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"
