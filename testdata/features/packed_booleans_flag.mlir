// about: Booleans that a flag of older compilers packs, which leaves no trace in the declarations.
// compile: --iree-llvmcpu-debug-symbols=false --iree-experimental-packed-i1-storage
// release: 3.9
// run: --function=widen --input='16xi1=1 0 1 1 0 0 0 1 0 0 0 0 1 1 1 0'
// want: 16xi32=1 0 1 1 0 0 0 1 0 0 0 0 1 1 1 0
func.func @widen(%x: tensor<16xi1>) -> tensor<16xi32> {
  %r = arith.extui %x : tensor<16xi1> to tensor<16xi32>
  return %r : tensor<16xi32>
}

func.func @narrow(%x: tensor<16xi32>) -> tensor<16xi1> {
  %r = arith.trunci %x : tensor<16xi32> to tensor<16xi1>
  return %r : tensor<16xi1>
}

func.func @dynamic(%x: tensor<?x8xi1>) -> tensor<?xi8> {
  %zero = arith.constant 0 : index
  %rows = tensor.dim %x, %zero : tensor<?x8xi1>
  %r = flow.tensor.bitcast %x : tensor<?x8xi1>{%rows} -> tensor<?xi8>{%rows}
  return %r : tensor<?xi8>
}
