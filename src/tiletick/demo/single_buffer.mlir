// y = 0.5 * x, a tile at a time through one buffer.
!gm = memref<?xf32, #hivm.address_space<gm>>
!slice = memref<8192xf32, strided<[1], offset: ?>, #hivm.address_space<gm>>
!tile = memref<8192xf32, #hivm.address_space<ub>>

func.func @single_buffer(%x: !gm, %y: !gm, %tiles: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %size = arith.constant 8192 : index
  %scale = arith.constant 0.5 : f32
  %at0 = arith.constant 0 : i64
  %slot = hivm.hir.pointer_cast(%at0) : !tile
  hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
  scf.for %i = %c0 to %tiles step %c1 {
    %offset = arith.muli %i, %size : index
    %from = memref.reinterpret_cast %x to offset: [%offset], sizes: [8192], strides: [1] : !gm to !slice
    %into = memref.reinterpret_cast %y to offset: [%offset], sizes: [8192], strides: [1] : !gm to !slice
    hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
    hivm.hir.load ins(%from : !slice) outs(%slot : !tile)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, <EVENT_ID0>]
    hivm.hir.vmul ins(%slot, %scale : !tile, f32) outs(%slot : !tile)
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, <EVENT_ID0>]
    hivm.hir.store ins(%slot : !tile) outs(%into : !slice)
    hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
  }
  hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  return
}
