"""The releases of the vendor's compiler that we support, and finding the ones that are on this machine.

A compiler has two halves. `triton-ascend` is a Python package that turns a Triton kernel into linalg. AscendNPU IR is a
folder of programs (`bishengir-compile`, `bishengir-opt`) that turn linalg into HIVM. A release is named after the
second half.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.source import InputError, Site

AUTO, OWN, VENDOR = "auto", "own", "vendor"
OPT, COMPILE = "bishengir-opt", "bishengir-compile"
ADD_COMMAND = "tiletick compilers add latest"


class Release(NamedTuple):
    name: str
    aliases: tuple[str, ...]
    compiler: tuple[str, ...]
    """The vendor's packages. They are installed without their dependencies, since 3.6 asks for a second `triton`."""
    needs: tuple[str, ...]
    """What those packages import while they compile."""
    pythons: tuple[str, ...]
    """The versions of Python that they have wheels for."""


_NEEDS_3_2 = ("numpy", "pybind11", "setuptools")
_NEEDS_3_6 = (*_NEEDS_3_2, "attrs", "decorator", "psutil", "pyelftools", "pyyaml")
RELEASES = (
    Release(
        "2.1.0",
        ("latest", "2.1", "3.6", "3.6.0", "3.6.0.post4"),
        ("triton-ascend==3.6.0.post4",),
        _NEEDS_3_6,
        ("3.11", "3.12", "3.13", "3.14", "3.10"),
    ),
    Release(
        "1.2.0", ("1.2", "3.2", "3.2.0"), ("triton-ascend==3.2.0", "ascendnpu-ir==1.2.0"), _NEEDS_3_2, ("3.11", "3.10")
    ),
    Release("1.1.0", ("1.1",), ("triton-ascend==3.2.0", "ascendnpu-ir==1.1.0"), _NEEDS_3_2, ("3.11", "3.10")),
)
"""The newest first."""

# Where a package keeps the programs. If both are installed, triton-ascend uses its own.
_BUNDLED = (("triton-ascend", "triton/backends/ascend/bishengir/bin"), ("ascendnpu-ir", "ascendnpuir/bin"))


class FrontEnd(NamedTuple):
    """An installed triton-ascend."""

    python: Path
    version: str
    folder: Path
    """That of its backend."""


@dataclass(frozen=True)
class Compiler:
    name: str
    """What `--compiler` takes to choose it."""
    tools: Path
    """The folder of `bishengir-compile`."""
    front_end: FrontEnd | None = None
    """None if it can compile only IR."""

    @property
    def python(self) -> Path:
        if self.front_end is None:
            raise InputError(f"{self.title} has no triton-ascend to read Triton kernels. Run `{ADD_COMMAND}`")
        return self.front_end.python

    @cached_property
    def version(self) -> str:
        """Of AscendNPU IR, as its programs report it."""
        program = shutil.which(COMPILE, path=self.tools) or self.tool(OPT)
        found = re.search(r"bishengir\S* (\d+(?:\.\d+)+)", _output_of([program, "--version"]))
        return found[1] if found else "(unknown version)"

    @property
    def title(self) -> str:
        triton = f"triton-ascend {self.front_end.version} with " if self.front_end else ""
        return f"{triton}AscendNPU IR {self.version}"

    def tool(self, name: str) -> Path:
        if found := shutil.which(name, path=self.tools):
            return Path(found)
        raise InputError(f"holds no program {name}", Site(str(self.tools)))


def release_named(name: str) -> Release | None:
    return next((release for release in RELEASES if name in (release.name, *release.aliases)), None)


def data_folder() -> Path:
    """Holds a Python environment for each release that `tiletick compilers add` installed."""
    from platformdirs import user_data_path

    return user_data_path("tiletick") / "compilers"


