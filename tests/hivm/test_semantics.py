"""Scalar arithmetic, control flow and views, run end to end and compared with Python and numpy."""

import random

import numpy as np
import pytest
from hivm.support import buffer, faults

import tiletick

PRELUDE = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(9))


def run(body, type="index", count=1, arguments="", values=(), before=""):
    """The values that `body` stores in %out. `KEEP %x n` stores one."""
    lines = [line.split() for line in body.split("\n")]
    body = "\n".join(
        f"memref.store {words[1]}, %out[%c{words[2]}] : !out" if words[:1] == ["KEEP"] else " ".join(words)
        for words in lines
    )
    text = f"""!out = memref<{count}x{type}>
        {before}
        func.func @f(%out: !out {arguments}) {{ {PRELUDE} {body}
        return }}"""
    dtype = {"index": "i64"}.get(type, type)
    result = tiletick.simulate(text=text, launch={"args": [buffer(dtype, count), *values]}, exact=True)
    assert faults(result) == []
    return result.outputs["0"].tolist()


@pytest.mark.parametrize(("a", "b"), [(-7, 2), (7, -3), (2**31 - 1, 5), (-(2**31), 7)])
def test_integer_operations_match_numpy(a, b):
    x, y = np.array([a], "i4"), np.array([b], "i4")
    ux, uy = x.view("u4"), y.view("u4")
    expected = {
        "addi": x + y,
        "muli": x * y,
        "divsi": (x - np.fmod(x, y)) // y,
        "remsi": np.fmod(x, y),
        "floordivsi": x // y,
        "divui": ux // uy,
        "minui": np.minimum(ux, uy),
    }
    body = "".join(f"%{name} = arith.{name} %a, %b : i32\nKEEP %{name} {n}\n" for n, name in enumerate(expected))
    body += "%low, %high = arith.mulsi_extended %a, %b : i32\nKEEP %high 7"
    wanted = [int(value.view("i4")[0]) for value in expected.values()] + [a * b >> 32]
    assert run(body, "i32", 8, ", %a: i32, %b: i32", [a, b]) == wanted


def test_floats_round_to_their_type():
    body = """%big = arith.constant 2048.0 : f16
        %sum = arith.addf %big, %x : f16
        KEEP %sum 0
        %root = math.sqrt %big : f16
        KEEP %root 1
        %nan = arith.constant 0x7E00 : f16
        %unordered = arith.cmpf ult, %nan, %x : f16
        %picked = arith.select %unordered, %x, %big : f16
        KEEP %picked 2"""
    assert run(body, "f16", 3, ", %x: f16", [1]) == [2048, np.sqrt(np.float16(2048)), 1]


def random_affine(generator, depth):
    """An expression as MLIR and as Python."""
    if depth == 0:
        leaf = generator.choice(["d0", "s0", "-d0", "3", "-5"])
        return leaf, leaf
    (a, python_a), (b, python_b) = (random_affine(generator, generator.randrange(depth)) for _ in range(2))
    divisor = generator.choice(["s0", "4"])
    return generator.choice(
        [
            (f"{a} + {b}", f"{python_a} + {python_b}"),
            (f"{a} - ({b}) * s0", f"{python_a} - ({python_b}) * s0"),
            (f"({a}) floordiv {divisor}", f"({python_a}) // {divisor}"),
            (f"({a}) ceildiv {divisor} * 2", f"-(-({python_a}) // {divisor}) * 2"),
            (f"-({a}) mod {divisor}", f"-({python_a}) % {divisor}"),
        ]
    )


@pytest.mark.parametrize("seed", range(8))
def test_affine_maps_match_python(seed):
    generator = random.Random(seed)
    inputs = {"d0": generator.randrange(-50, 50), "s0": generator.randrange(1, 9)}
    expressions = [random_affine(generator, 4) for _ in range(6)]
    maps = [("apply", text) for text, _ in expressions]
    maps += [(name, ", ".join(text for text, _ in expressions)) for name in ("min", "max")]
    body = "".join(
        f"%r{n} = affine.{name} affine_map<(d0)[s0] -> ({text})>(%d)[%s]\nKEEP %r{n} {n}\n"
        for n, (name, text) in enumerate(maps)
    )
    wanted = [eval(python, dict(inputs)) for _, python in expressions]
    assert run(body, "index", 8, ", %d: index, %s: index", inputs.values()) == [*wanted, min(wanted), max(wanted)]


