"""The syntax of HIVM, and of the small dialects that come with it. `mlir/syntax/grammar.py` explains the notation.

An operation whose operands are `src* dst* temp_buffer?`, as those of most vector operations are, needs no line here.
"""

from typing import Any

from tiletick.frontends.mlir.syntax.attributes import AttributeSyntax
from tiletick.frontends.mlir.syntax.control import plain_region
from tiletick.frontends.mlir.syntax.grammar import Definition, Grammar
from tiletick.frontends.mlir.syntax.standard import STANDARD
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.frontends.mlir.syntax.values import ValueParser

HIVM = "hivm.hir."

_SCALARS = """offset strides dynamicSize dynamicSizes output_shape addrs low high dynamic_event_id dynamic_flag_id
    init_condition real_m real_k real_n left_padding_num right_padding_num sync_related_args unit_flag_cond"""
_MEMREFS = "source dst temp_buffer lock_var workspaceArg lockArg ping_pong_signal"
_KINDS = dict.fromkeys(_SCALARS.split(), "scalar") | dict.fromkeys(_MEMREFS.split(), "memref")
_UNORDERED = {"hivm.sync_block_lock_unordered", "sync_block_lock_unordered"}
_UNIT_CLAUSES = ("a_transpose", "b_transpose")

# fmt: off
# Clauses whose keyword is not the ODS name.
_CLAUSE_NAMES = {
    "atomic": "atomic_kind", "core_type": "tcoretype", "sync_instr_mode": "tsync_instr_mode", "tmps": "temp_buffers",
    "unit_flag": "unit_flag_mode", "tiling_params": "tilingParams", "comm_params": "commParams",
    "a_transpose": "aTranspose", "b_transpose": "bTranspose", "descale_mode": "descaleMode",
    "block_sizes": "blockSizes", "process_sizes": "processSizes", "swizzle_offset": "swizzleOffset",
    "swizzle_direction": "swizzleDirection", "epilogue_p_tiles": "epiloguePTiles", "workspace_ins": "workspaceIns",
    "post_vector_func_ins": "postVecFuncIns", "post_vector_func_outs": "postVecFuncOuts",
}
# fmt: on


def _clause(parser: ValueParser, operation: Operation, keyword: str) -> None:
    """`keyword = value`, `keyword(...)` or `keyword[...]`. It gives either operands or an attribute."""
    name = _CLAUSE_NAMES.get(keyword, keyword)
    operation.inherent += (name,)
    if keyword in _UNIT_CLAUSES:
        operation.attributes[name] = True
    elif keyword in ("low", "high"):
        parser.mixed_group(operation, name)
    elif parser.token in ("(", "["):
        closing = ")" if parser.take() == "(" else "]"
        if parser.token[:1] == "%" or parser.token == closing:
            operation.add(name, parser.typed_operands())
        else:
            operation.attributes[name] = parser.attribute()
            if keyword == "unit_flag" and parser.accept(","):
                operation.add("unit_flag_cond", parser.operands())
        parser.expect(closing)
    elif not (parser.accept("=") or parser.accept(":") or keyword == "pad_value"):
        raise parser.error(f"{operation.name} has no clause {keyword[:40]!r}", parser.index - 1)
    elif parser.token[:1] == "%":
        values = [parser.operand()]
        if parser.accept(":"):
            parser.check_types(values, [parser.type()])
        operation.add(name, values)
    else:
        operation.attributes[name] = parser.attribute()


def _normalise(operation: Operation) -> None:
    """Releases spell some attributes differently. This gives all of them the newest spelling."""
    attributes = operation.attributes
    if not attributes:
        return
    if attributes.pop("enable_nz2nd", False):
        attributes["dma_mode"] = "nz2nd"
    for key in attributes.keys() & _UNORDERED:
        del attributes[key]
        attributes["ordering"] = "unordered"
    if isinstance(attributes.get("unit_flag_mode"), str):
        attributes["unit_flag_mode"] = (attributes["unit_flag_mode"],)
    if isinstance(attributes.get("sync_event_slots"), tuple):
        attributes["sync_event_slots"] = tuple(map(_event_slot, attributes["sync_event_slots"]))


