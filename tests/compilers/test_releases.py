"""Kernels through each release of the vendor's compiler."""

import json
from pathlib import Path

import numpy as np
import pytest
from triton_host.scripts import command, faults, line_of, passes, write

import tiletick
from tiletick.sim.io.launch_file import read_launch_file

pytestmark = pytest.mark.vendor
each_release = pytest.mark.parametrize("release", ["2.1.0", "1.2.0", "1.1.0"])

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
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


@each_release
def test_helpers_constants_and_all_kinds_of_argument(tmp_path, release):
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
    passes(tmp_path, body, compiler=release).save(tmp_path / "out")
    assert tiletick.check(tmp_path / "out" / "k.hivm.mlir").timelines


@each_release
def test_flags_and_options_pass_through_and_findings_have_python_lines(tmp_path, release):
    path = write(tmp_path, "add[(2,)](x, y, out, 100, 64)")
    result = tiletick.simulate(path, compiler=release, compiler_flags=["--disable-hivm-auto-inject-sync=true"])
    assert {finding.kind for finding in faults(result)} == {"race"}
    assert {line for finding in faults(result) for line in finding.lines} == {8, line_of(path, "# the store")}
    result = passes(tmp_path, "add[(2,)](x, y, out, 100, 64, inject_barrier_all=True)", compiler=release)
    assert "set_flag" not in result.files["add.hivm.mlir"]


@pytest.mark.parametrize(
    ("body", "flags", "said"),
    [
        ("@triton.jit\ndef k(x):\n    tl.no_such_op(x)\nk[(1,)](x)", [], "script.py:14: .*no_such_op"),
        ("add[(1,)](x, y, out, 100, 128, multibufer=False)", [], "`multibufer`.*`multibuffer`"),
        ("add[(1,)](x, y, out, 100, 128)", ["--no-such-flag"], "no-such-flag"),
    ],
)
@each_release
def test_refusals(tmp_path, body, flags, said, release):
    with pytest.raises(tiletick.InputError, match=said):
        tiletick.simulate(write(tmp_path, body), compiler=release, compiler_flags=flags)


@pytest.mark.parametrize(("text", "blocks"), [(LINALG, 4), (UNSYNCHRONISED, 1)])
@each_release
def test_ir_files(tmp_path, text, blocks, release):
    x = np.linspace(-1, 1, 4096, dtype="f4")
    np.save(tmp_path / "x.npy", x)
    arguments = [{"file": str(tmp_path / "x.npy"), "role": "in"}, {"dtype": "float32", "shape": [4096], "role": "out"}]
    result = tiletick.simulate("k.mlir", text=text, launch={"grid": [blocks], "args": arguments}, compiler=release)
    assert not faults(result)
    assert "set_flag" in result.files["k.hivm.mlir"]
    np.testing.assert_allclose(result.outputs["1"], np.exp(x), rtol=1e-5)


@pytest.mark.parametrize("flags", [[], ["--hivm-inject-sync"]])
@each_release
def test_hivm_with_addresses_gets_only_its_sync(flags, release):
    casts = [f"%0 = arith.constant {address} : i64 %t = hivm.hir.pointer_cast(%0)" for address in (0, 8)]
    text = "// -----\n".join(UNSYNCHRONISED.replace("%t = memref.alloc()", cast) for cast in casts)
    result = tiletick.check("k.mlir", text=text, compiler=release, compiler_flags=flags)
    assert {finding.kind for finding in faults(result)} == {"alignment"}
    assert {line for finding in faults(result) for line in finding.lines} == {10, 11, 12, 13}
    with pytest.raises(tiletick.InputError, match="its sync already"):
        tiletick.check("k.mlir", text=result.files["k.hivm.mlir"], compiler=release)


