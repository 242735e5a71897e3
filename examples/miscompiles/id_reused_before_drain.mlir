module {
  func.func @kernel(%arg0: memref<32x32xf16, #hivm.address_space<gm>>) {
    %c0_i32 = arith.constant 0 : i32
    %c3_i64 = arith.constant 3 : i64
    %c4_i64 = arith.constant 4 : i64
    %c5_i64 = arith.constant 5 : i64
    %c6_i64 = arith.constant 6 : i64
    %c2_i64 = arith.constant 2 : i64
    %c1_i64 = arith.constant 1 : i64
    %c-1_i64 = arith.constant -1 : i64
    %true = arith.constant true
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c32 = arith.constant 32 : index
    %c8192_i64 = arith.constant 8192 : i64
    %c16384_i64 = arith.constant 16384 : i64
    %c20480_i64 = arith.constant 20480 : i64
    %c0_i64 = arith.constant 0 : i64
    %c2048_i64 = arith.constant 2048 : i64
    %0 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    annotation.mark %0 {hivm.multi_buffer = 2 : i32} : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    %1 = hivm.hir.pointer_cast(%c2048_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    annotation.mark %1 {hivm.multi_buffer = 2 : i32} : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    %alloca = memref.alloca() {hivm.ping_pong_signal} : memref<i32>
    memref.store %c0_i32, %alloca[] : memref<i32>
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
    scf.for %arg1 = %c0 to %c2 step %c1 {
      %2 = hivm.hir.multi_buffer_counter -> i64
      %3 = arith.remui %2, %c2_i64 : i64
      %4 = arith.index_cast %3 : i64 to index
      %5 = arith.index_cast %4 : index to i64
      %6 = arith.cmpi eq, %5, %c1_i64 : i64
      %7 = arith.select %6, %1, %0 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
      %8 = arith.index_cast %2 : i64 to index
      %9 = arith.index_cast %8 : index to i64
      %10 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf32, #hivm.address_space<cc>>
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
      hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%7 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
      hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID1>]
      %11 = hivm.hir.pointer_cast(%c8192_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
      hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%11 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
      hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
      hivm.hir.mmadL1 ins(%7, %11, %true, %c32, %c32, %c32 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%10 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) ping_pong_signal(%alloca : memref<i32>) sync_related_args(%c1_i64, %c0_i64, %c1_i64, %c2_i64, %9, %c0_i64, %c1_i64 : i64, i64, i64, i64, i64, i64, i64)
      hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
      hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID4>]
      scf.for %arg2 = %c0 to %c2 step %c1 {
        %12 = hivm.hir.multi_buffer_counter -> i64
        %13 = arith.index_cast %12 : i64 to index
        %14 = arith.index_cast %13 : index to i64
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID4>]
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID6>]
        scf.for %arg3 = %c0 to %c2 step %c1 {
          %18 = hivm.hir.multi_buffer_counter -> i64
          %19 = arith.index_cast %18 : i64 to index
          %20 = arith.index_cast %19 : index to i64
          %21 = arith.index_cast %18 : i64 to index
          %22 = arith.index_cast %21 : index to i64
          hivm.hir.mmadL1 ins(%7, %7, %true, %c32, %c32, %c32 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%10 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) ping_pong_signal(%alloca : memref<i32>) sync_related_args(%c-1_i64, %c-1_i64, %c-1_i64, %c-1_i64, %22, %c0_i64, %c1_i64 : i64, i64, i64, i64, i64, i64, i64)
          %23 = hivm.hir.pointer_cast(%c16384_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
          hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
          hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%23 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
          hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID3>]
          %24 = hivm.hir.pointer_cast(%c20480_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
          hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID6>]
          hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%24 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
          hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID2>]
          %25 = hivm.hir.pointer_cast(%c8192_i64) : memref<2x2x16x16xf32, #hivm.address_space<cc>>
          hivm.hir.mmadL1 ins(%23, %24, %true, %c32, %c32, %c32 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%25 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) ping_pong_signal(%alloca : memref<i32>) sync_related_args(%c3_i64, %c2_i64, %c5_i64, %c6_i64, %20, %c0_i64, %c1_i64 : i64, i64, i64, i64, i64, i64, i64)
        }
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID7>]
        hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID6>]
        %15 = hivm.hir.pointer_cast(%c16384_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID7>]
        hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%15 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID5>]
        %16 = hivm.hir.pointer_cast(%c20480_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID5>]
        hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%16 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID4>]
        %17 = hivm.hir.pointer_cast(%c8192_i64) : memref<2x2x16x16xf32, #hivm.address_space<cc>>
        hivm.hir.mmadL1 ins(%15, %16, %true, %c32, %c32, %c32 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%17 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) ping_pong_signal(%alloca : memref<i32>) sync_related_args(%c5_i64, %c4_i64, %c3_i64, %c4_i64, %14, %c0_i64, %c1_i64 : i64, i64, i64, i64, i64, i64, i64)
      }
      hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID4>]
    }
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
    return
  }
}
