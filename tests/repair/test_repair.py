"""Repairs of small kernels, each judged by a fresh check over more values than the repair saw."""

import codecs
import json
import re
from pathlib import Path

import numpy as np
import pytest
from checks import kernels as k

import tiletick
from tiletick.cli import main
from tiletick.cli.host import Host
from tiletick.frontends.hivm.fix.repair import fix
from tiletick.frontends.hivm.fuzz.generate import generate
from tiletick.frontends.hivm.fuzz.kernels import SCALARS, arguments, render

DATA = Path(__file__).parents[1] / "hivm" / "data"
LOAD = "hivm.hir.load ins(%src : !gm) outs(%a : !ub)"
ABS = "hivm.hir.vabs ins(%a : !ub) outs(%b : !ub)"
STORE = "hivm.hir.store ins(%b : !ub) outs(%dst : !gm)"
SCALAR_WRITE = (f"memref.store %one, %x[%c0] : {k.WHOLE}", "hivm.hir.dcci(<all_cache_lines>, <all>)")
LOOP = "scf.for %i = %c0 to %n step %c1 {"


def kernel(*lines):
    body = "".join(f"  {line}\n" for line in lines)
    return f"""!gm = memref<256xf32, #hivm.address_space<gm>>
!ub = memref<256xf32, #hivm.address_space<ub>>
func.func @kernel(%src: !gm, %dst: !gm, %n: index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %at0 = arith.constant 0 : i64
  %at1 = arith.constant 1024 : i64
  %at2 = arith.constant 2048 : i64
  %at3 = arith.constant 3072 : i64
  %a = hivm.hir.pointer_cast(%at0) : !ub
  %b = hivm.hir.pointer_cast(%at1) : !ub
{body}  return
}}
"""


def flag(kind, source, target, number=0):
    return f"hivm.hir.{kind}_flag[<PIPE_{source}>, <PIPE_{target}>, <EVENT_ID{number}>]"


def pair(*which):
    return flag("set", *which), flag("wait", *which)


def repaired(text, **options):
    assert not tiletick.check(text=text, notes=False, **options).ok
    repair = fix(Host(), text=text, **options)
    assert repair.ok, repair.result.findings
    inserted = {line for change in repair.changes for line in change.lines}
    assert [line for n, line in enumerate(repair.text.split("\n"), 1) if n not in inserted] == text.split("\n")
    return repair


def inserted(repair):
    return [op for change in repair.changes for op in change.ops]


def is_clean(text):
    return tiletick.check(text=text, vary={"n": range(8)}, notes=False).ok


def test_pairs_go_between_pipes_and_barriers_within_one():
    repair = repaired(kernel(LOAD, ABS, ABS, STORE))
    assert inserted(repair) == [*pair("MTE2", "V"), "hivm.hir.pipe_barrier[<PIPE_V>]", *pair("V", "MTE3")]


def test_a_clean_kernel_is_left_alone():
    text = kernel(LOAD, *pair("MTE2", "V"), ABS)
    repair = fix(Host(), text=text)
    assert (repair.ok, repair.changes, repair.text) == (True, [], text)


def test_a_pair_is_hoisted_out_of_a_loop_that_may_not_run():
    repair = repaired(kernel(LOAD, LOOP, ABS, "}"))
    assert repair.text.index("wait_flag") < repair.text.index("scf.for")
    assert is_clean(repair.text)


def test_a_carried_pair_is_primed_and_drained():
    repair = repaired(kernel(LOOP, LOAD, *pair("MTE2", "V"), ABS, "}"))
    assert inserted(repair) == [*pair("V", "MTE2")] * 2  # and no barrier: the flags order V with itself
    assert is_clean(repair.text)


@pytest.mark.parametrize("slots", ["%at0, %at2", "%at0, %at2, %at3"])
def test_a_multi_buffer_gets_an_id_for_each_slot_and_keeps_its_overlap(slots):
    def repair(addresses):
        steps = [step.replace("%a ", "%slot ") for step in (LOAD, ABS)]
        return repaired(kernel(LOOP, f"%slot = hivm.hir.pointer_cast({addresses}) : !ub", *steps, "}"))

    rotating, single = repair(slots), repair("%at0")
    assert len(re.findall(r"set_flag\[<PIPE_V>, <PIPE_MTE2>, <EVENT", rotating.text)) == slots.count("%")
    assert is_clean(rotating.text)
    quick, slow = (tiletick.check(text=each.text, vary={"n": [16]}).cycles for each in (rotating, single))
    assert quick < slow


