"""Which compiler made a kernel."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

_MAX_NAMED = 6


class Compilation(NamedTuple):
    name: str
    """What `--compiler` takes to choose it."""
    release: str
    caveat: str = ""
    """What a verdict on this kernel does not say about the one that the user will run."""


class _Run(Protocol):
    name: str
    compiler: Compilation | None


def compilers_of(timelines: Iterable[_Run]) -> list[tuple[str, Compilation]]:
    """The name of each kernel that was compiled here, and its compiler."""
    return list(dict.fromkeys((each.name, each.compiler) for each in timelines if each.compiler))


def compiler_json(compiled: Iterable[tuple[str, Compilation]]) -> list[dict[str, str]]:
    return [{"kernel": kernel, **compilation._asdict()} for kernel, compilation in compiled]


def compiler_lines(compiled: Iterable[tuple[str, Compilation]]) -> list[str]:
    """A sentence for each compiler. If there are several, each names its kernels."""
    kernels: dict[Compilation, dict[str, None]] = {}
    for kernel, compilation in compiled:
        kernels.setdefault(compilation, {})[kernel] = None
    lines = []
    for compilation, names in kernels.items():
        listed = ", ".join([*list(names)[:_MAX_NAMED], *(["..."] if len(names) > _MAX_NAMED else [])])
        subject = f"compiler of {listed}" if len(kernels) > 1 else "compiler"
        lines.append(". ".join(filter(None, [f"{subject}: {compilation.release}", compilation.caveat])))
    return lines
