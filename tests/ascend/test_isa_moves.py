"""Loads, stores, atomics, debug and custom ops."""

import numpy as np
import pytest
from ascend.isa_bench import Bench

from tiletick.hw.ascend.a2.isa import REFUSED
from tiletick.sim.engine.settings import CustomOp
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import hookimpl

ROWS = np.arange(1, 11, dtype="f4").reshape(2, 5)


@pytest.mark.parametrize(
    ("start", "padding", "row"),
    [
        (0, "", lambda r: [*r, 0, 0, 0] + [-1] * 8),
        (0, "pad_mode = <PadValue> pad_value = %seven : f32", lambda r: [*r, 7, 7, 7] + [-1] * 8),
        (
            4,
            "pad_mode = <PadValue> pad_value = %seven : f32 left_padding_num = %four : index",
            lambda r: [7] * 4 + r + [7] * 7,
        ),
        (0, "pad_mode = <PadFirstElem>", lambda r: r + r[:1] * 3 + [-1] * 8),
        (0, "pad_mode = <PadValue> pad_value = %seven : f32 init_out_buffer = true", lambda r: r + [7] * 11),
    ],
)
def test_a_load_pads_its_rows(start, padding, row):
    bench = Bench(x=ROWS, out=np.zeros((2, 16), "f4"))
    for constant in [("seven", 7.0, "f32"), ("minus", -1.0, "f32"), ("four", 4, "index")]:
        bench.scalar(*constant)
    bench.buffer("tile", "2x16xf32")
    bench.subview("part", "tile", [0, start], [2, 5])
    bench.op("vbrc ins(minus) outs(tile)")
    bench.op(f"load ins(x) outs(part) {padding}")
    bench.op("store ins(tile) outs(out)")
    assert bench.run() == []
    assert bench.outputs["out"].tolist() == [row(r) for r in ROWS.tolist()]


def test_padding_races_with_a_reader_of_those_bytes():
    bench = Bench(x=ROWS[0])
    bench.buffer("tile", "8xf32")
    bench.buffer("other", "1xf32")
    bench.subview("head", "tile", [0], [5])
    bench.subview("last", "tile", [7], [1])
    bench.op("load ins(x) outs(head)", drain=False)
    bench.op("vabs ins(last) outs(other)")
    assert "race" in bench.run()


@pytest.mark.parametrize(("start", "size", "findings"), [(8, 5, []), (1, 5, ["alignment"]), (16, 4, ["bounds"])])
def test_where_a_load_may_land(start, size, findings):
    bench = Bench(x=ROWS[0])
    bench.buffer("tile", "20xf32")
    bench.subview("part", "tile", [start], [size])
    bench.op("load ins(x) outs(part)")
    assert bench.run() == findings


@pytest.mark.parametrize(("kind", "want"), [("add", 4 + 3 * ROWS), ("max", ROWS.clip(4)), ("min", ROWS.clip(None, 4))])
@pytest.mark.parametrize("by_mode", [False, True])
def test_atomic_stores_of_several_blocks_combine_without_a_race(kind, want, by_mode):
    bench = Bench(x=ROWS, out=np.full((2, 5), 4, "f4"))
    bench.buffer("tile", "2x5xf32")
    bench.op("load ins(x) outs(tile)")
    if by_mode:
        bench.op(f"set_atomic kind = <{kind}> [type = f32]")
    bench.op("store ins(tile) outs(out)" + ("" if by_mode else f" atomic = <{kind}>"))
    assert bench.run(blocks=3) == []
    np.testing.assert_array_equal(bench.outputs["out"], want)


