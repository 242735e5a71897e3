"""`tle.pipe`: a ring of slots between one writer and its readers."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

from tiletick.frontends.triton.language.buffers import buffered_tensor, to_buffer
from tiletick.frontends.triton.language.context import builder
from tiletick.frontends.triton.language.values import index, static, tensor
from tiletick.sim.dtypes import I1, I32
from tiletick.sim.tile import program_ops
from tiletick.sim.tile.builder import Expr
from tiletick.sim.tile.program_ops import PipeAcquire, PipeClose, PipeCommit, PipeEndpoint, PipeRelease, PipeWait


def _names(names: Any, what: str) -> tuple[str, ...]:
    if not isinstance(names, tuple | list) or not names:
        raise ValueError(f"a pipe's {what} must be a non-empty tuple of names")
    for name in names:
        if (
            not isinstance(name, str)
            or not name.isidentifier()
            or name.startswith("_")
            or name in ("fields", "readers")
        ):
            raise ValueError(f"{name!r} cannot name one of a pipe's {what}")
    if len(set(names)) != len(names):
        raise ValueError(f"a pipe's {what} must be unique, not {list(names)}")
    return tuple(names)


class pipe:
    def __init__(
        self,
        *,
        capacity: Any,
        scope: str = "cta",
        name: str | None = None,
        readers: Any = None,
        one_shot: bool = False,
        **fields: buffered_tensor,
    ) -> None:
        self.capacity = static(capacity, "a pipe's capacity")
        if type(self.capacity) is not int or self.capacity < 1:
            raise ValueError(f"a pipe's capacity must be a positive integer, not {self.capacity!r}")
        if scope != "cta":
            raise ValueError(f"a pipe's scope must be 'cta', not {scope!r}")
        if not isinstance(name, str | None):
            raise ValueError(f"a pipe's name must be a string, not {name!r}")
        for field in _names(list(fields), "fields"):
            shape = to_buffer(fields[field], "pipe").shape
            if len(shape) < 2 or shape[0] != self.capacity:
                raise ValueError(f"the field `{field}` must have rank 2 or more, and the capacity as its first axis")
        self.scope, self.name, self.fields, self.one_shot = scope, name, fields, bool(one_shot)
        self.readers = () if readers is None else _names(readers, "readers")
        attributes = {"capacity": self.capacity, "readers": self.readers, "one_shot": self.one_shot, "name": name or ""}
        self.handle = builder().op(
            program_ops.Pipe, [buffer.start.handle for buffer in fields.values()], I32, **attributes
        )

    def writer(self) -> "_Writer":
        return _Writer(self, tuple(self.fields))

    def reader(self, name: str | None = None, fields: Any = None) -> "_Reader":
        if name not in (self.readers or (None,)):
            declared = f"one of {list(self.readers)}" if self.readers else "nameless, as the pipe declares no readers"
            raise ValueError(f"the reader must be {declared}, not {name!r}")
        seen = tuple(self.fields) if fields is None else _names(fields, "fields")
        if unknown := [field for field in seen if field not in self.fields]:
            raise ValueError(f"the pipe has no field `{unknown[0]}`")
        return _Reader(self, seen, reader=name)


class _Endpoint:
    def __init__(self, ring: pipe, fields: Sequence[str], **attributes: Any) -> None:
        self.pipe, self._fields, self._attributes = ring, fields, attributes

    def _signal(self, kind: type[PipeEndpoint], iteration: Any) -> list[Expr]:
        count = index(iteration).to(I32)
        if count.shape:
            raise ValueError("a pipe's iteration must be a scalar")
        if self.pipe.one_shot and kind in (PipeAcquire, PipeRelease):
            return []
        return builder().emit(kind, [self.pipe.handle, count], [I1] if kind is PipeWait else [], **self._attributes)

    def _slot(self, iteration: Any) -> SimpleNamespace:
        stage = tensor(index(iteration).to(I32) % self.pipe.capacity)
        return SimpleNamespace(**{field: self.pipe.fields[field].slot(stage) for field in self._fields})


class _Writer(_Endpoint):
    def acquire(self, iter: Any) -> SimpleNamespace:
        self._signal(PipeAcquire, iter)
        return self._slot(iter)

    def commit(self, iter: Any) -> None:
        self._signal(PipeCommit, iter)

    def close(self, iter: Any) -> None:
        if self.pipe.one_shot:
            raise ValueError("a one_shot pipe does not support close")
        self._signal(PipeClose, iter)


class _Arrival(NamedTuple):
    slot: SimpleNamespace
    is_closed: tensor


class _Reader(_Endpoint):
    def wait(self, iter: Any) -> _Arrival:
        (closed,) = self._signal(PipeWait, iter)
        return _Arrival(self._slot(iter), tensor(closed))

    def release(self, iter: Any) -> None:
        self._signal(PipeRelease, iter)
