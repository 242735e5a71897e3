!gm = memref<256xf32, #hivm.address_space<gm>>
!ub = memref<256xf32, #hivm.address_space<ub>>
func.func @kernel(%scratch: !gm) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %at2048 = arith.constant 2048 : i64
  %at3072 = arith.constant 3072 : i64
  %at4096 = arith.constant 4096 : i64
  %at5120 = arith.constant 5120 : i64
  %at7168 = arith.constant 7168 : i64
  %at8192 = arith.constant 8192 : i64
  scf.for %i5 = %c0 to %c3 step %c1 {
    %ub_2 = hivm.hir.pointer_cast(%at2048, %at3072, %at4096, %at5120) : !ub
    annotation.mark %ub_2 {hivm.multi_buffer = 4 : i32} : !ub
    hivm.hir.load ins(%scratch : !gm) outs(%ub_2 : !ub)
    %ub_4 = hivm.hir.pointer_cast(%at7168, %at8192) : !ub
    annotation.mark %ub_4 {hivm.multi_buffer = 2 : i32} : !ub
    hivm.hir.load ins(%scratch : !gm) outs(%ub_4 : !ub)
    hivm.hir.vabs ins(%ub_2 : !ub) outs(%ub_4 : !ub)
  }
  return
}
