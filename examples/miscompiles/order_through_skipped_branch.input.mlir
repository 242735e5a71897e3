!gm = memref<256xf32, #hivm.address_space<gm>>
!ub = memref<256xf32, #hivm.address_space<ub>>
func.func @kernel(%src: !gm, %scratch: !gm, %n: index) {
  %one = arith.constant 1.0 : f32
  %c0 = arith.constant 0 : index
  %at0 = arith.constant 0 : i64
  %at1024 = arith.constant 1024 : i64
  %ub_1 = hivm.hir.pointer_cast(%at0) : !ub
  hivm.hir.vbrc ins(%one : f32) outs(%ub_1 : !ub)
  hivm.hir.store ins(%ub_1 : !ub) outs(%scratch : !gm)
  %ub_2 = hivm.hir.pointer_cast(%at1024) : !ub
  hivm.hir.load ins(%src : !gm) outs(%ub_2 : !ub)
  hivm.hir.vbrc ins(%one : f32) outs(%ub_2 : !ub)
  %v5 = arith.cmpi ne, %n, %c0 : index
  scf.if %v5 {
    %ub_3 = hivm.hir.pointer_cast(%at0) : !ub
    hivm.hir.load ins(%src : !gm) outs(%ub_3 : !ub)
    %ub_4 = hivm.hir.pointer_cast(%at1024) : !ub
    hivm.hir.vabs ins(%ub_3 : !ub) outs(%ub_4 : !ub)
  }
  %ub_7 = hivm.hir.pointer_cast(%at0) : !ub
  hivm.hir.vbrc ins(%one : f32) outs(%ub_7 : !ub)
  return
}
