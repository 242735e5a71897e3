"""What a scalar op computes, as Python text. The executor puts it in generated code, and `function` makes it callable.

The text is ours alone: operators, integers and names. Whatever comes from a program goes in `objects`.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple


class Expression(NamedTuple):
    text: str
    """A format string, in which `{0}` is the first operand and `{name}` is one of the objects. `t` is a temporary."""
    objects: Mapping[str, Any] = {}

    @classmethod
    def calling(cls, function: Callable[..., Any], arity: int) -> "Expression":
        return cls(f"{{function}}({placeholders(0, arity)})", {"function": function})

    def function(self, arity: int) -> Callable[..., Any]:
        made: Callable[..., Any] = _function_maker(self.text, arity, *self.objects)(*self.objects.values())
        return made


def placeholders(start: int, stop: int) -> str:
    """Those operands, as a list of arguments."""
    return ", ".join(f"{{{position}}}" for position in range(start, stop))


@lru_cache(maxsize=1024)
def _function_maker(text: str, arity: int, *names: str) -> Any:
    operands = [f"x{position}" for position in range(arity)]
    body = text.format(*operands, **{name: name for name in names})
    return eval(f"lambda {', '.join(names)}: lambda {', '.join(operands)}: {body}", {})
