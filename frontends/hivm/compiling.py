"""Compiles linalg, HFusion or unsynchronised HIVM with the vendor's compiler, and loads the HIVM that it makes."""

import re
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from math import prod
from pathlib import Path
from typing import NamedTuple

from tiletick.frontends.hivm import workloads
from tiletick.frontends.hivm.vendor import COMPILE, OPT, Completed, find_tool, run_tool
from tiletick.sim.dtypes import Array
from tiletick.sim.findings import Finding, Label
from tiletick.sim.launch_file import LaunchFile
from tiletick.sim.program import Kernel
from tiletick.sim.protocols import Request, Runner, Workload
from tiletick.sim.source import InputError, Site, decode
from tiletick.sim.steering import Steering

TRITON_FLAGS = ("--enable-hfusion-compile=true", "--enable-triton-kernel-compile=true")

_DEFAULT_CHIP = "Ascend910B1"
_TIMEOUT_SECONDS = 300
_LOCATIONS = ("--mlir-print-debuginfo", "--mlir-print-local-scope")
_DUMPING = ("--mlir-disable-threading", "--mlir-print-ir-before=convert-hivm-to-std", *_LOCATIONS)
_SOLVER, _INJECT = "--hivm-graph-sync-solver", "--hivm-inject-sync"
_NO_SOLVER = "--enable-hivm-graph-sync-solver=false"
_DUMP = re.compile(r"^// -----// IR Dump Before ConvertHIVMToStandard[^\n]*\n(.*?^}[^\n]*)", re.S | re.M)
_PLACE = re.compile(r'(?:"([^"\n]+)"|^([^\s:]+)):(\d+):\d+')
_IN_CASE = re.compile(r'within split at (.+?):(\d+) offset ("?):(\d+)')
_RETRY = re.compile(r"^\[NOTE\].*", re.M)


class Hivm(NamedTuple):
    text: str
    notes: list[str]
    """What the compiler said that it gave up, such as multi-buffering."""


def to_hivm(text: str, origin: Site, chip: str | None, flags: Sequence[str]) -> Hivm:
    """Of flags with the same name, the last counts. Locations in `text` itself come to name `origin`'s file."""
    chip = chip if chip and re.fullmatch(r"Ascend910[\w-]+", chip) else _DEFAULT_CHIP
    chosen = {flag.lstrip("-").partition("=")[0]: flag for flag in (f"--target={chip}", *flags)}
    done = _run(COMPILE, text, origin, ["-o", "output", *chosen.values(), *_DUMPING])
    # The back end is not in the wheel, so the exit status is never 0: a dump is the sign of success.
    if dumps := _DUMP.findall(done.log):
        return Hivm(dumps[-1] + "\n", list(dict.fromkeys(_RETRY.findall(done.log + done.output))))
    raise _failure(COMPILE, done, origin)


def synchronised(text: str, origin: Site, flags: Sequence[str]) -> Hivm:
    """For HIVM whose memory is planned already. The whole pipeline crashes on that, so only the later passes run."""
    if flag := re.search(r'^[ \t]*"?hivm.hir.set_flag', text, re.M):
        site = origin._replace(line=text.count("\n", 0, flag.start()) + 1)
        raise InputError("this HIVM has its addresses and its sync already; leave out --compiler vendor", site)
    flags = [_INJECT if flag == _NO_SOLVER else flag for flag in flags]
    chosen = any(re.match(r"--?hivm-(graph-sync-solver|inject-sync)", flag) for flag in flags)
    passes = [*flags, *([] if chosen else [_SOLVER]), "--hivm-enable-multi-buffer"]
    done = _run(OPT, text, origin, [*passes, "--split-input-file", *_LOCATIONS])
    if done.status != 0:
        raise _failure(OPT, done, origin)
    return Hivm(done.output, [])


