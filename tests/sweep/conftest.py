import json
import shutil
from pathlib import Path

import pytest

from tiletick.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A folder with add.py, and a launch of 5,000 elements in blocks of 1,024."""
    shutil.copy(EXAMPLES / "sweep/add.py", tmp_path)
    for name in ("axpy.mlir", "axpy.json"):
        shutil.copy(EXAMPLES / "hivm" / name, tmp_path)
    text = (EXAMPLES / "sweep/add.json").read_text()
    (tmp_path / "add.json").write_text(text.replace("400000", "5000").replace("391", "5"))
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def sweep(here, capsys, monkeypatch):
    """Runs the command, and gives its JSON. Drawing takes longer than the points, so it is done only on request."""

    def run(*words, status=0, drawn=False):
        with monkeypatch.context() as patch:
            if not drawn:
                patch.setattr("tiletick.tools.sweep.plot.plot", lambda table: b"")
            found = main(["sweep", "--json", *([] if "-j" in words else ["-j", "1"]), *words])
        printed = capsys.readouterr()
        assert found == status, printed
        return json.loads(printed.out)

    return run


@pytest.fixture
def scattered(here):
    """The words of a sweep whose input is five files: kernel, helper, launch, array, and two chained targets."""
    import numpy as np

    (here / "parts").mkdir()
    (here / "parts/helper.py").write_text("import triton\n@triton.jit\ndef f(v):\n    return v + 1\n")
    text = (here / "add.py").read_text().replace("tl.load(x + places, mask=inside)", "f(tl.load(x + places, inside))")
    (here / "parts/k.py").write_text(text.replace("import triton\n", "import triton\nfrom helper import f\n"))
    np.save(here / "x.npy", np.arange(5000, dtype=np.float32))
    launch = json.loads((here / "add.json").read_text())
    launch["args"]["x"]["file"] = "../x.npy"
    (here / "parts/k.json").write_text(json.dumps(launch))
    (here / "parent.toml").write_text('extends = "Ascend910B3"\nclock_mhz = 1000\n')
    (here / "chip.toml").write_text('extends = "parent.toml"\n')
    return ["parts/k.py", "--launch", "parts/k.json", "--target", str(here / "chip.toml"), "--grid", "cdiv(n, BLOCK)"]
