"""A target's pipes, memories, routes and flags come from its file."""

import re
from dataclasses import replace
from pathlib import Path

import pytest
from ascend.single_ops import function

import tiletick
from tiletick.plugins import Plugins
from tiletick.sim.io.source import InputError

HW = Path(__file__).parents[2] / "hw"
ROOTS = ["ascend/targets/_ascend_a2", "iluvatar/targets/ivcore11", "spatial/targets/mesh"]
STORE = function("store ins(64xf32) outs(gm:64xf32)")


def written(folder, text):
    (folder / "mine.toml").write_text(text)
    return str(folder / "mine.toml")


def extending(folder, *lines):
    return written(folder, "\n".join(['extends = "Ascend910B3"', *lines]))


@pytest.mark.parametrize("root", ROOTS)
def test_a_full_copy_from_before_there_was_a_structure_loads(root, tmp_path):
    built_in = HW / f"{root}.toml"
    sections = re.split(r"^(?=\[)", built_in.read_text(), flags=re.M)
    old = "".join(section for section in sections if not section.startswith("[structure"))
    old = re.sub(r"^serial_steps = .*", "", old, flags=re.M)  # the one figure that is newer too
    assert len(old) < sum(map(len, sections))
    copy, original = (Plugins().target(file).hardware for file in (written(tmp_path, old), built_in))
    assert replace(copy, target=original.target) == original


def test_a_file_changes_one_field_and_inherits_the_rest(tmp_path):
    file = extending(tmp_path, "structure.pipes.V.ordered = true")
    hardware = Plugins().target(file, {"queue.V": 5}).hardware
    assert hardware.pipe("V") == Plugins().target("Ascend910B3").hardware.pipe("V")._replace(ordered=True, queue=5)
    assert hardware.routes["GM", "UB"] == "MTE2"


def test_a_route_decides_the_pipe_of_a_move(tmp_path):
    file = extending(tmp_path, 'structure.routes."UB->GM".pipe = "MTE2"')
    [timeline] = tiletick.simulate(text=STORE, target=file, values=False).timelines
    assert {timeline.hardware.pipes[number].name for number in timeline.rows.pipe[timeline.accesses.row]} == {"MTE2"}
    with pytest.raises(InputError, match="no pipe can `store` from UB to GM"):
        tiletick.simulate(text=STORE, target=extending(tmp_path, 'structure.routes."UB->GM" = false'))


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("structure = 3", "must be a table"),
        ("structure.pipe.V.ordered = true", "did you mean `pipes`"),
        ("structure.pipes.V = false", "must be a table"),
        ("structure.pipes.V.orderd = true", "did you mean `ordered`"),
        ("structure.pipes.V.ordered = 1", "true or false"),
        ("structure.pipes.V.queue = 0", "whole number"),
        ('structure.pipes.V.queue = "queue.W"', "no figure `queue.W`"),
        ('structure.pipes.V.role = "scalar"', "first pipe"),
        ("structure.pipes.W.ordered = true", "needs a `role`"),
        ('structure.cores.vector.pipes = ["S", "W"]', "'W' is not a pipe"),
        ('structure.cores.vector.flags.V = "S"', "expected a list"),
        ('structure.routes."UB->L3" = { pipe = "V" }', "a route is named"),
        ('structure.flags.flag.reserved = [["V"]]', "list of two"),
        ("structure.spaces.UB.capacity = 1e30", "whole number"),
    ],
)
def test_bad_structure_is_refused_with_its_line(line, cause, tmp_path):
    file = extending(tmp_path, "l2.warm = 1", line)
    with pytest.raises(InputError, match=cause) as raised:
        Plugins().target(file)
    assert raised.value.site[:2] == (file, 3)


def test_a_full_copy_may_not_drop_what_the_machine_needs(tmp_path):
    text = re.sub(r"^MTE1 = \{ role.*", "", (HW / f"{ROOTS[0]}.toml").read_text(), flags=re.M)
    with pytest.raises(InputError, match=r"needs `MTE1` in `structure\.pipes`"):
        Plugins().target(written(tmp_path, text))
