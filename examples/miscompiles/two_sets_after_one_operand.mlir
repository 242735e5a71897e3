module {
  func.func @kernel(%arg0: memref<32x32xf16, #hivm.address_space<gm>>) {
    %c0_i32 = arith.constant 0 : i32
    %c3_i64 = arith.constant 3 : i64
    %c2_i64 = arith.constant 2 : i64
    %c1_i64 = arith.constant 1 : i64
    %true = arith.constant true
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %c32 = arith.constant 32 : index
    %c4096_i64 = arith.constant 4096 : i64
    %c0_i64 = arith.constant 0 : i64
    %c2048_i64 = arith.constant 2048 : i64
    %0 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    annotation.mark %0 {hivm.multi_buffer = 2 : i32} : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    %1 = hivm.hir.pointer_cast(%c2048_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    annotation.mark %1 {hivm.multi_buffer = 2 : i32} : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    %2 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    annotation.mark %2 {hivm.multi_buffer = 2 : i32} : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    %3 = hivm.hir.pointer_cast(%c2048_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    annotation.mark %3 {hivm.multi_buffer = 2 : i32} : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
    %alloca = memref.alloca() {hivm.ping_pong_signal} : memref<i32>
    memref.store %c0_i32, %alloca[] : memref<i32>
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
    hivm.hir.set_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
    scf.for %arg1 = %c0 to %c2 step %c1 {
      %4 = hivm.hir.multi_buffer_counter -> i64
      %5 = arith.remui %4, %c2_i64 : i64
      %6 = arith.index_cast %5 : i64 to index
      %7 = arith.index_cast %6 : index to i64
      %8 = arith.cmpi eq, %7, %c1_i64 : i64
      %9 = arith.select %8, %1, %0 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
      %10 = arith.remui %4, %c2_i64 : i64
      %11 = arith.index_cast %10 : i64 to index
      %12 = arith.index_cast %11 : index to i64
      %13 = arith.cmpi eq, %12, %c1_i64 : i64
      %14 = arith.select %13, %3, %2 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
      %15 = arith.remui %4, %c2_i64 : i64
      %16 = arith.index_cast %15 : i64 to index
      %17 = arith.index_cast %16 : index to i64
      %18 = arith.cmpi eq, %17, %c1_i64 : i64
      %19 = arith.select %18, %c1_i64, %c0_i64 : i64
      %20 = arith.index_cast %4 : i64 to index
      %21 = arith.index_cast %20 : index to i64
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, %19]
      hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%14 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
      %22 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
      hivm.hir.pipe_barrier[<PIPE_MTE2>]
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
      hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%22 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
      %23 = hivm.hir.pointer_cast(%c0_i64) : memref<2x2x16x16xf32, #hivm.address_space<cc>>
      hivm.hir.pipe_barrier[<PIPE_MTE2>]
      hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%9 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
      hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID1>]
      %24 = hivm.hir.pointer_cast(%c4096_i64) : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
      hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
      hivm.hir.nd2nz {dst_continuous} ins(%arg0 : memref<32x32xf16, #hivm.address_space<gm>>) outs(%24 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>)
      hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_MTE1>, <EVENT_ID0>]
      hivm.hir.mmadL1 ins(%9, %24, %true, %c32, %c32, %c32 : memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, memref<2x2x16x16xf16, #hivm.address_space<cbuf>>, i1, index, index, index) outs(%23 : memref<2x2x16x16xf32, #hivm.address_space<cc>>) ping_pong_signal(%alloca : memref<i32>) sync_related_args(%c1_i64, %c0_i64, %c2_i64, %c3_i64, %21, %c0_i64, %c1_i64 : i64, i64, i64, i64, i64, i64, i64)
    }
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_M>, <PIPE_MTE1>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID2>]
    hivm.hir.wait_flag[<PIPE_MTE1>, <PIPE_MTE2>, <EVENT_ID3>]
    return
  }
}
