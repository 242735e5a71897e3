import json

import pytest
from triton_host.scripts import command, write

TESTS = """
def test_right():
    add[(2,)](x, y, out, 100, 64)
    assert (out == x + y).all()

def test_overrun():
    add[(2,)](x, y, out, 128, 64)

def test_after():
    add[(1,)](x, y, out, 64, 64)
"""


def test_an_error_finding_fails_its_test_alone(tmp_path):
    (tmp_path / "conftest.py").write_text("import triton")
    write(tmp_path, TESTS, "test_kernels.py")
    done = command("--tiletick", "ascend910b3", "-q", module="pytest", folder=tmp_path)
    assert "1 failed, 2 passed" in done.stdout
    assert "FAILED test_kernels.py::test_overrun" in done.stdout
    assert "test_kernels.py:9" in done.stdout
    assert "Ascend910B3: 3," in done.stdout


@pytest.mark.parametrize("workers", [(), pytest.param(("-n", "1"), marks=pytest.mark.long)])
def test_tests_that_launch_nothing_are_listed_and_cannot_pass_alone(tmp_path, workers):
    write(tmp_path, TESTS + "def test_idle(): pass", "test_kernels.py")
    some, none = (
        command("--tiletick", "ivcore11", *workers, "-k", chosen, module="pytest", folder=tmp_path)
        for chosen in ("right or idle", "idle")
    )
    assert "1 of the 2 tests that passed launched no kernel:\n  test_kernels.py::test_idle\n" in some.stdout
    assert "ivcore11: 1," in some.stdout
    assert (some.returncode, none.returncode) == (0, 1)


def test_unused_it_loads_nothing_and_an_unknown_target_is_named(tmp_path):
    body = "import sys\ndef test(): assert 'pytest_tiletick' in sys.modules and 'tiletick' not in sys.modules"
    write(tmp_path, body, "test_plain.py", prelude="")
    assert command(module="pytest", folder=tmp_path).returncode == 0
    assert "neither a target nor a file" in command("--tiletick", "nothing", module="pytest", folder=tmp_path).stderr


def test_a_script_may_start_pytest(tmp_path):
    main = "if __name__ == '__main__':\n    import pytest\n    exit(pytest.main([__file__, '-k', 'not overrun']))"
    write(tmp_path, TESTS + main)
    done = command("run", "script.py", "--json", folder=tmp_path)
    assert done.returncode == 0
    assert len(json.loads(done.stdout)["launches"]) == 2
