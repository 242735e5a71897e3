"""The operations that become instructions of the target: `hivm.hir.X` is the machine op `X`, with ODS roles."""

from __future__ import annotations

from collections.abc import Sequence

from tiletick.frontends.hivm.placement import CUBE, is_memref
from tiletick.frontends.mlir.syntax import tree
from tiletick.frontends.mlir.syntax.definitions import DEFINITIONS, HIVM
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation.translator import Builder, Rule, memref_type
from tiletick.frontends.mlir.translation.variables import READ, WRITE
from tiletick.sim.dtypes import UNSIGNED
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.values import BufferType, Value

_POSITIONS = {
    "get_block_idx": "block_index",
    "get_block_num": "block_count",
    "get_sub_block_idx": "sub_index",
    "get_sub_block_num": "sub_count",
}
_SAYS_UNSIGNED = {"is_signed": False, "isSigned": False, "unsigned_src": True}
_ONE_ELEMENT_TYPE = ("load", "store", "vadd", "vsub", "vmul", "vdiv", "vmax", "vmin")


def _verify(operation: Operation) -> None:
    """Slips that the dialect's verifier refuses, and that would otherwise run as something else."""
    name = operation.name.removeprefix(HIVM)
    types = {role: [memref_type(v) for v in operation.group(role) if is_memref(v)] for role in ("src", "dst")}
    elements = dict.fromkeys(str(type.element) for group in types.values() for type in group)
    if name in _ONE_ELEMENT_TYPE and len(elements) > 1:
        raise InputError(f"{operation.name} needs one element type, not {' and '.join(elements)}; `vcast` converts")
    role = {"load": "src", "store": "dst"}.get(name)
    if role and any(type.space not in (None, "gm") for type in types[role]):
        raise InputError(f"the `{role}` of {operation.name} must be in global memory; `ins` is read and `outs` written")


def _instruction(builder: Builder, operation: Operation) -> list[Value]:
    _verify(operation)
    names = [group.rstrip("?*") for group in DEFINITIONS[operation.name].operands]
    for name in operation.operands.keys() - names:
        raise InputError(f"the operand {name} of {operation.name} is not modelled")
    groups = {name: builder.group(operation, name) for name in names if name != "ping_pong_signal"}
    name, attributes = operation.name.removeprefix(HIVM), dict(operation.attributes)
    if operation.group("ping_pong_signal"):
        attributes["ping_pong_signal"] = True
    if name == "vreduce" and str(attributes["arith"]).endswith("_with_index"):
        attributes["arith"] += "_left" if attributes["tie_break_left"] else "_right"
    if name == "vmodui" or any(attributes.get(key) is value for key, value in _SAYS_UNSIGNED.items()):
        name = name.removesuffix("ui")
        groups |= {role: [_as_unsigned(builder, value) for value in groups[role]] for role in ("src", "dst")}
    results = builder.fresh(operation.results)
    builder.instruction(name, groups, attributes, *results)
    return results


def _as_unsigned(builder: Builder, value: Value) -> Value:
    """MLIR's integers have no sign, so an op says by an attribute that it takes them as unsigned."""
    if value.dtype.kind != "int" or value.dtype.bits < 8:
        return value
    dtype = UNSIGNED[value.dtype.bits]
    if isinstance(value.type, BufferType):
        return builder.compute("retype", value, result=Value(value.type._replace(dtype=dtype), value.name))
    return builder.compute("bitcast", value, result=dtype)


def _position(builder: Builder, operation: Operation) -> list[Value]:
    return [builder.compute(_POSITIONS[operation.name.removeprefix(HIVM)])]


def scalar_load(builder: Builder, memref: Value, indices: Sequence[Value], **attributes: str) -> Value:
    result = Value(memref.dtype)
    builder.instruction("scalar_load", {"memref": [memref], "indices": indices}, attributes, result)
    return result


def _on_stack(memref: tree.Value) -> bool:
    """Whether it is a `memref.alloca`, or a view of one."""
    owner, seen = memref.owner, set()
    while owner and owner not in seen and owner.name.startswith("memref.") and owner.name != "memref.alloca":
        seen.add(owner)
        sources = [value for values in owner.operands.values() for value in values if is_memref(value)]
        owner = sources[0].owner if sources else None
    return owner is not None and owner.name == "memref.alloca"


