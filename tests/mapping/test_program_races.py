"""Programs that one core runs in turn race all the same, since another mapping would run them at once."""

import pytest

import tiletick

# `mesh` has 16 cores, so the programs p and p + 16 share one.
SCRIPT = """import numpy as np, triton, triton.language as tl
@triton.jit
def k(x, out, lock):
    p, i = tl.program_id(0), tl.arange(0, 32)
    at, v = out + p % {rows} * 32 + i, tl.load(x + p * 32 + i)
    {body}
out = np.zeros(({rows} + 1) * 32, "f4")
k[({programs},)](np.ones({programs} * 32, "f4"), out, np.zeros({programs}, "i4"))
"""
TAKE, GIVE = "while tl.atomic_cas(lock + p % {0}, 0, 1) == 1: pass", "tl.atomic_xchg(lock + p % {0}, 0)"
ADD = "tl.store(at, tl.load(at) + v)"


def launch(*lines, rows=16, programs=32, **options):
    text = SCRIPT.format(body="\n    ".join(lines).format(rows), rows=rows, programs=programs)
    return tiletick.simulate("script.py", text=text, target="mesh", **options)


def errors(result):
    return [finding for finding in result.findings if finding.severity == "error"]


@pytest.mark.parametrize("values", [False, True])
@pytest.mark.parametrize("body", ["tl.store(at, v)", ADD])
def test_programs_of_one_core_race(body, values, tmp_path):
    result = launch(body, values=values)
    result.save(tmp_path)
    for each in (result, tiletick.check(tmp_path / "timeline.npz")):
        race = errors(each)[0]
        assert race.kind == "race"
        assert "between programs" in race.message
        assert "atomic" in race.fix
        one, other = (int(label.text.rpartition("program ")[2].rstrip("]")) for label in race.labels[:2])
        assert abs(one - other) == 16


def test_programs_with_their_own_bytes_or_with_atomics_do_not():
    assert not errors(launch(ADD, ADD, rows=32))
    assert not errors(launch("tl.atomic_add(at, v)"))


@pytest.mark.parametrize("rows", [8, 16])
def test_a_lock_orders_only_what_it_guards(rows):
    assert not errors(launch(TAKE, ADD, GIVE, rows=rows))
    assert errors(launch(TAKE, GIVE, ADD, rows=rows))
    assert errors(launch(ADD, TAKE, GIVE, rows=rows))


def test_the_last_program_to_count_itself_sees_what_the_others_stored():
    last = "if tl.atomic_add(lock, 1) == 31: tl.store(out + 1024, tl.sum(tl.load(out + tl.arange(0, 1024))))"
    assert not errors(launch("tl.store(at, v)", last, rows=32))


@pytest.mark.parametrize(("rows", "programs"), [(4, 8), (16, 32)], ids=["on two cores", "on one core"])
def test_different_locks_order_nothing(rows, programs):
    take, give = (text.replace("p % {0}", "p") for text in (TAKE, GIVE))
    assert errors(launch(take, ADD, give, rows=rows, programs=programs))
