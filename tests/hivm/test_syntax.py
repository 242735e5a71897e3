import random
import re

import pytest
from hivm.support import DATA, outline, parse_text, workloads

from tiletick.frontends.mlir.syntax.tree import DYNAMIC, Location, ShapedType
from tiletick.sim.io.source import InputError

EVERY_FORM = (DATA / "every_form.mlir").read_text()
AXPY = (DATA / "axpy_loop/multi_addr.mlir").read_text()


def find(text, name):
    return [op for top in parse_text(text) for op in top.walk() if op.name == name]


def function(body, arguments=""):
    return f"func.func @f({arguments}) {{\n{body}\nreturn\n}}\n"


def test_generic_form_gives_the_same_tree():
    """The generic file is what bishengir-opt 1.2.0 prints for the other."""
    generic = (DATA / "every_form.generic.mlir").read_text()
    assert outline(parse_text(generic)) == outline(parse_text(EVERY_FORM))


def test_groups_and_attributes_have_their_ods_names():
    (load,) = find(EVERY_FORM, "hivm.hir.load")
    assert {group: values[0].name for group, values in load.operands.items()} == {
        "src": "%g",
        "dst": "%t",
        "pad_value": "%x",
        "left_padding_num": "%c0",
    }
    assert load.attributes["pad_mode"] == "PadValue"
    assert find(EVERY_FORM, "hivm.hir.store")[0].attributes["atomic_kind"] == "add"
    assert find(EVERY_FORM, "hivm.hir.vpad")[0].attributes == {"static_low": (DYNAMIC,), "static_high": (8,)}
    assert find(EVERY_FORM, "scf.for")[0].attributes == {"tag": 'a "quoted" name\n'}
    assert [op.attributes["value"] for op in find(EVERY_FORM, "arith.constant")[2:4]] == [float("-inf"), -0.5]


def test_both_fixpipe_spellings():
    operands = "ins(%c : memref<16xf32>) outs(%c : memref<16xf32>)"
    mode = "[#hivm.unit_flag<ENABLED_WITH_UPDATE>]"
    old, new = (
        find(function(f"hivm.hir.fixpipe {line}", "%c: memref<16xf32>"), "hivm.hir.fixpipe")[0].attributes
        for line in (
            f"{{enable_nz2nd}} {operands} unit_flag[{mode}]",
            f"{{dma_mode = #hivm.dma_mode<nz2nd>}} {operands} unit_flag_mode({mode})",
        )
    )
    assert old == new
    assert (old["dma_mode"], old["unit_flag_mode"]) == ("nz2nd", ("ENABLED_WITH_UPDATE",))


@pytest.mark.parametrize(
    ("spelling", "parts"),
    [
        ("memref<f32>", ((), "f32")),
        ("memref<0x4 x ?xbf16, 6>", ((0, 4, None), "bf16", None, 0, "ub")),
        ("memref<2x?xindex, strided<[?, -1],\n offset: ?>>", ((2, None), "index", (None, -1), None)),
        ("memref<2x4xi1, affine_map<(i, j) -> (i * 8 + j + 3)>>", ((2, 4), "i1", (8, 1), 3)),
        ("memref<2x4xi1, affine_map<(i, j) -> (i, j)>, #hivm.address_space<cc>>", ((2, 4), "i1", None, 0, "cc")),
    ],
)
def test_memref_types(spelling, parts):
    (top,) = parse_text(function("", f"%a: {spelling}"))
    assert top.attributes["function_type"].inputs == (ShapedType("memref", *parts),)


@pytest.mark.parametrize("text", [EVERY_FORM, AXPY], ids=["every_form", "axpy"])
def test_spans_hold_exactly_their_operation(text):
    for op in parse_text(text)[0].walk():
        assert text.split("\n")[op.line - 1][op.column - 1 :].startswith(text[op.start : op.end].split("\n")[0])
        if op.name.startswith("hivm.") and not op.results:
            rest = parse_text(text[: op.start] + text[op.end :])
            assert len(list(rest[0].walk())) == len(list(parse_text(text)[0].walk())) - 1


def test_locations_resolve_through_aliases_at_the_end():
    text = function(
        """
        hivm.hir.set_mask_norm loc(#call)
        hivm.hir.set_mask_norm loc(fused<"why">[unknown, "k.py":3:1 to :9])
        hivm.hir.set_mask_norm loc(#cut_off)
        """
    )
    text += '#lib = loc("triton/language/standard.py":7:2)\n#call = loc(callsite(#lib at "x"("k.py":12:8)))\n'
    assert [op.origin for op in find(text, "hivm.hir.set_mask_norm")] == [
        (Location("triton/language/standard.py", 7, 2), Location("k.py", 12, 8)),
        (Location("k.py", 3, 1),),
        (),
    ]
    (workload,) = workloads(text)
    assert workload.translation.kernel.streams[0].body.entry.ops[0].site.origin == "k.py:12:8"


