"""Entries, launch files, and the defaults without one."""

import json
import re
from itertools import pairwise

import numpy as np
import pytest
from hivm.support import DATA, buffer, faults, matches_expectation, workloads

import tiletick
from tiletick.sim.io.source import InputError

AXPY = DATA / "axpy_loop/mb_on.mlir"
MIX = DATA / "matmul_bias_relu/mb_on.mlir"
VECTOR = buffer("float32", 16384)
BARRIER = "hivm.hir.pipe_barrier[<PIPE_ALL>]"


@pytest.mark.parametrize("kernel", ["axpy_loop", "matmul_bias_relu"])
@pytest.mark.parametrize("variant", ["mb_on", "multi_addr"])
def test_compiled_kernels(kernel, variant):
    path, launch = DATA / kernel / f"{variant}.mlir", DATA / kernel / "launch.json"
    result = tiletick.simulate(path, launch=launch, exact=True)
    assert matches_expectation(result, launch)
    assert faults(result) == faults(tiletick.check(path)) == []


@pytest.mark.parametrize(
    ("keys", "names"),
    [
        (["3", "4", "5", "6"], {}),
        (["arg3", "%arg4", "5", "%arg6"], {}),
        (["x", "y", "out", "alpha"], {"3": "x", "4": "y", "5": "out", "6": "alpha"}),
        (["0", "1", "2", "3"], {}),
    ],
)
def test_arguments_by_position_or_name_with_the_implicit_ones_left_out(keys, names):
    launch = {"grid": [2], "args": dict(zip(keys, [VECTOR, VECTOR, VECTOR, 3])), "names": names}
    x, y, out = (tiletick.simulate(AXPY, launch=launch, exact=True).outputs[key] for key in keys[:3])
    assert x.any()
    np.testing.assert_allclose(out, 3 * x + y, atol=1e-6)


def test_the_workspace_is_sized_from_the_host_function():
    path = MIX.with_name("launch.json")
    launch = json.loads(path.read_text())
    launch["args"] = {key: launch["args"][key] for key in "3456"}
    result = tiletick.simulate(MIX, launch=launch, exact=True)
    assert matches_expectation(result, path)
    assert faults(result) == []
    halved = MIX.read_text().replace("arith.constant 16384 : index", "arith.constant 8192 : index")
    assert "bounds" in faults(tiletick.simulate(text=halved, launch=launch, exact=True))


def test_a_workspace_of_wider_elements():
    text = """func.func @k_infer_workspace_shape_function() -> index
        attributes {hacc.function_kind = #hacc.function_kind<HOST>} {
      %n = arith.constant 64 : index
      return %n : index
    }
    func.func @k(%w: memref<SIZExf32> {hacc.arg_type = #hacc.arg_type<workspace>}, %x: f32) {
      %last = arith.constant 63 : index
      memref.store %x, %w[%last] : memref<SIZExf32>
      return
    }"""
    for size in ("64", "?"):
        assert faults(tiletick.check(text=text.replace("SIZE", size))) == []


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"3": buffer("float16", 8)}, "holds float32, but is given float16"),
        ({"3": 1}, "is a buffer, but is given the number 1"),
        ({"6": VECTOR}, "is a scalar"),
        ({"7": 1.5}, "is an integer, but is given 1.5"),
        ({"7": 2**40}, "cannot hold"),
        ({"10": 1}, "has no argument '10'"),
        ({"beta": 1}, 'add "names"'),
        ({"arg6": 1}, "are both argument 6"),
        ({"4": None}, "also needs argument 4 (memref<?xf32>)"),
    ],
)
def test_mismatches_are_explained(change, cause):
    arguments = {"3": VECTOR, "4": VECTOR, "5": VECTOR, "6": 1} | change
    with pytest.raises(InputError, match=re.escape(cause)):
        tiletick.simulate(AXPY, launch={"args": {key: value for key, value in arguments.items() if value}})


def test_tiling_may_be_left_out_unless_the_kernel_reads_it():
    text = """func.func @f(%x: f32, %t: memref<1xi64> {hacc.arg_type = #hacc.arg_type<tiling_struct>}) {
      %c0 = arith.constant 0 : index
      // %tile = memref.load %t[%c0] : memref<1xi64>
      return
    }"""
    assert tiletick.simulate(text=text, launch={"args": [1.0]}).ok
    with pytest.raises(InputError, match="also needs argument 1"):
        tiletick.simulate(text=text.replace("//", ""), launch={"args": [1.0]})


def test_a_static_shape_must_fit():
    text = "func.func @f(%a: memref<4x8xf32>) { return }"
    assert tiletick.simulate(text=text, launch={"args": [buffer("float32", 32)]}).outputs["0"].shape == (32,)
    with pytest.raises(InputError, match=r"does not fit the shape \[4, 4\]"):
        tiletick.simulate(text=text, launch={"args": [buffer("float32", 4, 4)]})


