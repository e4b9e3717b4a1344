// about: Kernels in a system library, which call libm and libgcc without listing them as dependencies.
// compile: --iree-llvmcpu-link-embedded=false --iree-llvmcpu-debug-symbols=false
// run: --function=tanh --input='2xf32=0 1'
// want: 2xf32=0 0.761594
func.func @tanh(%x: tensor<2xf32>) -> tensor<2xf32> {
  %r = math.tanh %x : tensor<2xf32>
  return %r : tensor<2xf32>
}

func.func @divide(%x: tensor<2xi128>, %y: tensor<2xi128>) -> tensor<2xi128> {
  %r = arith.divsi %x, %y : tensor<2xi128>
  return %r : tensor<2xi128>
}
