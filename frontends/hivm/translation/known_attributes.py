"""Which attributes we understand, so that one that changes ordering or values is never ignored.

On a sync, lock or macro op, every attribute must be listed here. On any other HIVM op, those that belong to the op's
own syntax must be listed here or declared by the target: the rest are notes that compiler passes leave for each other.
An unknown attribute makes the run `unchecked`, by name and line. A listed one with an unknown value is refused.
"""

import re
from collections.abc import Collection

from tiletick.frontends.hivm.dialect import HIVM
from tiletick.frontends.hivm.translation.translator import StreamTranslator
from tiletick.frontends.mlir.syntax.tree import Operation
from tiletick.sim.io.source import InputError
from tiletick.sim.ir import unbound

_TABLE = {
    "set_flag wait_flag": "set_pipe wait_pipe static_event_id",
    "pipe_barrier": "pipe",
    "sync_block": "sync_block_mode flag_id tcube_pipe cube_pipe tvector_pipe vector_pipe",
    "sync_block_set sync_block_wait": "tcore_type tpipe pipe static_flag_id tsync_instr_mode",
    "create_sync_block_lock sync_block_lock sync_block_unlock free_lock_var": """
        ordering hivm.sync_block_lock_with_subblock sync_block_lock_with_subblock""",
    "dcci": "mode dataCacheKind",
    "multi_buffer_counter": "",
    "mmadL1 batchMmadL1": "a_transpose b_transpose enable_HF32 enable_I4 unit_flag_mode unit_flag_group_id",
    "Conv1dL1 Conv2dL1 Conv3dL1": "padding groups",
    "matmul mix_matmul mix_group_matmul": "aTranspose bTranspose descaleMode post_vector_func",
    "custom_macro": """
        name symbol bitcode source compile hivm.pipe_in hivm.pipe_out hivm.tcore_type hivm.vf_mode hivm.inline_mode
        sync_event_slots no_side_effect arg_attrs extra_attr extra_buffers_sizes extra_buffers_types
        gm_addr_args_indices indexing_map iterator_types max_rank""",
}
_OF_ORDERING_OPS = {HIVM + op: frozenset(names.split()) for ops, names in _TABLE.items() for op in ops.split()}

_SYNTAX_OF_OTHER_OPS = """
    arith atomic_kind broadcast broadcast_dims c0_pad_en cast channel_num channel_split collapse_reassociation
    compare_mode cum_dims debugtype descending dim disable_align dma_mode dst_continuous dstLayout dual_dst_mode enable
    eviction_policy flip_axis gather_axis hex idx index_mode init_out_buffer interleave_channel_nums is_signed isHP
    isSigned kind may_implicit_transpose_with_last_axis name no_side_effect pad_mode permutation pre_quant pre_relu
    prefix propagate_nan reduce_dims reverse round round_mode sort_axis srcLayout static_high static_low
    static_output_shape sub_block_idx tcoretype tie_break_left transpose type unit_flag_group_id unit_flag_mode
    unsigned_src"""
_OF_OTHER_OPS = frozenset(_SYNTAX_OF_OTHER_OPS.split())

# What passes write on sync and macro ops for later passes. The lowering to library calls reads none of it.
_PASS_NOTES = re.compile(
    r"""already_set_real_mkn | batch_matmul | dot_pad_only_k | fixpipe_\w*already_inserted | normalized_in_L0C
    | normalized_init_or_bias | hivm\.remain_in_l0c | outputAlreadyNormalized | conv3dDepthPadded
    | counter_previous | deferred_tail_fallback | fallback_not_exec | may_not_exec
    | \w+_to_fuse(_\d+)? | op_to_tile[_\d]+ | tiled_op | hivm\.tile_mix_cube_num | hivm\.inserted-\w+
    | hivm\.unordered_lock_post_loop_all_vector_sync | autoblockify\.\w+ | ssbuffer\.\w+""",
    re.VERBOSE,
)

# Pipes and event ids are judged by the target.
_VALUES: dict[str, Collection[str]] = {
    "ordering": ("ordered", "unordered"),
    "sync_block_mode": ("ALL", "ALL_CUBE", "ALL_VECTOR", "ALL_SUB_VECTOR", "BARRIER_CUBE", "BARRIER_VECTOR"),
    "tsync_instr_mode": (
        "INTRA_BLOCK_SYNCHRONIZATION",
        "INTER_SUBBLOCK_SYNCHRONIZATION",
        "INTER_BLOCK_SYNCHRONIZATION",
    ),
    "tcore_type": ("CUBE", "VECTOR", "CUBE_OR_VECTOR", "CUBE_AND_VECTOR"),
    "unit_flag_mode": ("DISABLED", "RESERVED", "ENABLED_WITHOUT_UPDATE", "ENABLED_WITH_UPDATE"),
}


def report_unknown_attributes(translator: StreamTranslator, operation: Operation) -> None:
    """Emits `unmodelled` for each that may matter and is not modelled. Raises for an unknown value of one that is."""
    for name in _VALUES.keys() & operation.attributes.keys():
        given = operation.attributes[name]
        for value in given if isinstance(given, tuple) and name == "unit_flag_mode" else [given]:
            if value not in _VALUES[name]:
                known = ", ".join(_VALUES[name])
                raise InputError(
                    f"{operation.name} with {name} = {value} is not modelled; the known values are {known}"
                )
    listed = _OF_ORDERING_OPS.get(operation.name)
    if listed is None:
        unknown = [name for name in operation.inherent if name in operation.attributes and name not in _OF_OTHER_OPS]
    else:
        unknown = [name for name in operation.attributes if name not in listed and not _PASS_NOTES.fullmatch(name)]
    for name in unknown:
        what = f"the attribute `{name}` of {operation.name} is not modelled, and may change what it does"
        # The target says nothing if its own declaration of that instruction has the attribute.
        instruction = operation.name.removeprefix(HIVM) if listed is None else ""
        translator.create(unbound.instruction("unmodelled"), what=what, instruction=instruction, attribute=name)
