import shutil

import pytest
from inputs.commands import SAMPLES


@pytest.fixture(autouse=True)
def _among_the_samples(tmp_path, monkeypatch):
    """Each test runs in a copy of the samples, and an internal error is raised instead of being reported."""
    shutil.copytree(SAMPLES, tmp_path / "my 文件")
    monkeypatch.chdir(tmp_path / "my 文件")
    monkeypatch.setenv("TILETICK_DEBUG", "1")
