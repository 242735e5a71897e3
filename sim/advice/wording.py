"""Small phrases that many pieces of advice use."""

from collections.abc import Iterable

from tiletick.sim.io import text
from tiletick.sim.io.source import Site


def named(names: Iterable[str]) -> str:
    return text.listed(f"`{name}`" for name in dict.fromkeys(names))


def lines(sites: Iterable[Site]) -> str:
    return text.lines(site.line for site in sites)
