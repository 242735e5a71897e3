"""`--compiler vendor`."""

import numpy as np
import pytest
from triton_host.scripts import faults, line_of, passes, write

import tiletick
from tiletick.frontends.triton.vendor import route

LINALG = """\
func.func @k(%a: tensor<4096xf32>) -> tensor<4096xf32> attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>} {
  %e = tensor.empty() : tensor<4096xf32>
  %r = linalg.elemwise_unary {fun = #linalg.unary_fn<exp>} ins(%a : tensor<4096xf32>) outs(%e : tensor<4096xf32>) -> tensor<4096xf32>
  return %r : tensor<4096xf32>
}
"""  # noqa: E501
UNSYNCHRONISED = """\
func.func @k(%a: GM, %b: GM) attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>} {
  %t = memref.alloc() : UB
  hivm.hir.load ins(%a : GM) outs(%t : UB)
  hivm.hir.vexp ins(%t : UB) outs(%t : UB)
  hivm.hir.store ins(%t : UB) outs(%b : GM)
  return
}
""".replace("GM", "memref<4096xf32, #hivm.address_space<gm>>").replace(
    "UB", "memref<4096xf32, #hivm.address_space<ub>>"
)


@pytest.mark.parametrize(
    ("installed", "said"), [((), r"pip install 'tiletick\[vendor\]'"), (("triton",), "cannot share")]
)
def test_a_missing_or_conflicting_install(tmp_path, monkeypatch, installed, said):
    monkeypatch.setattr(route, "_installed", installed.__contains__)
    with pytest.raises(tiletick.InputError, match=said):
        tiletick.simulate(write(tmp_path, ""), compiler="vendor")


@pytest.mark.vendor
def test_helpers_constants_and_all_kinds_of_argument(tmp_path):
    body = """
        from triton.language import exp
        from triton.language.extra.cann import libdevice
        SCALE = tl.constexpr(3)

        @triton.jit
        def scaled(value):
            return libdevice.tanh(exp(value * 0)) * value * SCALE

        def make():
            @triton.jit
            def k(source, keep, target, bias, step, flip, F: tl.constexpr, KIND: tl.constexpr, N: tl.constexpr = 16):
                i = tl.arange(0, N)
                value = F(tl.load(source + i * step).to(KIND).to(tl.float32))
                if bias is not None:
                    value += 1
                if flip:
                    value = -value
                tl.store(target + i, tl.where(tl.load(keep + i), value, 0.0))
            return k

        keep = np.arange(16) % 3 > 0
        make()[(1,)](x[5:], keep, out, None, 1, True, scaled, tl.float16)
        np.testing.assert_allclose(out[:16], -3 * np.tanh(1) * x[5:21] * keep, rtol=1e-4)
    """
    passes(tmp_path, body, compiler="vendor").save(tmp_path / "out")
    assert tiletick.check(tmp_path / "out" / "k.hivm.mlir").timelines


@pytest.mark.vendor
def test_flags_and_options_pass_through_and_findings_have_python_lines(tmp_path):
    path = write(tmp_path, "add[(2,)](x, y, out, 100, 64)")
    result = tiletick.simulate(path, compiler="vendor", compiler_flags=["--disable-hivm-auto-inject-sync=true"])
    assert {finding.kind for finding in faults(result)} == {"race"}
    assert {line for finding in faults(result) for line in finding.lines} == {8, line_of(path, "# the store")}
    result = passes(tmp_path, "add[(2,)](x, y, out, 100, 64, inject_barrier_all=True)", compiler="vendor")
    assert "set_flag" not in result.files["add.hivm.mlir"]


@pytest.mark.vendor
@pytest.mark.parametrize(
    ("body", "flags", "said"),
    [
        ("@triton.jit\ndef k(x):\n    tl.no_such_op(x)\nk[(1,)](x)", [], "script.py:14: .*no_such_op"),
        ("add[(1,)](x, y, out, 100, 1 << 17)", [], "overflow"),
        ("add[(1,)](x, y, out, 100, 128)", ["--no-such-flag"], "no-such-flag"),
    ],
)
def test_refusals(tmp_path, body, flags, said):
    with pytest.raises(tiletick.InputError, match=said):
        tiletick.simulate(write(tmp_path, body), compiler="vendor", compiler_flags=flags)


@pytest.mark.vendor
@pytest.mark.parametrize(("text", "blocks"), [(LINALG, 4), (UNSYNCHRONISED, 1)])
def test_ir_files(tmp_path, text, blocks):
    x = np.linspace(-1, 1, 4096, dtype="f4")
    np.save(tmp_path / "x.npy", x)
    arguments = [{"file": str(tmp_path / "x.npy"), "role": "in"}, {"dtype": "float32", "shape": [4096], "role": "out"}]
    result = tiletick.simulate("k.mlir", text=text, launch={"grid": [blocks], "args": arguments}, compiler="vendor")
    assert not faults(result)
    assert "set_flag" in result.files["k.hivm.mlir"]
    np.testing.assert_allclose(result.outputs["1"], np.exp(x), rtol=1e-5)


@pytest.mark.vendor
@pytest.mark.parametrize("flags", [[], ["--hivm-inject-sync"]])
def test_hivm_with_addresses_gets_only_its_sync(flags):
    casts = [f"%0 = arith.constant {address} : i64 %t = hivm.hir.pointer_cast(%0)" for address in (0, 8)]
    text = "// -----\n".join(UNSYNCHRONISED.replace("%t = memref.alloc()", cast) for cast in casts)
    result = tiletick.check("k.mlir", text=text, compiler="vendor", compiler_flags=flags)
    assert {finding.kind for finding in faults(result)} == {"alignment"}
    assert {line for finding in faults(result) for line in finding.lines} == {10, 11, 12, 13}
    with pytest.raises(tiletick.InputError, match="its sync already"):
        tiletick.check("k.mlir", text=result.files["k.hivm.mlir"], compiler="vendor")
