import io
import json
import re
from pathlib import Path

import pytest
from checks.kernels import barrier, buffer, fill, function


def text_of(name):
    return Path(f"{name}.mlir").read_text()


def test_findings_print_as_a_compiler_prints_them(cli):
    status, out, _ = cli("check missing_flag.mlir")
    assert status == 1
    assert re.search(r"^missing_flag\.mlir:24:5: error: .* \[race\]$", out, re.M)
    assert "   30 | hivm.hir.store" in out


def test_locations_point_at_the_original_source(cli):
    Path("k.mlir").write_text(
        text_of("missing_flag").replace("outs(%into : !slice)", 'outs(%into : !slice) loc("scale.py":12:8)')
    )
    assert "(from scale.py:12:8)" in cli("check k.mlir").out


def test_trip_counts_are_explored_by_default_and_on_request(cli):
    def failing(options):
        return [
            values["tiles"]
            for values in cli(f"check missing_flag.mlir --json {options}").json["findings"][0]["details"]["values"]
        ]

    assert failing("") == [3, 4]
    assert failing("--launch launch.json --vary tiles=1..6") == [3, 4, 5, 6]
    assert failing("--vary tiles=0,2,9") == [9]
    assert cli("check missing_flag.mlir --vary tiles=0..2").status == 0


def test_a_loop_with_a_large_step_is_explored_until_it_turns(cli):
    stepped = text_of("missing_flag").replace(
        "scf.for %i = %c0 to %tiles step %c1 {",
        "scf.for %at = %c0 to %tiles step %size {\n%i = arith.divsi %at, %size : index",
    )
    Path("k.mlir").write_text(stepped)
    outcome = cli("check k.mlir --json")
    assert outcome.status == 1
    assert min(values["tiles"] for values in outcome.json["findings"][0]["details"]["values"]) > 2 * 8192


def test_lines_that_never_ran_are_named(cli):
    out = cli("check ping_pong.mlir --vary tiles=0..0").out
    assert re.search(r"never ran, so not checked: ping_pong.mlir lines 26, 27", out)
    assert "no errors in what was checked" in out


def test_standard_input(cli, monkeypatch):
    for command in ("check", "check -"):
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(text_of("missing_flag").encode())))
        assert "<stdin>:24:5: error" in cli(command).out


def test_many_files_with_one_unusable_are_all_reported(cli):
    outcome = cli("check ping_pong.mlir absent.mlir --json missing_flag.mlir")
    assert outcome.status == 2
    assert "absent.mlir" in outcome.err
    assert {finding["labels"][0]["file"] for finding in outcome.json["findings"]} >= {"missing_flag.mlir"}
    assert [launch["name"] for launch in outcome.json["launches"]] == ["ping_pong", "missing_flag"]


def test_cases_keep_the_line_numbers_of_their_file(cli):
    first = text_of("ping_pong") + "// -----\n"
    Path("cases.mlir").write_text(first + text_of("missing_flag"))
    assert f"cases.mlir:{first.count(chr(10)) + 24}:5: error" in cli("check cases.mlir").out


def test_all_dumps_names_the_first_faulty_pass(cli):
    passes = [
        ("GraphSyncSolver (hivm-graph-sync-solver)", "ping_pong"),
        ("Canonicalizer (canonicalize)", "missing_flag"),
        ("CSE (cse)", "missing_flag"),
    ]
    dumps = [
        f"// -----// IR Dump After {title} //----- //\n{text_of(name).partition(chr(10))[2]}\n"
        for title, name in passes
    ]
    Path("compile.log").write_text("[INFO] compiling\n" + "".join(dumps))
    outcome = cli("check compile.log --all-dumps --json")
    assert outcome.status == 1
    assert "canonicalize" in outcome.json["first_faulty_dump"].lower()
    assert [dump["ok"] for dump in outcome.json["dumps"]] == [True, False, False]
    assert cli("check compile.log --dump 1").status == 0


def test_kinds_can_be_ignored(cli):
    outcome = cli("check missing_flag.mlir --ignore flag,race --json")
    assert (outcome.status, outcome.json["suppressed"]) == (0, 2)


@pytest.mark.parametrize("saved_by", ["--write-baseline known.json", "--json"])
def test_a_baseline_survives_edits_and_lets_new_faults_through(cli, saved_by):
    out = cli(f"check missing_flag.mlir {saved_by}").out
    if saved_by == "--json":
        Path("known.json").write_text(out)
    edited = "// moved down\n" + text_of("missing_flag").replace("%slot", "%17")
    Path("missing_flag.mlir").write_text(edited)
    assert cli("check missing_flag.mlir --baseline known.json").status == 0
    Path("missing_flag.mlir").write_text(re.sub(r".*<PIPE_V>, <PIPE_MTE3>.*", "", edited))
    assert cli("check missing_flag.mlir --baseline known.json").status == 1


def test_a_log_that_ends_before_the_sync_pass_blames_no_pass(cli, tmp_path):
    banner = "// -----// IR Dump After CSE (cse) //----- //\n"
    (tmp_path / "crash.log").write_text(2 * (banner + "func.func @k() {\n  return\n}\n"))
    status, _, err = cli("check crash.log --all-dumps")
    assert status == 2
    assert "no dump is synchronised" in err
    assert cli("check crash.log").status == 0


def test_an_entry_of_a_baseline_hides_one_fault_in_all_files_and_cases(tmp_path):
    from tiletick.cli import main

    text = (Path(__file__).parents[2] / "examples/hivm/accumulator.mlir").read_text()
    one, other, both, known = (str(tmp_path / name) for name in ("a.mlir", "b.mlir", "both.mlir", "known.json"))
    for path, copies in ((one, 1), (other, 1), (both, 2)):
        Path(path).write_text("// -----\n".join([text] * copies))
    assert main(["check", one, "--write-baseline", known]) == 0
    assert [main(["check", *files, "--baseline", known]) for files in ([one], [one, other], [both])] == [0, 1, 1]


def test_the_verdict_ends_the_output_and_can_be_required(cli):
    Path("sound.mlir").write_text(function(buffer("a", 0), fill("a"), barrier("ALL")))
    status, out, _ = cli("check sound.mlir --require-proof -o out")
    assert (status, out.split()[-1]) == (0, "proved")
    assert json.loads(Path("out/result.json").read_text())["verdict"] == "proved"
    assert cli("check out/timeline.npz --json").json["verdict"] == "passed"
    assert cli("check missing_flag.mlir --vary tiles=0..0").out.split()[-1] == "passed"
    assert cli("check missing_flag.mlir --vary tiles=0..0").status == 0
    assert cli("check missing_flag.mlir --vary tiles=0..0 --require-proof").status == 1


def test_a_witness_is_saved_and_replayed(cli):
    for _ in range(2):  # the second replaces the first
        found = cli("check missing_flag.mlir --json --witness w.json -o out").json
    assert found["verdict"] == "failed"
    assert Path("w.json").read_text() == Path("out/witness.json").read_text()
    replayed = cli("run missing_flag.mlir --launch w.json --json").json
    assert found["findings"][0]["lines"] in [finding["lines"] for finding in replayed["findings"]]
    assert cli("check missing_flag.mlir --witness missing_flag.mlir").status == 2
