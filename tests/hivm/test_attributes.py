"""Attributes that change ordering or values are modelled, reported or refused, but never ignored."""

import math

import numpy as np
import pytest
from hivm.support import DATA, buffer, faults

import tiletick
from tiletick.hw.ascend.a2.costs.libdevice import INSTRUCTIONS
from tiletick.hw.ascend.a2.isa import base, elementwise
from tiletick.hw.ascend.a2.isa.libdevice import function_named
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.fields import Attribute

LOCK = (DATA / "release_2_1/atomic_xor_lock.mlir").read_text()
MATMUL = (DATA / "release_2_1/matmul_bias_relu.mlir").read_text()
BARRIER = "hivm.hir.pipe_barrier[<PIPE_ALL>]"
NAMES = {"float32": "f32", "int32": "i32"}


def line_of(text, words):
    return text[: text.index(words)].count("\n") + 1


@pytest.mark.parametrize(
    ("text", "before", "after"),
    [
        (LOCK, "sync_block_lock {", "sync_block_lock {novel, "),
        (LOCK, "<EVENT_ID0>]", "<EVENT_ID0>] {novel = 1}"),
        (LOCK, "[<PIPE_V>]", "[<PIPE_V>] {novel}"),
        (LOCK, " core_type = <VECTOR>", " novel = true"),
        (MATMUL, "mmadL1 {", "mmadL1 {novel, "),
        (MATMUL, "sync_block_wait[", "sync_block_wait {novel} ["),
    ],
    ids=["lock", "flag", "barrier", "clause", "macro", "cross-core"],
)
def test_an_unknown_attribute_is_named_with_its_line(text, before, after):
    assert tiletick.simulate(text=text).unchecked == []
    (gap,) = tiletick.simulate(text=text.replace(before, after, 1)).unchecked
    assert "`novel`" in gap
    assert f":{line_of(text, before)}:" in gap


def test_a_note_of_a_pass_on_a_data_op_is_no_gap():
    assert tiletick.simulate(text=LOCK.replace("hivm.hir.vor ", "hivm.hir.vor {novel} ")).unchecked == []


def test_an_unknown_ordering_is_refused():
    with pytest.raises(InputError, match="ordering = fifo") as refusal:
        tiletick.simulate(text=LOCK.replace("<unordered>", "<fifo>"))
    assert refusal.value.site.line == line_of(LOCK, "<unordered>")


def run(op, inputs, outputs, tmp_path):
    """The op between loads and stores. `{0}`, `{1}`... are its buffers in UB, each with its type."""
    arrays, parameters, before, after, operands, arguments = [*inputs, *outputs], [], [], [], [], []
    for number, array in enumerate(arrays):
        shaped = f"memref<{array.size}x{NAMES[array.dtype.name]}"
        outer, inner = f"%g{number} : {shaped}>", f"%u{number} : {shaped}, #hivm.address_space<ub>>"
        parameters.append(outer)
        operands.append(inner)
        before.append(f"%u{number} = memref.alloc() : {shaped}, #hivm.address_space<ub>>")
        if number < len(inputs):
            before.append(f"hivm.hir.load ins({outer}) outs({inner})")
        else:
            after.append(f"hivm.hir.store ins({inner}) outs({outer})")
        np.save(tmp_path / f"{number}.npy", array)
        arguments.append({"file": str(tmp_path / f"{number}.npy")})
    lines = [*before, BARRIER, op.format(*operands), BARRIER, *after, "return }"]
    text = "\n".join([f"func.func @f({', '.join(parameters)}) {{", *lines])
    result = tiletick.simulate(text=text, launch={"args": arguments}, exact=True)
    assert (faults(result), result.unchecked) == ([], [])
    return [result.outputs[str(number)] for number in range(len(inputs), len(arrays))]


A = np.array([-7, 5, -1, 9, 2**31 - 1, -(2**31), 5, 0], "i4")
B = np.array([3, -2, 1, 4, 7, 2, 5, 1], "i4")


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("vmax {{is_signed = false}}", np.maximum),
        ("vmin {{is_signed = false}}", np.minimum),
        ("vdiv {{isSigned = false}}", np.floor_divide),
        ("vmodui", np.mod),
    ],
)
def test_unsigned_forms(op, function, tmp_path):
    (got,) = run(f"hivm.hir.{op} ins({{0}}, {{1}}) outs({{2}})", [A, B], [A], tmp_path)
    np.testing.assert_array_equal(got.view("u4"), function(A.view("u4"), B.view("u4")))


@pytest.mark.parametrize(("clause", "index"), [("", 1), ("tie_break_left = false", 6)])
def test_ties_of_a_reduction_with_index(clause, index, tmp_path):
    x = np.array([0, 5, 1, 2, 3, 4, 5, 0], "f4")
    op = f"hivm.hir.vreduce <max_with_index> ins({{0}}) outs({{1}}, {{2}}) {clause} reduce_dims = [0]"
    assert [each.tolist() for each in run(op, [x], [x[:1], A[:1]], tmp_path)] == [[5], [index]]


