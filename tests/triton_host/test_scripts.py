"""Running a script: its environment, its output and its failures."""

import json
import os
import sys
from types import ModuleType

import pytest
from triton_host.scripts import PRELUDE, command, faults, line_of, passes, write

import tiletick

LAUNCH = "add[(2,)](x, y, out, 100, 64)\n"


def test_a_script_sees_what_python_would_show_it(tmp_path):
    (tmp_path / "neighbour.py").write_text(PRELUDE)
    body = """
        import os, pickle, sys
        import neighbour
        class Own: pass
        assert __name__ == "__main__" and os.path.isabs(__file__)
        assert sys.argv[1:] == ["--size", "3"] and sys.path[0] == os.path.dirname(__file__)
        assert type(pickle.loads(pickle.dumps(Own()))) is Own
        neighbour.add[(2,)](x, y, out, 100, 64)
        assert (out == x + y).all()
        sys.exit(0)
    """
    passes(tmp_path, body, script_arguments=["--size", "3"])


def test_the_process_is_put_back(tmp_path, monkeypatch):
    installed = {name: ModuleType(name) for name in ("triton", "triton.only_theirs")}
    for name, module in installed.items():
        monkeypatch.setitem(sys.modules, name, module)
    (tmp_path / "neighbour.py").write_text("import triton")

    def state():
        return list(sys.argv), list(sys.path), list(sys.meta_path), sys.modules["__main__"], sys.stdout, os.getcwd()

    before = state()
    body = """
        import io, os, sys, neighbour
        assert "triton.only_theirs" not in sys.modules
        os.chdir(os.path.dirname(__file__)); os.environ["LEFT_BEHIND"] = "1"
        sys.path.append("x"); sys.argv.append("y"); sys.stdout = io.StringIO()
        add[(2,)](x, y, out, 100, 64)
    """
    passes(tmp_path, body)
    assert state() == before
    assert "LEFT_BEHIND" not in os.environ
    assert {name: module for name, module in sys.modules.items() if name.split(".")[0] == "triton"} == installed
    assert "neighbour" not in sys.modules


@pytest.mark.parametrize(
    ("failing", "said"),
    [
        ("assert out[0] == 7, 'not seven'", "AssertionError: not seven"),
        ("np.testing.assert_allclose(out, x)", "Not equal to tolerance"),
        ("import sys; sys.exit(3)", "status 3"),
        ("import os; os._exit(4)", "status 4"),
        ("raise SystemExit('gave up')", "gave up"),
        ("import no_such_package", "no_such_package"),
        ("add[(2,)](x, y, 100, BLOCK=64)", "missing a required argument"),
        ("add[(2,)](x, y, [0], 100, 64)", "`out` is a list"),
        ("add[(2.5,)](x, y, out, 100, 64)", "a grid is a tuple"),
        ("add[(2,)](x, y, out, 100, 64, BLOCKS=3)", "`BLOCKS`"),
        ("out.flags.writeable = False; add[(2,)](y, y, out, 100, 64)", "read-only"),
    ],
)
def test_a_failure_is_a_finding_at_its_line(tmp_path, failing, said):
    path = write(tmp_path, LAUNCH + failing + "  # fails\n")
    result = tiletick.simulate(path)
    (finding,) = faults(result)
    assert (finding.kind, finding.severity, finding.lines) == ("script", "error", [line_of(path, "# fails")])
    assert said in finding.message
    assert result.timelines


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("def broken(:  # here", "syntax error"),
        ("return 1  # here", "syntax error"),
        ("triton.no_such_thing()  # here", "triton.no_such_thing"),
        ("from triton.tools import disasm  # here", "disasm"),
        ("from triton._C.libtriton import ir\nir.context()  # here", "libtriton.ir.context"),
        ("add[(2,)](x, y, out, 100, 64).asm['ptx']  # here", ".asm"),
        ("@triton.jit\ndef k(x):\n    tl.no_such_op(x)  # here\nk[(1,)](x)", "no_such_op"),
    ],
)
def test_unusable_input_is_named_with_its_line(tmp_path, body, said):
    path = write(tmp_path, body)
    with pytest.raises(tiletick.InputError) as caught:
        tiletick.simulate(path)
    assert said in caught.value.message
    assert caught.value.site[:2] == (str(path), line_of(path, "# here"))


def test_a_refusal_that_the_script_swallows_is_still_told(tmp_path):
    body = "@triton.jit\ndef k(x):\n    tl.no_such_op(x)\ntry: k[(1,)](x)\nexcept Exception: pass\n"
    assert any("no_such_op" in text for text in passes(tmp_path, body + LAUNCH).unchecked)


def test_launching_nothing_is_not_clean(tmp_path):
    done = command("run", write(tmp_path, ""), "-o", tmp_path / "out")
    assert "launched no kernel" in done.stdout
    assert "no errors" not in done.stdout
    assert done.stderr == ""


def test_json_has_standard_output_to_itself(tmp_path):
    body = """
        import atexit, ctypes, os, subprocess, sys
        print("from Python"); sys.__stdout__.write("from the real stream\\n"); os.write(1, b"from the descriptor\\n")
        ctypes.CDLL(None).puts(b"from C")
        subprocess.run([sys.executable, "-c", "print('from a child')"])
        atexit.register(print, "from a handler")
        add[(2,)](x, y, out, 100, 64)
        assert "torch" not in sys.modules
    """
    done = command("run", write(tmp_path, body), "--json")
    assert done.returncode == 0
    assert [launch["name"] for launch in json.loads(done.stdout)["launches"]] == ["add"]
    assert done.stderr.count("from ") == 6


@pytest.mark.parametrize("tool", [tiletick.simulate, tiletick.check])
def test_a_script_runs_once(tmp_path, tool):
    body = "with open(__file__ + '.runs', 'a') as log: log.write('ran')\n"
    body += "add[(2,)](x, y, out, 100, 64, autosync='barrier_all')"
    assert tool(write(tmp_path, body), measure_sync=True).ok
    assert (tmp_path / "script.py.runs").read_text() == "ran"


def test_a_file_saved_on_windows(tmp_path):
    path = tmp_path / "script.py"
    path.write_bytes((PRELUDE + LAUNCH + "assert out[99] == 100  # é\n").replace("\n", "\r\n").encode("utf-8-sig"))
    result = tiletick.simulate(path)
    assert result.ok
    assert result.cycles > 0


def test_vary_needs_a_launch_file(tmp_path):
    with pytest.raises(tiletick.InputError, match="--launch"):
        tiletick.check(write(tmp_path, LAUNCH), vary={"n": range(2)})


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_childs_launches_are_checked(tmp_path):
    body = """
        import multiprocessing
        child = multiprocessing.get_context("fork").Process(target=lambda: add[(2,)](x, y, out, 128, 64))
        child.start()
        child.join()
        add[(2,)](x, y, out, 100, 64)
    """
    result = tiletick.simulate(write(tmp_path, body))
    assert {finding.kind for finding in faults(result)} == {"bounds"}
    assert any("child process" in text for text in result.unchecked)
