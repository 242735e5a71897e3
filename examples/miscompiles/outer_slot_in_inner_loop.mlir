module {
  func.func @kernel(%arg0: memref<256xf32, #hivm.address_space<gm>>) {
    %c2 = arith.constant 2 : index
    %c1 = arith.constant 1 : index
    %c0 = arith.constant 0 : index
    %c2_i64 = arith.constant 2 : i64
    %c1_i64 = arith.constant 1 : i64
    %c5120_i64 = arith.constant 5120 : i64
    %c4096_i64 = arith.constant 4096 : i64
    %c0_i64 = arith.constant 0 : i64
    %c1024_i64 = arith.constant 1024 : i64
    %0 = hivm.hir.pointer_cast(%c0_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %0 {hivm.multi_buffer = 2 : i32} : memref<256xf32, #hivm.address_space<ub>>
    %1 = hivm.hir.pointer_cast(%c1024_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %1 {hivm.multi_buffer = 2 : i32} : memref<256xf32, #hivm.address_space<ub>>
    %2 = hivm.hir.pointer_cast(%c4096_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %2 {hivm.multi_buffer = 2 : i32} : memref<256xf32, #hivm.address_space<ub>>
    %3 = hivm.hir.pointer_cast(%c5120_i64) : memref<256xf32, #hivm.address_space<ub>>
    annotation.mark %3 {hivm.multi_buffer = 2 : i32} : memref<256xf32, #hivm.address_space<ub>>
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    scf.for %arg1 = %c0 to %c2 step %c1 {
      %4 = hivm.hir.multi_buffer_counter -> i64
      %5 = arith.remui %4, %c2_i64 : i64
      %6 = arith.index_cast %5 : i64 to index
      %7 = arith.index_cast %6 : index to i64
      %8 = arith.cmpi eq, %7, %c1_i64 : i64
      %9 = arith.select %8, %1, %0 : memref<256xf32, #hivm.address_space<ub>>
      scf.for %arg2 = %c0 to %c2 step %c1 {
        %10 = hivm.hir.multi_buffer_counter -> i64
        %11 = arith.remui %10, %c2_i64 : i64
        %12 = arith.index_cast %11 : i64 to index
        %13 = arith.index_cast %12 : index to i64
        %14 = arith.cmpi eq, %13, %c1_i64 : i64
        %15 = arith.select %14, %3, %2 : memref<256xf32, #hivm.address_space<ub>>
        %16 = arith.remui %10, %c2_i64 : i64
        %17 = arith.index_cast %16 : i64 to index
        %18 = arith.index_cast %17 : index to i64
        %19 = arith.cmpi eq, %18, %c1_i64 : i64
        %20 = arith.select %19, %c1_i64, %c0_i64 : i64
        hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, %20]
        hivm.hir.load ins(%arg0 : memref<256xf32, #hivm.address_space<gm>>) outs(%15 : memref<256xf32, #hivm.address_space<ub>>)
        hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
        hivm.hir.vabs ins(%15 : memref<256xf32, #hivm.address_space<ub>>) outs(%9 : memref<256xf32, #hivm.address_space<ub>>)
        hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE2>, %20]
      }
    }
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE2>, <EVENT_ID1>]
    return
  }
}
