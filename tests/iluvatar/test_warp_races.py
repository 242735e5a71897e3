"""Races between the warps of one block. Each kernel has a twin that differs only in what makes it safe."""

import random

import numpy as np
import pytest
from iluvatar.scripts import clean, found, run, source_lines

import tiletick

KERNEL = """
    @jit
    def k(x, out):
        i, r, c = tl.arange(0, 1024), tl.arange(0, 16), tl.arange(0, 64)
        $body
    k[(1,)](x, out, num_warps=$warps)
"""


def launch(*lines, warps=4, **options):
    return run(KERNEL, body="\n        ".join(lines), warps=warps, **options)


def faults(result):
    return {(each.kind, each.details.get("hazard")) for each in result.findings if each.severity != "note"}


RACY = {
    "reverse in place": ("WAR", "v = tl.load(x + i)", "tl.store(x + 1023 - i, v)"),
    "shift in place": ("WAR", "v = tl.load(x + i + 1)", "tl.store(x + i, v)"),
    "halves swapped": ("WAR", "a, b = tl.split(tl.load(x + i).reshape(512, 2))", "tl.store(x + tl.arange(0, 512), a)"),
    "read back reversed": ("RAW", "tl.store(x + i, 1.0)", "tl.store(out + i, tl.load(x + 1023 - i))"),
    "read back in a narrower tile": (
        "RAW",
        "tl.store(x + grid(64, 64, 64), 1.0)",
        "tl.store(out + grid(64, 16, 16), tl.load(x + grid(64, 16, 64)))",
    ),
    "read back as bytes": (
        "RAW",
        "tl.store(x + i, 1.0)",
        "tl.store(out + i, tl.load(x.to(tl.pointer_type(tl.int8)) + i))",
    ),
    "a scalar for all warps": ("RAW", "tl.store(x, 2.0)", "tl.store(out + i, tl.load(x))"),
    "a scalar that steers": ("RAW", "tl.store(x, 2.0)", "if tl.load(x) > 0: tl.store(out + i, 1.0)"),
    "a pivot": ("WAR", "v = tl.load(x + i) / tl.load(x)", "tl.store(x + i, v)"),
    "row scales replaced": (
        "WAR",
        "s = tl.load(x + r); tl.store(out + grid(16, 64, 64), s[:, None] + c[None, :])",
        "tl.store(x + r, s + 1)",
    ),
    "one element patched": ("WAW", "tl.store(x + i, 1.0)", "tl.store(x + 1000, 2.0)"),
    "an end patched": ("WAW", "tl.store(x + i, 1.0)", "tl.store(x + 960 + c, 2.0)"),
    "cleared, then added to": ("WAW", "tl.store(x + i, 0.0)", "tl.atomic_add(x + 1023 - i, 1.0, sem='relaxed')"),
    "added to, then read": (
        "RAW",
        "tl.atomic_add(x + i % 8, 1.0, sem='relaxed')",
        "tl.store(out + r, tl.load(x + r))",
    ),
    "an asynchronous copy": (
        "RAW",
        "tl.store(x + i, 1.0)",
        "tl.store(out + i, tle.load(x + 1023 - i, is_async=True))",
    ),
    "shared memory": (
        "WAW",
        "s = alloc([1024], tl.float32); tl.store(ptr(s, (i,)), tl.load(x + i))",
        "tl.store(ptr(s, (1023 - c,)), 2.0); tl.store(out + i, tl.load(ptr(s, (i,))))",
    ),
}


@pytest.mark.parametrize("name", RACY)
def test_a_race_names_both_lines_and_goes_with_a_barrier_or_with_one_warp(name):
    hazard, first, second = RACY[name]
    result = launch(first, second)
    assert faults(result) == {("race", hazard)}
    race = found(result, "race")
    assert race.severity == "error"
    assert source_lines(result, race) == f"{first} {second}"
    assert len(set(race.details["warps"])) == 2
    assert "tl.debug_barrier()" in race.fix
    assert not faults(launch(first, "tl.debug_barrier()", second))
    assert not faults(launch(first, second, warps=1))


