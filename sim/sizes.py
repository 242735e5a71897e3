"""Arithmetic on sizes and addresses."""

from collections.abc import Iterable


def ceil_div(count: int, unit: int) -> int:
    return -(-count // unit)


def round_up(count: int, unit: int) -> int:
    return count + -count % unit


def first_fit(taken: Iterable[tuple[int, int]], size: int, step: int, lowest: int = 0) -> int:
    """The first of the addresses `lowest + n * step` at which `size` bytes meet none of the ranges that are taken."""
    address = lowest
    for start, end in sorted(taken):
        if address + size <= start:
            break
        if end > address:
            address += round_up(end - address, step)
    return address
