#map = affine_map<(d0)[s0, s1] -> (((d0 - s0) floordiv s1) mod 2)>
#map1 = affine_map<(d0) -> (-d0 + 8, d0 ceildiv 3)>
#map2 = affine_map<(d0, d1)[s0] -> (d0 + s0, d1)>
#map3 = affine_map<(d0) -> (0, d0 floordiv 2)>
#map4 = affine_map<() -> (0)>
#map5 = affine_map<() -> (8)>
#map6 = affine_map<()[s0] -> (0, s0 - 4)>
#map7 = affine_map<()[s0] -> (s0)>
#map8 = affine_map<(d0, d1) -> (d1, d0)>
#set = affine_set<(d0)[s0] : (-d0 + s0 >= 0, d0 mod 2 == 0)>
"builtin.module"() <{sym_name = "outer"}> ({
  "memref.global"() <{sym_name = "table", sym_visibility = "private", type = memref<2xi64>}> : () -> ()
  "func.func"() <{function_type = (i32) -> (i32, f32), sym_name = "declared", sym_visibility = "private"}> ({
  }) : () -> ()
  "func.func"() <{function_type = (index, i1, i32) -> index, sym_name = "control"}> ({
  ^bb0(%arg14: index, %arg15: i1, %arg16: i32):
    %5 = "arith.constant"() <{value = 0 : index}> : () -> index
    %6 = "arith.constant"() <{value = 1 : index}> : () -> index
    %7 = "arith.constant"() <{value = 0xFF800000 : f32}> : () -> f32
    %8 = "arith.constant"() <{value = -5.000000e-01 : bf16}> : () -> bf16
    %9:2 = "scf.for"(%5, %arg14, %6, %5, %6) ({
    ^bb0(%arg22: index, %arg23: index, %arg24: index):
      %20 = "affine.apply"(%arg22, %5, %arg14) <{map = #map}> : (index, index, index) -> index
      %21 = "affine.min"(%20) <{map = #map1}> : (index) -> index
      "scf.yield"(%arg24, %21) : (index, index) -> ()
    }) {tag = "a \22quoted\22 name\0A"} : (index, index, index, index, index) -> (index, index)
    %10 = "scf.while"(%9#1) ({
    ^bb0(%arg21: index):
      %19 = "arith.cmpi"(%arg21, %arg14) <{predicate = 6 : i64}> : (index, index) -> i1
      "scf.condition"(%19, %arg21) : (i1, index) -> ()
    }, {
    ^bb0(%arg20: index):
      %18 = "arith.addi"(%arg20, %9#0) <{overflowFlags = #arith.overflow<nsw>}> : (index, index) -> index
      "scf.yield"(%18) : (index) -> ()
    }) {note} : (index) -> index
    %11 = "scf.index_switch"(%10) <{cases = array<i64: 2>}> ({
      "scf.yield"(%6) : (index) -> ()
    }, {
      "scf.yield"(%5) : (index) -> ()
    }) : (index) -> index
    %12 = "scf.execute_region"() ({
      "scf.yield"(%11) : (index) -> ()
    }) : () -> index
    "scf.forall"(%arg14) <{operandSegmentSizes = array<i32: 0, 1, 0, 0>, staticLowerBound = array<i64: 0, 0>, staticStep = array<i64: 1, 1>, staticUpperBound = array<i64: 2, -9223372036854775808>}> ({
    ^bb0(%arg18: index, %arg19: index):
      %17 = "arith.cmpf"(%7, %7) <{fastmath = #arith.fastmath<fast>, predicate = 13 : i64}> : (f32, f32) -> i1
      "scf.forall.in_parallel"() ({
      ^bb0:
      }) : () -> ()
    }) : (index) -> ()
    "scf.parallel"(%5, %arg14, %6) <{operandSegmentSizes = array<i32: 1, 1, 1, 0>}> ({
    ^bb0(%arg17: index):
      %16:2 = "arith.mulsi_extended"(%arg16, %arg16) : (i32, i32) -> (i32, i32)
      "scf.reduce"() : () -> ()
    }) : (index, index, index) -> ()
    %13:2 = "func.call"(%arg16) <{callee = @declared}> : (i32) -> (i32, f32)
    "cf.assert"(%arg15) <{msg = "never"}> : (i1) -> ()
    "cf.switch"(%arg16, %5, %12)[^bb3, ^bb2, ^bb3] <{case_operand_segments = array<i32: 0, 1>, case_values = dense<[4, -1]> : vector<2xi32>, operandSegmentSizes = array<i32: 1, 1, 1>}> : (i32, index, index) -> ()
  ^bb1:  // pred: ^bb2
    "cf.br"(%14)[^bb3] : (index) -> ()
  ^bb2:  // pred: ^bb0
    %14 = "arith.muli"(%12, %12) <{overflowFlags = #arith.overflow<none>}> : (index, index) -> index
    "cf.cond_br"(%arg15, %14)[^bb1, ^bb3] <{operandSegmentSizes = array<i32: 1, 0, 1>}> : (i1, index) -> ()
  ^bb3(%15: index):  // 4 preds: ^bb0, ^bb0, ^bb1, ^bb2
    "func.return"(%15) : (index) -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<8x8xindex>, index) -> (), sym_name = "affine"}> ({
  ^bb0(%arg9: memref<8x8xindex>, %arg10: index):
    %3 = "affine.for"(%arg10, %arg10, %arg10) <{lowerBoundMap = #map6, operandSegmentSizes = array<i32: 1, 1, 1>, step = 2 : index, upperBoundMap = #map7}> ({
    ^bb0(%arg11: index, %arg12: index):
      "affine.for"() <{lowerBoundMap = #map4, operandSegmentSizes = array<i32: 0, 0, 0>, step = 1 : index, upperBoundMap = #map5}> ({
      ^bb0(%arg13: index):
        "affine.if"(%arg13, %arg10) ({
          %4 = "affine.load"(%arg9, %arg13, %arg11, %arg10) <{map = #map2}> : (memref<8x8xindex>, index, index, index) -> index
          "affine.store"(%4, %arg9, %arg13) <{map = #map3}> : (index, memref<8x8xindex>, index) -> ()
          "affine.yield"() : () -> ()
        }, {
        }) {condition = #set} : (index, index) -> ()
        "affine.yield"() : () -> ()
      }) : () -> ()
      "affine.yield"(%arg11) : (index) -> ()
    }) : (index, index, index) -> index
    "func.return"() : () -> ()
  }) : () -> ()
  "func.func"() <{function_type = (memref<16x16xf32, #hivm.address_space<gm>>, memref<16x16xf32, #hivm.address_space<ub>>, memref<16x16xf32, #hivm.address_space<ub>>, memref<16xf32, #hivm.address_space<ub>>, i64, index, f32, memref<16xi32, #hivm.address_space<ub>>, memref<32xf32, #hivm.address_space<ub>>) -> (), sym_name = "data"}> ({
  ^bb0(%arg0: memref<16x16xf32, #hivm.address_space<gm>>, %arg1: memref<16x16xf32, #hivm.address_space<ub>>, %arg2: memref<16x16xf32, #hivm.address_space<ub>>, %arg3: memref<16xf32, #hivm.address_space<ub>>, %arg4: i64, %arg5: index, %arg6: f32, %arg7: memref<16xi32, #hivm.address_space<ub>>, %arg8: memref<32xf32, #hivm.address_space<ub>>):
    %0 = "arith.constant"() <{value = 0 : index}> : () -> index
    %1:6 = "memref.extract_strided_metadata"(%arg1) : (memref<16x16xf32, #hivm.address_space<ub>>) -> (memref<f32, #hivm.address_space<ub>>, index, index, index, index, index)
    %2 = "memref.transpose"(%arg1) <{permutation = #map8}> : (memref<16x16xf32, #hivm.address_space<ub>>) -> memref<16x16xf32, strided<[1, 16]>, #hivm.address_space<ub>>
    "hivm.hir.load"(%arg0, %arg1, %arg6, %0) <{operandSegmentSizes = array<i32: 1, 1, 1, 1, 0, 0>, pad_mode = #hivm.padmode<PadValue>}> : (memref<16x16xf32, #hivm.address_space<gm>>, memref<16x16xf32, #hivm.address_space<ub>>, f32, index) -> ()
    "hivm.hir.store"(%arg1, %arg0) <{atomic_kind = #hivm.atomic_kind<add>}> : (memref<16x16xf32, #hivm.address_space<ub>>, memref<16x16xf32, #hivm.address_space<gm>>) -> ()
    "hivm.hir.vadd"(%arg1, %arg6, %arg2, %arg3) <{broadcast = array<i64>, operandSegmentSizes = array<i32: 2, 1, 1>, transpose = array<i64>}> : (memref<16x16xf32, #hivm.address_space<ub>>, f32, memref<16x16xf32, #hivm.address_space<ub>>, memref<16xf32, #hivm.address_space<ub>>) -> ()
    "hivm.hir.varange"(%arg7, %0, %arg5) <{operandSegmentSizes = array<i32: 1, 1, 1>}> : (memref<16xi32, #hivm.address_space<ub>>, index, index) -> ()
    "hivm.hir.vgather"(%arg3, %arg7, %arg3) : (memref<16xf32, #hivm.address_space<ub>>, memref<16xi32, #hivm.address_space<ub>>, memref<16xf32, #hivm.address_space<ub>>) -> ()
    "hivm.hir.vpad"(%arg3, %arg8, %arg6, %arg5) <{operandSegmentSizes = array<i32: 1, 1, 1, 1, 0>, static_high = array<i64: 8>, static_low = array<i64: -9223372036854775808>}> : (memref<16xf32, #hivm.address_space<ub>>, memref<32xf32, #hivm.address_space<ub>>, f32, index) -> ()
    "hivm.hir.vconcat"(%arg3, %arg3, %arg8) <{dim = 0 : i64}> : (memref<16xf32, #hivm.address_space<ub>>, memref<16xf32, #hivm.address_space<ub>>, memref<32xf32, #hivm.address_space<ub>>) -> ()
    "hivm.hir.vinterleave"(%arg3, %arg3, %arg8) <{interleave_channel_nums = 2 : i64, operandSegmentSizes = array<i32: 2, 1, 0>}> : (memref<16xf32, #hivm.address_space<ub>>, memref<16xf32, #hivm.address_space<ub>>, memref<32xf32, #hivm.address_space<ub>>) -> ()
    "hivm.hir.vflip"(%arg3, %arg3) <{flip_axis = 0 : i64}> : (memref<16xf32, #hivm.address_space<ub>>, memref<16xf32, #hivm.address_space<ub>>) -> ()
    "hivm.hir.vsort"(%arg3, %arg3) <{descending = true, operandSegmentSizes = array<i32: 1, 1, 0>, sort_axis = 0 : i64}> : (memref<16xf32, #hivm.address_space<ub>>, memref<16xf32, #hivm.address_space<ub>>) -> ()
    "hivm.hir.matmul"(%arg0, %arg0, %arg4, %arg4, %arg0) <{aTranspose, operandSegmentSizes = array<i32: 1, 1, 0, 0, 0, 0, 0, 1, 1, 0, 1>}> : (memref<16x16xf32, #hivm.address_space<gm>>, memref<16x16xf32, #hivm.address_space<gm>>, i64, i64, memref<16x16xf32, #hivm.address_space<gm>>) -> ()
    "hivm.hir.debug"(%arg6) <{debugtype = "print", hex = false, prefix = " x: "}> : (f32) -> ()
    "hivm.hir.dcci"() <{dataCacheKind = #hivm.DataCacheKind<all>, mode = #hivm.DCCIMode<all_cache_lines>}> : () -> ()
    "hivm.hir.set_atomic"() <{kind = #hivm.atomic_kind<add>, type = f32}> : () -> ()
    "hivm.hir.sync_block"(%arg4) <{flag_id = 1 : i16, sync_block_mode = #hivm.sync_block_mode<ALL_VECTOR>, tvector_pipe = #hivm.pipe<PIPE_MTE3>}> : (i64) -> ()
    "hivm.hir.sync_block_set"(%arg4) <{operandSegmentSizes = array<i32: 1, 0>, pipe = #hivm.pipe<PIPE_S>, tcore_type = #hivm.tcore_type<VECTOR>, tpipe = #hivm.pipe<PIPE_MTE3>, tsync_instr_mode = #hivm.sync_block_instr_mode<INTER_BLOCK_SYNCHRONIZATION>}> : (i64) -> ()
    "hivm.hir.set_flag"() <{set_pipe = #hivm.pipe<PIPE_V>, static_event_id = #hivm.event<EVENT_ID1>, wait_pipe = #hivm.pipe<PIPE_MTE3>}> : () -> ()
    "annotation.mark"(%arg1, %arg5) <{keys = ["size"]}> : (memref<16x16xf32, #hivm.address_space<ub>>, index) -> ()
    "func.return"() : () -> ()
  }) : () -> ()
}) : () -> ()

