// Grid 2. Block 0 writes x[0..8) before the lock; block 1 reads it after taking the lock.
// An unordered lock may let block 1 in first, so this races.
!g = memref<8xi32, #hivm.address_space<gm>>
!u = memref<8xi32, #hivm.address_space<ub>>
func.func @k(%lock: memref<1xi64, #hivm.address_space<gm>> {hacc.arg_type = #hacc.arg_type<sync_block_lock>}, %x: !g) attributes {hacc.entry, hivm.func_core_type = #hivm.func_core_type<AIV>} {
  %c0 = arith.constant 0 : i64
  %one = arith.constant 1 : i32
  %t = hivm.hir.pointer_cast(%c0) : !u
  %b = hivm.hir.get_block_idx -> i64
  %first = arith.cmpi eq, %b, %c0 : i64
  scf.if %first {
    hivm.hir.vbrc ins(%one : i32) outs(%t : !u)
    hivm.hir.pipe_barrier[<PIPE_ALL>]
    hivm.hir.store ins(%t : !u) outs(%x : !g)
    hivm.hir.pipe_barrier[<PIPE_ALL>]
  }
  hivm.hir.sync_block_lock {ordering = #hivm.ordering<unordered>} lock_var(%lock : memref<1xi64, #hivm.address_space<gm>>)
  hivm.hir.load ins(%x : !g) outs(%t : !u)
  hivm.hir.sync_block_unlock {ordering = #hivm.ordering<unordered>} lock_var(%lock : memref<1xi64, #hivm.address_space<gm>>)
  return
}
