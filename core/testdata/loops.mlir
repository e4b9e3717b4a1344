// about: Loops inside a module: one that adds a tensor to its sum at each step, one whose tensor grows at each step, and one step in place.
// compile: --iree-execution-model=async-external
func.func @sum(%x: tensor<?xi32>, %steps: i64) -> tensor<?xi32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.index_cast %steps : i64 to index
  %total = scf.for %i = %zero to %count step %one iter_args(%before = %x) -> tensor<?xi32> {
    %after = arith.addi %before, %x : tensor<?xi32>
    scf.yield %after : tensor<?xi32>
  }
  return %total : tensor<?xi32>
}

func.func @grow(%x: tensor<?xi32>, %more: tensor<64xi32>, %steps: i64) -> tensor<?xi32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.index_cast %steps : i64 to index
  %all = scf.for %i = %zero to %count step %one iter_args(%before = %x) -> tensor<?xi32> {
    %after = tensor.concat dim(0) %more, %before : (tensor<64xi32>, tensor<?xi32>) -> tensor<?xi32>
    scf.yield %after : tensor<?xi32>
  }
  return %all : tensor<?xi32>
}

func.func @add_into(%x: tensor<262144xi32>, %y: tensor<262144xi32>, %storage: !hal.buffer_view {iree.abi.output = 0 : index}) -> tensor<262144xi32> {
  %sum = arith.addi %x, %y : tensor<262144xi32>
  return %sum : tensor<262144xi32>
}
