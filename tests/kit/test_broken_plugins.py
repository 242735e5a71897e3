"""A broken plugin is named and skipped, and the rest keeps working."""

import json
import textwrap

import pytest
from kit.pages import ROOT

import tiletick
from tiletick import kit

AXPY, RACY = ROOT / "examples/hivm/axpy.mlir", ROOT / "examples/hivm/accumulator.mlir"
FAULTS = {"raises": "1 / 0", "exits": "sys.exit(0)", "number": "42", "text": "'oops'", "rubbish": "[object()]"}


def hook(signature, value):
    return f"@kit.hookimpl\ndef tiletick_{signature}:\n    return {value}\n"


def frontend(accepts="True", load="1 / 0", name="'bad'"):
    methods = f"name={name}, accepts=lambda request: {accepts}, load=lambda request: {load}"
    return hook("frontends()", f"[SimpleNamespace({methods})]")


@pytest.fixture
def broken(install, tmp_path):
    def broken(code):
        imports = "import sys\nfrom pathlib import Path\nfrom types import SimpleNamespace\nfrom tiletick import kit\n"
        (tmp_path / "broken_plugin.py").write_text(imports + textwrap.dedent(code))
        install(tmp_path, {"culprit": "broken_plugin"})

    return broken


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import no_such_module", "No module named 'no_such_module'"),
        ("def (", "SyntaxError"),
        ("print('bye'); sys.exit(0)", "SystemExit"),
        ("", "no function with the decorator"),
        ("def tiletick_frontends(): ...", "lacks the decorator"),
        (hook("frontend()", "[]"), "there is no hook tiletick_frontend"),
        (frontend() + hook("targets(oops)", "[]"), "oops"),
        ("@kit.hookimpl(wrapper=True)\ndef tiletick_frontends(): yield", "cannot be wrapped"),
        *(
            (hook(f"{name}()", value), f"tiletick_{name}")
            for name in ("frontends", "targets")
            for value in FAULTS.values()
        ),
        (hook("targets()", "[Path('nowhere')]"), "nowhere does not exist"),
        (frontend(name="'hivm'"), "the name hivm is taken"),
        (frontend(name="None"), "the name of a frontend"),
    ],
)
def test_one_that_cannot_be_set_up_is_listed_and_skipped(code, cause, broken, cli):
    broken(code)
    with pytest.warns(UserWarning, match=f"the plugin culprit is skipped.*{cause}"):
        status, out, _ = cli("check", RACY, "--json")
    assert (status, json.loads(out)["findings"][0]["kind"]) == (1, "race")
    status, out, _ = cli("plugins", "--json")
    failed = {plugin["name"]: plugin["failures"] for plugin in json.loads(out)["plugins"] if plugin["failures"]}
    assert (status, list(failed), cause in failed["culprit"][0]) == (0, ["culprit"], True)


@pytest.mark.parametrize("method", ["accepts", "load"])
@pytest.mark.parametrize("fault", FAULTS)
def test_a_frontend_that_breaks_leaves_the_input_to_the_next(method, fault, broken):
    broken(frontend(**{method: FAULTS[fault]}))
    with pytest.warns(UserWarning, match=f"the plugin culprit .* bad.{method}"):
        assert tiletick.simulate(AXPY).ok


@pytest.mark.parametrize("load", ["1 / 0", "[type('W', (kit.Workload,), {'label': 'k', 'run': lambda *a: 1 / 0})()]"])
def test_with_no_other_frontend_the_error_names_the_plugin_and_its_line(load, broken, cli, tmp_path):
    broken(frontend(load=load))
    (tmp_path / "input.bad").write_text("?")
    status, _, error = cli("run", "input.bad")
    assert status == 2
    assert error.startswith("input.bad: error: the plugin culprit failed in ")
    assert error.endswith(f"ZeroDivisionError: division by zero ({tmp_path / 'broken_plugin.py'}:7)\n")


