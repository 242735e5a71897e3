module {
  func.func @kernel(%arg0: memref<32x32xf16, #hivm.address_space<gm>>) {
    %c8192_i64 = arith.constant 8192 : i64
    %c2048_i64 = arith.constant 2048 : i64
    %c4096_i64 = arith.constant 4096 : i64
    %c32 = arith.constant 32 : index
    %c2 = arith.constant 2 : index
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %true = arith.constant true
    %c-1_i64 = arith.constant -1 : i64
    %c0_i64 = arith.constant 0 : i64
    %c3_i64 = arith.constant 3 : i64
    %c1_i64 = arith.constant 1 : i64
    %c0_i32 = arith.constant 0 : i32
    %alloca = memref.alloca() {hivm.ping_pong_signal} : memref<i32>
    memref.store %c0_i32, %alloca[] : memref<i32>
    %0 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%0 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
    scf.for %arg1 = %c0 to %c2 step %c1 {
      %3 = hivm.hir.multi_buffer_counter -> i64
      %4 = arith.index_cast %3 : i64 to index
      %5 = arith.index_cast %4 : index to i64
      %6 = hivm.hir.pointer_cast(%c4096_i64) : memref<2x2x16x16xf32, #hivm.address_space<cc>>
      hivm.hir.mmadL1 ins(%0, %0, %true, %c32, %c32, %c32 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%6 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) ping_pong_signal(%alloca : memref<i32>) sync_related_args(%c1_i64, %c-1_i64, %c-1_i64, %c0_i64, %5, %c0_i64, %c1_i64 : i64, i64, i64, i64, i64, i64, i64)
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
      hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%0 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
      hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID1>]
    }
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID3>]
    %1 = hivm.hir.pointer_cast(%c2048_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%1 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID2>]
    %2 = hivm.hir.pointer_cast(%c8192_i64) : memref<2x2x16x16xf32, #hivm.address_space<cc>>
    hivm.hir.mmadL1 ins(%1, %0, %true, %c32, %c32, %c32 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%2 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) ping_pong_signal(%alloca : memref<i32>) sync_related_args(%c1_i64, %c3_i64, %c-1_i64, %c-1_i64, %c-1_i64, %c0_i64, %c1_i64 : i64, i64, i64, i64, i64, i64, i64)
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    return
  }
}
