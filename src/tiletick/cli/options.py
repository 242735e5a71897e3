"""Options that several commands share, so that they mean the same in all."""

import argparse
import re
from collections.abc import Collection
from functools import partial
from typing import Any

from tiletick.plugins import Offer, Plugins
from tiletick.plugins.registry import ContractError
from tiletick.sim.io.limits import LIMITS, Limit
from tiletick.sim.protocols import Option
from tiletick.sim.protocols.options import count


def add_input_options(
    parser: argparse.ArgumentParser, *, plugin_options: bool = True, without: Collection[str] = ()
) -> None:
    """A command leaves out the plugins' options that could mean nothing to it."""
    plugins = Plugins()
    group = parser.add_argument_group("what to simulate")
    add = group.add_argument
    add("--target", metavar="NAME|FILE", help=f"by default the one that the input names, else {plugins.default_target}")
    add("--set", metavar="FIGURE=VALUE", type=figure, action="append", default=[], help="override a target's figure")
    add("--launch", metavar="FILE", help="the grid and the arguments, as JSON")
    add("--frontend", metavar="NAME", help="by default chosen from the input")
    add("--entry", metavar="NAME", help="which kernel of the file")
    add("--dump", metavar="N|PASS", help="which dump of a compiler log; by default the last")
    add_json_option(parser)
    add_limit_options(parser)
    offers = [offer for keyword, offer in plugins.options.items() if plugin_options and keyword not in without]
    parser.set_defaults(plugin_options=offers, plugin_group=group)


def add_plugin_options(parser: argparse.ArgumentParser) -> None:
    """Adds those that `add_input_options` chose. This comes last, so that a plugin's flag never displaces another."""
    groups = {"": parser.get_default("plugin_group")}
    for plugin, option in parser.get_default("plugin_options") or ():
        if option.group not in groups:
            groups[option.group] = parser.add_argument_group(option.group)
        with plugin.excused(f"the option {option.spelling}"):
            try:
                add_plugin_option(groups[option.group], Offer(plugin, option))
            except argparse.ArgumentError:
                raise ContractError(f"`{parser.prog}` has that flag already") from None


def add_plugin_option(group: argparse._ActionsContainer, offer: Offer[Option]) -> None:
    option = offer.item
    form: dict[str, Any] = {"action": "store_true"}
    if option.metavar:
        form = {"action": "append" if option.gather else "store", "metavar": option.metavar, "type": option.parse}
    help = option.help.replace("%", "%%")
    group.add_argument(option.spelling, dest=_destination(option), default=None, help=help, **form)


def _destination(option: Option) -> str:
    """Apart from the command's own arguments, whatever those are called."""
    return f"option {option.keyword}"


def plugin_values(arguments: argparse.Namespace) -> dict[Option, Any]:
    """The plugins' options that were given."""
    values = {}
    for plugin, option in vars(arguments).get("plugin_options", ()):
        if (value := vars(arguments).get(_destination(option))) is not None:
            with plugin.blamed(f"the option {option.spelling}"):
                values[option] = option.gather(value) if option.gather else value
    return values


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


def add_finding_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("findings").add_argument
    add("--ignore", metavar="KIND[,KIND]", action="append", default=[], help="suppress findings of these kinds")
    add("--baseline", metavar="FILE", help="suppress the findings that this file lists")
    add("--no-notes", action="store_true", help="look for errors and warnings only, which is quicker")
    add("--measure-sync", action="store_true", help="measure what each redundant sync costs, however long the run")


def add_dump_option(parser: argparse.ArgumentParser) -> None:
    help = "print the program to standard error after each pass, or only after this one"
    parser.add_argument("--dump-ir", metavar="PASS", nargs="?", type=lambda name: name or True, help=help)


def add_vary_option(parser: argparse.ArgumentParser) -> None:
    help = "try each value of a scalar argument, both ends included; or list them, as in n=0,1,64"
    parser.add_argument("--vary", metavar="ARG=LO..HI", type=_varied, action="append", default=[], help=help)


def options_of(arguments: argparse.Namespace) -> dict[str, Any]:
    """The API's keyword arguments for the options above."""
    options = {
        "target": arguments.target,
        "figures": dict(arguments.set),
        "launch": arguments.launch,
        "frontend": arguments.frontend,
        "entry": arguments.entry,
        "dump": arguments.dump,
        "script_arguments": arguments.script_arguments,
    }
    options |= {limit.keyword: value for limit in LIMITS if (value := getattr(arguments, limit.keyword))}
    options |= {option.keyword: value for option, value in plugin_values(arguments).items()}
    if "dump_ir" in arguments:
        options["dump_ir"] = arguments.dump_ir
    if "ignore" in arguments:
        options["ignore"] = [kind.strip() for kinds in arguments.ignore for kind in kinds.split(",")]
        options["baseline"] = arguments.baseline
        options["notes"] = not arguments.no_notes
        options["measure_sync"] = arguments.measure_sync
    return options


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


def _varied(text: str) -> tuple[str, range | list[int]]:
    name, _, values = text.replace(" ", "").partition("=")
    if name and (span := re.fullmatch(r"(-?\d{1,18})\.\.(-?\d{1,18})", values)) and int(span[1]) <= int(span[2]):
        return name, range(int(span[1]), int(span[2]) + 1)
    if name and re.fullmatch(r"-?\d{1,18}(,-?\d{1,18})*", values):
        return name, [int(value) for value in values.split(",")]
    raise argparse.ArgumentTypeError(f"{text!r} is not like n=0..4, with the lower end first")
