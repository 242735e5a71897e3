"""A sampled run finds what a run without shortcuts finds, and nothing else."""

from functools import partial
from random import Random

import numpy as np
import pytest
from planted_faults import (
    BRANCHING_HIVM,
    HIVM_ODDITIES,
    IRREGULAR_LAYOUTS,
    MATMUL,
    TRITON_LAYOUTS,
    TRITON_ODDITIES,
    hivm_case,
    triton_case,
)

import tiletick
from tiletick.driver import job, simulation
from tiletick.sim.engine.settings import Settings
from tiletick.sim.sampling.coverage.boxes import strided

SMALL_MACHINES = {
    "ascend": {"figures": {"cores.vector": 2}, "compiler": "own"},
    "gpu": {"target": "ivcore11", "figures": {"sm.count": 2, "sm.blocks": 2}},
    "array": {"target": "mesh", "figures": {"cores.rows": 1, "cores.columns": 2}},
}


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    """Small launches are then treated as large ones are."""
    monkeypatch.setattr(job, "Settings", partial(Settings, sample_instructions=10))
    monkeypatch.setattr(simulation, "SMALL_LAUNCH_BYTES", 0)


def faults(result):
    return {(f.kind, f.severity, *f.lines[:2]) for f in result.findings if f.severity != "note"}


def compare(name, text, launch, **options):
    """Returns the sampled run."""
    sampled = tiletick.simulate(name, text=text, launch=launch, notes=False, **options)
    whole = tiletick.simulate(
        name, text=text, launch=launch, notes=False, exact=True, values="assert" in text, **options
    )
    assert faults(sampled) == faults(whole), (text, launch)
    return sampled


def compare_triton(folder, oddity, machine, seed, layouts=TRITON_LAYOUTS, **options):
    random = Random(f"{oddity}{machine}{seed}")
    scale = 10 if options.get("compiler") == "vendor" else 1  # it compiles only for a whole chip
    tiles, layout = 4 * random.randrange(60, 90) * scale, random.choice(list(layouts))
    persistent = random.choice([None, None, None, 2]) if machine != "array" else None
    text, launch = triton_case(oddity, layout, tiles, random.randrange(20, tiles - 20), persistent)
    (folder / "planted.py").write_text(text)
    return compare(folder / "planted.py", text, launch, **SMALL_MACHINES[machine] | options)


def compare_hivm(oddity, seed):
    random = Random(f"{oddity}{seed}")
    tiles = random.randrange(200, 300)
    text, launch = hivm_case(oddity, tiles, random.randrange(20, tiles - 20), [None, 2, 1][seed % 3])
    return compare("planted.mlir", text, launch, figures={"cores.vector": 2})


def is_found_outside(result):
    return any("outside the timed sample" in note for finding in result.findings for note in finding.notes)


@pytest.mark.parametrize("oddity", HIVM_ODDITIES)
def test_an_oddity_in_hivm_is_judged_as_without_shortcuts(oddity):
    compare_hivm(oddity, len(oddity))


@pytest.mark.long
@pytest.mark.parametrize("seed", range(3), ids=["grid", "two persistent blocks", "one persistent block"])
def test_every_oddity_in_hivm(seed):
    runs = [compare_hivm(oddity, seed) for oddity in HIVM_ODDITIES]
    assert sum(map(is_found_outside, runs)) > len(runs) / 5


@pytest.mark.parametrize("machine", SMALL_MACHINES)
@pytest.mark.parametrize("oddity", ["loops too far", "asserts on a tile"])
def test_an_oddity_in_triton_is_judged_as_without_shortcuts(tmp_path, oddity, machine):
    assert faults(compare_triton(tmp_path, oddity, machine, 0))


@pytest.mark.long
@pytest.mark.parametrize("machine", SMALL_MACHINES)
def test_every_oddity_in_triton(tmp_path, machine):
    runs = [compare_triton(tmp_path, oddity, machine, seed) for oddity in TRITON_ODDITIES for seed in (1, 2)]
    assert sum(map(is_found_outside, runs)) > len(runs) / 5


@pytest.mark.long
@pytest.mark.parametrize("values", [None, True])
def test_every_oddity_in_irregular_accesses(tmp_path, monkeypatch, values):
    """The GPU samples a launch even if it computes its values."""
    monkeypatch.setattr(simulation, "SMALL_LAUNCH_BYTES", 1 << 20 if values else 0)
    runs = [compare_triton(tmp_path, oddity, "gpu", values, IRREGULAR_LAYOUTS) for oddity in TRITON_ODDITIES]
    assert sum(map(is_found_outside, runs)) > len(runs) / 5


