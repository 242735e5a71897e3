"""`triton.testing`. Times are simulated, and runs repeat exactly, so a benchmark calls its function once."""

import csv
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib import import_module
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from tiletick.frontends.triton.session import current
from tiletick.frontends.triton.trials import IN_TUNER, Trials

_sweeping = ContextVar("sweeping", default=False)


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    grad_to_none: Iterable[Any] | None = None,
    quantiles: Sequence[float] | None = None,
    return_mode: str = "mean",
    **unused: Any,
) -> float | list[float]:
    """The milliseconds of the kernels that `fn` launches, or NaN if it launches none."""
    if return_mode not in ("min", "max", "mean", "median", "all"):
        raise AssertionError(f"return_mode {return_mode!r} is not min, max, mean, median or all")
    for tensor in grad_to_none or ():
        tensor.grad = None
    time = _trial_time(fn) if IN_TUNER.get() else _time(fn)
    if time is None:
        current().runner.leave_unchecked(
            "a benchmark that launches no Triton kernel has no simulated time, and gave NaN"
        )
        time = nan
    if quantiles is not None and len(quantiles) > 1:
        return [time] * len(quantiles)
    return [time] if return_mode == "all" and quantiles is None else time


def _time(fn: Callable[[], Any]) -> float | None:
    session = current()
    began, launches, consumed = session.clock_us, session.launches, session.consumed
    session.consumed = consumed and not _sweeping.get()
    try:
        fn()
    finally:
        session.consumed = consumed
    return (session.clock_us - began) / 1000 if session.launches > launches else None


def _trial_time(fn: Callable[[], Any]) -> float | None:
    trials = Trials()
    try:
        trials.run(fn)
    finally:
        time = trials.finish()
    return time if trials.launches else None


def do_bench_cudagraph(fn: Callable[[], Any], rep: float = 20, *more: Any, **options: Any) -> float | list[float]:
    return do_bench(fn, 0, rep, *more, **options)


def do_bench_npu(funcs: Any, *unused: Any, **options: Any) -> Any:
    """Triton-Ascend's, which takes one function or several."""
    return do_bench(funcs) if callable(funcs) else [do_bench(fn) for fn in funcs]


def assert_close(x: Any, y: Any, atol: Any = None, rtol: Any = None, err_msg: str = "") -> None:
    atol, rtol = (bound(x.dtype) if callable(bound) else bound for bound in (atol, rtol))
    x, y = (v.detach().double().numpy() if hasattr(v, "detach") else np.asarray(v, np.float64) for v in (x, y))
    np.testing.assert_allclose(x, y, rtol=rtol or 0, atol=1e-2 if atol is None else atol, err_msg=err_msg)


@dataclass
class Benchmark:
    x_names: Sequence[str]
    x_vals: Sequence[Any]
    line_arg: str
    line_vals: Sequence[Any]
    line_names: Sequence[str]
    plot_name: str
    args: Mapping[str, Any] = field(default_factory=dict)
    xlabel: str = ""
    ylabel: str = ""
    x_log: bool = False
    y_log: bool = False
    styles: Any = None
    color: Any = None


class Mark:
    """A function under `perf_report`. It gives tables, and draws no plots."""

    def __init__(self, fn: Callable[..., Any], benchmarks: Benchmark | Sequence[Benchmark]) -> None:
        self.fn, self.benchmarks = fn, benchmarks

    def run(
        self,
        show_plots: bool = False,
        print_data: bool = False,
        save_path: str = "",
        return_df: bool = False,
        diff_col: bool = False,
        save_precision: int = 6,
        **kwargs: Any,
    ) -> Any:
        benchmarks = [self.benchmarks] if isinstance(self.benchmarks, Benchmark) else self.benchmarks
        tables = []
        for benchmark in benchmarks:
            header, rows = [*benchmark.x_names, *benchmark.line_names], self._measure(benchmark, kwargs)
            cells = [[f"{v:.{save_precision}f}" if isinstance(v, float) else str(v) for v in row] for row in rows]
            if print_data:
                widths = [max(map(len, column)) for column in zip(header, *cells)]
                lines = ("  ".join(map(str.rjust, row, widths)) for row in (header, *cells))
                print(f"{benchmark.plot_name} (simulated):", *lines, sep="\n")
            if save_path:
                Path(save_path).mkdir(parents=True, exist_ok=True)
                with open(Path(save_path, f"{benchmark.plot_name}.csv"), "w", newline="") as file:
                    csv.writer(file).writerows([header, *cells])
            if return_df:
                tables.append(import_module("pandas").DataFrame(rows, columns=header))
        return (tables[0] if isinstance(self.benchmarks, Benchmark) else tables) if return_df else None

    def _measure(self, benchmark: Benchmark, kwargs: Mapping[str, Any]) -> list[list[Any]]:
        rows = []
        token = _sweeping.set(True)
        try:
            for x in benchmark.x_vals:
                row = list(x) if isinstance(x, list | tuple) else [x] * len(benchmark.x_names)
                point = {**dict(zip(benchmark.x_names, row, strict=True)), **benchmark.args, **kwargs}
                for line in benchmark.line_vals:
                    result = self.fn(**point, **{benchmark.line_arg: line})
                    row.append(result[0] if isinstance(result, list | tuple) else result)
                rows.append(row)
        finally:
            _sweeping.reset(token)
        return rows


def perf_report(benchmarks: Benchmark | Sequence[Benchmark]) -> Callable[[Callable[..., Any]], Mark]:
    return lambda fn: Mark(fn, benchmarks)
