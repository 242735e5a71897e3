"""The three ways to give a model: a dump, a GGUF file, and the name of a bundled one."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tiletick.frontends.ggml.backend import Backend
from tiletick.frontends.ggml.bundled import BUNDLED
from tiletick.frontends.ggml.dump import read_graphs
from tiletick.frontends.ggml.graph import Graph
from tiletick.frontends.ggml.llama import driver
from tiletick.frontends.ggml.weights import MAGIC
from tiletick.sim.io.source import InputError, Site, read_bytes
from tiletick.sim.protocols import Request

PROMPT, GENERATE = 512, 128
"""llama-bench's defaults."""
_MODELS = Path(__file__).with_name("models")
_SUFFIX = ".jsonl.gz"


def read_input(request: Request) -> tuple[list[Graph], str | None]:
    """The graphs, and their dump if it had to be made."""
    name, options = request.name, request.options
    if request.data.startswith(MAGIC):
        _refuse(request, "weights", "prefill", cause="a graph dump with its inputs; a GGUF file is only timed")
        made = _dump_model(name, options)
        return read_graphs("graph.jsonl", made), made.decode()
    if name.lower().endswith(".gguf"):
        raise InputError("is not a GGUF file: it does not begin with `GGUF`. Is the download complete?", Site(name))
    if not _backend(options).flash_attention:
        raise InputError("flash_attention=off changes the graph, so it needs the model's GGUF file", Site(name))
    if name.startswith(BUNDLED) and not request.data:
        _refuse(request, "weights", "prefill", cause="a graph dump with its inputs; a bundled model is only timed")
        return _bundled(name, options), None
    _refuse(request, "prompt", "generate", cause="a GGUF file; a dump has its lengths already")
    return read_graphs(name, request.data), None


def graphs_before(graph: Graph, path: str | Path | None) -> list[Graph]:
    """The graphs that fill the caches which `graph` reads: at `path`, or NAME.ppN.jsonl beside NAME.tg.jsonl."""
    if not path and not (graph.past and any(node.leaf == "state" for node in graph.nodes)):
        return []
    stem = re.sub(r"\.tg\d*\.jsonl(\.gz)?$", "", graph.site.file)
    beside = (Path(f"{stem}.pp{graph.past}{suffix}") for suffix in (".jsonl", _SUFFIX))
    if not (path := path or next(filter(Path.is_file, beside), None)):
        cause = f"the graph reads a cache of {graph.past} tokens, which its dump does not hold"
        raise InputError(f"{cause}; give the dump that fills it with --prefill FILE", graph.site)
    graphs = read_graphs(str(path), read_bytes(path))
    filled = graphs[-1].past + graphs[-1].tokens
    if (graphs[0].past, filled) != (0, graph.past):
        cause = f"covers tokens {graphs[0].past} to {filled}, but the graph needs 0 to {graph.past}"
        raise InputError(cause, graphs[0].site)
    if _caches(graph) - _caches(graphs[-1]):
        raise InputError("does not fill the caches of this graph; is it of the same run?", graphs[0].site)
    return graphs


def _caches(graph: Graph) -> set[tuple[str, int]]:
    return {(node.name, node.nbytes) for node in graph.nodes if node.leaf == "state"}


def _refuse(request: Request, *options: str, cause: str) -> None:
    for option in options:
        if request.options.get(option) is not None:
            raise InputError(f"--{option} is for {cause}", Site(request.name))


def _batches(options: Mapping[str, Any]) -> list[driver.Batch]:
    prompt, generate = options.get("prompt"), options.get("generate")
    return driver.plan_batches(PROMPT if prompt is None else prompt, GENERATE if generate is None else generate)


def _backend(options: Mapping[str, Any]) -> Backend:
    """The one that llama.cpp builds its graph for, whatever the target."""
    return Backend.chosen("ascend", "cann", options.get("backend") or {})


def _dump_model(path: str, options: Mapping[str, Any]) -> bytes:
    batches, backend = _batches(options), _backend(options)
    if not Path(path).is_file():
        raise InputError("llama.cpp needs the model as a file", Site(path))
    prefix = driver.find_prefix(options.get("llama_cpp"))
    device = "cann" if backend.rewrites else "cann-pre21204"
    return driver.dump_graphs(driver.Order(str(prefix), path, device, batches, backend.flash_attention))


def _bundled(name: str, options: Mapping[str, Any]) -> list[Graph]:
    files = {file.name.removesuffix(_SUFFIX): file for file in sorted(_MODELS.glob(f"*{_SUFFIX}"))}
    if (file := files.get(name.removeprefix(BUNDLED).lower())) is None:
        raise InputError(
            f"there is no such model; there are: {', '.join(BUNDLED + each for each in files)}", Site(name)
        )
    stored = {(graph.tokens, graph.past): graph for graph in read_graphs(name, read_bytes(file))}
    graphs = []
    for batch in _batches(options):
        if (graph := stored.get((batch.tokens, batch.past))) is None:
            prompts = ", ".join(map(str, sorted({0, *(tokens for tokens, _ in stored)})))
            limits = f"--prompt {prompts}, and --generate up to {driver.CACHE_STEP}"
            raise InputError(f"this model has graphs for {limits}; other lengths need its GGUF file", Site(name))
        graph.test, graph.steps = batch.test, batch.steps
        graphs.append(graph)
    return graphs
