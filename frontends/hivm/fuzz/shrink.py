"""Makes a failing kernel smaller for as long as it still fails."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tiletick.frontends.hivm.fuzz.kernels import (
    FORMS,
    GLOBALS,
    SCALARS,
    Body,
    Branch,
    Buffer,
    DataOp,
    ForLoop,
    Scalar,
    Statement,
    mentioned,
    uses,
)

_SIMPLER = {
    "add": "abs",
    "spread": "abs",
    "accumulate": "abs",
    "abs": "fill",
    "load": "fill",
    "multiply_add": "multiply",
}


def shrink(body: Body, fails: Callable[[Body], bool], stop: Callable[[], bool] = lambda: False) -> Body:
    """Unless it is stopped, no single further simplification of the result fails."""
    tried = {body}
    while True:
        for variant in map(_without_unused, _variants(body)):
            if stop():
                return body
            if variant not in tried and well_formed(variant):
                tried.add(variant)
                if fails(variant):
                    body = variant
                    break
        else:
            return body


def _variants(body: Body) -> Iterator[Body]:
    """Removals first, since they save the most."""
    for change in (_removed, _unwrapped, _simplified):
        yield from _everywhere(body, change)


def _everywhere(body: Body, change: Callable[[Statement], Iterator[Body]]) -> Iterator[Body]:
    for place, statement in reversed(list(enumerate(body))):
        results = list(change(statement))
        if isinstance(statement, ForLoop):
            results += [(replace(statement, body=inner),) for inner in _everywhere(statement.body, change)]
        elif isinstance(statement, Branch):
            results += [(replace(statement, then=inner),) for inner in _everywhere(statement.then, change)]
            results += [(replace(statement, otherwise=inner),) for inner in _everywhere(statement.otherwise, change)]
        yield from (body[:place] + result + body[place + 1 :] for result in results)


def _removed(statement: Statement) -> Iterator[Body]:
    if not isinstance(statement, Buffer | Scalar):
        yield ()


def _unwrapped(statement: Statement) -> Iterator[Body]:
    if isinstance(statement, ForLoop):
        yield statement.body
    elif isinstance(statement, Branch):
        yield from (statement.then, statement.otherwise)


def _simplified(statement: Statement) -> Iterator[Body]:
    if isinstance(statement, Buffer) and len(statement.addresses) > 1:
        yield from ((replace(statement, addresses=statement.addresses[:slots]),) for slots in (1, 2))
    elif isinstance(statement, DataOp) and statement.form in _SIMPLER:
        simpler = _SIMPLER[statement.form]
        yield (DataOp(simpler, statement.operands[-len(FORMS[simpler].spaces) :]),)
    elif isinstance(statement, ForLoop):
        limit = statement.upper if isinstance(statement.upper, int) else 5
        yield from ((replace(statement, lower=0, step=1, upper=upper),) for upper in range(2, min(limit, 4) + 1))
        yield (replace(statement, lower=0, step=1),)
        if statement.upper not in SCALARS and isinstance(statement.upper, str):
            yield from ((replace(statement, lower=0, upper=upper),) for upper in SCALARS)
    elif isinstance(statement, Branch) and statement.value not in SCALARS:
        yield from ((replace(statement, value=value),) for value in SCALARS)


def _without_unused(body: Body) -> Body:
    used = mentioned(body)

    def pruned(block: Body) -> Iterator[Statement]:
        for statement in block:
            if isinstance(statement, ForLoop):
                yield replace(statement, body=tuple(pruned(statement.body)))
            elif isinstance(statement, Branch):
                then, otherwise = tuple(pruned(statement.then)), tuple(pruned(statement.otherwise))
                yield replace(statement, then=then, otherwise=otherwise)
            elif isinstance(statement, DataOp) or statement.name in used:
                yield statement

    smaller = tuple(pruned(body))
    return body if smaller == body else _without_unused(smaller)


def well_formed(body: Body, known: frozenset[str] | None = None, in_loop: bool = False) -> bool:
    """Whether everything is written before it is read, on every path, and only loops have multi-buffers."""
    written = set(known or [*SCALARS, *(buffer.name for buffer in GLOBALS)])
    for statement in body:
        if isinstance(statement, Buffer):
            sound = in_loop or len(statement.addresses) == 1
        elif isinstance(statement, Scalar):
            sound = written >= uses(statement)
            written.add(statement.name)
        elif isinstance(statement, DataOp):
            sound = written.issuperset(statement.operands[: None if FORMS[statement.form].updates else -1])
            written.add(statement.operands[-1])
        elif isinstance(statement, ForLoop):
            inside = frozenset({*written, statement.counter})
            sound = written >= uses(statement) and well_formed(statement.body, inside, True)
        else:
            arms = statement.then, statement.otherwise
            sound = statement.value in written and all(well_formed(arm, frozenset(written), in_loop) for arm in arms)
        if not sound:
            return False
    return True
