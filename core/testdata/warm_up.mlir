// about: An initializer that lasts as long as a Go function likes, a stateless function, and no state.
// compile:
func.func private @host.warm_up() -> i32

util.global private @offset : tensor<i32>
util.initializer {
  %value = func.call @host.warm_up() : () -> i32
  %offset = tensor.from_elements %value : tensor<i32>
  util.global.store %offset, @offset : tensor<i32>
  util.return
}

func.func @shift(%x: tensor<i32>) -> tensor<i32> {
  %offset = util.global.load @offset : tensor<i32>
  %y = arith.addi %x, %offset : tensor<i32>
  return %y : tensor<i32>
}