def _run(tool: str, text: str, origin: Site, arguments: Sequence[str]) -> Completed:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "input.mlir").resolve()
        source.write_text(text, encoding="utf-8")
        done = run_tool(find_tool(tool), [str(source), *arguments], timeout=_TIMEOUT_SECONDS, folder=folder)
    name = origin.file.replace("\\", "/").replace('"', "'")

    def relocated(printed: str) -> str:
        in_file = _IN_CASE.sub(lambda at: f"{at[1]}{at[3]}:{int(at[2]) + int(at[4]) - 1}", printed)
        return in_file.replace(str(source), name)

    return done._replace(output=relocated(done.output), log=relocated(done.log))


def _failure(tool: str, done: Completed, origin: Site) -> InputError:
    complaints = [line for line in done.log.split("\n") if "error:" in line or "Unknown command" in line]
    complaint = min(complaints, key=lambda line: "Failed to run" in line, default="")
    places = [Site(quoted or bare, int(line)) for quoted, bare, line in _PLACE.findall(complaint)]
    cause = complaint.split("error:", 1)[-1].strip()[:500] or done.cause
    return InputError(f"{tool} failed: {cause}", next((p for p in places if p.file == origin.file), origin))


def point_at_sources(kernel: Kernel, sources: Mapping[str, str], fallback: Site) -> None:
    """Moves each op to the line that it came from. Its place in the HIVM becomes its origin, and keeps it distinct."""
    for op in {op: None for stream in kernel.streams for op in stream.body.walk()}:
        if op.site.file not in sources:
            file, line, _ = ["", "", "", *op.site.origin.rsplit(":", 2)][-3:]
            place = Site(file, int(line)) if file in sources and line.isdecimal() else fallback
            op.site = place._replace(origin=str(op.site))
    kernel.sources = {**sources, **kernel.sources}


class Compiled(NamedTuple):
    """A workload of the compiler's output, which is saved with the result."""

    label: str
    target: str | None
    steering: Sequence[Steering]
    inner: Workload
    name: str
    hivm: Hivm

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        runner.keep(self.name, self.hivm.text)
        return self.inner.run(runner, scalars)


def load(request: Request) -> list[Workload]:
    text, launch = decode(request.data), request.launch
    flags = [*_flags_for(text, launch), *(request.options.get("compiler_flags") or ())]
    if "hivm.hir.pointer_cast" in text:
        hivm = synchronised(text, Site(request.name), flags)
    else:
        hivm = to_hivm(text, Site(request.name), request.options.get("chip"), flags)
    # A fused kernel is tiled for a number of blocks that the compiler has the last word on.
    if blocks := re.findall(r"hacc.block_dim = (\d+)", hivm.text) or re.findall(r"block-dim=(\d+)", " ".join(flags)):
        launch = replace(launch or LaunchFile(request.name), grid=(max(int(blocks[-1]), 1), 1, 1))
    name = f"{Path(request.name).stem.strip('<>')}.hivm.mlir"
    loaded = workloads.load(Request(name, hivm.text.encode(), launch, {"entry": request.options.get("entry")}))
    for workload in loaded:
        if isinstance(workload, workloads.KernelWorkload):
            point_at_sources(workload.translation.kernel, {request.name: text}, Site(request.name))
            add_notes(workload.translation.kernel, hivm, Site(request.name))
    return [Compiled(each.label, each.target, each.steering, each, name, hivm) for each in loaded]


def _flags_for(text: str, launch: LaunchFile | None) -> list[str]:
    if "global_kernel" in text and "hivm.hir.pointer_cast" not in text:
        return [*TRITON_FLAGS, "--enable-auto-multi-buffer=true"]
    if "hivm.hir." in text:
        return []
    return [TRITON_FLAGS[0], *([f"--block-dim={prod(launch.grid)}"] if launch else [])]


def add_notes(kernel: Kernel, hivm: Hivm, site: Site) -> None:
    said = [Finding("compiler", "note", note.removeprefix("[NOTE]").strip(), [Label(site)]) for note in hivm.notes]
    kernel.notes = [*kernel.notes, *said]
