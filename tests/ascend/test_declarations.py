"""What the declarations say without running anything, and what a new op takes."""

import numpy as np
import pytest
from ascend.isa_bench import Bench
from ascend.single_ops import function

import tiletick
from tiletick.hw.ascend.a2.costs.elementwise import OneInstruction
from tiletick.hw.ascend.a2.isa import OPS
from tiletick.hw.ascend.a2.isa.elementwise import ElementwiseOp
from tiletick.hw.ascend.sync_ops import Scope, SyncOp
from tiletick.hw.ascend.target import Ascend
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Mode
from tiletick.sim.ir.program import MachineOp

X = np.arange(64, dtype="f4")


def through_ub(*ops):
    bench = Bench(x=X, out=np.zeros_like(X))
    bench.buffer("a", "64xf32")
    bench.buffer("b", "64xf32")
    for op in ("load ins(x) outs(a)", *ops, "store ins(b) outs(out)"):
        bench.op(op)
    return bench


@pytest.fixture
def vsquare():
    class VSquare(ElementwiseOp, name="vsquare"):
        arity = 1
        function = np.square
        cost = OneInstruction("vmul", "multiply")

    yield
    del OPS["vsquare"]


@pytest.fixture
def simulated(monkeypatch):
    """The machine ops of each kernel that is simulated, and the hardware."""
    seen, simulate = [], Ascend.simulate

    def recording(target, launch, settings):
        timeline = simulate(target, launch, settings)
        ops = [op for stream in launch.kernel.streams for op in stream.body.walk() if isinstance(op, MachineOp)]
        seen.append((ops, timeline))
        return timeline

    monkeypatch.setattr(Ascend, "simulate", recording)
    return seen


def test_a_new_vector_op_is_one_declaration(vsquare):
    new, known = through_ub("vsquare ins(a) outs(b)"), through_ub("vmul ins(a, a) outs(b)")
    assert new.run() == known.run() == []
    np.testing.assert_array_equal(new.outputs["out"], X * X)
    assert new.result.cycles == known.result.cycles


@pytest.mark.parametrize(
    "op",
    [
        "load ins(gm:64xf32) outs(64xf32)",
        "store ins(64xf32) outs(gm:64xf32)",
        "store ins(64xf32) outs(gm:64xf32) atomic = <add>",
        "copy ins(64xf32) outs(64xf32)",
        "vadd ins(64xf32, f32) outs(64xf32)",
        "vbrc ins(f32) outs(64xf32)",
        "vgather ins(64xf32) indices(64xi32) outs(64xf32) temp_buffer(64xi32)",
        "vreduce <sum> ins(4x64xf32) outs(4x1xf32) reduce_dims = [1]",
    ],
)
def test_the_declared_pipe_and_modes_are_those_of_the_run(op, simulated):
    tiletick.simulate(text=function(op), values=False, exact=True)
    [declared], timeline = simulated[0]
    pipes = [timeline.hardware.pipes[number].name for number in timeline.rows.pipe[timeline.accesses.row]]
    expected = [(declared.pipe_for(touch.role, timeline.hardware), touch.mode) for touch in declared.touches()]
    assert sorted(zip(pipes, timeline.accesses.mode.tolist())) == sorted(expected)
    assert not declared.is_fence


def test_stores_are_declared_atomic_only_while_set_atomic_holds(simulated):
    store = "store ins(a) outs(out)"
    through_ub(store, "set_atomic kind = <add> [type = f32]", store, "set_atomic kind = <none> [type = f32]").run()
    modes = [touch.mode for op in simulated[0][0] for touch in op.touches() if touch.buffer.space == "GM"]
    assert modes == [Mode.READ, Mode.WRITE, Mode.ATOMIC, Mode.WRITE]


def test_sync_ops_tell_their_pipes_ids_and_scopes(simulated):
    bench = Bench(x=X)
    bench.scalar("id", 3, "i64")
    for op in (
        "set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID3>]",
        "wait_flag[<PIPE_V>, <PIPE_MTE3>, %id]",
        "sync_block[<ALL_VECTOR>, 5 : i16] tvector_pipe = <PIPE_MTE3>",
    ):
        bench.op(op, drain=False)
    assert bench.run() == []
    setting, waiting, barrier = (op for op in simulated[0][0] if isinstance(op, SyncOp))
    assert (setting.source, setting.target, setting.static_id, setting.scope) == ("V", "MTE3", 3, Scope.CORE)
    assert (waiting.static_id, waiting.dynamic_id) == (None, waiting.operands[0])
    assert (barrier.static_id, barrier.scope) == (5, Scope.GRID)


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ("vadd ins(a) outs(b)", "must be 2, not 1"),
        ("vabs ins(a, a) outs(b)", "must be 1, not 2"),
        ("vcumsum ins(a) outs(b)", "cum_dims"),
        ("scalar_load ins(a) outs(b)", "scalar_load"),
        ("vsquare ins(a) outs(b)", "vsquare is not known"),
    ],
)
def test_an_op_that_does_not_fit_a_declaration_is_refused_with_its_line(op, cause):
    with pytest.raises(InputError, match=cause) as raised:
        through_ub(op).run()
    assert raised.value.site.line == 8
