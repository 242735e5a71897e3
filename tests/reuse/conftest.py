import pytest

from tiletick.sim.io import cache


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Each test starts with an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return cache.cache_folder()
