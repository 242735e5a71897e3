"""Runs the vendor's compiler on IR, and keeps the HIVM that it has made just before its back end would start."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from tiletick.frontends.hivm.complaints import complaints_in, overflow, refusal, remarks
from tiletick.frontends.hivm.releases import COMPILE, OPT, Compiler
from tiletick.frontends.hivm.vendor import Completed, run_tool
from tiletick.sim.engine.launch import Kernel, Launch, Stream
from tiletick.sim.io.cache import cached, stamps
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.program import Block, Region
from tiletick.sim.machine.figures import Figures
from tiletick.sim.timeline.findings import Finding

# The chips that every supported release knows, by their cube cores. All have the same memories.
_CHIPS = {
    24: ("Ascend910B1", "Ascend910B2", "Ascend910B2C", *(f"Ascend910_93{n}" for n in (81, 82, 91, 92))),
    20: ("Ascend910B3", "Ascend910B4", "Ascend910B4-1", "Ascend910_9362", "Ascend910_9372"),
}
_CAPACITIES = {"UB": 192 << 10, "L1": 512 << 10, "L0A": 64 << 10, "L0B": 64 << 10, "L0C": 128 << 10}

_TIMEOUT_SECONDS = 300
_LOCATIONS = ("--mlir-print-debuginfo", "--mlir-print-local-scope")
_DUMPING = ("--mlir-disable-threading", "--mlir-print-ir-before=convert-hivm-to-std", *_LOCATIONS)
_SOLVER, _INJECT = "--hivm-graph-sync-solver", "--hivm-inject-sync"
_NO_SOLVER = "--enable-hivm-graph-sync-solver=false"
_DUMP = re.compile(r"^// -----// IR Dump Before ConvertHIVMToStandard[^\n]*\n(.*?^}[^\n]*)", re.S | re.M)
_IN_CASE = re.compile(r'within split at (.+?):(\d+) offset ("?):(\d+)')


class Chip(NamedTuple):
    """The real chip that the compiler is told of, in place of a target that the user may have changed."""

    name: str
    cube_cores: int
    differences: list[str]
    """The target's figures that the compiler takes from the real chip all the same."""


def chip_for(figures: Figures | None) -> Chip:
    if figures is None or figures.machine != "ascend":
        return Chip(_CHIPS[24][0], 24, [])
    cores = min(_CHIPS, key=lambda count: abs(count - figures["cores.cube"]))
    real = {"cores.cube": cores, "cores.vector": 2 * cores}
    real |= {f"capacity.{space}": size for space, size in _CAPACITIES.items()}
    name = figures.name if figures.name in _CHIPS[cores] else _CHIPS[cores][0]
    return Chip(name, cores, [key for key, value in real.items() if figures[key] != value])


class Hivm(NamedTuple):
    text: str
    """Empty if the kernel does not fit on chip."""
    findings: list[Finding]
    """The overflow, or what the compiler gave up to avoid one."""


def to_hivm(compiler: Compiler, text: str, origin: Site, flags: Sequence[str]) -> Hivm:
    """Of flags with the same name, the last counts. Locations in `text` itself come to name `origin`'s file."""
    chosen = {flag.lstrip("-").partition("=")[0]: flag for flag in flags}
    tool, arguments = compiler.tool(COMPILE), ["-o", "output", *chosen.values(), *_DUMPING]

    def compile() -> tuple[str, list[str]]:
        done = _run(tool, text, origin, arguments)
        complaints = complaints_in(f"{done.log}\n{done.output}")
        # The back end comes with CANN, so the exit status is rarely 0: a dump is the sign of success.
        if dumps := _DUMP.findall(done.log):
            return dumps[-1] + "\n", complaints
        if not overflow(complaints, compiler.title, origin):
            raise refusal(COMPILE, complaints, done.cause, origin)
        return "", complaints

    hivm, complaints = cached([stamps([tool]), text, origin.file, arguments], compile)
    failure = None if hivm else overflow(complaints, compiler.title, origin)
    return Hivm(hivm, [failure] if failure else remarks(complaints, origin))


def synchronised(compiler: Compiler, text: str, origin: Site, flags: Sequence[str]) -> Hivm:
    """For HIVM whose memory is planned already. The whole pipeline crashes on that, so only the later passes run."""
    if flag := re.search(r'^[ \t]*"?hivm.hir.set_flag', text, re.M):
        site = origin._replace(line=text.count("\n", 0, flag.start()) + 1)
        raise InputError("this HIVM has its addresses and its sync already; leave out --compiler", site)
    flags = [_INJECT if flag == _NO_SOLVER else flag for flag in flags]
    chosen = any(re.match(r"--?hivm-(graph-sync-solver|inject-sync)", flag) for flag in flags)
    passes = [*flags, *([] if chosen else [_SOLVER]), "--hivm-enable-multi-buffer"]
    done = _run(compiler.tool(OPT), text, origin, [*passes, "--split-input-file", *_LOCATIONS])
    if done.status != 0:
        raise refusal(OPT, complaints_in(done.log), done.cause, origin)
    return Hivm(done.output, [])


def _run(tool: Path, text: str, origin: Site, arguments: Sequence[str]) -> Completed:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input.mlir").resolve()
        source.write_text(text, encoding="utf-8")
        done = run_tool(tool, [str(source), *arguments], timeout=_TIMEOUT_SECONDS, folder=folder)
    name = origin.file.replace("\\", "/").replace('"', "'")

    def relocated(printed: str) -> str:
        in_file = _IN_CASE.sub(lambda at: f"{at[1]}{at[3]}:{int(at[2]) + int(at[4]) - 1}", printed)
        return in_file.replace(str(source), name)

    return done._replace(output=relocated(done.output), log=relocated(done.log))


def point_at_sources(kernel: Kernel, sources: Mapping[str, str], fallback: Site) -> None:
    """Moves each op to the line that it came from. Its place in the HIVM becomes its origin, and keeps it distinct."""
    for op in {op: None for stream in kernel.streams for op in stream.body.walk()}:
        if op.site.file not in sources:
            file, line, _ = ["", "", "", *op.site.origin.rsplit(":", 2)][-3:]
            place = Site(file, int(line)) if file in sources and line.isdecimal() else fallback
            op.site = place._replace(origin=str(op.site))
    kernel.sources = {**sources, **kernel.sources}


def overflowed(name: str, hivm: Hivm, sources: Mapping[str, str]) -> Launch:
    """Stands for a kernel that does not fit. It has no instructions, and carries the compiler's finding."""
    kernel = Kernel(name, [Stream("vector", Region([Block()]))], sources, hivm.findings)
    return Launch(kernel, 1, [], [], fits=False)
