"""Element types."""

from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]


@dataclass(frozen=True, eq=False)
class DType:
    name: str
    bits: int
    kind: Literal["int", "uint", "float"]
    numpy_name: str

    @cached_property
    def numpy(self) -> np.dtype[Any]:
        """How elements are held while they are computed on. Types under a byte are packed only in memory."""
        if not hasattr(np, self.numpy_name):
            import ml_dtypes  # noqa: F401  (importing it teaches numpy the names)
        return np.dtype(self.numpy_name)

    def __repr__(self) -> str:
        return self.name


I1 = DType("i1", 1, "uint", "bool")
I4 = DType("i4", 4, "int", "int8")
I8, I16, I32, I64 = (DType(f"i{bits}", bits, "int", f"int{bits}") for bits in (8, 16, 32, 64))
U8, U16, U32, U64 = (DType(f"u{bits}", bits, "uint", f"uint{bits}") for bits in (8, 16, 32, 64))
F16, F32, F64 = (DType(f"f{bits}", bits, "float", f"float{bits}") for bits in (16, 32, 64))
BF16 = DType("bf16", 16, "float", "bfloat16")
F8E4M3 = DType("f8e4m3", 8, "float", "float8_e4m3fn")
F8E5M2 = DType("f8e5m2", 8, "float", "float8_e5m2")

DTYPES = {t.name: t for t in (I1, I4, I8, I16, I32, I64, U8, U16, U32, U64, F16, F32, F64, BF16, F8E4M3, F8E5M2)}
UNSIGNED = {1: I1, 4: I4, 8: U8, 16: U16, 32: U32, 64: U64}

_SPELLINGS = {
    **DTYPES,
    **{t.numpy_name: t for t in DTYPES.values() if t is not I4},
    **{f"fp{t.bits}": t for t in (F16, F32, F64)},
    "half": F16,
    "float": F32,
    "double": F64,
}


@cache
def void(width: int) -> np.dtype[Any]:
    """So many bytes as one element. numpy copies a short row of an array faster in this form."""
    return np.dtype(f"V{width}")


def dtype_named(name: str) -> DType | None:
    """The type for our name, numpy's or torch's."""
    return _SPELLINGS.get(name.strip().lower().removeprefix("torch.").removeprefix("np."))
