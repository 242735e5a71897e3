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
  %at8192 = arith.constant 8192 : i64
  %at16384 = arith.constant 16384 : i64
  %at20480 = arith.constant 20480 : i64
  scf.for %i1 = %c0 to %c2 step %c1 {
    %l0c_1 = hivm.hir.pointer_cast(%at0) : !l0c
    %l1_1 = hivm.hir.pointer_cast(%at0, %at2048) : !l1
    annotation.mark %l1_1 {hivm.multi_buffer = 2 : i32} : !l1
    hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_1 : !l1)
    %l1_2 = hivm.hir.pointer_cast(%at8192) : !l1
    hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_2 : !l1)
    hivm.hir.mmadL1 ins(%l1_1, %l1_2, %true, %c32, %c32, %c32 : !l1, !l1, i1, index, index, index) outs(%l0c_1 : !l0c)
    scf.for %i3 = %c0 to %c2 step %c1 {
      scf.for %i4 = %c0 to %c2 step %c1 {
        hivm.hir.mmadL1 ins(%l1_1, %l1_1, %true, %c32, %c32, %c32 : !l1, !l1, i1, index, index, index) outs(%l0c_1 : !l0c)
        %l1_4 = hivm.hir.pointer_cast(%at16384) : !l1
        hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_4 : !l1)
        %l1_5 = hivm.hir.pointer_cast(%at20480) : !l1
        hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_5 : !l1)
        %l0c_2 = hivm.hir.pointer_cast(%at8192) : !l0c
        hivm.hir.mmadL1 ins(%l1_4, %l1_5, %true, %c32, %c32, %c32 : !l1, !l1, i1, index, index, index) outs(%l0c_2 : !l0c)
      }
      %l1_6 = hivm.hir.pointer_cast(%at16384) : !l1
      hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_6 : !l1)
      %l1_7 = hivm.hir.pointer_cast(%at20480) : !l1
      hivm.hir.nd2nz {dst_continuous} ins(%a : !gm_f16) outs(%l1_7 : !l1)
      %l0c_3 = hivm.hir.pointer_cast(%at8192) : !l0c
      hivm.hir.mmadL1 ins(%l1_6, %l1_7, %true, %c32, %c32, %c32 : !l1, !l1, i1, index, index, index) outs(%l0c_3 : !l0c)
    }
  }
  return
}
