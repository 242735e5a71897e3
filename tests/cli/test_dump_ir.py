import re
from pathlib import Path

import pytest

import tiletick

KERNEL = Path(__file__).parents[2] / "examples/sweep/add.py"
BUFFER = '{"dtype": "float32", "shape": [2048]}'


@pytest.fixture
def add(cli):
    Path("add.py").write_text(KERNEL.read_text())
    arguments = f'"x": {BUFFER}, "y": {BUFFER}, "out": {BUFFER}, "n": 2048'
    Path("add.json").write_text(f'{{"grid": 2, "constexpr": {{"BLOCK": 1024}}, "args": {{{arguments}}}}}')
    return "add.py --launch add.json --compiler own"


def passes(text):
    return re.findall(r"^// ----- after (.*) -----$", text, re.M)


@pytest.mark.parametrize("command", ["run", "check", "advise"])
def test_a_bare_flag_prints_every_pass_and_leaves_the_json_alone(command, cli, add):
    dumped = cli(f"{command} --dump-ir {add} --json")
    assert (dumped.status, dumped.json) == (0, cli(f"{command} {add} --json").json)
    assert passes(dumped.err)[:2] == ["frontend", "addresses"]
    assert re.search(r"= addf\(.*\) : tile<1024xf32>  // add.py:14", dumped.err)


def test_one_pass_can_be_chosen(cli, add):
    assert passes(cli(f"run {add} --dump-ir=addresses").err) == ["addresses"]


def test_an_unknown_pass_is_refused_with_those_that_ran(cli, add):
    status, _, error = cli(f"check {add} --dump-ir=adresses")
    assert status == 2
    assert re.search(r"no pass `adresses` ran \(did you mean `addresses`\?\); these did: frontend, addresses", error)


@pytest.mark.usefixtures("add")
def test_the_keyword(capsys):
    tiletick.simulate("add.py", launch="add.json", compiler="own")
    assert capsys.readouterr().err == ""
    tiletick.simulate("add.py", launch="add.json", compiler="own", dump_ir="frontend")
    assert passes(capsys.readouterr().err) == ["frontend"]