def test_the_fill_of_a_masked_tail_stalls_only_when_it_runs():
    fill = "hivm.hir.vabs ins(%b : !ub) outs(%a : !ub)"
    repair = repaired(kernel("%tail = arith.cmpi eq, %n, %c1 : index", "scf.if %tail {", fill, "}", LOAD))
    assert "\n  ".join([fill, *pair("V", "MTE2"), "}"]) in repair.text


def test_ids_in_use_are_avoided_even_in_code_that_never_ran():
    never = ["%never = arith.cmpi eq, %c0, %c1 : index", "scf.if %never {", *pair("MTE2", "V", 1), "}"]
    assert inserted(repaired(kernel(*pair("MTE2", "V"), LOAD, *never, ABS))) == [*pair("MTE2", "V", 2)]


def test_with_only_the_reserved_id_left_a_barrier_on_all_pipes_is_used():
    taken = [op for number in range(7) for op in pair("MTE2", "V", number)]
    assert inserted(repaired(kernel(*taken, LOAD, ABS))) == ["hivm.hir.pipe_barrier[<PIPE_ALL>]"]


CARRIED = [
    *(flag("set", "V", "MTE2"), LOOP, flag("wait", "V", "MTE2"), LOAD, *pair("MTE2", "V")),
    *(ABS, flag("set", "V", "MTE2"), "}", flag("wait", "V", "MTE2")),
]


@pytest.mark.parametrize("dropped", [(0,), (2,), (4,), (5,), (7,), (9,), (0, 9), (0, 2), (7, 9)])
def test_a_missing_set_or_wait_is_put_back(dropped):
    assert repaired(kernel(*(op for n, op in enumerate(CARRIED) if n not in dropped))).text == kernel(*CARRIED)


def test_a_core_that_runs_ahead_gets_a_flag_in_return():
    ready = k.core_set("CUBE", "S", 0)
    vector = [k.tile_of("in", "x"), k.buffer("a", 0)]
    vector.append(k.loop("%n", k.core_wait("VECTOR", "S", 0), k.barrier("MTE2"), k.load("a", "in")))
    text = k.mixed([k.loop("%n", *SCALAR_WRITE, ready)], vector).replace(") attributes", ", %n: index) attributes")
    overflow, race = sorted(k.faults(text), key=lambda finding: finding.kind)
    assert (race.kind, overflow.kind) == ("race", "flag")
    assert "flag in return on MTE2" in race.fix
    assert not k.faults(fix(Host(), text=text).text, vary={"n": [0, 1, 2, 40]})


def test_with_no_cross_core_id_left_one_is_shared():
    cube = [*(k.core_set("CUBE", "S", id) for id in range(14)), *SCALAR_WRITE]
    vector = [*(k.core_wait("VECTOR", "S", id) for id in range(14)), k.tile_of("in", "x"), k.buffer("a", 0)]
    repair = fix(Host(), text=k.mixed(cube, [*vector, k.load("a", "in")]))
    assert repair.ok
    assert repair.text.count("flag = 0") == 4


def test_a_function_called_twice_is_repaired():
    callee = f"func.func private @work(%a: !ub, %b: !ub) {{\n  {ABS}\n  return\n}}\n"
    call = "func.call @work(%a, %b) : (!ub, !ub) -> ()"
    assert is_clean(repaired(kernel(LOAD, call, LOAD, call, STORE) + callee).text)


@pytest.mark.parametrize(("name", "dropped"), [("axpy_loop", "flag|barrier"), ("matmul_bias_relu", "sync_block_")])
def test_compiler_output_stripped_of_its_sync_gets_it_back(name, dropped):
    text, launch = (DATA / name / "mb_on.mlir").read_text(), DATA / name / "launch.json"
    repair = repaired(re.sub(rf"(?m)^ *hivm\.hir\.\w*({dropped}).*\n", "", text), launch=launch)
    before, after = (tiletick.simulate(text=each, launch=launch, exact=True) for each in (text, repair.text))
    assert all(np.array_equal(before.outputs[key], after.outputs[key]) for key in before.outputs)
    assert after.cycles <= 1.05 * before.cycles


