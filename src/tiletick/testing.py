"""The conformance suite for frontends. Subclass `FrontendConformance` in a test module, and pytest runs it."""

import codecs
import json
import random
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import pytest

from tiletick import api
from tiletick.driver.result import Result
from tiletick.plugins import Plugins
from tiletick.plugins.registry import PluginError
from tiletick.sim.dtypes import Array
from tiletick.sim.io.launch_file import BufferSpec, parse_launch, read_launch_file
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Request

__all__ = ["Example", "FrontendConformance", "Malformed"]

_DAMAGES = 12
_FOREIGN = {
    "kernel.mlir": ("hivm", b"func.func @kernel() {\n  hivm.hir.pipe_barrier[<PIPE_ALL>]\n  return\n}\n"),
    "script.py": ("triton", b"import triton\n"),
    "model.gguf": ("ggml", b"GGUF\x03\x00\x00\x00"),
    "op_summary.csv": ("msprof", b"Op Name,OP Type,Input Shapes,Input Data Types\n"),
    "notes.txt": ("", b"Nothing to simulate.\n"),
    "photo.png": ("", b"\x89PNG\r\n\x1a\n" + bytes(range(256))),
    "<stdin>": ("", b""),
}
"""Files, and which of our frontends each belongs to."""


class Example(NamedTuple):
    """An input that runs without an error."""

    path: str | Path
    launch: str | Path | Mapping[str, Any] | None = None
    reference: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None
    """From the launch file's arguments, by key, to what the outputs should hold."""
    tolerance: float = 1e-3
    """Both relative and absolute."""


class Malformed(NamedTuple):
    """An input that must be refused, at this line."""

    text: str
    line: int


class FrontendConformance:
    frontend: ClassVar[str]
    examples: ClassVar[Sequence[Example]]
    malformed: ClassVar[Sequence[Malformed]] = ()
    targets: ClassVar[Sequence[str]] = ("Ascend910B1", "ivcore11", "wormhole")
    plugins: ClassVar[Sequence[object]] = ()
    """Plugins to pass to the API, for a frontend that is not installed."""

    def pytest_generate_tests(self, metafunc: pytest.Metafunc) -> None:
        if not (self.examples and self.targets):
            raise ValueError(f"{type(self).__name__} needs at least one example and one target")
        if "example" in metafunc.fixturenames:
            metafunc.parametrize("example", self.examples, ids=[Path(each.path).name for each in self.examples])
        if "target" in metafunc.fixturenames:
            metafunc.parametrize("target", self.targets)

    def test_is_registered(self) -> None:
        plugins = self._plugins()
        failures = [f"{plugin.name} failed in {failure}" for plugin in plugins.all for failure in plugin.failures]
        assert self.frontend in plugins.frontends, f"no frontend {self.frontend}: is its package installed? {failures}"
        own = plugins.frontends[self.frontend].plugin
        assert not own.failures, f"{own.name} failed in {own.failures}"

    def test_is_chosen_for_its_own_input(self, example: Example) -> None:
        chosen = self._plugins().frontend(Request(str(example.path), Path(example.path).read_bytes())).name
        assert chosen == self.frontend, f"{example.path} goes to the frontend {chosen}"

    def test_leaves_other_input_alone(self) -> None:
        frontend = self._plugins().frontends[self.frontend].item
        for name, (owner, data) in _FOREIGN.items():
            assert owner == self.frontend or not frontend.accepts(Request(name, data)), f"it claims {name}: {data!r}"

    def test_runs_without_an_error(self, example: Example, target: str) -> None:
        result = self._run(example, target)
        assert result.ok, "\n".join(f"lines {f.lines}: {f.message}" for f in result.findings if f.severity == "error")
        assert result.time_us > 0, "it takes no time"
        assert result.instructions > 0, "it runs no instruction"
        json.dumps(result.to_json(), allow_nan=False)
        expected = example.reference(_arguments(example)) if example.reference else None
        if expected is None and target != self.targets[0] and result.outputs:
            expected = self._run(example, self.targets[0]).outputs
        _assert_close(result.outputs, expected or {}, example.tolerance)

    def test_every_instruction_has_a_source_line(self, example: Example) -> None:
        for timeline in dict.fromkeys(self._run(example).timelines):
            lengths = {file: text.count("\n") + 1 for file, text in timeline.sources.items() if text}
            for name, site in {(form.name, form.site) for form in timeline.forms}:
                assert 1 <= site.line <= lengths.get(site.file, 0), f"`{name}` is at {site}, which is no line of source"

    def test_repeats_exactly(self, example: Example) -> None:
        assert _summary(self._run(example)) == _summary(self._run(example)), "two runs differ"

    def test_saved_timeline_checks_the_same(self, tmp_path: Path) -> None:
        result = self._run(self.examples[0])
        result.save(tmp_path)
        again = api.check(tmp_path / "timeline.npz", plugins=self.plugins)
        assert _faults(again) == _faults(result), f"saved: {_faults(again)}; run: {_faults(result)}"
        assert again.instructions == result.instructions, "instructions were lost"

    def test_reads_windows_text(self, example: Example, tmp_path: Path) -> None:
        data = Path(example.path).read_bytes()
        if b"\0" not in data and data == data.decode(errors="replace").encode():
            data = codecs.BOM_UTF8 + data.removeprefix(codecs.BOM_UTF8).replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        saved = self._run(_copy(example, data, tmp_path))
        assert _summary(saved) == _summary(self._run(example)), "a byte order mark or CRLF changes the result"

    def test_survives_damaged_input(self, example: Example, tmp_path: Path) -> None:
        """It may run or be refused, but must not crash."""
        for data in _damaged(Path(example.path).read_bytes()):
            self._refusal(_copy(example, data, tmp_path))

    def test_refuses_malformed_input_at_its_line(self, tmp_path: Path) -> None:
        for text, line in self.malformed:
            copy = _copy(Example(self.examples[0].path), text.encode(), tmp_path)
            error = self._refusal(copy)
            assert error is not None, f"{text!r} is not refused"
            assert error.site is not None
            assert error.site[:2] == (str(copy.path), line), f"{text!r} should be refused at line {line}: {error}"

    def _plugins(self) -> Plugins:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # another plugin's failure is none of this one's business
            return Plugins(self.plugins)

    def _run(self, example: Example, target: str | None = None) -> Result:
        path, launch, target = example.path, example.launch, target or self.targets[0]
        return api.simulate(path, launch=launch, target=target, frontend=self.frontend, plugins=self.plugins)

    def _refusal(self, example: Example) -> InputError | None:
        try:
            self._run(example)
        except PluginError as error:
            raise AssertionError(f"{error}, on {example.path}; raise InputError for input that is wrong") from error
        except InputError as error:
            if error.site is None:
                raise AssertionError(f"the refusal names no file: {error}") from error
            return error
        return None


