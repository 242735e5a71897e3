"""The inputs that `check` solves for, and the launch files that replay what they show."""

import json
import re
from itertools import product
from pathlib import Path
from random import Random

import pytest
from checks.kernels import GM, UB, barrier, buffer, function, load, loop, pair, store, tile_of, when

import tiletick
from tiletick.tools.prove.search.solver import Solver
from tiletick.tools.prove.search.unknowns import Unknown
from tiletick.tools.prove.terms import Algebra, Term

INPUTS = Path(__file__).parent / "inputs"
INTS = f"memref<?xi32, {GM}>"
ARGUMENTS = f", %n: index, %m: index, %lens: {INTS}"


def errors(result):
    return [finding for finding in result.findings if finding.severity == "error"]


def assert_replays(result, path=None, **options):
    assert result.verdict == "failed", result.unchecked
    replays = {}
    for error in errors(result):
        text = json.dumps(error.details["witness"])
        if text not in replays:
            replays[text] = tiletick.simulate(path, launch=json.loads(text), **options)
        assert (error.kind, error.lines) in [(each.kind, each.lines) for each in errors(replays[text])], text


def code(text):
    """Lines such as `a = remsi i 7` and `c = eq a 3`, on indices."""
    lines = []
    for line in text.split(";"):
        name, _, op, *operands = line.split()
        values = []
        for place, operand in enumerate(operands):
            if operand.lstrip("-").isdigit():
                lines.append(f"%{name}_{place} = arith.constant {operand} : index")
                operand = f"{name}_{place}"
            values.append(f"%{operand}")
        if op == "load":
            lines.append(f"%{name}_32 = memref.load %lens[{values[0]}] : {INTS}")
            lines.append(f"%{name} = arith.index_cast %{name}_32 : i32 to index")
        else:
            op = f"cmpi {op}," if op in ("eq", "ne", "slt", "sgt") else op
            lines.append(f"%{name} = arith.{op} {', '.join(values)} : index")
    return "\n".join(lines)


def copy(index="%c0", to=None):
    """A tile goes through `%a`. The next copy races with it, unless a barrier is between."""
    views = tile_of("from", "x", index), tile_of("to", "y", to or index)
    return "\n".join([*views, load("a", "from"), pair("MTE2", "MTE3"), store("a", "to")])


def kernel(*body):
    return function(buffer("a", 0), *body, barrier("ALL"), arguments=ARGUMENTS)


def skipped_unless(condition):
    return when("%c", barrier("ALL")).replace("scf.if", f"{code(condition)}\nscf.if")


def counting(step, test):
    head = f"scf.while (%i = %c1) : (index) -> index {{\n{code(test)}\nscf.condition(%c) %i : index\n}} do {{"
    return f"%end = {head}\n^bb0(%j: index):\n{copy('%j')}\n{code(step)}\nscf.yield %k : index\n}}"


WRAPPING_COUNT = f"""%end = scf.for %i = %c0 to %n step %c1 iter_args(%k = %c0) -> (index) {{
{copy("%i")}
{skipped_unless("c = ne k 77")}
{code("more = addi k 1; next = remsi more 100")}
scf.yield %next : index
}}"""
THROUGH_UB = f"""{buffer("own", 1024, f"memref<8xi32, {UB}>")}
%first = memref.reinterpret_cast %lens to offset: [0], sizes: [8], strides: [1] : {INTS} to memref<8xi32, {GM}>
{load("own", "first", f"memref<8xi32, {UB}>", f"memref<8xi32, {GM}>")}
{barrier("ALL")}
%t32 = memref.load %own[%c1] : memref<8xi32, {UB}>
%t = arith.index_cast %t32 : i32 to index"""

