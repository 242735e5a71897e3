"""Loop ranges, hints, prints and assertions."""

from collections.abc import Iterator
from typing import Any

from tiletick.frontends.triton.language.arithmetic import truth
from tiletick.frontends.triton.language.context import builder
from tiletick.frontends.triton.language.errors import CompileTimeAssertionFailure
from tiletick.frontends.triton.language.values import static, static_ints, tensor, to_tensor
from tiletick.sim.tile import program_ops

__all__ = [
    *(
        "assume",
        "condition",
        "debug_barrier",
        "device_assert",
        "device_print",
        "expect_zero",
        "max_constancy",
        "max_contiguous",
    ),
    *("multiple_of", "range_", "static_assert", "static_print", "static_range"),
]


class range_:
    """A loop that stays a loop. `hints` become the attributes of its `for`."""

    def __init__(
        self,
        arg1: Any,
        arg2: Any = None,
        step: Any = None,
        num_stages: Any = None,
        loop_unroll_factor: Any = None,
        disallow_acc_multi_buffer: bool = False,
        flatten: bool = False,
        warp_specialize: bool = False,
        disable_licm: bool = False,
    ) -> None:
        self.start: Any = 0 if arg2 is None else arg1
        self.end: Any = arg1 if arg2 is None else arg2
        self.step = 1 if step is None else step
        hints = {"num_stages": num_stages, "unroll": loop_unroll_factor}
        self.hints = {name: static(hint, name) for name, hint in hints.items() if hint is not None}

    def __iter__(self) -> Iterator[int]:
        """For a comprehension, or a call such as `zip`."""
        return iter(static_range(self.start, self.end, self.step))


def static_range(arg1: Any, arg2: Any = None, step: Any = None) -> range:
    """A loop over anything but a `range_` is unrolled."""
    bounds = range_(arg1, arg2, step)
    return range(*static_ints((bounds.start, bounds.end, bounds.step), "each bound of a static_range"))


class Scope:
    """What a `with` statement enters. With attributes, its body becomes a `scope` op."""

    def __init__(self, **attributes: Any) -> None:
        self.attributes = attributes


def condition(arg1: Any, disable_licm: bool = False) -> Any:
    return arg1


def multiple_of(input: Any, values: Any) -> Any:
    """Lowerings work out alignment and contiguity from the addresses, so promises about them change nothing."""
    return input


max_contiguous = max_constancy = multiple_of


def expect_zero(x: Any, mask: Any) -> Any:
    """A promise, like `multiple_of`."""
    return x


def assume(cond: Any) -> None:
    """A promise, like `multiple_of`."""


def debug_barrier() -> None:
    builder().emit(program_ops.Barrier)


def static_print(*values: Any, sep: str = " ", end: str = "\n", file: Any = None, flush: bool = False) -> None:
    print(*values, sep=sep, end=end, file=file, flush=flush)


def static_assert(cond: Any, msg: str = "") -> None:
    if not static(cond, "the condition of `static_assert`"):
        raise CompileTimeAssertionFailure("static assertion failed" + (f": {msg}" if msg else ""))


def device_print(prefix: str, *args: Any, hex: bool = False) -> None:
    if not isinstance(prefix, str):
        raise TypeError("the first argument of a print must be a string")
    builder().emit(program_ops.Print, [to_tensor(x).addresses() for x in args], prefix=prefix, hex=bool(hex))


def device_assert(cond: Any, msg: str = "", mask: Any = None) -> None:
    holds = truth(cond if isinstance(cond, tensor) else bool(cond))
    if mask is not None:
        holds |= truth(mask) ^ 1
    if not holds.constant:
        builder().emit(program_ops.Assert, [holds], message=str(msg))
