"""Files of several cases, and compiler logs."""

import pytest
from hivm.support import workloads

import tiletick
from tiletick.sim.io.source import InputError

NOISE = "$ bishengir-compile k.mlir -o 'it\"s'\n[ERROR] Cannot find hivmc under $PATH\n"
HOST = """func.func @k_infer_task_type_function() -> i8 attributes {hacc.function_kind = #hacc.function_kind<HOST>} {
  %c = arith.constant 31 : i8
  return %c : i8
}
"""
BARRIER = "hivm.hir.pipe_barrier[<PIPE_ALL>]"


def function(name, body=""):
    return f"func.func @{name}() attributes {{hacc.entry}} {{\n  {body}\n  return\n}}\n"


def dump(flag, text, when="After"):
    return f"// -----// IR Dump {when} {flag.title()} ({flag}) //----- //\n{text}\n"


def labels(text, **options):
    return [workload.label for workload in workloads(text, **options)]


def line_of(text, part):
    return text[: text.rindex(part)].count("\n") + 1


def test_cases_have_their_own_names_and_aliases():
    case = "#m = affine_map<() -> (N)>\n" + function("k", "%a = affine.apply #m()")
    first, second = workloads(
        case.replace("N", "3") + "// -----\n" + case.replace("N", "5") + "// -----\n// nothing here\n"
    )
    constants = [each.translation.kernel.streams[0].body.entry.ops[0].attributes["value"] for each in (first, second)]
    assert constants == [3, 5]


def test_a_bad_case_does_not_hide_the_others():
    bad, good = workloads(function("a", "%t = tensor.empty() : tensor<4xf32>") + "// -----\n" + function("b"))
    assert good.translation.kernel.name == "b"
    with pytest.raises(InputError, match="tensors"):
        bad.run(None, {})


def test_modules_in_one_file_and_choosing_an_entry():
    text = f"module {{\n{function('a')}{function('b')}}}\nmodule {{\n{function('a')}}}\n"
    assert labels(text) == ["a", "b", "a"]
    assert labels(text, entry="b") == labels(text, launch={"entry": ["b"]}) == ["b"]
    with pytest.raises(InputError, match=r"no kernel c; kernel\.mlir has a, b"):
        workloads(text, entry="c")


def test_log_lines_and_diagnostics_around_a_module():
    diagnostic = "k.mlir:2:3: warning: odd\n  %0 = memref.alloc() : memref<4xf32>\n       ^\n"
    text = NOISE + diagnostic + function("k", BARRIER) + NOISE
    coloured = text.replace("func.func", "\x1b[1;31mfunc.func\x1b[0m")
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n"), text.replace(" ", "\xa0"), coloured):
        (workload,) = workloads(saved)
        assert workload.translation.kernel.streams[0].body.entry.ops[0].site.line == line_of(text, BARRIER)


LOG = (
    NOISE
    + dump("split", f'module attributes {{hacc.target = #hacc.target<"Ascend910B4">}} {{\n{HOST}{function("k")}}}')
    + "".join(
        dump("plan", function(half)) + dump("hivm-inject-sync", function(half, BARRIER)) + dump("plan", function(half))
        for half in ("k_mix_aic", "k_mix_aiv")
    )
    + dump("host-only", HOST)
    + dump(
        "convert-hivm-to-std",
        "module {\nfunc.func private @vadd() attributes {hacc.always_inline, llvm.emit_c_interface}\n"
        + function("k", "call @vadd() : () -> ()")
        + "}",
    )
    + NOISE
)


def test_the_default_dump_is_the_last_with_hivm_device_code():
    (workload,) = workloads(LOG)
    assert (workload.label, workload.target) == ("k after plan", "Ascend910B4")
    assert [(stream.core, stream.copies) for stream in workload.translation.kernel.streams] == [
        ("cube", 1),
        ("vector", 1),
    ]
    assert workload.source.entries[1].line == line_of(LOG, "func.func @k_mix_aiv")


def test_choosing_dumps():
    assert labels(LOG, dump=1) == labels(LOG, dump="after:Split") == ["k after split"]
    assert labels(LOG, dump="hivm-inject-sync") == labels(LOG, dump="3") == ["k after hivm-inject-sync"]
    assert labels(LOG, all_dumps=True) == ["k after hivm-inject-sync", "k after plan"]
    with pytest.raises(InputError, match="library calls"):
        workloads(LOG, dump=-1)
    with pytest.raises(InputError, match="3: after hivm-inject-sync"):
        workloads(LOG, dump="before:plan")


def test_a_log_is_recognised_by_its_contents():
    assert tiletick.simulate("build.log", text=LOG).target == "Ascend910B4"


@pytest.mark.parametrize("text", ["", "module {}", NOISE, HOST, dump("a", "")])
def test_nothing_to_run(text):
    with pytest.raises(InputError, match="no device function"):
        workloads(text)
