"""Writes small host scripts, and runs them."""

import subprocess
import sys
import textwrap

import tiletick

PRELUDE = """\
import numpy as np
import triton
import triton.language as tl

@triton.jit
def add(x, y, out, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    total = tl.load(x + i, mask=i < n) + tl.load(y + i, mask=i < n)
    tl.store(out + i, total, mask=i < n)  # the store

x, y, out = np.arange(100, dtype="f4"), np.ones(100, "f4"), np.zeros(100, "f4")
"""


def write(folder, body, name="script.py", prelude=PRELUDE):
    path = folder / name
    path.write_text(prelude + textwrap.dedent(body))
    return path


def line_of(path, text):
    (number,) = [number for number, line in enumerate(path.read_text().split("\n"), 1) if text in line]
    return number


def faults(result):
    return [finding for finding in result.findings if finding.severity != "note"]


def passes(folder, body, **options):
    """The script's own assertions hold, it launches something, and nothing is found."""
    result = tiletick.simulate(write(folder, body), **options)
    assert [(finding.message, finding.lines) for finding in faults(result)] == []
    assert result.timelines
    return result


def command(*words, module="tiletick", folder=None):
    return subprocess.run([sys.executable, "-m", module, *map(str, words)], capture_output=True, text=True, cwd=folder)
