import runpy

import numpy as np
import pytest
from kit.pages import MACHINES, ROOT

from tiletick import kit
from tiletick.kit import F16, F32, I32

EXAMPLES = ROOT / "examples/plugins"
PING_PONG = (EXAMPLES / "ping_pong.py").read_text()
DATA = np.random.default_rng(0).random(4 * 8192, np.float32)


def sketch(text, folder):
    (path := folder / "sketch.py").write_text(text)
    return runpy.run_path(str(path))


def line_of(text, words):
    return next(number for number, line in enumerate(text.split("\n"), 1) if words in line)


def test_ping_pong_takes_20_lines_overlaps_and_is_right_for_any_trip_count(tmp_path):
    assert PING_PONG.count("\n") <= 20
    names = sketch(PING_PONG, tmp_path)
    assert names["result"].ping_pong[0]["overlap"] > 0.9
    program = names["b"].finish()
    checked = kit.check(program, notes=False)
    assert (checked.findings, checked.unchecked, checked.explored[0]["values"][:12]) == ([], [], "tiles = 0..4")
    zeros = np.zeros_like(DATA)
    assert (kit.simulate(program, arguments={"x": DATA, "y": zeros, "tiles": 4}).outputs["y"] == DATA / 2).all()
    assert not zeros.any()


@pytest.mark.parametrize(
    ("old", "new", "kind", "at"),
    [
        ('b.flag("V", "MTE3")', "", "race", ["vmul", "b.store"]),
        ("loop.index >= 2", "loop.index >= 0", "deadlock", ["b.wait_flag"]),
        ("[8192], kit.F32)", "[8192], kit.F32, address=0)", "race", ["b.load", "b.store"]),
        ("[8192], kit.F32)", "[32768], kit.F32)", "capacity", ["b.buffer"]),
    ],
)
def test_findings_point_at_the_python_lines(old, new, kind, at, tmp_path, capsys):
    text = PING_PONG.replace(old, new)
    lines = {line_of(text, words) for words in at}
    assert any(f.kind == kind and lines <= set(f.lines) for f in sketch(text, tmp_path)["result"].findings)
    assert text.split("\n")[max(lines) - 1].strip() in capsys.readouterr().out


def doubling(autosync):
    b = kit.StreamBuilder("double", autosync=autosync)
    x, y, n = b.pointer("x", F32), b.pointer("y", F32), b.scalar("n", I32)
    with b.loop(b.block_index(), n, b.block_count()) as loop:
        tile, result = b.buffer("tile", [4096], F32), b.buffer("result", [4096], F32)
        b.load(b.view(b.view(x, 2048, [DATA.size - 2048]), loop.index * 4096 - 2048, [4096]), tile)
        b.vector("vadd", tile, tile, out=result)
        b.store(result, b.view(y, loop.index * 4096, [4096]))
    return b.finish()


def test_autosync_orders_a_stream_that_races_without_it():
    arguments = {"x": DATA, "y": np.zeros_like(DATA), "n": 8}
    assert "race" in {finding.kind for finding in kit.simulate(doubling(False), arguments=arguments).findings}
    program = doubling(True)
    result = kit.simulate(program, grid=2, arguments=arguments)
    assert result.ok
    assert (result.outputs["y"] == 2 * DATA).all()
    assert kit.simulate(program, grid=2, arguments=arguments, options={"multibuffer": False}).cycles > result.cycles
    assert kit.check(program, notes=False).findings == []


def test_a_mixed_kernel_gives_numpys_values():
    result = runpy.run_path(str(EXAMPLES / "mixed_autosync.py"))["result"]  # it compares them itself
    assert result.ok
    assert len({row.core for row in kit.rows(result.timelines[0])}) == 3


def test_vector_ops_take_hivms_attributes():
    b = kit.StreamBuilder("sums", autosync=True)
    x, y = b.pointer("x", F32), b.pointer("y", F16)
    rows, twin, sums = b.buffer("rows", [16, 64], F32), b.buffer("twin", [16, 64], F32), b.buffer("sums", [1, 64], F32)
    halves = b.buffer("halves", [1, 64], F16)
    b.load(b.view(x, 0, [16, 64]), rows)
    b.copy(rows, twin)
    b.vector("vreduce", twin, out=sums, arith="sum", reduce_dims=[0])
    b.vector("vcast", sums, out=halves, round_mode="rint")
    b.store(halves, b.view(y, 0, [1, 64]))
    result = kit.simulate(b.finish(), arguments={"x": DATA[:1024], "y": np.zeros(64, np.float16)})
    assert result.ok
    np.testing.assert_allclose(result.outputs["y"], DATA[:1024].reshape(16, 64).sum(0), rtol=1e-3)


def test_a_stream_is_refused_by_another_machine():
    with pytest.raises(kit.InputError, match=r"ivcore11 .*another (machine's instructions|chip's code)"):
        kit.simulate(doubling(True), target="ivcore11")


