"""Files that the vendor's compiler must lower before they can run: Torch-MLIR, linalg, HFusion and early HIVM."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path

from tiletick.frontends.hivm import workloads
from tiletick.frontends.hivm.compiling import Hivm, chip_for, overflowed, point_at_sources, synchronised, to_hivm
from tiletick.frontends.hivm.releases import ADD_COMMAND, AUTO, Compiler, find_compiler, found_compilers
from tiletick.sim.dtypes import Array
from tiletick.sim.engine.launch import Launch
from tiletick.sim.io.launch_file import LaunchFile
from tiletick.sim.io.source import InputError, Site
from tiletick.sim.ir.control_arguments import ControlArgument, OpenInputs
from tiletick.sim.protocols import Request, Runner, Scalars, Workload
from tiletick.sim.timeline.compilation import Compilation
from tiletick.sim.timeline.findings import Finding, Label

_FUSION = "--enable-hfusion-compile=true"
_NO_EXCHANGE = "--disable-auto-cv-work-space-manage=true"
_ENTRY = "hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>"
# Its signature, its attributes, and the end of the line that opens its body.
_FUNCTION_HEAD = re.compile(r"^([ \t]*func\.func @(?s:.*?))(?: attributes \{(.*)\})? \{([ \t]*(?://.*)?)$", re.M)
# Each is looked for outside comments.
_TORCH = re.compile(r"^[^/\n]*!torch\.", re.M)
_ON_TENSORS = re.compile(r"^[^/\n]*\btensor<", re.M)


class Compiled(Workload):
    """A workload of the compiler's output, which is saved with the result."""

    def __init__(self, inner: Workload, name: str, hivm: Hivm) -> None:
        self.label, self.target = inner.label, inner.target
        self._inner, self._name, self._hivm = inner, name, hivm

    @property
    def control_arguments(self) -> Sequence[ControlArgument]:
        return self._inner.control_arguments

    @property
    def open_inputs(self) -> Sequence[OpenInputs]:
        """The compiler may tile a kernel for its grid, so that stays as it is."""
        return [each._replace(grid=None) for each in self._inner.open_inputs]

    def witness(self, launch: LaunchFile, scalars: Scalars) -> LaunchFile:
        return self._inner.witness(launch, scalars)

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        runner.keep(self._name, self._hivm.text)
        return self._inner.run(runner, scalars)


@dataclass
class Overflowed(Workload):
    """A kernel that the compiler could not fit on chip."""

    label: str
    launch: Launch

    def run(self, runner: Runner, scalars: Mapping[str, int]) -> Mapping[str, Callable[[], Array]]:
        runner.launch(self.launch)
        return {}


def load_if_high_level(request: Request, refusal: InputError) -> list[Workload]:
    """For a file that was refused as HIVM. Compiles it if that is what it lacks, and `auto` finds a compiler."""
    text = request.text
    torch = _TORCH.search(text)
    if "IR Dump" in text or not (torch or _ON_TENSORS.search(text)):
        raise refusal
    if (request.options.get("compiler") or AUTO) == AUTO and (compiler := next(found_compilers(), None)):
        return _load(request, compiler)
    if not torch:
        raise refusal
    cause = f"this is Torch-MLIR, which only the vendor's compiler can lower. `{ADD_COMMAND}` installs it"
    raise InputError(f"{cause}, and it is then used by default", Site(request.name, _line_of(torch)))


def load(request: Request) -> list[Workload]:
    return _load(request, find_compiler(request.options["compiler"]))


def _load(request: Request, compiler: Compiler) -> list[Workload]:
    text, launch, options = request.text, request.launch, request.options
    function = re.search(r"^[^/\n]*func\.func[^@\n]*@([\w$.]+)", text, re.M)
    origin, sources = Site(request.name, _line_of(function) if function else 0), {request.name: text}
    flags = [*_flags_for(text, launch), *(options.get("compiler_flags") or ())]
    if "hivm.hir.pointer_cast" in text:
        hivm = synchronised(compiler, text, origin, flags)
    else:
        hivm = _lowered(compiler, _with_entry(text), origin, [f"--target={chip_for(options.get('chip')).name}", *flags])
    compilation = Compilation(compiler.name, f"AscendNPU IR {compiler.version}")
    if not hivm.text:
        label = function[1] if function else request.name
        stand_in = overflowed(label, hivm, sources)
        stand_in.kernel.compiler = compilation
        return [Overflowed(label, stand_in)]
    # A fused kernel is tiled for a number of blocks that the compiler has the last word on.
    if blocks := re.findall(r"hacc.block_dim = (\d+)", hivm.text) or re.findall(r"block-dim=(\d+)", " ".join(flags)):
        launch = replace(launch or LaunchFile(request.name), grid=(max(int(blocks[-1]), 1), 1, 1))
    name = f"{Path(request.name).stem.strip('<>')}.hivm.mlir"
    loaded = workloads.load(Request(name, hivm.text.encode(), launch, {"entry": options.get("entry")}))
    for workload in loaded:
        if isinstance(workload, workloads.KernelWorkload):
            kernel = workload.translation.kernel
            point_at_sources(kernel, sources, origin)
            kernel.notes, kernel.compiler = [*kernel.notes, *hivm.findings], compilation
    return [Compiled(each, name, hivm) for each in loaded]


def _with_entry(text: str) -> str:
    """Exporters do not mark the kernel, as the compiler needs. If none is marked, it is the first public function."""
    if "hacc." in text or "global_kernel" in text or "hivm.hir." in text:
        return text
    return _FUNCTION_HEAD.sub(
        lambda head: f"{head[1]} attributes {{{_ENTRY}{f', {head[2]}' if head[2] else ''}}} {{{head[3]}", text, count=1
    )


def _lowered(compiler: Compiler, text: str, origin: Site, flags: Sequence[str]) -> Hivm:
    """Release 2.1.0 follows the store of a tiled kernel with a load into global memory, which its own verifier refuses.

    The pass that does it moves data between cube and vector cores, so a kernel with no product can do without it.
    """
    hivm = to_hivm(compiler, text, origin, flags)
    # MLIR prints in generic form, unasked, only what it cannot verify.
    if '"builtin.module"' not in hivm.text or "mmadL1" in hivm.text or "--mlir-print-op-generic" in flags:
        return hivm
    hivm = to_hivm(compiler, text, origin, [_NO_EXCHANGE, *flags])
    message = f"AscendNPU IR {compiler.version} makes invalid HIVM of this kernel unless it is given {_NO_EXCHANGE}"
    note = Finding("compiler", "note", f"{message}, as it was here", [Label(origin)])
    return hivm._replace(findings=[*hivm.findings, note])


def _flags_for(text: str, launch: LaunchFile | None) -> list[str]:
    if "global_kernel" in text and "hivm.hir.pointer_cast" not in text:
        return [_FUSION, "--enable-triton-kernel-compile=true", "--enable-auto-multi-buffer=true"]
    if "hivm.hir." in text:
        return []
    flags = [_FUSION]
    if launch and (launch.has_grid or not launch.uses_defaults):
        flags.append(f"--block-dim={prod(launch.grid)}")
    return [*flags, "--enable-torch-compile=true"] if _TORCH.search(text) else flags


def _line_of(match: re.Match[str]) -> int:
    return match.string.count("\n", 0, match.start()) + 1
