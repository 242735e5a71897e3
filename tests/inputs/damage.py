"""Ways to damage each kind of file that keep most of its structure, so that many copies get past the reader."""

import copy
import csv
import io
import json
import re
import tomllib

import numpy as np

from tiletick.plugins import Plugins

NUMBERS = [-1, 0, 1, 2, 3, 7, 33, 64, 4097, 1 << 31, 1 << 40, (1 << 63) - 1, -(1 << 63), 10**30]
FRACTIONS = [0.5, 1e-320, 1e300, float("nan"), float("inf")]
ODD = [*NUMBERS, *FRACTIONS, None, True, "", "x", "\0", "\ud800", "../" * 200, [], [[]], [0], [1, "x"], {}, {"": {}}]


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def changed(tree, rng):
    """One value is dropped, renamed, repeated, or replaced by another of the file's or by an odd one."""
    everywhere = list(places(tree))
    (holder, key), (_, other_key) = rng.choices(everywhere, k=2)
    old, roll = holder[key], rng.random()
    if roll < 0.1:
        del holder[key]
    elif roll < 0.2 and isinstance(holder, dict):
        holder[str(rng.choice([other_key, "", "-1", "99", "\ud800", "a/b"]))] = holder.pop(key)
    elif roll < 0.2:
        holder.insert(key, copy.deepcopy(old))
    elif roll < 0.5:
        holder[key] = copy.deepcopy(rng.choice([h[k] for h, k in everywhere if type(h[k]) is type(old)]))
    else:
        holder[key] = copy.deepcopy(rng.choice(NUMBERS if type(old) is int and roll < 0.8 else ODD))
    return tree


def raw(data, rng):
    at = rng.randrange(len(data))
    return data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.choice([0, 1, 1, 9, len(data)]) :]


def json_file(data, rng):
    return json.dumps(changed(json.loads(data), rng), indent=1).encode()


def json_lines(data, rng):
    return "\n".join(map(json.dumps, changed([json.loads(line) for line in data.splitlines()], rng))).encode()


def target_file(data, rng):
    """Any figure of the extended target may be given."""
    tree = tomllib.loads(data.decode())
    if rng.random() < 0.7:
        key, figure = rng.choice(list(Plugins().target(tree["extends"]).figures.table.items()))
        tree[key] = changed([copy.deepcopy(figure.value)], rng) if isinstance(figure.value, list) else None
        tree[key] = tree[key][0] if tree[key] else rng.choice([*NUMBERS, *FRACTIONS, 0, 0, 0.001, 60_000, "x", [1]])
    else:
        changed(tree, rng)
    return "\n".join(f"{json.dumps(key)} = {toml(value)}" for key, value in tree.items()).encode()


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{json.dumps(key)} = {toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml, value))}]"
    return str(value) if isinstance(value, float) else json.dumps(value)


def kind_of(token):
    return "0" if token[0].isdigit() else token[0] if token[0] in "%@^!#" else re.sub(r"[a-z]+|[A-Z]+|\d+", "_", token)


def swapped(text, rng):
    """One token becomes another of its kind, so that the text is still likely to parse."""
    pieces = re.findall(r"[%@^!#][\w.]+|\d+|[A-Za-z_][\w.]*|.", text, re.DOTALL)
    at = rng.choice([n for n, piece in enumerate(pieces) if len(piece) > 1 or piece.isalnum()])
    alike = [piece for piece in pieces if kind_of(piece) == kind_of(pieces[at])]
    pieces[at] = str(rng.choice([*NUMBERS, "?"] if pieces[at].isdigit() and rng.random() < 0.8 else alike))
    return "".join(pieces)


def mlir(data, rng):
    text, roll = data.decode(), rng.random()
    if roll < 0.15:
        lines = text.split("\n")
        at = rng.randrange(len(lines))
        lines[at : at + 1] = rng.choice([[], [lines[at]] * 2, [rng.choice(lines), lines[at]]])
        return "\n".join(lines).encode()
    if roll < 0.4:  # everywhere at once, so that the types still agree
        old, new = rng.choices(re.findall(r"(?<=[<x\[ ])\d+(?=[x,\]])", text) or ["0"], k=2)
        return re.sub(rf"(?<=[<x\[ ]){old}(?=[x,\]])", str(rng.choice([*NUMBERS, new, "?"])), text).encode()
    return swapped(text, rng).encode()


def table(data, rng):
    rows = list(csv.reader(data.decode().splitlines()))
    rows = [rows[0], rng.choice(rows[1:])]
    column = rng.randrange(len(rows[0]))
    other = rng.choice(list(csv.reader(data.decode().splitlines())))[column]
    rows[1][column] = rng.choice([swapped(rows[1][column] + " 1", rng)[:-2], other, rows[1][column][:-3], ""])
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def timeline(data, rng):
    with np.load(io.BytesIO(data)) as archive:
        members = dict(archive)
    if rng.random() < 0.5:
        members["tiletick"] = np.frombuffer(json_file(members["tiletick"].tobytes(), rng), np.uint8)
    else:
        name = rng.choice([name for name, column in members.items() if len(column) and name != "tiletick"])
        column = members[name] = members[name].astype(np.int64)
        column[rng.randrange(len(column))] = rng.choice([-1, 0, 1, 2, 4, 1 << 30, 1 << 62, rng.choice(column)])
    np.savez(file := io.BytesIO(), **members)
    return file.getvalue()