SHAPES = {
    "modulus": ([loop("%n", copy("%i"), skipped_unless("r = remsi i 97; c = ne r 53"))], {"n": 55}),
    "mask": ([loop("%n", copy("%i"), skipped_unless("r = andi i 40; c = ne r 40"))], {"n": 42}),
    "nested": (
        [
            loop(
                "%n",
                loop(
                    "%m",
                    code("r = muli i m; t = addi r j"),
                    copy("%t"),
                    skipped_unless("d = subi i j; c = ne d 9"),
                    index="j",
                ),
            )
        ],
        None,
    ),
    "two lengths": (
        [code("s = load 2; e = load 3; d = subi e s; t = divsi d 512"), loop("%t", copy("%i"))],
        {"lens[2]": 0, "lens[3]": 1024},
    ),
    "block": ([code("c = eq block 4001"), when("%c", loop("%c2", copy("%i")))], {"only_block": 4001}),
    "length of a block": (
        [code("t = load block; c = sgt block 6"), when("%c", loop("%t", copy("%i")))],
        {"only_block": 7, "lens[7]": 2},
    ),
    "while": ([counting("k = addi j 1000", "c = slt i n")], {"n": 1002}),
    "doubling while": ([code("t = divsi n 100"), counting("k = muli j 2", "c = slt i t")], {"n": 300}),
    "negative": ([code("c = slt n -5"), when("%c", loop("%c2", copy("%i")))], {"n": -6}),
    "product": (
        [
            code("p = muli n m; q = eq p 391; r = sgt n 1; s = sgt m n"),
            when("%q", when("%r", when("%s", loop("%c2", copy("%i"))))),
        ],
        {"n": 17, "m": 23},
    ),
    "two branches": (
        [code("p = eq n 50; q = eq m 70"), when("%p", copy()), when("%q", copy("%c1"))],
        {"n": 50, "m": 70},
    ),
    "carried count": ([WRAPPING_COUNT], None),
    "through on-chip memory": ([THROUGH_UB, loop("%t", copy("%i"))], None),
}
SLOW = ("mask", "nested", "carried count", "product")


@pytest.mark.parametrize("shape", [pytest.param(name, marks=[pytest.mark.long] * (name in SLOW)) for name in SHAPES])
def test_a_fault_that_few_inputs_show_is_found_with_the_least_of_them(shape):
    body, least = SHAPES[shape]
    result = tiletick.check(text=kernel(*body), notes=False)
    assert_replays(result, text=kernel(*body))
    if least:
        assert any(least.items() <= values.items() for values in errors(result)[0].details["values"])


def test_a_loop_of_branches_is_run_twice():
    test = code("t = divsi n 100; c = slt i t") + "\ncf.cond_br %c, ^body, ^end"
    again = code("k = addi i 1") + "\ncf.br ^head(%k : index)"
    text = kernel("cf.br ^head(%c0 : index)", "^head(%i: index):", test, "^body:", copy("%i"), again, "^end:")
    result = tiletick.check(text=text)
    assert_replays(result, text=text)
    assert errors(result)[0].details["witness"]["args"]["n"] == 200


@pytest.mark.long
def test_a_fault_in_one_late_iteration_is_found():
    text = kernel(loop("%n", copy("%i"), skipped_unless("c = ne i 20011")))
    result = tiletick.check(text=text)
    assert_replays(result, text=text)
    assert 20013 <= errors(result)[0].details["witness"]["args"]["n"] <= 20020


@pytest.mark.parametrize("name", ["blocks_overlap", "causal_trips", "floor_trips", "loaded_trips"])
def test_usual_loops_fail_with_no_launch_file(name):
    result = tiletick.check(INPUTS / f"{name}.mlir")
    assert {error.kind for error in errors(result)} == {"race"}
    assert_replays(result, INPUTS / f"{name}.mlir")


@pytest.mark.parametrize(
    ("place", "verdict"),
    [
        ("t = addi block 0", "proved"),
        ("t = muli block n", "proved"),
        ("t = load block", "proved"),
        ("d = maxsi n 1; t = remsi block d", "proved"),
        ("t = addi n 0", "failed"),
        ("t = load 0", "failed"),
        ("h = divsi block 2; t = muli h n", "failed"),
    ],
)
def test_blocks_overlap_only_if_no_arguments_keep_them_apart(place, verdict):
    assert tiletick.check(text=kernel(code(place), copy("%block", to="%t"))).verdict == verdict


def test_a_kernel_that_ignores_the_block_index_is_run_as_one_block():
    assert tiletick.check(text=kernel(copy())).verdict == "proved"


def test_given_arguments_are_run_as_given_but_not_called_proved():
    result = tiletick.check(INPUTS / "floor_trips.mlir", launch={"args": {"len": 1024}, "defaults": True})
    assert (result.verdict, result.ok) == ("passed", True)
    assert "floor_trips.mlir:17" in result.unchecked[0]


def test_the_witness_of_a_varied_launch_keeps_its_other_arguments():
    floats = {"dtype": "float32", "shape": [4096]}
    launch = {"args": [floats, floats, 0]}
    result = tiletick.check(INPUTS / "floor_trips.mlir", launch=launch, vary={"len": [1024, 3072]})
    assert errors(result)[0].details["witness"]["args"]["2"] == 3072
    assert_replays(result, INPUTS / "floor_trips.mlir")