def found_compilers() -> Iterator[Compiler]:
    """In the order in which `auto` takes them: the one that the user works with, then those added, newest first."""
    here = _in_environment(VENDOR, Path(sys.executable), sys.path)
    if here and here.front_end:
        yield here
    for release in RELEASES:
        if (data_folder() / release.name).is_dir():
            yield _in_folder(release.name, data_folder() / release.name)
    if here and not here.front_end:
        yield replace(here, name=str(here.tools))


def find_compiler(choice: str | Path | None = None) -> Compiler:
    """The one that `--compiler` names. `auto`, `vendor` and None mean the first that is found."""
    name = str(choice or AUTO)
    if name in (AUTO, VENDOR):
        return next(found_compilers(), None) or _refuse_missing("the vendor's compiler", ADD_COMMAND)
    if release := release_named(name):
        if (data_folder() / release.name).is_dir():
            return _in_folder(release.name, data_folder() / release.name)
        same = (each for each in found_compilers() if each.front_end and each.version == release.name)
        return next(same, None) or _refuse_missing(f"the compiler {name}", f"tiletick compilers add {release.name}")
    if Path(name).is_dir():
        return _with_front_end(_in_folder(name, Path(name).absolute()))
    names = [AUTO, OWN, VENDOR, *(release.name for release in RELEASES)]
    raise InputError(
        f"there is no compiler `{name}`{nearest(name, names)}; give one of {', '.join(names)}, "
        f"or the folder of a Python environment or of {COMPILE}"
    )


def _refuse_missing(what: str, command: str) -> Compiler:
    raise InputError(f"{what} is not installed. Run `{command}`, or name your own build with --compiler DIR")


def _in_folder(name: str, folder: Path) -> Compiler:
    """A folder of the programs, the prefix of a build, or a Python environment."""
    if _holds_tools(folder):
        return Compiler(name, folder)
    if python := shutil.which("python", path=folder / "bin"):
        search_path = _output_of([python, "-I", "-c", "import json, sys; print(json.dumps(sys.path))"])
        compiler = _in_environment(name, Path(python), json.loads(search_path or "[]"))
        # A program on the PATH does not make a compiler of an environment that holds no part of one.
        if compiler and (compiler.front_end or compiler.tools.is_relative_to(folder)):
            return compiler
    if _holds_tools(folder / "bin"):
        return Compiler(name, folder / "bin")
    again = f". Run `tiletick compilers remove {name}`, and add it again" if release_named(name) else ""
    raise InputError(f"holds no {COMPILE}, and is not a Python environment that has it{again}", Site(str(folder)))


def _in_environment(name: str, python: Path, search_path: Sequence[str]) -> Compiler | None:
    """triton-ascend 3.2.0 bundles no programs. It then uses those of `ascendnpu-ir`, or CANN's on the PATH."""
    front_end, folders = None, []
    for package, inside in _BUNDLED:
        for installed in metadata.distributions(name=package, path=list(search_path)):
            folders.append(Path(str(installed.locate_file(inside))))
            if package == "triton-ascend" and not front_end:
                front_end = FrontEnd(python, installed.version, folders[-1].parents[1])
    folders += [python.parent, *map(Path, os.get_exec_path())]
    tools = next(filter(_holds_tools, folders), None)
    return Compiler(name, tools.absolute(), front_end) if tools else None


def _holds_tools(folder: Path) -> bool:
    return any(shutil.which(name, path=folder) for name in (COMPILE, OPT))


def _with_front_end(compiler: Compiler) -> Compiler:
    """Lends a user's own build the triton-ascend of the installed release that is closest to it."""
    if compiler.front_end:
        return compiler

    def likeness(other: Compiler) -> list[bool]:
        return [theirs == ours for theirs, ours in zip(other.version.split("."), compiler.version.split("."))]

    lender = max((other for other in found_compilers() if other.front_end), key=likeness, default=None)
    return replace(compiler, front_end=lender.front_end) if lender else compiler


def _output_of(command: Sequence[str | Path]) -> str:
    try:
        return subprocess.run(command, input="", capture_output=True, errors="replace", timeout=60).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"cannot be run: {error}", Site(str(command[0]))) from None
