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
  %at2048 = arith.constant 2048 : i64
  %at4096 = arith.constant 4096 : i64
  scf.for %i1 = %c0 to %c2 step %c1 {
    %l1_1 = hivm.hir.pointer_cast(%at0, %at2048) : !l1
    annotation.mark %l1_1 {hivm.multi_buffer = 2 : i32} : !l1
    hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_1 : !l1)
    %l1_2 = hivm.hir.pointer_cast(%at0) : !l1
    hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_2 : !l1)
    %l0c_3 = hivm.hir.pointer_cast(%at0) : !l0c
    %l1_3 = hivm.hir.pointer_cast(%at0, %at2048) : !l1
    annotation.mark %l1_3 {hivm.multi_buffer = 2 : i32} : !l1
    hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_3 : !l1)
    %l1_4 = hivm.hir.pointer_cast(%at4096) : !l1
    hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_4 : !l1)
    hivm.hir.mmadL1 ins(%l1_3, %l1_4, %true, %c32, %c32, %c32 : !l1, !l1, i1, index, index, index) outs(%l0c_3 : !l0c)
  }
  return
}