SAFE = {
    "in place": "tl.store(x + i, tl.load(x + i) * 2)",
    "in place, twice": "for _ in range(2): tl.store(x + i, tl.load(x + i) * 2, mask=i < 1000)",
    "in place, strided": "tl.store(x + 2 * i, tl.load(x + 2 * i + 1) + tl.load(x + 2 * i))",
    "in place, reshaped": "tl.store(x + i, tl.load(x + grid(16, 64, 64)).reshape(1024))",
    "in place, interleaved": (
        "tl.store(x + tl.arange(0, 2048), tl.interleave(tl.load(x + 2 * i + 1), tl.load(x + 2 * i)))"
    ),
    "in place, turned": "tl.store(x + c[:, None] + 64 * c[None, :], tl.load(x + grid(64, 64, 64)))",
    "in place, transposed": "tl.store(x + grid(64, 64, 64), tl.load(x + grid(64, 64, 64)).T)",
    "in place, flipped": "tl.store(x + i, tl.flip(tl.load(x + i), 0))",
    "in place, rows normalised": "at = x + grid(16, 64, 64); v = tl.load(at); tl.store(at, v / tl.sum(v, 1)[:, None])",
    "in place, a small tile": "v = tl.load(x + c); tl.store(x + 63 - c, v / tl.sum(v))",
    "a clamped load under a mask": "tl.store(x + i, tl.load(x + tl.minimum(i, 99)) + 1, mask=i < 100)",
    "a scalar count": "for n in range(4): tl.store(x + n % 2, tl.load(x + n % 2) + 1)",
    "a scalar maximum": "if tl.load(x) < 9: tl.store(x, 9.0)",
    "one value from all lanes": "tl.store(out + i * 0, tl.load(x))",
    "one value for each row": "tl.store(out + r[:, None] + 0 * c[None, :], tl.load(x + r)[:, None])",
    "masks that do not meet": "tl.store(x + i, 1.0, mask=i < 960); tl.store(x + 960 + c, 2.0)",
    "behind a sum": "v = tl.load(x + i); tl.store(x + 1023 - i, v / tl.sum(v))",
    "behind a scan": "tl.store(x + 1023 - i, tl.cumsum(tl.load(x + i)))",
    "behind a sum that loads may pass": (
        "tl.store(x + i, 1.0); s = tl.sum(tl.load(x + 2048 + i)); tl.store(out + i, s + tl.load(x + 1023 - i))"
    ),
    "behind a dot": "a = tl.load(x + grid(64, 64, 64)); tl.store(x + 4095 - grid(64, 64, 64), tl.dot(a, a))",
    "behind a lock's atomic": "tl.store(x + i, 1.0); tl.atomic_add(out, 1.0); tl.store(x + 960 + c, 2.0)",
    "through shared memory": (
        "s = alloc([1024], tl.float32); tl.store(ptr(s, (i,)), tl.load(x + i)); "
        "tl.store(x + i, tl.load(ptr(s, (1023 - i,))))"
    ),
    "atomics alone": "for _ in range(2): tl.atomic_add(x + i % 7, 1.0, sem='relaxed')",
}


@pytest.mark.parametrize("name", SAFE)
def test_what_one_warp_does_or_a_barrier_parts_is_clean(name):
    assert not faults(launch(SAFE[name]))


@pytest.mark.parametrize(
    "body",
    [
        "tl.store(x + i, 0.0); tl.atomic_add(x + 1023 - i, 1.0)",
        "tl.store(x + 1000 + r, tl.sum(tl.load(x + grid(16, 64, 64)), 1))",
        "s = alloc([1024], tl.float32); tl.store(ptr(s, (i,)), 1.0); "
        "tl.store(ptr(s, (i,)), tl.load(ptr(s, (1023 - i,))))",
        "s = alloc([64], tl.int32); tl.store(ptr(s, (c,)), 0); tl.atomic_add(ptr(s, (i % 64,)), 1, sem='relaxed')",
    ],
)
def test_an_order_that_rests_on_the_compilers_choices_is_a_warning(body):
    result = launch(body)
    assert {kind for kind, _ in faults(result)} == {"missing-barrier"}
    assert result.ok


@pytest.mark.parametrize(("second", "severity"), [(0.0, "warning"), (1.0, "error")])
@pytest.mark.parametrize("place", ["out + {}", "ptr(s, ({},))"])
def test_stores_of_one_constant_only_warn(place, second, severity):
    stores = f"tl.store({place.format('i')}, 0.0); tl.store({place.format('1023 - i')}, {second})"
    result = launch("s = alloc([1024], tl.float32)", stores)
    assert found(result, "race").severity == severity


def test_iterations_race_with_each_other():
    loop = "for n in range(3):", "    tl.store(x + 1024 * (n + 1) + i, tl.load(x + 1024 * n + 1023 - i))"
    assert faults(launch(*loop)) == {("race", "RAW")}
    assert not faults(launch(*loop, "    tl.debug_barrier()"))
    sliding = launch("for n in range(3):", "    tl.store(out + 512 * n + i, tl.load(x + 1024 * n + i))")
    assert "its earlier run" in found(sliding, "race").message


