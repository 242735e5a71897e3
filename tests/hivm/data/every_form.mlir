// Syntax that compiled kernels rarely show. This is for the parser: it computes nothing sensible.
!tile = memref<16x16xf32, #hivm.address_space<ub>>
!row = memref<16xf32, #hivm.address_space<ub>>
!gm = memref<16x16xf32, #hivm.address_space<gm>>
#slot = affine_map<(d0)[s0, s1] -> (((d0 - s0) floordiv s1) mod 2)>
module @outer {
  memref.global "private" @table : memref<2xi64>
  func.func private @declared(i32) -> (i32, f32)
  func.func @control(%n: index, %c: i1, %k: i32) -> index {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %inf = arith.constant 0xFF800000 : f32
    %half = arith.constant -5.000000e-01 : bf16
    %p:2 = scf.for %i = %c0 to %n step %c1 iter_args(%a = %c0, %b = %c1) -> (index, index) {
      %s = affine.apply #slot(%i)[%c0, %n]
      %m = affine.min affine_map<(d0) -> (-d0 + 8, d0 ceildiv 3)>(%s)
      scf.yield %b, %m : index, index
    } {tag = "a \"quoted\" name\0A"}
    %w = scf.while (%x = %p#1) : (index) -> index {
      %more = arith.cmpi ult, %x, %n : index
      scf.condition(%more) %x : index
    } do {
    ^bb0(%y: index):
      %z = arith.addi %y, %p#0 overflow<nsw> : index
      scf.yield %z : index
    } attributes {note}
    %r = scf.index_switch %w -> index
    case 2 {
      scf.yield %c0 : index
    }
    default {
      scf.yield %c1 : index
    }
    %e = scf.execute_region -> index {
      scf.yield %r : index
    }
    scf.forall (%u, %v) in (2, %n) {
      %f = arith.cmpf une, %inf, %inf fastmath<fast> : f32
    }
    scf.parallel (%u) = (%c0) to (%n) step (%c1) {
      %low, %high = arith.mulsi_extended %k, %k : i32
    }
    %q:2 = call @declared(%k) : (i32) -> (i32, f32)
    cf.assert %c, "never"
    cf.switch %k : i32, [default: ^done(%c0 : index), 4: ^first, -1: ^done(%e : index)]
  ^second:
    cf.br ^done(%late : index)
  ^first:
    %late = arith.muli %e, %e : index
    cf.cond_br %c, ^second, ^done(%late : index)
  ^done(%out: index):
    return %out : index
  }
  func.func @affine(%m: memref<8x8xindex>, %n: index) {
    %sum = affine.for %i = max affine_map<()[s0] -> (0, s0 - 4)>()[%n] to %n step 2 iter_args(%so_far = %n) -> index {
      affine.for %j = 0 to 8 {
        affine.if affine_set<(d0)[s0] : (-d0 + s0 >= 0, d0 mod 2 == 0)>(%j)[%n] {
          %x = affine.load %m[%j + symbol(%n), %i] : memref<8x8xindex>
          affine.store %x, %m[0, %j floordiv 2] : memref<8x8xindex>
        }
      }
      affine.yield %i : index
    }
    return
  }
  func.func @data(%g: !gm, %t: !tile, %u: !tile, %r: !row, %ffts: i64, %n: index, %x: f32,
                  %ids: memref<16xi32, #hivm.address_space<ub>>, %wide: memref<32xf32, #hivm.address_space<ub>>) {
    %c0 = arith.constant 0 : index
    %base, %offset, %sizes:2, %strides:2 = memref.extract_strided_metadata %t
        : !tile -> memref<f32, #hivm.address_space<ub>>, index, index, index, index, index
    %flipped = memref.transpose %t (i, j) -> (j, i)
        : !tile to memref<16x16xf32, strided<[1, 16]>, #hivm.address_space<ub>>
    hivm.hir.load ins(%g : !gm) outs(%t : !tile) pad_mode = <PadValue> pad_value = %x : f32
        left_padding_num = %c0 : index
    hivm.hir.store ins(%t : !tile) outs(%g : !gm) atomic = <add>
    hivm.hir.vadd ins(%t, %x : !tile, f32) outs(%u : !tile) temp_buffer(%r : !row)
    hivm.hir.varange offset[%c0] strides[%n] outs(%ids : memref<16xi32, #hivm.address_space<ub>>)
    hivm.hir.vgather ins(%r : !row) indices(%ids : memref<16xi32, #hivm.address_space<ub>>) outs(%r : !row)
    hivm.hir.vpad ins(%r : !row) outs(%wide : memref<32xf32, #hivm.address_space<ub>>) low[%n] high[8] pad_value %x : f32
    hivm.hir.vconcat dim(0) ins(%r, %r : !row, !row) outs(%wide : memref<32xf32, #hivm.address_space<ub>>)
    hivm.hir.vinterleave ins(%r, %r : !row, !row) outs(%wide : memref<32xf32, #hivm.address_space<ub>>)
        interleave_channel_nums = 2
    hivm.hir.vflip ins(%r : !row) outs(%r : !row) flip_axis = 0
    hivm.hir.vsort ins(%r : !row) outs(%r : !row) descending = true sort_axis = 0
    hivm.hir.matmul ins(%g, %g : !gm, !gm) outs(%g : !gm) a_transpose swizzle_offset = %ffts : i64
        swizzle_direction = %ffts : i64
    hivm.hir.debug {debugtype = "print", hex = false, prefix = " x: "} %x : f32
    hivm.hir.dcci(<all_cache_lines>, <all>)
    hivm.hir.set_atomic kind = <add> [type = f32]
    hivm.hir.sync_block[<ALL_VECTOR>, 1 : i16] ffts_base_addr = %ffts tvector_pipe = <PIPE_MTE3>
    hivm.hir.sync_block_set[<VECTOR>, <PIPE_MTE3>, <PIPE_S>] flag = %ffts
        sync_instr_mode = <INTER_BLOCK_SYNCHRONIZATION>
    hivm.hir.set_flag[#hivm.pipe<PIPE_V>, #hivm.pipe<PIPE_MTE3>, #hivm.event<EVENT_ID1>]
    annotation.mark %t keys = ["size"] values = [%n : index] : !tile
    return
  }
}
