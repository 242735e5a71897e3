"""Repairs that must hold on inputs which nobody gave. Each is judged by a run of its own, and not by the proof."""

import json
import re

import numpy as np
import pytest
from repair.test_repair import ABS, LOAD, LOOP, STORE, flag, kernel, pair

import tiletick
from tiletick.cli import main
from tiletick.cli.host import Host
from tiletick.driver.sync_evidence import RunEvidence
from tiletick.frontends.hivm.fix.repair import fix

LOOP_TO_TRIPS = LOOP.replace("%n", "%trips")
LOADED = ["%length = memref.load %lengths[%c0] : !ints", "%trips = arith.index_cast %length : i32 to index"]
BOUNDS = {
    "tiles": ["%tile = arith.constant 4096 : index", "%trips = arith.divsi %n, %tile : index"],
    "causal": [
        "%block = hivm.hir.get_block_idx -> i64",
        "%row = arith.index_cast %block : i64 to index",
        "%trips = arith.addi %row, %c1 : index",
    ],
    "loaded": LOADED,
}


def with_lengths(*lines):
    text = kernel(*lines).replace("%n: index", "%n: index, %lengths: !ints")
    return f"!ints = memref<16xi32, #hivm.address_space<gm>>\n{text}"


def launch(folder, n, lengths, grid=1):
    np.save(folder / "lengths.npy", np.resize(np.array(lengths, np.int32), 16))
    tile = {"dtype": "float32", "shape": [256]}
    return {"grid": grid, "args": {"src": tile, "dst": tile, "n": n, "lengths": {"file": str(folder / "lengths.npy")}}}


def run(text, launch):
    return tiletick.simulate(text=text, launch=launch, exact=True, notes=False)


@pytest.mark.parametrize("bound", BOUNDS)
@pytest.mark.parametrize("has_launch", [False, True])
def test_a_race_that_needs_a_second_trip_is_repaired(tmp_path, bound, has_launch):
    text = with_lengths(*BOUNDS[bound], LOOP_TO_TRIPS, LOAD, *pair("MTE2", "V"), ABS, "}")
    one_trip = launch(tmp_path, 4096, [1])
    assert run(text, one_trip).ok
    repair = fix(Host(), text=text, launch=one_trip if has_launch else None)
    assert repair.is_proved
    large = launch(tmp_path, 4096 * 33, [33], grid=9)
    assert not run(text, large).ok
    assert run(repair.text, large).ok


def test_values_that_the_user_varies_do_not_limit_the_repair():
    repair = fix(Host(), text=kernel(LOOP, LOAD, ABS, "}"), vary={"n": [0, 1]})
    assert repair.is_proved
    assert tiletick.check(text=repair.text, vary={"n": [9]}).ok


def test_slots_that_follow_a_running_count_keep_their_overlap_on_ragged_rows(tmp_path):
    def repaired(second_slot):
        rows = ["%c8 = arith.constant 8 : index", "scf.for %row = %c0 to %c8 step %c1 {"]
        rows += [line.replace("[%c0]", "[%row]") for line in LOADED]
        slot = ["%count = hivm.hir.multi_buffer_counter -> i64", "%odd = arith.trunci %count : i64 to i1"]
        slot += [f"%other = hivm.hir.pointer_cast({second_slot}) : !ub", "%slot = arith.select %odd, %other, %a : !ub"]
        steps = [step.replace("%a ", "%slot ") for step in (LOAD, ABS)]
        repair = fix(Host(), text=with_lengths(*rows, LOOP_TO_TRIPS, *slot, *steps, "}", "}"))
        assert repair.is_proved
        return run(repair.text, launch(tmp_path, 0, [3, 0, 1, 2, 5]))

    two_slots, one_slot = repaired("%at2"), repaired("%at0")
    assert two_slots.ok
    assert one_slot.ok
    assert two_slots.cycles < one_slot.cycles


SYNCHRONISED = [LOAD, *pair("MTE2", "V"), ABS, *pair("V", "MTE3"), STORE, *pair("MTE3", "MTE2")]
PRIMED = [flag("set", "V", "MTE2"), LOOP, flag("wait", "V", "MTE2"), LOAD, *pair("MTE2", "V"), ABS]
PRIMED += [flag("set", "V", "MTE2"), "}", flag("wait", "V", "MTE2")]
GROWING = {
    "no sync": lambda count: [LOAD, ABS, STORE] * count,
    "many loops": lambda count: [LOOP, LOAD, ABS, "}"] * count,
    "sets missing in one loop": lambda count: [LOOP, *(SYNCHRONISED[:4] + SYNCHRONISED[5:]) * count, "}"],
    "waits missing": lambda count: (SYNCHRONISED[:2] + SYNCHRONISED[3:]) * count,
    "loops not primed": lambda count: PRIMED[1:] * count,
    "loops that free nothing": lambda count: (PRIMED[:-3] + PRIMED[-2:]) * count,
}


@pytest.mark.long
@pytest.mark.parametrize("shape", GROWING)
def test_the_passes_over_a_kernel_do_not_grow_with_it(monkeypatch, shape):
    def passes(count):
        calls.clear()
        repair = fix(Host(), text=kernel(*GROWING[shape](count)))
        assert repair.is_proved
        assert tiletick.simulate(text=repair.text, notes=False).ok
        return len(calls)

    def counted(method):
        return lambda *arguments: calls.append(method) or method(*arguments)

    calls = []
    for name in ("__init__", "unordered_without"):
        monkeypatch.setattr(RunEvidence, name, counted(getattr(RunEvidence, name)))
    assert passes(60) <= 1.25 * passes(20)


@pytest.mark.parametrize("options", [[], ["--require-proof"]])
def test_what_is_not_proved_is_not_called_repaired(tmp_path, capsys, options):
    (tmp_path / "k.mlir").write_text(kernel(LOAD, ABS, "hivm.hir.pipe_barrier[<PIPE_V>] {novel}"))
    command = ["fix", str(tmp_path / "k.mlir"), "-o", str(tmp_path / "out.mlir"), *options]
    assert main(command) == len(options)
    printed = capsys.readouterr().out
    assert "`novel`" in printed
    assert "NOT proved" in printed
    assert not re.search(r"\brepaired", printed)
    assert (tmp_path / "out.mlir").exists() == (not options)
    main([*command, "--json"])
    assert json.loads(capsys.readouterr().out)["verdict"] == "passed"


def test_a_race_between_blocks_is_said_to_be_beyond_flags(tmp_path, capsys):
    fill = ["%value = arith.sitofp %block : i64 to f32", "hivm.hir.vbrc ins(%value : f32) outs(%b : !ub)"]
    (tmp_path / "k.mlir").write_text(kernel(BOUNDS["causal"][0], *fill, STORE))
    (tmp_path / "k.json").write_text('{"grid": 2}')
    assert main(["fix", str(tmp_path / "k.mlir"), "--launch", str(tmp_path / "k.json")]) == 1
    assert "no flag can order two blocks" in capsys.readouterr().out