@pytest.mark.parametrize(
    "code",
    [
        *(hook("check(timeline)", value) for value in FAULTS.values()),
        hook("check(wrong)", "[]"),
        "import no_such_module",
        hook("check(timeline)", "[kit.Finding('k', 'fatal', 'm')]"),
        hook("check(timeline)", "[kit.Finding('k', 'error', 'm', [3])]"),
        hook("check(timeline)", "[kit.Finding('k', 'error', 'm', [kit.Label(kit.Site('f', 1), '', 10**6)])]"),
        hook("check(timeline)", "[kit.Finding('k', 'error', 'm', details={'x': object()})]"),
    ],
)
def test_a_check_that_failed_is_unchecked(code, broken, cli):
    broken(code)
    with pytest.warns(UserWarning, match="the plugin culprit"):
        status, out, _ = cli("check", AXPY)
    assert status == 0
    assert "not checked: any check of the plugin culprit" in out
    assert "no errors in what was checked" in out


@pytest.mark.parametrize("value", [*FAULTS.values(), "[kit.Advice(None, [1], '', '', 2.0)]"])
def test_advice_that_failed_is_unchecked(value, broken):
    broken(hook("advice(study)", value))
    with pytest.warns(UserWarning, match="the plugin culprit"):
        assert "the plugin culprit failed" in " ".join(tiletick.advise(AXPY).unchecked)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_custom_op_whose_hook_failed_is_unmodelled(fault, broken):
    broken(hook("custom_op(name)", FAULTS[fault]))
    with pytest.warns(UserWarning, match="the plugin culprit"):
        assert "has no plugin" in kit.simulate(custom_op()).unchecked[0]


@pytest.mark.parametrize("function", ["compute", "cycles"])
@pytest.mark.parametrize("value", ["1 / 0", "sys.exit(0)", "None", "[object()]"])
def test_a_custom_op_that_breaks_is_refused_with_the_plugins_name(function, value, broken):
    functions = {"compute": "a[1]", "cycles": "1", function: value}
    broken(hook("custom_op(name)", "kit.CustomOp(lambda *a: {compute}, lambda *a: {cycles})".format(**functions)))
    with pytest.raises(kit.InputError, match="the plugin culprit failed"):
        kit.simulate(custom_op())


def custom_op():
    b = kit.StreamBuilder("k")
    b.custom("user.op", out=b.buffer("tile", [8], kit.F32))
    return b.finish()


def test_a_broken_target_file_leaves_the_others_listed(broken, cli, tmp_path):
    (tmp_path / "Bad.toml").write_text("extends = 'nothing'")
    broken(hook("targets()", "[Path(__file__).with_name('Bad.toml')]"))
    with pytest.warns(UserWarning, match="the plugin culprit is skipped in the target Bad"):
        status, out, _ = cli("targets")
    assert (status, "Ascend910B1" in out, "Bad" in out) == (0, True, False)


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    tiletick.simulate(AXPY).save(folder := tmp_path_factory.mktemp("run"))
    return folder


@pytest.mark.parametrize("then", ["1 / 0", "sys.exit(0)", "(folder / 'timeline.npz').touch()"])
def test_a_format_that_breaks_leaves_no_file(then, broken, cli, saved, tmp_path):
    broken(hook("exporters()", f"[kit.Exporter('bad', '', lambda _, folder: [(folder / 'half').touch(), {then}])]"))
    status, _, error = cli("export", saved, "-f", "trace", "-f", "bad", "-o", "out")
    assert (status, "the plugin culprit failed" in error, list(tmp_path.glob("out/*"))) == (2, True, [])


def test_a_format_that_breaks_unasked_is_skipped(broken, cli, saved, tmp_path):
    tree = "lambda _, folder: [(folder / 'tree').mkdir(), (folder / 'tree/leaf').touch()]"
    broken(hook("exporters()", f"[kit.Exporter('bad', '', lambda *a: 1 / 0), kit.Exporter('tree', '', {tree})]"))
    with pytest.warns(UserWarning, match="the plugin culprit is skipped in the format bad"):
        assert cli("export", saved, "-o", "out")[0] == 0
    assert (tmp_path / "out/trace.json").exists()
    assert cli("export", saved, "-o", "out", "-f", "tree")[0] == 0
    assert (tmp_path / "out/tree/leaf").exists()


def test_a_fault_in_our_own_checks_is_never_excused(monkeypatch, cli):
    monkeypatch.setattr("tiletick.traces.checks.check_timeline", lambda *a, **k: 1 / 0)
    assert cli("check", AXPY)[0] == 2
