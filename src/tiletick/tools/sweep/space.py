"""The points of a sweep, and the run that each stands for."""

import re
from argparse import ArgumentTypeError
from collections.abc import Iterator, Mapping, Sequence
from enum import Enum, auto
from itertools import product
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

from tiletick.driver.job import Job, Options
from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.source import InputError
from tiletick.sim.machine.figures import Figures
from tiletick.tools.sweep.axes import MAX_POINTS, Axis, factor_of, spelled
from tiletick.tools.sweep.expressions import Expression
from tiletick.tools.sweep.knobs import knobs_of

Case = dict[str, Any]
"""One run, as plain JSON: `input`, `options` for a Job, `scalars`, `exact`, `values` and `stamps`."""
Choices = Mapping[str, Any]
"""A value for some of the axes. The others stay as the input has them."""

# Targets ignore the options that they do not know, so any other must be spelled option.NAME, or a slip would pass.
_LAUNCH_OPTIONS = ("multibuffer", "num_stages", "num_warps", "unit_flag", "autosync", "inter_no_alias")
_NO_SIZES = "it needs a Triton kernel and --launch. In a script, `tiletick advise` scales the block sizes"
_BLOCK_SIZE = re.compile(r"(?i:block|tile|chunk)|^B[A-Z]?$")


class Kind(Enum):
    TARGET = auto()
    GRID = auto()
    CONSTANT = auto()
    ARGUMENT = auto()
    SCRIPT_ARGUMENT = auto()
    LAUNCH_OPTION = auto()
    COMPILER_FLAG = auto()
    INPUT_OPTION = auto()
    FIGURE = auto()


class Plan(NamedTuple):
    """What the user asked to vary."""

    axes: Sequence[Axis] = ()
    derived: Mapping[str, Expression] = {}
    """Names that follow the others, the grid among them."""
    scaled: Sequence[str] | None = None
    """Block sizes to double. If it is empty, they are found by their names."""
    exact: bool = False
    values: bool | None = None
    compare: bool = True


