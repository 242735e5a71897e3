module {
  func.func @kernel(%arg0: memref<32x32xf16, #hivm.address_space<gm>>, %arg1: index) {
    %c32 = arith.constant 32 : index
    %c2 = arith.constant 2 : index
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %true = arith.constant true
    %c0_i64 = arith.constant 0 : i64
    %c1_i64 = arith.constant 1 : i64
    %c-1_i64 = arith.constant -1 : i64
    %c0_i32 = arith.constant 0 : i32
    %alloca = memref.alloca() {hivm.ping_pong_signal} : memref<i32>
    memref.store %c0_i32, %alloca[] : memref<i32>
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    scf.for %arg2 = %c0 to %c2 step %c1 {
      %0 = hivm.hir.multi_buffer_counter -> i64
      %1 = arith.index_cast %0 : i64 to index
      %2 = arith.index_cast %1 : index to i64
      %3 = arith.cmpi eq, %arg1, %c0 : index
      scf.if %3 {
        %4 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
        hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%4 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
        %5 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf32, #hivm.address_space<cc>>
        hivm.hir.mmadL1 ins(%4, %4, %true, %c32, %c32, %c32 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%5 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) ping_pong_signal(%alloca : memref<i32>) sync_related_args(%c0_i64, %c-1_i64, %c-1_i64, %c1_i64, %2, %c0_i64, %c1_i64 : i64, i64, i64, i64, i64, i64, i64)
        hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
      } else {
        %4 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
        hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%4 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
        hivm.hir.pipe_barrier[<PIPE_MTE2>]
      }
    }
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    return
  }
}
