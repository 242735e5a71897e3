"""What selection promises beyond the right values: bounds, atomics, the cube's layouts, and little UB."""

import ast

import numpy as np
import pytest
from lowering.tile_programs import Kernel

import tiletick
from tiletick.hw.ascend.a2.isa.fixpipe import Fixpipe
from tiletick.hw.ascend.a2.isa.fractal import Nd2Nz
from tiletick.hw.ascend.a2.isa.mmad import Mmad
from tiletick.sim.dtypes import BF16, DTYPES, F16, F32, I1, I8, I32
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import arith
from tiletick.sim.ir.arith import OPS
from tiletick.sim.tile.memory_ops import Access
from tiletick.sim.tile.program_ops import Partitions

FLOAT_OPS = {name: kind for name, kind in arith.OPS.items() if kind.reading is arith.FLOAT}

RANDOM = np.random.default_rng(3)


def whole(*shape, dtype=F32):
    return RANDOM.integers(-3, 4, shape).astype(dtype.numpy)


def box(k, rows, columns, row_stride, column_stride=1):
    return k.arange(rows)[:, None] * row_stride + k.arange(columns)[None, :] * column_stride


@pytest.mark.parametrize("dtype", [F32, F16, BF16], ids=str)
def test_every_float_function(dtype):
    k = Kernel()
    x = k.load(k.array(RANDOM.uniform(0.1, 0.9, 24).astype(dtype.numpy)), k.arange(24))
    binary = "addf subf mulf divf remf maximumf minimumf maxnumf minnumf powf atan2 copysign".split()  # noqa: SIM905
    for name in sorted(FLOAT_OPS.keys() - {"extf", "truncf", "fptosi", "fptoui", "fpowi"}):
        operands = [x, x * 0.5, x][: 3 if name == "fma" else 1 + (name in binary)]
        y = k.lanewise(OPS[name], *operands, dtype=I1 if name.startswith("is") else None)
        k.store(k.array(np.zeros(24, "f4")), k.arange(24), y.to(F32))
    k.verify(tolerance=1e-6 if dtype is F32 else 1e-2)


@pytest.mark.parametrize("source", [name for name in DTYPES if name not in ("i1", "i4")])
def test_every_cast(source):
    k = Kernel()
    x = k.load(k.array(np.linspace(0, 100, 24).astype(DTYPES[source].numpy)), k.arange(24))
    for target in (dtype for dtype in DTYPES.values() if dtype.name != "i4"):
        y = x.to(target).to(I8) if target is I1 else x.to(target)
        k.store(k.array(np.zeros(24, y.dtype.numpy)), k.arange(24), y)
    k.verify(tolerance=0)


@pytest.mark.parametrize("form", ["box", "wrapped", "looked up", "any mask"])
@pytest.mark.parametrize("storing", [False, True])
@pytest.mark.parametrize("limit", [20, 21])
def test_only_lanes_under_the_mask_can_be_out_of_bounds(form, storing, limit):
    k = Kernel()
    short, long, n, i = k.array(whole(20)), k.array(whole(32)), k.number(limit), k.arange(32)
    at = {"wrapped": i % k.number(25), "looked up": k.load(k.array(np.arange(32, dtype="i4")), i)}.get(form, i)
    mask = (i < n) | (i < 3) if form == "any mask" else i < n
    if storing:
        k.store(short, at, k.load(long, i), mask)
    else:
        k.store(long, i, k.load(short, at, mask))
    [line] = [op.site.line for op in k.program.body.walk() if isinstance(op, Access) and op.pointer is short.value]
    findings = k.run()[1]
    assert [(f.kind, f.labels[0].site.line) for f in findings] == [("bounds", line)] * (limit > 20)


def test_tickets_are_all_different_and_no_race():
    k = Kernel()
    counter, seen = k.array(np.zeros(1, "i4")), k.array(np.zeros(180, "i4"))
    with k.loop(0, 3):
        k.store(seen, k.atomic("add", counter, None, 1), 1)
    (count, marks), findings, _ = k.run(blocks=60)
    assert (count[0], marks.sum(), findings) == (180, 180, [])


@pytest.mark.parametrize(("semantics", "kinds"), [("acq_rel", set()), ("relaxed", {"race"})])
def test_a_spin_lock_orders_what_it_guards(semantics, kinds):
    k = Kernel()
    lock, total = k.array(np.zeros(1, "i4")), k.array(np.zeros(64, "f4"))
    with k.loop(0, 2):
        k.repeat([], lambda: k.atomic("cas", lock, None, 1, compare=0, semantics=semantics).eq(1), list)
        k.store(total, k.arange(64), k.load(total, k.arange(64)) + 1.0)
        k.atomic("xchg", lock, None, 0, semantics=semantics)
    (_, sums), findings, _ = k.run(blocks=6)
    assert {finding.kind for finding in findings} == kinds
    assert sums.tolist() == [12] * 64


def test_a_flag_publishes_what_was_stored_before_it():
    k = Kernel()
    flag, data, out = k.array(np.zeros(1, "i4")), k.array(np.zeros(8, "i4")), k.array(np.zeros(8, "i4"))
    with k.when(k.program_id().eq(1)):
        k.store(data, k.arange(8), k.arange(8))
        k.atomic("add", flag, None, 1)
    with k.when(k.program_id().eq(0)):
        k.repeat([], lambda: k.load(flag, volatile=True).eq(0), list)
        k.store(out, k.arange(8), k.load(data, k.arange(8)))
    arrays, findings, _ = k.run(blocks=2)
    assert (arrays[2].tolist(), findings) == (list(range(8)), [])


