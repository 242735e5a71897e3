"""An argument is called unwritten only if no store can reach it."""

import pytest
from triton_host.scripts import passes

from tiletick.frontends.triton import session

KERNEL = """
@triton.jit
def kernel(x, y, out, n):
    i = tl.arange(0, 4)
    value = tl.load(x + i) + tl.load(y + i)
    {body}

kernel[(1,)]({arguments}, 2)
"""
LOOP = "p, q = out, y\n    for _ in range(n):\n        tl.store(p + i, value)\n        p, q = q, p"


@pytest.mark.parametrize(
    ("body", "arguments", "written"),
    [
        ("tl.store(out + i, value)", "x, y, out", {"out"}),
        ("tl.atomic_add(y + i, value)", "x, y, out", {"y"}),
        ("tl.store((x if n > 1 else out) + i, value)", "x, y, out", {"x", "out"}),
        ("tl.store(out.to(tl.pointer_type(tl.int32)) + i, i)", "x, y, out", {"out"}),
        ("tl.store(out + i, value)", "x, y, y[8:]", {"y/out"}),
        ("tl.store(out.to(tl.int64).to(tl.pointer_type(tl.float32)) + i, value + n)", "x, y, out", None),
        (LOOP, "x, y, out", {"y", "out"}),
    ],
)
def test_the_buffers_that_a_kernel_may_write(tmp_path, monkeypatch, body, arguments, written):
    simulate, found = session.Session.simulate, set()

    def noted(self, compiled, grid, storage):
        timeline = simulate(self, compiled, grid, storage)
        found.update(buffer.allocation.name for buffer in storage.written_buffers())
        return timeline

    monkeypatch.setattr(session.Session, "simulate", noted)
    passes(tmp_path, KERNEL.format(body=body, arguments=arguments), compiler="own")
    assert found == written if written else "out" in found
