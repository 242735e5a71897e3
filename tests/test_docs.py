"""The docs name everything that is public, and their examples run."""

import inspect
import re
import shlex
import shutil
from pathlib import Path

import pytest

import tiletick
from tiletick.cli import commands, main
from tiletick.plugins import hookspecs

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text()


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.S | re.M)


@pytest.fixture
def beside_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def test_every_command_is_listed():
    assert [name for name in commands() if f"`{name}" not in page("commands")] == []


def test_every_hook_is_listed_with_its_arguments():
    for name, hook in vars(hookspecs).items():
        if name.startswith("tiletick_"):
            assert f"`{name}({', '.join(inspect.signature(hook).parameters)})`" in page("plugins")


def test_every_key_of_the_json_is_listed():
    data = tiletick.check(ROOT / "examples/hivm/accumulator.mlir").to_json()
    assert [key for key in (*data, *data["findings"][0]) if f"`{key}`" not in page("commands")] == []


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.name)
def test_links_lead_somewhere(path):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", re.sub(r"```.*?```|`[^`\n]*`", "", path.read_text(), flags=re.S))
    assert [target for target in targets if not (path.parent / target).exists()] == []
    assert path.name == "README.md" or f"docs/{path.name}" in PAGES[0].read_text()


@pytest.mark.parametrize(
    "path", [path for path in PAGES if blocks(path.read_text(), "console")], ids=lambda path: path.name
)
@pytest.mark.usefixtures("beside_examples")
def test_console_examples_run(path):
    """In a `console` block, `$ tiletick ...` exits with 0 unless its comment says "exits with 1"."""
    commands = re.findall(r"^\$ tiletick (.*)", "".join(blocks(path.read_text(), "console")), re.M)
    assert commands, "no line of its console blocks would be run"
    for command in commands:
        assert main(shlex.split(command, comments=True)) == ("exits with 1" in command), command


@pytest.mark.usefixtures("beside_examples")
def test_the_api_example_runs(capsys):
    exec(blocks(page("api"), "python")[0], {})
    assert "error [49]" in capsys.readouterr().out


@pytest.mark.usefixtures("beside_examples")
def test_the_target_file_example_loads():
    Path("roomy.toml").write_text(blocks(page("commands"), "toml")[0])
    assert tiletick.simulate("examples/hivm/axpy.mlir", target="roomy.toml").target == "RoomyB3"
