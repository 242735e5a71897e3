"""Arguments that wrap an array: tensor descriptors, and arrays read as another type."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tiletick.frontends.python.arrays import TensorWrapper


@dataclass
class TensorDescriptor:
    base: Any
    shape: Sequence[int]
    strides: Sequence[int]
    block_shape: Sequence[int]
    padding: str = "zero"

    def __post_init__(self) -> None:
        if not 0 < len(self.shape) == len(self.strides) == len(self.block_shape):
            raise AssertionError("a descriptor's shape, strides and block_shape must have the same rank, of at least 1")
        if self.strides[-1] != 1:
            raise AssertionError("the last axis of a descriptor must be contiguous")
        if self.padding not in ("zero", "nan"):
            raise AssertionError(f"a descriptor's padding is zero or nan, not {self.padding!r}")

    @classmethod
    def from_tensor(cls, tensor: Any, block_shape: Sequence[int], padding: str = "zero") -> "TensorDescriptor":
        strides = tensor.stride() if hasattr(tensor, "stride") else [s // tensor.itemsize for s in tensor.strides]
        return cls(tensor, list(tensor.shape), list(strides), block_shape, padding)


def reinterpret(tensor: Any, dtype: Any) -> TensorWrapper:
    return TensorWrapper(tensor.base if isinstance(tensor, TensorWrapper) else tensor, dtype)
