"""The faults in examples/miscompiles are what their pages say."""

import re
from pathlib import Path

import pytest

import tiletick
from tiletick.frontends.hivm.vendor import find_tool, run_tool

FOLDER = Path(__file__).parents[2] / "examples" / "miscompiles"
NAMES = sorted(path.name.removesuffix(".input.mlir") for path in FOLDER.glob("*.input.mlir"))


def read(name, suffix):
    return (FOLDER / f"{name}{suffix}").read_text()


@pytest.mark.parametrize("name", NAMES)
def test_the_launch_gives_the_errors_on_the_page(name):
    result = tiletick.simulate(FOLDER / f"{name}.mlir", launch=FOLDER / f"{name}.launch.json", notes=False)
    quoted = re.findall(r"^\S+: error: (.*?)(?: \(\d+ times\))? \[\w+\]$", read(name, ".md"), re.M)
    assert quoted == [finding.message for finding in result.findings if finding.severity == "error"] != []
    assert read(name, ".input.mlir") in read(name, ".md")
    assert f"({name}.md)" in read("README", ".md")


@pytest.mark.vendor
@pytest.mark.parametrize("name", NAMES)
def test_the_command_gives_the_output(name):
    (flags,) = re.findall(r"^    bishengir-opt (.*) \S+$", read(name, ".md"), re.M)
    done = run_tool(find_tool(given="2.1.0"), flags.split(), read(name, ".input.mlir"))
    assert done.output.strip() == read(name, ".mlir").strip()