class Space:
    def __init__(self, path: str, options: Options, plan: Plan) -> None:
        if path == "-":
            raise InputError("a sweep reads its input many times, so it needs a file")
        self.path, self.options, self.plan = path, options, plan
        self._job = Job(path, options)
        workload = self._job.workloads()[0]
        self.knobs = knobs_of(self._job.request, workload)
        self._target = str(options.get("target") or workload.target or self._job.plugins.default_target)
        self._figures: dict[str, Figures] = {}
        targets = [str(value) for axis in plan.axes if axis.name == "target" for value in axis.values]
        self._figure_keys = {key for name in targets or [self._target] for key in self.figures(name).table}
        self.scaled = self._block_sizes()
        self.derived = dict(sorted(plan.derived.items(), key=lambda item: item[0] == "grid"))
        names = [*(axis.name for axis in plan.axes), *self.scaled, *self.derived]
        self.kinds = {name: self._kind(name) for name in names}
        self._refuse_faults(names)
        if self.scaled:
            self.kinds.setdefault("grid", Kind.GRID)
        figures = [self._figure_key(name) for name, kind in self.kinds.items() if kind is Kind.FIGURE]
        varied = [name.removeprefix("option.") for name, kind in self.kinds.items() if kind is Kind.LAUNCH_OPTION]
        self.options = {**options, **workload.sweep_options(figures, varied)}
        self._known_stamps: dict[tuple[str, str], object] = {}

    @property
    def has_launch(self) -> bool:
        return bool(self.options.get("launch")) or "grid" in self.kinds

    def figures(self, target: str) -> Figures:
        if target not in self._figures:
            self._figures[target] = self._job.plugins.target(target, self.options.get("figures")).figures
        return self._figures[target]

    def problems(self) -> Iterator[tuple[Choices, list[Choices]]]:
        """Each base point, with the points that are compared with it."""
        unset = {axis.name: axis.values[0] for axis in self.plan.axes if self._is_needed(axis.name)}
        for problem in _combinations([axis for axis in self.plan.axes if axis.separate]):
            points = _combinations([axis for axis in self.plan.axes if not axis.separate])
            yield unset | problem, [problem | point for point in points]

    def completed(self, choices: Choices, *, base: bool = False) -> dict[str, Any]:
        """With the derived names. The base point keeps what the input gives, unless it is another problem."""
        whole = dict(choices)
        for name, expression in self.derived.items():
            if base and not choices and self._is_given(name):
                continue
            figures = self.figures(str(whole.get("target", self._target)))
            names = {key: _whole(figure.value) for key, figure in figures.table.items()}
            names |= {**self.knobs.shapes, **self.knobs.arguments, **self.knobs.constants, **whole}
            values = expression.values(names | {k: _whole(v) for k, v in self._overrides(whole, figures).items()})
            whole[name] = values if name == "grid" else values[0]
        return whole

    def shown(self, choices: Choices) -> dict[str, Any]:
        """A value for every column of the table."""
        return {name: choices.get(name, self.given(name)) for name in self.kinds} | (
            {"grid": spelled(self.grid(choices))} if "grid" in self.kinds else {}
        )

    def given(self, name: str) -> Any:
        """What the input itself has, or "default"."""
        value = {
            Kind.TARGET: self._target,
            Kind.FIGURE: "x1",
            Kind.CONSTANT: self.knobs.constants.get(name, ...),
            Kind.ARGUMENT: self.knobs.arguments.get(name, ...),
            Kind.LAUNCH_OPTION: (self.knobs.launch.get("options") or {}).get(name.removeprefix("option."), ...),
            Kind.INPUT_OPTION: self.options.get(name) or ...,
        }.get(self.kinds[name], ...)
        numbers = all(factor_of(v) is None for axis in self.plan.axes if axis.name == name for v in axis.values)
        if self.kinds[name] is Kind.FIGURE and numbers and self._figure_key(name) in self.figures(self._target):
            return self.figures(self._target)[self._figure_key(name)]
        return "default" if value is ... else value

    def grid(self, choices: Choices) -> list[int]:
        grid = choices.get("grid", self.knobs.launch.get("grid", 1))
        sizes = [int(size) for size in (grid if isinstance(grid, list) else str(grid).split("x"))]
        while len(sizes) > 1 and sizes[-1] == 1:
            sizes.pop()
        return sizes

    def case(self, choices: Choices) -> Case:
        """Equal runs give equal cases, however they were chosen."""
        target = str(choices.get("target", self._target))
        figures = self.figures(target)
        options: dict[str, Any] = {**self.options, "target": target if Path(target).is_file() else figures.name}
        launch: dict[str, Any] = {**self.knobs.launch, "grid": self.grid(choices)}
        changed = {key: value for key, value in self._overrides(choices, figures).items() if value != figures[key]}
        options["figures"] = {**self.options.get("figures", {}), **changed}
        scalars = {}
        for name, value in choices.items():
            match self.kinds[name]:
                case Kind.CONSTANT:
                    launch["constexpr"] = {**launch["constexpr"], name: value}
                case Kind.LAUNCH_OPTION:
                    launch["options"] = {**(launch.get("options") or {}), name.removeprefix("option."): value}
                case Kind.ARGUMENT if value != self.knobs.arguments[name]:
                    scalars[name] = value
                case Kind.SCRIPT_ARGUMENT:
                    words = options["script_arguments"]
                    options["script_arguments"] = [word.replace(f"{{{name}}}", spelled(value)) for word in words]
                case Kind.COMPILER_FLAG:
                    flag = f"--{name.removeprefix('flag.').lstrip('-')}="
                    others = [each for each in options.get("compiler_flags", ()) if not each.startswith(flag)]
                    options["compiler_flags"] = [*others, flag + spelled(value)]
                case Kind.INPUT_OPTION if "." in name:
                    keyword, _, setting = name.partition(".")
                    options[keyword] = {**options.get(keyword, {}), setting: spelled(value)}
                case Kind.INPUT_OPTION:
                    options[name] = self._input_option(name, value)
        options["launch"] = launch if self.has_launch else None
        plan = self.plan
        case = {"input": self.path, "options": options, "scalars": scalars, "exact": plan.exact, "values": plan.values}
        return case | {"stamps": self._stamps(options)}

    def _stamps(self, options: Options) -> dict[str, object]:
        """Part of a case, so that a finished point is not reused once a tool that it went through has changed."""
        stamps = {}
        for keyword, (plugin, option) in self._job.plugins.options.items():
            if option.stamp:
                value = options.get(keyword)
                if (key := (keyword, repr(value))) not in self._known_stamps:
                    with plugin.blamed(f"the option {keyword}"):
                        self._known_stamps[key] = option.stamp(value)
                stamps[keyword] = self._known_stamps[key]
        return stamps

    def _input_option(self, name: str, value: Any) -> Any:
        """As the command line would have read it."""
        offer = self._job.plugins.options.get(name)
        if offer is None or not offer.item.metavar:
            return value
        try:
            parsed = offer.item.parse(spelled(value))
        except (ValueError, ArgumentTypeError):
            raise InputError(f"`{name}` cannot be {spelled(value)}") from None
        return offer.item.gather([parsed]) if offer.item.gather else parsed

    def _overrides(self, choices: Choices, figures: Figures) -> dict[str, float]:
        overrides = {}
        for name, value in choices.items():
            if self.kinds[name] is Kind.FIGURE:
                own, factor = figures[key := self._figure_key(name)], factor_of(value)
                # Sizes and counts stay whole. Small figures are rates, which need not be.
                is_count = isinstance(own, int) and own >= 16
                overrides[key] = value if factor is None else round(own * factor) if is_count else _whole(own * factor)
        return overrides

    def _figure_key(self, name: str) -> str:
        spellings = name.lower(), f"capacity.{name}".lower()
        return min((key for key in self._figure_keys if key.lower() in spellings), default="")

    def _is_given(self, name: str) -> bool:
        return "grid" in self.knobs.launch if name == "grid" else self.given(name) != "default"

    def _is_needed(self, name: str) -> bool:
        """Whether even the base point must choose a value."""
        needed = self.kinds[name] in (Kind.CONSTANT, Kind.ARGUMENT, Kind.SCRIPT_ARGUMENT) and not self._is_given(name)
        return needed or (self.kinds[name] is Kind.FIGURE and self._figure_key(name) not in self.figures(self._target))

    def _kind(self, name: str) -> Kind:
        knobs = self.knobs
        for kind, fits in (
            (Kind.SCRIPT_ARGUMENT, any(f"{{{name}}}" in word for word in self.options.get("script_arguments", ()))),
            (Kind.TARGET, name == "target"),
            (Kind.GRID, name == "grid" and knobs.takes_grid),
            (Kind.CONSTANT, name in knobs.constants),
            (Kind.ARGUMENT, name in knobs.arguments),
            (Kind.LAUNCH_OPTION, knobs.takes_options and (name in _LAUNCH_OPTIONS or name.startswith("option."))),
            (Kind.COMPILER_FLAG, name.startswith(("flag.", "--"))),
            (Kind.FIGURE, self._figure_key(name)),
            (Kind.INPUT_OPTION, name in ("entry", "dump") or name.partition(".")[0] in self._job.plugins.options),
        ):
            if fits:
                return kind
        own = [*knobs.constants, *knobs.arguments, *(["grid"] * knobs.takes_grid), "target"]
        near = nearest(name, [*own, *_LAUNCH_OPTIONS * knobs.takes_options, *self._figure_keys])
        hint = f"It has {', '.join(own)}, {'option.NAME, ' * knobs.takes_options}and what `tiletick targets NAME` lists"
        if self.path.endswith(".py") and not knobs.takes_grid:
            hint += f". Run one kernel with --launch, or give the script the value: -- --size {{{name}}}"
        raise InputError(f"{self.path} has no `{name}` to vary{near}. {hint}")

    def _block_sizes(self) -> list[str]:
        if self.plan.scaled is None:
            return []
        sizes = [name for name, value in self.knobs.constants.items() if type(value) is int and value > 0]
        taken = {*self.plan.derived, *(axis.name for axis in self.plan.axes)}
        names = list(self.plan.scaled) or [name for name in sizes if _BLOCK_SIZE.search(name) and name not in taken]
        if not names or not set(names) <= set(sizes):
            have = f"name one of {', '.join(sizes)} after it" if sizes else _NO_SIZES
            raise InputError(f"--scale-block doubles a constexpr that the launch file gives a size: {have}")
        return names

    def _refuse_faults(self, names: Sequence[str]) -> None:
        if not names:
            raise InputError("nothing is varied; give --vary NAME=VALUES, or --scale-block")
        if len(set(names)) < len(names):
            raise InputError(f"`{max(names, key=names.count)}` is given more than once")
        if prod(len(axis.values) for axis in self.plan.axes) > MAX_POINTS:
            raise InputError(f"the sweep has more than {MAX_POINTS:,} points; split it")
        if Kind.COMPILER_FLAG in self.kinds.values() and "compiler" not in names:
            self._job.accepted({**self.options, "compiler_flags": names})  # refused if no compiler would see them
        for name, values, _ in self.plan.axes:
            for value in values:
                if wanted := _unfit(self.kinds[name], value):
                    raise InputError(f"`{name}` takes {wanted}, not {spelled(value)}")
        known = {*self.knobs.shapes, *self.knobs.arguments, *self.knobs.constants, *names}
        for name, expression in self.derived.items():
            if unknown := expression.names - known - self._figure_keys:
                listed = ", ".join(sorted(each for each in known if not each[0].isdigit()))
                raise InputError(f"`{expression.text}` has the unknown name `{min(unknown)}`; there are: {listed}")
            if not 1 <= len(expression) <= (3 if name == "grid" else 1):
                raise InputError(f"`{expression.text}` has {len(expression)} values, which `{name}` cannot take")


def _unfit(kind: Kind, value: Any) -> str:
    """What the value should have been, if it is not."""
    is_number = isinstance(value, int | float)
    if kind is Kind.FIGURE and not (is_number and value >= 0) and factor_of(value) is None:
        return "numbers from 0, or factors such as x2"
    if kind is Kind.GRID and not re.fullmatch(r"[1-9]\d{0,17}(x[1-9]\d{0,17}){0,2}", str(value)):
        return "sizes such as 8 or 4x2"
    return "numbers" if kind is Kind.ARGUMENT and not is_number else ""


def _combinations(axes: Sequence[Axis]) -> list[dict[str, Any]]:
    return [dict(zip((axis.name for axis in axes), values)) for values in product(*(axis.values for axis in axes))]


def _whole(number: float) -> float:
    return int(number) if number == int(number) else number
