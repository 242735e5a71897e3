"""The launch options that Triton-Ascend 3.6 knows. The names are the fields of `NPUOptions`, in its `compiler.py`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from tiletick.sim.io.did_you_mean import nearest
from tiletick.sim.io.source import InputError, Site

_CURRENT = """
    allowed_dot_input_precisions auto_vectorize_v2_max_fused_ops_num backend_name block_auto_contract
    block_batching_axis block_batching_backend_revision block_batching_factor block_batching_grid
    block_batching_implementation block_batching_layout block_compile_context buf_slot_num_of_crosscore
    buf_slot_num_of_gm buf_slot_num_of_veccore cluster_dims compile_mode debug default_dot_input_precision
    deprecated_fp8_dot_operand_dtypes deprecated_fp8_dtypes disable_auto_inject_block_sync disable_fma
    disable_size_align_for_cast disable_tightly_coupled_buffer_reuse enable_auto_bind_sub_block
    enable_auto_vectorize_v2 enable_cube_block_merge enable_dynamic_cv_pipeline enable_flatten enable_fp_fusion
    enable_graph_optimize enable_hivm_auto_cv_balance enable_hivm_batch_matmul enable_mixed_cv enable_outer_main_loop
    enable_persistent enable_preload enable_tla_mode enable_ubuf_saving enable_vf_stack_limit
    enable_warp_specialization extern_libs force_explicit_load_transpose hfusion_enable_multiple_consumer_fusion
    inject_barrier_all inject_block_all instrumentation_mode ir_override is_pure_simt launch_cooperative_grid
    limit_auto_multi_buffer_buffer limit_auto_multi_buffer_of_local_buffer
    limit_auto_multi_buffer_only_for_local_buffer max_num_imprecise_acc_default multibuffer multibuffer_mode num_ctas
    num_stages num_warps optimize_epilogue plan_memory_strategy prevec_max_fused_ops_num profile_scratch_size
    rule_mask sanitize_overflow set_workspace_multibuffer shared_mem_dynamic_size simt_optimization_mode
    superblock_factor supported_fp8_dtypes sync_solver target_arch tile_mix_cube_loop tile_mix_vector_loop unit_flag
    vf_fusion_mode
"""
# It warns of these, and goes on.
_DEPRECATED = """
    add_auto_scheduling allow_fp8e4nv arch auto_blockify_size auto_tile_and_bind_subblock bisheng_options code_motion
    compile_on_910_95 enable_auto_blockify enable_bishengir_simt_optimization enable_buffer_insert_optimization
    enable_cce_vf_auto_sync enable_cce_vf_remove_membar enable_cross_if_fusion enable_drop_unit_dims enable_linearize
    enable_mask_fallback_conversion enable_nd2nz_on_vector enable_select_analysis enable_simt_reorder_instruction
    enable_sync_block_lock enable_ub_refine_opt enable_vf_fusion force_simt_only force_simt_template
    graph_optimize_emit_remarks graph_optimize_max_rewrites_per_function graph_optimize_rule_mask
    graph_optimize_ub_capacity_bytes grid_num_tiles has_auto_blockify_blacklist_op inter_cache_num intra_cache_num
    kernel_name llvm_version load_cache_num mix_mode ops_reorder optimize_dynamic_offset parallel_mode
    simt_reorder_instruction storage_align stream use_bytecode vf_merge_level warp_size
"""
# tiletick's own, for an Ascend and for the other targets.
_OURS = "all_blocks_parallel autosync fold_grid inter_no_alias multibuffer_mixed_ub fidelity sharded"

VENDOR_OPTIONS = frozenset(f"{_CURRENT} {_DEPRECATED}".split())
KNOWN_OPTIONS = VENDOR_OPTIONS.union(_OURS.split())

_COMPILE_MODES = ("simd", "simd_simt_template", "unstructured_in_simt")
"""Those of the A2 and the A3, which have no SIMT unit."""


class RefusedOption(InputError):
    pass


class _Option(NamedTuple):
    name: str
    init: bool
    """False for one that no longer has an effect."""


def options_class() -> type:
    """As much of `NPUOptions` as tells a library which options there are."""
    current = set(_CURRENT.split())
    fields = {name: _Option(name, name in current) for name in sorted(VENDOR_OPTIONS)}
    return type("NPUOptions", (), {"__dataclass_fields__": fields})


def require_known_options(options: Mapping[str, Any], site: Site) -> None:
    for name in options:
        if name not in KNOWN_OPTIONS:
            guess = nearest(name, f"{_CURRENT} {_OURS}".split())
            raise RefusedOption(f"Triton-Ascend 3.6 has no launch option `{name}`{guess}", site)
    mode = "simt_only" if options.get("force_simt_only") else options.get("compile_mode", "simd")
    if mode not in _COMPILE_MODES:
        raise RefusedOption(f"on this chip `compile_mode` is one of {', '.join(_COMPILE_MODES)}, not {mode!r}", site)