def _event_slot(written: object) -> tuple[str | None, str | None, str, str | None]:
    """A custom macro's slot in full: (set pipe, wait pipe, "wait", "set" or "internal", pinned event)."""
    words = [str(word) for word in (written if isinstance(written, tuple) else (written,))]
    pipes = [word for word in words if "PIPE_" in word]
    kind = next((word for word in words if word in ("wait", "set")), "internal")
    event = next((word for word in words if word.startswith("EVENT_ID")), None)
    return (pipes[0], pipes[1], kind, event) if len(pipes) == 2 else (None, None, kind, event)


def _drop_effects(mark: Operation) -> None:
    mark.attributes.pop("effects", None)


def _default_mode(flag: Operation) -> None:
    flag.attributes.setdefault("tsync_instr_mode", "INTRA_BLOCK_SYNCHRONIZATION")


_DEFINITIONS = dict(STANDARD)
_OF_EVERY_OP: dict[str, Any] = {"kinds": _KINDS, "clause": _clause, "normalise": _normalise}


def _define(prefix: str, names: str, *words: str, **rest: Any) -> None:
    definition = Definition.of(*words, **(_OF_EVERY_OP | rest))
    _DEFINITIONS.update((prefix + name, definition) for name in names.split())


def _structured(names: str, operands: str, ins: str = "src", outs: str = "dst", form: str = "") -> None:
    _define(HIVM, names, operands, form + " clauses", ins, outs)


# fmt: off
_define("scope.", "scope", reader=plain_region)
_define("scope.", "return", "operands*", "attrs $operands* { : types }")
_define("annotation.", "mark", "src values*", "$src attrs { keys = =keys } { values = [ $values* : types ] } : type",
        normalise=_drop_effects)
_define("memref_ext.", "alloc_workspace", "workspaceArg? dynamicSize* offset*",
        "( $dynamicSize* ) { from $workspaceArg } { offset = [ $offset* ] } attrs : { from type to } result")
_define("linalg.", "fill", "inputs* outputs*", "clauses", "inputs", "outputs")

# HIVMOps.td
_define(HIVM, "get_block_idx get_block_num get_sub_block_idx get_sub_block_num get_sys_cnt multi_buffer_counter",
        "", "attrs -> result")
_define(HIVM, "set_mask_norm init_debug finish_debug anchor", "", "attrs")
_define(HIVM, "set_ffts_base_addr", "ffts_base_addr", "attrs $ffts_base_addr")
_define(HIVM, "set_atomic", "", "kind = =kind { [ 'type = =type ] } attrs")
_define(HIVM, "set_ctrl", "", "=enable at ctrl [ =idx ] attrs")
_define(HIVM, "load_scalar", "addr", "attrs $addr : type -> result")
_define(HIVM, "dcci", "ptr?", "attrs ( =mode , =dataCacheKind { , $ptr : type } )")
_define(HIVM, "pointer_cast", "addrs* dynamicSizes*", "( $addrs* ) { [ $dynamicSizes* ] } attrs : result")
_define(HIVM, "bitcast", "src", "$src : type -> result attrs")
_define(HIVM, "convert_layout", "source output_shape*", "$source { output_shape @output_shape } attrs : signature")
_define(HIVM, "debug", "arg", "attrs $arg : type")
_structured("indirect_store", "dst offsets src mask?", "src offsets mask")
_structured("gather_load", "base indices burst_len mask? other? dst", "base indices burst_len mask other")
_structured("scatter_store", "indices data burst_len mask? base", "indices data burst_len mask", "base")
_structured("custom", "inputs* outputs* temp_buffers*", "inputs", "outputs", "attrs =name")
_structured("custom_macro", "inputs* outputs* temp_buffers* sync_related_args*", "inputs", "outputs", "attrs =name")

