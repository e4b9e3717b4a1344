// about: Adds a table's entry to a running total. An index of 2^40 crashes the kernel while it changes the state.
// compile:
util.global private mutable @total = dense<100> : tensor<1xi32>

func.func @main(%table: tensor<5xi32>, %where: tensor<2xi64>) -> tensor<1xi32> {
  %before = util.global.load @total : tensor<1xi32>
  %after = linalg.generic {indexing_maps = [affine_map<(i) -> (i)>], iterator_types = ["parallel"]} outs(%before : tensor<1xi32>) {
  ^bb0(%sum: i32):
    %second = arith.constant 1 : index
    %at = tensor.extract %where[%second] : tensor<2xi64>
    %i = arith.index_cast %at : i64 to index
    %entry = tensor.extract %table[%i] : tensor<5xi32>
    %more = arith.addi %sum, %entry : i32
    linalg.yield %more : i32
  } -> tensor<1xi32>
  util.global.store %after, @total : tensor<1xi32>
  return %after : tensor<1xi32>
}
