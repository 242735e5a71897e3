"""Runs short Triton scripts on ivcore11. Each compares its own values with numpy, so a wrong one is a finding."""

import textwrap

import tiletick

PRELUDE = """import numpy as np, triton, triton.language as tl, triton.experimental.tle.language as tle
from numpy.testing import assert_allclose as close
jit, alloc, ptr = triton.jit, tle.gpu.alloc, tle.gpu.local_ptr
x = np.random.default_rng(0).standard_normal(1 << 16).astype("f4")
out = np.zeros_like(x)
@jit
def grid(R: tl.constexpr, C: tl.constexpr, stride):
    return tl.arange(0, R)[:, None] * stride + tl.arange(0, C)[None, :]
"""


def run(script, *, target="ivcore11", exact=True, figures=None, **blanks):
    """`$name` in the script stands for `blanks[name]`."""
    for name in sorted(blanks, key=len, reverse=True):
        script = script.replace(f"${name}", str(blanks[name]))
    text = PRELUDE + textwrap.dedent(script)
    return tiletick.simulate("script.py", text=text, target=target, exact=exact, figures=figures or {})


def clean(script, **options):
    result = run(script, **options)
    assert [finding.message for finding in result.findings if finding.severity != "note"] == []
    return result


def found(result, kind):
    findings = [finding for finding in result.findings if finding.kind == kind]
    assert findings, [finding.message for finding in result.findings]
    return findings[0]


def source_lines(result, finding):
    lines = result.sources["script.py"].splitlines()
    return " ".join(lines[number - 1].strip() for number in finding.lines)


def remark(result, topic):
    return next(each for each in result.timelines[-1].remarks if each.topic == topic)


def count(result, name):
    timeline = result.timelines[-1]
    return sum(timeline.form(row).name == name for row in range(len(timeline)))
