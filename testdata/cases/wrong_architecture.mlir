// about: A module for a 64-bit Arm processor, run on x86-64.
// compile: --iree-llvmcpu-target-triple=aarch64-unknown-linux-gnu
// run: --function=main --input=2xf32
// iree 3.14: "__device_0 not found", then a long attribute dump.
// want: An error that names the module's format, and the triple to compile for.
func.func @main(%x: tensor<2xf32>) -> tensor<2xf32> {
  %r = arith.addf %x, %x : tensor<2xf32>
  return %r : tensor<2xf32>
}
