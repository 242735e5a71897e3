"""`triton.autotune`, which picks the config with the least simulated time, and `triton.heuristics`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from math import inf
from types import GenericAlias
from typing import Any, NamedTuple

from tiletick.frontends.triton.ascend_rules import KNOWN_OPTIONS, RefusedOption, RefusedType
from tiletick.frontends.triton.host.testing import do_bench
from tiletick.frontends.triton.jit import kernel_under, site_of
from tiletick.frontends.triton.session import current
from tiletick.frontends.triton.trials import IN_TUNER, Trials
from tiletick.sim.io.source import InputError
from tiletick.sim.protocols import Background

Named = dict[str, Any]
_FATAL = RefusedType, RefusedOption


class OutOfResources(Exception):
    """For scripts that catch it. A kernel that overflows a memory gets a `capacity` finding instead."""


class Config:
    def __init__(
        self,
        kwargs: Mapping[str, Any],
        num_warps: int = 4,
        num_stages: int = 3,
        num_ctas: int = 1,
        maxnreg: int | None = None,
        pre_hook: Callable[[Named], None] | None = None,
        **options: Any,
    ) -> None:
        self.kwargs, self.pre_hook = dict(kwargs), pre_hook
        self.num_warps, self.num_stages, self.num_ctas, self.maxnreg = num_warps, num_stages, num_ctas, maxnreg
        # Triton-Ascend's `Config` takes any keyword, such as those of other forks, and never launches with it.
        self._options = ("num_warps", "num_ctas", "num_stages", "maxnreg", *filter(KNOWN_OPTIONS.__contains__, options))
        vars(self).update(options)

    def all_kwargs(self) -> Named:
        options = {name: value for name in self._options if (value := getattr(self, name)) is not None}
        return {**self.kwargs, **options}

    def __repr__(self) -> str:
        settings = {**self.kwargs, **{name: getattr(self, name) for name in self._options}}
        return ", ".join(f"{name}: {value}" for name, value in settings.items())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Config) and (self.all_kwargs(), self.pre_hook) == (other.all_kwargs(), other.pre_hook)

    def __hash__(self) -> int:
        return hash(tuple(sorted(self.kwargs)))


class KernelInterface:
    """Whatever has `run` can be launched on a grid. Projects derive decorators of their own from it."""

    run: Callable[..., Any]
    __class_getitem__: Any = classmethod(GenericAlias)

    def __getitem__(self, grid: Any) -> Callable[..., Any]:
        def launch(*args: Any, **kwargs: Any) -> Any:
            token = IN_TUNER.set(True)
            try:
                return self.run(*args, grid=grid, warmup=False, **kwargs)
            finally:
                IN_TUNER.reset(token)

        return launch


class Wrapper(KernelInterface):
    """A kernel under a decorator that supplies some of its arguments."""

    def __init__(self, fn: Any) -> None:
        if (kernel := kernel_under(fn)) is None:
            raise TypeError("autotune and heuristics go above @triton.jit")
        self.fn, self.kernel = fn, kernel
        self.base_fn = self.kernel.fn
        self.arg_names = self.kernel.arg_names
        self.__name__ = self.base_fn.__name__

    def run(self, *args: Any, grid: Any, warmup: bool = False, **kwargs: Any) -> Any:
        return self.fn.run(*args, grid=grid, warmup=warmup, **self.supply(grid, args, kwargs, warmup))

    def warmup(self, *args: Any, grid: Any = (1,), **kwargs: Any) -> Any:
        return self.run(*args, grid=grid, warmup=True, **kwargs)

    def supply(self, grid: Any, args: Sequence[Any], kwargs: Named, warmup: bool = False) -> Named:
        """The keyword arguments for the kernel below."""
        raise NotImplementedError

    def supplied(self) -> set[str]:
        raise NotImplementedError

    def _named(self, args: Sequence[Any], kwargs: Named) -> Named:
        parameters = self.kernel.signature.parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        return {**defaults, **dict(zip(self.arg_names, args)), **kwargs}


class Heuristics(Wrapper):
    def __init__(self, fn: Any, arg_names: Any, values: Mapping[str, Callable[[Named], Any]]) -> None:
        super().__init__(fn)
        self.values = values

    def supplied(self) -> set[str]:
        return set(self.values)

    def supply(self, grid: Any, args: Sequence[Any], kwargs: Named, warmup: bool = False) -> Named:
        for name, choose in self.values.items():
            kwargs = {**kwargs, name: choose(self._named(args, kwargs))}
        return kwargs


class _Started(NamedTuple):
    config: Config
    trials: Trials
    refusal: InputError | None


class _Benched(NamedTuple):
    config: Config
    times: list[float]
    refusal: InputError | None


class Autotuner(Wrapper):
    """Projects derive tuners of their own from it, so its parameters, `nargs` and `_bench` are as in Triton."""

    def __init__(
        self,
        fn: Any,
        arg_names: Any,
        configs: Sequence[Config],
        key: Iterable[str],
        reset_to_zero: Sequence[str] | None = None,
        restore_value: Sequence[str] | None = None,
        pre_hook: Callable[..., None] | None = None,
        post_hook: Callable[..., None] | None = None,
        prune_configs_by: Mapping[str, Any] | None = None,
        *measuring: Any,
        **more_measuring: Any,
    ) -> None:
        """Trials run on copies, so there is nothing to restore; and one trial is exact, so `measuring` is unused."""
        super().__init__(fn)
        self._finds_tiles = not configs
        self.configs = list(configs or [Config({})])
        self.keys = list(key.values() if isinstance(key, Mapping) else key)
        self.reset_to_zero, self.restore_value = list(reset_to_zero or ()), list(restore_value or ())
        self.user_defined_pre_hook, self.user_defined_post_hook = bool(pre_hook), bool(post_hook)
        self.pre_hook, self.post_hook = pre_hook or self._reset, post_hook or (lambda named, exception: None)
        self._pruning = prune_configs_by or {}
        self._refusals: list[InputError] = []
        self.do_bench = more_measuring.get("do_bench") or do_bench
        self.nargs: Named = {}
        """The positional arguments of the launch that is being tuned."""
        self.cache: dict[tuple[Any, ...], Config] = {}
        self.configs_timings: dict[Config, list[float]] = {}
        """Of the last tuning: the median and two quantiles, in milliseconds."""
        self.best_config: Config | None = None

    def supplied(self) -> set[str]:
        return {name for config in self.configs for name in config.kwargs} or {"num_warps"}

    def supply(self, grid: Any, args: Sequence[Any], kwargs: Named, warmup: bool = False) -> Named:
        named = self._named(args, kwargs)
        arrays = (value for value in named.values() if hasattr(value, "dtype"))
        key = (*(named[name] for name in self.keys if name in named), *(str(array.dtype) for array in arrays))
        unset = self._unset(named) if self._finds_tiles else []
        if (len(self.configs) == 1 and not unset) or warmup:
            config = self.configs[0]
        elif (known := self.cache.get(key)) is not None:
            config = known
        else:
            config = self.cache[key] = self._tune(args, {**kwargs, "grid": grid}, unset)
            self.pre_hook({**named, **config.all_kwargs()}, reset_only=True)
        self.best_config = config
        self.kernel.tuned = frozenset(config.kwargs if len(self.configs) > 1 or unset else ())
        return self._configured(config, args, kwargs)

    def _unset(self, named: Named) -> list[str]:
        given, below = set(named), self.fn
        while isinstance(below, Wrapper):
            given, below = given | below.supplied(), below.fn
        return [each.name for each in self.kernel.params if each.is_constexpr and each.name not in given]

    def _configured(self, config: Config, args: Sequence[Any], kwargs: Named) -> Named:
        if clashes := sorted(kwargs.keys() & config.kwargs.keys()):
            raise ValueError(f"Conflicting meta-parameters: {', '.join(clashes)} are both passed and autotuned")
        kwargs = {**config.all_kwargs(), **kwargs}
        if config.pre_hook:
            config.pre_hook(self._named(args, kwargs))
        return kwargs

    def _tune(self, args: Sequence[Any], kwargs: Named, unset: Sequence[str]) -> Config:
        self.nargs, self._refusals = dict(zip(self.arg_names, args)), []
        timings = self.configs_timings = {}
        configs = self._tilings(args, kwargs, unset) if unset else self.prune_configs(kwargs)
        # A derived tuner's own `_bench` must be called. The search for tiles needs each time before it goes on.
        in_turn = unset or getattr(self._bench, "__func__", None) is not _OWN_BENCH
        for config, times, refusal in (self._in_turn if in_turn else self._side_by_side)(configs, args, kwargs):
            if refusal is None:
                timings[config] = times
            elif isinstance(refusal, _FATAL):
                # Triton-Ascend's tuner gives up here. Only when it compiles in parallel, right above the kernel, and
                # meets a type, does it go on with the configs that came before.
                if isinstance(refusal, RefusedOption) or self.fn is not self.kernel:
                    timings.clear()
                self._refusals = [refusal]
                break
            if unset and times > min(timings.values(), default=times):
                break  # smaller tiles would be slower still
        self.nargs = {}
        if not timings:
            current().refusals.append(self._refusals[0])
            raise self._refusals[0]
        # If none fits, the first runs all the same, and the checks say what overflows.
        best = min(timings, key=timings.__getitem__)
        if os.environ.get("TRITON_PRINT_AUTOTUNING") == "1":
            print(f"Triton autotuning for function {self.__name__} finished; best config selected: {best};")
        return best

    def _tilings(self, args: Sequence[Any], kwargs: Named, unset: Sequence[str]) -> Iterator[Config]:
        from tiletick.frontends.triton.host.autotiling import tilings

        sizes = tilings(self.kernel, unset, kwargs["grid"], self._named(args, kwargs))
        return (Config(each, num_stages=2) for each in sizes)

    def _in_turn(self, configs: Iterable[Config], args: Sequence[Any], kwargs: Named) -> Iterator[_Benched]:
        for config in configs:
            refused = len(self._refusals)
            times = self._bench(*args, config=config, **kwargs)
            yield _Benched(config, times, self._refusals[-1] if len(self._refusals) > refused else None)

    def _side_by_side(self, configs: Iterable[Config], args: Sequence[Any], kwargs: Named) -> list[_Benched]:
        """The script's own code runs here, once for each config and in order. Only the simulations overlap."""
        started = []
        with current().runner.background() as background:
            for config in configs:
                started.append(self._start(config, args, kwargs, background))
                if isinstance(started[-1].refusal, _FATAL):
                    break
            return [self._finish(each) for each in started]

    def _bench(self, *args: Any, config: Config, **kwargs: Any) -> list[float]:
        return self._finish(self._start(config, args, kwargs)).times

    def _start(
        self, config: Config, args: Sequence[Any], kwargs: Named, background: Background | None = None
    ) -> _Started:
        kwargs = self._configured(config, args, kwargs)
        named = self._named(args, kwargs)
        if self.user_defined_pre_hook:
            self.pre_hook(named)
        has_hooks = self.user_defined_pre_hook or self.user_defined_post_hook or config.pre_hook
        restored = None if has_hooks else [*self.reset_to_zero, *self.restore_value]
        trials, refusal = Trials(repr(config), restored, background), None
        try:
            trials.run(lambda: self.fn.run(*args, **kwargs))
        except InputError as error:
            refusal = error
        if self.user_defined_post_hook:
            self.post_hook(named, exception=None)
        return _Started(config, trials, refusal)

    def _finish(self, started: _Started) -> _Benched:
        config, trials, refusal = started
        try:
            time = trials.finish()
        except InputError as error:
            refusal = error
        if refusal is None:
            return _Benched(config, [time] * 3, None)
        self._refusals.append(refusal.at(site_of(self.kernel)))
        return _Benched(config, [inf] * 3, self._refusals[-1])

    def prune_configs(self, kwargs: Named) -> list[Config]:
        configs = self.configs
        if early := self._pruning.get("early_config_prune"):
            configs = list(early(configs, self.nargs, **kwargs))
        if model := self._pruning.get("perf_model"):
            keep = self._pruning.get("top_k", 1.0)
            keep = max(int(len(self.configs) * keep), 1) if isinstance(keep, float) and keep <= 1 else int(keep)
            configs = sorted(configs, key=lambda config: model(**{**self.nargs, **kwargs, **config.all_kwargs()}))
            configs = configs[:keep]
        if not configs:
            raise ValueError(f"pruning left {self.__name__} no config")
        return configs

    def _reset(self, named: Named, reset_only: bool = False) -> None:
        """As in Triton, only after tuning: a launch that finds its config in the cache resets nothing."""
        for name in self.reset_to_zero:
            if hasattr(named[name], "zero_"):
                named[name].detach().zero_()
            elif hasattr(named[name], "fill"):
                named[name].fill(0)


_OWN_BENCH = Autotuner._bench


def autotune(
    configs: Sequence[Config], key: Iterable[str], prune_configs_by: Any = None, *more: Any, **options: Any
) -> Callable[[Any], Autotuner]:
    options.update(zip(("reset_to_zero", "restore_value", "pre_hook", "post_hook"), more))
    return lambda fn: Autotuner(fn, None, configs, key, prune_configs_by=prune_configs_by, **options)


def heuristics(values: Mapping[str, Callable[[Named], Any]]) -> Callable[[Any], Heuristics]:
    return lambda fn: Heuristics(fn, None, values)


def libentry() -> Callable[[Any], Any]:
    """Triton-Ascend's cache of launches, which saves only the host's time."""
    return lambda fn: fn
