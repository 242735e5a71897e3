"""Options, commands, observers, large inputs and host programs, as an installed plugin outside tiletick uses them."""

import base64
import json
import re
import subprocess
import sys
import textwrap
import zlib
from types import SimpleNamespace

import numpy as np
import pytest
from kit.pages import ROOT

import tiletick
from tiletick import kit

AXPY, RACY = ROOT / "examples/hivm/axpy.mlir", ROOT / "examples/hivm/accumulator.mlir"


def plugin(**hooks):
    return SimpleNamespace(**{f"tiletick_{name}": kit.hookimpl(function) for name, function in hooks.items()})


@pytest.fixture
def installed(install, tmp_path):
    def installed(code):
        (tmp_path / "outside.py").write_text("from tiletick import kit\n" + textwrap.dedent(code))
        install(tmp_path, {"outside": "outside"})

    return installed


def scaling(factor, size=64):
    b = kit.TileBuilder("scale")
    x, y, lanes = b.pointer("x", kit.F32), b.pointer("y", kit.F32), b.arange(size)
    b.store(y, lanes, b.load(x, lanes) * float(factor))
    return b.finish()


# Options

SCALER = """
    import numpy as np

    class Scaler:
        name = "scaler"

        def accepts(self, request):
            return request.name.endswith(".scale")

        def load(self, request):
            b = kit.TileBuilder("scale")
            x, lanes = b.pointer("x", kit.F32), b.arange(request.options["lanes"] or 8)
            value = b.load(x, lanes)
            for term in request.options["terms"] or ():
                value = value + term
            b.store(x, lanes, -value if request.options["negated"] else value)
            return [kit.workload(b.finish(), request, arguments={"x": np.zeros(4096, "f")})]

    def positive(lanes, options):
        if lanes < 1:
            raise kit.InputError("there must be a lane")
        return lanes

    @kit.hookimpl
    def tiletick_frontends():
        return [Scaler()]

    @kit.hookimpl
    def tiletick_options():
        yield kit.Option("lanes", "100% of these are used", "N", int, accept=positive, group="scaling")
        yield kit.Option("terms", "add this", "X", float, gather=list, flag="--term")
        yield kit.Option("negated", "change the sign")
        yield kit.Option("table", "a file", "FILE", is_file=True)
"""


@pytest.fixture
def scaler(installed, tmp_path):
    installed(SCALER)
    (tmp_path / "k.scale").write_text("k")
    return tmp_path / "k.scale"


def test_an_option_is_a_keyword_and_a_flag(scaler, cli):
    expected = [-3.5] * 4 + [0] * 4
    result = tiletick.simulate(scaler, lanes=4, terms=[1.0, 2.5], negated=True)
    assert result.outputs["x"][:8].tolist() == expected
    assert cli("run", scaler, "--lanes=4", "--term=1", "--term=2.5", "--negated", "--save-outputs=out")[0] == 0
    assert np.load("out/x.npy")[:8].tolist() == expected
    assert tiletick.simulate(scaler).outputs["x"].any() == np.False_
    assert tiletick.check(scaler, lanes=4).ok


def test_an_option_is_listed_by_help_and_may_refuse_a_value(scaler, cli, capsys):
    with pytest.raises(SystemExit):
        cli("check", "--help")
    assert "scaling:\n  --lanes N             100% of these are used" in capsys.readouterr().out
    assert cli("run", scaler, "--lanes=0")[::2] == (2, "tiletick: error: there must be a lane\n")


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="unexpected keyword argument 'lanes'"):
        tiletick.simulate(AXPY, lanes=4)


def test_a_file_that_an_option_names_is_never_replaced(scaler, cli):
    assert cli("run", scaler, "-o", "out")[0] == 0
    status, _, error = cli("run", scaler, "-o", "out", "--table", "out/result.json")
    assert (status, "out/result.json" in error) == (2, True)


def test_sweep_varies_a_plugins_option(scaler, cli):
    status, out, _ = cli("sweep", scaler, "--vary", "lanes=8,4096", "--no-compare", "-j1", "--json")
    times = {point["values"]["lanes"]: point["time_us"] for point in json.loads(out)["points"]}
    assert (status, times[8]) == (0, round(tiletick.simulate(scaler, lanes=8).time_us, 6))
    assert times[4096] > times[8]


