"""The cache on disk: damage, the size limit, and runs that share it."""

import os
import subprocess
import sys

import numpy as np

from tiletick.sim.io import cache

KIB = 1 << 10


def size_of(folder):
    return sum(entry.stat().st_size for entry in folder.iterdir())


def test_a_value_is_made_once_for_each_key():
    assert [cache.cached(key, lambda: "first") for key in (1, [1], "1")] == ["first"] * 3
    assert [cache.cached(key, lambda: "second") for key in (1, 1.0, True)] == ["first", "second", "second"]


def test_any_damage_is_a_miss(folder):
    cache.write("key", data := b"0123456789")
    (entry,) = folder.iterdir()
    whole = entry.read_bytes()
    cut = [whole[:length] for length in range(len(whole))]
    flipped = [whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :] for at in range(len(whole))]
    for damaged in (*cut, *flipped, whole + b"\0"):
        entry.write_bytes(damaged)
        assert cache.read("key") is None
    cache.write("key", data)
    assert cache.read("key") == data


def test_an_entry_under_the_name_of_another_is_a_miss(folder):
    cache.write("a", b"a")
    cache.write("b", b"b")
    first, second = folder.iterdir()
    second.write_bytes(first.read_bytes())
    assert (cache.read("a"), cache.read("b")) in ((b"a", None), (None, b"b"))


def test_the_limit_holds_and_what_is_used_stays(folder, monkeypatch):
    monkeypatch.setenv("TILETICK_CACHE_MB", "1")
    random = np.random.default_rng(0)
    cache.write("used", b"used")
    for number in range(100):
        for entry in folder.iterdir():  # a second passes
            os.utime(entry, (entry.stat().st_mtime - 1,) * 2)
        assert cache.read("used")
        cache.write(number, bytes(random.integers(1, 90 * KIB)))
        assert size_of(folder) <= 1024 * KIB
    assert size_of(folder) > 800 * KIB
    assert (cache.read(0), cache.read(99) is not None) == (None, True)
    cache.write("huge", bytes(1024 * KIB))
    assert (cache.read("huge"), cache.read("used")) == (None, b"used")


def test_a_limit_of_zero_turns_it_off(folder, monkeypatch):
    cache.write("old", b"old")
    monkeypatch.setenv("TILETICK_CACHE_MB", "0")
    cache.write("new", b"new")
    assert (cache.read("old"), len(list(folder.iterdir()))) == (None, 1)


def test_a_folder_that_cannot_be_made_only_costs_time(tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    assert [cache.cached("key", lambda each=each: each) for each in (1, 2)] == [1, 2]


def test_an_entry_that_cannot_be_replaced_leaves_no_draft(folder):
    cache.write("key", b"data")
    (entry,) = folder.iterdir()
    entry.unlink()
    entry.mkdir()
    assert cache.cached("key", lambda: 1) == 1
    assert list(folder.iterdir()) == [entry]


CROWD = """
import random, shutil, sys
from tiletick.sim.io import cache
random.seed(sys.argv[1])
hits = 0
for _ in range(400):
    key = random.randrange(40)
    data = bytes([key]) * (2000 * key + 1)
    found = cache.read(key)
    assert found in (None, data)
    hits += found is not None
    cache.write(key, data)
    if random.random() < 0.01:
        shutil.rmtree(cache.cache_folder(), ignore_errors=True)
assert hits
"""


def test_runs_may_read_write_trim_and_clear_at_once(monkeypatch):
    monkeypatch.setenv("TILETICK_CACHE_MB", "1")
    runs = [subprocess.Popen([sys.executable, "-c", CROWD, str(seed)]) for seed in range(3)]
    assert [run.wait() for run in runs] == [0, 0, 0]
