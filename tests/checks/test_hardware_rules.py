"""One file for each rule of the hardware, and the rules on pipes and on the library's event id."""

from pathlib import Path

import pytest
from checks.kernels import (
    GM,
    TILE,
    WHOLE,
    barrier,
    buffer,
    core_set,
    core_wait,
    faults,
    function,
    load,
    loop,
    only,
    pair,
    set_flag,
    told,
    wait_flag,
)

import tiletick

FILES = Path(__file__).parent / "rules"
ANSWERS = {
    "unit_ok": [],
    "unit_never_set": [("deadlock", "error", 16)],
    "unit_two_updating_fixpipes": [("deadlock", "error", 15)],
    "unit_two_updating_products": [("deadlock", "error", 14)],
    "unit_never_cleared": [("flag", "error", 13)],
    "cache_shared_line": [("race", "error", 7)],
    "cache_store_then_dma": [("race", "error", 10)],
    "cache_stale_load": [("race", "warning", 16)],
    "barrier_on_s": [("flag", "warning", 6)],
    "flag_to_own_pipe": [("flag", "warning", 6)],
    "cross_core_set_on_s": [("flag", "warning", 3)],
    "cube_pairs_that_do_not_exist": [("flag", "warning", line) for line in (3, 5, 7, 9)],
    "id7_held_over_scalar_load": [("flag", "error", 6)],
    "unordered_lock": [("race", "error", 18)],
}
ON_CUBE = "attributes {hacc.entry, hivm.func_core_type = #hivm.func_core_type<AIC>}"


def answer(result):
    found = [finding for finding in result.findings if finding.severity != "note"]
    assert all(finding.fix for finding in found)
    return sorted((finding.kind, finding.severity, finding.labels[0].site.line) for finding in found)


@pytest.mark.parametrize("name", ANSWERS)
def test_a_file_gets_its_answer_by_every_route(name, tmp_path):
    path, launch = FILES / f"{name}.mlir", FILES / f"{name}.json"
    options = {"launch": launch} if launch.exists() else {}
    assert answer(tiletick.check(path, **options)) == ANSWERS[name]
    timed = tiletick.simulate(path, values=False, **options)
    assert answer(timed) == ANSWERS[name]
    timed.save(tmp_path)
    assert answer(tiletick.check(tmp_path / "timeline.npz")) == ANSWERS[name]


@pytest.mark.parametrize(
    ("attributes", "pipes", "missing"),
    [
        ("", "S V MTE2 MTE3", lambda ends: len(ends) == 1),
        (ON_CUBE, "S M MTE1 MTE2 MTE3 FIX", lambda ends: len(ends) == 1 or "S" in ends or ends == {"M", "MTE3"}),
    ],
)
def test_every_pair_of_pipes(attributes, pipes, missing):
    pairs = [(source, target) for source in pipes.split() for target in pipes.split()]
    text = function(*(pair(*ends) for ends in pairs), attributes=attributes)
    lines = text.split("\n")
    warned = {lines[found.lines[0] - 1] for found in faults(text) if "not confirmed" in told(found)}
    assert warned == {set_flag(*ends) for ends in pairs if missing(set(ends))}


def test_the_flags_that_the_compiler_puts_round_a_cube_cores_scalar_load_pass():
    read = f"%v = memref.load %x[%c0] : {WHOLE}"
    assert faults(function(pair("FIX", "S"), read, pair("S", "FIX"), attributes=ON_CUBE)) == []
    only(function(read, pair("S", "M"), attributes=ON_CUBE), "flag")


@pytest.mark.parametrize(("pipe", "warnings"), [("MTE3", 0), ("V", 0), ("S", 1), ("ALL", 1)])
def test_the_pipe_of_a_cross_core_set(pipe, warnings):
    text = function(core_set("VECTOR", pipe, 1, "INTER_BLOCK"), core_wait("VECTOR", pipe, 1))
    assert [found.severity for found in faults(text, 2)] == ["warning"] * warnings


def test_the_compilers_own_barrier_between_cores_passes():
    meet = core_set("VECTOR", "S", 14, "INTER_BLOCK"), core_wait("VECTOR", "S", 14)
    assert faults(function(barrier("ALL"), *meet), 2) == []
    only(function(barrier("ALL"), strided_load(1), *meet), "flag", 2)


def strided_load(stride):
    kind = f"memref<64xf32, strided<[{stride}]>, {GM}>"
    cast = f"%s = memref.reinterpret_cast %x to offset: [0], sizes: [64], strides: [{stride}] : {WHOLE} to {kind}"
    return "\n".join([cast, buffer("a", 0), load("a", "s", TILE, kind)])


@pytest.mark.parametrize(
    ("pipes", "id", "stride", "severities"),
    [
        (("MTE2", "S"), 7, 7, ["error"]),
        (("S", "MTE2"), 7, 7, ["error"]),
        (("MTE2", "S"), 6, 7, ["note"]),
        (("MTE2", "S"), 5, 7, []),
        (("MTE2", "MTE3"), 7, 7, []),
        (("MTE2", "S"), 7, 1, []),
    ],
)
def test_a_flag_held_over_a_load(pipes, id, stride, severities):
    text = function(set_flag(*pipes, id), strided_load(stride), wait_flag(*pipes, id))
    assert [found.severity for found in tiletick.check(text=text).findings if found.kind == "flag"] == severities


def test_the_librarys_id_is_free_between_ops():
    assert faults(function(loop("%c3", strided_load(7), pair("MTE2", "S", 7)))) == []
    around = [wait_flag("MTE2", "S", 7), set_flag("MTE2", "S", 7), strided_load(7), barrier("MTE2")]
    text = function(set_flag("MTE2", "S", 7), loop("%c3", *around), wait_flag("MTE2", "S", 7))
    assert only(text, "flag").count == 3
