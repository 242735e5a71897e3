"""Repairs of the reference kernels, and the vendor's parser on what we write."""

import random
import re
import runpy
import statistics
from pathlib import Path

import pytest
from hivm.support import matches_expectation

import tiletick
from tiletick.cli.host import Host
from tiletick.frontends.hivm.fix.repair import fix
from tiletick.frontends.hivm.fuzz.generate import generate
from tiletick.frontends.hivm.fuzz.kernels import SCALARS, arguments, render
from tiletick.frontends.hivm.vendor import find_tool, run_tool

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def benchmark():
    return runpy.run_path(str(ROOT / "benchmarks" / "repair.py"))


@pytest.mark.shared
@pytest.mark.parametrize(("verdict", "every"), [("race", 3), ("sync", 6)])
def test_mutants_are_repaired_at_little_cost(shared, benchmark, verdict, every):
    mutants = list(benchmark["mutants"](shared / "hivm", verdict))[::every]
    outcomes = {name: benchmark["measure"](path, text, vendor=False) for name, _, path, text in mutants}
    others = {name: outcomes.pop(name) for name in list(outcomes) if isinstance(outcomes[name], str)}
    # The proof does not cover locks.
    assert {name: why for name, why in others.items() if not re.match("right on.*sync_block_lock", why)} == {}
    assert statistics.median(outcomes.values()) <= 1.1


@pytest.mark.shared
@pytest.mark.parametrize(
    "name", ["axpy_loop/nosync", "matmul_kloop/nosync", "softmax_rows/barrier_all", "flash_attention/block_all"]
)
def test_the_hazards_of_the_corpus(shared, benchmark, name):
    path = shared / "hivm" / "corpus" / f"{name}.mlir"
    outcome = benchmark["measure"](path.with_name("mb_on.mlir"), path.read_text(), vendor=False)
    if name.endswith("block_all"):  # the proof does not cover a barrier across blocks
        assert re.match("right on this launch.*meets other blocks", outcome)
    else:
        assert isinstance(outcome, float)


@pytest.mark.shared
@pytest.mark.parametrize("dropped", [(182,), (88,), (207,), (88, 278), (79, 121, 182, 207)])
def test_cross_core_flags_are_put_back(shared, benchmark, dropped):
    path = shared / "hivm" / "corpus" / "flash_attention" / "mb_off.mlir"
    lines = path.read_text().split("\n")
    assert all("sync_block" in lines[number - 1] for number in dropped)
    text = "\n".join(line for number, line in enumerate(lines, 1) if number not in dropped)
    assert benchmark["measure"](path, text, vendor=False) == pytest.approx(1, abs=0.02)


@pytest.mark.shared
@pytest.mark.parametrize("number", range(20))
def test_mutants_of_compiler_2_1_0_are_repaired(shared, number):
    """Each is repaired with no launch file, and then judged with one."""
    path = sorted(shared.glob("hivm/corpus-2.1/*/a2.mlir"))[number]
    lines, launch = path.read_text().split("\n"), path.with_suffix(".json")
    sync = [place for place, line in enumerate(lines) if re.search(r"(set|wait)_flag|sync_block_(set|wait)", line)]
    del lines[random.Random(number).choice(sync)]
    repair = fix(Host(), text="\n".join(lines))
    assert repair.is_proved
    assert repair.changes
    result = tiletick.simulate(text=repair.text, launch=launch, exact=True, notes=False)
    assert result.findings == []
    assert matches_expectation(result, launch)


@pytest.mark.shared
def test_two_cores_that_store_the_same_bytes_are_left_as_they_are(shared):
    folder = shared / "hivm" / "corpus" / "matmul_bias_relu"
    repair = fix(Host(), folder / "no_sub_block.mlir", launch=folder / "launch.json")
    assert (repair.ok, repair.changes) == (True, [])
    assert [(finding.kind, finding.severity) for finding in repair.result.findings] == [("race", "warning")]


@pytest.mark.shared
def test_the_accumulator_miscompile_needs_one_barrier(shared):
    repair = fix(Host(), shared / "hivm" / "miscompiles" / "accumulator.mlir")
    assert repair.ok
    assert [(change.site.line, change.ops) for change in repair.changes] == [(49, ["hivm.hir.pipe_barrier[<PIPE_V>]"])]


def vendor_prints(text, *flags):
    done = run_tool(find_tool(given="1.2.0"), flags, text)
    assert done.status == 0, done.log
    return done.output


@pytest.mark.vendor
@pytest.mark.parametrize("name", ["axpy_loop", "matmul_bias_relu"])
def test_generic_form_gets_the_same_ops_in_generic_form(name):
    folder = ROOT / "tests" / "hivm" / "data" / name
    text = (folder / "multi_addr.mlir").read_text()
    text = re.sub(r"(?m)^ *hivm\.hir\.(\w+_flag|pipe_barrier|sync_block_).*\n| sync_related_args\(.*?\)", "", text)
    custom, generic = (
        fix(Host(), text=vendor_prints(text, *flags), launch=folder / "launch.json")
        for flags in ([], ["--mlir-print-op-generic"])
    )
    assert generic.ok
    assert generic.changes
    assert all('"' in op for change in generic.changes for op in change.ops)
    assert vendor_prints(generic.text) == vendor_prints(custom.text)


@pytest.mark.vendor
@pytest.mark.parametrize("number", range(10))
def test_the_vendor_parses_repaired_random_kernels(number):
    body = generate(4, number)
    repair = fix(Host(), text=render(body), vary={name[1:]: [0, 3] for name in arguments(body) if name in SCALARS})
    assert repair.ok
    assert vendor_prints(repair.text).count("_flag[") == repair.text.count("_flag[")
