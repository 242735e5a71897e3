import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The reference data. A test that asks for it is marked `shared`, and fails without it."""
    path = Path(os.environ.get("TILETICK_SHARED", Path(__file__).parents[2] / "shared"))
    assert path.is_dir(), f"{path} is missing: set TILETICK_SHARED to the reference data"
    return path
