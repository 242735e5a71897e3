"""What a kernel that cannot be compiled raises."""

from collections.abc import Callable
from functools import cache
from typing import NoReturn

from tiletick.sim.source import InputError, Site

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


def refusal(name: str, why: str = "") -> Callable[..., NoReturn]:
    """Stands in for a function, so that importing it succeeds and calling it is refused by name."""

    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise unsupported(f"`{name}`", why)

    return refuse
