"""Small kernels for the viewer's tests, made from the demo's."""

import json
from importlib.resources import files

import tiletick

DEMO = files("tiletick") / "demo"
PING_PONG = (DEMO / "ping_pong.mlir").read_text()
RACE = (DEMO / "missing_flag.mlir").read_text()
DEADLOCK = PING_PONG.replace("hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID1>]", "")
AWKWARD = "</script><!-- <img src=x> \"'`&amp; \u2028 {{script}} $& \U0001f600"


def simulate(text=PING_PONG, name="kernel.mlir", grid=1):
    launch = json.loads((DEMO / "launch.json").read_text()) | {"grid": [grid]}
    return tiletick.simulate(name, text=text, launch=launch)


def empty():
    return tiletick.simulate("empty.mlir", text="func.func @nothing() {\n  return\n}\n")


def line_of(words, text=PING_PONG):
    return next(number for number, line in enumerate(text.split("\n"), 1) if words in line)


def rows_named(timeline, name):
    return [row for row in range(len(timeline)) if timeline.form(row).name == name]