def streams(text):
    (workload,) = workloads(text)
    return [(stream.core, stream.copies) for stream in workload.translation.kernel.streams]


def test_cores_and_target():
    text = MIX.read_text()
    assert streams(text) == [("cube", 1), ("vector", 2)]
    assert streams(text.replace("arith.constant 32 : i8", "arith.constant 31 : i8")) == [("cube", 1), ("vector", 1)]
    anonymous = re.sub(r"hivm.func_core_type = #hivm.func_core_type<\w+>", "plain", text)
    assert streams(anonymous.replace("_mix_aic", "_one").replace("_mix_aiv", "_two")) == [("cube", 1), ("vector", 2)]
    assert workloads(text.replace('CORE_COUNT", 24', 'CORE_COUNT", 20'))[0].target == "Ascend910B3"


def test_halves_share_global_arguments_and_keep_their_own_on_chip_ones():
    text = """!g = memref<16x16xf32>
    !c = memref<1x1x16x16xf32, #hivm.address_space<cc>>
    !u = memref<16x16xf32, #hivm.address_space<ub>>
    func.func @producer(%g: !g, %c: !c) {
      hivm.hir.fixpipe {enable_nz2nd} ins(%c : !c) outs(%g : !g)
      hivm.hir.sync_block_set[<CUBE>, <PIPE_FIX>, <PIPE_S>] flag = 0
      return
    }
    func.func @consumer(%g: !g, %u: !u) {
      hivm.hir.sync_block_wait[<VECTOR>, <PIPE_FIX>, <PIPE_S>] flag = 0
      hivm.hir.load ins(%g : !g) outs(%u : !u)
      return
    }"""
    assert streams(text) == [("cube", 1), ("vector", 2)]
    assert faults(tiletick.check(text=text)) == []
    assert "race" in faults(tiletick.check(text=re.sub("hivm.hir.sync_block_wait.*", "", text)))
    with pytest.raises(InputError, match="argument 1 is memref<1x1x16x16xf32> and i32"):
        workloads(text.replace("%u: !u", "%n: i32, %u: !u"))


def test_buffers_with_no_address_or_space_do_not_collide():
    text = f"""!row = memref<64xf32>
    func.func @f(%in: !row, %out: memref<4x64xf32>, %given: !row) {{
      %zero = arith.constant 0 : i64
      %n = arith.constant 64 : index
      %cast = hivm.hir.pointer_cast(%zero) : !row
      %fixed = memref.alloc() : !row
      %dynamic = memref.alloc(%n) : memref<?xf32>
      %sized = memref.cast %dynamic : memref<?xf32> to !row
      hivm.hir.load ins(%in : !row) outs(%given : !row)
      {BARRIER}"""
    names = ["%given", "%cast", "%fixed", "%sized"]
    for earlier, name in pairwise(names):
        text += f"hivm.hir.vadd ins({earlier}, {earlier} : !row, !row) outs({name} : !row) {BARRIER}\n"
    for row, name in enumerate(names):
        type = f"memref<64xf32, strided<[1], offset: {row * 64}>>"
        text += f"""%row{row} = memref.subview %out[{row}, 0] [1, 64] [1, 1] : memref<4x64xf32> to {type}
            hivm.hir.store ins({name} : !row) outs(%row{row} : {type})\n"""
    launch = {"args": {"in": buffer("float32", 64), "out": buffer("float32", 4, 64)}}
    result = tiletick.simulate(text=text + "return }", launch=launch, exact=True)
    assert faults(result) == []
    np.testing.assert_array_equal(result.outputs["out"], np.outer([1, 2, 4, 8], result.outputs["in"]))


def test_steering_arguments_and_harmless_defaults():
    text = f"""!tile = memref<4x8xf32, #hivm.address_space<ub>>
    !rows = memref<4x8xf32, strided<[?, 1], offset: ?>>
    func.func @f(%g: memref<?xf32>, %t: !tile, %n: index, %step: index, %pitch: index, %on: i1, %x: f32) {{
      %c0 = arith.constant 0 : index
      scf.for %i = %c0 to %n step %step {{
        %at = affine.apply affine_map<(i)[pitch] -> (i * pitch * 4)>(%i)[%pitch]
        %rows = memref.reinterpret_cast %g to offset: [%at], sizes: [4, 8], strides: [%pitch, 1]
            : memref<?xf32> to !rows
        scf.if %on {{ hivm.hir.store ins(%t : !tile) outs(%rows : !rows) }}
      }}
      {BARRIER}
      return
    }}"""
    assert [each.name for each in workloads(text)[0].control_arguments] == ["n", "on"]
    result = tiletick.check(text=text)
    assert (faults(result), result.unreached) == ([], [])
