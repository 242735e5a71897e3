"""Lanes of one store that write the same element are a fault on every machine."""

import random

import numpy as np
import pytest

import tiletick

TARGETS = ["Ascend910B4", "mesh", "ivcore11"]
SCRIPT = """import numpy as np, triton, triton.language as tl
@triton.jit
def k(x, index, out, stride, n):
    i, r, p = tl.arange(0, 64), tl.arange(0, 8), tl.program_id(0)
    out += p * 256
    {body}
x, index = np.ones(4096, "f4"), np.array({index}, "i4")
k[({programs},)](x, index, np.zeros({programs} * 256, "f4"), {stride}, {n})
"""


def launch(body, target, *, index="np.arange(64) // 2", programs=1, stride=4, n=4, **options):
    text = SCRIPT.format(body=body, index=index, programs=programs, stride=stride, n=n)
    return tiletick.simulate("script.py", text=text, target=target, **options)


def races(result):
    assert {each.kind for each in result.findings if each.severity == "error"} <= {"race"}
    return sorted({(each.severity, each.details["hazard"]) for each in result.findings if each.kind == "race"})


ROWS = "r[:, None] * stride + r[None, :]"
CASES = {
    "a scatter": ("tl.store(out + tl.load(index + i), tl.load(x + i))", [("error", "WAW")]),
    "a count": ("at = out + tl.load(index + i); tl.store(at, tl.load(at) + 1)", [("error", "WAR")]),
    "a remainder": ("tl.store(out + i % 48, tl.load(x + i))", [("error", "WAW")]),
    "a stride of 0": ("tl.store(out + i * (stride - 4), tl.load(x + i))", [("error", "WAW")]),
    "rows that overlap": (f"tl.store(out + {ROWS}, tl.load(x + i).reshape(8, 8))", [("error", "WAW")]),
    "rows under a mask": (f"tl.store(out + {ROWS}, tl.load(x + i).reshape(8, 8), mask=r[None, :] < n)", []),
    "a scatter under a mask": ("tl.store(out + tl.load(index + i), tl.load(x + i), mask=i % 2 == 0)", []),
    "a scattered constant": ("tl.store(out + tl.load(index + i), 1.0)", []),
    "atomics": ("tl.atomic_add(out + tl.load(index + i), tl.load(x + i))", []),
    "a wrapped copy": ("tl.store(out + i % 48, tl.load(x + i % 48))", [("warning", "WAW")]),
    "a clamped copy": ("j = tl.minimum(i, 40); tl.store(out + j, tl.load(x + j) * 2)", [("warning", "WAW")]),
    "a scattered copy": ("j = tl.load(index + i); tl.store(out + j, tl.load(x + j) * 2)", [("warning", "WAW")]),
    "scattered rows, copied": (
        "at = tl.load(index + r)[:, None] * 8 + r[None, :]; tl.store(out + at, -tl.load(x + at))",
        [("warning", "WAW")],
    ),
    "scattered rows, scaled by their place": (
        "at = tl.load(index + r)[:, None] * 8 + r[None, :]; "
        "tl.store(out + at, tl.load(x + at) * tl.load(x + r)[:, None])",
        [("error", "WAW")],
    ),
    "runs of equal values, made unique": (
        "v = tl.load(index + i); starts = v != tl.load(index + tl.maximum(i - 1, 0)); "
        "tl.store(out + tl.cumsum(starts.to(tl.int32)), v)",
        [("warning", "WAW")],
    ),
    "different values": ("tl.store(out + tl.load(index + i), i)", [("error", "WAW")]),
    "indices that it stored itself": (
        "tl.store(index + i, i); tl.debug_barrier(); tl.store(out + tl.load(index + i), tl.load(x + i))",
        [],
    ),
}


@pytest.mark.parametrize("target", [pytest.param(TARGETS[0], marks=pytest.mark.long), *TARGETS[1:]])
@pytest.mark.parametrize("name", CASES)
def test_colliding_lanes(name, target):
    body, expected = CASES[name]
    assert races(launch(body, target)) == expected


