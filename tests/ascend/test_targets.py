import csv
from pathlib import Path

import pytest

import tiletick.hw.ascend
from tiletick.hw.ascend.a2.costs import Costs
from tiletick.plugins import Plugins
from tiletick.sim.io.source import InputError

NAMES = sorted(path.stem for path in (Path(tiletick.hw.ascend.__file__).parent / "targets").glob("A*.toml"))


@pytest.mark.parametrize("name", NAMES)
def test_every_figure_says_where_it_comes_from(name):
    figures = Plugins().target(name.lower()).figures
    assert figures.name == name
    assert figures["cores.vector"] == 2 * figures["cores.cube"]
    for key, figure in figures.table.items():
        assert figure.basis in ("specified", "measured", "fitted", "guessed"), key
        assert figure.source, key
        assert figure.basis == "guessed" or not figure.source.startswith("no public figure"), key


@pytest.mark.parametrize("key", ["hbm.bandwidth", "l2.bandwidth", "clock_mhz", "scalar.cache_line"])
def test_a_rate_of_zero_is_refused_by_name(key):
    with pytest.raises(InputError, match=key):
        Costs(Plugins().target("Ascend910B1").figures.overridden({key: 0}))


@pytest.mark.shared
def test_targets_are_the_chips_of_the_vendor_table(shared):
    with (shared / "ascend/measurements/chips.csv").open() as file:
        chips = {f"Ascend{r['chip']}": r for r in csv.DictReader(file) if r["chip"].startswith(("910B", "910_93"))}
    chips = {name: row for name, row in chips.items() if row["arch"] == "2201"}
    assert sorted(chips) == NAMES
    columns = {"cores.cube": "cube_core_cnt", "cores.vector": "vector_core_cnt", "l2.capacity": "l2_size"}
    columns |= {"capacity.UB": "ub_size", "capacity.L1": "l1_size", "capacity.L0C": "l0_c_size"}
    for name, row in chips.items():
        figures = Plugins().target(name).figures
        assert {key: figures[key] for key in columns} == {key: int(row[column]) for key, column in columns.items()}
        assert figures["clock_mhz"] == (1650 if "910B4" in name else int(row["cube_freq"]))
