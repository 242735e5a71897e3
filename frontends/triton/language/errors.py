"""What a kernel that cannot be compiled raises."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, NoReturn

from tiletick.sim.io.source import InputError, Site

_CAUSES = (NotImplementedError, ValueError, TypeError, AssertionError, RuntimeError, IndexError, NameError)


class CompilationError(InputError):
    @property
    def error_message(self) -> str:
        return self.message


class CompileTimeAssertionFailure(CompilationError):
    pass


class UnsupportedLanguageConstruct(CompilationError):
    pass


def unsupported(what: str, why: str = "") -> UnsupportedLanguageConstruct:
    return UnsupportedLanguageConstruct(f"{what} is not supported" + (f": {why}" if why else ""))


@cache
def _also(cause: type[Exception]) -> type[CompilationError]:
    return type("CompilationError", (CompilationError, cause), {})


def placed(error: Exception, site: Site) -> CompilationError:
    """The error as a CompilationError with a place. A ValueError, say, can still be caught as one."""
    if isinstance(error, CompilationError):
        return type(error)(error.message, error.site or site)
    if isinstance(error, InputError):
        return _also(ValueError)(error.message, error.site or site)
    kind = next((_also(cause) for cause in _CAUSES if isinstance(error, cause)), CompilationError)
    return kind(f"{type(error).__name__}: {error}", site)


class _Refused(type):
    def __getattr__(cls, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return refusal(f"{cls.__name__}.{name}", cls.__doc__ or "")

    def __call__(cls, *args: object, **kwargs: object) -> NoReturn:
        raise unsupported(f"`{cls.__name__}`", cls.__doc__ or "")


def refusal(name: str, why: str = "") -> Any:
    """Stands in for a function, a class or a module: importing it succeeds, and any call is refused by name."""
    return _Refused(name, (), {"__doc__": why})


def refusing(module: str, why: str) -> Callable[[str], Any]:
    """A `__getattr__` for a module whose every name is refused."""
    return partial(getattr, refusal(module, why))


def require(holds: Any, message: str) -> None:
    if not holds:
        raise AssertionError(message)
