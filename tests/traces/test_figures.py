import io
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread
from toy_timelines import pair, simulate, wait_flag, work

from tiletick import InputError
from tiletick.traces.plots import figure_png, write_figure
from tiletick.traces.plots.lanes import pipe_color


def words(timelines, path):
    write_figure(timelines, path)
    return " ".join(ElementTree.parse(path).getroot().itertext())


@pytest.mark.parametrize("turns", [4, 1500])
def test_ink_is_in_proportion_to_work_whether_drawn_or_binned(turns):
    timeline = simulate([work("alu", 300), *pair("alu", "out"), work("out", 100), *pair("out", "alu")] * turns)
    image = imread(io.BytesIO(figure_png([timeline])))[..., :3]
    alu, out = ((np.abs(image - to_rgb(pipe_color(pipe))).max(-1) < 0.02).sum() for pipe in (2, 3))
    assert alu / out == pytest.approx(3, rel=0.25)  # smoothed edges cost the thinner band more


def test_names_stay_text_and_a_deadlock_names_its_wait(tmp_path):
    timeline = simulate([work("in", 50), wait_flag("in", "alu")], name="$\\x$ <b>&核\x00")
    text = words([timeline], tmp_path / "t.svg")
    assert "$\\x$ <b>&核?" in text
    assert "line 2: flag in->alu id 0" in text


def test_many_launches_and_many_cores_stay_small(tmp_path):
    wide = simulate([work("in", 10)] * 700, blocks=6, groups=4, name="wide")
    text = words([*(simulate([work("in", 5)], name=f"k{n}") for n in range(12)), wide], tmp_path / "t.svg")
    assert all(part in text for part in ("13 launches", "The longest, wide", "All 4 cores", "enlarged", "others"))
    assert (tmp_path / "t.svg").stat().st_size < 400_000


def test_formats_and_empty_runs(tmp_path):
    write_figure([simulate([])], tmp_path / "t.PDF")
    assert (tmp_path / "t.PDF").read_bytes().startswith(b"%PDF")
    assert "Nothing was launched" in words([], tmp_path / "t.svg")
    with pytest.raises(InputError, match="must end in"):
        write_figure([], tmp_path / "t.gif")
