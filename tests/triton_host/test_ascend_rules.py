"""Our own compiler refuses, for an Ascend, the types and options that Triton-Ascend 3.6 does, and no others."""

import json
import runpy
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import pytest
from triton_host.scripts import line_of, passes, write

import tiletick
from tiletick.frontends.hivm.releases import find_compiler
from tiletick.frontends.triton.ascend_rules import ASCEND_TYPES, RefusedType
from tiletick.frontends.triton.ascend_rules.dtypes import FUNCTION_RULES
from tiletick.frontends.triton.ascend_rules.options import VENDOR_OPTIONS
from tiletick.frontends.triton.compiler import compile_kernel
from tiletick.frontends.triton.serving import package
from tiletick.sim.io.source import InputError

INTEGERS = ["i1", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
POINTEES = [*INTEGERS, "fp16", "bf16", "fp32", "fp64", "fp8e4nv", "fp8e5"]
OPERATORS = "+ - * / // % & | ^ << >> == != < <= > >="
ONE_OPERAND = """
    abs ceil cos erf exp exp2 floor log log2 rsqrt sigmoid sin sqrt sqrt_rn softmax sort ravel zeros_like
    math.exp math.sqrt extra.cann.libdevice.exp extra.cann.libdevice.abs
"""
ALONG_AN_AXIS = "argmax argmin cumprod cumsum expand_dims flip max min reduce_or sum xor_sum"
TWO_OPERANDS = "add sub mul broadcast cdiv div_rn fdiv interleave join maximum minimum umulhi"
# `p` points to the type under test, `t` is that type, and `x` is a tile of it that no judged call has made.
STATEMENTS = [
    *(f"tl.{name}(x)" for name in ONE_OPERAND.split()),
    *(f"tl.{name}(x, 0)" for name in ALONG_AN_AXIS.split()),
    *(f"tl.{name}(x, x)" for name in TWO_OPERANDS.split()),
    *(f"x {operator} x" for operator in OPERATORS.split()),
    *(f"tl.atomic_{name}(p + i, 1, mask=i < 3)" for name in ["add", "and", "max", "min", "or", "xchg", "xor"]),
    *("tl.atomic_add(p.to(tl.pointer_type(tl.int32)) + i, x)", "tl.atomic_cas(p + i, x, x)"),
    *("-x", "~x", "not x", "2 * x", "x += 1", "x", "x.to(tl.float32)", "tl.cast(x, tl.float32)"),
    *("tl.cast(i, t)", "i.cast(dtype=t)", "x.exp()", "x.sum(0)", "x[:, None]", "min(x, x)", "max(x, x)", "alias(x)"),
    *("tl.load(p + i)", "tl.load(p + i, i < 3, other=0)", "tl.store(p + i, 0)", "p + i", "helper(x)", "-tl.load(p)"),
    *("tl.store(p.to(tl.pointer_type(tl.float32)) + i, x)", "tl.full([16], 1, t)", "tl.zeros([16], dtype=t)"),
    *(
        "tl.fma(x, x, x)",
        "tl.clamp(x, x, x)",
        "tl.clamp(x, 0.0, 1.0)",
        "tl.where(i < 3, x, x)",
        "tl.cat(x, x, can_reorder=True)",
    ),
    *("tl.gather(x, i, 0)", "tl.histogram(x, 16)", "tl.reshape(x, [4, 4])", "tl.view(x, [4, 4])", "tl.topk(x, 4)"),
    *(
        "tl.broadcast_to(x[None, :], [2, 16])",
        "tl.trans(m)",
        "tl.permute(m, 1, 0)",
        "m.T",
        "tl.dot(m, m)",
        "print('x', x)",
    ),
    *("tl.reduce(x, 0, first)", "tl.associative_scan(x, 0, first)", "tl.device_print('x', x)", "tl.sum(i, 0, dtype=t)"),
    *("tl.rand(1, x)", "tl.randn(1, x)", "tl.randint(1, x)", "tl.randint4x(1, x)", "tl.multiple_of(x, 1)"),
    *("tl.max_contiguous(x, 1)", "tl.max_constancy(x, 1)", "x.logical_and(x)", "x.logical_or(x)", "x and x"),
    "tl.make_block_ptr(p, [16], [1], [0], [16], [0])",
    "tl.make_tensor_descriptor(p, [64, 64], [64, 1], [16, 32])",
]
PRELUDE = """
import triton
import triton.language as tl

alias = tl.sqrt

@triton.jit
def helper(x):
    return tl.log(x)

@triton.jit
def first(a, b):
    return a
"""
CASE = """
@triton.jit
def case{number}(p):
    t: tl.constexpr = p.dtype.element_ty
    i = tl.arange(0, 16)
    x = i.to(tl.float32).to(t)
    m = (i[:, None] + i[None, :]).to(tl.float32).to(t)
    {statement}
"""


def our_verdict(kernel, pointee):
    try:
        compile_kernel(kernel, {"p": f"*{pointee}"}, {}, ASCEND_TYPES)
    except InputError as error:
        return "type" if isinstance(error, RefusedType) else "other"
    return "taken"


@pytest.mark.vendor
def test_the_tables_agree_with_the_release(tmp_path):
    path, out = tmp_path / "kernels.py", tmp_path / "answer.json"
    path.write_text(PRELUDE + "".join(CASE.format(number=n, statement=s) for n, s in enumerate(STATEMENTS)))
    child = Path(__file__).with_name("ascend_front_end.py")
    subprocess.run([find_compiler("2.1.0").python, child, path, out, *POINTEES], check=True, cwd=tmp_path)
    answer = json.loads(out.read_text())
    with patch.dict(sys.modules, package()):
        kernels = runpy.run_path(str(path))
        wrong = []
        for number, statement in enumerate(STATEMENTS):
            for pointee, theirs in zip(POINTEES, answer["verdicts"][f"case{number}"]):
                ours = our_verdict(kernels[f"case{number}"], pointee)
                if (theirs == "taken") != (ours == "taken"):
                    wrong.append((statement, pointee, theirs, ours))
    assert wrong == []
    verdicts = [verdict for each in answer["verdicts"].values() for verdict in each]
    assert min(verdicts.count("taken"), verdicts.count("type")) > 400
    # It has `rule_mask` among its options only when that is given.
    assert {*answer["options"], "rule_mask"} == VENDOR_OPTIONS
    # These take only compile-time values, or what another function has judged.
    unjudged = "advance arange inline_asm_elementwise load_tensor_descriptor range static_assert static_range"
    assert set(answer["functions"]) == {*FUNCTION_RULES, *unjudged.split(), "store_tensor_descriptor"}


def refusal(folder, body, **options):
    path = write(folder, body)
    with pytest.raises(InputError) as caught:
        tiletick.simulate(path, **options)
    return path, caught.value


DOUBLES = "add[(1,)](x.astype('f8'), y, out, 100, BLOCK=128)"


def test_float64_is_refused_on_its_line_and_only_for_an_ascend(tmp_path):
    path, error = refusal(tmp_path, DOUBLES)
    assert "refuses float64 in `tl.load`" in error.message
    assert error.site.line == line_of(path, "total = ")
    passes(tmp_path, DOUBLES, target="ivcore11")


def test_to_takes_a_type_that_cast_does_not(tmp_path):
    body = """
    @triton.jit
    def narrow(x, out):
        i = tl.arange(0, 64)
        tl.store(out + i, {}.to(tl.float32) + tl.rand(1, i) * 0)
    narrow[(1,)](x, out)
    assert (out[:64] == x[:64]).all()
    """
    passes(tmp_path, body.format("i.to(tl.uint32)"))
    assert "uint32 in `tl.cast`" in refusal(tmp_path, body.format("tl.cast(i, tl.uint32)"))[1].message


def test_a_misspelt_option_is_refused_at_the_launch(tmp_path):
    launch = "add[(1,)](x, y, out, 100, BLOCK=128, {})"
    path, error = refusal(tmp_path, launch.format("multibufer=False"))
    assert error.message.endswith("`multibufer` (did you mean `multibuffer`?)")
    assert error.site.line == line_of(path, "multibufer")
    passes(tmp_path, launch.format("num_warps=8, enable_auto_blockify=True, sync_solver=True, autosync='barrier_all'"))
    passes(tmp_path, launch.format("maxnreg=64"), target="ivcore11")


TUNED = """
@triton.autotune([{}], key=[])
@triton.jit
def tuned(x, out, T: tl.constexpr, B: tl.constexpr):
    for start in range(0, 64, B):
        i = start + tl.arange(0, B)
        tl.store(out + i, tl.load(x + i).to(T) + 1)
tuned[(1,)](x, out)
assert tuned.best_config.kwargs["B"] == 8
"""
SLOW, FAST, WIDE = (
    f"triton.Config(dict(T=tl.float{bits}, B={size}), num_consumer_groups=0)"
    for bits, size in ((32, 8), (32, 64), (64, 64))
)


def test_the_tuner_stops_at_a_refused_type_and_takes_the_best_config_before_it(tmp_path):
    passes(tmp_path, TUNED.format(f"{SLOW}, {WIDE}, {FAST}"))
    assert "float64" in refusal(tmp_path, TUNED.format(f"{WIDE}, {SLOW}"))[1].message


def test_an_unknown_option_in_any_config_fails_the_tuning(tmp_path):
    unknown = "triton.Config(dict(T=tl.float32, B=64), maxnreg=64)"
    assert "`maxnreg`" in refusal(tmp_path, TUNED.format(f"{SLOW}, {unknown}"))[1].message
