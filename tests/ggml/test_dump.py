import gzip
import json
import random
from dataclasses import astuple, replace

import numpy as np
import pytest
from ggml.dumps import layers

import tiletick
from tiletick.frontends.ggml import dump as reader
from tiletick.sim.io import limits
from tiletick.sim.io.source import InputError, Site

X = np.ones((2, 32), np.float32)
TEXT = layers(2, X).text()


def facts(data):
    (graph,) = reader.read_graphs("g", data)
    return [astuple(replace(node, sources=(), site=Site(""))) for node in graph.nodes]


@pytest.mark.parametrize(
    "data",
    [
        gzip.compress(TEXT.encode()),
        TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
        gzip.compress(TEXT.encode("utf-16")),
        f"load: 5 tensors\n\n{TEXT}\ndone\n".encode(),
        TEXT.replace("\n", " \n\n").rstrip().encode(),
    ],
    ids=["gzip", "windows", "powershell", "log lines", "blank lines"],
)
def test_a_file_as_people_save_it_reads_the_same(data):
    assert facts(data) == facts(TEXT.encode())


@pytest.mark.parametrize(
    ("row", "change", "cause"),
    [
        (2, {"src": [1, 7]}, "earlier tensor"),
        (2, {"src": [1]}, "needs 2 sources"),
        (2, {"src": [1, 0, 0]}, "needs 2 sources"),
        (2, {"ne": [31, 2, 1, 1]}, "MUL_MAT cannot make"),
        (2, {"ne": [32, 2]}, "`ne` must be a list of 4"),
        (2, {"ne": [1 << 30, 1 << 30, 1, 1]}, "past the limit"),
        (2, {"nb": [4, 130, 256, 256]}, "whole blocks"),
        (2, {"type": "f24"}, "no type `f24`"),
        (2, {"id": 5}, "missing or repeated"),
        (3, {"view": [2, 4]}, "runs past the end"),
        (3, {"op": "VIEW"}, "needs `view`"),
        (3, {"params": [0.5]}, "whole number"),
    ],
)
def test_a_bad_tensor_is_refused_at_its_line(row, change, cause):
    dump = layers(2, X)
    dump.rows[row] |= change
    with pytest.raises(InputError, match=cause) as error:
        reader.read_graphs("g", dump.text().encode())
    assert error.value.site == Site("g", row + 2)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (TEXT.replace("graph-1", "graph-2").encode(), "has format 2"),
        (TEXT.partition("\n")[2].encode(), "begins with a header"),
        (TEXT[:-40].encode(), "g:8:113: not valid JSON"),
        ("\n".join(TEXT.split("\n")[:-2]).encode(), "3 nodes where its header says 4"),
        (gzip.compress(TEXT.encode())[:-20], "damaged gzip"),
        (b'{"a":' + b"[" * 100_000, "--max-nesting"),
        (b"\n" * 1_000_000, "--max-operations"),
        (b"", "no ggml graph"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused(data, cause):
    with pytest.raises(InputError, match=cause):
        reader.read_graphs("g", data)


def test_packed_data_is_unpacked_no_further_than_its_limit():
    with limits.in_force({"max_file_size": 1 << 20}), pytest.raises(InputError, match="limit of 1 MiB"):
        reader.read_graphs("g", gzip.compress(bytes(2 << 20)))
    dump = layers(1, np.zeros((4096, 32), np.float32))
    for row in dump.rows:
        row["ne"][1] = 2 if row["ne"][1] == 4096 else 32
    with pytest.raises(InputError, match="is not the 256 bytes"):
        reader.input_bytes(reader.read_graphs("g", dump.text().encode())[0].nodes[0])


def test_a_damaged_dump_runs_or_is_refused():
    rng, refused = random.Random(1), 0
    junk = [None, -1, 0, 1, 3, "x", [], [0], [0, 0], [0, 0, 0, 0], [1, 1, 1, 1], [None, 1], {}, "ROPE", "SET", "i32"]
    for _ in range(60):
        rows = [json.loads(line) for line in layers(1, X).text().splitlines()]
        row = rng.choice(rows)
        row[rng.choice([*row, "view", "copy_of", "params", "sub"])] = rng.choice(junk)
        try:
            tiletick.simulate(text="\n".join(map(json.dumps, rows)), frontend="ggml").to_json()
        except InputError:
            refused += 1
    assert 20 < refused < 60