@pytest.mark.parametrize("local", [False, True])
def test_lanes_of_an_atomic_may_meet(local):
    k = Kernel()
    bins, out = k.load(k.array(whole(64, dtype=I32)), k.arange(64)) + 3, k.array(np.zeros(72, "i4"))
    counts = k.alloc((8,), I32) if local else k.advance(out, 64)
    if local:
        k.write(counts, 0)
    k.store(out, k.arange(64), k.atomic("add", counts, bins, 1))
    if local:
        k.store(out, k.arange(8) + 64, k.read(counts))
    k.verify()


@pytest.mark.parametrize("dtype", [F16, F32, I8], ids=str)
@pytest.mark.parametrize("column_major", [False, True])
@pytest.mark.parametrize(("m", "depth", "n"), [(45, 70, 37), (5, 0, 3), (64, 64, 64)])
def test_the_matmul_tutorial_stays_on_the_cube(dtype, column_major, m, depth, n):
    k = Kernel()
    wide = I32 if dtype is I8 else F32
    a, b, out = (
        k.array(whole(m, 70, dtype=dtype)),
        k.array(whole(70 * n, dtype=dtype)),
        k.array(whole(m, n, dtype=wide)),
    )
    m, depth, n, lanes = k.number(m), k.number(depth), k.number(n), k.arange(32)
    rows, columns = k.program_id() // 2 * 32 + lanes, k.program_id() % 2 * 32 + lanes
    along, across = (1, depth) if column_major else (n, 1)
    starts = [(rows % m)[:, None] * depth + lanes[None, :], lanes[:, None] * along + (columns % n)[None, :] * across]
    with k.loop(0, depth, 32, [*starts, k.full((32, 32), 0, wide)]) as loop:
        at_a, at_b, total = loop.carried
        left = depth - loop.index
        factors = k.load(a, at_a, lanes[None, :] < left, 0), k.load(b, at_b, lanes[:, None] < left, 0)
        loop.carried = [at_a + 32, at_b + along * 32, k.dot(*factors, total)]
    inside = (rows[:, None] < m) & (columns[None, :] < n)
    k.store(out, rows[:, None] * n + columns[None, :], loop.carried[2], inside)
    k.verify(blocks=4)
    assert {Nd2Nz, Mmad, Fixpipe} <= set(k.instructions("cube"))


def test_a_window_with_lower_bounds_feeds_the_cube():
    k = Kernel()
    a, out, n, i = k.array(whole(32, 32, dtype=F16)), k.array(whole(32, 32)), k.number(5), k.arange(32)
    tile = k.load(a, box(k, 32, 32, 32) - 3, (i[:, None] >= n) & (i[None, :] >= 3) & (i[None, :] < n * 5))
    k.atomic("add", out, box(k, 32, 32, 32), k.dot(tile, k.transpose(tile)))
    k.verify(blocks=2)
    assert k.instructions("cube").count(Fixpipe) == 1


def test_operands_staged_in_l1_go_straight_to_the_cube():
    k = Kernel()
    a, out, staged = k.array(whole(32, 32, dtype=F16)), k.array(whole(32, 32)), k.alloc((32, 32), F16, "L1")
    k.write(staged, k.load(a, box(k, 32, 32, 32)))
    k.store(out, box(k, 32, 32, 32), k.dot(k.read(staged), k.read(staged)))
    assert "UB" not in {allocation.space for allocation in k.verify().allocations}


def test_a_chain_of_ops_works_in_place():
    k = Kernel()
    x, at = k.array(whole(48 << 10)), k.arange(48 << 10)  # all of UB
    k.store(x, at, k.lanewise(OPS["exp"], k.load(x, at) * 0.5 + 1.0))
    k.verify()


def test_buffers_keep_their_names():
    k = Kernel()
    x = k.array(whole(8))
    k.store(x, k.arange(8), k.load(x, k.arange(8)).named("row"))
    assert {allocation.name for allocation in k.verify().allocations} == {"a1", "row"}


def test_partitions_are_refused_with_their_line():
    k = Kernel()
    k.emit(Partitions, (), (), [k.block()[0]], warps=())
    with pytest.raises(InputError, match=r"kernel:1:1: warp specialisation is a GPU feature"):
        k.run()


@pytest.mark.shared
def test_the_corpus_gives_its_expected_values(shared, tmp_path):
    kernels = sorted((shared / "hivm/corpus").glob("*/kernel.py"))
    assert len(kernels) == 20
    for path in kernels:
        launch = ast.literal_eval(ast.parse(path.read_text()).body[-1].value)
        before = dict(launch["args"])
        for name, spec in before.items():
            if isinstance(spec, dict):
                before[name] = RANDOM.uniform(*spec.get("range", (-1, 1)), spec["shape"]).astype(spec["dtype"])
                spec["file"] = str(tmp_path / f"{name}.npy")
                np.save(spec["file"], before[name])
        result = tiletick.simulate(path, launch={**launch, "kernel": path.parent.name}, exact=True)
        assert [finding.message for finding in result.findings if finding.severity != "note"] == []
        tolerance = launch["tolerance"]
        for name, formula in launch["expect"].items():
            expected = eval(formula.format(**{name: name for name in before}), {"np": np, **before})
            np.testing.assert_allclose(result.outputs[name].astype("f8"), expected, tolerance, tolerance, err_msg=path)
