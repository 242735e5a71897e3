!gm_f16 = memref<32x32xf16, #hivm.address_space<gm>>
!l1 = memref<2x2x16x16xf16, #hivm.address_space<cbuf>>
!l0c = memref<2x2x16x16xf32, #hivm.address_space<cc>>
func.func @kernel(%a: !gm_f16) {
  %true = arith.constant true
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c32 = arith.constant 32 : index
  %at0 = arith.constant 0 : i64
  %at4096 = arith.constant 4096 : i64
  %at2048 = arith.constant 2048 : i64
  %at8192 = arith.constant 8192 : i64
  %l1_1 = hivm.hir.pointer_cast(%at0) : !l1
  hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_1 : !l1)
  scf.for %i1 = %c0 to %c2 step %c1 {
    %l0c_2 = hivm.hir.pointer_cast(%at4096) : !l0c
    hivm.hir.mmadL1 ins(%l1_1, %l1_1, %true, %c32, %c32, %c32 : !l1, !l1, i1, index, index, index) outs(%l0c_2 : !l0c)
    hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_1 : !l1)
  }
  %l1_2 = hivm.hir.pointer_cast(%at2048) : !l1
  hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_2 : !l1)
  %l0c_3 = hivm.hir.pointer_cast(%at8192) : !l0c
  hivm.hir.mmadL1 ins(%l1_2, %l1_1, %true, %c32, %c32, %c32 : !l1, !l1, i1, index, index, index) outs(%l0c_3 : !l0c)
  return
}