@pytest.mark.parametrize("seed", range(5))
def test_line_breaks_and_comments_do_not_matter(seed):
    choose = random.Random(seed).choice
    body = EVERY_FORM[EVERY_FORM.index("!tile") :].replace(r'"a \"quoted\" name\0A"', '"a"').replace('" x: "', '"x"')
    spread = re.sub(r"(?<![x,]) (?![^<\n]*>)", lambda _: choose([" ", "\n", "\t", " // } %x\n"]), body)
    assert outline(parse_text(spread)) == outline(parse_text(body))


@pytest.mark.parametrize(
    ("body", "line", "column", "cause"),
    [
        ("%a = arith.addi %x, %y : i32", 2, 21, "%y is not defined"),
        ("%x = arith.constant 1 : i32", 2, 1, "%x is defined twice"),
        ("%a = arith.addi %x %x : i32", 2, 20, "expected ','"),
        ("%a = arith.cmpi below, %x, %x : i32", 2, 1, "no predicate 'below'"),
        ("%a = affine.apply #nowhere(%x)", 2, 19, "#nowhere is not defined"),
        ("%a = memref.alloc() : memref<4xq32>", 2, 32, "expected a type"),
        ("hivm.hir.vbrc ins(%x : f32) outs(%x : i32)", 2, 24, "used as f32, but defined as i32"),
        ("hivm.hir.vbrc ins(%x : i32)", 2, 1, "takes one operand as dst"),
        ('"hivm.hir.store"(%x) : (i32) -> ()', 2, 1, "takes src, dst"),
        ("}\nhivm.hir.set_mask_norm", 3, 1, "outside any function"),
        ("scf.if %x {", 1, 23, "never closed"),
        (
            "  hivm.hir.set_flg[<PIPE_V>]",
            2,
            3,
            "did you mean `hivm.hir.set_flag`",
        ),
        ("hivm.hir.vadd %x, %x", 2, 1, "usually hivm.hir.X ins(...) outs(...)"),
        ('"hivm.hir.mystery"() : () -> ()', 2, 1, "hivm.hir.mystery is not known"),
        ("%a = scf.execute_region -> i32 { scf.yield }", 2, 1, "0 values are passed where 1 are expected"),
        ("return\nhivm.hir.set_mask_norm", 3, 1, "comes after the operation that ends its block"),
        ('"acme.thing"() : () -> ()', 2, 1, "acme.thing is not known"),
        ("%t = tensor.empty() : tensor<4xf32>", 2, 1, "still on tensors"),
        ("%m = ave.hir.pge <ALL> : vector<64xi1>", 2, 1, "950"),
        ("call @f(%x) : (i32) -> ()", 2, 1, "recursive"),
        ('"scf.for"(%x, %x, %x) : (i32, i32, i32) -> ()', 2, 1, "malformed"),
    ],
)
def test_errors_give_place_and_cause(body, line, column, cause):
    with pytest.raises(InputError, match=re.escape(cause)) as caught:
        workloads(function(body, "%x: i32"))
    assert caught.value.site[:3] == ("kernel.mlir", line, column)


@pytest.mark.parametrize(
    "text",
    [
        function("scf.if %x {\n" * 5000 + "}\n" * 5000, "%x: i1"),
        function("hivm.hir.set_mask_norm {a = " + "[" * 5000 + "}"),
        function("hivm.hir.set_mask_norm {a = " + "#x.y<" * 5000 + "}"),
        function("%a = affine.apply affine_map<() -> " + "(" * 5000),
        function("", "%x: " + "(" * 5000),
        function("", "%x: " + "memref<" * 5000),
        "#a = #b\n#b = #a\n" + function(""),
        "!a = memref<4x!a>\n" + function("", "%x: !a"),
        "module {" * 5000,
        "".join(f"func.func @f{n}() {{ call @f{n + 1}() : () -> ()\nreturn }}\n" for n in range(500)),
    ],
    ids=range(10),
)
def test_deep_input_is_refused(text):
    with pytest.raises(InputError):
        workloads(text)


@pytest.mark.parametrize("name", ["every_form.mlir", "every_form.generic.mlir", "axpy_loop/multi_addr.mlir"])
def test_damaged_text_loads_or_is_refused_with_a_line(name):
    generator = random.Random(name)
    pieces = re.findall(r"\s+|[\w.]+|.", (DATA / name).read_text())
    sites = []
    for _ in range(80):
        damaged = pieces[:]
        position = generator.randrange(len(damaged))
        length = generator.choice([0, 1, 1, 3, len(damaged)])
        damaged[position : position + length] = generator.choices(pieces, k=generator.randrange(3))
        try:
            workloads("".join(damaged))
        except InputError as error:
            sites.append(error.site)
    assert len(sites) > 20
    assert all(site.line > 0 for site in sites)
