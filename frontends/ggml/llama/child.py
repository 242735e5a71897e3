"""The child process. It reads an `Order` as JSON on standard input, and writes a dump of each of its batches.

The model is loaded with `no_alloc`, so only the file's header is read. llama.cpp can then build graphs but not run
them, and it builds them for a full context: each batch gets a context as long as the cache that it would read.
"""

import ctypes
import json
import sys
from collections.abc import Iterator
from ctypes import c_char_p, c_int32, c_uint32, c_void_p
from functools import partial
from os import fsencode
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tiletick.frontends.ggml.backend import Backend
from tiletick.frontends.ggml.dump import FORMAT
from tiletick.frontends.ggml.llama.binding import Llama, WrongRelease
from tiletick.frontends.ggml.llama.driver import REFUSED, WRONG_RELEASE, Batch, Order
from tiletick.frontends.ggml.llama.header import at_full_length
from tiletick.frontends.ggml.llama.recorder import keep_state, record
from tiletick.frontends.ggml.llama.stand_in import StandIn
from tiletick.frontends.ggml.support import cann_takes
from tiletick.sim.io.source import InputError

_GRAPH_RESERVE = "_Z19llama_graph_reserveP13llama_contextjjj"
_ERROR_LEVEL = 4
_FLASH_AUTO, _FLASH_OFF = -1, 0


def _log(level: int, text: bytes, _: int) -> None:
    if level == _ERROR_LEVEL:
        sys.stderr.write(text.decode(errors="replace"))


_LOG = ctypes.CFUNCTYPE(None, c_int32, c_char_p, c_void_p)(_log)


def dump(order: Order) -> Iterator[dict[str, Any]]:
    llama = Llama(Path(order.prefix))
    llama.function("llama_log_set", None, c_void_p, c_void_p)(_LOG, None)
    llama.function("llama_backend_init", None)()
    stand_in = StandIn(llama, partial(cann_takes, backend=Backend.chosen("ascend", order.device, {})))
    devices = (c_void_p * 2)(stand_in.address, None)

    model_options, context_options = map(llama.structure, ("llama_model_params", "llama_context_params"))
    options = llama.function("llama_model_default_params", model_options)()
    options.devices, options.n_gpu_layers = ctypes.addressof(devices), 1 << 20
    options.no_alloc, options.use_mmap, options.use_extra_bufts = True, False, False
    load = llama.function("llama_model_load_from_file", c_void_p, c_char_p, model_options)
    with TemporaryDirectory() as scratch:
        try:
            model = load(fsencode(at_full_length(llama, Path(order.model), Path(scratch))), options)
        except (OSError, OverflowError) as error:
            raise InputError(f"its header cannot be given its full length ({error})") from None
    if not model:
        raise InputError("llama.cpp cannot load it")

    for batch in map(Batch._make, order.batches):
        options = llama.function("llama_context_default_params", context_options)()
        options.n_ctx = batch.cache_length
        options.n_batch = options.n_ubatch = batch.tokens
        options.flash_attn_type = _FLASH_AUTO if order.flash_attention else _FLASH_OFF
        context = llama.function("llama_init_from_model", c_void_p, c_void_p, context_options)(model, options)
        reserve = llama.function(_GRAPH_RESERVE, c_void_p, c_void_p, c_uint32, c_uint32, c_uint32)
        if not context or not (graph := reserve(context, batch.tokens, 1, 1)):
            raise InputError("llama.cpp cannot build its graph")
        rows = record(llama, graph)
        if batch.past or batch.steps > 1:
            keep_state(rows)
        yield {
            "format": FORMAT,
            "model": Path(order.model).name,
            "ggml": llama.version,
            "device": order.device,
            "n_tokens": batch.tokens,
            "n_past": batch.past,
            "n_nodes": sum(row["op"] != "NONE" for row in rows),
            "test": batch.test,
            "steps": batch.steps,
        }
        yield from rows
        llama.function("llama_free", None, c_void_p)(context)


def main() -> int:
    try:
        rows = list(dump(Order(**json.load(sys.stdin))))
    except InputError as error:
        print(error.message, file=sys.stderr)
        return WRONG_RELEASE if isinstance(error, WrongRelease) else REFUSED
    sys.stdout.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)
    return 0


if __name__ == "__main__":
    sys.exit(main())