def _arguments(example: Example) -> dict[str, Any]:
    if example.launch is None:
        return {}
    launch = parse_launch(example.launch) if isinstance(example.launch, Mapping) else read_launch_file(example.launch)
    return {
        key: given.contents() if isinstance(given, BufferSpec) else given for key, given in launch.arguments.items()
    }


def _assert_close(outputs: Mapping[str, Array], expected: Mapping[str, Any], tolerance: float) -> None:
    for key, values in expected.items():
        assert key in outputs, f"there is no output {key}; there are: {', '.join(outputs) or 'none'}"
        got, wanted = (np.asarray(array).astype(np.float64) for array in (outputs[key], values))
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance, err_msg=f"in the output {key}")


def _faults(result: Result) -> list[tuple[str, list[int]]]:
    return sorted((finding.kind, finding.lines) for finding in result.findings if finding.severity != "note")


def _summary(result: Result) -> object:
    lines = [[form.site.line for form in timeline.forms] for timeline in result.timelines]
    outputs = {key: array.tobytes() for key, array in result.outputs.items()}
    return result.cycles, result.time_us, result.instructions, _faults(result), lines, outputs


def _copy(example: Example, data: bytes, folder: Path) -> Example:
    path = folder / Path(example.path).name
    path.write_bytes(data)
    return example._replace(path=path)


def _damaged(data: bytes) -> Iterator[bytes]:
    """Cut short, with a line lost or doubled, or with a stray byte."""
    generator, lines = random.Random(0), data.splitlines(keepends=True)
    yield from (b"", generator.randbytes(200))
    for _ in range(_DAMAGES // 4):
        at, line = generator.randrange(len(data)), generator.randrange(len(lines))
        yield data[:at]
        yield data[:at] + generator.choice([b"\xff", b"\0", b"?", b"("]) + data[at + 1 :]
        yield b"".join(lines[:line] + lines[line + 1 :])
        yield b"".join(lines[: line + 1] + lines[line:])
