// y = 0.5 * x through two buffers. The flag MTE3->MTE2 says that a slot has been stored and may be refilled.
!gm = memref<?xf32, #hivm.address_space<gm>>
!slice = memref<8192xf32, strided<[1], offset: ?>, #hivm.address_space<gm>>
!tile = memref<8192xf32, #hivm.address_space<ub>>

func.func @ping_pong(%x: !gm, %y: !gm, %tiles: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %size = arith.constant 8192 : index
  %scale = arith.constant 0.5 : f32
  %at0 = arith.constant 0 : i64
  %at1 = arith.constant 32768 : i64
  %ping = hivm.hir.pointer_cast(%at0) : !tile
  %pong = hivm.hir.pointer_cast(%at1) : !tile
  hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
  hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID1>]
  scf.for %i = %c0 to %tiles step %c1 {
    %parity = arith.remsi %i, %c2 : index
    %even = arith.cmpi eq, %parity, %c0 : index
    %slot = arith.select %even, %ping, %pong : !tile
    %id = arith.index_cast %parity : index to i64
    %offset = arith.muli %i, %size : index
    %from = memref.reinterpret_cast %x to offset: [%offset], sizes: [8192], strides: [1] : !gm to !slice
    %into = memref.reinterpret_cast %y to offset: [%offset], sizes: [8192], strides: [1] : !gm to !slice
    hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, %id]
    hivm.hir.load ins(%from : !slice) outs(%slot : !tile)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, %id]
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, %id]
    hivm.hir.vmul ins(%slot, %scale : !tile, f32) outs(%slot : !tile)
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, %id]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, %id]
    hivm.hir.store ins(%slot : !tile) outs(%into : !slice)
    hivm.hir.set_flag[<PIPE_MTE3>, <PIPE_MTE2>, %id]
  }
  hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID0>]
  hivm.hir.wait_flag[<PIPE_MTE3>, <PIPE_MTE2>, <EVENT_ID1>]
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  return
}
