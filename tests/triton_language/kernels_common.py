"""The form of the shared table of kernels. The other kernels_*.py files fill it, under whichever `triton` is loaded."""

from typing import Any, NamedTuple

import numpy as np


class Case(NamedTuple):
    """The kernel's first parameter is its output, which starts as `initial`, or as zeros."""

    kernel: Any
    arguments: tuple
    expected: np.ndarray
    grid: tuple = (1,)
    tolerance: float = 1e-5
    initial: np.ndarray | None = None
    upstream: bool = True
    """False where upstream's interpreter lacks the feature, or is known to be wrong."""

    def fresh_arguments(self):
        out = np.zeros(self.expected.shape, self.expected.dtype) if self.initial is None else self.initial
        return [np.array(each, order="C") if isinstance(each, np.ndarray) else each for each in (out, *self.arguments)]


def recorder(cases):
    def case(*arguments, expected, name="", **options):
        def record(kernel):
            cases[name or kernel.fn.__name__] = Case(kernel, arguments, np.asarray(expected), **options)
            return kernel

        return record

    return case


def floats(*shape, seed=0, dtype="f4"):
    return np.random.default_rng(seed).uniform(-2, 2, shape).astype(dtype)


def integers(*shape, seed=0, low=-100, high=100, dtype="i4"):
    return np.random.default_rng(seed).integers(low, high, shape).astype(dtype)
