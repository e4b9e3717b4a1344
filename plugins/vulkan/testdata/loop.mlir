// about: Adds its input to itself so many times, a submission for each.
// compile: --iree-hal-target-device=vulkan
func.func @main(%x: tensor<16384xi32>, %steps: i32) -> tensor<16384xi32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.index_cast %steps : i32 to index
  %last = scf.for %i = %zero to %count step %one iter_args(%before = %x) -> tensor<16384xi32> {
    %after = arith.addi %before, %x : tensor<16384xi32>
    scf.yield %after : tensor<16384xi32>
  }
  return %last : tensor<16384xi32>
}

func.func @once(%x: tensor<16384xi32>) -> tensor<16384xi32> {
  %twice = arith.addi %x, %x : tensor<16384xi32>
  return %twice : tensor<16384xi32>
}