@pytest.mark.parametrize("target", MACHINES)
def test_every_documented_tile_op_gives_numpys_values(target):
    functions = ("abs", "ceil", "cos", "exp", "exp2", "floor", "log", "log2", "sin", "sqrt", "tanh")
    b = kit.TileBuilder("everything")
    x, y, total = b.pointer("x", F32), b.pointer("y", F32), b.pointer("total", F32)
    at = b.reshape(b.arange(1024), [32, 32])
    with b.loop(0, 2, carried=[b.full([32, 32], 0, F32)]) as loop:
        tile = b.load(x, loop.index * 1024 + at)
        loop.carried = [b.dot(tile, b.transpose(tile), loop.carried[0])]
    value = b.where(loop.carried[0] > 16.0, b.minimum(loop.carried[0], 20), 1.0) / 8
    b.store(y, at, sum(b.math(function, value) for function in functions))
    b.atomic("add", total, b.arange(32), b.reduce(value, "sum"))
    blank = {"y": np.zeros((32, 32), np.float32), "total": np.ones(32, np.float32)}
    tiles = DATA[:2048].reshape(2, 32, 32).round(1).astype(np.float32) * 10 // 4  # whole, so exact in any format
    result = kit.simulate(b.finish(), arguments={"x": tiles / 2, **blank}, target=target)
    product = sum(tile @ tile.T for tile in tiles / 2)
    expected = np.where(product > 16, np.minimum(product, 20), 1) / 8
    assert result.ok
    np.testing.assert_allclose(result.outputs["y"], sum(getattr(np, f)(expected) for f in functions), rtol=1e-4)
    np.testing.assert_allclose(result.outputs["total"], 1 + expected.sum(1), rtol=1e-4)


def scaling(factor=2.0):
    b = kit.TileBuilder("scale")
    x, n = b.pointer("x", F32), b.scalar("n", I32)
    with b.loop(0, n, 256) as loop:
        at = loop.index + b.arange(256)
        b.store(x, at, b.load(x, at, at < n, 0.0) * factor, at < n)
    return b.finish()


@pytest.mark.parametrize("target", MACHINES)
def test_a_tile_program_is_checked_with_no_arguments_at_all(target):
    result = kit.check(scaling(), target=target, notes=False)
    assert (result.findings, result.explored[0]["runs"] >= 5) == ([], True)


def test_programs_share_their_buffers():
    result = kit.simulate([scaling(2), scaling(4)], arguments={"x": DATA[:300], "n": 300})
    assert (len(result.timelines), (result.outputs["x"] == 8 * DATA[:300]).all()) == (2, True)


def test_the_launch_file_overrides_the_frontend_one_value_at_a_time():
    def run(launch):
        return kit.simulate(scaling(), grid=3, arguments={"x": DATA[:300], "n": 0}, launch=launch)

    assert len(run({}).timelines[0].threads.block) == 3
    result = run({"grid": 1, "args": {"1": 10}})
    assert (result.outputs["x"] == np.concatenate([2 * DATA[:10], DATA[10:300]])).all()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"m": 1}, "has no argument 'm'; it has x, n"),
        ({"x": 1}, "is a buffer, but is given the number"),
        ({"x": {"dtype": "float16", "shape": [4]}}, "holds float32, but is given float16"),
        ({"x": {"dtype": "float32", "shape": [4]}}, "also needs n"),
        ({"n": {"dtype": "int32", "shape": [1]}}, "is a scalar"),
        ({"n": 1.5}, "is an integer"),
        ({"n": 1 << 31}, "cannot hold"),
    ],
)
def test_a_launch_that_does_not_fit_is_refused(arguments, cause):
    with pytest.raises(kit.InputError, match=cause):
        kit.simulate(scaling(), launch={"args": arguments})


@pytest.mark.parametrize(
    ("builder", "mistake", "cause"),
    [
        ("Stream", "b.set_flag('MTE2', 'VEC')", "no pipe 'VEC'"),
        ("Stream", "b.load(x, b.buffer('t', [8], kit.F32))", "take a `view`"),
        ("Stream", "b.load(b.buffer('t', [8], kit.F32), b.view(x, 0, [8]))", "not from UB to GM"),
        ("Stream", "b.load(b.view(x, 0, [8]), b.buffer('t', [8], kit.F16))", "use `vcast`"),
        ("Stream", "b.vector('vfoo', out=b.buffer('t', [8], kit.F32))", "vfoo"),
        ("Stream", "b.vector('vadd', 1, out=b.buffer('t', [8], kit.F32))", "vadd"),
        ("Stream", "b.view(x + n, 0, [8])", "expected f32"),
        ("Stream", "b.view(x, loop.index, [8])", "outside the loop"),
        ("Stream", "b.stream('cube'); b.view(x, n2, [8])", "outside the loop, the branch, the stream"),
        ("Tile", "b.store(x, loop.index + b.arange(8), 1.0)", "outside the loop"),
        ("Tile", "b.load(x + 1)", "no arithmetic on pointers"),
        ("Tile", "b.where(n == 1, n, 2)", "`eq` and `ne`"),
        ("Tile", "b.math('exp', n)", "needs floats"),
        ("Tile", "b.reduce(b.arange(8), 'mean')", "no reduction `mean`"),
        ("Tile", "b.arange(n)", "positive Python number"),
        ("Tile", "1 if n > 0 else 2", "use `when` or `where`"),
    ],
)
def test_a_mistake_is_refused_at_its_line(builder, mistake, cause, tmp_path):
    text = f"""from tiletick import kit
b = kit.{builder}Builder("k")
x, n = b.pointer("x", kit.F32), b.scalar("n", kit.I32); n2 = n + 1
with b.loop(0, n) as loop: pass
{mistake}
kit.simulate(b.finish())
"""
    with pytest.raises(kit.InputError, match=cause) as refusal:
        sketch(text, tmp_path)
    assert refusal.value.site[:2] == (str(tmp_path / "sketch.py"), 5)