@pytest.mark.parametrize(
    ("option", "cause"),
    [
        ('"target", ""', "the keyword target is taken by tiletick"),
        ('"compiler", ""', "the name compiler is taken by the plugin hivm"),
        ('"mine", "", flag="--launch"', "--launch: `tiletick check` has that flag already"),
        ('"mine", "", flag="--compiler-flag"', "has that flag already"),
        ('"write_baseline", ""', "has that flag already"),
        ('"Mine", ""', "a keyword is lower-case"),
    ],
)
def test_an_option_that_clashes_is_reported_and_skipped(option, cause, installed, cli):
    installed(f"@kit.hookimpl\ndef tiletick_options():\n    return [kit.Option({option})]")
    with pytest.warns(UserWarning, match=f"the plugin outside is skipped.*{cause}"):
        assert cli("check", RACY, "--launch", "missing.json")[2].startswith("missing.json: error")


# Commands

RACES = """
    def add_arguments(parser, host):
        parser.add_argument("input", help="a kernel")
        host.add_input_options(parser)

    def run(arguments, host):
        job = host.job(arguments.input, **host.options_of(arguments))
        (workload,) = job.workloads()
        findings, tried, *_ = host.explore(job, workload, {})
        timelines = job.timelines(workload, tried[-1], values=False)
        pairs = sum(len(host.evidence(timeline, tried[-1]).racing[0]) for timeline in timelines)
        print(job.frontend, pairs > 0, sorted({each.kind for each in findings if each.severity == "error"}))
        return host.print_result(host.check(arguments.input), as_json=False, timing=False)

    @kit.hookimpl
    def tiletick_commands():
        yield kit.Command("races", "count the races", add_arguments, run)
        yield kit.Command("crash", "fails", lambda parser, host: None, lambda arguments, host: 1 / 0)
        yield kit.Command("mute", "gives no status", lambda parser, host: None, lambda arguments, host: None)
        yield kit.Command.in_module("lazy", "is imported when it is chosen", "no_such_module")
"""


def test_a_command_works_through_its_host(installed, cli, capsys):
    installed(RACES)
    for kernel, status, line in ((RACY, 1, "hivm True ['race']"), (AXPY, 0, "hivm False []")):
        ended, out, _ = cli("races", kernel, "--target", "Ascend910B3")
        assert (ended, out.split("\n")[0]) == (status, line)
    assert cli("races", "missing.mlir")[0] == 2
    with pytest.raises(SystemExit):
        cli("--help")
    assert "\n  races      count the races\n" in capsys.readouterr().out


def test_a_command_that_breaks_is_refused_with_the_plugins_name(installed, cli, capsys):
    installed(RACES)
    for name, cause in (("crash", "ZeroDivisionError"), ("mute", "it gave NoneType, not an exit status")):
        status, _, error = cli(name)
        assert (status, f"the plugin outside failed in the command {name}: {cause}" in error) == (2, True)
    with pytest.raises(SystemExit, match="2"):
        cli("lazy")
    assert "No module named 'no_such_module'" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["run", "fix"])
def test_a_command_cannot_take_a_name_of_ours(name, installed, cli):
    installed(f"@kit.hookimpl\ndef tiletick_commands():\n    return [kit.Command({name!r}, '', print, print)]")
    listed = {each["name"]: each for each in json.loads(cli("plugins", "--json")[1])["plugins"]}
    assert f"the name {name} is taken" in listed["outside"]["failures"][0]


def test_listing_the_commands_imports_nothing_heavy(installed):
    installed(RACES)
    done = subprocess.run([sys.executable, "-X", "importtime", "-m", "tiletick", "--help"], capture_output=True)
    imported = {line.rpartition(b"|")[2].strip() for line in done.stderr.splitlines()}
    assert b"\n  races " in done.stdout
    assert b"pluggy" in imported
    assert imported.isdisjoint([b"numpy", b"simpy", b"rich"])


# Observers


class Counter:
    def __init__(self):
        self.cycles = []

    def launched(self, launch, timeline):
        self.cycles.append(timeline.cycles)

    def finish(self):
        self.finished = True

    def attachment(self, timelines):
        from matplotlib.figure import Figure

        picture = kit.Picture("bars", "Bars", "A bar for each launch", Figure)
        return kit.Attachment({"counted": self.cycles}, {"count.txt": "2"}, [picture], "Counts", ["There were two."])


def test_an_observer_adds_to_the_result(tmp_path):
    counter = Counter()
    result = kit.simulate([scaling(2), scaling(3)], plugins=[plugin(observe_run=lambda: counter)])
    assert (result.to_json()["counted"], counter.finished) == ([each.cycles for each in result.timelines], True)
    result.save(tmp_path)
    index = re.search(r'id="index">(.*?)<', (tmp_path / "report.html").read_text(encoding="utf-8"))[1]
    report = zlib.decompress(base64.b64decode(index))
    assert (b"There were two." in report, b"A bar for each launch" in report) == (True, True)
    assert ((tmp_path / "count.txt").read_text(), (tmp_path / "bars.png").read_bytes()[1:4]) == ("2", b"PNG")


