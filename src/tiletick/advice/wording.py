"""Small phrases that many pieces of advice use."""

from collections.abc import Iterable

from tiletick.sim.source import Site
from tiletick.traces import text


def named(names: Iterable[str]) -> str:
    return text.listed(f"`{name}`" for name in dict.fromkeys(names))


def lines(sites: Iterable[Site]) -> str:
    return text.lines(site.line for site in sites)
