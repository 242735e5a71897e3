// sigmoid(x) * y in Torch-MLIR. It needs the vendor's compiler: `tiletick compilers add latest`.
//   tiletick run examples/torch_mlir/gate.mlir --launch examples/torch_mlir/gate.json
!tile = !torch.vtensor<[64,1024],f32>
func.func @gate(%x: !tile, %y: !tile) -> !tile attributes {hacc.entry, hacc.function_kind = #hacc.function_kind<DEVICE>} {
  %0 = torch.aten.sigmoid %x : !tile -> !tile
  %1 = torch.aten.mul.Tensor %0, %y : !tile, !tile -> !tile
  return %1 : !tile
}
