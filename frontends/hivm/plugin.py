"""Registers the HIVM frontend and its commands. The parser is imported only when a file is loaded."""

from collections.abc import Mapping, Sequence
from typing import Any

from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Command, Frontend, MeasurementTable, Option, Request, Workload, hookimpl


class HivmFrontend:
    name = "hivm"

    def accepts(self, request: Request) -> bool:
        name = request.name.lower()
        if name.endswith((".mlir", ".hivm")):
            return True
        if name.endswith((".py", ".npz", ".gguf", ".csv", ".json")):
            return False
        text = request.head(1 << 20)
        return any(mark in text for mark in ("func.func", "IR Dump", "hivm.hir."))

    def load(self, request: Request) -> Sequence[Workload]:
        from tiletick.frontends.hivm import workloads

        if request.options.get("compiler") not in (None, "auto", "own"):
            from tiletick.frontends.hivm import high_level

            return high_level.load(request)
        try:
            return workloads.load(request)
        except InputError as refusal:
            from tiletick.frontends.hivm import high_level

            return high_level.load_if_high_level(request, refusal)


@hookimpl
def tiletick_frontends() -> list[Frontend]:
    return [HivmFrontend()]


@hookimpl
def tiletick_commands() -> list[Command]:
    commands = [
        ("fix", "insert the synchronisation that a kernel lacks", "fix.command"),
        ("fuzz", "test the vendor compiler's AutoSync on random kernels", "fuzz.command"),
        ("compilers", "list the releases of the vendor's compiler, or install one", "compilers_command"),
    ]
    return [Command.in_module(name, summary, f"{__package__}.{module}") for name, summary, module in commands]


def _compiler_flags(flags: Sequence[str], options: Mapping[str, Any]) -> Sequence[str]:
    if flags and options.get("compiler") in (None, "auto", "own"):
        raise InputError("--compiler-flag needs --compiler vendor, or the name or folder of a release")
    return flags


def _compiler_stamps(choice: str | None) -> list[object]:
    from tiletick.frontends.hivm.releases import AUTO, OWN, find_compiler, found_compilers
    from tiletick.sim.io.cache import stamps

    if choice == OWN:
        return []
    compilers = found_compilers() if choice in (None, AUTO) else [find_compiler(choice)]
    return [list(stamp) for compiler in compilers for stamp in stamps(compiler.tools.glob("bishengir-*"))]


@hookimpl
def tiletick_options() -> list[Option]:
    """The Triton frontend reads them too."""
    choices = "auto (the default: the vendor's if there is one), own, vendor, a release that `tiletick compilers` lists"
    example = "as in --compiler-flag=--block-dim=8"
    return [
        Option("compiler", f"{choices}, or the folder of your own build", "NAME|DIR", stamp=_compiler_stamps),
        Option("compiler_flags", example, "FLAG", gather=list, accept=_compiler_flags, flag="--compiler-flag"),
    ]


@hookimpl
def tiletick_measurements() -> list[MeasurementTable]:
    package = "tiletick.frontends.hivm.measurements"
    return [
        MeasurementTable.in_module("instr_vector*.csv", f"{package}.instructions", "vector"),
        MeasurementTable.in_module("instr_misc*.csv", f"{package}.instructions", "bank_conflict"),
        MeasurementTable.in_module("instr_mmad*.csv", f"{package}.instructions", "mmad"),
        MeasurementTable.in_module("instr_dma*.csv", f"{package}.instructions", "transfer"),
        MeasurementTable.in_module("kernels_micro*.csv", f"{package}.kernels", "micro"),
        MeasurementTable.in_module("kernels_ascendc*.csv", f"{package}.kernels", "ladder"),
    ]
