// about: The square of each number, with kernels of the dispatch ABI all.
// compile: --iree-hal-target-device=vulkan --iree-vulkan-dispatch-abi=all
func.func @main(%x: tensor<?xi32>) -> tensor<?xi32> {
  %square = arith.muli %x, %x : tensor<?xi32>
  return %square : tensor<?xi32>
}