def test_a_worker_is_judged_with_its_own_warps():
    script = """
        @jit
        def idle(x):
            pass
        @jit
        def work(x):
            i = tl.arange(0, 1024)
            v = tl.load(x + i)
            $barrier
            tl.store(x + 1023 - i, v)
        @jit
        def k(x):
            tl.store(x + 1023 - tl.arange(0, 1024), 1.0)
            tle.gpu.warp_specialize([(idle, (x,)), (work, (x,))], [4], [40])
            tl.store(x + 960 + tl.arange(0, 64), 2.0)
        k[(1,)](x)
    """
    assert faults(run(script, barrier="")) == {("race", "WAR")}
    clean(script, barrier="tl.debug_barrier()")


@pytest.mark.long
def test_a_race_in_one_block_of_many_is_found_under_run_and_in_the_saved_timeline(tmp_path):
    script = """
        @jit
        def k(x):
            i = tl.arange(0, 256)
            at = x + tl.program_id(0) * 256
            tl.store(at + tl.where(tl.program_id(0) == 1777, 255 - i, i), tl.load(at + i))
        k[(3000,)](np.zeros(3000 * 256, "f4"))
    """
    result = run(script, exact=False)
    assert "block 1777" in found(result, "race").labels[0].text
    result.save(tmp_path)
    assert faults(tiletick.check(tmp_path / "timeline.npz")) == {("race", "WAR")}


# Random kernels, against a checker that compares every lane of every access with every other.

LANES = 64


def warp_of(lane, size, step, start, warps):
    """Triton's coalesced layout, for 4-byte elements."""
    vector = min(4, max(size // (warps * LANES), 1)) if step == 1 else 1
    while start % vector:
        vector //= 2
    return lane // (vector * LANES) % warps


def brute_force(accesses, warps):
    """The pairs of positions at which different warps touch one element, with no barrier between."""
    racing, touched = set(), {}
    for position, access in enumerate(accesses):
        if access is None:
            touched = {}
            continue
        kind, size, start, step, count = access
        for lane in range(count):
            warp = warp_of(lane, size, step, start, warps)
            others = touched.setdefault(start + step * lane, [])
            racing |= {
                (before, position) for before, did, who in others if who != warp and (did != kind or did == "store")
            }
            others.append((position, kind, warp))
    return racing


def random_accesses(rng):
    """Each has a size of its own, since the compiler gives tiles of one size a common layout."""
    for size in rng.sample([32, 64, 128, 256, 512, 1024, 2048], rng.randint(2, 4)):
        step = rng.choice([1, 1, 1, 2, -1])
        start = rng.choice([0, 0, 1, 64, 256, 1024, 3000]) + (size - 1) * (step < 0)
        yield rng.choice(["load", "store", "store", "atomic"]), size, start, step, rng.choice([size, size // 3])
        if rng.random() < 0.2:
            yield None


def statement(position, access):
    if access is None:
        return "tl.debug_barrier()"
    kind, size, start, step, count = access
    lanes = f"tl.arange(0, {size})"
    at, mask = f"x + {start} + {step} * {lanes}", f"mask={lanes} < {count}"
    return {
        "load": f"tl.store(out + {4096 * position} + {lanes}, tl.load({at}, {mask}, other=0.0))",
        "store": f"tl.store({at}, {position}.0, {mask})",
        "atomic": f"tl.atomic_add({at}, 1.0, {mask}, sem='relaxed')",
    }[kind]


@pytest.mark.parametrize("seeds", [range(25), pytest.param(range(25, 640), marks=pytest.mark.long)], ids=str)
def test_random_kernels_race_exactly_when_brute_force_says_so(seeds):
    verdicts = []
    for seed in seeds:
        rng = random.Random(seed)
        accesses, warps = list(random_accesses(rng)), rng.choice([1, 2, 4, 8])
        lines = [statement(*pair) for pair in enumerate(accesses)]
        result, expected = launch(*lines, warps=warps), brute_force(accesses, warps)
        first = result.sources["script.py"].splitlines().index(f"    {lines[0]}") + 1
        reported = {tuple(np.subtract(each.lines, first)) for each in result.findings if each.kind == "race"}
        assert reported <= expected, seed
        assert bool(reported) == bool(expected), seed
        verdicts.append(bool(expected))
    assert 0.15 < np.mean(verdicts) < 0.85
