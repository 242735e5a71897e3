"""The public surface is frozen: tests/surface.txt has a line for each name, signature, option and JSON key.

A line may never go or change. After adding to the surface, run this file as a script, which adds the new lines.
"""

import contextlib
import inspect
import io
import json
import re
import shlex
import shutil
import tempfile
from functools import cache
from pathlib import Path

import tiletick
from tiletick import kit, testing
from tiletick.cli import commands, main, parser_of
from tiletick.plugins import Plugins, hookspecs
from tiletick.plugins.offers import KEYWORDS

ROOT = Path(__file__).parents[1]
PINNED = Path(__file__).with_name("surface.txt")
API, PLUGINS, BUILDERS = ((ROOT / "docs" / f"{name}.md").read_text() for name in ("api", "plugins", "builders"))

BUILDER = "pointer scalar constant maximum minimum where loop when site error finish"
MEMBERS = {
    tiletick.Result: "target cycles time_us instructions exact findings unchecked unusable suppressed verdict ok "
    "advice outputs timelines to_json save save_outputs",
    tiletick.Finding: "kind severity message lines labels notes fix count details",
    tiletick.Advice: "point sites lines evidence change message speedup bound topic title",
    tiletick.InputError: "message site",
    kit.Site: "file line column origin",
    kit.Label: "site text row",
    kit.Timeline: "name cycles time_us",
    kit.Row: "number name kind site block core pipe start end reads writes label",
    kit.Request: "name data text options script_arguments",
    kit.Workload: "label target repeatable run",
    kit.Runner: "target report leave_unchecked keep",
    kit.Target: "figures",
    kit.Figures: "name machine",
    kit.Mode: "READ WRITE ATOMIC",
    kit.PipeOp: "pipe lanewise cycles compute",
    kit.MachineBuilder: f"{BUILDER} block_index block_count view buffer instruction set_flag wait_flag pipe_barrier",
    kit.Launched: "timeline has_values",
    kit.Command: "in_module",
    kit.CommandHost: "add_input_options add_run_arguments add_vary_option add_json_option options_of simulate check "
    "run target job explore prove evidence print_result print_error progress_bar",
    kit.RunObserver: "launched finish attachment",
    kit.Measurement: "file line cells turn number microseconds integers described",
    kit.MeasurementTable: "in_module",
    kit.Bench: "compiler whole target_names target simulate",
    kit.ProfiledOp: "time_us",
    kit.Frontend: "name accepts load",
    kit.Study: "timeline bound",
    kit.Expr: "dtype shape eq ne to named",
    kit.TileBuilder: f"{BUILDER} program_id num_programs arange full load store atomic math reduce dot reshape "
    "broadcast transpose",
    kit.StreamBuilder: f"{BUILDER} stream block_index block_count sub_index buffer view choose load store copy vector "
    "mmad custom set_flag wait_flag flag pipe_barrier sync_block_set sync_block_wait",
    testing.FrontendConformance: "frontend examples malformed targets plugins",
}
"""Any other attribute of these types is internal."""
HANDED_OUT = (
    "Result Timeline Row Request Frontend Study Expr DType TileProgram StreamProgram Workload "
    "Runner Target Launched CommandHost RunObserver Figures Mode PipeOp Bench Measurement NotModelled ProfiledOp"
)
"""Types that only tiletick makes, so their constructors are internal."""

AXPY = "examples/hivm/axpy.mlir --launch examples/hivm/axpy.json"
RUNS = {
    "run": f"run {AXPY} -o out",
    "run PROFILE": "run profile.csv",
    "run NOC_TRACE": "run examples/noc_trace/made_up_reads.json",
    "check": "check examples/hivm/accumulator.mlir",
    "advise": f"advise {AXPY}",
    "fix": "fix examples/hivm/accumulator.mlir",
    "diff": "diff out out",
    "sweep": f"sweep {AXPY} --vary hbm.bandwidth=x1 --jobs 1",
    "map": "map examples/sweep/add.py --launch small.json --trials 1",
    "targets": "targets",
    "targets NAME": "targets mesh",
    "plugins": "plugins",
    "plugins new": "plugins new mylang",
    "(refused)": "run nothing",
}
KEYED_BY_DATA = re.compile(r"(details|figures|values|cores|links|critical_path|stalls|diff .kernels|mapping\.\w+)$")
INTERNAL_PARAMETERS = {"hints", "more", "is_async", "volatile", "semantics", "compare", "start", "price"}
"""Of methods: our own frontends and advisors use these."""