@pytest.mark.parametrize(
    "compiler", [pytest.param("own", marks=pytest.mark.long), pytest.param("vendor", marks=pytest.mark.vendor)]
)
@pytest.mark.parametrize(("shift", "kinds"), [(0, []), (256, ["race"]), (1 << 22, ["bounds"])])
def test_a_kernel_on_both_kinds_of_core(tmp_path, compiler, shift, kinds):
    (tmp_path / "planted.py").write_text(MATMUL)
    programs = 600 if compiler == "own" else 6000  # the vendor's compiles only for a whole chip
    matrices = {"dtype": "float16", "shape": [programs, 16, 16]}
    arguments = {"a": matrices, "b": matrices, "out": matrices | {"dtype": "float32"}, "odd": 377, "shift": shift}
    options = {"compiler": compiler, "figures": {"cores.cube": 2, "cores.vector": 4} if compiler == "own" else {}}
    result = compare(tmp_path / "planted.py", MATMUL, {"grid": [programs], "args": arguments}, **options)
    assert not result.exact
    assert [finding.kind for finding in result.findings if finding.severity == "error"] == kinds


def test_branches_between_basic_blocks_are_followed():
    buffer = {"dtype": "float32", "shape": [300 * 64]}
    launch = {"grid": [300], "args": {"0": buffer, "1": buffer, "2": 151, "3": 8}}
    result = compare("branching.mlir", BRANCHING_HIVM, launch, figures={"cores.vector": 2})
    assert not result.exact
    assert [finding.kind for finding in result.findings] == ["race", "race"]


def test_undefined_bytes_are_tracked_in_a_program_that_is_unlike_the_sample(monkeypatch):
    """Program 151 loads 8 elements, and stores 64. The sample is large enough for a program's values."""
    monkeypatch.setattr(job, "Settings", partial(Settings, sample_instructions=100))
    text, launch = hivm_case("is shorter", 300, 151)
    text = text.replace("[%shift] [%size]", "[%shift] [%c64]").replace(
        "[%target], sizes: [%size]", "[%target], sizes: [%c64]"
    )
    result = tiletick.simulate("planted.mlir", text=text, launch=launch, figures={"cores.vector": 2}, notes=False)
    assert is_found_outside(result)
    assert faults(result) == faults(tiletick.check("planted.mlir", text=text, launch=launch))


def test_counts_that_are_each_usual_may_still_not_balance():
    """Program 151 sets a flag 5 times and waits 6 times. Others do either, but none does both."""
    result = compare("planted.mlir", *hivm_case("waits more often than it sets", 300, 151), figures={"cores.vector": 2})
    assert "deadlock" in [finding.kind for finding in result.findings]


@pytest.mark.vendor
@pytest.mark.parametrize("oddity", ["none", "loops too far", "loads another's output", "skips its tile"])
def test_an_oddity_in_the_vendors_output(tmp_path, oddity):
    compare_triton(tmp_path, oddity, "ascend", 0, compiler="vendor", figures={})


@pytest.mark.parametrize("blocks", [None, 2])
def test_a_sound_launch_needs_no_more_than_its_sample(blocks):
    result = compare("planted.mlir", *hivm_case("none", 300, 100, blocks), figures={"cores.vector": 2})
    assert not result.exact
    assert "no more" in result.unchecked[0]


def test_a_fault_outside_the_sample_reads_as_usual_and_is_saved(tmp_path):
    text, launch = triton_case("loops too far", "rows", 400, 133)
    (tmp_path / "planted.py").write_text(text)
    options = {"launch": launch, "notes": False, **SMALL_MACHINES["ascend"]}
    sampled, whole = (tiletick.simulate(tmp_path / "planted.py", exact=exact, **options) for exact in (False, True))
    assert is_found_outside(sampled)
    assert sampled.instructions < whole.instructions / 3
    (race,) = sampled.findings
    assert "program (33, 1)" in race.message + " ".join(label.text for label in race.labels)
    sampled.save(tmp_path / "out")
    assert faults(tiletick.check(tmp_path / "out/timeline.npz")) == faults(whole)


def test_boxes_hold_exactly_the_bytes_of_their_elements():
    random = np.random.default_rng(0)
    for _ in range(50):
        shape, strides = random.integers(0, 5, (3, 6)), random.integers(-9, 10, (3, 6))
        boxes = strided(np.array([64]), np.arange(6), list(shape), list(strides), 16)
        lane, runs = boxes.take(np.arange(6)).laid_out()
        for number in range(6):
            elements = {number + np.dot(index, strides[:, number]) for index in np.ndindex(*shape[:, number])}
            spans = zip(runs.low[lane == number], runs.high[lane == number])
            expected = {64 + 2 * element + byte for element in elements for byte in (0, 1)}
            assert {byte for span in spans for byte in range(*span)} == expected
