import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The reference data. A test that asks for it is marked `shared`, and fails without it."""
    path = Path(os.environ.get("TILETICK_SHARED", Path(__file__).parents[2] / "shared"))
    assert path.is_dir(), f"{path} is missing: set TILETICK_SHARED to the reference data"
    return path


@pytest.fixture(scope="session", autouse=True)
def user_folders(request, tmp_path_factory):
    """Tests leave the user's cache alone. Only `-m vendor` sees the compilers that the user has added."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MPLCONFIGDIR", str(Path.home() / ".cache" / "matplotlib"))  # or each run lists the fonts anew
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TILETICK_CACHE_MB", raising=False)
        if not request.config.option.markexpr.startswith("vendor"):
            patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session", autouse=True)
def verified_passes():
    """Whatever a pass or a frontend makes during a test is verified."""
    from tiletick.sim.ir.passes import observing  # here, since the release tests run without tiletick installed
    from tiletick.sim.ir.verifier import verify

    with observing(verify):
        yield
