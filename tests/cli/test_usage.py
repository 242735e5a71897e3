"""A slip on the command line is answered with the next step, and the examples in the help are ones that parse."""

import re
import shlex

import pytest

from tiletick.cli import commands, parser_of


@pytest.mark.parametrize(
    ("command", "hint"),
    [
        ("chekc ping_pong.mlir", "did you mean `check`?"),
        ("ping_pong.mlir", "`tiletick run ping_pong.mlir`"),
        ("run ping_pong.mlir --taget wormhole", "did you mean `--target`?"),
        ("run ping_pong.mlir --exa", "there is no option --exa"),
        ("run script.py --n 3", "go after `--`"),
        ("run ping_pong.mlir launch.json", "goes after --launch"),
        ("run launch.json", "is a launch file"),
        ("run ping_pong.mlir --target 910b3", "did you mean `Ascend910B3`?"),
        ("run ping_pong.mlir --frontend hivn", "did you mean `hivm`?"),
        ("run", "`tiletick run --help`"),
    ],
)
def test_a_slip_gets_a_hint(cli, command, hint):
    status, out, err = cli(command)
    assert (status, out) == (2, "")
    assert hint in err
    assert len(err.splitlines()) <= 2


def test_bad_usage_is_json_too(cli):
    assert "--taget" in cli("run ping_pong.mlir --taget x --json").json["error"]


def test_help_lists_the_commands(cli):
    assert [name for name in commands() if f"\n  {name} " not in cli("--help").out] == []
    assert cli("help run").out == cli("run --help").out


@pytest.mark.parametrize("command", commands())
def test_the_examples_in_the_help_parse(command):
    examples = re.findall(
        r"\btiletick (\w+)((?: \S+)*)", parser_of(command).epilog.partition("examples:")[2].split("\n\n")[0]
    )
    assert command in dict(examples)
    for name, words in examples:
        parser_of(name).parse_intermixed_args(shlex.split(words.partition(" -- ")[0]))
