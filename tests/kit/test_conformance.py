"""Our frontends pass the suite, and the suite fails frontends that deserve it."""

from itertools import count

import pytest
from kit.pages import INPUTS, ROOT

from tiletick import kit
from tiletick.testing import Example, FrontendConformance, Malformed

HIVM = ROOT / "examples/hivm"


class TestHivm(FrontendConformance):
    frontend, targets = "hivm", ("Ascend910B1",)
    examples = (Example(HIVM / "axpy.mlir", HIVM / "axpy.json", lambda a: {"5": a["3"] * a["6"] + a["4"]}),)
    malformed = (Malformed("func.func @k() {\n  hivm.hir.nothing\n  return\n}", 2),)


class TestTriton(FrontendConformance):
    frontend = "triton"
    examples = (Example(INPUTS / "add.py", INPUTS / "add.json", lambda a: {"out": a["x"] + a["y"]}),)
    malformed = (Malformed("import triton\ndef (", 2),)


class TestGgml(FrontendConformance):
    frontend, targets = "ggml", ("Ascend910B1",)
    examples = (Example(INPUTS / "layers.jsonl"),)
    malformed = (Malformed('{"format": "ggml-graph-1", "n_nodes": 1}\n{"id": oops}\n', 2),)


class TestMsprof(FrontendConformance):
    frontend, targets = "msprof", ("Ascend910B1",)
    examples = (Example(INPUTS / "op_summary.csv"),)
    malformed = (Malformed("OP Type,Input Shapes,Input Data Types\nAdd,1,2,3,FLOAT\n", 2),)


class TestNocTrace(FrontendConformance):
    frontend, targets = "noc-trace", ("wormhole",)
    examples = (Example(INPUTS / "reads.json"),)
    malformed = (Malformed('[\n{"proc": "BRISC", "sx": 1, "sy": 1, "timestamp": oops}\n]', 2),)


class Scale:
    """Multiplies by the number in the file, with one fault of the caller's choosing."""

    name = "scale"

    def __init__(self, fault):
        self.fault, self.calls = fault, count()

    @kit.hookimpl
    def tiletick_frontends(self):
        return [self]

    def accepts(self, request):
        return self.fault == "greedy" or (self.fault != "shy" and request.name.endswith(".scale"))

    def load(self, request):
        b = kit.TileBuilder("scale")
        b.site = kit.Site(request.name, 9 if self.fault == "lost" else 1)
        try:
            factor = float(request.data if self.fault == "bytes" else request.text)
        except ValueError:
            if self.fault == "brittle":
                raise
            raise b.error("expected a number") from None
        factor += {"wrong": 1, "moody": next(self.calls)}.get(self.fault, 0)
        x, at = b.pointer("x", kit.F32), b.arange(128 if self.fault == "overrun" else 64)
        b.store(x, at, b.load(x, at) * factor)
        return [kit.workload(b.finish(), request)]


@pytest.mark.parametrize(
    ("fault", "test"),
    [
        ("shy", "test_is_chosen_for_its_own_input"),
        ("greedy", "test_leaves_other_input_alone"),
        ("wrong", "test_runs_without_an_error"),
        ("overrun", "test_runs_without_an_error"),
        ("lost", "test_every_instruction_has_a_source_line"),
        ("lost", "test_refuses_malformed_input_at_its_line"),
        ("moody", "test_repeats_exactly"),
        ("bytes", "test_reads_windows_text"),
        ("brittle", "test_survives_damaged_input"),
    ],
)
def test_the_suite_finds_a_fault(fault, test, tmp_path):
    (path := tmp_path / "two.scale").write_text("2\n")
    (scratch := tmp_path / "scratch").mkdir()
    example = Example(path, {"args": {"x": {"dtype": "float32", "shape": [64]}}}, lambda given: {"x": 2 * given["x"]})

    def attempt(fault):
        suite = FrontendConformance()
        suite.frontend, suite.examples, suite.malformed = "scale", [example], [Malformed("two", 1)]
        suite.plugins, method = [Scale(fault)], getattr(suite, test)
        fixtures = {"example": example, "target": "Ascend910B1", "tmp_path": scratch}
        method(*map(fixtures.get, method.__code__.co_varnames[1 : method.__code__.co_argcount]))

    attempt(None)
    with pytest.raises((AssertionError, kit.InputError)):
        attempt(fault)
