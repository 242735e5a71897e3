"""libggml and libllama through ctypes."""

import ctypes
import re
from ctypes import POINTER, c_bool, c_char, c_char_p, c_float, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from tiletick.frontends.ggml.graph import Node
from tiletick.sim.io.source import InputError

GGML_VERSION = "0.12."
"""The stand-in device fills tables from ggml's private header, which change between releases."""

_FIELD_TYPES = {"bool": c_bool, "float": c_float, "int32_t": c_int32, "uint32_t": c_uint32, "size_t": c_size_t}
_OBJECT_HEADER = 32


class GgmlTensor(ctypes.Structure):
    pass


TensorPointer = POINTER(GgmlTensor)
GgmlTensor._fields_ = [
    ("type", c_int32),
    ("buffer", c_void_p),
    ("ne", c_int64 * 4),
    ("nb", c_size_t * 4),
    ("op", c_int32),
    ("op_params", c_int32 * 16),
    ("flags", c_int32),
    ("src", TensorPointer * 10),
    ("view_src", TensorPointer),
    ("view_offs", c_size_t),
    ("data", c_void_p),
    ("name", c_char * 64),
    ("extra", c_void_p),
    ("padding", c_char * 8),
]


def sources_of(address: int) -> list[int]:
    """The addresses of a tensor's sources, with 0 for an empty slot."""
    return memoryview(ctypes.string_at(address + GgmlTensor.src.offset, GgmlTensor.src.size)).cast("P").tolist()


def likeness(address: int) -> tuple[object, ...]:
    """The bytes that give the type, shape, op and flags of a tensor and of the source in each slot."""
    type_end, shape_start, end = GgmlTensor.type.size, GgmlTensor.ne.offset, GgmlTensor.src.offset
    parts: list[object] = []
    for slot, each in enumerate((address, *sources_of(address))):
        if each:
            raw = ctypes.string_at(each, end)
            parts += slot, raw[:type_end], raw[shape_start:]
    return tuple(parts)


class WrongRelease(InputError):
    pass


class Llama:
    def __init__(self, prefix: Path) -> None:
        self._prefix = prefix
        try:
            for name in ("ggml-base", "ggml", "llama"):
                self._library = ctypes.CDLL(str(prefix / "lib" / f"lib{name}.so"), ctypes.RTLD_GLOBAL)
        except OSError as error:
            raise WrongRelease(f"cannot be loaded ({error})") from None
        self.version: str = self.function("ggml_version", c_char_p)().decode()
        overhead = self.function("ggml_tensor_overhead", c_size_t)()
        if not self.version.startswith(GGML_VERSION) or overhead != ctypes.sizeof(GgmlTensor) + _OBJECT_HEADER:
            raise WrongRelease(f"has ggml {self.version}, not {GGML_VERSION}x")
        self.op_name = self.function("ggml_op_name", c_char_p, c_int32)
        self._op_desc = self.function("ggml_op_desc", c_char_p, TensorPointer)
        self._type_name = self.function("ggml_type_name", c_char_p, c_int32)

    def function(self, name: str, result: Any, *arguments: Any) -> Any:
        try:
            return ctypes.CFUNCTYPE(result, *arguments)((name, self._library))
        except AttributeError:
            raise WrongRelease(f"lacks the function {name}") from None

    def structure(self, name: str) -> Any:
        """llama.cpp adds parameters from week to week, so their layout is read from its header."""
        try:
            header = re.sub(r"//.*", "", (self._prefix / "include" / "llama.h").read_text())
            fields: list[tuple[str, Any]] = []
            for declaration in re.findall(rf"struct {name} \{{(.*?)\}}", header, re.DOTALL)[0].split(";")[:-1]:
                kind, field = re.findall(r"^\s*(.*?)\s*(\w+)\s*$", declaration, re.DOTALL)[0]
                if "*" in kind or kind.endswith("callback"):
                    fields.append((field, c_void_p))
                else:
                    fields.append((field, c_int32 if kind.startswith("enum") else _FIELD_TYPES[kind]))
        except (OSError, LookupError):
            raise WrongRelease(f"has no include/llama.h with a known `{name}`") from None
        return type(name, (ctypes.Structure,), {"_fields_": fields})

    def node(self, tensor: Any, *, with_sources: bool = False) -> Node:
        return Node(
            tensor.name.decode(errors="replace"),
            self._op_desc(tensor).decode(),
            self._type_name(tensor.type).decode(),
            tuple(tensor.ne[:]),
            tuple(tensor.nb[:]),
            tuple(tensor.op_params[:]),
            tuple(self.node(source[0]) if source else None for source in tensor.src) if with_sources else (),
            flags=tensor.flags,
        )
