// about: Functions whose rows are independent, for batches, and one whose rows are not.
// compile:
#each = affine_map<(i, j) -> (i, j)>
#row = affine_map<(i, j) -> (i)>
#one = affine_map<(i) -> (i)>

// Gives the square of each index from 0 to 7, and each row's sum of those. An index of 2^40 crashes.
func.func @squares(%ids: tensor<?x?xi64>) -> (tensor<?x?xi32>, tensor<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0 : i32
  %table = arith.constant dense<[0, 1, 4, 9, 16, 25, 36, 49]> : tensor<8xi32>
  %rows = tensor.dim %ids, %c0 : tensor<?x?xi64>
  %length = tensor.dim %ids, %c1 : tensor<?x?xi64>
  %empty = tensor.empty(%rows, %length) : tensor<?x?xi32>
  %found = linalg.generic {indexing_maps = [#each, #each], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<?x?xi64>) outs(%empty : tensor<?x?xi32>) {
  ^bb0(%id: i64, %unused: i32):
    %i = arith.index_cast %id : i64 to index
    %entry = tensor.extract %table[%i] : tensor<8xi32>
    linalg.yield %entry : i32
  } -> tensor<?x?xi32>
  %room = tensor.empty(%rows) : tensor<?xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%room : tensor<?xi32>) -> tensor<?xi32>
  %sums = linalg.generic {indexing_maps = [#each, #row], iterator_types = ["parallel", "reduction"]}
      ins(%found : tensor<?x?xi32>) outs(%zeros : tensor<?xi32>) {
  ^bb0(%entry: i32, %sum: i32):
    %more = arith.addi %sum, %entry : i32
    linalg.yield %more : i32
  } -> tensor<?xi32>
  return %found, %sums : tensor<?x?xi32>, tensor<?xi32>
}

// Takes what squares takes, and never crashes.
func.func @doubles(%ids: tensor<?x?xi64>) -> tensor<?x?xi64> {
  %twice = arith.addi %ids, %ids : tensor<?x?xi64>
  return %twice : tensor<?x?xi64>
}

// Counts the steps of each number's Collatz sequence. For 0 it never ends.
func.func @steps(%numbers: tensor<?xi32>) -> tensor<?xi32> {
  %counts = linalg.generic {indexing_maps = [#one, #one], iterator_types = ["parallel"]}
      ins(%numbers : tensor<?xi32>) outs(%numbers : tensor<?xi32>) {
  ^bb0(%start: i32, %unused: i32):
    %zero = arith.constant 0 : i32
    %one = arith.constant 1 : i32
    %three = arith.constant 3 : i32
    %end:2 = scf.while (%n = %start, %count = %zero) : (i32, i32) -> (i32, i32) {
      %more = arith.cmpi ne, %n, %one : i32
      scf.condition(%more) %n, %count : i32, i32
    } do {
    ^bb0(%n: i32, %count: i32):
      %isOdd = arith.trunci %n : i32 to i1
      %half = arith.shrui %n, %one : i32
      %triple = arith.muli %n, %three : i32
      %up = arith.addi %triple, %one : i32
      %next = arith.select %isOdd, %up, %half : i32
      %counted = arith.addi %count, %one : i32
      scf.yield %next, %counted : i32, i32
    }
    linalg.yield %end#1 : i32
  } -> tensor<?xi32>
  return %counts : tensor<?xi32>
}

// Repeats each number 1300000 times.
func.func @wide(%x: tensor<?xi32>) -> tensor<?x1300000xi32> {
  %zero = arith.constant 0 : index
  %rows = tensor.dim %x, %zero : tensor<?xi32>
  %empty = tensor.empty(%rows) : tensor<?x1300000xi32>
  %wide = linalg.broadcast ins(%x : tensor<?xi32>) outs(%empty : tensor<?x1300000xi32>) dimensions = [1]
  return %wide : tensor<?x1300000xi32>
}

// Has twice as many rows as its input.
func.func @twice(%x: tensor<?xi32>) -> tensor<?xi32> {
  %both = tensor.concat dim(0) %x, %x : (tensor<?xi32>, tensor<?xi32>) -> tensor<?xi32>
  return %both : tensor<?xi32>
}
