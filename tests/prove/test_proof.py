"""What is proved and what is not, on programs whose verdict is plain by hand."""

from pathlib import Path

import pytest
from checks.kernels import (
    GM,
    TILE,
    UB,
    WHOLE,
    add,
    barrier,
    buffer,
    core_set,
    core_wait,
    fill,
    function,
    line_of,
    load,
    loop,
    mixed,
    pair,
    set_flag,
    slot,
    store,
    tile_of,
    wait_flag,
    when,
)
from proof_trials import launch_of

from tiletick.tools.prove.prover import prove

EXAMPLES = Path(__file__).parents[2] / "examples"
BUFFERS = [buffer("ping", 0), buffer("pong", 256), tile_of("from", "x"), tile_of("into", "y")]
PART, FAR_PART = f"memref<?xf32, strided<[1]>, {UB}>", f"memref<?xf32, strided<[1]>, {GM}>"


def doubt(*body):
    """None if it is proved. It has a number `%n`."""
    return doubt_of(function(*BUFFERS, *body, barrier("ALL"), arguments=", %n: index"))


def doubt_of(text):
    proof = prove(*launch_of(text))
    return None if proof.holds else proof.doubts[0].reason


def test_a_fault_of_one_late_iteration_stops_the_proof():
    def body(predicate):
        late = ["%late = arith.constant 20011 : index", f"%c = arith.cmpi {predicate}, %i, %late : index"]
        return loop("%n", *late, fill("ping"), when("%c", barrier("V")))

    assert "may race" in doubt(body("ne"))
    assert doubt(loop("%n", fill("ping"), barrier("V"))) is None


def test_a_wait_in_a_loop_of_no_trips_leaves_its_flag_set():
    first = "%first = arith.cmpi eq, %i, %c0 : index"
    body = [set_flag("MTE2", "V"), loop("%n", first, when("%first", wait_flag("MTE2", "V")))]
    assert "may be left set" in doubt(*body)
    assert doubt("%some = arith.cmpi sgt, %n, %c0 : index", when("%some", *body)) is None


@pytest.mark.parametrize(("shift", "is_sound"), [(0, True), (1, False)])
def test_each_slot_needs_its_own_flag(shift, is_sound):
    body = [slot("s", "%i"), slot("t", "%i", shift), wait_flag("V", "MTE2", "%s_id"), load("s", "from")]
    body += [pair("MTE2", "V"), add("t", "t", "t"), set_flag("V", "MTE2", "%s_id")]
    sets, waits = ([end("V", "MTE2", id) for id in (0, 1)] for end in (set_flag, wait_flag))
    assert (doubt(*sets, loop("%n", *body), *waits) is None) == is_sound


@pytest.mark.parametrize(
    ("near", "far", "reason"),
    [
        ("%most", "%most", None),
        ("%n", "%n", "no known limit"),
        ("%most", "%n", "no known limit"),  # a transfer takes its size from its source
        ("%more", "%more", "may race"),
    ],
)
def test_a_dynamic_size_must_not_reach_the_next_buffer(near, far, reason):
    found = doubt(
        "%most = arith.minsi %n, %c64 : index",
        "%more = arith.addi %most, %c1 : index",
        f"%part = memref.subview %ping[0] [{near}] [1] : {TILE} to {PART}",
        f"%far = memref.subview %x[0] [{far}] [1] : {WHOLE} to {FAR_PART}",
        load("part", "far", PART, FAR_PART),
        fill("pong"),
    )
    assert found is None if reason is None else reason in found


@pytest.mark.parametrize(("bound", "is_sound"), [("%most", True), ("%n", False)])
def test_a_scalar_index_must_not_reach_the_next_buffer(bound, is_sound):
    poke = loop(bound, f"memref.store %one, %ping[%i] : {TILE}")
    assert (doubt("%most = arith.minsi %n, %c64 : index", fill("pong"), poke) is None) == is_sound


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ([set_flag("MTE2", "V"), pair("MTE2", "V"), wait_flag("MTE2", "V")], "still set"),
        ([pair("MTE2", "V", 7)], "reserved"),
        ([pair("V", "V")], "not legal"),
        ([loop("%c20", "%id = arith.index_cast %i : index to i64", pair("V", "MTE2", "%id"))], "out of range"),
        ([set_flag("MTE2", "S", 7), load("ping", "from"), wait_flag("MTE2", "S", 7)], "held over"),
    ],
)
def test_a_misused_flag_stops_the_proof(body, reason):
    assert reason in doubt(*body)


