"""Against the reference data and the vendor's compiler."""

import json

import pytest
from hivm.support import DATA, bishengir_opt, cases, faults, matches_expectation, outline, parse_text, workloads

import tiletick
from tiletick.sim.io.source import InputError

pytestmark = pytest.mark.shared


def corpus(shared):
    """Each distinct file, its launch file, and whether it is "clean", a "hazard" or for the "a5"."""
    paths = sorted(shared.glob("hivm/corpus/*/launch.json"))
    assert paths, f"{shared} has no corpus"
    for path in paths:
        launch = json.loads(path.read_text())
        kinds = {launch["files"][variant]: "hazard" for variant in launch["hazards"]} | {"a5.mlir": "a5"}
        for name in sorted(set(launch["files"].values())):
            yield path.with_name(name), path, kinds.get(name, "clean")


def vendor_cases(shared):
    return [(path, text) for path in sorted(shared.glob("hivm/vendor-tests/*.mlir")) for text in cases(path)]


def has_opaque(operations):
    return any(op.opaque for top in operations for op in top.walk())


def test_the_corpus(shared):
    verdicts = []
    for path, launch, kind in corpus(shared):
        if kind == "a5":
            with pytest.raises(InputError, match="950"):
                tiletick.simulate(path, launch=launch)
        else:
            result = tiletick.simulate(path, launch=launch, exact=True)
            if kind == "clean":
                assert faults(result) == [], path
                assert matches_expectation(result, launch), path
            elif path.stem == "no_sub_block":  # both vector cores store the same tile
                assert (result.ok, faults(result)) == (True, ["race"])
                assert matches_expectation(result, launch), path
            else:
                assert not result.ok, path
        verdicts.append(kind)
    assert [verdicts.count(kind) for kind in ("clean", "hazard", "a5")] == [64, 5, 6]


def test_clean_files_are_clean_with_no_launch_file(shared):
    for path, _, kind in corpus(shared):
        if kind == "clean":
            assert faults(tiletick.simulate(path, exact=True)) == [], path


def test_every_vendor_case_on_memrefs_translates(shared):
    translated = 0
    for path, text in vendor_cases(shared):
        operations = parse_text(text)
        if not has_opaque(operations) and "tensor<" not in "".join(text[op.start : op.end] for op in operations):
            assert all(workload.translation for workload in workloads(text)), path
            translated += 1
    assert translated > 130


@pytest.mark.vendor
def test_custom_and_generic_form_agree(shared):
    texts = [path.read_text() for path, _, kind in corpus(shared) if kind != "a5"]
    texts += [text for _, text in vendor_cases(shared)] + [(DATA / "every_form.mlir").read_text()]
    compared = 0
    for text in texts:
        custom = parse_text(text)
        generic = bishengir_opt(text, "--mlir-print-op-generic", "--mlir-print-debuginfo")
        if generic and not has_opaque(custom):
            located = parse_text(generic)
            assert outline(located) == outline(custom)
            sync = [
                [op for top in tree for op in top.walk() if op.name.startswith("hivm.")] for tree in (custom, located)
            ]
            assert [op.line for op in sync[0]] == [op.origin[0].line for op in sync[1]]
            compared += 1
    assert compared > 190


@pytest.mark.vendor
@pytest.mark.parametrize("sync_pass", ["-hivm-graph-sync-solver", "-hivm-inject-sync"])
def test_vendor_cases_run_with_no_launch_file_once_synchronised(shared, sync_pass):
    ran = 0
    for path, text in vendor_cases(shared):
        earlier = ["-hivm-plan-memory"] * (path.stem == "plan-memory")
        earlier += ["-hivm-cross-core-gss"] * any(word in path.stem for word in ("block", "cross-core", "preload"))
        synchronised = bishengir_opt(text, *earlier, sync_pass)
        if synchronised and "tensor<" not in synchronised:
            assert tiletick.check(text=synchronised).timelines, path
            ran += 1
    assert ran > 110


@pytest.mark.vendor
def test_slots_rotate_as_in_the_vendors_expansion(shared):
    def copies(text):
        return sum(op.name == "hivm.hir.copy" for top in parse_text(text) for op in top.walk())

    def addresses(text):
        return [timeline.accesses.address.tolist() for timeline in tiletick.simulate(text=text, exact=True).timelines]

    texts = cases(shared / "hivm/vendor-tests/enable-multi-buffer.mlir")
    texts += [path.read_text() for path in sorted(shared.glob("hivm/corpus/*/multi_addr.mlir"))]
    for text in texts:
        expanded = bishengir_opt(text, "-hivm-enable-multi-buffer")
        if copies(expanded) == copies(text):
            assert addresses(text) == addresses(expanded)
        else:  # the pass also copies a slot that a loop carries
            assert list(map(set, addresses(text))) == list(map(set, addresses(expanded)))
    assert len(texts) > 12