@pytest.mark.parametrize("n", [0, 1, 2, 6])
def test_control_flow(n):
    double = """func.func private @double(%x: index) -> index {
        %y = arith.addi %x, %x : index
        return %y : index }"""
    body = """%fib:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %c0, %b = %c1) -> (index, index) {
          %next = arith.addi %a, %b : index
          scf.yield %b, %next : index, index
        }
        KEEP %fib#0 0
        %power = scf.while (%p = %c1) : (index) -> index {
          %small = arith.cmpi slt, %p, %n : index
          scf.condition(%small) %p : index
        } do {
        ^bb0(%q: index):
          %twice = func.call @double(%q) : (index) -> index
          scf.yield %twice : index
        }
        KEEP %power 1
        %case = scf.index_switch %n -> index
          case 1 { scf.yield %c7 : index }
          case 2 { scf.yield %c8 : index }
          default { scf.yield %c3 : index }
        KEEP %case 2
        %counted = scf.execute_region -> index {
          %k = arith.index_cast %n : index to i32
          cf.switch %k : i32, [default: ^loop(%c0 : index), 1: ^done(%c5 : index), 2: ^done(%c4 : index)]
        ^done(%result: index):
          scf.yield %result : index
        ^again:
          cf.br ^loop(%more : index)
        ^loop(%so_far: index):
          %more = arith.addi %so_far, %c4 : index
          %go = arith.cmpi slt, %more, %n : index
          cf.cond_br %go, ^again, ^done(%more : index)
        }
        KEEP %counted 3
        %cell = memref.alloca() : memref<index>
        memref.store %c0, %cell[] : memref<index>
        scf.forall (%u, %v) in (3, %n) {
          %old = memref.load %cell[] : memref<index>
          %new = affine.apply affine_map<(a, b, c) -> (a + b * 10 + c)>(%old, %u, %v)
          memref.store %new, %cell[] : memref<index>
        }
        %total = memref.load %cell[] : memref<index>
        KEEP %total 4"""
    assert run(body, "index", 5, ", %n: index", [n], double) == [
        {0: 0, 1: 1, 2: 1, 6: 8}[n],
        {0: 1, 1: 1, 2: 2, 6: 8}[n],
        {1: 7, 2: 8}.get(n, 3),
        {0: 4, 1: 5, 2: 4, 6: 8}[n],
        sum(u * 10 + v for u in range(3) for v in range(n)),
    ]


@pytest.mark.parametrize("n", [0, 5, 8])
def test_affine_loops_and_sets(n):
    body = """affine.for %i = 0 to 8 { affine.store %c0, %out[%i] : !out }
        affine.for %i = max affine_map<()[s] -> (0, s - 7)>()[%n] to %n {
          affine.if affine_set<(i)[s] : (i <= s - 2, i mod 2 == 1)>(%i)[%n] {
            affine.store %i, %out[symbol(%n) - 1 - %i] : !out
          }
        }"""
    stored = {n - 1 - i: i for i in range(max(0, n - 7), n) if i <= n - 2 and i % 2 == 1}
    assert run(body, "index", 8, ", %n: index", [n]) == [stored.get(place, 0) for place in range(8)]


