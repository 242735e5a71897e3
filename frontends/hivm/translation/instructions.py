"""The operations that become instructions of the target: `hivm.hir.X` is the machine op `X`, with ODS roles."""

from collections.abc import Sequence
from functools import partial

from tiletick.frontends.hivm.dialect import GRAMMAR, HIVM, VECTOR_OP
from tiletick.frontends.hivm.translation.translator import PING_PONG_SIGNAL, StreamTranslator
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.translation.control import no_effect
from tiletick.frontends.mlir.translation.scalar import conversion
from tiletick.frontends.mlir.translation.translator import Rule, memref_type
from tiletick.sim.dtypes import I64, UNSIGNED
from tiletick.sim.io.source import InputError
from tiletick.sim.ir.arithmetic import Bitcast
from tiletick.sim.ir.layout import GLOBAL
from tiletick.sim.ir.positions import BlockCount, BlockIndex, PositionOp, SubCount, SubIndex
from tiletick.sim.ir.values import BufferType, Value
from tiletick.sim.ir.views import Resolve, Retype

_POSITIONS = {
    "get_block_idx": BlockIndex,
    "get_block_num": BlockCount,
    "get_sub_block_idx": SubIndex,
    "get_sub_block_num": SubCount,
}
_SAYS_UNSIGNED = [("is_signed", False), ("isSigned", False), ("unsigned_src", True)]
_UNSIGNED_FORMS = {"vmodui": "vmod"}
_ONE_ELEMENT_TYPE = ("load", "store", "vadd", "vsub", "vmul", "vdiv", "vmax", "vmin")
_GLOBAL_OPERAND = {"load": "src", "store": "dst"}
_COPIES: dict[tuple[str | None, str | None], str] = {(GLOBAL, "UB"): "load", ("UB", GLOBAL): "store"}


def _verify_types(name: str, operation: Operation) -> None:
    """Slips that the dialect's verifier refuses, and that would otherwise run as something else."""
    types = {role: [memref_type(v) for v in operation.group(role) if v.is_memref] for role in ("src", "dst")}
    elements = dict.fromkeys(str(type.element) for group in types.values() for type in group)
    if len(elements) > 1:
        raise InputError(f"{operation.name} needs one element type, not {' and '.join(elements)}; `vcast` converts")
    role = _GLOBAL_OPERAND.get(name)
    if role and any(type.space not in (None, "gm") for type in types[role]):
        raise InputError(f"the `{role}` of {operation.name} must be in global memory; `ins` is read and `outs` written")


def instruction(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    name, attributes = operation.name.removeprefix(HIVM), dict(operation.attributes)
    if name in _ONE_ELEMENT_TYPE:
        _verify_types(name, operation)
    roles = GRAMMAR.definitions.get(operation.name, VECTOR_OP).roles
    for role in operation.operands.keys() - roles:
        raise InputError(f"the operand {role} of {operation.name} is not modelled")
    groups = {role: translator.group(operation, role) for role in roles if role in operation.operands}
    if groups.pop(PING_PONG_SIGNAL, None):
        attributes[PING_PONG_SIGNAL] = True
    if name == "vreduce" and str(attributes["arith"]).endswith("_with_index"):
        attributes["arith"] += "_left" if attributes.get("tie_break_left", True) else "_right"
    if name in _UNSIGNED_FORMS or not attributes.items().isdisjoint(_SAYS_UNSIGNED):
        name = _UNSIGNED_FORMS.get(name, name)
        for role in ("src", "dst"):
            groups[role] = [_as_unsigned(translator, value) for value in groups.get(role, ())]
    results = translator.fresh(operation.results)
    translator.instruction(name, groups, attributes, *results)
    return results


def _as_unsigned(translator: StreamTranslator, value: Value) -> Value:
    """MLIR's integers have no sign, so an op says by an attribute that it takes them as unsigned."""
    if value.dtype.kind != "int" or value.dtype.bits < 8:
        return value
    dtype = UNSIGNED[value.dtype.bits]
    if not isinstance(value.type, BufferType):
        return translator.emit(Bitcast, [value], dtype)
    return translator.create(Retype, [value], [Value(value.type._replace(dtype=dtype), value.name)]).result


def _position(kind: type[PositionOp], translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    return [translator.emit(kind, (), I64)]


def _load_through_pointer(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    (result,) = translator.fresh(operation.results)
    element = translator.emit(Resolve, [translator.operand(operation, "addr")], BufferType(result.dtype, (), GLOBAL))
    return [translator.load_element(element, ())]


def _copy(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    source, target = translator.operand(operation, "source"), translator.operand(operation, "target")
    translator.instruction(_COPIES.get((source.space, target.space), "copy"), {"src": [source], "dst": [target]}, {})
    return ()


def _fill(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    value, target = translator.operand(operation, "inputs"), translator.operand(operation, "outputs")
    translator.instruction("vbrc", {"src": [value], "dst": [target]}, {})
    return ()


def _assert(translator: StreamTranslator, operation: Operation) -> Sequence[Value]:
    attributes = {"debugtype": "assert", "prefix": str(operation.attributes["msg"]), "hex": False}
    translator.instruction("debug", {"arg": translator.group(operation, "arg")}, attributes)
    return ()


RULES: dict[str, Rule] = {
    **{name: instruction for name in GRAMMAR.definitions if name.startswith(HIVM)},
    **{HIVM + name: partial(_position, kind) for name, kind in _POSITIONS.items()},
    HIVM + "multi_buffer_counter": lambda translator, operation: [translator.count_runs(translator.ops)],
    HIVM + "anchor": no_effect,
    HIVM + "bitcast": conversion,
    HIVM + "load_scalar": _load_through_pointer,
    "memref.copy": _copy,
    "linalg.fill": _fill,
    "cf.assert": _assert,
}
