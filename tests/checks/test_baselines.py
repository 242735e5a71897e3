"""A baseline hides what it has seen, and nothing that has appeared since."""

import json
from itertools import chain

import pytest
from checks.kernels import add, barrier, buffer, fill, function, load, loop, pair, set_flag, store, tile_of, when
from triton_host.scripts import write

import tiletick
from tiletick.driver.baseline import Baseline, suppress, write_baseline

ALL = barrier("ALL")
START = [buffer("a", 0), buffer("b", 256), tile_of("in", "x"), tile_of("out", "y")]


@pytest.fixture
def news(tmp_path):
    """The findings of the second input that a baseline of the first does not hide."""

    def compare(before, after, **options):
        path = tmp_path / "known.json"
        check = lambda given, **more: tiletick.check(**given, notes=False, **options, **more)  # noqa: E731
        before, after = ({"text": each} if isinstance(each, str) else {"path": each} for each in (before, after))
        known = check(before).findings
        assert known
        write_baseline(known, path)
        assert check(before, baseline=path).findings == []
        return check(after, baseline=path).findings

    return compare


def unsynchronised(groups):
    return function(
        START, *chain(*[[load("a", "in"), add("a", "a", "a"), store("a", "out"), barrier("MTE3")]] * groups)
    )


def test_new_races_past_those_that_are_explained(news):
    text = unsynchronised(61)
    found = news(unsynchronised(60), text)
    last_group = range(text.count("\n") - 5, text.count("\n") - 1)
    assert len(found) == 4
    assert all(finding.labels[0].site.line in last_group and finding.fix for finding in found)


def test_a_second_hazard_between_the_same_lines(news):
    def kernel(back):
        return function(START, loop("%c3", load("a", "in"), store("a", "out"), barrier("MTE2"), barrier("MTE3"), back))

    [race] = news(kernel(pair("MTE3", "MTE2")), kernel(""))
    assert "WAR from MTE3 to MTE2" in race.notes[-1]


def test_a_value_that_used_to_pass(news):
    def kernel(test):
        guarded = [f"%safe = arith.cmpi {test}, %n, %c2 : index", when("%safe", ALL)]
        return function(START, load("a", "in"), guarded, store("a", "out"), ALL, arguments=", %n: index")

    [race] = news(kernel("ne"), kernel("sgt"))
    assert "with %n = 0" in race.notes[-1] or "with n = 0" in race.notes[-1]
    assert news(kernel("sgt"), kernel("ne")) == []


def test_a_warning_that_becomes_an_error(news):
    racing = [fill("a"), ALL, store("a", "out"), load("b", "out"), ALL]
    unused, used = function(START, racing), function(START, racing, store("b", "in"), ALL)
    assert [finding.severity for finding in news(unused, used)] == ["error"]
    assert news(used, unused) == []


def test_a_further_use_of_a_bad_id_and_another_fault_at_its_line(news):
    balanced, left_set = pair("V", "MTE2", "%id"), set_flag("V", "MTE2", "%id")
    start = "%id = arith.constant 9 : i64"
    assert len(news(function(start, balanced), function(start, balanced, left_set))) == 2


HELPER = """
@triton.jit
def put(out):
    tl.store(out, tl.program_id(0))

@triton.jit
def first(x, y, BOTH: tl.constexpr):
    put(x)
    if BOTH:
        put(y)

@triton.jit
def second(x):
    put(x)

x, y = np.zeros(8, "i4"), np.zeros(8, "i4")
first[(2,)](x, y, False)
"""


@pytest.mark.parametrize(("more", "told"), [("second[(2,)](x)", "in second"), ("first[(2,)](x, y, True)", "on x, y")])
def test_a_known_line_in_another_kernel_or_on_another_buffer(tmp_path, news, more, told):
    [race] = news(write(tmp_path, HELPER), write(tmp_path, HELPER + more, "later.py"), compiler="own")
    assert told in race.notes[-1]


def test_an_entry_is_used_once_in_all_cases_of_a_file(news):
    once = unsynchronised(1)
    assert len(news(once, f"{once}// -----\n{once}")) == 2


def test_an_entry_is_used_once_in_all_inputs(tmp_path):
    first, second = (tiletick.check(text=unsynchronised(1), notes=False).findings for _ in range(2))
    write_baseline(first, tmp_path / "known.json")
    baseline = Baseline(tmp_path / "known.json")
    assert (suppress(first, (), baseline), suppress(second, (), baseline)) == ([], second)


@pytest.mark.parametrize(
    ("body", "blocks", "released"),
    [
        ([store("a", "out"), ALL], 1, "89fa9fa641ae3a40"),
        ([fill("a"), ALL, store("a", "out"), ALL], 2, "d4393a50e968999b"),
    ],
)
def test_a_baseline_of_the_first_release_hides_a_finding_whose_severity_has_changed(tmp_path, body, blocks, released):
    entries = [{"kind": "", "message": "", "details": {"fingerprint": released}}]
    (tmp_path / "known.json").write_text(json.dumps({"format": 1, "findings": entries}))
    options = {"launch": {"grid": [blocks]}, "baseline": tmp_path / "known.json", "notes": False}
    result = tiletick.check(text=function(START, body), **options)
    assert (result.findings, result.suppressed) == ([], 1)
