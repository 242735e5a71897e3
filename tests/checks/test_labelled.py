"""The model-labelled mutants of the corpus, and the compiler's real miscompiles."""

import json

import pytest

import tiletick

pytestmark = pytest.mark.shared


def test_every_mutant_gets_its_label(shared):
    mutants = [json.loads(line) for line in (shared / "hivm/mutants.jsonl").read_text().splitlines()]
    assert len(mutants) == 187
    wrong = []
    for mutant in mutants:
        folder = shared / "hivm/corpus" / mutant["kernel"]
        lines = (folder / mutant["file"]).read_text().split("\n")
        for number, replacement in mutant["lines"].items():
            lines[int(number) - 1] = replacement
        result = tiletick.check(text="\n".join(lines), launch=folder / "launch.json", notes=False)
        kinds = {finding.kind for finding in result.findings if finding.severity == "error"}
        verdict = "sync" if kinds & {"deadlock", "flag"} else "race" if "race" in kinds else str(kinds or "clean")
        if verdict != mutant["verdict"]:
            wrong.append((mutant, verdict))
    assert not wrong


@pytest.mark.parametrize(
    ("name", "kind", "lines", "words"),
    [
        ("accumulator", "race", [49], "barrier on V"),
        ("chained_matmul", "deadlock", [25, 27, 29], "FIX->MTE1"),
        ("double_set", "flag", [15, 16], "still set"),
    ],
)
def test_miscompiles_are_found_and_explained(shared, name, kind, lines, words):
    finding = tiletick.check(shared / f"hivm/miscompiles/{name}.mlir").findings[0]
    assert (finding.kind, finding.lines) == (kind, lines)
    assert words in " ".join([finding.message, *finding.notes, finding.fix])


def test_the_same_input_synchronised_correctly_is_clean(shared):
    result = tiletick.check(shared / "hivm/miscompiles/accumulator.clean.mlir")
    assert not result.findings
    # The store overlaps little only because the loads set the pace.
    assert [group["paced_by"] for group in result.ping_pong] == ["MTE2", None]


def test_a_unit_flag_that_is_never_updated_hangs_the_fixpipe(shared):
    folder = shared / "hivm/corpus/matmul_kloop"
    text = (folder / "unit_flag.mlir").read_text().replace("ENABLED_WITH_UPDATE", "ENABLED_WITHOUT_UPDATE", 1)
    (hang,) = tiletick.check(text=text, launch=folder / "launch.json", notes=False).findings
    assert hang.kind == "deadlock"
    assert "no product has set it" in hang.message


def test_buffering_and_sync_modes_rank_as_on_hardware(shared):
    folder = shared / "hivm/corpus/axpy_loop"
    variants = ("mb_on", "mb_off", "barrier_all")
    on, off, barriers = (
        tiletick.simulate(folder / f"{v}.mlir", launch=folder / "launch.json").cycles for v in variants
    )
    assert on < off < barriers
