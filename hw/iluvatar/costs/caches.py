"""Sets of cache lines as bitmaps, and a cache that looks up a whole access at a time."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from tiletick.sim.ir.layout import MemoryId, number_of

LINE_BITS = 40
CHUNK_LINES = 4096
_WHOLE_CHUNK = (1 << CHUNK_LINES) - 1

Lines = Sequence[tuple[int, int]]
"""The number of a chunk and a bit for each of its lines, for the chunks that have any, in ascending order."""


def first_line(memory: MemoryId) -> int:
    """Each global buffer has a range of line numbers to itself."""
    return number_of(memory) << LINE_BITS


def as_lines(numbers: Iterable[int]) -> Lines:
    chunks: dict[int, int] = defaultdict(int)
    for number in numbers:
        chunks[number // CHUNK_LINES] |= 1 << number % CHUNK_LINES
    return sorted(chunks.items())


def numbers_of(lines: Lines) -> Iterator[int]:
    """In ascending order."""
    for chunk, bits in lines:
        while bits:
            lowest = bits & -bits
            yield chunk * CHUNK_LINES + lowest.bit_length() - 1
            bits ^= lowest


def count_of(lines: Lines) -> int:
    count = 0
    for _, bits in lines:
        count += bits.bit_count()
    return count


def moved(lines: Lines, distance: int) -> Lines:
    """The same lines, so many further on. A chunk may then be listed twice, for different lines."""
    chunks, places = divmod(distance, CHUNK_LINES)
    result = []
    for chunk, bits in lines:
        bits <<= places
        if bits <= _WHOLE_CHUNK:
            result.append((chunk + chunks, bits))
            continue
        if staying := bits & _WHOLE_CHUNK:
            result.append((chunk + chunks, staying))
        result.append((chunk + chunks + 1, bits >> CHUNK_LINES))
    return result


class Cache:
    """Two generations of lines, which is close to least-recently-used."""

    def __init__(self, lines: int) -> None:
        self._half, self._count = lines // 2, 0
        self._young: dict[int, int] = {}
        self._old: dict[int, int] = {}

    def touch(self, lines: Lines) -> Lines:
        """Returns those that it did not hold."""
        young, old, missing = self._young, self._old, []
        for chunk, bits in lines:
            held = young.get(chunk, 0)
            if (together := held | bits) == held:
                continue
            young[chunk] = together
            new = together ^ held
            self._count += new.bit_count()
            if chunk in old:
                new ^= new & old[chunk]
            if new:
                missing.append((chunk, new))
        if self._count > self._half:
            self._old, self._young, self._count = young, {}, 0
        return missing