@pytest.fixture
def new_op():
    """An instruction that only the target knows, with an attribute that only the target knows."""

    class VHypot(elementwise.VAdd, name="vhypot"):
        function = np.hypot
        precise = Attribute(False)

    yield
    del base.OPS["vhypot"]


@pytest.mark.parametrize("clause", ["", "precise = true"])
def test_a_new_vector_op_needs_only_its_declaration(clause, new_op, tmp_path):
    (got,) = run(f"hivm.hir.vhypot ins({{0}}, {{1}}) outs({{2}}) {clause}", [X, X * 3], [X], tmp_path)
    np.testing.assert_allclose(got, np.hypot(X, X * 3), 1e-6)


def test_a_clause_that_a_new_op_does_not_declare_is_a_gap(new_op):
    text = """func.func @f(%a: memref<8xf32, 6>) {
        "hivm.hir.vhypot"(%a, %a, %a) <{novel}> : (memref<8xf32, 6>, memref<8xf32, 6>, memref<8xf32, 6>) -> ()
        return }"""
    (gap,) = tiletick.simulate(text=text).unchecked
    assert ":2:" in gap
    assert "`novel`" in gap


@pytest.mark.parametrize(
    ("op", "cause"),
    [
        ("vmystery ins(%a) outs(%a)", "hivm.hir.vmystery is not known"),
        ("vad ins(%a, %a) outs(%a)", "did you mean `hivm.hir.vadd`"),
        ("vflip ins(%a, %a) outs(%a)", "vflip"),
        ("vadd ins(%a) outs(%a)", "vadd"),
        ("vadd ins(%a, %a)", "vadd"),
        ("scalar_load ins(%a) outs(%a)", "scalar_load"),
    ],
)
def test_the_target_refuses_what_it_does_not_declare(op, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        tiletick.check(text=f"func.func @f(%a: memref<8xf32, 6>) {{\nhivm.hir.{op}\nreturn }}")
    assert refusal.value.site.line == 2


def test_control_bits_make_a_store_atomic():
    def bits(*values):
        return "".join(f"hivm.hir.set_ctrl {str(bool(v)).lower()} at ctrl[{6 + n}]\n" for n, v in enumerate(values))

    store = f"hivm.hir.store ins(%a : !ub) outs(%out : memref<8xf32>)\n{BARRIER}\n"
    start = f"""!ub = memref<8xf32, #hivm.address_space<ub>>
        func.func @f(%out: memref<8xf32>) {{
        %two = arith.constant 2.0 : f32
        %a = memref.alloc() : !ub
        hivm.hir.vbrc ins(%two : f32) outs(%a : !ub)
        {BARRIER}\n{store}"""

    def result(text):
        return tiletick.simulate(text=f"{start}{text}return }}", launch={"args": [buffer("f32", 8)]}).outputs["0"][0]

    add = bits(1, 0, 0, 0, 0) + store
    assert result(add + store) == 6
    assert result(add + bits(1, 0, 0, 1, 0) + store) == 4
    assert result(add + bits(1, 0, 0, 0, 1) + store + bits(1, 0, 0, 0, 0) + store) == 4
    assert result(add + bits(0, 0, 0) + store) == 2


X = np.linspace(0.05, 0.95, 8, dtype="f4")


@pytest.mark.parametrize(
    ("symbol", "inputs", "expected"),
    [
        ("tanh_fp32", [X], [math.tanh(x) for x in X]),
        ("pow_fp32", [X, X[::-1].copy()], X ** X[::-1]),
        ("erfinv_fp32", [np.array([math.erf(x) for x in X], "f4")], X),
        ("float2int_rd_fp32", [X * -10], [math.floor(x) for x in X * -10]),
        ("clz_i32", [A], [32 - (int(a) % 2**32).bit_length() for a in A]),
        ("umulhi_u32", [A, B], [(int(a) % 2**32) * (int(b) % 2**32) >> 32 for a, b in zip(A, B)]),
    ],
)
def test_libdevice(symbol, inputs, expected, tmp_path):
    expected = np.array(expected, "i4" if isinstance(expected[0], int) else "f4")
    sources = ", ".join(f"{{{number}}}" for number in range(len(inputs)))
    attributes = '{{bitcode = "", hivm.pipe = #hivm.pipe<PIPE_V>}}'
    op = f'hivm.hir.custom {attributes} "{symbol}" ins({sources}) outs({{{len(inputs)}}})'
    np.testing.assert_allclose(run(op, inputs, [expected], tmp_path)[0], expected, 1e-5)


def test_every_libdevice_routine_with_a_time_has_values():
    assert [name for name in INSTRUCTIONS if function_named(f"{name}_fp32") is None] == []
