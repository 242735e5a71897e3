from functools import partial
from pathlib import Path

import pytest

import tiletick
from tiletick.driver import job
from tiletick.plugins import Plugins
from tiletick.sim.engine.settings import Settings
from tiletick.sim.sampling.warm_up import WarmUp

AXPY = Path(__file__).parents[2] / "examples/hivm/axpy.mlir"


def test_a_sampled_run_says_so_and_stays_close(monkeypatch):
    monkeypatch.setattr(job, "Settings", partial(Settings, sample_instructions=5000))
    buffer = {"dtype": "float32", "shape": [400 * 8192 - 1]}
    launch = {"grid": [400], "args": {"3": buffer, "4": buffer, "5": buffer, "6": 1.5}}
    options = {"launch": launch, "values": False, "figures": {"cores.vector": 4}}
    exact, sampled = (tiletick.simulate(AXPY, exact=exact, **options) for exact in (True, False))
    assert (exact.exact, sampled.exact) == (True, False)
    assert sampled.instructions < exact.instructions / 5
    assert sampled.cycles == pytest.approx(exact.cycles, rel=0.03)
    assert sampled.time_us == pytest.approx(exact.time_us, rel=0.03)
    assert any("of 400 blocks" in text for text in sampled.unchecked)
    assert [finding.kind for finding in sampled.findings] == ["bounds"] * 3


def ring(slots, trips):
    """Loads run `slots - 1` tiles ahead of the stores, through a ring. The offset is carried, and ends one too far."""
    tile, part = (
        "memref<256xf32, #hivm.address_space<ub>>",
        "memref<256xf32, strided<[1], offset: ?>, #hivm.address_space<gm>>",
    )
    whole = "memref<?xf32, #hivm.address_space<gm>>"
    flags = "".join(f"hivm.hir.VERB[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID{n}>]\n" for n in range(slots))
    return f"""func.func @ring(%x: {whole}, %y: {whole}) {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %step = arith.constant 256 : index
      %trips = arith.constant {trips} : index
      %slots = arith.constant {slots} : i64
      %bytes = arith.constant 1024 : i64
      {flags.replace("VERB", "set_flag")}
      %end = scf.for %i = %c0 to %trips step %c1 iter_args(%at = %c0) -> index {{
        %n = arith.index_cast %i : index to i64
        %slot = arith.remui %n, %slots : i64
        %address = arith.muli %slot, %bytes : i64
        %tile = hivm.hir.pointer_cast(%address) : {tile}
        %from = memref.reinterpret_cast %x to offset: [%at], sizes: [256], strides: [1] : {whole} to {part}
        %into = memref.reinterpret_cast %y to offset: [%at], sizes: [256], strides: [1] : {whole} to {part}
        hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, %slot]
        hivm.hir.load ins(%from : {part}) outs(%tile : {tile})
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE3>, %slot]
        hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE3>, %slot]
        hivm.hir.store ins(%tile : {tile}) outs(%into : {part})
        hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, %slot]
        %next = arith.addi %at, %step : index
        scf.yield %next : index
      }}
      {flags.replace("VERB", "wait_flag")}
      return
    }}"""


@pytest.mark.parametrize("slots", [2, 3, 7])
def test_a_long_loop_is_sampled_in_whole_turns_of_its_ring(monkeypatch, slots):
    monkeypatch.setattr(job, "Settings", partial(Settings, sample_instructions=2000))
    buffers = [{"dtype": "float32", "shape": [1201 * 256 - short]} for short in (0, 1)]
    options = {"text": ring(slots, 1201), "launch": {"args": dict(zip("01", buffers))}, "values": False, "notes": False}
    exact, sampled = (tiletick.simulate(exact=exact, **options) for exact in (True, False))
    assert (exact.exact, sampled.exact) == (True, False)
    assert sampled.instructions < exact.instructions / 3
    assert sampled.cycles == pytest.approx(exact.cycles, rel=0.01)
    assert any("outer loop" in text for text in sampled.unchecked)
    assert [(f.kind, f.message) for f in sampled.findings] == [(f.kind, f.message) for f in exact.findings]
    assert [finding.kind for finding in sampled.findings] == ["bounds"]
    numbers = sampled.timelines[0].iterations.number
    assert not ((numbers[1:] - numbers[:-1] - 1) % slots).any()


def test_a_loop_whose_offset_grows_with_its_index_runs_whole():
    text = ring(2, 300).replace("arith.addi %at, %step", "arith.addi %at, %i").replace("%at], sizes", "%c0], sizes")
    assert tiletick.simulate(text=text, values=False, notes=False).exact


KERNELS = """
import triton
import triton.language as tl

@triton.jit
def some(x, out, period, used):
    if tl.program_id(0) % period < used:
        for step in range(2):
            at = tl.program_id(0) * 4096 + step * 2048 + tl.arange(0, 2048)
            tl.store(out + at, tl.exp(tl.load(x + at)))

@triton.jit
def tabled(x, out, period, used):
    at = tl.arange(0, 4096)
    tl.store(out + tl.program_id(0) * 4096 + at, tl.load(x + tl.program_id(0) % period * 4096 + at))
"""


def both_ways(monkeypatch, folded, kernel, rows, period, used=0, **figures):
    monkeypatch.setattr(job, "Settings", partial(Settings, sample_instructions=400))
    x, out = ({"dtype": "float32", "shape": [count, 4096]} for count in (rows, 300))
    launch = {"kernel": kernel, "grid": [300], "args": {"x": x, "out": out, "period": period, "used": used}}
    launch["options"] = {"fold_grid": folded}
    options = {"text": KERNELS, "launch": launch, "values": False, "figures": {"cores.vector": 2, **figures}}
    exact, sampled = (tiletick.simulate("kernels.py", exact=exact, notes=False, **options) for exact in (True, False))
    assert sampled.cycles == pytest.approx(exact.cycles, rel=0.03)
    return sampled


@pytest.mark.parametrize(("period", "used", "declined"), [(7, 4, False), (100, 5, True)])
def test_uneven_blocks_are_weighed_by_their_work_or_all_timed(monkeypatch, period, used, declined):
    assert both_ways(monkeypatch, False, "some", 300, period, used).exact == declined


def test_a_table_that_skipped_blocks_have_read_is_found_in_l2(monkeypatch):
    assert not both_ways(monkeypatch, False, "tabled", 61, 61, **{"hbm.bandwidth": 65}).exact


def test_a_sample_waits_until_cores_that_read_in_step_have_drifted_apart():
    shares = iter([0.33, 0.17, 0.0, 0.12, 0.01, 0.0])
    warm_up = WarmUp(Plugins().target("Ascend910B1").hardware, lambda: next(shares))
    assert [warm_up.is_over(1000) for _ in range(6)] == [False] * 5 + [True]