@pytest.mark.parametrize(("space", "pipe"), [("ub", "V"), ("cbuf", "MTE3")])
def test_a_copy_runs_on_the_pipe_that_its_spaces_imply(space, pipe):
    def findings(waiting):
        bench = Bench(x=ROWS)
        bench.buffer("tile", "2x5xf32")
        bench.buffer("twin", "2x5xf32", space)
        bench.op("load ins(x) outs(tile)", drain=False)
        for sync in ("set_flag", "wait_flag"):
            bench.op(f"{sync}[<PIPE_MTE2>, <PIPE_{waiting}>, <EVENT_ID0>]", drain=False)
        bench.op("copy ins(tile) outs(twin)")
        return bench.run()

    assert findings(pipe) == []
    assert findings({"V": "MTE3", "MTE3": "V"}[pipe]) == ["race"]


def test_scalar_loads_and_stores_follow_strides():
    bench = Bench(x=ROWS)
    bench.scalar("i", 1, "index")
    bench.scalar("j", 3, "index")
    bench.lines.append(f"%v = memref.load %x[%i, %j] : {bench.types['x']}")
    bench.lines.append(f"memref.store %v, %x[%i, %i] : {bench.types['x']}")
    assert bench.run() == []
    assert bench.outputs["x"][1].tolist() == [6, 9, 8, 9, 10]


@pytest.mark.parametrize(("values", "findings"), [([1, 2], []), ([1, 0], ["assert"])])
def test_print_and_assert(values, findings):
    bench = Bench(x=np.int32(values))
    bench.buffer("tile", "2xi32")
    bench.op("load ins(x) outs(tile)", drain=False)
    for kind in ("print", "assert"):
        bench.op(f'debug {{debugtype = "{kind}", hex = false, prefix = " tile: "}} %tile : {bench.types["tile"]}')
    assert bench.run() == findings
    assert list(bench.result.timelines[0].printed) == [f"block 0: tile: {np.int32(values)}"]


class Doubler:
    @hookimpl
    def tiletick_custom_op(self, name):
        return CustomOp(lambda inputs, outputs: [inputs[0] * 2], lambda inputs, outputs: 5000 * outputs[0].shape[0])


def custom_bench(op, synchronise=True):
    bench = Bench(x=ROWS, out=ROWS)
    bench.buffer("a", "2x5xf32")
    bench.buffer("b", "2x5xf32")
    bench.scalar("event", 3, "i64")
    bench.op("load ins(x) outs(a)", drain=synchronise)
    if not synchronise:
        bench.op("set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID3>]", drain=False)
    bench.op(op)
    bench.op("store ins(b) outs(out)")
    return bench


def test_a_custom_op_takes_values_and_cycles_from_its_plugin():
    bench = custom_bench('custom {hivm.pipe = #hivm.pipe<PIPE_V>} "twice" ins(a) outs(b)')
    assert bench.run() == []
    assert "`twice` has no plugin" in bench.result.unchecked[0]
    bare = bench.result.cycles
    assert bench.run(plugins=[Doubler()]) == []
    assert not bench.result.unchecked
    assert bench.result.cycles - bare == pytest.approx(10000, abs=2)
    np.testing.assert_array_equal(bench.outputs["out"], ROWS * 2)


@pytest.mark.parametrize(("slot", "findings"), [("wait", set()), ("internal", {"race", "flag"})])
def test_a_custom_macro_waits_on_its_slots(slot, findings):
    pipes = "hivm.pipe_in = #hivm.pipe<PIPE_V>, hivm.pipe_out = #hivm.pipe<PIPE_MTE3>"
    slots = f"sync_event_slots = [#hivm.sync_event_slot<#hivm.pipe<PIPE_MTE2>, #hivm.pipe<PIPE_V>, {slot}>]"
    op = f'custom_macro {{{pipes}, {slots}}} "twice" ins(a) outs(b) sync_related_args(event)'
    assert set(custom_bench(op, synchronise=False).run()) == findings


@pytest.mark.parametrize("name", REFUSED)
def test_what_is_not_modelled_is_refused_by_name_and_line(name):
    bench = Bench(x=ROWS)
    bench.lines.append(f'"hivm.hir.{name}"() : () -> ()')
    with pytest.raises(InputError, match=name) as raised:
        bench.run()
    assert raised.value.site.line == 2
