"""A sampled run finds what a run without shortcuts finds, and nothing else."""

from functools import partial
from random import Random

import numpy as np
import pytest
from planted_faults import HIVM_ODDITIES, TRITON_LAYOUTS, TRITON_ODDITIES, hivm_case, triton_case

import tiletick
from tiletick import job, simulation
from tiletick.sim.coverage.boxes import strided
from tiletick.sim.protocols import Settings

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


def compare_triton(folder, oddity, machine, seed, **options):
    random = Random(f"{oddity}{machine}{seed}")
    tiles, layout = 4 * random.randrange(60, 90), random.choice(list(TRITON_LAYOUTS))
    persistent = random.choice([None, None, 2]) if machine != "array" else None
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
    for seed in (0, 1):  # a grid, and a persistent loop
        compare_hivm(oddity, seed)


@pytest.mark.parametrize("machine", SMALL_MACHINES)
@pytest.mark.parametrize("oddity", ["loops too far", "loads another's output", "asserts on a tile"])
def test_an_oddity_in_triton_is_judged_as_without_shortcuts(tmp_path, oddity, machine):
    assert faults(compare_triton(tmp_path, oddity, machine, 0))


@pytest.mark.long
@pytest.mark.parametrize("machine", SMALL_MACHINES)
def test_every_oddity_in_triton(tmp_path, machine):
    runs = [compare_triton(tmp_path, oddity, machine, seed) for oddity in TRITON_ODDITIES for seed in (1, 2, 3)]
    assert sum(map(is_found_outside, runs)) > len(runs) / 5


@pytest.mark.vendor
@pytest.mark.parametrize("oddity", ["none", "loops too far", "loads another's output", "skips its tile"])
def test_an_oddity_in_the_vendors_output(tmp_path, oddity):
    compare_triton(tmp_path, oddity, "ascend", 0, compiler="vendor")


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
