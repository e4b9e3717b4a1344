// Each step makes a new tensor of 1 MiB from the one before, for a count that the compiler does not know.
func.func @main(%x: tensor<262144xf32>, %steps: i64) -> tensor<262144xf32> {
  %zero = arith.constant 0 : index
  %one = arith.constant 1 : index
  %count = arith.index_cast %steps : i64 to index
  %last = scf.for %i = %zero to %count step %one iter_args(%before = %x) -> tensor<262144xf32> {
    %scaled = arith.mulf %before, %x : tensor<262144xf32>
    %after = arith.addf %scaled, %before : tensor<262144xf32>
    scf.yield %after : tensor<262144xf32>
  }
  return %last : tensor<262144xf32>
}
