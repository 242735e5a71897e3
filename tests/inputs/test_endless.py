"""A loop that never ends, or is absurdly long, is refused at its line after a small part of the limit."""

import re
from contextlib import nullcontext
from pathlib import Path

import pytest

import tiletick
from tiletick.sim.engine import watchdog
from tiletick.sim.io.source import InputError

KERNEL = """import triton
import triton.language as tl
@triton.jit
def k(x, n):
    i = 0
    {loop}:
        tl.store(x + 256 + tl.arange(0, 64), tl.load(x + tl.arange(0, 64)))
        i += 1
"""
LAUNCH = {"kernel": "k", "args": {"x": {"dtype": "float32", "shape": [512]}, "n": 2_000_000}}
LIMIT = 5_000_000


@pytest.fixture(autouse=True)
def steps(monkeypatch):
    """How far the run had come at each look. Less evidence is asked for, to keep the tests short."""
    seen, look = [], watchdog.Watchdog.require_end
    monkeypatch.setattr(watchdog, "_LEAST_EVIDENCE", 1)
    monkeypatch.setattr(watchdog, "_FULL_EVIDENCE", 2_000)
    monkeypatch.setattr("tiletick.sim.engine.thread._CHECKPOINT_STEPS", 500)

    def require_end(self, thread, steps, **options):
        seen.append(steps)
        look(self, thread, steps, **options)

    monkeypatch.setattr(watchdog.Watchdog, "require_end", require_end)
    return seen


def simulate(loop, target="Ascend910B1"):
    Path("k.py").write_text(KERNEL.format(loop=loop))
    return tiletick.simulate("k.py", launch=LAUNCH, target=target, max_instructions=LIMIT)


@pytest.mark.parametrize(
    ("loop", "target", "cause"),
    [
        ("while n > 0", "Ascend910B1", "never ends since nothing in its condition changes"),
        ("while i != -n", "ivcore11", "may never end"),
        ("while i >= tl.program_id(0)", "mesh", "may never end"),
        ("while tl.load(x) < 5", "Ascend910B1", "waits for memory to change"),
        ("for j in range(n)", "ivcore11", "at its pace"),
    ],
)
def test_it_is_refused_early(loop, target, cause, steps):
    with pytest.raises(InputError, match=rf"k.py:6:5: .*{cause}.*--max-instructions"):
        simulate(loop, target)
    assert steps[-1] < 10_000


@pytest.mark.parametrize("loop", ["while i < 300", "while (tl.load(x) < 5) & (i < 300)"])
def test_a_loop_that_ends_is_left_alone(loop, steps):
    assert simulate(loop).instructions > 600
    assert len(steps) > 2


@pytest.mark.parametrize(("last", "ends"), [(499, True), (500, False)])
def test_a_counter_is_refused_just_as_when_it_is_followed_step_by_step(last, ends, monkeypatch):
    Path("k.py").write_text(KERNEL.format(loop=f"while i != {last}"))
    for leap_after in (64, -1):
        monkeypatch.setattr("tiletick.sim.engine.termination._LEAP_AFTER", leap_after)
        with nullcontext() if ends else pytest.raises(InputError, match="may never end"):
            tiletick.simulate("k.py", launch=LAUNCH, max_instructions=250_000)


def test_a_cycle_of_branches_is_refused_early(steps):
    text = """func.func @k() {
      %zero = arith.constant 0 : i64
      %two = arith.constant 2 : i64
      %seven = arith.constant 7 : i64
      cf.br ^again(%zero : i64)
    ^again(%i: i64):
      hivm.hir.pipe_barrier[<PIPE_ALL>]
      %next = arith.addi %i, %two : i64
      %more = arith.cmpi ne, %next, %seven : i64
      cf.cond_br %more, ^again(%next : i64), ^done
    ^done:
      return
    }"""
    with pytest.raises(InputError, match=r"<text>:10:.*10,000 iterations"):
        tiletick.simulate(text=text, max_instructions=LIMIT)
    assert steps[-1] < 1_000
    assert tiletick.simulate(text=re.sub("constant 7", "constant 700", text)).instructions == 350


def test_unrolled_loops_count_together():
    loops = "for a in tl.static_range(300):\n      for b in tl.static_range(300)"
    with pytest.raises(InputError, match=r"k.py:7:7: this unrolled loop, with those around it, .*--max-operations"):
        simulate(loops)
