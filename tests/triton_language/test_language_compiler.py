"""What the compiler refuses, where it says so, and what its programs look like."""

import linecache
from itertools import count

import numpy as np
import pytest
from triton_kernels import launch_of

from tiletick.frontends.triton.jit import CompilationError, compile_kernel, constexpr_function, jit
from tiletick.frontends.triton.language import MODULES
from tiletick.sim.io.source import InputError
from tiletick.sim.tile.interpreter import interpret

tl, tle = MODULES["triton.language"], MODULES["triton.experimental.tle"]
al, dsa = tl.extra.cann.extension, tle.dsa
_numbers = count()


def kernel_with(lines):
    """The lines start at line 5."""
    start = (
        "def kernel(x, n):\n at = tl.arange(0, 8)\n v = tl.load(x + at)\n ring = tle.gpu.alloc([2, 8], tl.float32)\n"
    )
    text, file = start + "".join(f" {line}\n" for line in lines.splitlines()), f"kernel{next(_numbers)}.py"
    linecache.cache[file] = (len(text), None, text.splitlines(keepends=True), file)
    scope = dict(globals())
    exec(compile(text, file, "exec"), scope)
    return jit(scope["kernel"])


def compiled(lines):
    return compile_kernel(kernel_with(lines), {"x": "*fp32", "n": "i32"}, {})


def run(lines, n=3):
    x = np.arange(8, dtype="f4")
    return x, interpret(launch_of(kernel_with(lines), [x, n]))


@pytest.mark.parametrize(
    ("lines", "kind", "words"),
    [
        ("tl.arange(0, n)", ValueError, "constexpr"),
        ("v + tl.arange(0, 4)", ValueError, "do not broadcast"),
        ("v // 2", TypeError, "needs integers"),
        ("at.to(tl.uint32) % at", TypeError, "signedness"),
        ("v[0]", ValueError, "unsupported tensor index"),
        ("missing + 1", NameError, "missing is not defined"),
        ("tl.exp(at)", ValueError, "floating-point"),
        ("tl.load(x, other=0)", ValueError, "without `mask`"),
        ("tl.store(x, v)", ValueError, "pointer is not a block"),
        ("tl.zeros((2048, 1024), tl.int8)", ValueError, "maximum tensor numel"),
        ("tl.dot(v[:, None], at[None, :])", ValueError, "same dtype"),
        ("tl.static_assert(v.shape[0] == 4, 'too wide')", CompilationError, "too wide"),
        ("tl.no_such_call(v)", CompilationError, "`tl.no_such_call` is not supported"),
        ("tl.inline_asm_elementwise('', '', [v], tl.int32, True, 1)", CompilationError, "inline_asm_elementwise"),
        ("tl.extra.libdevice.j0(v)", CompilationError, "libdevice.j0"),
        ("v.to(tl.float8e4b15)", CompilationError, "fp8e4b15"),
        ("if v > 0: pass", ValueError, "ambiguous"),
        ("if n > 0: v = at", TypeError, "`v` has different types"),
        ("for i in range(n): v = v.to(tl.float16)", TypeError, "Loop-carried variable v"),
        ("for i in range(n): break", CompilationError, "`break`"),
        ("for i in range(n): return", CompilationError, "`return` inside"),
        ("for i in (0, 1): n = range(float(n))", ValueError, "constexpr"),
        ("tle.gpu.alloc(8, tl.float32)", ValueError, "tuple or a list"),
        ("tle.gpu.alloc([8], 'float32')", ValueError, "tl.dtype"),
        ("tle.gpu.alloc([8], tl.float32, scope=tle.gpu.tmem)", ValueError, "tensor memory"),
        ("ring.slot(0).slot(0)", ValueError, "rank 2"),
        ("ring.slot(n.to(tl.int64))", ValueError, "int32 scalar"),
        ("tle.gpu.local_ptr(ring, (at,))", ValueError, "2 indices"),
        ("tle.gpu.local_ptr(ring, (v, v))", ValueError, "integer"),
        ("tle.gpu.local_ptr(ring, (0, at))", ValueError, "all scalars or all blocks"),
        ("tle.gpu.local_ptr(ring, (at[:, None], at[None, :]))", ValueError, "identical shapes"),
        ("tle.gpu.copy(x + at, x + at, [8])", ValueError, "one shared buffer"),
        ("tle.gpu.copy(x + at, ring, [2, 8])", RuntimeError, "do not cover"),
        ("tle.gpu.warp_specialize([], [], [])", ValueError, "default partition"),
        ("tle.gpu.warp_specialize([(tl.abs, (v,))], [4], [])", ValueError, "one for each worker"),
        ("tle.gpu.warp_specialize([(tl.abs, v)], [], [])", ValueError, "tuple of its arguments"),
        ("tle.cumsum(v[None, :], 1)", ValueError, "first axis"),
        ("tle.extract_tile(v, 0, (2, 2))", ValueError, "rank"),
        ("tle.extract_tile(v, 0, (3,))", ValueError, "not divisible"),
        ("tle.extract_tile(v, 2, (4,))", ValueError, "out of range"),
        ("tle.insert_tile(v, at, 0)", ValueError, "element type"),
        ("tle.pipe(capacity=0, a=ring)", ValueError, "positive"),
        ("tle.pipe(capacity=2, scope='cluster', a=ring)", ValueError, "'cta'"),
        ("tle.pipe(capacity=2)", ValueError, "non-empty"),
        ("tle.pipe(capacity=3, a=ring)", ValueError, "first axis"),
        ("tle.pipe(capacity=2, _a=ring)", ValueError, "cannot name"),
        ("tle.pipe(capacity=2, readers=('r', 'r'), a=ring)", ValueError, "unique"),
        ("tle.pipe(capacity=2, readers=('r',), a=ring).reader()", ValueError, "one of"),
        ("tle.pipe(capacity=2, a=ring).reader(fields=('b',))", ValueError, "no field"),
        ("tle.pipe(capacity=2, one_shot=True, a=ring).writer().close(0)", ValueError, "one_shot"),
        ("al.extract_slice(v, (0,), (0,), (1,))", AssertionError, "at least 1"),
        ("al.multibuffer(v, 3)", AssertionError, "two buffers"),
        ("al.sync_block_set('cube', 'vector', 16)", AssertionError, "0 to 15"),
        ("tl.sync_block_wait('cube', 'cube', 0)", ValueError, "between the cube and the vector"),
        ("al.sync_block_all('some', 0)", AssertionError, "all_cube"),
        ("dsa.subview(ring, [-1, 0], [1, 8], [1, 1])", ValueError, "non-negative"),
        ("dsa.hint(inter_no_alias=True)", RuntimeError, "`with`"),
    ],
)
def test_refusal_has_its_type_its_line_and_its_cause(lines, kind, words):
    with pytest.raises(kind, match=words) as caught:
        compiled(lines)
    assert isinstance(caught.value, CompilationError)
    assert caught.value.site.line == 5


