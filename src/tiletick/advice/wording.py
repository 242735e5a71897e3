"""Small phrases that many pieces of advice use."""

from collections.abc import Iterable

from tiletick.sim.source import Site


def listed(words: Iterable[object]) -> str:
    *first, last = dict.fromkeys(map(str, words))
    return f"{', '.join(first)} and {last}" if first else last


def named(names: Iterable[str]) -> str:
    return listed(f"`{name}`" for name in names)


def lines(sites: Iterable[Site]) -> str:
    numbers = sorted({site.line for site in sites})
    return f"line{'s' * (len(numbers) > 1)} {listed(numbers)}"


def counted(count: float, noun: str) -> str:
    return f"{round(count):,} {noun}{'s' * (round(count) != 1)}"
