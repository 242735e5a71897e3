import subprocess
import sys

import pytest

from tiletick.frontends.ggml.llama.driver import find_prefix


@pytest.fixture(scope="session")
def llama_prefix():
    return find_prefix(None)


@pytest.fixture(scope="session")
def model(shared, tmp_path_factory):
    """From a name such as tiny-llama-f16 to a GGUF file, by the recipe that the reference graphs were made with."""
    folder = tmp_path_factory.mktemp("models")

    def make(name):
        preset, _, kind = name.rpartition("-")
        if not (path := folder / f"{name}.gguf").exists():
            command = [sys.executable, shared / "ggml/make_models.py", folder, preset, "--type", kind.upper()]
            subprocess.run(command, check=True, capture_output=True)
        return path

    return make