def test_values_have_the_users_names_and_library_calls_the_users_line():
    ops = list(compiled("shares = tl.softmax(v)\ntl.store(x + at, shares)").body.walk())
    assert [(op.site.line, op.site.column) for op in ops if op.name in ("reduce", "exp")] == [(5, 11)] * 3
    assert [value.name for value in ops[-1].operands] == ["x", "at", "shares"]


def test_dead_repeated_and_constant_arithmetic_goes():
    lines = "unused = tl.exp(v)\nk = 3\nfor i in range(n): unused += 1\ntl.store(x + at * (k - 2) + 0, v * n + v * n)"
    assert [op.name for op in compiled(lines).body.walk()] == ["arange", "load", "sitofp", "mulf", "addf", "store"]


SCALE = 2


@jit
def scaled(x, BY: tl.constexpr):
    tl.store(x, BY * SCALE)


def test_cache_tells_constants_apart_and_follows_globals(monkeypatch):
    def program(by):
        return compile_kernel(scaled, {"x": "*fp32"}, {"BY": by})

    first = program(1)
    assert program(1) is first
    assert program(1.0) is not first
    monkeypatch.setitem(globals(), "SCALE", 5)
    assert [op.attributes["value"] for op in program(1).body.walk() if op.name == "constant"] == [5]


@tl.core._aggregate
class Counter:
    total: tl.tensor
    step: tl.constexpr

    @jit
    def bumped(self):
        return Counter(self.total + self.step, self.step)


@constexpr_function
def twice(number):
    return sum([number, number])


def test_aggregates_comprehensions_and_constexpr_functions():
    lines = "c = Counter(v, twice(2))\nfor i in range(n): c = c.bumped()\nparts = [c.total * k for k in (1, 2)]"
    x, _ = run(lines + "\ntl.store(x + at, parts[0] + parts[1])")
    assert x.tolist() == [(k + 12) * 3 for k in range(8)]


def test_item_assigned_in_a_loop_is_carried():
    x, _ = run("pair = (v, v)\nfor i in range(n): pair[1] = pair[1] + i\ntl.store(x + at, pair[0] + pair[1])")
    assert x.tolist() == [2 * k + 3 for k in range(8)]


def test_return_that_cannot_leave_a_with_statement_is_refused():
    with pytest.raises(CompilationError, match="`return` inside"):
        compiled("with dsa.hint():\n if n > 5: return\ntl.store(x, 1)")


def test_prints(capsys):
    _, printed = run("tl.static_print(f'{v.shape[0]:02} of {v.dtype}')\nprint('n is', n)")
    assert (capsys.readouterr().out, printed) == ("08 of fp32\n", ["pid (0, 0, 0) n is 3"])


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("tl.store(x + at + 1, v)", "out of bounds"),
        ("assert n > 3, 'too few'", "too few"),
        ("tle.pipe(capacity=2, a=ring).reader().wait(0)", "deadlock"),
    ],
)
def test_interpreter_stops_at_a_fault(lines, words):
    with pytest.raises(InputError, match=words) as caught:
        run(lines)
    assert caught.value.site.line == 5