@each_release
def test_torch_mlir(release):
    launch = EXAMPLES / "torch_mlir" / "gate.json"
    result = tiletick.simulate(launch.with_suffix(".mlir"), launch=launch, compiler=release)
    x, y, _ = (buffer.contents() for buffer in read_launch_file(launch).arguments.values())
    assert not faults(result)
    np.testing.assert_allclose(result.outputs["2"], y / (1 + np.exp(-x)), rtol=1e-5)


def test_auto_compiles_what_is_on_tensors_and_leaves_hivm_alone():
    assert tiletick.check(EXAMPLES / "torch_mlir" / "gate.mlir").to_json()["compiler"]
    assert tiletick.check("k.mlir", text=LINALG).ok
    assert {finding.kind for finding in faults(tiletick.check("k.mlir", text=UNSYNCHRONISED))} == {"race"}


@pytest.mark.parametrize(
    ("script", "release", "bits"),
    [
        *(("ub_nan_maximum.py", release, 1670400) for release in ("2.1.0", "1.2.0", "1.1.0")),
        ("ub_doubled_copy.py", "1.1.0", 2097152),
    ],
)
def test_an_overflow_is_a_finding_on_the_kernels_line(script, release, bits):
    (finding,) = faults(tiletick.check(HERE / script, compiler=release))
    assert (finding.kind, finding.severity, finding.details["needed"]) == ("capacity", "error", bits // 8)
    assert finding.lines == [line_of(HERE / script, "def ")]
    assert not faults(tiletick.check(HERE / script, compiler=release, script_arguments=["fixed"]))


@pytest.mark.parametrize("release", ["2.1.0", "1.2.0"])
def test_a_retry_without_multi_buffering_is_a_warning(release):
    (finding,) = faults(tiletick.check(HERE / "ub_doubled_copy.py", compiler=release))
    assert finding.severity == "warning"
    assert "without multi-buffering" in finding.message


def test_a_script_goes_on_after_an_overflow_and_a_tuner_passes_it_over(tmp_path):
    body = """
        add[(1,)](x, y, out, 100, 1 << 17)
        assert (out == x + y).all()
        tuned = triton.autotune([triton.Config({"BLOCK": size}) for size in (1 << 17, 128)], key=[])(add)
        tuned[(1,)](x, y, out, 100)
        assert tuned.best_config.kwargs == {"BLOCK": 128}
    """
    result = tiletick.simulate(write(tmp_path, body), compiler="2.1.0")
    assert [(finding.kind, finding.count) for finding in faults(result)] == [("capacity", 1)]
    assert [launch["time_us"] > 0 for launch in result.to_json()["launches"]] == [False, True]


TUPLES_AND_DESCRIPTORS = """
    from triton.tools.tensor_descriptor import TensorDescriptor

    @triton.constexpr_function
    def twice(n):
        return 2 * n

    @triton.jit
    def k(source, targets, strides, N: tl.constexpr):
        tile = source.load([0, 0])
        at = tl.arange(0, 4)[:, None] * strides[0] + tl.arange(0, twice(N))[None, :] * strides[1]
        tl.store(targets[0] + at, tile + 1)

    k[(1,)](TensorDescriptor.from_tensor(x[:96].reshape(6, 16), [4, 8]), (out, None), (8, 1), 4)
    assert (out[:32].reshape(4, 8) == x[:96].reshape(6, 16)[:4, :8] + 1).all()
"""


def test_what_only_the_newer_front_end_knows(tmp_path):
    passes(tmp_path, TUPLES_AND_DESCRIPTORS, compiler="2.1.0")
    with pytest.raises(tiletick.InputError, match="does not know tuples and descriptors"):
        passes(tmp_path, TUPLES_AND_DESCRIPTORS, compiler="1.2.0")
    assert [each["name"] for each in passes(tmp_path, TUPLES_AND_DESCRIPTORS).to_json()["compiler"]] == ["2.1.0"]


@each_release
def test_helpers_in_the_users_own_modules(tmp_path, release):
    helpers = "import triton\nLIMIT = 3\n@triton.jit\ndef twice(v):\n    return v + v\n"
    write(tmp_path, helpers, f"helpers_{release[:3].replace('.', '')}.py", prelude="")
    body = f"""
        import math
        import helpers_{release[:3].replace(".", "")} as helpers

        @triton.jit
        def k(x, out):
            i = tl.arange(0, 64)
            tl.store(out + i, later(helpers.twice(tl.load(x + i))) * helpers.LIMIT * math.pi)

        @triton.jit
        def later(v):
            return v

        k[(1,)](x, out)
        np.testing.assert_allclose(out[:64], x[:64] * 6 * np.pi, rtol=1e-6)
    """
    passes(tmp_path, body, compiler=release)


@pytest.mark.parametrize(
    ("path", "options", "said"),
    [
        (EXAMPLES / "triton" / "dsa_gate.py", {}, "does not know triton.experimental.tle"),
        (EXAMPLES / "triton" / "softmax.py", {"figures": {"capacity.UB": 393216}}, "capacity.UB"),
    ],
)
def test_auto_takes_our_lowering_for_what_no_release_knows_and_says_why(path, options, said):
    (entry,) = tiletick.simulate(path, **options).to_json()["compiler"]
    assert entry["name"] == "own"
    assert said in entry["caveat"]


@pytest.mark.parametrize("programs", [7, 100, 1000])
def test_programs_that_the_compiler_merges_or_folds_all_run_once(tmp_path, programs):
    body = f"""
        @triton.jit
        def bump(table, rows):
            row = tl.program_id(0)
            at = table + row * 16 + tl.arange(0, 16)
            tl.store(at, tl.load(at, mask=row < rows) + 1, mask=row < rows)

        table = np.zeros(({programs}, 16), "f4")
        bump[({programs},)](table, {programs})
        assert (table == 1).all()
    """
    assert len(passes(tmp_path, body, compiler="2.1.0").timelines[0].threads.block) <= 48


def test_sweep_and_pytest_name_the_release(tmp_path):
    add = EXAMPLES / "sweep" / "add"
    words = f"{add}.py", "--launch", f"{add}.json", "--compiler", "1.1.0", "--grid", "cdiv(n, BLOCK)", "--json"
    swept = json.loads(command("sweep", *words, "--vary", "BLOCK=8192,65536", folder=tmp_path).stdout)
    assert [each["name"] for each in swept["compiler"]] == ["1.1.0"]
    assert (swept["points"][-1]["status"], swept["points"][-1]["time_us"]) == ("overflow", None)
    write(tmp_path, "def test_it():\n    add[(1,)](x, y, out, 100, 1 << 17)", "test_it.py")
    done = command("--tiletick=Ascend910B3", "--tiletick-compiler=2.1.0", module="pytest", folder=tmp_path)
    assert done.returncode == 1
    assert "UB overflows" in done.stdout
    assert "compiler: triton-ascend 3.6" in done.stdout


@each_release
def test_enums_and_a_kernel_inside_a_class(tmp_path, release):
    body = """
        import enum
        Mode = enum.Enum("Mode", "KEEP DOUBLE")
        DOUBLE = tl.constexpr(Mode.DOUBLE)

        class Kernels:
            @staticmethod
            @triton.jit
            def k(x, out, MODE: tl.constexpr, NAN: tl.constexpr):
                i = tl.arange(0, 64)
                v = tl.maximum(tl.load(x + i), 5.0, propagate_nan=NAN)
                if MODE == DOUBLE:
                    v *= 2
                tl.store(out + i, v)

        Kernels.k[(1,)](x, out, Mode.DOUBLE, tl.PropagateNan.ALL)
        assert (out[:64] == 2 * np.maximum(x[:64], 5)).all()
    """
    passes(tmp_path, body, compiler=release)


def test_the_compilers_own_flags_around_a_print_are_legal(tmp_path):
    body = """
        @triton.jit
        def k(a, out):
            at = tl.arange(0, 16)[:, None] * 16 + tl.arange(0, 16)[None, :]
            product = tl.dot(tl.load(a + at), tl.load(a + at))
            tl.device_print("product", product)
            tl.store(out + at, product)

        k[(1,)](np.ones(256, "f2"), np.zeros(256, "f4"))
    """
    passes(tmp_path, body, compiler="2.1.0")


def test_a_lone_maximum_is_timed_by_the_library_of_its_release(tmp_path):
    body = """
        @triton.jit
        def k(row, out):
            tl.store(out, tl.max(tl.load(row + tl.arange(0, 4096))))

        k[(1,)](np.ones(4096, "f4"), out)
    """

    def gain(release):
        cycles = (passes(tmp_path, body, compiler=release, figures={"vector.serial_steps": n}).cycles for n in (1, 0))
        return next(cycles) - next(cycles)

    assert gain("1.2.0") == 0 < gain("2.1.0")


@pytest.mark.parametrize(("stride", "kinds"), [(64, set()), (32, {"race"})])
def test_a_race_between_programs_that_the_compiler_merges(tmp_path, stride, kinds):
    body = f"""
        @triton.jit
        def norm(x, w, y, token_stride, head_stride, y_stride, D: tl.constexpr):
            token, head, d = tl.program_id(0), tl.program_id(1), tl.arange(0, D)
            v = tl.load(x + token * token_stride + head * head_stride + d)
            v *= tl.rsqrt(tl.sum(v * v) / D + 1e-6) * tl.load(w + d)
            tl.store(y + token * token_stride + head * y_stride + d, v)

        x = np.random.default_rng(0).random((37, 5, 64), "f4")
        norm[(37, 5)](x, np.ones(64, "f4"), x * 0, 320, 64, {stride}, 64)
    """
    result = tiletick.check(write(tmp_path, body), compiler="2.1.0")
    assert len(result.timelines[0].threads.block) < 37
    assert {finding.kind for finding in faults(result)} == kinds


@pytest.mark.parametrize(("inside", "kinds"), [(True, set()), (False, {"race"})])
def test_a_spin_lock_guards_what_lies_inside_it(tmp_path, inside, kinds):
    body = f"""
        @triton.jit
        def count(lock, total, INSIDE: tl.constexpr):
            at = total + tl.arange(0, 8)
            if not INSIDE:
                tl.store(at, tl.load(at) + 1)
            while tl.atomic_cas(lock, 0, 1) == 1:
                pass
            if INSIDE:
                tl.store(at, tl.load(at) + 1)
            tl.debug_barrier()
            tl.atomic_xchg(lock, 0)

        count[(4,)](np.zeros(1, "i4"), out, {inside})
    """
    assert {finding.kind for finding in faults(tiletick.check(write(tmp_path, body), compiler="2.1.0"))} == kinds


def test_an_overflow_survives_a_kernel_that_cannot_be_interpreted(tmp_path):
    result = tiletick.check(write(tmp_path, "add[(1,)](x, y, out, 5000, 1 << 17)"), compiler="2.1.0")
    assert [finding.kind for finding in faults(result)] == ["capacity"]
    assert any("out of bounds" in text for text in result.unchecked)


@pytest.mark.parametrize("attributes", ["", " attributes {torch.assume_strict_symbolic_shapes}"])
def test_torch_mlir_as_it_is_exported(attributes):
    text = (EXAMPLES / "torch_mlir" / "gate.mlir").read_text()
    text = text.replace(" attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>}", attributes)
    assert "hacc" not in text
    assert tiletick.check("k.mlir", text=text, compiler="2.1.0").instructions


def test_a_stored_bool_is_compared_by_its_truth(tmp_path):
    passes(tmp_path, "add[(1,)](x > 9, x > 50, np.zeros(100, bool), 100, 128)", compiler="2.1.0")
