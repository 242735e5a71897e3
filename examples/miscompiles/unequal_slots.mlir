module {
  func.func @kernel(%arg0: memref<256xf32, #hivm.address_space<gm>>) {
    %c3 = arith.constant 3 : index
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %c4_i64 = arith.constant 4 : i64
    %c0_i64 = arith.constant 0 : i64
    %c1_i64 = arith.constant 1 : i64
    %c2_i64 = arith.constant 2 : i64
    %c3_i64 = arith.constant 3 : i64
    %c8192_i64 = arith.constant 8192 : i64
    %c7168_i64 = arith.constant 7168 : i64
    %c2048_i64 = arith.constant 2048 : i64
    %c3072_i64 = arith.constant 3072 : i64
    %c4096_i64 = arith.constant 4096 : i64
    %c5120_i64 = arith.constant 5120 : i64
    %0 = hivm.hir.pointer_cast(%c2048_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %0 {hivm.multi_buffer = 4 : i32} : memref<256xf32, #hivm.address_space<ub>>
    %1 = hivm.hir.pointer_cast(%c3072_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %1 {hivm.multi_buffer = 4 : i32} : memref<256xf32, #hivm.address_space<ub>>
    %2 = hivm.hir.pointer_cast(%c4096_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %2 {hivm.multi_buffer = 4 : i32} : memref<256xf32, #hivm.address_space<ub>>
    %3 = hivm.hir.pointer_cast(%c5120_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %3 {hivm.multi_buffer = 4 : i32} : memref<256xf32, #hivm.address_space<ub>>
    %4 = hivm.hir.pointer_cast(%c7168_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %4 {hivm.multi_buffer = 2 : i32} : memref<256xf32, #hivm.address_space<ub>>
    %5 = hivm.hir.pointer_cast(%c8192_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %5 {hivm.multi_buffer = 2 : i32} : memref<256xf32, #hivm.address_space<ub>>
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID2>]
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID3>]
    scf.for %arg1 = %c0 to %c3 step %c1 {
      %6 = hivm.hir.multi_buffer_counter -> i64
      %7 = arith.remui %6, %c4_i64 : i64
      %8 = arith.index_cast %7 : i64 to index
      %9 = arith.index_cast %8 : index to i64
      %10 = arith.cmpi eq, %9, %c1_i64 : i64
      %11 = arith.select %10, %1, %0 : memref<256xf32, #hivm.address_space<ub>>
      %12 = arith.cmpi eq, %9, %c2_i64 : i64
      %13 = arith.select %12, %2, %11 : memref<256xf32, #hivm.address_space<ub>>
      %14 = arith.cmpi eq, %9, %c3_i64 : i64
      %15 = arith.select %14, %3, %13 : memref<256xf32, #hivm.address_space<ub>>
      %16 = arith.remui %6, %c2_i64 : i64
      %17 = arith.index_cast %16 : i64 to index
      %18 = arith.index_cast %17 : index to i64
      %19 = arith.cmpi eq, %18, %c1_i64 : i64
      %20 = arith.select %19, %5, %4 : memref<256xf32, #hivm.address_space<ub>>
      %21 = arith.remui %6, %c4_i64 : i64
      %22 = arith.index_cast %21 : i64 to index
      %23 = arith.index_cast %22 : index to i64
      %24 = arith.cmpi eq, %23, %c1_i64 : i64
      %25 = arith.select %24, %c1_i64, %c0_i64 : i64
      %26 = arith.cmpi eq, %23, %c2_i64 : i64
      %27 = arith.select %26, %c2_i64, %25 : i64
      %28 = arith.cmpi eq, %23, %c3_i64 : i64
      %29 = arith.select %28, %c3_i64, %27 : i64
      hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, %29]
      hivm.hir.load ins(%arg0 : memref<256xf32, #hivm.address_space<gm>>) outs(%15 : memref<256xf32, #hivm.address_space<ub>>)
      hivm.hir.load ins(%arg0 : memref<256xf32, #hivm.address_space<gm>>) outs(%20 : memref<256xf32, #hivm.address_space<ub>>)
      hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
      hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
      hivm.hir.vabs ins(%15 : memref<256xf32, #hivm.address_space<ub>>) outs(%20 : memref<256xf32, #hivm.address_space<ub>>)
      hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, %29]
    }
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID2>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID3>]
    return
  }
}