def _cache_use(builder: Builder, load: Operation) -> dict[str, str]:
    """How a scalar load goes through the data cache. The compiler's last pass marks those that must bypass it."""
    if _on_stack(load.operands["memref"][0]) or "disableDCache" in load.attributes:
        return {}
    if "markDCacheInvalidatePatternVisited" in load.attributes:
        return {"cache": "load"}
    # In the compiler's own dumps from before that pass, any load may still get the mark.
    return {} if builder.function_has("hivm.storage_aligned") else {"cache": "unmarked load"}


def _checked(operation: Operation, indices: Sequence[Value]) -> Sequence[Value]:
    type = memref_type(operation.operands["memref"][0])
    if len(indices) != len(type.shape):
        raise InputError(f"{type} takes {len(type.shape)} indices, not {len(indices)}")
    return indices


def load_element(builder: Builder, operation: Operation, indices: Sequence[Value]) -> list[Value]:
    (memref,), indices = operation.group("memref"), _checked(operation, indices)
    if memref in builder.variables:
        return [builder.compute(READ, result=builder.fresh(operation.results)[0], variable=memref)]
    return [scalar_load(builder, builder.value(memref), indices, **_cache_use(builder, operation))]


def store_element(builder: Builder, operation: Operation, indices: Sequence[Value]) -> list[Value]:
    groups = {name: builder.group(operation, name) for name in ("value", "memref")}
    (memref,), indices = operation.group("memref"), _checked(operation, indices)
    if memref in builder.variables:
        builder.emit(WRITE, groups["value"], attributes={"variable": memref})
        return []
    on_stack = _on_stack(memref)
    # Of one function for both kinds of core, the vector core makes the stores that others can see.
    if on_stack or not (builder.is_shared and builder.core == CUBE and groups["memref"][0].space == GLOBAL):
        builder.instruction("scalar_store", {**groups, "indices": indices}, {} if on_stack else {"cache": "store"})
    return []


def _load_through_pointer(builder: Builder, operation: Operation) -> list[Value]:
    element = Value(BufferType(builder.fresh(operation.results)[0].dtype, (), GLOBAL))
    return [scalar_load(builder, builder.compute("resolve", builder.operand(operation, "addr"), result=element), ())]


def _as(builder: Builder, name: str, source: Value, destination: Value) -> list[Value]:
    builder.instruction(name, {"src": [source], "dst": [destination]}, DEFINITIONS[HIVM + name].defaults)
    return []


def _copy(builder: Builder, operation: Operation) -> list[Value]:
    source, target = builder.operand(operation, "source"), builder.operand(operation, "target")
    name = {(GLOBAL, "UB"): "load", ("UB", GLOBAL): "store"}.get((source.space or "", target.space or ""), "copy")
    return _as(builder, name, source, target)


def _fill(builder: Builder, operation: Operation) -> list[Value]:
    return _as(builder, "vbrc", builder.operand(operation, "inputs"), builder.operand(operation, "outputs"))


def _assert(builder: Builder, operation: Operation) -> list[Value]:
    attributes = {"debugtype": "assert", "prefix": str(operation.attributes["msg"]), "hex": False}
    builder.instruction("debug", {"arg": builder.group(operation, "arg")}, attributes)
    return []


RULES: dict[str, Rule] = {
    **{name: _instruction for name in DEFINITIONS if name.startswith(HIVM)},
    **{HIVM + name: _position for name in _POSITIONS},
    HIVM + "multi_buffer_counter": lambda builder, operation: [builder.count_runs(builder.ops)],
    HIVM + "anchor": lambda builder, operation: [],
    HIVM + "load_scalar": _load_through_pointer,
    "memref.load": lambda builder, op: load_element(builder, op, builder.group(op, "indices")),
    "memref.store": lambda builder, op: store_element(builder, op, builder.group(op, "indices")),
    "memref.copy": _copy,
    "linalg.fill": _fill,
    "cf.assert": _assert,
}
