"""An input that has been read and is ready to run, once or many times."""

import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from tiletick.driver.baseline import Baseline
from tiletick.driver.simulation import Simulation, Watch
from tiletick.plugins import DEFAULT_TARGET, Plugins
from tiletick.sim.engine.settings import Settings
from tiletick.sim.io import limits
from tiletick.sim.io.launch_file import parse_launch, read_launch_file
from tiletick.sim.io.source import InputError, Site, read_bytes, read_stream
from tiletick.sim.protocols import Request, Target, Workload

if TYPE_CHECKING:
    from tiletick.tools.mapping.following import Chooser

_MODEL_OPTIONS = ("weights", "prefill", "prompt", "generate", "llama_cpp", "backend", "compare_rewrites")
_FRONTEND_OPTIONS = ("entry", "dump", "compiler", "compiler_flags", *_MODEL_OPTIONS)
_GGUF = b"GGUF"
_BUNDLED = re.compile(r"[a-z]{2,}:[\w.-]*")
"""An input that a frontend brings along, such as ggml:llama3-8b."""


class Options(TypedDict, total=False):
    """The keyword arguments that `simulate` and `check` share."""

    text: str
    target: str | Path | None
    figures: Mapping[str, float]
    launch: str | Path | Mapping[str, Any] | None
    mapping: "str | Path | Mapping[str, Any] | Chooser | None"
    frontend: str | None
    entry: str | None
    dump: str | int | None
    script_arguments: Sequence[str]
    compiler: str | Path | None
    compiler_flags: Sequence[str]
    weights: str | Path | None
    prefill: str | Path | None
    prompt: int | None
    generate: int | None
    llama_cpp: str | Path | None
    backend: Mapping[str, str | float | bool]
    compare_rewrites: bool
    ignore: Iterable[str]
    baseline: str | Path | Baseline | None
    notes: bool
    measure_sync: bool
    max_file_size: int
    max_nesting: int
    max_operations: int
    max_buffer_size: int
    max_blocks: int
    max_instructions: int
    plugins: Iterable[object]
    progress: Callable[[int, int, int], None] | None


class Job:
    def __init__(self, path: str | Path | None, options: Options, *, all_dumps: bool = False) -> None:
        """`path` may be "-" for standard input. With the option `text`, it only names the input."""
        if unknown := options.keys() - Options.__annotations__.keys():
            raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
        if options.get("compiler_flags") and options.get("compiler") in (None, "auto", "own"):
            raise InputError("--compiler-flag needs --compiler vendor, or the name or folder of a release")
        self.options = options
        self.files: dict[str, str] = {}
        """What frontends asked to have saved with the result."""
        self.plugins = Plugins(options.get("plugins", ()))
        self._targets: dict[str | Path, Target] = {}
        launch, target = options.get("launch"), options.get("target")
        with limits.in_force(options):
            self._chooser = _chooser(options.get("mapping"))
            chip = self._target_named(target).figures if target else None
            self.request = Request(
                *_read(path, options.get("text")),
                parse_launch(launch) if isinstance(launch, Mapping) else read_launch_file(launch) if launch else None,
                {**{key: options.get(key) for key in _FRONTEND_OPTIONS}, "all_dumps": all_dumps, "chip": chip},
                options.get("script_arguments", ()),
            )

    @property
    def is_recording(self) -> bool:
        """Whether the input is a saved timeline. That is a zip file, as a plugin's own format may be."""
        return self.request.data.startswith(b"PK") and not self.plugins.claims(
            self.request, self.options.get("frontend")
        )

    def workloads(self) -> Sequence[Workload]:
        with limits.in_force(self.options):
            return self.plugins.workloads(self.request, self.options.get("frontend"))

    def target(self, workload: Workload) -> Target:
        return self._target_named(self.options.get("target") or workload.target or DEFAULT_TARGET)

    def _target_named(self, name: str | Path) -> Target:
        if name not in self._targets:
            with limits.in_force(self.options):
                self._targets[name] = self.plugins.target(name, self.options.get("figures"))
            if self._chooser:
                self._chooser.steer(self._targets[name])
        return self._targets[name]

    def run(
        self,
        workload: Workload,
        scalars: Mapping[str, int],
        *,
        values: bool | None = True,
        exact: bool = True,
        without: frozenset[Site] = frozenset(),
        watch: Watch | None = None,
    ) -> Simulation:
        """With `values` None, they are computed only for small launches and those whose results are read."""
        with limits.in_force(self.options):
            settings = Settings(
                values=bool(values),
                exact=exact,
                without=without,
                custom_op=self.plugins.custom_op,
                progress=self.options.get("progress"),
            )
            simulation = Simulation(
                self.target(workload), settings, self.plugins, values_optional=values is None, watch=watch
            )
            try:
                simulation.outputs = workload.run(simulation, scalars)
            except InputError as error:
                raise error.at(Site(self.request.name)) from None
        if self._chooser:
            self._chooser.finish()
        self.files.update(simulation.files)
        return simulation


def _chooser(mapping: "str | Path | Mapping[str, Any] | Chooser | None") -> "Chooser | None":
    if not isinstance(mapping, str | Path | Mapping):
        return mapping
    from tiletick.tools.mapping.following import Follower

    return Follower(mapping)


def _read(path: str | Path | None, text: str | None) -> tuple[str, bytes]:
    if text is not None:
        return str(path or "<text>"), text.encode(errors="replace")
    if path is None:
        raise TypeError("give a path, or the input itself as `text`")
    if _BUNDLED.fullmatch(str(path)) and not Path(path).exists():
        return str(path), b""
    if path != "-":
        return str(path), _GGUF if _is_model(path) else read_bytes(path)
    if sys.stdin is None:
        raise InputError("standard input is closed; give a file")
    return "<stdin>", read_stream(sys.stdin.buffer, "<stdin>")


def _is_model(path: str | Path) -> bool:
    """A GGUF file is gigabytes of weights, so its frontend is handed only the first bytes."""
    try:
        if not Path(path).is_file():  # a pipe can be read only once
            return False
        with open(path, "rb") as file:
            return file.read(len(_GGUF)) == _GGUF
    except OSError:
        return False
