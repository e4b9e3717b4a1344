// about: Booleans that are stored eight to a byte, beside some that have a byte each.
// compile: --iree-llvmcpu-debug-symbols=false --iree-execution-model=async-external
// run: --function=widen --input='16xi1=1 0 1 1 0 0 0 1 0 0 0 0 1 1 1 0'
// want: 16xi32=1 0 1 1 0 0 0 1 0 0 0 0 1 1 1 0
!packed = tensor<16xi1, #iree_encoding.packed_storage>
!lone = tensor<1xi1, #iree_encoding.packed_storage>
#each = affine_map<(i) -> (i)>

func.func @widen(%x: !packed) -> tensor<16xi32> {
  %empty = tensor.empty() : tensor<16xi32>
  %r = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel"]}
      ins(%x : !packed) outs(%empty : tensor<16xi32>) {
  ^bb0(%bit: i1, %unused: i32):
    %word = arith.extui %bit : i1 to i32
    linalg.yield %word : i32
  } -> tensor<16xi32>
  return %r : tensor<16xi32>
}

// The compiler exports a packed tensor only under a plain type.
func.func @bits(%x: tensor<2xi8>) -> (!packed {iree.abi.encoding = tensor<16xi1>}) {
  %r = flow.tensor.bitcast %x : tensor<2xi8> -> !packed
  return %r : !packed
}

func.func @lowest_bit(%x: !hal.buffer) -> (!lone {iree.abi.encoding = tensor<1xi1>}) {
  %r = hal.tensor.import %x : !hal.buffer -> !lone
  return %r : !lone
}

func.func @widen_bytes(%x: tensor<16xi1>) -> tensor<16xi32> {
  %r = arith.extui %x : tensor<16xi1> to tensor<16xi32>
  return %r : tensor<16xi32>
}
