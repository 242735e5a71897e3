"""The operations we can read, as tables that follow their ODS definitions.

`operands` lists an operation's groups in ODS order: `name` takes one value, `name?` at most one, `name*` any number.

`form` spells its custom syntax, in words that `custom.py` interprets:

    $x  one operand         $x*  a list of them     @x  `[4, %n]`: operands x and attribute static_x
    =x  an attribute        attrs  a dictionary     ^x  a successor, with its operands as group x
    type, types  skipped    result, results         { a ... }  present only if the token `a` is
    clauses  HIVM's `ins(...) outs(...) key = value key(...)`, in any order
    kind:x  an attribute with a syntax of its own; `either:x` is operand dynamic_x or attribute static_x
    flags, literal, index, again, last, boolean, element, signature  the other ways in which types are given

Any other word stands for itself. Operations with regions have no `form`: `control.py` reads them.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

HIVM = "hivm.hir."


class Definition(NamedTuple):
    operands: tuple[str, ...]
    form: tuple[str, ...]
    ins: tuple[str, ...]  # the groups that `ins(...)` fills
    outs: tuple[str, ...]
    defaults: Mapping[str, Any]  # attributes that custom form leaves out
    kinds: Mapping[str, str]  # "scalar" or "memref", for the groups that take only one of them


DEFINITIONS: dict[str, Definition] = {}

# Custom form often omits the types of these groups, so they are known by their names.
_SCALARS = """offset sizes strides dynamicSize dynamicSizes output_shape byte_shift index addrs low high lowerBound
    upperBound step dynamicLowerBound dynamicUpperBound dynamicStep lowerBoundOperands upperBoundOperands flag
    dynamic_event_id dynamic_flag_id init_condition real_m real_k real_n left_padding_num right_padding_num
    sync_related_args unit_flag_cond"""
_MEMREFS = "memref source target dst temp_buffer lock_var workspaceArg lockArg ping_pong_signal"
_KINDS = dict.fromkeys(_SCALARS.split(), "scalar") | dict.fromkeys(_MEMREFS.split(), "memref")
_OUTSIDE_HIVM = _KINDS | {"indices": "scalar", "offsets": "scalar"}


def _define(
    prefix: str, names: str, operands: str = "", form: str = "", ins: str = "", outs: str = "", **defaults: Any
) -> None:
    groups = tuple(operands.split())
    by_name = {group.rstrip("?*"): group for group in groups}
    definition = Definition(
        groups,
        tuple(form.split()),
        tuple(by_name[name] for name in ins.split()),
        tuple(by_name[name] for name in outs.split()),
        defaults,
        _KINDS if prefix == HIVM else _OUTSIDE_HIVM,
    )
    DEFINITIONS.update(dict.fromkeys((prefix + name for name in names.split()), definition))


def _structured(
    names: str, operands: str, ins: str = "src", outs: str = "dst", form: str = "", **defaults: Any
) -> None:
    _define(HIVM, names, operands, form + " clauses", ins, outs, **defaults)


# fmt: off
# builtin, func, cf, scf, scope, annotation
_define("", "builtin.module func.func scf.execute_region scope.scope scf.forall.in_parallel memref.alloca_scope")
_define("", "func.return scf.yield scope.return affine.yield memref.alloca_scope.return", "operands*",
        "attrs $operands* { : types }")
_define("builtin.", "unrealized_conversion_cast", "inputs*", "$inputs* { : types } to results attrs")
_define("func.", "call", "operands*", "=callee ( $operands* ) attrs : signature")
_define("cf.", "br", "destOperands*", "^destOperands attrs")
_define("cf.", "cond_br", "condition trueDestOperands* falseDestOperands*",
        "$condition , ^trueDestOperands , ^falseDestOperands attrs")
_define("cf.", "switch", "flag defaultOperands* caseOperands*")
_define("cf.", "assert", "arg", "$arg , =msg attrs")
_define("scf.", "for", "lowerBound upperBound step initArgs*")
_define("scf.", "if", "condition")
_define("scf.", "while", "inits*")
_define("scf.", "condition", "condition args*", "( $condition ) attrs $args* { : types }")
_define("scf.", "index_switch", "arg")
_define("scf.", "forall", "dynamicLowerBound* dynamicUpperBound* dynamicStep* outputs*")
_define("scf.", "parallel", "lowerBound* upperBound* step* initVals*")
_define("scf.", "reduce", "operands*")
_define("annotation.", "mark", "src values*",
        "$src attrs { keys = =keys } { values = [ $values* : types ] } : type")

# arith, math, affine
_define("arith.", "constant", "", "attrs =value literal")
_define("arith.", """addi subi muli divsi divui ceildivsi ceildivui floordivsi remsi remui andi ori xori shli shrsi
        shrui minsi minui maxsi maxui addf subf mulf divf remf minimumf maximumf minnumf maxnumf""",
        "lhs rhs", "$lhs , $rhs flags attrs : result")
_define("arith.", "mulsi_extended mului_extended", "lhs rhs", "$lhs , $rhs attrs : result again")
_define("arith.", "addui_extended", "lhs rhs", "$lhs , $rhs attrs : results")
_define("arith.", "cmpi cmpf", "lhs rhs", "=predicate , $lhs , $rhs flags attrs : boolean")
_define("arith.", "select", "condition true_value false_value",
        "$condition , $true_value , $false_value attrs : last")
_define("arith.", "index_cast index_castui extsi extui trunci extf truncf sitofp uitofp fptosi fptoui bitcast",
        "in", "$in flags attrs : type to result")
_define("arith.", "negf", "operand", "$operand flags attrs : result")
_define("math.", """absf absi sqrt rsqrt cbrt exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh
        tanh asinh acosh atanh erf ceil floor round roundeven trunc ctlz cttz ctpop""",
        "operand", "$operand flags attrs : result")
_define("math.", "powf ipowi atan2 copysign", "lhs rhs", "$lhs , $rhs flags attrs : result")
_define("math.", "fpowi", "lhs rhs", "$lhs , $rhs flags attrs : result , type")
_define("math.", "isnan isinf isfinite", "operand", "$operand flags attrs : boolean")
_define("math.", "fma", "a b c", "$a , $b , $c flags attrs : result")
_define("affine.", "apply min max", "operands*", "=map ( $operands* ) { [ $operands* ] } attrs index")
_define("affine.", "load", "memref indices*", "$memref subscripts:indices attrs : element")
_define("affine.", "store", "value memref indices*", "$value , $memref subscripts:indices attrs : type")
_define("affine.", "for", "lowerBoundOperands* upperBoundOperands* inits*")
_define("affine.", "if", "operands*")

# memref, memref_ext
_define("memref.", "alloc alloca", "dynamicSizes* symbolOperands*",
        "( $dynamicSizes* ) { [ $symbolOperands* ] } attrs : result")
_define("memref.", "dealloc", "memref", "$memref attrs : type")
_define("memref.", "assume_alignment", "memref", "$memref , number:alignment attrs : type")
_define("memref.", "cast memory_space_cast", "source", "$source attrs : type to result")
_define("memref.", "subview", "source offsets* sizes* strides*",
        "$source @offsets @sizes @strides attrs : type to result")
_define("memref.", "reinterpret_cast", "source offsets* sizes* strides*",
        "$source to offset : @offsets , sizes : @sizes , strides : @strides attrs : type to result")
_define("memref.", "view", "source byte_shift sizes*", "$source [ $byte_shift ] [ $sizes* ] attrs : type to result")
_define("memref.", "collapse_shape", "src", "$src =reassociation attrs : type into result")
_define("memref.", "expand_shape", "src output_shape*",
        "$src =reassociation { output_shape @output_shape } attrs : type into result")
_define("memref.", "reshape", "source shape", "$source ( $shape ) attrs : signature")
_define("memref.", "transpose", "in", "$in map:permutation attrs : type to result")
_define("memref.", "dim", "source index", "attrs $source , $index : type index")
_define("memref.", "rank", "memref", "$memref attrs : type index")
_define("memref.", "load", "memref indices*", "$memref [ $indices* ] attrs : element")
_define("memref.", "store", "value memref indices*", "$value , $memref [ $indices* ] attrs : type")
_define("memref.", "copy", "source target", "$source , $target attrs : type to type")
_define("memref.", "extract_strided_metadata extract_aligned_pointer_as_index", "source",
        "$source : type -> results attrs")
_define("memref.", "get_global", "", "=name : result attrs")
_define("memref.", "global")
_define("memref_ext.", "alloc_workspace", "workspaceArg? dynamicSize* offset*",
        "( $dynamicSize* ) { from $workspaceArg } { offset = [ $offset* ] } attrs : { from type to } result")

# What else reaches memref-level IR
_define("llvm.", "inttoptr ptrtoint", "arg", "$arg attrs : type to result")
_define("llvm.", "intr.assume", "cond", "$cond attrs : type")
_define("llvm.", "mlir.constant", "", "( =value ) attrs : result")
_define("", "llvm.mlir.undef llvm.mlir.poison ub.poison", "", "attrs : result")
_define("linalg.", "fill", "inputs* outputs*", "clauses", "inputs", "outputs")

# HIVMOps.td
_define(HIVM, "get_block_idx get_block_num get_sub_block_idx get_sub_block_num get_sys_cnt", "", "attrs -> result")
_define(HIVM, "multi_buffer_counter", "", "attrs -> result")
_define(HIVM, "set_mask_norm init_debug finish_debug", "", "attrs")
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
_define(HIVM, "sync_block_set", "dynamic_flag_id? ffts_base_addr?", _CROSS_CORE,
        tsync_instr_mode="INTRA_BLOCK_SYNCHRONIZATION")
_define(HIVM, "sync_block_wait", "dynamic_flag_id?", _CROSS_CORE,
        tsync_instr_mode="INTRA_BLOCK_SYNCHRONIZATION")
_define(HIVM, "anchor", "", "attrs")
_define(HIVM, "create_sync_block_lock", "lockArg?", "{ from $lockArg } attrs : { from type to } result")
_define(HIVM, "sync_block_lock sync_block_unlock free_lock_var", "lock_var", "clauses", ordering="ordered")

# HIVMDMAOps.td
_structured("load", "src dst pad_value? left_padding_num? right_padding_num? init_condition?",
            init_out_buffer=False, may_implicit_transpose_with_last_axis=False, tcoretype="CUBE_OR_VECTOR")
_structured("store", "src dst", may_implicit_transpose_with_last_axis=False)
_structured("copy", "src dst pad_value?")
_structured("fixpipe", "src dst unit_flag_cond* quant_scale?",
            dma_mode="normal", dual_dst_mode="NO_DUAL", pre_quant="NO_QUANT", pre_relu="NO_RELU", channel_split=False)
_structured("nd2nz", "src dst pad_value? init_condition?", init_out_buffer=False)
_structured("nz2nd atomic_rmw", "src dst")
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
_IN_FLIGHT: dict[str, Any] = {"transpose": (), "broadcast": ()}
_structured("vexp vabs vln vrelu vrsqrt vsqrt vrec vnot vadd vmul vsub vor vand vxor vshl vpow vsel",
            "src* dst* temp_buffer?", **_IN_FLIGHT)
_structured("vmax vmin", "src* dst* temp_buffer?", is_signed=True, **_IN_FLIGHT)
_structured("vdiv", "src* dst* temp_buffer?", isSigned=True, isHP=False, **_IN_FLIGHT)
_structured("vtanh vsin vcos verf vmulext vmulextui vmod vmodui", "src* dst*", **_IN_FLIGHT)
_structured("vcast", "src* dst* temp_buffer?", round_mode="rint", cast="cast_signed", **_IN_FLIGHT)
_structured("vshr", "src* dst* temp_buffer?", round=True, is_signed=True, **_IN_FLIGHT)
_structured("vcmp", "src* dst* temp_buffer?", compare_mode="eq", is_signed=True, **_IN_FLIGHT)
_structured("vbrc", "src dst temp_buffer?", broadcast_dims=())
_structured("vreduce", "src dst* temp_buffer? indices?", form="attrs =arith", unsigned_src=False,
            tie_break_left=True)
_structured("vtranspose", "src dst temp_buffer?", permutation=(), disable_align=False)
_structured("varange", "dst offset? strides*", "")
_structured("vinterleave", "src* dst temp_buffer?", interleave_channel_nums=2)
_structured("vdeinterleave", "src dst*", channel_num=2, index_mode="ALL_CHANNELS")
_structured("vflip", "src dst")
_structured("vmulextended", "src* dst* temp_buffer?")
_structured("vpad", "src dst pad_value low* high*")
_structured("vconcat", "src* dst")
_structured("vgather", "src indices dst temp_buffer?")
_structured("vgathermask", "src mask dst*")
_structured("vcumsum vcumprod", "src dst temp_buffer?", reverse=False)
_structured("vsort", "src dst* temp_buffer?", descending=False, sort_axis=-1)

# Operand groups that release 2.1.0 added. The generic form of an earlier release has no count for them.
ADDED_GROUPS = ("ping_pong_signal?", "temp_buffer?")

# Clauses whose keyword is not the ODS name.
CLAUSE_NAMES = {
    "atomic": "atomic_kind", "core_type": "tcoretype", "sync_instr_mode": "tsync_instr_mode", "tmps": "temp_buffers",
    "unit_flag": "unit_flag_mode", "tiling_params": "tilingParams", "comm_params": "commParams",
    "a_transpose": "aTranspose", "b_transpose": "bTranspose", "descale_mode": "descaleMode",
    "block_sizes": "blockSizes", "process_sizes": "processSizes", "swizzle_offset": "swizzleOffset",
    "swizzle_direction": "swizzleDirection", "epilogue_p_tiles": "epiloguePTiles", "workspace_ins": "workspaceIns",
    "post_vector_func_ins": "postVecFuncIns", "post_vector_func_outs": "postVecFuncOuts",
}

# Generic form numbers these.
PREDICATES = {
    "arith.cmpi": ("eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"),
    "arith.cmpf": ("false", "oeq", "ogt", "oge", "olt", "ole", "one", "ord", "ueq", "ugt", "uge", "ult", "ule", "une",
                   "uno", "true"),
}
# fmt: on
