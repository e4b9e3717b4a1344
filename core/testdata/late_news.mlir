// about: Queues a lookup that can crash, calls back into Go, and only then allocates for more work.
// compile:
func.func private @host.count() -> index

func.func @main(%table: tensor<5xi32>, %where: tensor<i64>, %rounds: index) -> tensor<?xi32> {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %blank = tensor.empty(%c1) : tensor<?xi32>
  %last = scf.for %round = %c0 to %rounds step %c1 iter_args(%before = %blank) -> tensor<?xi32> {
    %count = func.call @host.count() : () -> index
    %room = tensor.empty(%count) : tensor<?xi32>
    %picked = linalg.generic {indexing_maps = [affine_map<(i) -> ()>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        ins(%where : tensor<i64>) outs(%room : tensor<?xi32>) {
    ^bb0(%at: i64, %unused: i32):
      %i = arith.index_cast %at : i64 to index
      %v = tensor.extract %table[%i] : tensor<5xi32>
      %w = tensor.extract %before[%c0] : tensor<?xi32>
      %sum = arith.addi %v, %w : i32
      linalg.yield %sum : i32
    } -> tensor<?xi32>
    scf.yield %picked : tensor<?xi32>
  }
  return %last : tensor<?xi32>
}