def test_hidden_errors_are_never_a_proof():
    result = tiletick.check(INPUTS / "blocks_overlap.mlir", ignore=["race"])
    assert (result.verdict, result.ok) == ("passed", True)


def test_one_kernel_without_a_proof_keeps_a_file_from_one():
    sound, unusable = kernel(copy()), kernel("hivm.hir.no_such_op")
    assert tiletick.check(text=f"{sound}// -----\n{sound}").verdict == "proved"
    assert tiletick.check(text=f"{sound}// -----\n{unusable}").verdict == "passed"


def test_a_redundant_barrier_is_told_from_one_that_other_inputs_need():
    def verdicts(*body):
        result = tiletick.check(text=kernel(*body), launch={"args": {"n": 1}, "defaults": True})
        return [note.details["for_every_input"] for note in result.findings if note.kind == "redundant-sync"]

    assert verdicts(barrier("MTE2"), copy()) == [True]
    assert verdicts(loop("%n", barrier("ALL"), copy("%i"))) == [False]


@pytest.mark.parametrize(
    ("launch", "cause"),
    [
        ({"only_block": 1}, "there is no block 1"),
        ({"only_block": "last"}, "index of a block"),
        ({"defaults": 1}, "true or false"),
        ({"args": {"n[0]": 1}}, "no global buffer"),
        ({"args": {"lens[0]": 1 << 40}}, "cannot hold"),
        ({"args": {"nothing[0]": 1}}, "no argument"),
    ],
)
def test_a_wrong_witness_is_refused(launch, cause):
    with pytest.raises(tiletick.InputError, match=cause):
        tiletick.simulate(text=kernel(copy()), launch=launch)


def test_the_solver_agrees_with_trying_every_value():
    random = Random(0)
    for _ in range(25):
        algebra = Algebra()
        x, y = (algebra.variable(name, 0, 12) for name in "xy")
        a, b, divisor, residue, least = (random.randrange(*ends) for ends in ((1, 5), (-3, 4), (2, 7), (3,), (40,)))
        conditions = [
            algebra.is_zero(algebra.mod(x.times(a) + y.times(b), Term(divisor)) - residue),
            algebra.not_negative(algebra.product(x, algebra.quotient(y, Term(2))) - least),
        ]
        pairs = product(range(13), repeat=2)
        solutions = [(i, j) for i, j in pairs if (a * i + b * j) % divisor == residue and i * (j // 2) >= least]
        found = Solver(algebra, lambda _: Unknown()).solve(conditions, {})
        assert (found[x], found[y]) in solutions if found else not solutions


@pytest.mark.shared
def test_every_faulty_mutant_fails_with_no_launch_file(shared):
    for mutant in map(json.loads, (shared / "hivm/mutants.jsonl").read_text().splitlines()):
        if mutant["verdict"] != "clean":
            lines = (shared / "hivm/corpus" / mutant["kernel"] / mutant["file"]).read_text().split("\n")
            for number, replacement in mutant["lines"].items():
                lines[int(number) - 1] = replacement
            text = "\n".join(lines)
            assert_replays(tiletick.check(text=text, notes=False), text=text)


@pytest.mark.shared
def test_the_corpora_are_proved_and_none_fails(shared):
    paths = [path for path in shared.glob("hivm/corpus*/*/*.mlir") if not path.stem.startswith("a5")]
    faulty = {"nosync", "softmax_rows/barrier_all", "flash_attention/block_all"}
    sound = [path for path in paths if faulty.isdisjoint([path.stem, f"{path.parent.name}/{path.stem}"])]
    verdicts = {path: tiletick.check(path, notes=False).verdict for path in sound}
    assert [path for path, verdict in verdicts.items() if verdict == "failed"] == []
    assert [*verdicts.values()].count("proved") >= 0.9 * len(verdicts) > 0


@pytest.mark.vendor
def test_compiled_loops_fail_without_the_flags_of_any_pair_of_pipes():
    kernels = tiletick.simulate(INPUTS / "loop_shapes.py", compiler="vendor").files.values()
    mutants = []
    for text in kernels:
        assert tiletick.check(text=text).verdict == "proved"
        pairs = {*re.findall(r"set_flag(\[<\w+>, <\w+>)", text)}
        for dropped in (*(f"_flag{re.escape(each)}" for each in sorted(pairs)), r"_flag\[|pipe_barrier"):
            mutants.append("\n".join(line for line in text.split("\n") if not re.search(dropped, line)))
    assert len(mutants) >= 25
    for text in mutants:
        assert_replays(tiletick.check(text=text, notes=False), text=text)