def test_views_pick_the_elements_that_numpy_does():
    table = np.arange(48)
    before = f'memref.global "private" constant @table : memref<48xindex> = dense<{table.tolist()}>'
    body = """%t = memref.get_global @table : memref<48xindex>
        %cube = memref.expand_shape %t [[0, 1, 2]] output_shape [2, 4, 6] : memref<48xindex> into memref<2x4x6xindex>
        %cut = memref.subview %cube[1, 1, %c1] [1, 3, 2] [1, 1, 3]
            : memref<2x4x6xindex> to memref<3x2xindex, strided<[6, 3], offset: ?>>
        %a = memref.load %cut[%c2, %c1] : memref<3x2xindex, strided<[6, 3], offset: ?>>
        KEEP %a 0
        %turned = memref.transpose %cube (i, j, k) -> (k, i, j)
            : memref<2x4x6xindex> to memref<6x2x4xindex, strided<[1, 24, 6]>>
        %b = memref.load %turned[%c5, %c0, %c2] : memref<6x2x4xindex, strided<[1, 24, 6]>>
        KEEP %b 1
        %flat = memref.collapse_shape %cube [[0, 1], [2]] : memref<2x4x6xindex> into memref<8x6xindex>
        %c = memref.load %flat[%c7, %c2] : memref<8x6xindex>
        KEEP %c 2
        %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %cut
            : memref<3x2xindex, strided<[6, 3], offset: ?>> -> memref<index>, index, index, index, index, index
        %again = memref.reinterpret_cast %base to offset: [%offset], sizes: [%sizes#0], strides: [%strides#1]
            : memref<index> to memref<?xindex, strided<[?], offset: ?>>
        %d = memref.load %again[%c2] : memref<?xindex, strided<[?], offset: ?>>
        KEEP %d 3
        %e = memref.dim %again, %c0 : memref<?xindex, strided<[?], offset: ?>>
        KEEP %e 4
        %address = memref.extract_aligned_pointer_as_index %cut : memref<3x2xindex, strided<[6, 3], offset: ?>> -> index
        %second = arith.addi %address, %c8 : index
        %bits = arith.index_cast %second : index to i64
        %pointed = hivm.hir.pointer_cast(%bits) : memref<4xindex, #hivm.address_space<gm>>
        %f = memref.load %pointed[%c3] : memref<4xindex, #hivm.address_space<gm>>
        KEEP %f 5"""
    cube = table.reshape(2, 4, 6)
    wanted = [
        cube[1, 1:4, 1::3][2, 1],
        cube.transpose(2, 0, 1)[5, 0, 2],
        cube.reshape(8, 6)[7, 2],
        table[31::3][2],
        3,
        4,
    ]
    assert run(body, count=6, before=before) == wanted


def test_a_multi_address_cast_rotates_over_all_enclosing_loops():
    body = "".join(f"%a{n} = arith.constant {n} : i64\n" for n in (0, 32, 64))
    body += """scf.for %i = %c2 to %c6 step %c2 {
          scf.for %j = %c1 to %c8 step %c2 {
            %slot = hivm.hir.pointer_cast(%a0, %a32, %a64) : memref<4xf32, #hivm.address_space<ub>>
            %address = memref.extract_aligned_pointer_as_index %slot : memref<4xf32, #hivm.address_space<ub>> -> index
            %n = affine.apply affine_map<(i, j) -> (i * 2 - 4 + j floordiv 2)>(%i, %j)
            memref.store %address, %out[%n] : !out
          }
        }"""
    assert run(body, count=8) == [n % 3 * 32 for n in range(8)]


@pytest.mark.parametrize(
    "op",
    [
        "arith.select %yes, %slot, %at : i64",
        "arith.select %yes, %at, %at : memref<8xf32>",
        "arith.select %at, %at, %at : i64",
        "arith.addi %at, %half : i64",
        "arith.cmpf olt, %half, %at : f32",
    ],
)
def test_operands_of_the_wrong_type_are_refused_by_line(op):
    text = f"""func.func @k() {{
      %at = arith.constant 0 : i64  %yes = arith.constant true  %half = arith.constant 0.5 : f32
      %slot = hivm.hir.pointer_cast(%at) : memref<8xf32, #hivm.address_space<ub>>
      %wrong = {op}
      return
    }}"""
    with pytest.raises(tiletick.InputError, match=r"k.mlir:4:.*(one type|must be i1)"):
        tiletick.check("k.mlir", text=text)
