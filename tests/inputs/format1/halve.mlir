// Halves x, tile by tile. It lacks the flag that keeps a load from a slot that is still being stored.
!gm = memref<?xf32, #hivm.address_space<gm>>
!slice = memref<256xf32, strided<[1], offset: ?>, #hivm.address_space<gm>>
!tile = memref<256xf32, #hivm.address_space<ub>>

func.func @halve(%x: !gm, %y: !gm, %tiles: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %size = arith.constant 256 : index
  %scale = arith.constant 0.5 : f32
  %at0 = arith.constant 0 : i64
  %at1 = arith.constant 1024 : i64
  %ping = hivm.hir.pointer_cast(%at0) : !tile
  %pong = hivm.hir.pointer_cast(%at1) : !tile
  scf.for %i = %c0 to %tiles step %c1 {
    %parity = arith.remsi %i, %c2 : index
    %even = arith.cmpi eq, %parity, %c0 : index
    %slot = arith.select %even, %ping, %pong : !tile
    %id = arith.index_cast %parity : index to i64
    %offset = arith.muli %i, %size : index
    %from = memref.reinterpret_cast %x to offset: [%offset], sizes: [256], strides: [1] : !gm to !slice
    %into = memref.reinterpret_cast %y to offset: [%offset], sizes: [256], strides: [1] : !gm to !slice
    hivm.hir.load ins(%from : !slice) outs(%slot : !tile)
    hivm.hir.set_flag[<PIPE_MTE2>, <PIPE_V>, %id]
    hivm.hir.wait_flag[<PIPE_MTE2>, <PIPE_V>, %id]
    hivm.hir.vmul ins(%slot, %scale : !tile, f32) outs(%slot : !tile)
    hivm.hir.set_flag[<PIPE_V>, <PIPE_MTE3>, %id]
    hivm.hir.wait_flag[<PIPE_V>, <PIPE_MTE3>, %id]
    hivm.hir.store ins(%slot : !tile) outs(%into : !slice)
  }
  hivm.hir.pipe_barrier[<PIPE_ALL>]
  return
}