@pytest.mark.parametrize("number", [12, 32])  # small ones, since each insertion takes a check
def test_random_kernels_are_repaired_and_every_insertion_is_needed(number):
    body = generate(3, number)
    vary = {name[1:]: [0, 3] for name in arguments(body) if name in SCALARS}
    repair = repaired(render(body), vary=vary)
    assert repair.changes
    for change in repair.changes:
        kept = [line for n, line in enumerate(repair.text.split("\n"), 1) if n not in change.lines]
        assert k.faults("\n".join(kept), vary=vary)


@pytest.mark.parametrize(
    ("mark", "encoding", "ending"),
    [(codecs.BOM_UTF8, "utf-8", "\r\n"), (codecs.BOM_UTF16_BE, "utf-16-be", "\r\n"), (b"", "latin-1", "\r")],
)
def test_the_file_keeps_its_encoding_line_endings_and_comments(tmp_path, mark, encoding, ending):
    def saved(*lines):
        return mark + kernel(*lines).replace("\n", ending).encode(encoding)

    (tmp_path / "k.mlir").write_bytes(saved(f"{LOAD}  // café", "// next", ABS))
    first, second = pair("MTE2", "V")
    assert fix(Host(), tmp_path / "k.mlir").data == saved(f"{LOAD}  // café", first, "// next", second, ABS)


def test_ops_that_share_a_line():
    repair = fix(Host(), text=kernel(f"{LOOP} {LOAD} {ABS} }}"))
    assert repair.changes
    assert is_clean(repair.text)


def test_every_case_of_a_file_and_the_last_dump_of_a_log():
    faulty, good = kernel(LOAD, ABS), kernel(LOAD, *pair("MTE2", "V"), ABS)
    assert repaired("// -----\n".join([faulty, good, faulty])).text == "// -----\n".join([good] * 3)
    dump = faulty[faulty.index("func.func") :]
    for line in faulty.split("\n")[:2]:
        dump = dump.replace(*line.split(" = "))
    earlier = f"[NOTE] compiling\n// -----// IR Dump After A (a) //----- //\n{dump}"
    repair = repaired(f"{earlier}// -----// IR Dump After B (b) //----- //\n{dump}[ERROR] no back end\n")
    assert repair.text.startswith(earlier)


def test_command_writes_the_repair(tmp_path, capsys):
    (tmp_path / "k.mlir").write_text(kernel(LOAD, ABS))
    assert main(["fix", str(tmp_path / "k.mlir"), "-o", str(tmp_path / "out.mlir"), "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["fixed"], report["findings"], report["changes"][0]["output_lines"]) == (True, [], [13, 14])
    assert (tmp_path / "out.mlir").read_text() == kernel(LOAD, *pair("MTE2", "V"), ABS)


@pytest.mark.parametrize("link", [None, Path.symlink_to, Path.hardlink_to])
def test_command_never_overwrites_its_input(tmp_path, capsys, link):
    source = tmp_path / "k.mlir"
    source.write_text(kernel(LOAD, ABS))
    if link:
        link(tmp_path / "link.mlir", source)
    assert main(["fix", str(source), "-o", str(tmp_path / ("link.mlir" if link else "missing/../k.mlir"))]) == 2
    assert "never overwritten" in capsys.readouterr().err
    assert source.read_text() == kernel(LOAD, ABS)


def test_command_writes_nothing_if_errors_remain(tmp_path, capsys):
    (tmp_path / "k.mlir").write_text(kernel(LOAD, ABS).replace("1024 : i64", "196600 : i64"))
    command = ["fix", str(tmp_path / "k.mlir"), "-o", str(tmp_path / "out.mlir")]
    assert main(command) == 1
    assert "NOT repaired" in capsys.readouterr().out
    assert not (tmp_path / "out.mlir").exists()
    assert main([*command, "--partial"]) == 1
    assert "set_flag" in (tmp_path / "out.mlir").read_text()
