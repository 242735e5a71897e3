"""The state of one stream's translation, and the instructions that the standard dialects leave to a frontend."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from tiletick.frontends.hivm.kernels import KernelSource
from tiletick.frontends.hivm.launcher import Fold
from tiletick.frontends.hivm.placement import CUBE, SPACES
from tiletick.frontends.mlir.modules import FUNCTION
from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation.storage import BufferRequests
from tiletick.frontends.mlir.translation.translator import Translator
from tiletick.frontends.mlir.translation.variables import find_variables
from tiletick.sim.dtypes import I64
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import unbound
from tiletick.sim.ir.arith import AddI, MulI
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.positions import BlockCount, BlockIndex, SubCount, SubIndex
from tiletick.sim.ir.values import Value

PING_PONG_SIGNAL = "ping_pong_signal"
"""An operand that names the compiler's own counter. The instruction is only told that it has one."""

_CORES_IN_A_BLOCK = 3
_STORAGE_ALIGNED = "hivm.storage_aligned"
# What an instruction is told of its function, and the function's attribute that says so.
_FROM_FUNCTION = {"storage_aligned": _STORAGE_ALIGNED, "saves_ub": "hivm.enable_saving_ub"}


class StreamTranslator(Translator):
    loop_mappings: ClassVar = {"hivm.block": (BlockIndex, BlockCount), "hivm.sub_block": (SubIndex, SubCount)}

    def __init__(
        self,
        source: KernelSource,
        storage: BufferRequests,
        entry: Operation,
        core: str,
        fold: Fold | None,
        *,
        is_shared: bool,
    ) -> None:
        super().__init__(source.module, storage, find_variables(source.operations, [PING_PONG_SIGNAL]))
        self.source = source
        self.core = core
        self.fold = fold
        """Given if the engine is to know of the loop over programs."""
        self.is_shared = is_shared
        """Whether the function holds the other kind of core's operations too."""
        # The major release whose library of templates the instructions will be linked with.
        self._of_every_instruction: dict[str, Any] = {"release": 2 if source.module.is_from_release_2 else 1}
        # An entry whose buffers have addresses goes to that library as it is.
        if "hacc.entry" in entry.attributes and all(op.name != "memref.alloc" for op in entry.walk()):
            self._of_every_instruction["final"] = True

    def instruction(
        self, name: str, groups: Mapping[str, Sequence[Value]], attributes: Mapping[str, Any], *results: Value
    ) -> None:
        """An op of the target."""
        inherited = {ours: True for ours, theirs in _FROM_FUNCTION.items() if self._function_has(theirs)}
        attributes = {**attributes, **inherited, **self._of_every_instruction}
        self.create(unbound.instruction(name), groups, results, **attributes)

    def _function_has(self, attribute: str) -> bool:
        """Whether the function that is being translated has it, or one that it was inlined into."""
        return any(attribute in around.attributes and around.name == FUNCTION for around, _ in self.enclosing)

    def space_of(self, memref: tree.Value) -> str:
        space = self.source.spaces.of(memref)
        if space not in SPACES.values():
            raise InputError(f"a memref with the address space {space} is not modelled")
        return space

    def thread_number(self) -> Value:
        """In each block, the vector cores come first."""
        first = self.binary(MulI, self.emit(BlockIndex, (), I64), _CORES_IN_A_BLOCK)
        return self.binary(AddI, first, _CORES_IN_A_BLOCK - 1 if self.core == CUBE else self.emit(SubIndex, (), I64))

    def load_element(self, memref: Value, indices: Sequence[Value], load: Operation | None = None) -> Value:
        result = Value(memref.dtype)
        self.instruction("scalar_load", {"memref": [memref], "indices": indices}, self._cache_use(load), result)
        return result

    def _cache_use(self, load: Operation | None) -> dict[str, str]:
        """How a scalar load goes through the data cache. The compiler's last pass marks those that must bypass it."""
        if load is None or _is_on_stack(load) or "disableDCache" in load.attributes:
            return {}
        if "markDCacheInvalidatePatternVisited" in load.attributes:
            return {"cache": "load"}
        # In the compiler's own dumps from before that pass, any load may still get the mark.
        return {} if self._function_has(_STORAGE_ALIGNED) else {"cache": "unmarked load"}

    def store_element(self, value: Value, memref: Value, indices: Sequence[Value], store: Operation) -> None:
        groups = {"value": [value], "memref": [memref], "indices": indices}
        # If one function is for both kinds of core, the vector core makes the stores that others can see.
        is_left_to_vector_core = self.is_shared and self.core == CUBE and memref.space == GLOBAL
        if _is_on_stack(store):
            self.instruction("scalar_store", groups, {})
        elif not is_left_to_vector_core:
            self.instruction("scalar_store", groups, {"cache": "store"})


def _is_on_stack(access: Operation) -> bool:
    """Whether its memref is a `memref.alloca`, or a view of one."""
    owner, seen = access.operands["memref"][0].owner, set()
    while owner and owner not in seen and owner.name.startswith("memref.") and owner.name != "memref.alloca":
        seen.add(owner)
        owner = next((value.owner for value in owner.all_operands() if value.is_memref), None)
    return owner is not None and owner.name == "memref.alloca"
