"""The vendor's compilers: a known miscompile is found, and their approximations raise no alarm."""

import pytest
from miscompiles.stand_in import PRELUDE, verdict

import tiletick

pytestmark = pytest.mark.vendor

DROPPED_LOAD = """
@triton.jit
def scaled_product(a, b, c):
    k, n = tl.arange(0, 64), tl.arange(0, 8)
    for t in range(tl.program_id(0), 2, tl.num_programs(0)):
        r = t * 4 + tl.arange(0, 4)
        left = tl.load(a + r[:, None] * 64 + k[None, :], mask=r[:, None] < 8, other=0.0)
        size = tl.sum(left * left, 1)
        product = tl.dot(left, tl.load(b + k[:, None] * 8 + n[None, :]))
        tl.store(c + r[:, None] * 8 + n[None, :], product * tl.rsqrt(size)[:, None], mask=r[:, None] < 8)

a, b = random.random((8, 64), "f4"), random.random((64, 8), "f4")
scaled_product[(2,)](a, b, np.zeros((8, 8), "f4"), multibuffer=AS == "multibuffer")
"""
UNUSED_LOAD = """
@triton.jit
def accumulate(a, b, out, n):
    rows = tl.arange(0, 32)[:, None]
    at = rows * 32 + tl.arange(0, 32)[None, :]
    product = tl.dot(tl.load(a + at), tl.load(b + at)) * tl.exp(-0.1 * rows)
    tl.store(out + at, tl.load(out + at, mask=rows < n, other=0.0) + product, mask=rows < n)

accumulate[(1,)](*np.ones((3, 32, 32), "f4"), 30)
"""
FUNCTIONS = """
from triton.language.extra.ascend import libdevice

@triton.jit
def functions(x, out):
    i = tl.arange(0, 256)
    v = tl.load(x + i)
    tl.store(out + i, tl.sigmoid(v))
    tl.store(out + 256 + i, tl.fma(v, v, -v))
    tl.store(out + 512 + i, tl.sin(v) + tl.erf(v) + tl.exp2(v))
    tl.store(out + 768 + i, libdevice.tanh(v) + libdevice.sinh(v))
    tl.store(out + 1024 + i, libdevice.asin(v.to(tl.float32) / 4))

for dtype in ("f4", "f2"):
    functions[(1,)](random.uniform(-4, 4, 256).astype(dtype), np.zeros(1280, "f4"))
"""


def check(folder, body, *arguments):
    (folder / "script.py").write_text(PRELUDE + body)
    return tiletick.check(folder / "script.py", compiler="1.2.0", script_arguments=arguments, notes=False)


def test_a_dropped_load_is_found_at_its_dot(tmp_path):
    finding, cause = sorted(check(tmp_path, DROPPED_LOAD, "multibuffer").findings, key=lambda each: each.kind)
    assert cause.kind == "uninitialised"
    source = (PRELUDE + DROPPED_LOAD).split("\n")
    assert (finding.kind, finding.details["index"], finding.details["wrong"]) == ("miscompile", [0, 0], 64)
    assert [source[line - 1].split("(")[0].strip() for line in finding.lines] == ["product = tl.dot", "tl.store"]
    assert check(tmp_path, DROPPED_LOAD, "single").findings == []


def test_the_second_vector_cores_unused_load_is_a_warning(tmp_path):
    assert [(each.kind, each.severity) for each in check(tmp_path, UNUSED_LOAD).findings] == [("race", "warning")]


def test_approximated_functions_are_not_miscompiles(tmp_path):
    assert verdict(check(tmp_path, FUNCTIONS)) == "clean"
