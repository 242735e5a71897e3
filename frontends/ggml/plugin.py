"""Registers the ggml frontend. The rest of it is imported only when a model is loaded."""

import zlib
from argparse import ArgumentTypeError
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import chain
from typing import Any

from tiletick.frontends.ggml.bundled import BUNDLED
from tiletick.sim.io.source import encoding_of
from tiletick.sim.protocols import Frontend, MeasurementTable, Option, Request, Workload, hookimpl

_GGUF = b"GGUF"
_HEAD_BYTES = 1 << 16


class GgmlFrontend:
    name = "ggml"

    def accepts(self, request: Request) -> bool:
        name, head = request.name.lower(), request.data[:_HEAD_BYTES]
        if name.endswith((".jsonl", ".jsonl.gz", ".gguf")) or head.startswith(_GGUF):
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


@hookimpl
def tiletick_opens_input(name: str, head: bytes | None) -> bool:
    """A bundled model is no file, and a GGUF file is gigabytes of weights."""
    return name.startswith(BUNDLED) if head is None else head.startswith(_GGUF)


def _settings(text: str) -> list[tuple[str, str]]:
    pairs = [each.partition("=") for each in text.split(",")]
    if not all(name.strip() and value.strip() for name, _, value in pairs):
        raise ArgumentTypeError(f"{text!r} is not like pr21204=before,cumsum=on")
    return [(name, value) for name, _, value in pairs]


def _weights(path: object, options: Mapping[str, Any]) -> object:
    return None if options.get("values") is False else path


@hookimpl
def tiletick_options() -> list[Option]:
    option = partial(Option, group="models: ggml graphs, GGUF files, and ggml:NAME")
    prefill = "the graph that fills a decode graph's cache; by default the one beside it"
    backend = "such as pr21204=before, cumsum=on, acl_graph=off, fusion=on or host_gflops=400"
    return [
        option("prompt", "tokens to prefill, as in llama-bench; default 512", "N", int),
        option("generate", "tokens to decode, as in llama-bench; default 128", "N", int),
        option("llama_cpp", "where llama.cpp 9222 is installed; by default $TILETICK_LLAMA, or the PATH", "PREFIX"),
        option("weights", "compute a graph's values with these weights", "GGUF", accept=_weights, is_file=True),
        option("prefill", prefill, "DUMP", is_file=True),
        option("backend", backend, "NAME=VALUE[,...]", _settings, gather=lambda lists: dict(chain(*lists))),
        option("compare_rewrites", "switch each rewrite of llama.cpp's PR 21204 alone"),
    ]


@hookimpl
def tiletick_measurements() -> list[MeasurementTable]:
    return [MeasurementTable.in_module("llama-cpp-cann*.csv", "tiletick.frontends.ggml.measurements", "speed")]
