// about: Updates a global and returns nothing, so that no result waits for the work; and calls back into Go.
// compile:
util.global private mutable @sum = dense<0> : tensor<2xi32>
util.global private mutable @count = 0 : i32

func.func private @host.visit()

func.func @update(%x: tensor<2xi32>) {
  %before = util.global.load @sum : tensor<2xi32>
  %after = arith.addi %before, %x : tensor<2xi32>
  util.global.store %after, @sum : tensor<2xi32>
  return
}

func.func @total() -> tensor<2xi32> {
  %total = util.global.load @sum : tensor<2xi32>
  return %total : tensor<2xi32>
}

func.func @visit() {
  call @host.visit() : () -> ()
  return
}

func.func @count_and_visit() -> i32 {
  %one = arith.constant 1 : i32
  %before = util.global.load @count : i32
  %after = arith.addi %before, %one : i32
  util.global.store %after, @count : i32
  call @host.visit() : () -> ()
  return %after : i32
}
