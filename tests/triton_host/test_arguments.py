"""What a launch takes, and how it treats the caller's memory."""

import pytest
from triton_host.scripts import faults, line_of, passes, write

import tiletick

STRIDED = """
@triton.jit
def copy(source, target, step, N: tl.constexpr):
    i = tl.arange(0, N)
    tl.store(target + i, tl.load(source + i * step))
"""


@pytest.mark.parametrize(
    "body",
    [
        "add[(1,)](x[3:], y[7:], out[11:], 20, 32); assert (out[11:31] == x[3:23] + 1).all() and out.sum() == 270",
        "add[(2,)](x, x, x, 100, 64); assert (x == 2 * np.arange(100)).all()",
        "add[(1,)](x[:40], x[20:60], x[60:], 40, 64); assert (x[60:] == 2 * np.arange(40) + 20).all()",
        "add[lambda m: [triton.cdiv(m['n'], m['BLOCK'])]](x, y, n=np.int64(9), out=out, BLOCK=8); assert out[8]",
        "add[(0,)](x, y, out, 0, 64); add[(1,)](x[:0], y[:0], out[:0], 0, 64); assert not out.any()",
        "add[(1,)](x, y, out, 1, 64); add[(1,)](x, y, out, 2, 64); assert out[:3].tolist() == [1, 2, 0]",
        "x.flags.writeable = False; add[(2,)](x, y, out, 100, 64); assert out[99] == 100",
        STRIDED + "copy[(1,)](x[1::3], out, 3, 16); assert (out[:16] == x[1::3][:16]).all()",
        STRIDED + "copy[(1,)](x[::-1], out, -1, 16); assert (out[:16] == x[::-1][:16]).all()",
        STRIDED + "copy[(1,)](triton.reinterpret(x.view('i4'), tl.float32), out, 1, 16); assert out[15] == 15",
    ],
)
def test_arrays(tmp_path, body):
    passes(tmp_path, body)


def test_element_types(tmp_path):
    body = """
import ml_dtypes
for dtype in "?", "i1", "u1", "i2", "i4", "i8", "f2", ml_dtypes.bfloat16:
    source = (np.arange(16) % 5).astype(dtype)
    target = np.zeros_like(source)
    copy[(1,)](source, target, 1, 16)
    assert (target == source).all(), dtype
"""
    passes(tmp_path, STRIDED + body)


def test_none_bools_dtypes_tuples_and_defaults(tmp_path):
    body = """
        @triton.jit
        def k(pair, bias, negate, big, kind, N: tl.constexpr = 16):
            i = tl.arange(0, N)
            value = tl.load(pair[0] + i).to(kind).to(tl.float32) * pair[2] + (big >> 40).to(tl.float32)
            if bias is not None:
                value += tl.load(bias + i)
            if negate:
                value = -value
            tl.store(pair[1] + i, value)

        k[(1,)]((x + 0.5, out, 2.0), None, True, 3 << 40, tl.int32)
        assert (out[:16] == -(2 * x[:16] + 3)).all()
        k[(1,)]((x + 0.5, out, 2.0), y, False, 3 << 40, tl.float16)
        assert (out[:16] == 2 * x[:16] + 5).all()
    """
    passes(tmp_path, body)


def test_host_descriptors(tmp_path):
    body = """
        from triton.tools.tensor_descriptor import TensorDescriptor
        triton.set_allocator(lambda size, alignment, stream: None)

        @triton.jit
        def double(source, target):
            row = tl.program_id(0) * 8
            target.store([row, 0], source.load([row, 0]) * 2)

        a, b = np.arange(160, dtype="f4").reshape(10, 16), np.zeros((10, 16), "f4")
        double[(2,)](*(TensorDescriptor.from_tensor(each, [8, 16]) for each in (a, b)))
        assert (b == 2 * a).all()
    """
    passes(tmp_path, body)


def test_a_table_of_pointers(tmp_path):
    body = """
        @triton.jit
        def fill(table):
            target = tl.load(table + tl.program_id(0)).to(tl.pointer_type(tl.float32))
            tl.store(target + tl.arange(0, 8), 1.0 + tl.program_id(0))

        group = [np.zeros(8, "f4") for _ in range(3)]
        fill[(3,)](np.array([each.ctypes.data for each in group]))
        assert [each.sum() for each in group] == [8, 16, 24]
        deep = [[[[[np.zeros(16, "f4")[:2]]]]]]
        fill[(1,)](np.array([deep[0][0][0][0][0].ctypes.data + 32]))
        assert deep[0][0][0][0][0].base.tolist() == [0] * 8 + [1] * 8
    """
    passes(tmp_path, body)


@pytest.mark.parametrize(
    "made",
    [
        "Pointer(); pointer.held = out[:4]",
        "Pointer()",
        "Pointer(); [[[[[out]]]]] = hidden = [[[[[out]]]]]; del out",
    ],
)
def test_anything_with_data_ptr_and_dtype_is_a_pointer(tmp_path, made):
    body = f"""
        class Pointer:
            dtype, address, check = np.float32, out.ctypes.data + 8, out.tolist
            def data_ptr(self):
                return self.address
        pointer = {made}
        add[(1,)](x, y, pointer, 20, 32)
        assert Pointer.check()[:23] == [0, 0, *range(1, 21), 0]
    """
    passes(tmp_path, body)


def test_a_pointer_to_nothing_is_refused(tmp_path):
    body = "add[(1,)](x, y, type('Stray', (), {'dtype': x.dtype, 'data_ptr': lambda _: 64})(), 20, 32)"
    with pytest.raises(tiletick.InputError, match=r"`out.data_ptr\(\)` is 0x40"):
        tiletick.simulate(write(tmp_path, body))


def test_a_jit_function_has_tritons_attributes(tmp_path):
    body = """
        assert add.__globals__ is globals() and add.get_capture_scope()["tl"] is tl and add.module == "__main__"
        assert add.parse().body[0].name == add.repr(None) == "add" and add.raw_src[0] == "@triton.jit\\n"
        @triton.jit
        def outer(x):
            add(x, x, x, 1, 1)
        key, add.src = outer.cache_key, add.src + "    pass"
        assert outer.cache_key != key
        seen = []
        add.add_pre_run_hook(lambda *args, **kwargs: seen.append((args[3], kwargs)))
        add[(2,)](x, y, out, 100, BLOCK=64)
        assert seen == [(100, {"BLOCK": 64})]
    """
    passes(tmp_path, body)


def test_an_overrun_is_found(tmp_path):
    path = write(tmp_path, "add[(2,)](x, y, out[:50].copy(), 100, 64)")
    (finding,) = faults(tiletick.simulate(path))
    assert (finding.kind, finding.severity) == ("bounds", "error")
    assert line_of(path, "# the store") in finding.lines


def test_overlapping_arguments_can_race(tmp_path):
    result = tiletick.simulate(write(tmp_path, "add[(2,)](x[:64], y, x[32:], 64, 32)"))
    assert [finding.kind for finding in faults(result)] == ["race"]


def test_a_repeated_launch_is_counted_but_not_simulated_again(tmp_path):
    body = """
        for _ in range(50):
            out[:] = 0
            add[(2,)](x, y, out, 100, 64)
            assert (out == x + y).all()
        for step in range(1, 4):
            add[(2,)](x, y, x, 100, 64)
            assert x[0] == step
    """
    result = passes(tmp_path, body)
    assert (len(result.timelines), len(set(result.timelines))) == (53, 4)