# HIVMSynchronizationOps.td
_define(HIVM, "set_flag wait_flag", "dynamic_event_id?", "[ =set_pipe , =wait_pipe , either:event_id ] attrs")
_define(HIVM, "pipe_barrier", "", "[ =pipe ] attrs")
_define(HIVM, "sync_block", "ffts_base_addr?", "attrs [ =sync_block_mode { , =flag_id } ] clauses")
_CROSS_CORE = "attrs [ =tcore_type , =tpipe , =pipe ] flag = either:flag_id clauses"
_define(HIVM, "sync_block_set", "dynamic_flag_id? ffts_base_addr?", _CROSS_CORE, normalise=_default_mode)
_define(HIVM, "sync_block_wait", "dynamic_flag_id?", _CROSS_CORE, normalise=_default_mode)
_define(HIVM, "create_sync_block_lock", "lockArg?", "{ from $lockArg } attrs : { from type to } result")
_define(HIVM, "sync_block_lock sync_block_unlock free_lock_var", "lock_var", "clauses")

# HIVMDMAOps.td
_structured("load", "src dst pad_value? left_padding_num? right_padding_num? init_condition?")
_structured("copy", "src dst pad_value?")
_structured("fixpipe", "src dst unit_flag_cond* quant_scale?")
_structured("nd2nz", "src dst pad_value? init_condition?")
_structured("store nz2nd atomic_rmw", "src dst")
_structured("atomic_cas", "src* dst")
_structured("atomic_xchg", "src dst mask?")

# HIVMMacroOps.td
_structured("mmadL1 batchMmadL1",
            """a b init_condition real_m real_k real_n ping_pong_signal? c sync_related_args* unit_flag_cond*
            per_channel_bias?""",
            "a b init_condition real_m real_k real_n per_channel_bias", "c")
_structured("Conv1dL1 Conv2dL1 Conv3dL1", "input weight bias? init init_condition sync_related_args*",
            "input weight init_condition bias", "init")
_TILING = "bias? descale? blockSizes* processSizes* swizzleOffset? swizzleDirection? epiloguePTiles? c"
_structured("matmul", f"a b tilingParams? {_TILING}", "a b", "c")
_structured("mix_matmul", f"a b postVecFuncIns* workspaceIns* tilingParams? commParams? {_TILING}", "a b", "c")
_structured("mix_group_matmul",
            f"a b tokens_per_expert postVecFuncIns* postVecFuncOuts* workspaceIns* tilingParams? commParams? {_TILING}",
            "a b tokens_per_expert", "c")

# HIVMVectorOps.td
_structured("vbrc vtranspose vcumsum vcumprod", "src dst temp_buffer?")
_structured("vreduce", "src dst* temp_buffer? indices?", form="attrs =arith")
_structured("varange", "dst offset? strides*", "")
_structured("vinterleave", "src* dst temp_buffer?")
_structured("vdeinterleave", "src dst*")
_structured("vpad", "src dst pad_value low* high*")
_structured("vgather", "src indices dst temp_buffer?")
_structured("vgathermask", "src mask dst*")
_structured("vsort", "src dst* temp_buffer?")
# fmt: on

VECTOR_OP = Definition.of("src* dst* temp_buffer?", "clauses", "src", "dst", **_OF_EVERY_OP)
"""How any other `hivm.hir.X ins(...) outs(...)` is read."""

GRAMMAR = Grammar(
    _DEFINITIONS,
    open_dialects={HIVM: VECTOR_OP},
    added_groups=("ping_pong_signal?", "temp_buffer?"),  # by release 2.1.0
    attributes=AttributeSyntax(
        spaces={0: None, "zero": None, 1: "gm", 2: "cbuf", 3: "ca", 4: "cb", 5: "cc", 6: "ub"},
        known_by_name=("#hivm.block", "#hivm.sub_block"),  # their parameter is only an axis
    ),
)
