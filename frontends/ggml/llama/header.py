"""A GGUF file that stops after its header, as a download of its first megabytes does.

llama.cpp reads no weights here, but refuses a file that is too short to hold them. So it is shown a copy of the header,
followed by a hole of the right length, which takes no room on disk.
"""

import ctypes
import os
import re
from ctypes import c_bool, c_char_p, c_int64, c_size_t, c_void_p
from pathlib import Path

from tiletick.frontends.ggml.llama.binding import Llama

_SHARD = re.compile(r"-\d{5}(-of-\d{5}\.gguf)$")


class _GgufOptions(ctypes.Structure):
    _fields_ = (("no_alloc", c_bool), ("ctx", c_void_p))


def at_full_length(llama: Llama, model: Path, scratch: Path) -> Path:
    """Puts the model, or each of its shards, in `scratch` under its own name."""
    kind = _SHARD.sub(r"\1", model.name)
    shards = [file for file in model.parent.iterdir() if _SHARD.sub(r"\1", file.name) == kind]
    for shard in shards if kind != model.name else [model]:
        header_bytes, length = _sizes(llama, shard)
        if shard.stat().st_size >= length:
            (scratch / shard.name).symlink_to(shard.absolute())
            continue
        with shard.open("rb") as original, (scratch / shard.name).open("wb") as copy:
            copy.write(original.read(header_bytes))
            copy.truncate(length)
    return scratch / model.name


def _sizes(llama: Llama, path: Path) -> tuple[int, int]:
    """The bytes of the header, and of the whole file that it describes. Both are 0 if it cannot be read."""
    read = llama.function("gguf_init_from_file", c_void_p, c_char_p, _GgufOptions)
    if not (header := read(os.fsencode(path), _GgufOptions(True, None))):
        return 0, 0
    start = llama.function("gguf_get_data_offset", c_size_t, c_void_p)(header)
    offset, size = (
        llama.function(f"gguf_get_tensor_{name}", c_size_t, c_void_p, c_int64) for name in ("offset", "size")
    )
    tensors = range(llama.function("gguf_get_n_tensors", c_int64, c_void_p)(header))
    end = max((offset(header, number) + size(header, number) for number in tensors), default=0)
    llama.function("gguf_free", None, c_void_p)(header)
    return start, start + end
