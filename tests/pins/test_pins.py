"""Each input gives what it gave when it was recorded. record.py says how to see a change in full, and to accept it."""

import pytest
from pins import store
from pins.cases import ROOT, all_cases
from pins.observe import observe

CASES = all_cases()


def parameters():
    for name, case in CASES.items():
        yield pytest.param(name, id=name, marks=[getattr(pytest.mark, mark) for mark in case.marks])


@pytest.mark.parametrize("name", list(parameters()))
def test_pin(name, request):
    case = CASES[name]
    root = request.getfixturevalue("shared") if "shared" in case.marks else ROOT
    changes = store.differences(store.read()[name], observe(case, root / case.folder).pin)
    if changes:
        hint = f"in full: python -m pins.record --show {name}"
        pytest.fail("\n".join([*changes, hint]), pytrace=False)


def test_every_case_has_a_pin():
    assert not CASES.keys() - store.read().keys()


@pytest.mark.shared
def test_every_pin_has_a_case(shared):
    assert not store.read().keys() - CASES.keys()


def test_the_cases_for_the_samplers_are_sampled():
    assert not [name for name, pin in store.read().items() if "sampled" in name and pin["exact"]]