def test_a_core_may_name_only_its_own_pipes():
    assert "does not have" in doubt_of(mixed([barrier("ALL")], [pair("M", "FIX")]))


def test_a_core_may_not_run_ahead_without_limit():
    def program(*, answers):
        cube = loop("%c20", core_set("CUBE", "FIX", 0), *[core_wait("CUBE", "FIX", 1)] * answers)
        return mixed([cube], [loop("%c20", core_wait("VECTOR", "MTE2", 0), *[core_set("VECTOR", "MTE2", 1)] * answers)])

    assert "limit of 15" in doubt_of(program(answers=False))
    assert doubt_of(program(answers=True)) is None


def test_sets_of_two_scopes_on_one_counter_are_not_told_apart():
    vector = [core_set("VECTOR", "MTE3", 0, "INTER_SUBBLOCK"), *[core_wait("VECTOR", "MTE2", 0)] * 2]
    assert "two scopes" in doubt_of(mixed([core_set("CUBE", "FIX", 0)], vector))


LOCK, UNLOCK = (f"hivm.hir.sync_block_{end} lock_var(%word : memref<1xi64, {GM}>)" for end in ("lock", "unlock"))


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ([LOCK, fill("ping"), UNLOCK, store("ping", "into")], None),
        ([fill("ping"), LOCK, store("ping", "into"), UNLOCK], "may race"),
        ([LOCK], "holds the lock"),
        ([loop("%n", LOCK, UNLOCK)], "ordered lock"),
        (["%c = arith.cmpi eq, %n, %block : index", when("%c", LOCK, UNLOCK)], "without its turn"),
    ],
)
def test_each_block_must_take_an_ordered_lock_once(body, reason):
    found = doubt_of(function(*BUFFERS, *body, arguments=f", %n: index, %word: memref<1xi64, {GM}>"))
    assert found is None if reason is None else reason in found


def test_sync_that_only_orders_global_memory_is_not_shown_to_be_needless():
    body = [store("ping", "into"), pair("MTE3", "MTE2"), load("pong", "into"), pair("V", "MTE3")]
    text = function(*BUFFERS, *body, barrier("ALL"))
    launch, target = launch_of(text)

    def holds_without(pipes):
        lines = {line_of(text, f"{end}_flag[{pipes}") for end in ("set", "wait")}
        sites = {op.site for op in launch.kernel.streams[0].body.walk() if op.site.line in lines}
        return prove(launch, target, sites).holds

    assert holds_without("<PIPE_V>")
    assert not holds_without("<PIPE_MTE3>")


def test_the_steps_of_a_straight_line_are_linear():
    def steps(count):
        group = [load("ping", "from"), pair("MTE2", "MTE3"), store("ping", "into"), pair("MTE3", "MTE2")]
        proof = prove(*launch_of(function(*BUFFERS, *group * count)))
        assert proof.holds
        return proof.steps

    assert steps(30) - steps(20) == steps(20) - steps(10)


@pytest.mark.parametrize(
    "name", ["triton/add", "triton/softmax", pytest.param("triton/flash_attention", marks=pytest.mark.long)]
)
def test_our_lowering_is_proved(name):
    source, target = launch_of(path=EXAMPLES / f"{name}.py", compiler="own")
    assert prove(target.lower(source), target).holds


@pytest.mark.vendor
@pytest.mark.parametrize("name", ["matmul", "flash_attention"])
def test_the_vendors_mixed_kernels_are_proved(name):
    """The first has a vector half only for a loop of no trips. The second runs ahead by up to four tiles."""
    assert prove(*launch_of(path=EXAMPLES / "triton" / f"{name}.py", compiler="2.1.0")).holds


@pytest.mark.shared
def test_the_corpora_are_proved_but_for_what_meets_other_blocks(shared):
    paths = [path for path in shared.glob("hivm/corpus*/*/*.mlir") if not path.stem.startswith(("a5", "nosync"))]
    left = {f"{path.parent.name}/{path.stem}" for path in paths if not prove(*launch_of(path=path)).holds}
    faulty = {"softmax_rows/barrier_all"}
    assert len(paths) > 80
    assert left == faulty | {"flash_attention/block_all", "matmul_bias_relu/block_all"}
