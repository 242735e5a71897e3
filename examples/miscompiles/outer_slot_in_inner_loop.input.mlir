!gm = memref<256xf32, #hivm.address_space<gm>>
!ub = memref<256xf32, #hivm.address_space<ub>>
func.func @kernel(%scratch: !gm) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %at0 = arith.constant 0 : i64
  %at1024 = arith.constant 1024 : i64
  %at4096 = arith.constant 4096 : i64
  %at5120 = arith.constant 5120 : i64
  scf.for %i1 = %c0 to %c2 step %c1 {
    %ub_1 = hivm.hir.pointer_cast(%at0, %at1024) : !ub
    annotation.mark %ub_1 {hivm.multi_buffer = 2 : i32} : !ub
    scf.for %i2 = %c0 to %c2 step %c1 {
      %ub_2 = hivm.hir.pointer_cast(%at4096, %at5120) : !ub
      annotation.mark %ub_2 {hivm.multi_buffer = 2 : i32} : !ub
      hivm.hir.load ins(%scratch : !gm) outs(%ub_2 : !ub)
      hivm.hir.vabs ins(%ub_2 : !ub) outs(%ub_1 : !ub)
    }
  }
  return
}
