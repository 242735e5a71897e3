"""Registers the ggml frontend. The rest of it is imported only when a model is loaded."""

import zlib
from collections.abc import Sequence

from tiletick.sim.io.source import encoding_of
from tiletick.sim.protocols import Frontend, Request, Workload, hookimpl

BUNDLED = "ggml:"
_HEAD_BYTES = 1 << 16


class GgmlFrontend:
    name = "ggml"

    def accepts(self, request: Request) -> bool:
        name, head = request.name.lower(), request.data[:_HEAD_BYTES]
        if name.endswith((".jsonl", ".jsonl.gz", ".gguf")) or head.startswith(b"GGUF"):
            return True
        if head.startswith(b"\x1f\x8b"):
            try:
                head = zlib.decompressobj(zlib.MAX_WBITS | 16).decompress(head, _HEAD_BYTES)
            except zlib.error:
                return False
        if not head:
            return name.startswith(BUNDLED)
        return not name.endswith(".py") and '"ggml-graph-' in head.decode(encoding_of(head), errors="replace")

    def load(self, request: Request) -> Sequence[Workload]:
        from tiletick.frontends.ggml.workload import ModelWorkload

        return [ModelWorkload.load(request)]


@hookimpl
def tiletick_frontends() -> list[Frontend]:
    return [GgmlFrontend()]
