"""A kernel's parameters, and which of them each argument of a launch file is for. Every frontend binds through this."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

from tiletick.sim.dtypes import DType
from tiletick.sim.io.launch_file import BufferSpec, LaunchFile
from tiletick.sim.io.source import InputError, Site

GRID = ("grid_x", "grid_y", "grid_z")
"""The implicit parameters through which a runtime tells a kernel its grid."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Parameter:
    position: int
    name: str
    spellings: tuple[str, ...]
    """The keys that mean it. Where two parameters share one, the one that lists it earlier wins."""
    is_buffer: bool = False
    """False too if the language does not say."""
    implicit: str | None = None
    """What the runtime passes here, if the user does not."""
    is_constant: bool = False
    """Whether its value is compiled into the kernel."""
    default: object = ...

    def __str__(self) -> str:
        return self.name


class Given(NamedTuple):
    """An argument, under the key that the user wrote."""

    key: str
    value: BufferSpec | int | float
    site: Site | None = None


def given_in(launch: LaunchFile | None) -> list[Given]:
    return [Given(key, value, launch.site(key)) for key, value in launch.arguments.items()] if launch else []


def names_in(launch: LaunchFile | None) -> dict[str, str]:
    """The launch file's `names`: a name for each position."""
    names = launch.extra.get("names", {}) if launch else {}
    if launch and not isinstance(names, list | Mapping):
        raise InputError('"names" must be an object from position to name', launch.site("names"))
    pairs = enumerate(names) if isinstance(names, list) else names.items()
    return {str(position): str(name) for position, name in pairs}


def gives_first(launch: LaunchFile, count: int) -> bool:
    """Whether its keys are exactly the positions below `count`. They may then count only what the user must give."""
    return set(launch.arguments) == set(map(str, range(count)))


P = TypeVar("P", bound=Parameter, covariant=True)


class Signature(Generic[P]):
    signless = False
    """Whether an integer type says nothing of its sign, as in MLIR."""

    def __init__(self, kernel: str, parameters: Sequence[P]) -> None:
        self.kernel, self.parameters = kernel, parameters
        self._by_key: dict[str, P] = {}
        for keys in zip_longest(*(parameter.spellings for parameter in parameters)):
            for key, parameter in zip(keys, parameters):
                self._by_key.setdefault(key, parameter)

    def find(self, key: str) -> P | None:
        return self._by_key.get(key)

    def unknown(self, key: str) -> str:
        """The message for a key that means no parameter."""
        listed = ", ".join(parameter.name for parameter in self.parameters if not parameter.implicit)
        return f"{self.kernel} has no argument {key!r}; it has {listed or 'none'}"

    def match(self, arguments: Iterable[Given], *, unique: bool = False) -> dict[int, Given]:
        """By position. Of two for one parameter the later wins, unless they must be `unique`."""
        matched: dict[int, Given] = {}
        for given in arguments:
            parameter = self.find(given.key)
            if parameter is None:
                raise InputError(self.unknown(given.key), given.site)
            if unique and (earlier := matched.get(parameter.position)):
                raise InputError(f"{earlier.key!r} and {given.key!r} are both {parameter}", given.site)
            matched[parameter.position] = given
        return matched

    def lacking(self, missing: Iterable[Parameter]) -> str:
        """The message for parameters that a launch file leaves out."""
        return f"{self.kernel} also needs {', '.join(map(str, missing))}"

    def refuse(self, parameter: Parameter, given: Given, cause: str) -> NoReturn:
        raise InputError(f"{parameter} of {self.kernel} {cause}", given.site)

    def number(self, parameter: Parameter, given: Given, dtype: DType) -> int | float:
        """The argument, if it is a number that `dtype` can hold."""
        number = given.value
        if isinstance(number, BufferSpec):
            self.refuse(parameter, given, "is a scalar, but is given a buffer")
        if dtype.kind == "float":
            if isinstance(number, int) and number.bit_length() > 1000:
                self.refuse(parameter, given, "cannot hold so large a number")
        elif isinstance(number, float) and not number.is_integer():
            self.refuse(parameter, given, f"is an integer, but is given {number}")
        elif not self._holds(dtype, int(number)):
            self.refuse(parameter, given, f"cannot hold {number}")
        return number

    def _holds(self, dtype: DType, number: int) -> bool:
        half = 1 << dtype.bits - 1
        if self.signless:
            return dtype.bits == 1 or -half <= number < 2 * half
        return 0 <= number < 2 * half if dtype.kind == "uint" else -half <= number < half

    def buffer(self, parameter: Parameter, given: Given, dtype: DType | None) -> BufferSpec:
        """The argument, if it is a buffer of `dtype`. None takes any."""
        spec = given.value
        if not isinstance(spec, BufferSpec):
            self.refuse(parameter, given, f"is a buffer, but is given the number {spec}")
        if dtype is None or dtype is spec.dtype:
            return spec
        # A boolean is stored as a byte.
        same_width = "float" not in (dtype.kind, spec.dtype.kind) and dtype.bits == max(spec.dtype.bits, 8)
        if not (self.signless and same_width):
            self.refuse(parameter, given, f"holds {dtype.numpy_name}, but is given {spec.dtype.numpy_name}")
        return spec


class BoundSignature(NamedTuple):
    """A kernel's parameters, with all that its launch gives them."""

    parameters: Sequence[Parameter]
    given: Mapping[int, Given]
    """By position."""
    constants: Mapping[str, Any] | None = None
    """The launch's `constexpr`, or None if the language has none."""
    options: Mapping[str, Any] | None = None
    """The launch's `options`, or None if the kernel takes none."""
    grid: Sequence[int] | None = None
    """If the frontend chooses one where the launch file does not."""
