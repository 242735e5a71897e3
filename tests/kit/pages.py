"""The files and commands of the tutorial, and the small input of each of our frontends."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
INPUTS = Path(__file__).with_name("inputs")
MACHINES = ("Ascend910B1", "ivcore11", "wormhole")


def write_tutorial(folder):
    """Writes its files, and returns its commands."""
    text = (ROOT / "docs/tutorial.md").read_text()
    for name, contents in re.findall(r"^`([\w.]+)`:\n\n```\w+\n(.*?)^```", text, re.S | re.M):
        (folder / name).write_text(contents)
    return shell_commands(text)


def shell_commands(text):
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M)
    return [shlex.split(line, comments=True) for block in blocks for line in block.splitlines()]