@pytest.mark.parametrize("method", ["launched", "finish", "attachment"])
def test_an_observer_that_breaks_is_refused_with_the_plugins_name(method):
    counter = Counter()
    setattr(counter, method, lambda *arguments: 1 / 0)
    with pytest.raises(kit.InputError, match=r"the plugin SimpleNamespace failed.*ZeroDivisionError"):
        tiletick.simulate(AXPY, plugins=[plugin(observe_run=lambda: counter)])


# Inputs that a plugin opens


def test_a_large_or_bundled_input_is_left_to_its_frontend(tmp_path):
    requests = []

    def load(request):
        requests.append(request)
        return [kit.workload(scaling(2), request)]

    frontend = SimpleNamespace(name="big", accepts=lambda request: True, load=load)
    opener = plugin(
        frontends=lambda: [frontend],
        opens_input=lambda name, head: name.startswith("zoo:") if head is None else head.startswith(b"BIG"),
    )
    (tmp_path / "big").write_bytes(b"BIG" + bytes(1 << 20))
    (tmp_path / "other").write_bytes(bytes(1 << 20))
    for name in (tmp_path / "big", "zoo:cat"):
        assert tiletick.simulate(name, plugins=[opener], max_file_size=1 << 17).ok
    assert [request.data[:3] for request in requests] == [b"BIG", b""]
    for name, cause in ((tmp_path / "other", "past the limit"), ("park:cat", "cannot be read")):
        with pytest.raises(kit.InputError, match=cause):
            tiletick.simulate(name, plugins=[opener], max_file_size=1 << 17)


# Host programs


def reading(load):
    return plugin(frontends=lambda: [SimpleNamespace(name="host", accepts=lambda request: True, load=load)])


class Doubler(kit.Workload):
    """Launches until a result says to stop."""

    label, repeatable = "doubler", False

    def run(self, runner, scalars):
        x = np.ones(64, np.float32)
        while x[0] < 100 and kit.launch(runner, scaling(2), arguments={"x": x, "y": x}).has_values:
            pass
        runner.keep("last.txt", str(x[0]))
        runner.leave_unchecked("the host's own work")
        runner.report(kit.Finding("doubled", "warning", f"reached {x[0]} on {runner.target.figures.name}", []))
        return {"x": lambda: x}


@pytest.mark.parametrize("target", ["Ascend910B1", "ivcore11", "wormhole"])
def test_a_workload_launches_many_kernels_on_its_runner(target):
    result = tiletick.simulate(text="-", target=target, plugins=[reading(lambda request: [Doubler()])], notes=False)
    assert (len(result.timelines), result.outputs["x"].tolist()) == (7, [128] * 64)
    assert [finding.message for finding in result.findings] == [f"reached 128.0 on {target}"]
    assert "the host's own work" in result.unchecked


def test_a_launch_says_when_it_computed_no_values():
    result = tiletick.simulate(text="-", values=False, plugins=[reading(lambda request: [Doubler()])])
    assert len(result.timelines) == 1


def scripted(body, **options):
    def modules(launch):
        def scale(x, y, factor, grid=1):
            return launch(scaling(factor), grid=grid, arguments={"x": x, **({} if y is None else {"y": y})})

        return {"toy.ops": {"scale": scale}}

    text = f"import sys\nimport numpy as np\nfrom toy.ops import scale\nx, y = np.ones((2, 64), 'f')\n{body}"
    frontend = reading(lambda request: [kit.script(request, modules)])
    return tiletick.simulate("host.py", text=text, plugins=[frontend], notes=False, **options)


def test_a_script_imports_a_plugins_modules_and_sees_the_values():
    body = "scale(x, y, int(sys.argv[1]))\nscale(y, x, 5)\nassert x[0] == 15"
    result = scripted(body, script_arguments=["3"])
    assert (result.findings, len(result.timelines), "toy" in sys.modules) == ([], 2, False)
    (failure,) = scripted(body, script_arguments=["4"]).findings
    assert (failure.kind, failure.lines) == ("script", [7])


def test_a_scripts_launches_are_checked():
    assert [finding.kind for finding in scripted("scale(x, y[:32], 2)").findings] == ["bounds"]
    assert {finding.kind for finding in scripted("scale(x, x, 2, grid=2)").findings} == {"race"}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        ("scale(x, x[8:], 2)", "x and y overlap in part"),
        ("scale(x, y[::-1], 2)", "negative stride"),
        ("scale(x, None, 2)", "also needs y"),
        ("scale(x, y.astype('d'), 2)", "holds float32, but is given float64"),
    ],
)
def test_arguments_that_do_not_fit_are_refused(call, cause):
    with pytest.raises(kit.InputError, match=cause):
        scripted(call)