def parameters(function, *, method=False):
    """Without the annotations, which name internal modules."""
    given = list(inspect.signature(function).parameters.values())[method:]
    bare = [each.replace(annotation=each.empty) for each in given if not (method and each.name in INTERNAL_PARAMETERS)]
    return re.sub(r"=<.*?>(?=[,)])", "=...", str(inspect.Signature(bare)))


def keywords():
    return [*KEYWORDS, *Plugins().options]


def python_lines():
    for module in (tiletick, kit, testing):
        for name in module.__all__:
            thing = getattr(module, name)
            is_called = inspect.isfunction(thing) or (inspect.isclass(thing) and name not in HANDED_OUT.split())
            yield f"{module.__name__}.{name}{parameters(thing) if is_called else ''}"
    samples = {tiletick.InputError: tiletick.InputError(""), kit.Expr: kit.TileBuilder("k").constant(0, kit.I32)}
    samples |= {builder: builder("k") for builder in (kit.TileBuilder, kit.StreamBuilder)}
    samples[kit.MachineBuilder] = kit.MachineBuilder("k", "core")
    for kind, names in MEMBERS.items():
        for name in names.split():
            if inspect.isfunction(getattr(kind, name, None)):
                yield f"{public_name(kind)}.{name}{parameters(getattr(kind, name), method=True)}"
            elif hasattr(samples.get(kind, kind), name) or name in inspect.get_annotations(kind):
                yield f"{public_name(kind)}.{name}"
    yield from (f"keyword {name}" for name in keywords())
    yield from (f"hook {name}{parameters(hook)}" for name, hook in vars(hookspecs).items() if name[:9] == "tiletick_")


def public_name(kind):
    return next(name for module in (tiletick, kit, testing) for name in module.__all__ if getattr(module, name) is kind)


def option_lines():
    for command in commands():
        for action in parser_of(command)._actions:
            value = " VALUE" * (action.nargs != 0)
            yield from (
                f"tiletick {command} {option}{value}" for option in action.option_strings if action.dest != "help"
            )


def key_paths(data, path):
    if isinstance(data, list):
        for item in data:
            yield from key_paths(item, path)
    for key, value in data.items() if isinstance(data, dict) else ():
        yield f"{path}.{key}"
        if not KEYED_BY_DATA.search(f"{path}.{key}"):
            yield from key_paths(value, f"{path}.{key}")


def json_lines():
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        shutil.copytree(ROOT / "examples", "examples")
        rows = Path("examples/profiles/op_summary.csv").read_text().splitlines(keepends=True)
        Path("profile.csv").write_text("".join(rows[:2]))
        launch = json.loads(Path("examples/sweep/add.json").read_text())
        Path("small.json").write_text(json.dumps(launch | {"grid": 2}))
        for title, command in RUNS.items():
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                main([*shlex.split(command), "--json"])
            yield from key_paths(json.loads(printed.getvalue()), f"json {title} ")


@cache
def surface():
    return {*python_lines(), *option_lines(), *json_lines()}


def pinned():
    return set(PINNED.read_text().splitlines())


def test_nothing_public_has_gone_or_changed():
    assert sorted(pinned() - surface()) == []


def test_all_that_is_public_is_pinned():
    assert sorted(surface() - pinned()) == [], "if these are to be kept for good, run `python tests/test_surface.py`"


def test_the_docs_name_all_that_is_public():
    names = [*tiletick.__all__, *kit.__all__, *testing.__all__, *keywords()]
    names += [name for members in MEMBERS.values() for name in members.split()]
    assert [name for name in names if not re.search(rf"`(with )?(@?\w+\.)?{name}[`(]", API + PLUGINS + BUILDERS)] == []


def test_the_docs_name_no_other_method_of_a_builder():
    _, both, tiles, streams = re.split(r"^## (?:Both builders|TileBuilder|StreamBuilder)$", BUILDERS, flags=re.M)
    for builder, text in ((kit.TileBuilder, both + tiles), (kit.StreamBuilder, both + streams)):
        assert set(re.findall(r"\bb\.(\w+)(?:\(| = )", text)) == set(MEMBERS[builder].split())


def test_an_option_means_one_thing_in_every_command():
    """Some take a file in one command and a folder in another, or a wider form of value."""
    forms = {}
    for command in commands():
        for action in parser_of(command)._actions:
            assert action.help, f"{command} {action.option_strings} has no help"
            forms.setdefault(tuple(action.option_strings), set()).add(action.metavar)
    assert {options[-1] for options, values in forms.items() if options and len(values) > 1} == {"--output", "--vary"}


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted(pinned() | surface())))