@pytest.mark.vendor
@pytest.mark.parametrize("name", ["a scatter", "a count", "a remainder", "rows under a mask", "a scattered copy"])
def test_a_kernel_from_the_vendors_compiler_is_judged_as_it_was_written(name):
    body, expected = CASES[name]
    assert races(launch(body, "Ascend910B4", compiler="vendor")) == expected


@pytest.mark.parametrize("target", TARGETS)
def test_the_finding_names_the_lanes_and_the_program_and_is_saved(target, tmp_path):
    body = "tl.store(out + tl.where((p == 5) & (i == 9), 3, i), tl.load(x + i))"
    result = launch(body, target, programs=7, values=False)
    result.save(tmp_path)
    for each in (result, tiletick.check(tmp_path / "timeline.npz")):
        (race,) = (finding for finding in each.findings if finding.kind == "race")
        assert f"lanes 3 and 9 of `store` (line 6) both write out[{5 * 256 + 3}]" in race.message
        assert race.labels[0].text.endswith(" 5]")


def test_the_search_leaves_the_callers_buffers_alone():
    body = "tl.store(index + i, tl.load(index + i) + 1); tl.store(out + tl.load(index + i), tl.load(x + i))"
    text = SCRIPT.format(body=body, index="np.arange(64)", programs=1, stride=4, n=4) + "assert index[0] == 1"
    assert tiletick.simulate("script.py", text=text, target="mesh").ok


@pytest.mark.parametrize("seeds", [range(12), pytest.param(range(12, 240), marks=pytest.mark.long)], ids=str)
def test_random_addresses_collide_exactly_when_numpy_says_so(seeds):
    verdicts = []
    for seed in seeds:
        rng = random.Random(seed)
        stride, n = rng.choice([0, 2, 4, 7, 8, 16]), rng.choice([2, 4, 8])
        row = rng.choice(["R * stride", "R * 8", "R % n * 16", "R // 2 * 16 + R % 2 * stride", "R * (stride + p)"])
        if seed % 4 == 3:  # a flat index, taken apart
            row = f"(8 * p + R) // n * stride * 8 + (8 * p + R) % n * {rng.choice([8, 16])}"
        column = rng.choice(["C", "C", "C * 2", "7 - C", "(C + 3) % 8"])
        mask = rng.choice(["C < n", "R < n", "C < n + p", "(R + C) % 2 == 0", "C < 8"])
        body = (
            f"R, C = r[:, None], r[None, :]; tl.store(out + {row} + ({column}), tl.load(x + i).reshape(8, 8), {mask})"
        )
        rows, columns = np.indices((8, 8))
        scopes = [{"R": rows, "C": columns, "stride": stride, "n": n, "p": p} for p in range(2)]
        places = [eval(f"({row} + ({column}))[{mask}]", scope) for scope in scopes]
        verdicts.append(any(len(set(each.tolist())) < len(each) for each in places))
        result = launch(body, TARGETS[seed % 3], programs=2, stride=stride, n=n)
        assert any(each.details.get("fault") == "lanes" for each in result.findings) == verdicts[-1], seed
    assert 0.15 < np.mean(verdicts) < 0.85


def test_a_flat_index_that_is_taken_apart_is_cleared_for_a_whole_large_grid():
    body = "f = p * 64 + i; tl.store(out - p * 256 + f // n * stride + f % n, tl.load(x + i))"
    sound = launch(body, "Ascend910B4", programs=20_000, stride=12, n=10, values=False)
    assert not races(sound)
    assert not [text for text in sound.unchecked if "colliding" in text]
    assert races(launch(body, "Ascend910B4", programs=2, stride=9, n=10)) == [("error", "WAW")]


@pytest.mark.long
@pytest.mark.parametrize("target", TARGETS)
def test_lanes_that_collide_in_one_program_of_a_sampled_launch_are_found(target):
    body = "tl.store(out + tl.where(p == 7001, i // 2, i), tl.load(x + i))"
    assert races(launch(body, target, programs=20_000, values=False)) == [("error", "WAW")]
