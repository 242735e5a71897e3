"""The tensors of a GGUF file, for a run that computes."""

from pathlib import Path

import numpy as np

from tiletick.frontends.ggml.graph import Node
from tiletick.sim.dtypes import Array
from tiletick.sim.io.source import InputError, Site

MAGIC = b"GGUF"


class Weights:
    def __init__(self, path: str | Path) -> None:
        from gguf import GGUFReader

        self._name, site = Path(path).name, Site(str(path))
        try:
            with open(path, "rb") as file:
                if file.read(len(MAGIC)) != MAGIC:
                    raise InputError("is not a GGUF file", site)
            self._tensors = {tensor.name: tensor for tensor in GGUFReader(path).tensors}
        except OSError as error:
            raise InputError(f"cannot be read: {error.strerror}", site) from None
        except (ValueError, LookupError, OverflowError, TypeError, RecursionError):
            raise InputError("is a truncated or damaged GGUF file", site) from None

    def bytes_of(self, weight: Node) -> Array:
        if (tensor := self._tensors.get(weight.name)) is None:
            raise InputError(f"{self._name} has no tensor `{weight.name}`; is it the model of this graph?")
        type_name, extents = tensor.tensor_type.name.lower(), [*map(int, tensor.shape), 1, 1, 1][:4]
        if (type_name, tuple(extents), tensor.n_bytes) != (weight.type.lower(), weight.ne, weight.nbytes):
            raise InputError(f"`{weight.name}` is {weight} in the graph, but {type_name}{extents} in {self._name}")
        return np.asarray(tensor.data).reshape(-1).view(np.uint8)
