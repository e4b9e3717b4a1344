// about: Needs 16-bit floats, in arithmetic and in buffers.
// compile: --iree-hal-target-device=vulkan --iree-vulkan-target=valhall4
func.func @main(%x: tensor<4xf16>) -> tensor<4xf16> {
  %square = arith.mulf %x, %x : tensor<4xf16>
  return %square : tensor<4xf16>
}
