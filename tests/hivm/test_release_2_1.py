"""Against the reference data of compiler 2.1.0, and against that compiler."""

import pytest
from hivm.support import bishengir_opt, faults, matches_expectation, outline, parse_text

import tiletick
from tiletick.frontends.hivm.fuzz.generate import generate
from tiletick.frontends.hivm.fuzz.kernels import SCALARS, arguments, render


def corpus(shared):
    paths = sorted(shared.glob("hivm/corpus-2.1/*/a2.mlir"))
    assert len(paths) == 20
    return paths


def vendor_prints(text, *flags):
    return bishengir_opt(text, *flags, release="2.1.0")


@pytest.mark.shared
def test_the_corpus(shared):
    for path in corpus(shared):
        result = tiletick.simulate(path, launch=path.with_suffix(".json"), exact=True)
        assert (faults(result), result.unchecked) == ([], []), path
        assert matches_expectation(result, path.with_suffix(".json")), path


@pytest.mark.shared
def test_the_corpus_is_clean_with_no_launch_file(shared):
    for path in corpus(shared):
        result = tiletick.check(path, notes=False)
        assert (faults(result), result.unchecked) == ([], []), path


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "kind", "line", "words"),
    [
        ("sibling_if_deadlock", "deadlock", 34, "MTE1"),
        ("inject_race", "race", 55, "`vabs`"),
        ("no_flags", "race", 35, "after `load`"),
    ],
)
def test_the_miscompiles_are_found(shared, name, kind, line, words):
    result = tiletick.check(shared / "hivm" / "miscompiles-2.1" / f"{name}.mlir")
    first = result.findings[0]
    assert (first.severity, first.kind) == ("error", kind)
    assert line in first.lines
    assert words in first.message


@pytest.mark.shared
@pytest.mark.vendor
def test_custom_and_generic_form_agree(shared):
    for path in corpus(shared):
        generic = vendor_prints(path.read_text(), "--mlir-print-op-generic")
        assert outline(parse_text(generic)) == outline(parse_text(path.read_text())), path


@pytest.mark.vendor
@pytest.mark.parametrize("sync_pass", ["--hivm-graph-sync-solver", "--hivm-inject-sync"])
def test_slots_and_counters_rotate_as_in_the_vendors_expansion(sync_pass):
    def behaviour(text, scalars):
        (timeline,) = tiletick.check(text=text, vary={position: [3] for position in scalars}, notes=False).timelines
        return timeline.accesses.address.tolist(), [timeline.form(row).flag for row in range(len(timeline))]

    compared = 0
    for body in (generate(11, number) for number in range(60)):
        scalars = [str(position) for position, name in enumerate(arguments(body)) if name in SCALARS]
        synchronised = vendor_prints(render(body), sync_pass)
        if "multi_buffer_counter" in synchronised and "hivm.multi_buffer =" in synchronised:
            expanded = vendor_prints(synchronised, "--hivm-enable-multi-buffer", "--hivm-lower-multi-buffer-counter")
            assert behaviour(synchronised, scalars) == behaviour(expanded, scalars), render(body)
            compared += 1
    assert compared > 8
