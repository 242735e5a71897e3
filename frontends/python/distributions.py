"""Lists the packages that we stand in for in `importlib.metadata`, where libraries look for their versions."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any


class _Finder:
    def __init__(self, versions: Callable[[], Mapping[str, str]]) -> None:
        self._versions = versions

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        """It finds no modules."""

    def find_distributions(self, context: Any = None) -> Iterator[Any]:
        wanted = getattr(context, "name", None)
        for name, version in self._versions().items():
            if wanted is None or wanted.lower().replace("_", "-") == name:
                yield _distribution(name, version)


def _distribution(name: str, version: str) -> Any:
    from importlib.metadata import Distribution

    files = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"}

    class StoodIn(Distribution):
        def read_text(self, filename: str) -> str | None:
            return files.get(filename)

        def locate_file(self, path: Any) -> Path:
            return Path(path)

    return StoodIn()


@contextmanager
def listed(versions: Callable[[], Mapping[str, str]]) -> Iterator[None]:
    """`versions` gives them by name, in lower case and with hyphens."""
    finder = _Finder(versions)
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
