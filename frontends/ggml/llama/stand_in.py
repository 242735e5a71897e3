"""A ggml device that computes nothing and only answers "can you run this?", so that llama.cpp builds its graph.

The structures are those of ggml-backend-impl.h in ggml 0.12, in which every member is as wide as a pointer.
"""

import ctypes
import struct
from collections.abc import Callable
from ctypes import POINTER, c_bool, c_int32, c_size_t, c_void_p
from typing import Any

from tiletick.frontends.ggml.graph import Node
from tiletick.frontends.ggml.llama.binding import GgmlTensor, Llama, TensorPointer, likeness

NAME = b"NPU"

_BUFFER = "free get_base init_tensor memset set get set_2d get_2d copy clear reset"
_BUFFER_TYPE = "get_name alloc get_alignment get_max_size get_alloc_size is_host device context"
_BACKEND = """guid get_name free set_async get_async set_2d_async get_2d_async copy_async synchronize plan_create
    plan_free plan_update plan_compute compute event_record event_wait optimize device context"""
_DEVICE = """get_name get_description get_memory get_type get_props init_backend get_buffer_type get_host_buffer_type
    buffer_from_host supports_op supports_buffer_type offload_op event_new event_free event_synchronize registry
    context"""
_REGISTRY = "api_version get_name get_device_count get_device get_proc_address context"

_API_VERSION, _GPU, _ALIGNMENT = 2, 1, 128
_MEMORY = 1 << 40
_NOWHERE = 1 << 44
"""The address of every buffer. Nothing reads or writes there."""
_LEAST_OFFLOADED_BATCH = 32


def _table(members: str) -> Any:
    return type("Table", (ctypes.Structure,), {"_fields_": [(name, c_void_p) for name in members.split()]})()


class StandIn:
    def __init__(self, llama: Llama, takes: Callable[[Node], bool]) -> None:
        self._alive: list[object] = []
        buffer, buffer_type, backend, device, registry = tables = [
            _table(members) for members in (_BUFFER, _BUFFER_TYPE, _BACKEND, _DEVICE, _REGISTRY)
        ]
        _, buffer_type_at, backend_at, self.address, registry_at = map(self._keep, tables)
        name = self._keep(ctypes.create_string_buffer(NAME))
        new_buffer = llama.function("ggml_backend_buffer_init", c_void_p, c_void_p, type(buffer), c_void_p, c_size_t)

        def memory(_: int, free: Any, total: Any) -> None:
            free[0] = total[0] = _MEMORY

        def properties(_: int, out: int) -> None:
            packed = struct.pack("PPNNiP4x", name, name, _MEMORY, _MEMORY, _GPU, 0)
            ctypes.memmove(out, packed, len(packed))

        answers: dict[tuple[object, ...], bool] = {}

        def supports(_: int, address: int) -> bool:
            """It is asked several times about each node, and layers repeat."""
            if (key := likeness(address)) not in answers:
                answers[key] = takes(llama.node(GgmlTensor.from_address(address), with_sources=True))
            return answers[key]

        def offloads(_: int, tensor: Any) -> bool:
            return bool(tensor[0].ne[1] >= _LEAST_OFFLOADED_BATCH and llama.node(tensor[0]).op != "GET_ROWS")

        for table in (buffer_type, backend, device, registry):
            table.get_name = device.get_description = self._constant(name)
        buffer.get_base = self._constant(_NOWHERE)
        buffer.clear = buffer.memset = buffer.set = backend.free = self._constant(0)
        buffer_type.alloc = self._callback(
            lambda kind, size: new_buffer(kind, buffer, None, size), c_void_p, c_void_p, c_size_t
        )
        buffer_type.get_alignment = self._constant(_ALIGNMENT)
        buffer_type.device = backend.device = self.address
        backend.guid = self._keep(ctypes.create_string_buffer(16))
        registry.api_version = _API_VERSION
        registry.get_device_count, registry.get_device = self._constant(1), self._constant(self.address)
        device.registry = registry_at
        device.get_type = self._callback(lambda _: _GPU, c_int32, c_void_p)
        device.get_memory = self._callback(memory, None, c_void_p, POINTER(c_size_t), POINTER(c_size_t))
        device.get_props = self._callback(properties, None, c_void_p, c_void_p)
        device.init_backend, device.get_buffer_type = self._constant(backend_at), self._constant(buffer_type_at)
        device.supports_op = self._callback(supports, c_bool, c_void_p, c_void_p)
        device.supports_buffer_type = self._callback(lambda _, kind: kind == buffer_type_at, c_bool, c_void_p, c_void_p)
        device.offload_op = self._callback(offloads, c_bool, c_void_p, TensorPointer)

    def _keep(self, value: Any) -> int:
        self._alive.append(value)
        return ctypes.addressof(value)

    def _callback(self, function: Callable[..., Any], result: Any, *arguments: Any) -> int | None:
        callback = ctypes.CFUNCTYPE(result, *arguments)(function)
        self._alive.append(callback)
        return ctypes.cast(callback, c_void_p).value

    def _constant(self, value: int) -> int | None:
        """A callback that ignores its arguments, as C's calling convention allows."""
        return self._callback(lambda: value, c_void_p)
