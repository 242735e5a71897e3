"""Options that several commands share, so that they mean the same in all."""

import argparse
import re
from functools import partial
from typing import cast

from tiletick.driver.job import Options
from tiletick.plugins import DEFAULT_TARGET
from tiletick.sim.io.limits import LIMITS, Limit


def add_input_options(parser: argparse.ArgumentParser, *, mapping: bool = True, compiler: bool = True) -> None:
    """A command leaves out those that could mean nothing to it."""
    parser.set_defaults(mapping=None, compiler=None, compiler_flag=[])
    group = parser.add_argument_group("what to simulate")
    add = group.add_argument
    add("--target", metavar="NAME|FILE", help=f"by default the one that the input names, else {DEFAULT_TARGET}")
    add("--set", metavar="FIGURE=VALUE", type=figure, action="append", default=[], help="override a target's figure")
    add("--launch", metavar="FILE", help="the grid and the arguments, as JSON")
    if mapping:
        add("--mapping", metavar="FILE", help="on an array of cores, a mapping that `tiletick map -o` saved")
    add("--frontend", metavar="NAME", help="by default chosen from the input")
    add("--entry", metavar="NAME", help="which kernel of the file")
    add("--dump", metavar="N|PASS", help="which dump of a compiler log; by default the last")
    if compiler:
        add_compiler_option(group)
        help = "as in --compiler-flag=--block-dim=8"
        add("--compiler-flag", metavar="FLAG", action="append", default=[], help=help)
    add_json_option(parser)
    add_limit_options(parser)


def add_compiler_option(group: argparse._ActionsContainer) -> None:
    help = "auto (the default: the vendor's if there is one), own, vendor, a release that `tiletick compilers` lists, "
    group.add_argument("--compiler", metavar="NAME|DIR", help=f"{help}or the folder of your own build")


def add_json_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object, and nothing else")


def add_jobs_option(group: argparse._ActionsContainer) -> None:
    group.add_argument("-j", "--jobs", metavar="N", type=count, help="processes; by default one for each core")


def add_limit_options(parser: argparse.ArgumentParser, *limits: Limit) -> None:
    """All of them, unless the command can only meet some."""
    add = parser.add_argument_group("limits, as in 2000000, 2e6 or 2G").add_argument
    for limit in limits or LIMITS:
        help = f"{limit.about}; default {limit.spelled(limit.default)}"
        add(limit.option, metavar="SIZE" if limit.unit == "bytes" else "N", type=partial(_amount, limit), help=help)


def add_model_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("models: ggml graphs, GGUF files, and ggml:NAME").add_argument
    add("--prompt", metavar="N", type=int, help="tokens to prefill, as in llama-bench; default 512")
    add("--generate", metavar="N", type=int, help="tokens to decode, as in llama-bench; default 128")
    add(
        "--llama-cpp",
        metavar="PREFIX",
        help="where llama.cpp 9222 is installed; by default $TILETICK_LLAMA, or the PATH",
    )
    add("--weights", metavar="GGUF", help="compute a graph's values with these weights")
    add("--prefill", metavar="DUMP", help="the graph that fills a decode graph's cache; by default the one beside it")
    help = "such as pr21204=before, cumsum=on, acl_graph=off, fusion=on or host_gflops=400"
    add("--backend", metavar="NAME=VALUE[,...]", type=_settings, action="extend", default=[], help=help)
    add("--compare-rewrites", action="store_true", help="switch each rewrite of llama.cpp's PR 21204 alone")


def add_finding_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("findings").add_argument
    add("--ignore", metavar="KIND[,KIND]", action="append", default=[], help="suppress findings of these kinds")
    add("--baseline", metavar="FILE", help="suppress the findings that this file lists")
    add("--no-notes", action="store_true", help="look for errors and warnings only, which is quicker")
    add("--measure-sync", action="store_true", help="measure what each redundant sync costs, however long the run")


def add_vary_option(parser: argparse.ArgumentParser) -> None:
    help = "try each value of a scalar argument, both ends included; or list them, as in n=0,1,64"
    parser.add_argument("--vary", metavar="ARG=LO..HI", type=_varied, action="append", default=[], help=help)


def options_of(arguments: argparse.Namespace) -> Options:
    """The API's keyword arguments for the options above."""
    options = Options(
        target=arguments.target,
        figures=dict(arguments.set),
        launch=arguments.launch,
        mapping=arguments.mapping,
        frontend=arguments.frontend,
        entry=arguments.entry,
        dump=arguments.dump,
        script_arguments=arguments.script_arguments,
        compiler=arguments.compiler,
        compiler_flags=arguments.compiler_flag,
    )
    raised = {limit.keyword: value for limit in LIMITS if (value := getattr(arguments, limit.keyword))}
    options.update(cast(Options, raised))
    if "backend" in arguments:
        options["prompt"], options["generate"] = arguments.prompt, arguments.generate
        options["weights"], options["prefill"] = arguments.weights, arguments.prefill
        options["llama_cpp"], options["backend"] = arguments.llama_cpp, dict(arguments.backend)
        options["compare_rewrites"] = arguments.compare_rewrites
    if "ignore" in arguments:
        options["ignore"] = [kind.strip() for kinds in arguments.ignore for kind in kinds.split(",")]
        options["baseline"] = arguments.baseline
        options["notes"] = not arguments.no_notes
        options["measure_sync"] = arguments.measure_sync
    return options


def count(text: str) -> int:
    try:
        if (number := int(float(text))) >= 1:
            return number
    except (ValueError, OverflowError):
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number")


def _amount(limit: Limit, text: str) -> int:
    """K, M, G and T are powers of 1024 for bytes, and of 1000 for the rest."""
    suffixed = re.fullmatch(r"(.*?) ?([KMGT])(?:i?B)?", text, re.IGNORECASE)
    power = "KMGT".index(suffixed[2].upper()) + 1 if suffixed else 0
    try:
        number = float(suffixed[1] if suffixed else text) * (1024 if limit.unit == "bytes" else 1000) ** power
    except ValueError:
        number = 0
    if not 1 <= number <= limit.highest:
        raise argparse.ArgumentTypeError(f"{text!r} is not a number from 1 to {limit.highest:.3g}")
    return int(number)


def figure(text: str) -> tuple[str, float]:
    key, _, value = text.partition("=")
    try:
        number = float(value)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not like capacity.UB=393216") from None
    return key.strip(), int(number) if number.is_integer() else number


def _settings(text: str) -> list[tuple[str, str]]:
    pairs = [each.partition("=") for each in text.split(",")]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise argparse.ArgumentTypeError(f"{text!r} is not like pr21204=before,cumsum=on")
    return [(name, value) for name, _, value in pairs]


def _varied(text: str) -> tuple[str, range | list[int]]:
    name, _, values = text.replace(" ", "").partition("=")
    if name and (span := re.fullmatch(r"(-?\d{1,18})\.\.(-?\d{1,18})", values)) and int(span[1]) <= int(span[2]):
        return name, range(int(span[1]), int(span[2]) + 1)
    if name and re.fullmatch(r"-?\d{1,18}(,-?\d{1,18})*", values):
        return name, [int(value) for value in values.split(",")]
    raise argparse.ArgumentTypeError(f"{text!r} is not like n=0..4, with the lower end first")
